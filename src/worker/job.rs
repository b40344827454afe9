//! One row in a worker's hands: take a step, tell the handler, and say what becomes of the row.

use std::error::Error as _;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tracing::{Instrument, Span};

use super::Delivery;
use super::breakers::{Health, Observed, Permit};
use super::handler::{Handler, Unheard};
use super::run::RunningWorker;
use super::scheduler::{Started, Ticket};
use crate::OperationState;
use crate::admin::rows::job_of;
use crate::engine::{Job, Sending, Stepped};
use crate::operation::rules::Next;
use crate::operation::{JournalError, JournalErrorKind, Obstacle, RecordId};
use crate::outbox::audience::Audience;
use crate::outbox::receipt::{Details, Hearing, MAX_BODY, Receipt};
use crate::outbox::row::Row;
use crate::outbox::table::{Change, Filter, Progress, RowId, Update};
use crate::outbox::traceparent::TraceParent;
use crate::transport::Transport;
use crate::types::attempt::Fault;
use crate::types::error::{Error, ErrorKind};
use crate::types::outcome::Outcome;
use crate::types::response::Response;
use crate::types::runtime::Runtime;

pub(super) struct Report {
    pub(super) update: Update,
    /// With a receipt: the row's name, and how it stands if that is refused.
    if_refused: Option<Box<(RecordId, Progress)>>,
}

impl From<Update> for Report {
    fn from(update: Update) -> Self {
        Self { update, if_refused: None }
    }
}

impl Report {
    pub(super) fn scope(&self) -> Option<&str> {
        Some(&self.if_refused.as_ref()?.0.scope)
    }

    /// The row stays, and its outcome is recorded later.
    pub(super) fn refused<T: Transport, R: Runtime>(
        &mut self,
        run: &RunningWorker<T, R>,
        why: &str,
    ) {
        self.update.receipt = None;
        let Some((name, progress)) = self.if_refused.take().map(|it| *it) else { return };
        let why = format!("its outcome could not be written to onceward_outcomes: {why}");
        self.update.change = retry_telling(run, &name, progress, why);
    }
}

pub(super) async fn work<T: Transport, R: Runtime>(
    run: &RunningWorker<T, R>,
    started: Started,
) -> Report {
    let Started { ticket, permit } = started;
    let mut leased = Leased { run, ticket, permit };
    // The user's credentials and look-up run in here.
    let report = AssertUnwindSafe(pin!(leased.run())).catch_unwind().await;
    let seen = Observed {
        health: Health::NotAsked,
        has_reply: false,
        retry_after: Duration::ZERO,
        cause: String::new(),
    };
    leased.tell_breakers(&seen);
    report.unwrap_or_else(|_| {
        leased.failed(OperationState::Waiting, "one of the client's callbacks panicked")
    })
}

struct Leased<'a, T, R> {
    run: &'a RunningWorker<T, R>,
    ticket: Ticket,
    /// `None` if the row is held back, and once the breakers have been told.
    permit: Option<Permit>,
}

/// Whether the handler has heard, and what is left to record of that.
type Told = Result<Option<Receipt>, Unheard>;

impl<T: Transport, R: Runtime> Leased<'_, T, R> {
    async fn run(&mut self) -> Report {
        let (run, stored) = (self.run, &mut self.ticket.row);
        let read = stored.read(&run.stores.keys()).and_then(|row| Ok((job_of(stored, &row)?, row)));
        stored.text = None;
        match read {
            Err(why) => self.failed(OperationState::Unreadable, why),
            Ok((job, _)) if !run.engine.takes(&job) => {
                let audience =
                    Audience::parse(&stored.audience).declined_by(&run.takes).to_string();
                self.ticket.update(Change::Release { audience: Some(audience) }).into()
            }
            Ok((job, row)) => {
                let span = span(&row.id, row.queued_by);
                pin!(self.step(job, &row)).instrument(span).await
            }
        }
    }

    async fn step(&mut self, job: Job, row: &Row) -> Report {
        let run = self.run;
        let may_send = self.permit.is_some() && self.ticket.row.may_be_sent();
        let sending = if may_send { Sending::Allowed } else { Sending::HeldBack };
        let stepped = run.engine.step_job(job, sending).await;
        let seen = observe(&stepped);
        self.tell_breakers(&seen);
        let before = &mut self.ticket.row.progress;
        before.unaccounted &= !stepped.is_accounted;
        if stepped.is_erased && row.content.erased.is_none() {
            run.attempt(Box::pin(run.stores.blank(&self.ticket.row, row))).await;
            run.state().has_dropped_content = true;
        }
        let error = stepped.result.as_ref().err();
        let in_journal = error.and_then(|it| it.source()?.downcast_ref::<JournalError>());

        let before = &self.ticket.row.progress;
        match stepped.next {
            Next::Ended => {
                // An ending that this very attempt brought about cannot have been heard.
                let may_be_heard = seen.health == Health::NotAsked;
                self.ended(stepped, row, may_be_heard).await
            }
            Next::Blocked(obstacle, _) => {
                Box::pin(self.stuck(stepped, row, obstacle, seen.cause)).await
            }
            Next::Retry(_)
                if stepped.result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Shutdown) =>
            {
                self.ticket.update(Change::Release { audience: None }).into()
            }
            // Such as a changed password, which is the same for every row.
            Next::Retry(_)
                if in_journal.is_some_and(|it| it.kind() == JournalErrorKind::NotConfigured) =>
            {
                in_journal.into_iter().for_each(|it| run.fail(it.clone()));
                self.ticket.update(Change::Release { audience: None }).into()
            }
            // It was only looked at, and goes back to its lane, or behind the row ahead of it.
            Next::Retry(_) if !may_send && seen.health == Health::NotAsked => {
                self.put_back(stepped.next, Duration::ZERO, before.clone()).into()
            }
            Next::Retry(_) => {
                let (state, obstacle) = state_of(error, in_journal);
                let progress = self.because(before.after_attempt(state, obstacle), seen.cause);
                self.retry(stepped.next, progress).into()
            }
        }
    }

    async fn ended(&self, stepped: Stepped, row: &Row, may_be_heard: bool) -> Report {
        let (stored, quiet_in) = (&self.ticket.row, stepped.quiet_in);
        let newest = self.newest_row().await;
        let delivery = self.delivery(stepped, row, newest.unwrap_or(stored.newest_id));
        let outcome = delivery.outcome();
        let mut unheard = stored.progress.after_attempt(OperationState::Unheard, None);
        // However long the request waited, the handler starts from the shortest wait.
        if stored.progress.state != OperationState::Unheard {
            unheard.step = 0;
        }
        let told = match newest {
            Some(_) => self.tell(delivery, may_be_heard).await,
            None => Err(Unheard::NoDatabase),
        };
        let receipt = match told {
            Ok(receipt) => receipt,
            Err(why) => {
                let change = retry_telling(
                    self.run,
                    &stored.name,
                    unheard,
                    format_args!("{outcome}, but {why}"),
                );
                return self.ticket.update(change).into();
            }
        };
        if outcome != Outcome::Applied && receipt.is_some() {
            tracing::warn!(
                onceward.operation = &*stored.name.name,
                onceward.outcome = outcome.label(),
                "a queued request ended without success"
            );
        }
        let change = if stored.holds_key && !quiet_in.is_zero() {
            let why = "it has ended, and holds its order key until no late copy of it can arrive";
            let progress =
                self.because(stored.progress.after_attempt(OperationState::Waiting, None), why);
            Change::PutBack { wait: quiet_in, deadline: Some(quiet_in), progress }
        } else {
            Change::Remove { has_key: stored.order_key.is_some() }
        };
        self.with_receipt(self.ticket.update(change), receipt, unheard)
    }

    /// The highest id in the table. If the lease may have lapsed, another worker may be about to tell
    /// an older `Unknown` for a later row of this name, which must not pass for a name that was freed.
    async fn newest_row(&self) -> Option<RowId> {
        let (run, stored) = (self.run, &self.ticket.row);
        if run.engine.runtime.now().since(stored.as_of) < run.lease.length {
            return Some(stored.newest_id);
        }
        let rows = run.attempt(run.table().list(&Filter::named(stored.name.clone()), 0)).await?;
        Some(rows.iter().map(|it| it.row.newest_id).fold(stored.newest_id, RowId::max))
    }

    async fn stuck(
        &self,
        stepped: Stepped,
        row: &Row,
        obstacle: Obstacle,
        cause: String,
    ) -> Report {
        let (run, stored, next) = (self.run, &self.ticket.row, stepped.next);
        let stuck = stored.progress.after_attempt(OperationState::Stuck, Some(obstacle));
        if stuck.told {
            return self.retry(next, self.because(stuck, cause)).into();
        }
        tracing::warn!(onceward.operation = &*stored.name.name, cause, "a queued request is stuck");
        // A mismatch is told whatever has been heard of its name. Acknowledging it still fails after
        // an ending with its context, so that it cannot overwrite that.
        let may_be_heard = obstacle != Obstacle::Mismatch;
        let receipt =
            match self.tell(self.delivery(stepped, row, stored.newest_id), may_be_heard).await {
                Ok(receipt) => receipt,
                Err(why) => {
                    warn(&stored.name, &why);
                    return self
                        .retry(next, self.because(stuck, format_args!("{why}; {cause}")))
                        .into();
                }
            };
        // Another worker may have told the ending meanwhile, and that must be the last word.
        if receipt.is_some()
            && obstacle != Obstacle::Mismatch
            && run.stores.has_ended(&stored.name).await.unwrap_or(false)
            && let Ok(job) = job_of(stored, row)
            && let stepped @ Stepped { next: Next::Ended, .. } =
                run.engine.step_job(job, Sending::HeldBack).await
        {
            return self.ended(stepped, row, false).await;
        }
        let update =
            self.retry(next, self.because(Progress { told: true, ..stuck.clone() }, cause));
        self.with_receipt(update, receipt, stuck)
    }

    async fn tell(&self, delivery: Delivery, may_be_heard: bool) -> Told {
        let (run, receipt) = (self.run, delivery.receipt.clone());
        let Some(Handler::Calls(call)) = &run.settings.handler else { return Ok(Some(receipt)) };
        let is_news = async || {
            Some(
                receipt
                    .hearing
                    .is_news(run.attempt(run.table().mark(&receipt.hearing.mark)).await?),
            )
        };
        if may_be_heard && !is_news().await.ok_or(Unheard::NoDatabase)? {
            return Ok(None);
        }
        match call.tell(delivery, run.settings.handler_timeout, &run.engine.runtime).await {
            Ok(()) => Ok(Some(receipt)),
            // Its acknowledgement lost to another's, or it failed after its commit.
            Err(_) if is_news().await == Some(false) => Ok(None),
            Err(why) => Err(why),
        }
    }

    fn delivery(&self, stepped: Stepped, row: &Row, newest_job: RowId) -> Delivery {
        let (run, stored, result) = (self.run, &self.ticket.row, stepped.result);
        let (settings, context) = (&run.engine.settings, row.content.context.as_deref());
        let hearing = Hearing {
            mark: Hearing::mark(&stored.name, context),
            generation: stepped.generation.map_or(0, |it| it.0),
            job: stored.id,
            newest_job,
            outcome: result.as_ref().map_or_else(Error::outcome, |response| response.outcome),
        };
        let response = result.as_ref().map_or_else(Error::response, Some);
        let is_whole = !stepped.is_erased && row.content.erased.is_none();
        let keeps_answer =
            is_whole && row.content.store.map_or(settings.storage.answer, |it| it.answer);
        let details = match run.binding.seals {
            true => Details::default(),
            false => Details {
                context,
                body: response
                    .filter(|it| keeps_answer && it.bytes().len() <= MAX_BODY)
                    .map(Response::text),
                error: result.as_ref().err().filter(|_| is_whole).map(Error::in_brief),
            },
        };
        let status = response.map(|it| it.status().as_u16());
        // A trigger needs the context of a row that was erased, but nobody does for long.
        let keep = if is_whole { settings.keep_settled } else { Duration::ZERO };
        let receipt =
            hearing.receipt(&stored.name, status, (details, keep), run.table().holds_unicode());
        Delivery { id: stored.name.clone(), context: row.content.context.clone(), result, receipt }
    }

    fn tell_breakers(&mut self, seen: &Observed) {
        let Some(permit) = self.permit.take() else { return };
        let (now, state) = (self.run.now(), &mut *self.run.state());
        state.to_expedite.extend(state.scheduler.breakers.record(permit, seen, now));
    }

    /// For trouble on our side.
    fn failed(&self, state: OperationState, why: impl Display) -> Report {
        warn(&self.ticket.row.name, &why);
        let progress = self.because(self.ticket.row.progress.after_attempt(state, None), why);
        self.retry(Next::Retry(Default::default()), progress).into()
    }

    fn because(&self, progress: Progress, reason: impl Display) -> Progress {
        progress.because(&self.run.stores.keys(), &self.ticket.row.name, reason)
    }

    fn retry(&self, next: Next, progress: Progress) -> Update {
        let wait =
            next.delay(self.run.settings.schedule.wait(progress.step, &self.run.engine.runtime));
        self.put_back(next, wait, Progress { step: progress.step.saturating_add(1), ..progress })
    }

    fn put_back(&self, next: Next, wait: Duration, progress: Progress) -> Update {
        self.ticket.update(Change::PutBack { wait, deadline: next.last_chance(), progress })
    }

    fn with_receipt(
        &self,
        update: Update,
        receipt: Option<Receipt>,
        if_refused: Progress,
    ) -> Report {
        let if_refused = Some(Box::new((self.ticket.row.name.clone(), if_refused)));
        Report { update: Update { receipt, ..update }, if_refused }
    }
}

/// That sends nothing, so no circuit breaker is to delay it.
fn retry_telling<T: Transport, R: Runtime>(
    run: &RunningWorker<T, R>,
    name: &RecordId,
    progress: Progress,
    why: impl Display,
) -> Change {
    warn(name, &why);
    let wait = run.settings.schedule.wait(progress.step, &run.engine.runtime);
    let progress = Progress { step: progress.step.saturating_add(1), ..progress };
    Change::PutBack {
        wait,
        deadline: Some(wait),
        progress: progress.because(&run.stores.keys(), name, why),
    }
}

/// Of a row that will be tried again. It may need a person, though there is nothing to tell the
/// handler yet.
fn state_of(
    error: Option<&Error>,
    in_journal: Option<&JournalError>,
) -> (OperationState, Option<Obstacle>) {
    match (error.map(Error::kind), in_journal.map(JournalError::kind)) {
        (Some(ErrorKind::Mismatch), _) => (OperationState::Stuck, Some(Obstacle::Mismatch)),
        (_, Some(JournalErrorKind::Unreadable)) => (OperationState::Unreadable, None),
        _ => (OperationState::Waiting, None),
    }
}

fn observe(stepped: &Stepped) -> Observed {
    let attempts = stepped.result.as_ref().map_or_else(Error::attempts, Response::attempts);
    let error = stepped.result.as_ref().err();
    // Without an attempt, the cause is the journal's, or that of a callback asked for its mode.
    let is_ours = attempts.last().is_none_or(|it| it.fault == Some(Fault::Credentials));
    let source =
        error.filter(|it| is_ours || it.kind() == ErrorKind::Journal).and_then(|it| it.source());
    let cause = error.map(Error::in_brief).into_iter().chain(source.map(ToString::to_string));
    Observed {
        health: match is_ours && source.is_some_and(|it| !it.is::<JournalError>()) {
            true => Health::Unauthorized,
            false => Health::of(attempts, stepped.next == Next::Ended),
        },
        has_reply: attempts.last().is_some_and(|it| it.status.is_some()),
        retry_after: error.and_then(Error::retry_after).unwrap_or_default(),
        cause: cause.collect::<Vec<_>>().join(": "),
    }
}

fn warn(name: &RecordId, why: &impl Display) {
    tracing::warn!(
        onceward.operation = &*name.name,
        why = why.to_string(),
        "a row stays in the outbox"
    );
}

/// It holds the call and the handler. It links to the span that queued the row and is not its
/// child, since that trace may have ended days ago.
fn span(name: &RecordId, queued_by: Option<TraceParent>) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "onceward.turn",
        otel.kind = "consumer",
        onceward.operation = &*name.name,
        onceward.queued_by = queued_by.map(tracing::field::display),
    );
    if let Some(queued_by) = queued_by {
        queued_by.link_from(&span);
    }
    span
}
