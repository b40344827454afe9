//! The roles that work on the row of the outbox. It was queued, and due, at time zero.

use std::time::Duration;

use super::actors::HOUR;
use super::process::Process;
use super::scenario::{Rule, VALID_FOR};
use super::trace::{Event, Report};
use crate::ErrorKind;
use crate::engine::{Job, Sending, Source, Turn};
use crate::types::runtime::Runtime;

/// How many turns a worker takes. The last one must get to the row's end.
const TURNS: usize = 2;
const TURNS_OF_THE_LAST: usize = 30;
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// A step in which a worker can stall or die: after its lease, and before it acknowledges.
const A_MOMENT: Duration = Duration::from_millis(1);

impl Process {
    /// The row as a lease gives it, unless it has been deleted.
    async fn lease(&self) -> Option<Job> {
        let as_of = self.port.now();
        let age = Some(self.port.world()).filter(|world| !world.acknowledged)?.clock.now;
        let valid_left = VALID_FOR.saturating_sub(age);
        let (call, producer, source) = (self.request(), self.engine.producer(), Source::Rust);
        let job =
            Job { call, producer, source, valid_left, as_of, unaccounted: false, erased: None };
        self.port.sleep(A_MOMENT).await;
        Some(job)
    }

    pub(super) async fn work(self) {
        let is_last = self.port.actor == self.scenario.last_actor();
        for turns_left in (0..if is_last { TURNS_OF_THE_LAST } else { TURNS }).rev() {
            let Some(owed) = self.lease().await else { return };
            let wait = match self.engine.take_turn(owed, Sending::Allowed).await {
                Turn::Waits(wait) if !self.gives_up_on(wait.error.kind()) => wait,
                Turn::Stuck(wait) => {
                    let at_most = wait.at_most;
                    self.note(Event::Heard(self.report(0, &Err(wait.error))));
                    let Some(next_look) = at_most else { return };
                    self.port.sleep(if is_last { HOUR } else { next_look.min(HOUR) }).await;
                    continue;
                }
                turn => return self.end(self.report(0, &turn.into_result())).await,
            };
            if turns_left > 0 {
                let scheduled = if is_last { HOUR } else { FIRST_WAIT };
                let wait = wait.at_most.map_or(scheduled, |most| most.min(scheduled));
                // A wait by a journal's clock that has stepped back can be short, many times over.
                let must_slow_down = is_last && turns_left < TURNS_OF_THE_LAST / 3;
                self.port.sleep(if must_slow_down { wait.max(HOUR) } else { wait }).await;
            } else if is_last {
                self.note(Event::NeverEnded(wait.error.kind()));
            }
        }
    }

    fn gives_up_on(&self, why: ErrorKind) -> bool {
        why == ErrorKind::Mismatch && self.scenario.lacks(Rule::RowWaitsForAnotherRequest)
    }

    async fn end(&self, heard: Report) {
        self.note(Event::Heard(heard));
        self.port.sleep(A_MOMENT).await;
        self.port.world().acknowledged = true;
        self.note(Event::Acknowledged(heard.outcome));
    }

    pub(super) async fn deliver(self) {
        let Some(owed) = self.lease().await else { return };
        let result = if self.scenario.lacks(Rule::DeliverSaysUnknownWhileOpen) {
            self.engine.send(owed.call, self.port.now()).await.map(|finished| finished.response)
        } else {
            self.engine.take_turn(owed, Sending::Allowed).await.into_result()
        };
        self.note(Event::Heard(self.report(0, &result)));
    }

    pub(super) async fn cancel(self) {
        let cancelled = match self.lease().await {
            Some(owed) => self.engine.cancel_job(owed).await,
            // Without a row, `Applied` speaks of the name, whichever request had it.
            None => return drop(self.engine.ending_by_name(&self.id(), true).await),
        };
        if let Ok(outcome) = cancelled {
            let actor = self.port.actor;
            self.note(Event::Heard(Report {
                actor,
                operation: 0,
                outcome,
                error: None,
                receipt: None,
            }));
        }
    }
}
