//! What a step tells its worker, and through that the handler.

use std::time::Duration;

use super::step::LAST_CHANCE;
use crate::engine::claim::Claim;
use crate::engine::run::Run;
use crate::engine::stop::Stop;
use crate::operation::rules::{self, Next};
use crate::operation::{Closure, Generation, Record, Snapshot};
use crate::types::response::CallReport;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, Obstacle, Outcome, Response};

pub(crate) struct Stepped {
    /// Unless the job has ended, an error whose outcome is `Unknown`, since it may yet be sent.
    pub(crate) result: Result<Response, Error>,
    pub(crate) next: Next,
    /// Of the record that has its name.
    pub(crate) generation: Option<Generation>,
    /// Whether that record is erased, so that the row should be too.
    pub(crate) is_erased: bool,
    /// Whether the journal now speaks for a job that was unaccounted.
    pub(crate) is_accounted: bool,
    /// How much longer a late copy of its request could undo a later one.
    pub(crate) quiet_in: Duration,
}

/// How the step's run ended, if it had one.
pub(super) type Sent = Option<Result<Response, Error>>;

impl Stepped {
    pub(super) fn new<R: Runtime>(
        claim: &Claim<R>,
        sent: Sent,
        next: Next,
        is_accounted: bool,
    ) -> Self {
        let found = claim.handle.seen.as_ref();
        Self {
            result: match found.filter(|_| next == Next::Ended) {
                Some(found) => ended(claim.run, found, sent),
                None => Err(not_ended(claim, sent, next)),
            },
            next,
            generation: found.map(|found| found.record().revision.generation),
            is_erased: claim.handle.record().is_some_and(Record::is_erased)
                && is_own(claim).is_ok(),
            is_accounted,
            quiet_in: found.map(rules::strays_for).unwrap_or_default(),
        }
    }

    /// For a step that could not learn how its job stands.
    pub(super) fn interrupted(run: &Run, sent: Sent, stop: Stop) -> Self {
        let error = still_queued(run.report(), sent);
        let retry_after = error.retry_after().unwrap_or_default();
        Self {
            result: Err(if error.kind() == ErrorKind::Shutdown {
                error
            } else {
                stop.explain(error)
            }),
            // The job may be near its last chance, which only its record could tell.
            next: Next::within(LAST_CHANCE / 4).not_before(retry_after),
            generation: None,
            is_erased: false,
            is_accounted: false,
            quiet_in: Duration::ZERO,
        }
    }
}

/// Why the record under the job's name is not the job's, if it is not.
pub(super) fn is_own<R: Runtime>(claim: &Claim<R>) -> Result<(), Obstacle> {
    match Snapshot::taken(claim.handle.seen.as_ref()).map(Snapshot::record) {
        Some(record) if !claim.recorded.subject.is(record) => Err(Obstacle::Mismatch),
        Some(record) if claim.recorded.caller.owns(record).is_err() => Err(Obstacle::OtherAccount),
        _ => Ok(()),
    }
}

/// What the handler hears, given the job's own applied or closed record.
fn ended(run: &Run, found: &Snapshot, sent: Sent) -> Result<Response, Error> {
    let (record, outcome) = (found.record(), found.record().outcome());
    let closure = record.settled().and_then(|settled| settled.closure);
    let is_answered = matches!(closure, None | Some(Closure::Refused | Closure::Rejected));
    let attempts = match sent {
        // The journal may not have been allowed to store it.
        Some(Ok(response)) if response.outcome == outcome && is_answered => return Ok(response),
        Some(Ok(response)) => response.call.attempts,
        Some(Err(error)) => error.attempts().to_vec(),
        None => Vec::new(),
    };
    found.entry.result(CallReport { attempts, key: record.key.clone(), ..run.report() })
}

fn not_ended<R: Runtime>(claim: &Claim<R>, sent: Sent, next: Next) -> Error {
    let (run, record, is_own) = (claim.run, claim.handle.record(), is_own(claim));
    let key = record.filter(|_| is_own.is_ok()).and_then(|record| record.key.clone());
    let error = still_queued(CallReport { key, ..run.report() }, sent);
    let foreign = record.and_then(|record| claim.recorded.caller.owns(record).err());
    let problem = run.problem.as_ref().and_then(|problem| problem.detail.as_ref());
    match (next, foreign, problem) {
        _ if error.kind() == ErrorKind::Shutdown => error,
        (Next::Blocked(Obstacle::OtherAccount, _), Some(foreign), _) => {
            error.with_kind(ErrorKind::CredentialChanged).with_detail(foreign)
        }
        (Next::Blocked(Obstacle::Invalid, _), _, Some(problem)) => {
            error.with_kind(ErrorKind::InvalidRequest).with_detail(problem)
        }
        (Next::Blocked(obstacle, _), ..) => obstacle.explain(error),
        _ if is_own == Err(Obstacle::Mismatch) && record.is_some_and(Record::is_open) => {
            error.with_kind(ErrorKind::Mismatch)
        }
        _ => error,
    }
}

fn still_queued(report: CallReport, sent: Sent) -> Error {
    let queued = |report| Error::new(ErrorKind::Queued, Outcome::Unknown, report);
    let error = match sent {
        None => queued(report),
        Some(Ok(response)) => queued(response.call.clone()).with_response(Some(response)),
        Some(Err(error)) if error.kind() == ErrorKind::Shutdown => error,
        Some(Err(error)) => error.with_kind(ErrorKind::Queued),
    };
    error.with_outcome(Outcome::Unknown)
}
