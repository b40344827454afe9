//! Progress: a call fails only for a good reason.

use std::collections::HashSet;
use std::time::Duration;

use super::History;
use super::memory::is_restore;
use crate::contract::usable;
use crate::operation::Stuck;
use crate::simulation::action::{Action, CredentialFate, JournalFate, RequestFate};
use crate::simulation::clock::Whose;
use crate::simulation::deploy::Deploy;
use crate::simulation::scenario::{
    ATTEMPT_TIMEOUT, DEADLINE, Kind, MAX_ATTEMPTS, MAX_BACKOFF, Role, VALID_FOR,
};
use crate::simulation::trace::{Event, Glimpse, Report};
use crate::{Class, ErrorKind, Outcome, Verdict};

/// Whether the journal works for this actor, and at last shows it that nothing was applied.
fn is_confirmed(me: usize, events: &[Event]) -> bool {
    let last_seen = events.iter().rev().find_map(|event| match *event {
        Event::Saw(actor, record) | Event::Wrote(actor, record) if actor == me => Some(record),
        _ => None,
    });
    !events.iter().any(|event| journal_fails(me, event))
        && last_seen.flatten().is_none_or(|record| record.outcome == Outcome::NotApplied)
}

fn is_rotation(event: &Event) -> bool {
    matches!(event, Event::Did(Action::Credential(_, CredentialFate::Rotated)))
}

fn journal_fails(me: usize, event: &Event) -> bool {
    match *event {
        Event::Did(Action::Journal(actor, fate)) => actor == me && fate != JournalFate::Works,
        _ => *event == Event::LeftJournal(me),
    }
}

impl History<'_> {
    fn is_rejection_for(&self, to: usize, event: &Event) -> bool {
        self.scenario.class_for(to) == Class::Keyed
            && matches!(*event, Event::Replied { actor, status: status @ 400..500, replayed }
                if actor == to && (replayed || status == 402))
    }

    pub(super) fn needless_failure(&self, place: usize, event: &Event) -> Option<&'static str> {
        match *event {
            Event::Wrote(actor, Some(Glimpse { stuck: Some(Stuck::SentElsewhere), .. }))
                if !self.may_be_sent_elsewhere(actor, place) =>
            {
                Some("another journal is blamed for what this one sent")
            }
            Event::Told(Report { actor, error: Some(ErrorKind::SentElsewhere), .. })
                if self.may_be_sent_elsewhere(actor, place) =>
            {
                None
            }
            Event::Told(Report { actor, error: Some(error), .. }) => {
                // An actor that makes several passes is judged on each.
                let start = self.before(place).iter().rposition(|event| match *event {
                    Event::Told(told) => told.actor == actor,
                    other => other == Event::Did(Action::Start(actor)),
                })?;
                let life = &self.trace.events[start..place];
                if let Some(heard) = life.iter().position(|event| self.is_answer_for(actor, event))
                {
                    // A replay of a derived key is an answer once the journal has explained it.
                    let is_replay = matches!(life[heard], Event::Replied { replayed: true, .. });
                    let is_unexplained = is_replay
                        && self.scenario.derives_keys()
                        && error == ErrorKind::Journal
                        && life[heard..].iter().any(|event| journal_fails(actor, event));
                    let unconfirmed = is_unexplained
                        || (self.is_rejection_for(actor, &life[heard])
                            && !is_confirmed(actor, &life[heard..]));
                    return (!unconfirmed).then_some("the answer arrived, and the call failed");
                }
                let excused = self.ran_out(actor, start, place)
                    || life.iter().any(|event| self.is_lasting(actor, event, place));
                (!excused)
                    .then_some("a repeat was allowed and within the limits, and the call failed")
            }
            Event::Saw(actor, Some(Glimpse { outcome: Outcome::Unknown, .. }))
                if actor == self.scenario.last_actor() && self.scenario.last == Role::Call =>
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
        let once_only = self.scenario.class_for(me) == Class::NonIdempotent;
        match *event {
            _ if journal_fails(me, event) => true,
            Event::Did(Action::Jump(whose, _)) => whose != Whose::Journal,
            Event::Did(Action::ShutDown(actor)) => actor == me,
            Event::Did(Action::Restore(_)) => true,
            Event::Did(Action::Request(actor, fate)) if actor == me => match fate {
                RequestFate::BadCertificate => true,
                RequestFate::Served | RequestFate::Unreachable => false,
                RequestFate::Throttled if self.scenario.trusts_429 => false,
                _ => once_only,
            },
            Event::LeftRequest(actor) => actor == me && once_only,
            Event::Replied { actor, status, replayed } if actor == me => match status {
                408 | 409 | 429 | 503 => false,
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
        let is_pass = self.scenario.role(me).is_pass();
        let only_looks_up = matches!(self.scenario.kind, Kind::Put | Kind::Delete);
        let key_header = |actor| self.scenario.deploy(actor).edition.key_header();
        replaced
            || (is_pass && (record.is_paused || record.stuck.is_some() || only_looks_up))
            || record.stuck.is_some_and(Stuck::forbids_repeats)
            || match record.outcome {
                Outcome::NotApplied if other_card => {
                    self.scenario.has_own_key() || record.is_closed
                }
                _ if other_card || (found && !record.has_content) => true,
                _ if self.may_be_foreign(me, record.creator, end) => true,
                Outcome::Applied | Outcome::NotApplied => false,
                Outcome::Unknown if key_header(me) != key_header(record.creator) => true,
                Outcome::Unknown => match self.scenario.class_for(me) {
                    Class::NonIdempotent => record.creator != me,
                    _ if self.row_may_have_expired(end) => true,
                    Class::Keyed => self.key_is_unusable(me, record, end),
                    _ => false,
                },
            }
    }

    /// Whether these two are not one account, or the journal may not know that they are. It must
    /// where they have one secret, or where each has a secret that was declared.
    pub(super) fn may_be_foreign(&self, me: usize, creator: usize, end: usize) -> bool {
        let [own, other] = [me, creator].map(|actor| self.scenario.deploy(actor));
        let is_declared = |deploy: Deploy| {
            let before_start = |event: &&Event| **event != Event::Did(Action::Start(me));
            let mut earlier = self.trace.events.iter().take_while(before_start);
            let declares = |actor| {
                self.scenario.deploy(actor).secret == deploy.secret
                    && self.journal_of(actor) == self.journal_of(me)
            };
            deploy.declares
                || (earlier.any(|event| matches!(*event, Event::Declared(by) if declares(by)))
                    && self.scenario.all_agree(|it| it.credential().1)
                    && !self.before(end).iter().any(is_restore))
        };
        let is_one_secret = own.secret == other.secret || self.scenario.auth.has_callback();
        own.account() != other.account()
            || !(is_one_secret || (is_declared(own) && is_declared(other)))
    }

    /// A worker stores its row's time limit in the record, where it binds every run.
    fn row_may_have_expired(&self, end: usize) -> bool {
        let jumped = |event: &Event| matches!(event, Event::Did(Action::Jump(..)));
        self.scenario.is_queued()
            && (self.trace.times[end] + DEADLINE >= VALID_FOR
                || self.before(end).iter().any(jumped))
    }

    fn key_is_unusable(&self, me: usize, record: Glimpse, end: usize) -> bool {
        let (bound, times) = (self.scenario.auth.is_bound(), &self.trace.times);
        let retention = |actor| self.scenario.deploy(actor).edition.retention();
        let last_start = usable(retention(me).min(retention(record.creator))) - ATTEMPT_TIMEOUT;
        // A derived key may have been in use under an earlier record.
        let is_derived = self.scenario.derives_keys();
        let first_use = self.before(record.born).iter().position(|event| {
            is_derived && matches!(event, Event::Wrote(..) | Event::WroteUnheard(..))
        });
        let earlier = first_use.map_or(Duration::ZERO, |first| times[record.born] - times[first]);
        let earlier = earlier.min(usable(retention(record.creator)) / 2);
        // A run counts the key's time from its own start, which may be a deadline earlier.
        earlier + times[end] - times[record.born] + DEADLINE >= last_start
            || (bound && !self.scenario.all_agree(Deploy::credential))
            // A run gets its credential before it claims.
            || (bound && self.before(end).iter().any(is_rotation))
            || self.trace.events[record.born..end].iter().any(|event| match *event {
                Event::Did(Action::Jump(whose, _)) => whose != Whose::Callers,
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
                | Event::Read(_, Verdict::Refused | Verdict::Unprocessed) => unexplained -= 1,
                Event::Did(Action::Journal(_, JournalFate::Works)) => {}
                Event::Did(Action::Crash(_) | Action::Journal(..) | Action::Restore(_))
                | Event::LeftJournal(_) => {
                    return false;
                }
                _ => {}
            }
        }
        unexplained == 0 && !self.holders_were_merged(place)
    }

    /// Whether a run joined several holders and left no more of them. Those that it merged were
    /// past their deadlines, and can no longer release their claims.
    fn holders_were_merged(&self, place: usize) -> bool {
        let (mut holders, mut writers) = (0, HashSet::new());
        self.before(place).iter().any(|event| {
            let Event::Wrote(actor, record) = *event else { return false };
            let before = std::mem::replace(&mut holders, record.map_or(0, |it| it.holders));
            writers.insert(actor) && (2..=before).contains(&holders)
        })
    }
}
