//! The end of a run: what is recorded, and what the caller may truthfully be told.

use super::attempts::Attempts;
use super::claim::Claim;
use super::run::Run;
use super::stop::Stop;
use super::{Ending, Engine};
use crate::journal::Durability;
use crate::operation::rules::{self, Release, Released, Settlement};
use crate::operation::{Record, Snapshot, Stuck};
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
        mut so_far: Attempts<T::Body>,
        stop: Option<Stop>,
    ) -> Ending<T> {
        self.abandon_redirect(run, &mut so_far);
        if let Some(source) = run.secrets.callback.filter(|_| so_far.token_rejected()) {
            source.note_rejection(&run.scope);
        }
        // A run with no record goes by its own doubt.
        let known = so_far.known();
        let Some(claim) = claim else { return report(so_far, known, stop) };

        if let Some(record) = claim.handle.record().filter(|_| claim.held().is_some()) {
            so_far.report.key.clone_from(&record.key);
        }
        let answer = so_far.last_reply.as_ref().filter(|_| stop.is_none());
        let rejected = answer.is_some_and(|reply| reply.verdict == Verdict::Rejected);
        let answer = answer.map(|reply| &reply.answer);
        let answer = || answer.map(|answer| run.contract.without_secrets(answer));
        match stop {
            Some(stop) if claim.held().is_none() => {
                Box::pin(self.end_without_claim(claim, so_far, stop)).await
            }
            _ if known == Outcome::Applied => {
                // Losing this write costs a keyed call a replay. Any other would lose the truth, and a
                // job, whose row is about to go, would stay open.
                let can_replay = run.class == Class::Keyed
                    && !claim.handle.record().is_some_and(Record::is_queued);
                let durability = if can_replay { Durability::Relaxed } else { Durability::Synced };
                let how = if so_far.had_doubt {
                    Settlement::AppliedAfterDoubt
                } else {
                    Settlement::Applied
                };
                // The caller gets its success even if the journal does not.
                let _ = claim.settle((how, &so_far.events), durability, answer).await;
                report(so_far, known, stop)
            }
            _ if rejected => {
                let closes = run.role.closes();
                let how = if closes { Settlement::RejectedForGood } else { Settlement::Rejected };
                let settled =
                    Box::pin(claim.settle((how, &so_far.events), Durability::Synced, answer)).await;
                // A rejection speaks for one key, and the name may have passed to another.
                let stands =
                    claim.handle.record().is_none_or(|it| it.outcome() == Outcome::NotApplied);
                report_if_proven(so_far, settled.map(|()| stands), stop)
            }
            _ => Box::pin(release(run, claim, so_far, stop)).await,
        }
    }

    /// Such a run has done nothing itself, so its outcome is the journal's to tell.
    async fn end_without_claim(
        &self,
        claim: &mut Claim<'_, R>,
        mut so_far: Attempts<T::Body>,
        stop: Stop,
    ) -> Ending<T> {
        let (run, recorded) = (claim.run, claim.recorded);
        let is_from_record = matches!(stop, Stop::Settled | Stop::Blocked(_) | Stop::Denied(..));
        let found = claim.handle.seen.clone().filter(|it| is_from_record && !it.record().is_free());
        if let Some(record) = found.as_ref().map(Snapshot::record) {
            let attempts = std::mem::take(&mut so_far.report.attempts);
            so_far.report = CallReport { attempts, ..record.report(&recorded.id) };
            if recorded.is(record) {
                let (owner, keep) = (recorded.caller.owner(), self.settings.keep_settled);
                // The answer in hand is true whether or not this works.
                let adopt = |found: Option<&_>| rules::adopt(found, owner, keep);
                let _ = claim.handle.apply(claim.grace(), Durability::Synced, adopt).await;
            }
        }
        let outcome = match (&stop, &found, claim.as_release()) {
            (Stop::Settled, Some(found), _) => {
                return found.entry.result(so_far.report).map(Finished::from);
            }
            (Stop::Denied(_, outcome), ..) => *outcome,
            (Stop::Blocked(_) | Stop::Foreign(_), ..) => Outcome::Unknown,
            // A claim that failed may have been written, or may yet be.
            (.., Some(unconfirmed)) => match claim.release(unconfirmed).await {
                Ok(Released::Last) => Outcome::NotApplied,
                _ => Outcome::Unknown,
            },
            _ if !recorded.is_named() && claim.claimed.is_none() => Outcome::NotApplied,
            // A journal that fails may be a standby that lags, so its silence proves nothing.
            (Stop::Journal(_), ..) => Outcome::Unknown,
            _ => match (claim.handle.read(claim.grace()).await, claim.handle.record()) {
                // A request that is not as its caller meant it is no record's.
                (Ok(()), Some(record)) if run.problem.is_none() && recorded.is(record) => {
                    record.outcome()
                }
                // What was to be resumed is gone, and may have been pruned.
                (Ok(()), record)
                    if recorded.new_record().is_some()
                        && record.is_none_or(|it| it.outcome() == Outcome::NotApplied) =>
                {
                    Outcome::NotApplied
                }
                _ => Outcome::Unknown,
            },
        };
        let open = found
            .as_ref()
            .and_then(|found| found.record().open().filter(|_| recorded.is(found.record())));
        let replay =
            open.and_then(|open| open.replay.as_ref()).map(|it| it.response(so_far.report.clone()));
        report(so_far, outcome, Some(stop)).map_err(|error| match replay {
            Some(replay) if error.response().is_none() => error.with_response(Some(replay)),
            _ => error,
        })
    }
}

/// For a holder that has no last word on its key.
async fn release<B: Send, R: Runtime>(
    run: &Run<'_>,
    claim: &mut Claim<'_, R>,
    so_far: Attempts<B>,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let Some(unsent) = claim.as_release() else { return report(so_far, Outcome::Unknown, stop) };
    let released = claim.release(describe(unsent, run, &so_far)).await;
    if let (Ok(Released::Settled), Some(found)) = (&released, &claim.handle.seen) {
        return found.entry.result(so_far.report).map(Finished::from);
    }
    report_if_proven(so_far, released.map(|released| released == Released::Last), stop)
}

/// Adds what the run has heard.
fn describe<B>(unsent: Release, run: &Run, so_far: &Attempts<B>) -> Release {
    let last_word = so_far.last_word();
    let refusal = last_word.filter(|(event, it)| is_lasting_refusal(*event, it.answer.status));
    let stuck = last_word.and_then(|(_, reply)| match reply.verdict {
        Verdict::KeyMismatch => Some(Stuck::KeyMismatch),
        Verdict::Indeterminate if reply.replayed => Some(Stuck::StoredFailure),
        _ => refusal.map(|_| Stuck::Refused),
    });
    let refusal = refusal.filter(|_| run.role.closes());
    Release {
        in_doubt: so_far.known() == Outcome::Unknown,
        attempts: so_far.events.clone(),
        stuck,
        refusal: refusal.map(|(_, reply)| run.contract.without_secrets(&reply.answer)),
        ..unsent
    }
}

/// A holder says `NotApplied` only if the journal has proved that nothing happened.
fn report_if_proven<B>(
    so_far: Attempts<B>,
    proven: Result<bool, JournalError>,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let doubt = match proven {
        Ok(true) => return report(so_far, Outcome::NotApplied, stop),
        Ok(false) => ErrorKind::OtherRun.into(),
        Err(error) => error.into(),
    };
    report(so_far, Outcome::Unknown, stop.or(Some(doubt)))
}

fn report<B>(
    so_far: Attempts<B>,
    outcome: Outcome,
    stop: Option<Stop>,
) -> Result<Finished<B>, Error> {
    let Attempts { report, last_reply, last_cause, .. } = so_far;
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
    let error = Error::new(ErrorKind::OtherRun, outcome, report).with_response(response);
    Err(stop.explain(error.with_cause(last_cause)))
}
