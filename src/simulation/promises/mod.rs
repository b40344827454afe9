//! The promises about one name, as conditions on a finished trace.

mod delivery;
mod memory;
mod progress;

use super::scenario::{Kind, Naming, Role, Scenario};
use super::trace::{Event, Report, Sent, Trace};
use crate::Outcome;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Promise {
    AtMostOnce,
    TrueReports,
    Progress,
    BoundedLoad,
    EveryOperationEnds,
    CommittedMeansDelivered,
    HeardOnce,
    InOrder,
    Isolated,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Breach {
    pub(super) promise: Promise,
    pub(super) why: &'static str,
    /// In the trace.
    pub(super) place: usize,
}

/// Gives the breach of the earliest promise, if there is any.
pub(super) fn check(scenario: &Scenario, trace: &Trace) -> Result<(), Breach> {
    let history = History { scenario, trace };
    type Check<'a> = fn(&History<'a>, usize, &Event) -> Option<&'static str>;
    let checks: [(Promise, Check<'_>); 5] = [
        (Promise::AtMostOnce, History::second_effect),
        (Promise::TrueReports, History::false_report),
        (Promise::CommittedMeansDelivered, History::broken_delivery),
        (Promise::EveryOperationEnds, History::endless),
        (Promise::Progress, History::needless_failure),
    ];
    for (promise, check) in checks {
        for (place, event) in trace.events.iter().enumerate() {
            if let Some(why) = check(&history, place, event) {
                return Err(Breach { promise, why, place });
            }
        }
    }
    Ok(())
}

struct History<'a> {
    scenario: &'a Scenario,
    trace: &'a Trace,
}

impl History<'_> {
    fn before(&self, place: usize) -> &[Event] {
        &self.trace.events[..place]
    }

    /// The operation's effects before `place`, each with its own place.
    fn effects(&self, operation: usize, place: usize) -> impl Iterator<Item = (usize, &Sent)> {
        self.before(place).iter().enumerate().filter_map(move |(place, event)| match event {
            Event::Effect(sent) if sent.operation == operation => Some((place, sent)),
            _ => None,
        })
    }

    fn second_effect(&self, place: usize, event: &Event) -> Option<&'static str> {
        match event {
            Event::Effect(sent) => {
                let is_repeat = |(_, first): (usize, &Sent)| {
                    let (older, newer) =
                        if first.born <= sent.born { (first, sent) } else { (sent, first) };
                    self.remembers(newer.actor, newer.born + 1, older)
                        || self.share_a_first_key(first, sent, place)
                };
                self.effects(sent.operation, place).any(is_repeat).then_some("a second effect")
            }
            Event::Sent(sent) if self.scenario.role(sent.actor).is_pass() => {
                let guarded = matches!(self.scenario.kind, Kind::KeyedPost | Kind::PutIfMatch);
                (!guarded || self.scenario.naming == Naming::Unnamed)
                    .then_some("recovery sent what the app may have redone or overwritten")
            }
            _ => None,
        }
    }

    fn false_report(&self, place: usize, event: &Event) -> Option<&'static str> {
        let Event::Told(report) = event else { return None };
        if self.scenario.kind == Kind::Get {
            return (report.error.is_some() && report.outcome != Outcome::NotApplied)
                .then_some("a read failed with another outcome than NotApplied");
        }
        match report.outcome {
            Outcome::Unknown => None,
            Outcome::Applied => self.unfounded_success(report, place),
            Outcome::NotApplied => {
                let learnt = self.learnt_at(report, place);
                let mut effects = self.effects(report.operation, self.trace.events.len());
                // Only a call creates a record, so neither recovery nor a run that was already
                // a holder counts as a later call.
                effects
                    .any(|(_, it)| {
                        it.born <= learnt && self.remembers(report.actor, learnt + 1, it)
                    })
                    .then_some("NotApplied, but it took effect without a later call")
            }
        }
    }

    fn unfounded_success(&self, report: &Report, place: usize) -> Option<&'static str> {
        let cards = [self.scenario.role(report.actor).card(), report.receipt];
        let mut effects = self.effects(report.operation, place);
        // A person may speak of any account.
        let is_person = self.scenario.role(report.actor) == Role::Person;
        let account = self.scenario.deploy(report.actor).account();
        let is_own = |(_, effect): (usize, &Sent)| {
            cards.iter().flatten().all(|&card| card == effect.card)
                && (effect.account == account || is_person)
        };
        (!effects.any(is_own))
            .then_some("Applied, but this request has had no effect in this account")
    }

    /// The moment at which a `NotApplied` must have been true: the run's last word with the
    /// journal. What a later call does after that, no run could know.
    fn learnt_at(&self, report: &Report, place: usize) -> usize {
        let is_own = |actor| actor == report.actor;
        let last_word = self.before(place).iter().rposition(|event| {
            matches!(*event, Event::Saw(actor, _) | Event::Wrote(actor, _) if is_own(actor))
        });
        let last_reply = self
            .before(place)
            .iter()
            .rposition(|event| matches!(*event, Event::Replied { actor, .. } if is_own(actor)));
        last_word.max(last_reply).unwrap_or(place)
    }
}
