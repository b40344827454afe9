//! What is still promised where a journal is lost, restored from a backup, or one of two.

use super::History;
use crate::Outcome;
use crate::contract::usable;
use crate::simulation::action::Action;
use crate::simulation::deploy::{Deploy, Edition};
use crate::simulation::scenario::{ATTEMPT_TIMEOUT, Execution, RETENTION};
use crate::simulation::trace::{Event, Sent};

pub(super) fn is_restore(event: &Event) -> bool {
    matches!(event, Event::Did(Action::Restore(_)))
}

impl History<'_> {
    pub(super) fn journal_of(&self, actor: usize) -> usize {
        let before_start = |event: &&Event| **event != Event::Did(Action::Start(actor));
        let mut earlier = self.trace.events.iter().take_while(before_start);
        match earlier.any(|event| *event == Event::Did(Action::Rebind)) {
            true => 1,
            false => self.scenario.deploy(actor).journal,
        }
    }

    /// Whether the journal that `actor` had at `place` must account for this request.
    pub(super) fn remembers(&self, actor: usize, place: usize, sent: &Sent) -> bool {
        match self.journal_of(actor) == self.journal_of(sent.actor) {
            true => !self.trace.events[sent.born..].iter().any(is_restore),
            false => self.inherits(actor, place, sent),
        }
    }

    /// After a rebind, the new journal answers for the row's request in its account, unless a direct
    /// call got to the name there first.
    fn inherits(&self, actor: usize, place: usize, sent: &Sent) -> bool {
        let mut writers = self.before(place).iter().filter_map(|event| match *event {
            Event::Wrote(writer, _) | Event::WroteUnheard(writer, _) => Some(writer),
            _ => None,
        });
        let first = writers.find(|&writer| self.journal_of(writer) == 1).unwrap_or(actor);
        self.trace.events.contains(&Event::Did(Action::Rebind))
            && self.journal_of(actor) == 1
            && self.scenario.role(first).works_on_the_row()
            && self.scenario.role(actor).card() != Some(2)
            && sent.card == 1
            && self.scenario.all_agree(|deploy| deploy.account())
    }

    /// Whether a derived key must make one effect of these two, the second of which is at `place`.
    pub(super) fn share_a_first_key(&self, first: &Sent, second: &Sent, place: usize) -> bool {
        let (scenario, times) = (self.scenario, &self.trace.times);
        let edition = scenario.deploy(first.actor).edition;
        let is_derived = scenario.derives_keys() && edition != Edition::Unkeyed;
        let first_sent = self.before(place).iter().position(|it| matches!(it, Event::Sent(_)));
        let is_held = first_sent.is_some_and(|sent| times[place] - times[sent] < RETENTION);

        // A journal takes a random key only for one of these reasons.
        let half = usable(edition.retention()) / 2 - ATTEMPT_TIMEOUT;
        let may_be_random = |sent: &Sent| {
            let journal = self.journal_of(sent.actor);
            let mut earlier = self.before(sent.born).iter().zip(times);
            let refuses = |it: &Execution| matches!(it, Execution::Declined | Execution::Invalid);
            scenario.executions.iter().any(refuses)
                || earlier.any(|(event, &time)| match *event {
                    Event::Found(Outcome::NotApplied) => true,
                    Event::Did(Action::Prune | Action::Jump(..)) => true,
                    Event::Wrote(actor, _) | Event::WroteUnheard(actor, _) => {
                        self.journal_of(actor) == journal && times[sent.born] - time >= half
                    }
                    _ => false,
                })
        };
        is_derived
            && first.card == second.card
            && scenario.all_agree(|Deploy { secret, edition, .. }| (secret, edition))
            && is_held
            && !may_be_random(first)
            && !may_be_random(second)
    }

    /// Whether the server may know a key of this actor's from a send that its journal does not.
    pub(super) fn may_be_sent_elsewhere(&self, actor: usize, place: usize) -> bool {
        self.before(place).iter().any(|event| match event {
            Event::Sent(sent) => self.journal_of(sent.actor) != self.journal_of(actor),
            other => is_restore(other),
        })
    }
}
