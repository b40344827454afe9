//! Asking the user's look-up what became of an operation that would otherwise stay unknown.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use super::call::Call;
use super::claim::Claim;
use super::ending::Finished;
use super::history::History;
use super::lifecycle::Phase;
use super::run::Run;
use super::slot::{Slot, grace};
use super::{Ending, Engine, prepare};
use crate::journal::Durability;
use crate::operation::rules::{self, IfNotApplied, Look, Looked};
use crate::operation::{Lenient, Open, Record, Stuck};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::{Moment, Runtime};
use crate::{Error, ErrorKind, Finding, Operation, Outcome, Response, Verdict};

/// Who asks, and about what.
pub(super) struct Question<'a> {
    pub(super) is_subject: &'a (dyn Fn(&Record) -> bool + Sync),
    pub(super) report: &'a CallReport,
    pub(super) started: Moment,
    pub(super) deadline: Duration,
    pub(super) keep: Duration,
    pub(super) if_not_applied: IfNotApplied,
}

/// Each of the first two is in the journal.
pub(super) enum LookedUp {
    Applied(Box<Result<Response, Error>>),
    NotApplied,
    /// It found nothing, but a request could still arrive.
    TooEarly,
    Nothing,
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    pub(super) fn would_look_up(&self, error: &Error) -> bool {
        use ErrorKind::{KeyMismatch, Mismatch, NotFound, Paused};
        self.settings.look_up.is_some()
            && error.outcome() == Outcome::Unknown
            && !matches!(error.kind(), Mismatch | KeyMismatch | NotFound | Paused)
    }

    /// Reads the record, then looks, and then writes on the revision that it read.
    pub(super) async fn look_up(&self, slot: &mut Slot<'_, R>, question: Question<'_>) -> LookedUp {
        let Question { is_subject, report, started, deadline, keep, if_not_applied } = question;
        let time_left = || deadline.saturating_sub(self.runtime.now().since(started));
        let may_ask = self.settings.is_home(&slot.id.origin) && !self.lifecycle.is_stopping();
        if !may_ask || time_left().is_zero() || slot.read(time_left()).await.is_err() {
            return LookedUp::Nothing;
        }
        let Some(read) =
            slot.seen.clone().filter(|it| it.record().named && is_subject(it.record()))
        else {
            return LookedUp::Nothing;
        };
        if read.record().open().is_some_and(may_be_looked_up) {
            let resumer = self.settings.resumer();
            let operation = Operation::read(slot.id.clone(), read.clone(), Some(&resumer));
            let Some(finding) = self.find(operation, time_left()).await else {
                return LookedUp::Nothing;
            };
            let quiet_period = self.settings.quiet_period;
            let look = Look { read: &read, finding: &finding, quiet_period, keep, if_not_applied };
            let rule = |found: Option<&_>| rules::record_look(found, &look);
            match slot.apply(grace(time_left()), Durability::Synced, rule).await {
                Ok(Looked::Recorded) => return recorded(slot, finding, report),
                Ok(Looked::TooEarly) => return LookedUp::TooEarly,
                Ok(Looked::Ignored) => {}
                Err(error) => tracing::warn!(%error, "could not record what a look-up found"),
            }
        }
        // Another run may have learnt the truth meanwhile.
        let is_applied = |it: &Record| it.outcome() == Outcome::Applied && is_subject(it);
        match slot.seen.as_ref().filter(|found| is_applied(found.record())) {
            Some(found) => LookedUp::Applied(Box::new(found.entry.result(report.clone()))),
            None => LookedUp::Nothing,
        }
    }

    async fn find(&self, operation: Operation, time_left: Duration) -> Option<Finding> {
        let (callback, name) = (self.settings.look_up.as_ref()?, operation.id.name.clone());
        let asked = AssertUnwindSafe(async { callback(operation).await }).catch_unwind();
        let asked = self.runtime.within(time_left.min(self.settings.policy.attempt_timeout), asked);
        let why = match self.lifecycle.before(Phase::Stopped, asked).await? {
            Some(Ok(Ok(finding))) => return finding,
            Some(Ok(Err(error))) => error.to_string(),
            Some(Err(_)) => "it panicked".to_owned(),
            None => "it did not answer in time".to_owned(),
        };
        tracing::warn!(onceward.operation = &*name, error = why, "a look-up failed");
        None
    }

    /// For a call that has ended in `error`. After "not applied" it is sent once more, as a new
    /// operation, if it has an attempt left.
    pub(super) async fn look_up_and_resend(
        &self,
        run: &Run<'_>,
        claim: Claim<'_, R>,
        error: Error,
        call: Call,
    ) -> Ending<T> {
        let error = match self.look_up_for_call(run, claim, error).await {
            Err((error, true)) => error,
            ending => return ending.map_err(|(error, _)| error),
        };
        let attempts = error.attempts().to_vec();
        let may_send =
            attempts.len() < run.policy.max_attempts as usize && !run.request.body.is_spent();
        let again = prepare::prepare(call, &self.settings, run.started).ok().filter(|_| may_send);
        let Some(run) = again else { return Err(error) };
        let history = History::new(CallReport { attempts, ..run.report() });
        let mut claim = self.claim_for(&run, None);
        match (self.run(&run, claim.as_mut(), history).await, claim) {
            (Err(error), Some(claim)) => {
                self.look_up_for_call(&run, claim, error).await.map_err(|(error, _)| error)
            }
            (ending, _) => ending,
        }
    }

    /// With an error, whether the look-up has freed the name.
    async fn look_up_for_call(
        &self,
        run: &Run<'_>,
        mut claim: Claim<'_, R>,
        error: Error,
    ) -> Result<Finished<T::Body>, (Error, bool)> {
        if !self.would_look_up(&error) {
            return Err((error, false));
        }
        // A stream matches no record, not even the one that it made.
        let (subject, claimed) = (claim.subject, claim.claimed);
        let question = Question {
            is_subject: &|it| subject.is(it) || Some(it.revision.generation) == claimed,
            report: error.report(),
            started: run.started,
            deadline: run.policy.deadline,
            keep: run.keep,
            if_not_applied: IfNotApplied::Delete,
        };
        match self.look_up(&mut claim.slot, question).await {
            LookedUp::Applied(result) => result.map(Into::into).map_err(|error| (error, false)),
            LookedUp::NotApplied => Err((error.with_outcome(Outcome::NotApplied), true)),
            LookedUp::TooEarly | LookedUp::Nothing => Err((error, false)),
        }
    }
}

/// After a key mismatch, what a look-up finds under the name may be the other request's.
fn may_be_looked_up(open: &Open) -> bool {
    !open.paused && open.stuck.as_ref().and_then(Lenient::known) != Some(Stuck::KeyMismatch)
}

fn recorded<R: Runtime>(slot: &Slot<R>, finding: Finding, report: &CallReport) -> LookedUp {
    let (outcome, call) = (finding.outcome, report.clone());
    tracing::info!(
        onceward.operation = &*slot.id.name,
        onceward.outcome = outcome.label(),
        "operation resolved by a look-up"
    );
    // The caller gets the answer even where the journal may not hold it.
    LookedUp::Applied(Box::new(match (outcome, finding.answer) {
        (Outcome::Applied, Some(answer)) => {
            Ok(Response::recalled(answer, Verdict::Applied, outcome, call))
        }
        (Outcome::Applied, None) => Err(Error::new(ErrorKind::AnswerNotStored, outcome, call)),
        _ => return LookedUp::NotApplied,
    }))
}
