//! The first three promises, as conditions on a finished trace.

use super::action::{Action, CredentialFate, JournalFate, LAST_START, RequestFate};
use super::clock::Whose;
use super::scenario::{DEADLINE, Kind, MAX_ATTEMPTS, MAX_BACKOFF, Naming, Role, Scenario};
use super::trace::{Event, Glimpse, Report, Sent, Trace};
use crate::{Class, Outcome};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Promise {
    AtMostOnce,
    TrueReports,
    Progress,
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
    let checks: [(Promise, Check<'_>); 3] = [
        (Promise::AtMostOnce, History::second_effect),
        (Promise::TrueReports, History::false_report),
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

/// Whether the journal works for this actor, and at last shows it that nothing was applied.
fn is_confirmed(me: usize, events: &[Event]) -> bool {
    let last_seen = events.iter().rev().find_map(|event| match *event {
        Event::Saw(actor, record) | Event::Wrote(actor, record) if actor == me => Some(record),
        _ => None,
    });
    !events.iter().any(|event| journal_fails(me, event))
        && last_seen.flatten().is_none_or(|record| record.outcome == Outcome::NotApplied)
}

fn journal_fails(me: usize, event: &Event) -> bool {
    match *event {
        Event::Did(Action::Journal(actor, fate)) => actor == me && fate != JournalFate::Works,
        _ => *event == Event::LeftJournal(me),
    }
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
                self.effects(sent.operation, place).next().map(|_| "a second effect")
            }
            Event::Sent(sent) if self.scenario.role(sent.actor) == Role::Recovery => {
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
            Outcome::Applied => {
                let cards = [self.scenario.role(report.actor).card(), report.receipt];
                let mut effects = self.effects(report.operation, place);
                (!effects.any(|(_, effect)| cards.iter().flatten().all(|&c| c == effect.card)))
                    .then_some("Applied, but this request has had no effect")
            }
            Outcome::NotApplied => {
                let learnt = self.learnt_at(report, place);
                let mut effects = self.effects(report.operation, self.trace.events.len());
                effects
                    .any(|(place, effect)| self.begun_at(effect, place) <= learnt)
                    .then_some("NotApplied, but it took effect without a later call")
            }
        }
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

    fn is_rejection_for(&self, to: usize, event: &Event) -> bool {
        self.scenario.kind == Kind::KeyedPost
            && matches!(*event, Event::Replied { actor, status: status @ 400..500, replayed }
                if actor == to && (replayed || status == 402))
    }

    /// When the record under which this effect was sent came to be. Only a call creates one, so
    /// neither recovery nor a run that was already a holder counts as a later call.
    fn begun_at(&self, effect: &Sent, place: usize) -> usize {
        let claim = self.before(place).iter().find_map(|event| match *event {
            Event::Wrote(actor, Some(record)) if actor == effect.actor => Some(record.born),
            _ => None,
        });
        claim.unwrap_or(0)
    }

    fn needless_failure(&self, place: usize, event: &Event) -> Option<&'static str> {
        match *event {
            Event::Told(Report { actor, error: Some(_), .. }) => {
                let start = Event::Did(Action::Start(actor));
                let start = self.trace.events.iter().position(|event| *event == start)?;
                let life = &self.trace.events[start..place];
                if let Some(heard) = life.iter().position(|event| self.is_answer_for(actor, event))
                {
                    let unconfirmed = self.is_rejection_for(actor, &life[heard])
                        && !is_confirmed(actor, &life[heard..]);
                    return (!unconfirmed).then_some("the answer arrived, and the call failed");
                }
                let excused = self.ran_out(actor, start, place)
                    || life.iter().any(|event| self.is_lasting(actor, event, place));
                (!excused)
                    .then_some("a repeat was allowed and within the limits, and the call failed")
            }
            Event::Saw(actor, Some(Glimpse { outcome: Outcome::Unknown, .. }))
                if actor == self.scenario.last_actor() =>
            {
                self.nothing_left_doubt(place)
                    .then_some("nothing happened, and the name is not free")
            }
            _ => None,
        }
    }

    fn is_answer_for(&self, to: usize, event: &Event) -> bool {
        matches!(*event, Event::Replied { actor, status: 200, .. } if actor == to)
            || self.is_rejection_for(to, event)
    }

    /// Whether the run reached its limit of attempts or of time, or could never have sent.
    fn ran_out(&self, actor: usize, start: usize, end: usize) -> bool {
        let tries = self.trace.events[start..end].iter().filter(|event| match **event {
            Event::Sent(sent) => sent.actor == actor,
            Event::Did(Action::Credential(asker, CredentialFate::Fails)) => asker == actor,
            Event::LeftCallback(asker) => asker == actor,
            _ => false,
        });
        tries.count() >= MAX_ATTEMPTS as usize
            || self.trace.times[end] - self.trace.times[start] + MAX_BACKOFF >= DEADLINE
            || self.scenario.role(actor) == Role::InvalidCall
    }

    /// Whether this event, in the actor's lifetime, is good reason to end without an answer.
    fn is_lasting(&self, me: usize, event: &Event, end: usize) -> bool {
        let once_only = self.scenario.kind.class() == Class::NonIdempotent;
        match *event {
            _ if journal_fails(me, event) => true,
            Event::Did(Action::Jump(whose, _)) => whose != Whose::Journal,
            Event::Did(Action::Request(actor, fate)) if actor == me => match fate {
                RequestFate::BadCertificate => true,
                RequestFate::Served | RequestFate::Unreachable => false,
                _ => once_only,
            },
            Event::LeftRequest(actor) => actor == me && once_only,
            Event::Replied { actor, status, replayed } if actor == me => match status {
                409 | 429 | 503 => false,
                500 => replayed || once_only,
                303 | 307 => self.scenario.kind != Kind::Get,
                // A refusal is an answer, unless some other attempt may have had an effect.
                _ => self.is_contested(me, end),
            },
            Event::Saw(actor, record) | Event::Wrote(actor, record) if actor == me => {
                self.bars(me, record, matches!(event, Event::Saw(..)), end)
            }
            _ => false,
        }
    }

    /// Whether more has happened than one request from this actor.
    fn is_contested(&self, me: usize, end: usize) -> bool {
        let before = self.before(end);
        before.iter().filter(|event| matches!(event, Event::Sent(_))).count() > 1
            || before.iter().any(|event| { matches!(*event, Event::Wrote(actor, _) | Event::WroteUnheard(actor, _) if actor != me) })
    }

    /// Whether a record that the actor found, or else wrote, allows it no repeat and no answer.
    fn bars(&self, me: usize, record: Option<Glimpse>, found: bool, end: usize) -> bool {
        let own_card = self.scenario.role(me).card();
        let Some(record) = record else { return found && own_card.is_none() };
        let replaced = own_card.is_none()
            && self.before(end).iter().any(|event| {
                matches!(*event, Event::Saw(actor, Some(listed)) if actor == me && listed.born != record.born)
            });
        let other_card =
            own_card.is_some() && own_card != self.scenario.role(record.creator).card();
        let own_key = matches!(self.scenario.naming, Naming::NamedWithOwnKey | Naming::OwnKeyAlone);
        replaced
            || match record.outcome {
                Outcome::NotApplied if other_card => own_key,
                _ if other_card || (found && !record.has_content) => true,
                Outcome::Applied | Outcome::NotApplied => false,
                Outcome::Unknown => match self.scenario.kind.class() {
                    Class::NonIdempotent => record.creator != me,
                    Class::Keyed => self.key_is_unusable(record, end),
                    _ => false,
                },
            }
    }

    fn key_is_unusable(&self, record: Glimpse, end: usize) -> bool {
        let (bound, times) = (self.scenario.auth.is_bound(), &self.trace.times);
        // A run counts the key's time from its own start, which may be a deadline earlier.
        times[end] - times[record.born] + DEADLINE >= LAST_START
            || (bound && self.scenario.cast.contains(&Role::OtherCredential))
            || self.trace.events[record.born..end].iter().any(|event| match *event {
                Event::Did(Action::Jump(whose, _)) => whose != Whose::Callers,
                Event::Did(Action::Credential(_, CredentialFate::Rotated)) => bound,
                // It may have been settled or erased before the run could bind its credential.
                Event::Wrote(_, record) | Event::WroteUnheard(_, record) => {
                    bound && record.is_none_or(|r| r.holders == 0)
                }
                _ => false,
            })
    }

    /// Whether every request so far provably did nothing, and every run could record as much.
    fn nothing_left_doubt(&self, place: usize) -> bool {
        let mut unexplained = 0;
        for event in self.before(place) {
            match *event {
                Event::Sent(_) => unexplained += 1,
                Event::Did(Action::Request(
                    _,
                    RequestFate::Unreachable | RequestFate::BadCertificate,
                ))
                | Event::Read(_, crate::Verdict::Refused) => unexplained -= 1,
                Event::Did(Action::Journal(_, JournalFate::Works)) => {}
                Event::Did(Action::Crash(_) | Action::Journal(..)) | Event::LeftJournal(_) => {
                    return false;
                }
                _ => {}
            }
        }
        unexplained == 0
    }
}
