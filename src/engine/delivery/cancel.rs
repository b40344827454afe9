//! Ending a row without sending it: by `cancel`, or by a person's word.

use std::time::Duration;

use super::owed::{Owed, Queued};
use crate::engine::Engine;
use crate::engine::slot::{MOST_GRACE, Slot};
use crate::journal::SharedStore;
use crate::operation::rules::{self, IfNotApplied, Standing, Want};
use crate::operation::{Closure, Record, RecordId, Snapshot, Step};
use crate::transport::Transport;
use crate::types::runtime::{Runtime, Tokio};
use crate::{Admin, Finding, JournalError, JournalErrorKind, Outcome, Revision};

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// `NotApplied` if the name is now closed, `Applied` if this request was, else `Unknown`.
    pub(crate) async fn cancel(&self, owed: Owed) -> Result<Outcome, JournalError> {
        let queued = Queued::new(&owed, self.settings.keep_settled);
        let mut slot = Slot::new(&self.runtime, self.store()?, &queued.id);
        let Ok(run) = self.queued_run(owed.call, &queued) else {
            return cancel_without_contract(&queued, &mut slot).await;
        };
        let standing = self.review(&run, &queued, &mut slot, || Want::Close(Closure::Cancelled));
        Ok(match (standing.await?, slot.record()) {
            (Standing::Ended, Some(record)) if run.is_about(record) => record.outcome(),
            (Standing::Ended, Some(it)) if it.outcome() == Outcome::NotApplied => it.outcome(),
            _ => Outcome::Unknown,
        })
    }

    /// For a name that has no row. Without a record it closes nothing.
    pub(crate) async fn cancel_name(&self, id: &RecordId) -> Result<Outcome, JournalError> {
        let mut slot = Slot::new(&self.runtime, self.store()?, id);
        slot.read_and_apply(MOST_GRACE, rules::close_if_rejected).await
    }

    fn store(&self) -> Result<&SharedStore, JournalError> {
        let missing =
            || JournalError::new(JournalErrorKind::NotConfigured, "this client has no journal");
        self.settings.journal.as_ref().ok_or_else(missing)
    }
}

/// It cannot tell one request from another, so `Applied` speaks of the name.
async fn cancel_without_contract<R: Runtime>(
    queued: &Queued,
    slot: &mut Slot<'_, R>,
) -> Result<Outcome, JournalError> {
    let (is_same, runtime) = (|record: &Record| queued.is_same(record), slot.runtime);
    let rule = |found: Option<&Snapshot>| {
        rules::review(found, &queued.row(Want::Close(Closure::Cancelled), &is_same, runtime.now()))
    };
    slot.read_and_apply(MOST_GRACE, rule).await?;
    Ok(slot.record().map_or(Outcome::Unknown, Record::outcome))
}

impl Admin {
    pub(crate) async fn cancel_owed(&self, owed: Owed) -> Result<Outcome, JournalError> {
        let queued = Queued::new(&owed, Duration::ZERO);
        cancel_without_contract(&queued, &mut Slot::new(&Tokio, &self.store, &queued.id)).await
    }

    /// Records what a person found about a row: on the revision of its open record, or with none
    /// if it has no record.
    pub(crate) async fn resolve_owed(
        &self,
        owed: Owed,
        revision: Option<Revision>,
        finding: Finding,
    ) -> Result<(), JournalError> {
        let queued = Queued::new(&owed, Duration::ZERO);
        let is_same = |record: &Record| queued.is_same(record);
        let is_sent_anyway =
            || finding.outcome == Outcome::NotApplied && !queued.valid_left(Tokio.now()).is_zero();
        let rule = |found: Option<&Snapshot>| match (revision, found) {
            (Some(revision), _) => {
                let is_over = queued.valid_left(Tokio.now()).is_zero();
                let then = if is_over { IfNotApplied::Close } else { IfNotApplied::Delete };
                rules::resolve(found, revision, &finding, then, queued.keep)
            }
            (None, None) if is_sent_anyway() => Step::Leave(Ok(())),
            (None, None) => {
                let row = queued.row(Want::Resolve(&finding), &is_same, Tokio.now());
                rules::review(None, &row).map(|_| Ok(()))
            }
            (None, Some(found)) => Step::Leave(Err(match found.record().is_open() {
                true => {
                    (JournalErrorKind::Changed, "it has an open record; give its revision".into())
                }
                false => {
                    let why = format!("it is already settled as {}", found.record().outcome());
                    (JournalErrorKind::WrongState, why)
                }
            })),
        };
        self.change(&queued.id, rule).await
    }
}
