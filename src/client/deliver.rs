//! A client's work on one row: `deliver` and `cancel`.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::crypto::Keys;
use crate::engine::{Sending, Turn};
use crate::operation::RecordId;
use crate::outbox::Outbox;
use crate::outbox::table::{Lease, PutBack, RowId, RowState, Stored};
use crate::types::response::CallReport;
use crate::types::runtime::{Runtime, Tokio};
use crate::worker::schedule::limited;
use crate::{Client, Error, ErrorKind, JournalError, Outcome, Response};

/// How long a worker may have a row without sending it, before `deliver` does.
const HEAD_START: Duration = Duration::from_millis(500);
const WATCH_EVERY: Duration = Duration::from_millis(50);
/// How long a caller who has an answer is kept waiting for the row to be put back.
const PUT_BACK_WITHIN: Duration = Duration::from_secs(2);

impl Client {
    /// Sends a committed row now, for a caller who is waiting, and says how it stands. The row
    /// stays until a worker's handler has heard too.
    ///
    /// It makes one attempt, and none if the row is not due. If a worker is sending the row, it
    /// waits for that attempt instead. If the row has gone, it gives what the journal holds under
    /// the name, whichever request had it.
    ///
    /// # Errors
    ///
    /// `NotApplied` means that the name is closed, and never will be applied. While the row is
    /// still owed the outcome is `Unknown`, even if nothing was sent, since a worker will go on.
    pub async fn deliver(&self, outbox: &Outbox, name: impl AsRef<str>) -> Result<Response, Error> {
        let name = name.as_ref();
        let failed = |error: JournalError| unknown(name, ErrorKind::Journal, error);
        let own = self.own_durable().map_err(failed)?;
        let (id, keys) = (own.id(name), own.keys());
        let limit = self.engine().settings.policy.deadline;
        let too_slow = |_| Err(JournalError::unavailable("the outbox did not answer in time"));
        let found = timeout(limit, self.find(outbox, &id)).await.unwrap_or_else(too_slow);
        let Some((row, borrowed)) = found.map_err(failed)? else {
            return match self.engine.ending_by_name(&id, false).await.map_err(failed)? {
                Some(found) => found.entry.result(found.record().report(&id)),
                None => Err(unknown(name, ErrorKind::NotFound, "the outbox has no such row")),
            };
        };

        let (owed, _) = row.read(&keys).map_err(|why| unknown(name, ErrorKind::Journal, why))?;
        let sending = if row.due_in().is_zero() { Sending::Allowed } else { Sending::HeldBack };
        let turn = Box::pin(self.engine().take_turn(owed, sending)).await;
        if let Some(borrowed) = borrowed {
            borrowed.put_back(&keys, &row, &turn).await;
        }
        turn.into_result()
    }

    /// Stops a queued request, if it has not been sent and no attempt is in doubt.
    ///
    /// | Gives | When |
    /// |---|---|
    /// | `NotApplied` | The name is now closed, and nothing will be applied under it. The handler hears so. |
    /// | `Applied` | It was too late. |
    /// | `Unknown` | It may have been applied, and **nothing was stopped**. Or there is no such row and no record: one that commits later is sent. |
    ///
    /// # Errors
    ///
    /// If the outbox or the journal fails, or the row is unreadable. Call it again to learn
    /// whether the name was closed.
    pub async fn cancel(
        &self,
        outbox: &Outbox,
        name: impl AsRef<str>,
    ) -> Result<Outcome, JournalError> {
        let own = self.own_durable()?;
        let (id, keys) = (own.id(&name), own.keys());
        let Some(owed) = outbox.owed(&keys, &id).await? else {
            let ending = self.engine.ending_by_name(&id, true).await?;
            return Ok(ending.map_or(Outcome::Unknown, |found| found.record().outcome()));
        };
        let outcome = Box::pin(
            self.engine()
                .cancel_job(crate::engine::Job { producer: self.engine.producer(), ..owed }),
        )
        .await?;
        if outcome != Outcome::Unknown {
            outbox.announce(&id).await;
        }
        Ok(outcome)
    }

    /// The row, once no worker is sending it. Two attempts at once would be safe, but each could
    /// leave the other in doubt.
    async fn find(
        &self,
        outbox: &Outbox,
        id: &RecordId,
    ) -> Result<Option<(Stored, Option<Borrowed>)>, JournalError> {
        let policy = self.engine().settings.policy;
        let give_up = Instant::now() + policy.attempt_timeout.min(policy.deadline / 2);
        let mut idle_since = Instant::now();
        loop {
            let Some(row) = outbox.table.first(id).await? else { return Ok(None) };
            if !row.due_in().is_zero() {
                return Ok(Some((row, None)));
            }
            if !row.leased
                && let Some(borrowed) = Borrowed::take(outbox, row.id).await?
            {
                return Ok(Some((row, Some(borrowed))));
            }
            match self.status(&id.name).await? {
                Some(it) if it.outcome() != Outcome::Unknown => return Ok(Some((row, None))),
                Some(it) if it.may_be_running() => idle_since = Instant::now(),
                _ => {}
            }
            if Instant::now() >= give_up.min(idle_since + HEAD_START) {
                return Ok(Some((row, None)));
            }
            sleep(WATCH_EVERY).await;
        }
    }
}

fn unknown(name: &str, kind: ErrorKind, detail: impl Display) -> Error {
    let report = CallReport { operation: Some(name.into()), ..CallReport::default() };
    Error::new(kind, Outcome::Unknown, report).with_detail(detail)
}

/// The lease of a `deliver`. If that is dropped, the row is given back in the background.
struct Borrowed {
    outbox: Outbox,
    /// `None` once it is back.
    row: Option<RowId>,
    lease: Lease,
}

impl Borrowed {
    async fn take(outbox: &Outbox, row: RowId) -> Result<Option<Self>, JournalError> {
        let lease = Lease::new(Lease::DEFAULT_LENGTH);
        let mut borrowed = Self { outbox: outbox.clone(), row: Some(row), lease };
        if !outbox.table.lease_one(row, lease).await? {
            borrowed.row = None;
        }
        Ok(borrowed.row.is_some().then_some(borrowed))
    }

    /// The schedule is the workers', so only `Retry-After` delays their next turn.
    async fn put_back(mut self, keys: &Keys, row: &Stored, turn: &Turn) {
        let (wait, progress) = match turn {
            Turn::Ended(_) => (Duration::ZERO, row.progress.clone()),
            Turn::Waits(wait) | Turn::Stuck(wait) => (
                limited(Duration::ZERO, wait),
                row.progress
                    .after_turn(RowState::Waiting, wait.error.in_brief())
                    .sealed(keys, &row.name),
            ),
        };
        let put_back = [PutBack { id: row.id, wait, progress }];
        let written = self.outbox.table.put_back(&put_back, self.lease.token);
        if let Ok(Ok(())) = timeout(PUT_BACK_WITHIN, written).await {
            self.row = None;
        }
        if !matches!(turn, Turn::Waits(_)) {
            self.outbox.wake();
        }
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let Some(row) = self.row else { return };
        let (outbox, lease) = (self.outbox.clone(), self.lease);
        Tokio.spawn(async move {
            // If this fails, the lease runs out.
            let _ = outbox.table.renew(&[row], lease.ended()).await;
            outbox.wake();
        });
    }
}
