//! One step of a job: an ordinary run of one attempt, after which the journal says how it stands.

use std::pin::pin;
use std::time::Duration;

use tracing::Instrument;

use super::Job;
use super::result::{Sent, Stepped, is_own};
use crate::engine::attempts::Attempts;
use crate::engine::call::AsJob;
use crate::engine::claim::Claim;
use crate::engine::handle::MOST_GRACE;
use crate::engine::run::{Problem, Run};
use crate::engine::stop::Stop;
use crate::engine::{Absence, Engine, prepare, trace};
use crate::journal::Durability;
use crate::operation::rules::{self, LookUp, Next, QueuedRequest, Role};
use crate::operation::{Closure, Record, Snapshot};
use crate::transport::Transport;
use crate::types::runtime::Runtime;
use crate::{Error, ErrorKind, JournalError, Obstacle, Trigger};

/// A job in doubt is sent when this much of its time for sending is left, even if it is held back.
pub(super) const LAST_CHANCE: Duration = Duration::from_secs(2 * 60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sending {
    Allowed,
    /// It may still end, by its record or by time. Only its last tries before a key expires are sent.
    HeldBack,
}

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
                let step = pin!(self.step(&mut claim, sending, unaccounted, &mut sent));
                step.instrument(span.clone()).await
            }
            None => Err(JournalError::no_journal().into()),
        };
        let stepped = stepped.unwrap_or_else(|stop| Stepped::interrupted(&run, sent, stop));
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
        let close = || closure(run, self);
        let mut may_send = sending == Sending::Allowed && is_accounted;
        if !may_send {
            self.review(claim, !is_accounted, close).await?;
            may_send = is_accounted && self.is_last_chance(claim);
        }
        let mut absence = None;
        if may_send {
            let advanced = self.advance(claim, Attempts::new(run.report())).await;
            *sent = Some(advanced.ending.map(|it| it.response));
            absence = Some(advanced.absence);
            self.review(claim, !is_accounted, close).await?;
        }
        let next = self.next_step(claim, sent, absence);
        Ok(Stepped::new(claim, sent.take(), next, is_accounted))
    }

    fn is_last_chance(&self, claim: &Claim<'_, R>) -> bool {
        let left = is_own(claim).and(self.sendable_for(claim, &None));
        claim.handle.record().is_some_and(Record::is_open)
            && left.is_ok_and(|left| left <= LAST_CHANCE)
    }

    /// `absence` is `None` if the step was held back, and so did not ask the look-up.
    fn next_step(&self, claim: &Claim<'_, R>, sent: &Sent, absence: Option<Absence>) -> Next {
        let look_up = if absence.is_some() { LookUp::Asked } else { LookUp::Skipped };
        let response = sent.as_ref().and_then(|it| it.as_ref().map_or_else(Error::response, Some));
        let retry_after = response.and_then(|it| it.retry_after);
        let prospects =
            self.prospects(is_own(claim), self.sendable_for(claim, sent), look_up, retry_after);
        let sent_nothing = matches!(sent, Some(Err(error)) if error.attempts().is_empty());
        match rules::next(claim.handle.seen.as_ref(), prospects) {
            // The look-up has freed its name, and no failed attempt calls for a backoff.
            Next::Retry(_) if absence == Some(Absence::Recorded) && sent_nothing => {
                Next::within(Duration::ZERO)
            }
            next => next,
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
        let row = QueuedRequest {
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
