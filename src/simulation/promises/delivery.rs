//! Every operation ends, and what is committed is delivered.

use super::History;
use super::memory::is_restore;
use crate::simulation::action::Action;
use crate::simulation::clock::{Jump, Whose};
use crate::simulation::deploy::Account;
use crate::simulation::scenario::Role;
use crate::simulation::trace::{Event, Report, Sent};
use crate::{ErrorKind, Outcome};

impl History<'_> {
    pub(super) fn broken_delivery(&self, place: usize, event: &Event) -> Option<&'static str> {
        // A journal that is restored forgets even that a name was closed.
        let is_whole = || !self.trace.events.iter().any(is_restore);
        let took_effect = |actor| {
            let mut effects = self.effects(0, self.trace.events.len());
            effects.any(|(_, effect)| self.remembers(actor, place, effect)) && is_whole()
        };
        match *event {
            Event::Heard(report) => match report.outcome {
                Outcome::Applied => self.unfounded_success(&report, place),
                Outcome::NotApplied => {
                    took_effect(report.actor).then_some("NotApplied did not stay true")
                }
                Outcome::Unknown => self.needless_person(&report, place),
            },
            Event::Acknowledged(Outcome::Unknown) => Some("the row was dropped before it ended"),
            Event::Sent(sent) if self.scenario.role(sent.actor).works_on_the_row() => {
                self.is_misdirected(&sent).then_some("the row went to another account than its own")
            }
            Event::Told(Report { actor, outcome: Outcome::NotApplied, error: Some(_), .. })
                if self.scenario.role(actor).is_pass() && self.was_a_workers(actor, place) =>
            {
                took_effect(actor).then_some("a pass said NotApplied of what a worker then sent")
            }
            _ => None,
        }
    }

    /// A row knows its producer's account if that was declared, and its mode if the secret was fixed.
    fn is_misdirected(&self, sent: &Sent) -> bool {
        let producer = self.scenario.producer;
        let differ = |account| (producer.account() == account) != (sent.account == account);
        (producer.declares && differ(Account::Other))
            || (!self.scenario.auth.has_callback() && differ(Account::MainInTestMode))
    }

    /// Whether a worker had sent under the record that this pass deleted.
    fn was_a_workers(&self, pass: usize, place: usize) -> bool {
        let born = self.before(place).iter().rev().find_map(|event| match *event {
            Event::Saw(actor, Some(record)) | Event::Wrote(actor, Some(record))
                if actor == pass =>
            {
                Some((record.born, record.outcome))
            }
            _ => None,
        });
        self.before(place).iter().any(|event| {
            matches!(event, Event::Sent(sent) if Some((sent.born, Outcome::Unknown)) == born
                && self.scenario.role(sent.actor).works_on_the_row())
        })
    }

    /// With a look-up, the last worker leaves no row unknown but for a reason that it cannot mend.
    fn needless_person(&self, report: &Report, place: usize) -> Option<&'static str> {
        let last = self.trace.events.iter().rev().find_map(|event| match event {
            Event::Heard(last) => Some(last),
            _ => None,
        });
        let is_final = report.actor == self.scenario.last_actor() && last == Some(report);
        let excused = match report.error {
            Some(ErrorKind::Mismatch | ErrorKind::KeyMismatch) => self.has_second_card(),
            Some(ErrorKind::Paused) => self.scenario.cast.contains(&Role::Pauser),
            _ => self.time_stands_still() || self.met_a_stranger(report.actor, place),
        };
        (self.scenario.has_look_up && is_final && !excused).then_some("the row needs a person")
    }

    pub(super) fn endless(&self, place: usize, event: &Event) -> Option<&'static str> {
        match *event {
            // It waits for the other request, which is open and listed in the journal.
            Event::NeverEnded(ErrorKind::Mismatch) if self.has_second_card() => None,
            // Only a run learns a callback's mode, so each pass reports the other mode's record.
            Event::NeverEnded(ErrorKind::CredentialChanged)
                if self.scenario.auth.has_callback()
                    && self.met_a_stranger(self.scenario.last_actor(), place) =>
            {
                None
            }
            Event::NeverEnded(_) if !self.time_stands_still() => {
                Some("it is neither ended nor listed")
            }
            _ => None,
        }
    }

    fn has_second_card(&self) -> bool {
        self.scenario.cast.iter().any(|role| role.card() == Some(2))
    }

    fn met_a_stranger(&self, actor: usize, place: usize) -> bool {
        let record = self.trace.last_seen_by(actor);
        record.is_some_and(|record| self.may_be_foreign(actor, record.creator, place))
    }

    /// Whether the journal's clock was set back so far that no record grows older.
    fn time_stands_still(&self) -> bool {
        self.trace.events.iter().any(|event| {
            matches!(event, Event::Did(Action::Jump(whose, Jump::BackBeforeClaim)) if *whose != Whose::Callers)
        })
    }
}
