//! One step of a job: an ordinary run of one attempt, after which the journal says how it stands.

use std::time::Duration;

use super::Job;
use crate::engine::attempts::Attempts;
use crate::engine::call::AsJob;
use crate::engine::claim::Claim;
use crate::engine::handle::MOST_GRACE;
use crate::engine::run::{Problem, Run};
use crate::engine::stop::Stop;
use crate::engine::{Absence, Engine, prepare, trace};
use crate::journal::Durability;
use crate::operation::rules::{self, LookUp, Next, Role, Row};
use crate::operation::{Closure, Generation, Record, Snapshot};
use crate::transport::Transport;
use crate::types::response::CallReport;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, JournalError, Obstacle, Outcome, Response, Trigger};
use tracing::Instrument;

/// A job in doubt is sent when this much of its time for sending is left, even if it is held back.
const LAST_CHANCE: Duration = Duration::from_secs(2 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sending {
    Allowed,
    /// It may still end, by its record or by time. Only its last tries before a key expires are sent.
    HeldBack,
}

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
type Sent = Option<Result<Response, Error>>;

impl<T: Transport, R: Runtime> Engine<T, R> {
    /// The client must have a journal, and [take](Self::takes) the job.
    pub(crate) async fn step_job(&self, job: Job, sending: Sending) -> Stepped {
        let _busy = self.lifecycle.busy();
        let mut watch = self.watch(Trigger::Outbox, Some(&job.call.origin));
        let unaccounted = job.unaccounted;
        let run = self.job_run(job);
        watch.follow(&run);
        let span = trace::call_span(&run);
        let mut sent = None;
        let stepped = match self.claim_for(&run, None) {
            Some(mut claim) => {
                let step = self.step(&mut claim, sending, unaccounted, &mut sent);
                step.instrument(span.clone()).await
            }
            None => Err(JournalError::no_journal().into()),
        };
        let stepped = stepped.unwrap_or_else(|stop| interrupted(&run, sent, stop));
        trace::record_end(&span, stepped.result.as_ref());
        watch.end(stepped.result.as_ref());
        stepped
    }

    async fn step(
        &self,
        claim: &mut Claim<'_, R>,
        sending: Sending,
        unaccounted: bool,
        sent: &mut Sent,
    ) -> Result<Stepped, Stop> {
        let run = claim.run;
        let is_accounted = !unaccounted || Box::pin(claim.account_for()).await?;
        let mut may_send = sending == Sending::Allowed && is_accounted;
        loop {
            let mut was_freed = false;
            if may_send {
                let advanced = self.advance(claim, Attempts::new(run.report())).await;
                (*sent, was_freed) = (
                    Some(advanced.ending.map(|it| it.response)),
                    advanced.absence == Absence::Recorded,
                );
            }
            self.review(claim, !is_accounted, || closure(run, self)).await?;

            let found = claim.handle.seen.as_ref();
            let (is_own, sendable_for) = (is_own(claim), self.sendable_for(claim, sent));
            let is_open = found.is_some_and(|found| found.record().is_open());
            let is_last_chance = is_own.and(sendable_for).is_ok_and(|left| left <= LAST_CHANCE);
            if !may_send && is_accounted && is_open && is_last_chance {
                may_send = true;
                continue;
            }
            let look_up = if may_send { LookUp::Asked } else { LookUp::Skipped };
            let error = sent.as_ref().and_then(|sent| sent.as_ref().err());
            let response =
                sent.as_ref().and_then(|it| it.as_ref().map_or_else(Error::response, Some));
            let prospects = self.prospects(
                is_own,
                sendable_for,
                look_up,
                response.and_then(|it| it.retry_after),
            );
            let next = match rules::next(found, prospects) {
                Next::Retry(_) if was_freed && error.is_some_and(|it| it.attempts().is_empty()) => {
                    Next::within(Duration::ZERO)
                }
                next => next,
            };
            let record = found.map(Snapshot::record).filter(|_| is_own.is_ok());
            return Ok(Stepped {
                result: match found.filter(|_| next == Next::Ended) {
                    Some(found) => ended(run, found, sent.take()),
                    None => Err(not_ended(claim, sent.take(), next, is_own)),
                },
                next,
                generation: found.map(|found| found.record().revision.generation),
                is_erased: record.is_some_and(Record::is_erased),
                is_accounted,
                quiet_in: found.map(rules::strays_for).unwrap_or_default(),
            });
        }
    }

    /// Ties the job to its record, and closes its name if that is free and there is a reason to.
    pub(super) async fn review(
        &self,
        claim: &mut Claim<'_, R>,
        unaccounted: bool,
        close: impl Fn() -> Option<Closure> + Send + Sync,
    ) -> Result<(), Stop> {
        let (run, recorded) = (claim.run, claim.recorded);
        let Some(new) = recorded.new_record() else { return Ok(()) };
        // An applied or closed record never changes its outcome, and needs no second read.
        if !claim.handle.record().is_some_and(Record::is_final) {
            claim.handle.read(MOST_GRACE).await?;
        }
        let taken = Snapshot::taken(claim.handle.seen.as_ref()).map(Snapshot::record);
        if taken.is_some_and(|it| new.wanted.matches(it) && recorded.caller.owns(it).is_err()) {
            match Box::pin(self.introduce(claim)).await {
                Ok(()) | Err(Stop::Foreign(_)) => {}
                Err(stop) => return Err(stop),
            }
        }
        let row = Row {
            wanted: &new.wanted,
            caller: Some(&recorded.caller),
            class: run.class,
            route: run.route.clone(),
            own_key: new.own_key(),
            keep: self.settings.keep_settled,
            unaccounted,
        };
        let is_invalid =
            run.problem.as_ref().is_some_and(|it| it.kind == ErrorKind::InvalidRequest);
        let rule = |found: Option<&Snapshot>| {
            let is_given_up =
                is_invalid && found.is_some_and(|it| it.record().was_found_not_applied());
            rules::review(found, &row, close().or(is_given_up.then_some(Closure::Cancelled)))
        };
        Ok(claim.handle.apply(MOST_GRACE, Durability::Synced, rule).await?)
    }

    /// How much longer the job may be sent, if the record under its name is its own.
    fn sendable_for(&self, claim: &Claim<'_, R>, sent: &Sent) -> Result<Duration, Obstacle> {
        let (run, found) = (claim.run, claim.handle.seen.as_ref());
        let left = run.valid_left(self.runtime.now()).unwrap_or_default();
        let open = found.and_then(|found| Some((found, found.record().open()?)));
        let (path, timeout) = (run.request.head.url.path(), run.policy.attempt_timeout);
        let window =
            open.map_or(Ok(left), |it| rules::sendable_for(it, path, run.contract, timeout))?;
        let stopped_by = run.problem.as_ref().map(|it| it.kind);
        match stopped_by.or_else(|| Some(sent.as_ref()?.as_ref().err()?.kind())) {
            Some(ErrorKind::InvalidRequest) if stopped_by.is_some() => Err(Obstacle::Invalid),
            _ if open.is_none() => Ok(left),
            _ if left.is_zero() => Err(Obstacle::Expired),
            // Only the request itself could show these.
            Some(ErrorKind::RequestNotStored) => Err(Obstacle::RequestNotStored),
            Some(ErrorKind::CredentialChanged) => Err(Obstacle::OwnCredentials),
            _ => Ok(window.min(left)),
        }
    }

    pub(super) fn job_run(&self, job: Job) -> Run<'_> {
        let (fingerprint, started) = (job.fingerprint(), self.runtime.now());
        let Job { mut call, producer, source, valid_left, as_of, erased, .. } = job;
        if producer.base.is_some() {
            let path = self.settings.base.restore(call.request.url.path()).into_owned();
            call.request.url.set_path(&path);
        }
        let policy = call.options.policy.unwrap_or(self.settings.policy);
        (call.options.policy, call.options.valid_for) = (Some(policy.max_attempts(1)), None);
        call.options.job = Some(AsJob { source, fingerprint, mode: producer.mode });
        let run = prepare::prepare(call, &self.settings, started);
        let left = valid_left.saturating_sub(started.since(as_of));
        let problem = match erased {
            Some(_) => Some(ErrorKind::RequestNotStored.into()),
            None => run.problem.or(left.is_zero().then(|| Problem::from(ErrorKind::Expired))),
        };
        Run { role: Role::Worker, send_within: Some(left), problem, ..run }
    }
}

/// Why a job that is not in doubt will never be sent.
fn closure<T, R: Runtime>(run: &Run, engine: &Engine<T, R>) -> Option<Closure> {
    match &run.problem {
        Some(Problem { kind: ErrorKind::RequestNotStored, .. }) => Some(Closure::Cancelled),
        _ => run.valid_left(engine.runtime.now())?.is_zero().then_some(Closure::Expired),
    }
}

/// Why the record under the job's name is not the job's, if it is not.
fn is_own<R: Runtime>(claim: &Claim<R>) -> Result<(), Obstacle> {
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

fn not_ended<R: Runtime>(
    claim: &Claim<R>,
    sent: Sent,
    next: Next,
    is_own: Result<(), Obstacle>,
) -> Error {
    let (run, record) = (claim.run, claim.handle.record());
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

/// For a step that could not learn how its job stands.
fn interrupted(run: &Run, sent: Sent, stop: Stop) -> Stepped {
    let error = still_queued(run.report(), sent);
    let retry_after = error.retry_after().unwrap_or_default();
    Stepped {
        result: Err(if error.kind() == ErrorKind::Shutdown { error } else { stop.explain(error) }),
        // The job may be near its last chance, which only its record could tell.
        next: Next::within(LAST_CHANCE / 4).not_before(retry_after),
        generation: None,
        is_erased: false,
        is_accounted: false,
        quiet_in: Duration::ZERO,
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
