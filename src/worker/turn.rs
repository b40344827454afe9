//! One row's turn: ask the engine, tell the handler, and say when the next turn is.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tracing::{Instrument, Span};

use super::recorder::Report;
use super::run::Run;
use super::schedule::{jittered, limited};
use crate::engine::{Job, OriginHealth, Sending, Turn, Wait};
use crate::operation::RecordId;
use crate::outbox::table::{Progress, PutBack, RowId, RowState, Stored};
use crate::outbox::traceparent::TraceParent;
use crate::{Delivery, Error, ErrorKind, Outcome, Response};

/// Waits for a slot first.
pub(super) async fn take_in_order(run: &Run, row: Stored) -> Report {
    match run.unless_stopping(run.slots.acquire()).await {
        // Boxed, so that the rows which are leased ahead stay small.
        Some(_slot) => Box::pin(take(run, row)).await,
        None => Report::GiveBack(row.id),
    }
}

async fn take(run: &Run, row: Stored) -> Report {
    let read = row.read_traced(&run.keys);
    let row = Leased { run, id: row.id, name: row.name.clone(), before: row.into_progress() };
    let (owed, context, queued_by) = match read {
        Ok(read) => read,
        Err(why) => return row.failed(RowState::Unreadable, why),
    };
    let span = span(&row.name, queued_by);
    send_and_tell(row, owed, context).instrument(span).await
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

async fn send_and_tell(row: Leased<'_>, owed: Job, context: Option<String>) -> Report {
    let run = row.run;
    let engine = run.worker.client.engine();
    let mut permit = run.outage.permit(row.id);
    let sending = permit.sending();
    // The user's credentials and look-up run in here.
    let turn = AssertUnwindSafe(engine.take_turn(owed, sending)).catch_unwind();
    let Ok(turn) = turn.await else {
        return row.failed(RowState::Waiting, "one of the client's callbacks panicked");
    };
    permit.heard = health(&turn);
    drop(permit);
    match turn {
        Turn::Ended(result) => row.ended(result, context).await,
        Turn::Waits(wait) => row.waits(&wait, sending),
        Turn::Stuck(wait) => row.stuck(wait, context).await,
    }
}

fn health(turn: &Turn) -> OriginHealth {
    let attempts = match turn {
        Turn::Waits(wait) | Turn::Stuck(wait) => return wait.origin,
        Turn::Ended(result) => result.as_ref().map_or_else(Error::attempts, Response::attempts),
    };
    match attempts.last() {
        Some(last) if last.status.is_some_and(|it| !it.is_server_error()) => OriginHealth::Answered,
        _ => OriginHealth::NotAsked,
    }
}

struct Leased<'a> {
    run: &'a Run,
    id: RowId,
    name: RecordId,
    before: Progress,
}

impl Leased<'_> {
    async fn ended(mut self, result: Result<Response, Error>, context: Option<String>) -> Report {
        let delivery = Delivery { id: self.name.clone(), context, result };
        let outcome = delivery.outcome();
        if outcome != Outcome::Applied {
            tracing::warn!(
                onceward.operation = &*self.name.name,
                onceward.outcome = outcome.label(),
                "a queued request ended without success"
            );
        }
        let Err(why) = self.run.worker.handler.tell(delivery).await else {
            return Report::Acknowledge(self.id);
        };
        // However long the request waited, the handler starts from the shortest wait.
        if self.before.state != RowState::Unheard {
            self.before.step = 0;
        }
        self.failed(RowState::Unheard, format_args!("{outcome}, but {why}"))
    }

    fn waits(&self, wait: &Wait, sending: Sending) -> Report {
        let after_turn = |reason: &dyn Display| self.before.after_turn(RowState::Waiting, reason);
        match (wait.error.kind(), wait.origin, sending) {
            (ErrorKind::Shutdown, ..) => Report::GiveBack(self.id),
            // Its place in the schedule stays, so that it goes soon after the origin is back.
            (ErrorKind::Queued, OriginHealth::NotAsked, Sending::HeldBack) => {
                let progress = after_turn(&"held back, since the origin keeps failing");
                let pause = jittered(self.run.outage.pause().unwrap_or_default());
                self.report(limited(pause, wait), progress)
            }
            _ => {
                let next = limited(self.scheduled(), wait);
                self.put_back(next, after_turn(&wait.error.in_brief()))
            }
        }
    }

    async fn stuck(self, wait: Wait, context: Option<String>) -> Report {
        let next = limited(self.scheduled(), &wait);
        let mut progress = self.before.after_turn(RowState::Stuck, wait.error.in_brief());
        if !progress.told {
            tracing::warn!(error = %wait.error, "a queued request is stuck");
            let delivery = Delivery { id: self.name.clone(), context, result: Err(wait.error) };
            match self.run.worker.handler.tell(delivery).await {
                Ok(()) => progress.told = true,
                Err(why) => {
                    self.warn(&why);
                    let reason = format_args!("{why}; {}", progress.reason);
                    progress = self.before.after_turn(RowState::Stuck, reason);
                }
            }
        }
        self.put_back(next, progress)
    }

    /// For trouble on our side.
    fn failed(&self, state: RowState, why: impl Display) -> Report {
        self.warn(&why);
        self.put_back(self.scheduled(), self.before.after_turn(state, why))
    }

    fn warn(&self, why: &impl Display) {
        let (name, why) = (&*self.name.name, why.to_string());
        tracing::warn!(onceward.operation = name, why, "a row stays in the outbox");
    }

    fn scheduled(&self) -> Duration {
        jittered(self.run.worker.schedule.wait(self.before.step))
    }

    fn put_back(&self, wait: Duration, progress: Progress) -> Report {
        self.report(wait, Progress { step: progress.step.saturating_add(1), ..progress })
    }

    fn report(&self, wait: Duration, progress: Progress) -> Report {
        let progress = progress.sealed(&self.run.keys, &self.name);
        Report::PutBack(PutBack { id: self.id, wait, progress })
    }
}
