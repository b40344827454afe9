//! A client's work on an outbox: its worker, `deliver` and `cancel`.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::OperationState;
use crate::admin::rows::Stores;
use crate::engine::{Job, Sending, Stepped};
use crate::operation::RecordId;
use crate::operation::rules::Next;
use crate::outbox::Outbox;
use crate::outbox::table::{Change, Lease, RowId, Stored, Update};
use crate::types::response::CallReport;
use crate::types::runtime::{Runtime, Tokio};
use crate::worker::Post;
use crate::{Client, Error, ErrorKind, JournalError, Outcome, Response, Worker};

/// How long a worker may have a row without sending it, before `deliver` does.
const HEAD_START: Duration = Duration::from_millis(500);
const WATCH_EVERY: Duration = Duration::from_millis(50);
/// How long a caller who has an answer is kept waiting for the row to be put back.
const PUT_BACK_WITHIN: Duration = Duration::from_secs(2);
/// Short, since a worker's own setting cannot shorten it.
const LEASE: Duration = Duration::from_secs(6);

/// The rows of one name.
struct Found {
    /// The oldest that may be sent now, or else the oldest.
    row: Stored,
    job: Job,
    /// One of each other request.
    rivals: Vec<Job>,
    /// Whether somebody has any of them.
    is_leased: bool,
}

impl Client {
    /// Sends the outbox's rows of this client's base URL and scope. See [`Worker`].
    pub fn worker(&self, outbox: Outbox) -> Worker {
        Worker::new(self.engine.clone(), self.post_at(outbox))
    }

    /// Sends a committed row now, for a caller who is waiting, and says how it stands. The row
    /// stays until a worker's handler has heard too.
    ///
    /// It makes one attempt, and none if the row is not due or [waits behind](crate::Queued::in_order)
    /// another. If a worker is sending the row, it waits for that attempt instead. If the row has
    /// gone, it gives the row's ending from the journal.
    ///
    /// # Errors
    ///
    /// `NotApplied` means that the name is closed, and never will be applied. While the row is
    /// still queued the outcome is `Unknown`, even if nothing was sent, since a worker will go on.
    /// It is `Unknown` too if different requests have had the name.
    pub async fn deliver(&self, outbox: &Outbox, name: impl AsRef<str>) -> Result<Response, Error> {
        let name = name.as_ref();
        let failed = |error: JournalError| unknown(name, ErrorKind::Journal, error);
        let (stores, id) = self.named_at(outbox, name).map_err(failed)?;
        let limit = self.engine.settings.policy.deadline;
        let too_slow = |_| Err(JournalError::unavailable("the outbox did not answer in time"));
        let found =
            timeout(limit, Box::pin(self.borrow(&stores, &id))).await.unwrap_or_else(too_slow);
        let Some((Found { row, job, rivals, .. }, borrowed)) = found.map_err(failed)? else {
            return Box::pin(self.ending_without_row(&stores, &id)).await.map_err(failed)?;
        };
        if !self.engine.takes(&job) {
            let why = "its row is for another base URL, mode or account";
            return Err(unknown(name, ErrorKind::Queued, why));
        }

        let sending = if is_ready(&row) { Sending::Allowed } else { Sending::HeldBack };
        let step = Box::pin(self.engine.step_job(job, sending));
        let stepped = match borrowed {
            Some(borrowed) => borrowed.during(step, &stores, &row).await,
            None => step.await,
        };
        for rival in rivals.into_iter().filter(|_| stepped.next == Next::Ended) {
            let is_same = self.engine.takes(&rival)
                && Box::pin(self.engine.step_job(rival, Sending::HeldBack)).await.next
                    == Next::Ended;
            if !is_same {
                return Err(contested(name));
            }
        }
        stepped.result
    }

    /// Stops a queued request, if it has not been sent and no attempt is in doubt.
    ///
    /// | Gives | When |
    /// |---|---|
    /// | `NotApplied` | The name is now closed, and nothing will be applied under it. The handler hears so. |
    /// | `Applied` | It was too late. |
    /// | `Unknown` | **Nothing was stopped.** It may have been applied, or its name or its row is another's. Or there is no such row and no record: one that commits later is sent. |
    ///
    /// # Errors
    ///
    /// If the outbox or the journal fails, or the row is unreadable. Call it again to learn
    /// whether the name was closed. [`NotConfigured`](crate::JournalErrorKind::NotConfigured) if
    /// this client's journal is not the workers'.
    pub async fn cancel(
        &self,
        outbox: &Outbox,
        name: impl AsRef<str>,
    ) -> Result<Outcome, JournalError> {
        let (stores, id) = self.named_at(outbox, name.as_ref())?;
        let Some(Found { job, mut rivals, .. }) = find(&stores, &id).await? else {
            let ending = Box::pin(self.engine.ending_by_name(&id, true)).await?;
            return Ok(ending.map_or(Outcome::Unknown, |found| found.record().outcome()));
        };
        rivals.insert(0, job);
        if !rivals.iter().all(|job| self.engine.takes(job)) {
            return Ok(Outcome::Unknown);
        }
        let mut outcome = Outcome::Unknown;
        for job in rivals {
            outcome = Box::pin(self.engine.cancel_job(job)).await?;
            if outcome == Outcome::Unknown {
                return Ok(outcome);
            }
        }
        stores.announce(&id).await;
        Ok(outcome)
    }

    fn post_at(&self, outbox: Outbox) -> Result<Post, JournalError> {
        let own = self.own_durable()?;
        Ok(Post {
            stores: Stores::new(own.admin.store, outbox),
            origin: own.origin,
            scope: own.scope,
        })
    }

    fn named_at(&self, outbox: &Outbox, name: &str) -> Result<(Stores, RecordId), JournalError> {
        let Post { stores, origin, scope } = self.post_at(outbox.clone())?;
        Ok((stores, RecordId { origin, scope, name: name.into() }))
    }

    async fn ending_without_row(
        &self,
        stores: &Stores,
        id: &RecordId,
    ) -> Result<Result<Response, Error>, JournalError> {
        Ok(match self.engine.ending_by_name(id, false).await? {
            Some(found) => found.entry.result(found.record().report(id)),
            None if stores.journal.0.read(id).await?.is_some_and(|it| it.record().contested) => {
                Err(contested(&id.name))
            }
            None => Err(unknown(&id.name, ErrorKind::NotFound, "the outbox has no such row")),
        })
    }

    /// The row, once no worker is sending it. Two attempts at once would be safe, but each could
    /// leave the other in doubt.
    async fn borrow(
        &self,
        stores: &Stores,
        id: &RecordId,
    ) -> Result<Option<(Found, Option<Borrowed>)>, JournalError> {
        let policy = self.engine.settings.policy;
        let give_up = Instant::now() + policy.attempt_timeout.min(policy.deadline / 2);
        let (mut idle_since, mut has_admitted) = (Instant::now(), false);
        loop {
            let Some(found) = find(stores, id).await? else { return Ok(None) };
            let row = &found.row;
            // It may be first in its line, and no worker have noticed yet.
            if !row.may_be_sent()
                && row.due <= row.now
                && !std::mem::replace(&mut has_admitted, true)
            {
                stores.outbox.table.admit(&id.origin).await?;
                continue;
            }
            if !is_ready(row) || !self.engine.takes(&found.job) {
                return Ok(Some((found, None)));
            }
            if !found.is_leased
                && let Some((row, borrowed)) = Borrowed::take(&stores.outbox, row.id).await?
            {
                return Ok(Some((
                    Found { job: stores.read(&row)?.0, row, ..found },
                    Some(borrowed),
                )));
            }
            match self.status(&id.name).await? {
                Some(it) if it.outcome() != Outcome::Unknown => return Ok(Some((found, None))),
                Some(it) if it.may_be_running() => idle_since = Instant::now(),
                _ => {}
            }
            if Instant::now() >= give_up.min(idle_since + HEAD_START) {
                return Ok(Some((found, None)));
            }
            sleep(WATCH_EVERY).await;
        }
    }
}

fn is_ready(row: &Stored) -> bool {
    row.may_be_sent() && row.due <= row.now
}

/// Refuses a journal that is not the outbox's.
async fn find(stores: &Stores, id: &RecordId) -> Result<Option<Found>, JournalError> {
    let is_bound = stores.check(&id.origin).await?;
    let (mut walk, mut found) = (stores.outbox.walk_named(id), None::<Found>);
    while let Some(listed) = walk.next().await? {
        let (mut job, mut row) = (stores.read(&listed.row)?.0, listed.row);
        let Some(found) = &mut found else {
            found = Some(Found { is_leased: row.leased, row, job, rivals: Vec::new() });
            continue;
        };
        found.is_leased |= row.leased;
        if is_ready(&row) && !is_ready(&found.row) {
            std::mem::swap(&mut found.row, &mut row);
            std::mem::swap(&mut found.job, &mut job);
        }
        let is_like = |other: &Job| {
            other.producer == job.producer && other.fingerprint().matches(&job.fingerprint())
        };
        if !is_like(&found.job) && !found.rivals.iter().any(is_like) {
            found.rivals.push(job);
        }
    }
    if found.is_some() && !is_bound {
        stores.bind(&id.origin).await?;
    }
    Ok(found)
}

fn unknown(name: &str, kind: ErrorKind, detail: impl Display) -> Error {
    let report = CallReport { operation: Some(name.into()), ..CallReport::default() };
    Error::new(kind, Outcome::Unknown, report).with_detail(detail)
}

fn contested(name: &str) -> Error {
    unknown(name, ErrorKind::Mismatch, "different requests were queued under it")
}

/// The lease of a `deliver`. If that is dropped, the row is given back in the background.
struct Borrowed {
    outbox: Outbox,
    /// `None` once it is back.
    row: Option<RowId>,
    lease: Lease,
}

impl Borrowed {
    async fn take(outbox: &Outbox, row: RowId) -> Result<Option<(Stored, Self)>, JournalError> {
        let mut borrowed =
            Self { outbox: outbox.clone(), row: Some(row), lease: Lease::new(LEASE) };
        let taken = outbox.table.lease_one(row, borrowed.lease).await?;
        borrowed.row = taken.as_ref().map(|it| it.id);
        Ok(taken.map(|row| (row, borrowed)))
    }

    /// Keeps the row for as long as `step` takes, and then puts it back. The schedule is the
    /// workers', so only `Retry-After` delays their next attempt.
    async fn during(
        mut self,
        step: impl Future<Output = Stepped>,
        stores: &Stores,
        row: &Stored,
    ) -> Stepped {
        let table = &self.outbox.table;
        let renew = async {
            loop {
                sleep(LEASE / 3).await;
                _ = table.renew(&[row.id], self.lease).await;
            }
        };
        let stepped = tokio::select! {
            stepped = step => stepped,
            never = renew => never,
        };

        let mut progress = row.progress.clone();
        progress.unaccounted &= !stepped.is_accounted;
        let mut wait = Duration::ZERO;
        if let (Next::Retry(_), Err(error)) = (stepped.next, &stepped.result) {
            progress = progress.after_attempt(OperationState::Waiting, None);
            progress = progress.because(&stores.keys(), &row.name, error.in_brief());
            wait = stepped.next.delay(wait);
        }
        // What is left of an ending is to tell it, which no circuit breaker is to delay.
        let deadline = match stepped.next {
            Next::Retry(bounds) => bounds.at_most,
            Next::Ended | Next::Blocked(..) => Some(wait),
        };
        let update = [Update::of(row.id, Change::PutBack { wait, deadline, progress })];
        if let Ok(Ok(_)) = timeout(PUT_BACK_WITHIN, table.update(&update, self.lease.token)).await {
            self.row = None;
        }
        if !matches!(stepped.next, Next::Retry(_)) {
            self.outbox.wake();
        }
        stepped
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let Some(row) = self.row else { return };
        let (outbox, token) = (self.outbox.clone(), self.lease.token);
        Tokio.spawn(async move {
            // If this fails, the lease runs out.
            _ = outbox
                .table
                .update(&[Update::of(row, Change::Release { audience: None })], token)
                .await;
            outbox.wake();
        });
    }
}
