//! The promises of the outbox, as conditions on a finished log.

use std::time::Duration;

use super::Trial;
use super::plan::{Operation, POLL, Planned, Route, Sickness, TROUBLE};
use super::world::Event;
use crate::Outcome;
use crate::simulation::promises::{Breach, Promise};

/// How many rows fail before a circuit breaker opens, and how many probes it allows in a minute.
const TO_OPEN: usize = 8;
const PROBES: usize = 6;

impl Trial {
    pub(super) fn breach(&self) -> Option<Breach> {
        let breach = |(place, &(_, event))| {
            self.check(place, event).map(|(promise, why)| Breach { promise, why, place })
        };
        self.log.iter().enumerate().find_map(breach).or_else(|| self.unheard())
    }

    fn check(&self, place: usize, event: Event) -> Option<(Promise, &'static str)> {
        use Promise::*;
        let is_earlier = |event| self.place_of(event) < place;
        match event {
            Event::Effect(number) => {
                let operation = self.plan.operation(number);
                let began = |number| self.place_of(Event::Sent(number));
                let is_next = |it: Operation| (began(number)..place).contains(&began(it.number));
                if operation.route != Route::Put && is_earlier(event) {
                    return Some((AtMostOnce, "a second effect"));
                }
                (self.in_line_with(operation).any(|(_, row)| is_next(row.operation)))
                    .then_some((InOrder, "it took effect after the next row was sent"))
            }
            Event::Sent(_) if self.is_part_of_a_storm(place) => {
                Some((BoundedLoad, "a failing tenant gets more than probes"))
            }
            Event::Sent(number) if !is_earlier(event) => {
                let own = self.plan.rows[number];
                let is_ahead = |(id, row): &(usize, &Planned)| {
                    (*id < number && row.committed <= own.inserted)
                        || is_earlier(Event::Sent(row.operation.number))
                };
                let mut ahead = self.in_line_with(own.operation).filter(is_ahead);
                if self.log[place].0 < own.inserted + own.operation.delay {
                    return Some((InOrder, "it was sent before its delay was over"));
                }
                (ahead
                    .any(|(_, it)| self.ending_of(it.operation.number).is_none_or(|at| at > place)))
                .then_some((InOrder, "it was sent before the row ahead was heard"))
            }
            Event::Heard { operation, outcome, by_handler } => {
                let effect = self.place_of(Event::Effect(operation));
                match outcome {
                    _ if self.ending_of(operation).is_some_and(|at| at < place) => {
                        Some((HeardOnce, "it was heard of after its ending"))
                    }
                    _ if by_handler != self.plan.has_handler => {
                        Some((HeardOnce, "it counts as heard, and the handler has not committed"))
                    }
                    Outcome::Applied if effect > place => Some((TrueReports, "it has no effect")),
                    Outcome::NotApplied if effect < self.log.len() => {
                        Some((TrueReports, "NotApplied did not stay true"))
                    }
                    _ => (self.is_held_up(operation, place))
                        .then_some((Isolated, "a healthy row took more than two polls")),
                }
            }
            // Seeds almost never reach the second hearing itself, which takes two stalls.
            Event::Marked(number, newest) => (self.log.iter())
                .any(
                    |(_, it)| matches!(*it, Event::Leased(of, row) if of == number && row > newest),
                )
                .then_some((HeardOnce, "a late Unknown for another of its rows would be news")),
            Event::NeverEnded => Some((EveryOperationEnds, "a row is neither ended nor stuck")),
            _ => None,
        }
    }

    /// A row that is not heard of must wait behind one that was heard to be `Unknown`.
    fn unheard(&self) -> Option<Breach> {
        let is_stuck = |row: &Planned| {
            let (operation, by_handler) = (row.operation.number, self.plan.has_handler);
            let unknown = Event::Heard { operation, outcome: Outcome::Unknown, by_handler };
            !self.plan.has_look_up
                && self.place_of(unknown) < self.log.len()
                && self.ending_of(operation).is_none()
        };
        let is_lost = |row: &Planned| {
            self.ending_of(row.operation.number).is_none()
                && !is_stuck(row)
                && !self.in_line_with(row.operation).any(|(_, row)| is_stuck(row))
        };
        self.plan.rows.iter().any(is_lost).then_some(Breach {
            promise: Promise::CommittedMeansDelivered,
            why: "a row is gone, and was never heard of",
            place: self.log.len(),
        })
    }

    /// Where it first happens, or else the end of the log.
    fn place_of(&self, event: Event) -> usize {
        self.log.iter().position(|(_, it)| *it == event).unwrap_or(self.log.len())
    }

    fn ending_of(&self, number: usize) -> Option<usize> {
        self.log.iter().position(|(_, event)| {
            matches!(*event, Event::Heard { operation, outcome, .. }
                if operation == number && outcome != Outcome::Unknown)
        })
    }

    /// The rows of other operations under its order key, each with its place in the plan.
    fn in_line_with(&self, own: Operation) -> impl Iterator<Item = (usize, &Planned)> {
        self.plan.rows.iter().enumerate().filter(move |(_, Planned { operation: it, .. })| {
            own.order_key.is_some()
                && (it.scope, it.order_key) == (own.scope, own.order_key)
                && it.number != own.number
        })
    }

    fn is_held_up(&self, number: usize, place: usize) -> bool {
        let Planned { operation, committed, .. } = self.plan.rows[number];
        self.plan.sickness.is_some_and(|sickness| !sickness.strikes(operation))
            && self.log[place].0 > committed + 2 * POLL
    }

    /// Each worker may fill its places before its circuit breaker opens, and then only probes.
    fn is_part_of_a_storm(&self, place: usize) -> bool {
        use Sickness::{Floods, HandlerHangs};
        let Some(sickness) = self.plan.sickness.filter(|it| !matches!(it, Floods | HandlerHangs))
        else {
            return false;
        };
        let is_in_vain = |&&(time, event): &&(Duration, Event)| {
            time < TROUBLE
                && matches!(event, Event::Sent(it) if sickness.strikes(self.plan.operation(it)))
        };
        self.log[..=place].iter().filter(is_in_vain).count()
            > self.plan.workers * (self.plan.concurrency + TO_OPEN + PROBES)
    }
}
