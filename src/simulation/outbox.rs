//! The roles that work on the row of the outbox. It was queued, and due, at time zero.

use std::time::Duration;

use super::actors::HOUR;
use super::process::{Process, settings};
use super::scenario::{Rule, VALID_FOR};
use super::trace::{Event, Report};
use super::world::Row;
use crate::ErrorKind;
use crate::engine::{Engine, Job, Sending, Stepped};
use crate::operation::identity::Source;
use crate::operation::rules::Next;
use crate::types::runtime::Runtime;

/// How many steps a worker takes. The last one must get to the row's end.
const STEPS: usize = 2;
const STEPS_OF_THE_LAST: usize = 30;
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// A step in which a worker can stall or die: after its lease, and before it acknowledges.
const A_MOMENT: Duration = Duration::from_millis(1);

impl Process {
    /// The row as a lease gives it, unless it has been deleted or is not for this client.
    async fn lease(&self) -> Option<Job> {
        let (as_of, port, scenario) = (self.port.now(), &self.port, &self.scenario);
        let Row { unaccounted } = port.world().row?;
        let valid_left = VALID_FOR.saturating_sub(port.world().clock.now);
        let producer =
            Engine::new(port.clone(), port.clone(), settings(port, scenario, scenario.producer));
        let (call, mut producer) = producer.prepare_job(self.request()).ok()?;
        if scenario.lacks(Rule::RowKnowsItsProducer) {
            producer = self.engine.producer.clone();
        }
        let source = Source::Rust;
        let job = Job { call, producer, source, valid_left, as_of, unaccounted, erased: None };
        port.sleep(A_MOMENT).await;
        self.engine.takes(&job).then_some(job)
    }

    async fn step(&self, job: Job) -> Stepped {
        let was_unaccounted = job.unaccounted;
        let stepped = self.engine.step_job(job, Sending::Allowed).await;
        if let Some(row) = &mut self.port.world().row {
            row.unaccounted &= !(was_unaccounted && stepped.is_accounted);
        }
        stepped
    }

    pub(super) async fn work(self) {
        let is_last = self.port.actor == self.scenario.last_actor();
        for steps_left in (0..if is_last { STEPS_OF_THE_LAST } else { STEPS }).rev() {
            let Some(job) = self.lease().await else { return };
            let Stepped { result, next, .. } = self.step(job).await;
            let report = self.report(0, &result);
            match (next, report.error) {
                (Next::Blocked(_, bounds), _) => {
                    self.note(Event::Heard(report));
                    let Some(next_look) = bounds.at_most else { return };
                    self.port.sleep(if is_last { HOUR } else { next_look.min(HOUR) }).await;
                }
                (Next::Retry(_), Some(why)) if !self.gives_up_on(why) => match steps_left {
                    0 if is_last => self.note(Event::NeverEnded(why)),
                    0 => {}
                    _ if !is_last => self.port.sleep(next.delay(FIRST_WAIT)).await,
                    // A wait by a journal's clock that has stepped back can be short, many times.
                    _ if steps_left < STEPS_OF_THE_LAST / 3 => self.port.sleep(HOUR).await,
                    _ => self.port.sleep(next.delay(HOUR)).await,
                },
                _ => return self.end(report).await,
            }
        }
    }

    fn gives_up_on(&self, why: ErrorKind) -> bool {
        why == ErrorKind::Mismatch && self.scenario.lacks(Rule::RowWaitsForAnotherRequest)
    }

    async fn end(&self, heard: Report) {
        self.note(Event::Heard(heard));
        self.port.sleep(A_MOMENT).await;
        self.port.world().row = None;
        self.note(Event::Acknowledged(heard.outcome));
    }

    pub(super) async fn deliver(self) {
        let Some(job) = self.lease().await else { return self.ask_by_name(false).await };
        let result = if self.scenario.lacks(Rule::DeliverSaysUnknownWhileOpen) {
            self.engine.send(job.call, self.port.now()).await.map(|finished| finished.response)
        } else {
            self.step(job).await.result
        };
        self.note(Event::Heard(self.report(0, &result)));
    }

    pub(super) async fn cancel(self) {
        let Some(job) = self.lease().await else { return self.ask_by_name(true).await };
        if let Ok(outcome) = self.engine.cancel_job(job).await {
            self.note(Event::Heard(self.bare_report(0, outcome)));
        }
    }

    /// What `deliver` and `cancel` do where they find no row.
    async fn ask_by_name(&self, cancels: bool) {
        if let Ok(Some(found)) = self.engine.ending_by_name(&self.id(), cancels).await {
            self.note(Event::Heard(self.bare_report(0, found.record().outcome())));
        }
    }
}
