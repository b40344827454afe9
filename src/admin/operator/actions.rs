//! What a person may do to an operation, and whether that is safe now. None of it sends anything.

use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::OperationInfo;
use super::time_text::roughly;
use crate::JournalErrorKind::{Changed, NotFound, WrongState};
use crate::operation::{Record, Step, rules};
use crate::{
    Admin, Event, EventKind, Finding, JournalError, JournalErrorKind, Obstacle, Operation,
    OperationState, OutboxRow, Outcome, Revision,
};

/// A decision for [`Admin::act`]. None of them can lead to a second effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Ends its backoff, and lets a worker or recovery try again what it had given up.
    Retry,
    /// Closes a queued request that has had no effect, so that it never has one.
    Cancel,
    /// Keeps workers, recovery and look-ups away from it. The app's own call can still send it.
    Pause,
    /// Undoes a pause.
    Unpause,
    /// Deletes a row that no worker can end: it is unreadable, its handler keeps failing, or its
    /// name is another request's. The handler hears nothing more of it. One that is sealed with a
    /// key that is not at hand needs [`Admin::with_lost_key`].
    Discard,
}

impl Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Retry => "retry",
            Self::Cancel => "cancel",
            Self::Pause => "pause",
            Self::Unpause => "unpause",
            Self::Discard => "discard",
        })
    }
}

impl OperationInfo {
    /// Whether [`Admin::act`] would do this, as things stood. The error says why not.
    pub fn check(&self, action: Action) -> Result<(), JournalError> {
        if action == Action::Discard {
            let has_ended = self.stored().is_some_and(Record::is_final);
            let why = self.queued()?.why_not_discard(has_ended);
            return why.map_or(Ok(()), |why| Err(self.error(WrongState, why)));
        }
        self.readable()?;
        let outcome = self.stored().filter(|it| it.is_final()).map(Record::outcome);
        let why = match action {
            Action::Cancel if self.row.is_none() => return self.queued().map(drop),
            Action::Cancel if outcome == Some(Outcome::Applied) => "it has been applied",
            Action::Cancel if self.is_open() || self.is_unaccounted() => "it may have been applied",
            _ if self.state().has_ended() => "it is already settled",
            Action::Retry if self.is_paused() => "it is paused; unpause it first",
            Action::Retry => return self.check_retry(),
            _ if outcome.is_some() => "it is already settled",
            Action::Pause if self.is_paused() => "it is paused already",
            Action::Unpause if !self.is_paused() => "it is not paused",
            _ => return Ok(()),
        };
        Err(self.error(WrongState, why))
    }

    fn check_retry(&self) -> Result<(), JournalError> {
        use Obstacle::*;
        let why = match (self.row(), self.obstacle()) {
            (Some(row), _) if self.state() == OperationState::Queued => {
                match (row.delayed_for(), row.waits_behind()) {
                    (Some(left), _) => {
                        format!("it is not due for {}; reschedule it instead", roughly(left))
                    }
                    (_, Some(head)) => format!("it waits behind {head}"),
                    _ => return Ok(()),
                }
            }
            // A worker decides afresh, and may have a look-up, a secret or a contract by now.
            (Some(_), _) | (_, None | Some(StoredFailure | KeyMismatch | Refused | GaveUp)) => {
                return Ok(());
            }
            (None, Some(obstacle)) => format!("it would not be sent, since {obstacle}"),
        };
        Err(self.error(WrongState, why))
    }

    /// Whether [`Admin::resolve`] would take this finding, as things stood. The error says why
    /// not, and if it is [`TooEarly`](JournalErrorKind::TooEarly), for how much longer.
    pub fn check_finding(&self, finding: &Finding) -> Result<(), JournalError> {
        self.readable()?;
        let Some(record) = self.record().filter(|it| !it.record.is_free()) else {
            let why = "nothing of it is in doubt, so there is nothing to resolve";
            return if self.is_unaccounted() { Ok(()) } else { Err(self.error(WrongState, why)) };
        };
        let found = record.snapshot();
        match rules::resolve(Some(&found), record.revision(), finding, Duration::ZERO) {
            Step::Leave(Err((kind, why))) => Err(self.error(kind, why)),
            _ => Ok(()),
        }
    }

    /// Whether it is still as someone saw it who was shown this [`revision`](Self::revision).
    pub fn check_revision(&self, seen: Option<Revision>) -> Result<(), JournalError> {
        let why = match seen {
            _ if seen == self.revision() => return Ok(()),
            Some(_) => "it has changed since it was read; look again",
            None => "it has a record now; look again, and give its revision",
        };
        Err(self.error(Changed, why))
    }

    fn readable(&self) -> Result<Option<&Operation>, JournalError> {
        if let Some(row) = self.row().filter(|row| row.state() == OperationState::Unreadable) {
            return Err(self.error(JournalErrorKind::Unreadable, row.reason().unwrap_or_default()));
        }
        self.record.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    fn queued(&self) -> Result<&OutboxRow, JournalError> {
        self.row().ok_or_else(|| self.error(NotFound, "it has no row in the outbox"))
    }

    fn error(&self, kind: JournalErrorKind, why: impl Display) -> JournalError {
        JournalError::about(&self.id, kind, why)
    }
}

impl Admin {
    /// Does this to an operation, and notes it in the history.
    ///
    /// # Errors
    ///
    /// As [`OperationInfo::check`], but a second pause, unpause or cancellation is no error.
    pub async fn act(&self, operation: &OperationInfo, action: Action) -> Result<(), JournalError> {
        match (action, operation.row()) {
            (Action::Retry, row) => {
                operation.check(action)?;
                match row {
                    Some(row) => row.retry(self).await,
                    None => self.retry_id(&operation.id).await,
                }
            }
            (Action::Cancel, _) => {
                let outcome = match (operation.row(), operation.stored()) {
                    (Some(row), _) => row.cancel(self).await?,
                    (None, Some(record)) if record.is_final() => record.outcome(),
                    (None, _) => return operation.queued().map(drop),
                };
                let why = match outcome {
                    Outcome::NotApplied => return Ok(()),
                    Outcome::Applied => "it has been applied; nothing was stopped",
                    Outcome::Unknown => "it may have been applied; nothing was stopped",
                };
                Err(operation.error(WrongState, why))
            }
            (Action::Pause | Action::Unpause, Some(row)) => {
                row.set_paused(self, action == Action::Pause).await
            }
            (Action::Pause | Action::Unpause, None) => {
                self.set_paused(&operation.id, action == Action::Pause).await
            }
            (Action::Discard, _) => operation.queued()?.discard(self).await,
        }
    }

    /// Records what a person found out. `revision` is the one that they
    /// [read](OperationInfo::revision) *before* they looked.
    ///
    /// After "applied", a row's handler hears so. After "not applied" the name is free, and a row
    /// is **sent anew** if it has time left.
    ///
    /// # Errors
    ///
    /// As [`Client::resolve`](crate::Client::resolve).
    pub async fn resolve(
        &self,
        operation: &OperationInfo,
        revision: impl Into<Option<Revision>>,
        finding: Finding,
    ) -> Result<(), JournalError> {
        let revision = revision.into();
        operation.record.as_ref().map_err(Clone::clone)?;
        operation.check_revision(revision)?;
        match (revision, operation.row()) {
            // The record may be that of a call which has the row's name.
            (Some(revision), _) if operation.is_open() && !operation.is_unaccounted() => {
                self.resolve_id(&operation.id, revision, finding, Duration::ZERO).await
            }
            (_, Some(row)) => {
                row.resolve(self, revision.filter(|_| operation.is_open()), finding).await
            }
            (_, None) => operation.check_finding(&finding),
        }
    }

    /// As [`Client::erase`](crate::Client::erase). With the [outbox](Self::with_outbox) it reaches
    /// the rows and outcomes of that name too, and cancels a row that is unsent.
    pub async fn erase(&self, operation: &OperationInfo) -> Result<bool, JournalError> {
        self.erase_id(&operation.id).await
    }

    /// Frees a settled name, whatever its outcome, so that **a call under it is sent again**. Says
    /// whether there was one.
    ///
    /// # Errors
    ///
    /// [`WrongState`](JournalErrorKind::WrongState) if it is open, or a row of the outbox waits on
    /// it. [`NotConfigured`](JournalErrorKind::NotConfigured) if the journal serves an outbox that
    /// this `Admin` was not given. [`Changed`](JournalErrorKind::Changed) if it has changed since
    /// it was read.
    pub async fn free(&self, operation: &OperationInfo) -> Result<bool, JournalError> {
        self.check_no_row_waits(&operation.id).await?;
        let read = operation.readable()?.map(|it| it.record.revision.generation);
        let event = Event::decision(EventKind::Freed, &self.by);
        self.decide(&operation.id, event, |found| match found.filter(|it| !it.record().is_free()) {
            Some(found) if Some(found.record().revision.generation) != read => {
                Step::Leave(Err((Changed, "it has been sent again since it was read".into())))
            }
            _ => rules::free(found),
        })
        .await
    }
}
