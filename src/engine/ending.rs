//! The end of a run: what is recorded, and what the caller may truthfully be told.

use super::claim::Claim;
use super::history::History;
use super::prepare::Invalid;
use super::run::{Run, Subject};
use super::slot::Slot;
use super::stop::Stop;
use super::{Ending, Engine};
use crate::journal::Durability;
use crate::operation::rules::{self, Release, Released, Role, Settlement};
use crate::operation::{LastHeard, Stuck};
use crate::retry::is_lasting_refusal;
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::Runtime;
use crate::{Class, Error, ErrorKind, JournalError, Outcome, Response, Verdict};

/// The server's last word, and the body if the call asked to stream it.
pub(crate) struct Finished<B> {
    pub(crate) response: Response,
    pub(crate) stream: Option<B>,
}

impl<B> From<Response> for Finished<B> {
    fn from(response: Response) -> Self {
        Self { response, stream: None }
    }
}

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// Without a `stop`, the last reply is this run's answer.
    pub(super) async fn record(
        &self,
        run: &Run<'_>,
        claim: Option<&mut Claim<'_, R>>,
        mut history: History<T::Body>,
        stop: Option<Stop>,
    ) -> Ending<T> {
        self.abandon_redirect(run, &mut history);
        if let Some(source) = run.credentials.filter(|_| history.token_rejected()) {
            source.note_rejection(&run.scope);
        }
        // A run with no record goes by its own doubt.
        let known = history.known();
        let Some(claim) = claim else { return report(history, known, stop) };

        let answer = history.last_reply.as_ref().filter(|_| stop.is_none());
        let rejected = answer.is_some_and(|reply| reply.verdict == Verdict::Rejected);
        let answer = answer.map(|reply| &reply.answer);
        let answer = || answer.map(|answer| answer.without_secrets(run.contract));
        match stop {
            Some(stop) if claim.held().is_none() => {
                Box::pin(end_without_claim(run, claim, history, stop)).await
            }
            _ if known == Outcome::Applied => {
                // Losing this write costs a keyed operation a replay, and any other the truth.
                let keyed = run.class == Class::Keyed;
                let durability = if keyed { Durability::Relaxed } else { Durability::Synced };
                // The caller gets its success even if the journal does not.
                let _ = claim.settle(Settlement::Applied, durability, answer).await;
                report(history, known, stop)
            }
            _ if rejected => {
                let closes = run.role.closes();
                let how = if closes { Settlement::RejectedForGood } else { Settlement::Rejected };
                let settled = Box::pin(claim.settle(how, Durability::Synced, answer)).await;
                // A rejection speaks for one key, and the name may have passed to another.
                let stands =
                    claim.slot.record().is_none_or(|it| it.outcome() == Outcome::NotApplied);
                report_if_proven(history, settled.map(|()| stands), stop)
            }
            _ => Box::pin(release(run, claim, history, stop)).await,
        }
    }

    /// The error for a request that cannot be sent. An earlier run under its name may have been.
    pub(super) async fn refuse(&self, Invalid { problem, id, .. }: Invalid) -> Error {
        let mut outcome = Outcome::NotApplied;
        if let (Some(id), Some(store)) = (&id, &self.settings.journal) {
            let mut slot = Slot::new(&self.runtime, store, id);
            let read = slot.read(self.settings.policy.deadline).await;
            outcome = read.map_or(Outcome::Unknown, |()| outcome_on_record(&slot, None));
        }
        let report = CallReport { operation: id.map(|id| id.name), ..CallReport::default() };
        Error::new(ErrorKind::InvalidRequest, outcome, report).with_detail(problem)
    }
}

/// For a holder that has no last word on its key.
async fn release<B: Send, R: Runtime>(
    run: &Run<'_>,
    claim: &mut Claim<'_, R>,
    history: History<B>,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let Some(unsent) = claim.as_release() else { return report(history, Outcome::Unknown, stop) };
    let released = claim.release(describe(unsent, run, &history)).await;
    if let (Ok(Released::Settled), Some(found)) = (&released, &claim.slot.seen) {
        return found.entry.result(history.report).map(Finished::from);
    }
    report_if_proven(history, released.map(|released| released == Released::Last), stop)
}

/// Adds what the run has heard.
fn describe<B>(unsent: Release, run: &Run, history: &History<B>) -> Release {
    let last_word = history.last_word();
    let refusal = last_word.filter(|(event, it)| is_lasting_refusal(*event, it.answer.status));
    let stuck = last_word.and_then(|(_, reply)| match reply.verdict {
        Verdict::KeyMismatch => Some(Stuck::KeyMismatch),
        Verdict::Indeterminate if reply.replayed => Some(Stuck::StoredFailure),
        _ => refusal.map(|_| Stuck::Refused),
    });
    let last_heard = history.report.attempts.last().map(|attempt| {
        let headers = history.last_reply.as_ref().map(|reply| &reply.answer.headers);
        let request_id = headers.and_then(|headers| run.contract.request_id(headers));
        LastHeard::new(attempt.status.map(|status| status.as_u16()), attempt.fault, request_id)
    });
    let refusal = refusal.filter(|_| run.role.closes());
    Release {
        in_doubt: history.known() == Outcome::Unknown,
        is_resuming: matches!(run.role, Role::Resume | Role::Recovery),
        last_heard,
        stuck,
        refusal: refusal.map(|(_, reply)| reply.answer.without_secrets(run.contract)),
        ..unsent
    }
}

/// Such a run has done nothing itself, so its outcome is the journal's to tell.
async fn end_without_claim<B: Send, R: Runtime>(
    run: &Run<'_>,
    claim: &mut Claim<'_, R>,
    mut history: History<B>,
    stop: Stop,
) -> Result<Finished<B>, Error> {
    let outcome = match (&stop, claim.slot.seen.clone()) {
        (Stop::Settled | Stop::Denied(..), Some(found)) => {
            let attempts = std::mem::take(&mut history.report.attempts);
            history.report = CallReport { attempts, ..found.record().report(claim.slot.id) };
            if claim.subject.is(found.record()) {
                // The answer in hand is true whether or not this works.
                let keep = |found: Option<&_>| rules::keep_at_least(found, run.keep);
                let _ = claim.slot.apply(claim.grace(), Durability::Synced, keep).await;
            }
            let Stop::Denied(_, outcome) = stop else {
                return found.entry.result(history.report).map(Finished::from);
            };
            outcome
        }
        (Stop::Denied(_, outcome), None) => *outcome,
        _ => match claim.as_release() {
            // A claim that failed may have been written, or may yet be.
            Some(unconfirmed) => match claim.release(unconfirmed).await {
                Ok(Released::Last) => Outcome::NotApplied,
                _ => Outcome::Unknown,
            },
            None if !claim.subject.is_named() && claim.claimed.is_none() => Outcome::NotApplied,
            // A journal that fails may be a standby that lags, so its silence proves nothing.
            None if matches!(stop, Stop::Journal(_)) => Outcome::Unknown,
            None => match claim.slot.read(claim.grace()).await {
                Ok(()) => outcome_on_record(&claim.slot, Some(claim.subject)),
                Err(_) => Outcome::Unknown,
            },
        },
    };
    report(history, outcome, Some(stop))
}

/// What a record that has just been read proves to a run that has no claim on it.
fn outcome_on_record<R: Runtime>(slot: &Slot<R>, subject: Option<&Subject>) -> Outcome {
    match (slot.record(), subject) {
        (Some(record), Some(subject)) if subject.is(record) => record.outcome(),
        // What was to be resumed is gone, and may have been pruned.
        (_, Some(Subject::Stored(_))) => Outcome::Unknown,
        (Some(record), _) if record.outcome() != Outcome::NotApplied => Outcome::Unknown,
        _ => Outcome::NotApplied,
    }
}

/// A holder says `NotApplied` only if the journal has proved that nothing happened.
fn report_if_proven<B>(
    history: History<B>,
    proven: Result<bool, JournalError>,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let doubt = match proven {
        Ok(true) => return report(history, Outcome::NotApplied, stop),
        Ok(false) => ErrorKind::OtherRun.into(),
        Err(error) => error.into(),
    };
    report(history, Outcome::Unknown, stop.or(Some(doubt)))
}

fn report<B>(
    history: History<B>,
    outcome: Outcome,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let History { report, last_reply, last_cause, .. } = history;
    let finished = |call| {
        last_reply.map(|reply| Finished {
            stream: reply.stream,
            response: Response {
                answer: reply.answer,
                verdict: reply.verdict,
                replayed: reply.replayed,
                retry_after: reply.retry_after,
                redirected_to: reply.redirected_to,
                outcome,
                call,
            },
        })
    };
    let Some(stop) = stop else {
        return Ok(finished(report).expect("only a reply is decided to be an answer"));
    };
    let response = finished(report.clone()).map(|finished| finished.response);
    let error = |kind| Error::new(kind, outcome, report).with_response(response);
    Err(match stop {
        Stop::Journal(cause) => error(ErrorKind::Journal).because(cause),
        Stop::Settled => error(ErrorKind::OtherRun),
        Stop::Denied(kind, _) | Stop::Other(kind, None) => error(kind).with_cause(last_cause),
        Stop::Other(kind, Some(detail)) => error(kind).with_detail(detail).with_cause(last_cause),
    })
}
