//! Asking the user's look-up what became of an operation that would otherwise stay unknown.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;

use super::claim::Claim;
use super::lifecycle::Phase;
use super::run::Run;
use super::{Absence, Advanced, Engine};
use crate::journal::Durability;
use crate::operation::rules::{self, Look, Looked, Role};
use crate::operation::{Open, Record, Snapshot, Stuck};
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, Finding, Operation, Outcome, Response, Verdict};

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) fn would_look_up(&self, run: &Run, error: &Error) -> bool {
        use ErrorKind::{KeyMismatch, Mismatch, NotFound, Paused};
        self.settings.look_up.is_some()
            && self.settings.is_home(&run.origin)
            && error.outcome() == Outcome::Unknown
            && !matches!(error.kind(), Mismatch | KeyMismatch | NotFound | Paused)
            && (run.problem.is_none() || run.role == Role::Worker)
    }

    /// For a run that has ended in `error`.
    pub(super) async fn look_up(&self, claim: &mut Claim<'_, R>, error: Error) -> Advanced<T> {
        let (recorded, claimed, call) = (claim.recorded, claim.claimed, error.report().clone());
        // A stream matches no record, not even the one that it made.
        let is_own = |it: &Record| recorded.is(it) || Some(it.revision.generation) == claimed;
        let (finding, absence) = match self.find(claim, &is_own).await {
            Some((Looked::TooEarly, _)) => (None, Absence::TooEarly),
            Some((_, finding)) if finding.outcome == Outcome::NotApplied => {
                (None, Absence::Recorded)
            }
            found => (found.map(|(_, finding)| finding), Absence::NotShown),
        };
        let is_applied =
            |it: &&Snapshot| it.record().outcome() == Outcome::Applied && is_own(it.record());
        let result = match (finding, claim.handle.seen.as_ref().filter(is_applied)) {
            _ if absence == Absence::Recorded => Err(error.with_outcome(Outcome::NotApplied)),
            // The caller gets the answer even where the journal may not hold it.
            (Some(Finding { answer: Some(answer), .. }), _) => {
                Ok(Response::recalled(answer, Verdict::Applied, Outcome::Applied, call))
            }
            // Another run may have learnt the truth meanwhile.
            (_, Some(applied)) => applied.entry.result(call),
            (_, None) => Err(error),
        };
        Advanced { ending: result.map(Into::into), absence }
    }

    /// Reads the record, then looks, and then writes on the revision that it read. It gives a
    /// finding that is in the journal, or that came too early.
    async fn find(
        &self,
        claim: &mut Claim<'_, R>,
        is_own: &(impl Fn(&Record) -> bool + Sync),
    ) -> Option<(Looked, Finding)> {
        let (run, id) = (claim.run, &claim.recorded.id);
        let time_left = || run.time_left(self.runtime.now());
        if self.lifecycle.is_stopping() || time_left().is_zero() {
            return None;
        }
        claim.handle.read(time_left()).await.ok()?;
        let is_in_doubt = |it: &Record| it.named && it.open().is_some_and(may_be_looked_up);
        let read = claim.handle.seen.clone().filter(|it| is_in_doubt(it.record()))?;
        // In another account, a look-up would find nothing.
        self.introduce(claim).await.ok().filter(|()| is_own(read.record()))?;
        let operation = Operation::read(id.clone(), read.clone(), Some(&self.settings.resumer()));

        let (why_not, too_early) = match self.ask_look_up(operation, time_left()).await? {
            Err(why) => (why, None),
            Ok(finding) => {
                let finding = finding.without_secrets(run.contract);
                let (quiet_period, keep) = (self.settings.quiet_period, self.settings.keep_settled);
                let look = Look {
                    read: &read,
                    finding: &finding,
                    quiet_period,
                    keep,
                    is_resuming: run.role.resumes(),
                };
                let rule = |found: Option<&_>| rules::record_look(found, &look);
                let looked = claim.handle.apply(claim.grace(), Durability::Synced, rule).await;
                match looked
                    .inspect_err(
                        |error| tracing::warn!(%error, "could not record what a look-up found"),
                    )
                    .ok()?
                {
                    Looked::TooEarly => {
                        ("it found nothing, but a request could still arrive", Some(finding))
                    }
                    Looked::Ignored => return None,
                    Looked::Recorded => {
                        tracing::info!(
                            onceward.operation = &*id.name,
                            onceward.outcome = finding.outcome.label(),
                            "operation resolved by a look-up"
                        );
                        return Some((Looked::Recorded, finding));
                    }
                }
            }
        };
        // It is only for the history.
        let note = |found: Option<&_>| rules::note_look(found, &read, why_not);
        let _ = claim.handle.apply(claim.grace(), Durability::Relaxed, note).await;
        too_early.map(|finding| (Looked::TooEarly, finding))
    }

    /// `None` if the client is shut down first. The error is for the history, and so does not quote
    /// the callback's, which may hold a secret.
    async fn ask_look_up(
        &self,
        operation: Operation,
        time_left: Duration,
    ) -> Option<Result<Finding, &'static str>> {
        let (callback, name) = (self.settings.look_up.as_ref()?, operation.id.name.clone());
        let asked = AssertUnwindSafe(async { callback(operation).await }).catch_unwind();
        let asked = self.runtime.within(time_left.min(self.settings.policy.attempt_timeout), asked);
        let (why, cause) = match self.lifecycle.before(Phase::Stopped, pin!(asked)).await? {
            Some(Ok(Ok(finding))) => return Some(finding.ok_or("it could not tell")),
            Some(Ok(Err(error))) => ("it failed", Some(error.to_string())),
            Some(Err(_)) => ("it panicked", None),
            None => ("it did not answer in time", None),
        };
        tracing::warn!(
            onceward.operation = &*name,
            error = cause.as_deref().unwrap_or(why),
            "a look-up failed"
        );
        Some(Err(why))
    }
}

/// After a key mismatch, what a look-up finds under the name may be the other request's.
fn may_be_looked_up(open: &Open) -> bool {
    !open.paused && open.stuck != Some(Stuck::KeyMismatch)
}
