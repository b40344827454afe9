//! Everything that can happen next.

use std::time::Duration;

use super::clock::{Jump, Whose};
use super::journal::Journal;
use super::scenario::{ATTEMPT_TIMEOUT, Loss, MARGIN, RETENTION};
use super::world::{Call, Stage, World};

/// A number names an actor, except for a stray, where it is a place among the strays.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Start(usize),
    Request(usize, RequestFate),
    Journal(usize, JournalFate),
    Credential(usize, CredentialFate),
    /// The actor's look-up ends: with the truth, or else with an error.
    LookUp(usize, LookUpFate),
    /// Time passes until the actor's sleep is over.
    Wake(usize),
    /// Time passes until the actor stops waiting for its call, which may still land.
    TimeOut(usize),
    /// The actor gets no processor until it continues, though its call may complete.
    Stall(usize),
    Continue(usize),
    DropFuture(usize),
    Crash(usize),
    /// The actor's client begins to shut down or, the second time, ends its grace.
    ShutDown(usize),
    /// A request or write for which nobody waits any more.
    StrayLands(usize),
    StrayIsLost(usize),
    PowerCut,
    /// Every settled record is pruned, however young.
    Prune,
    /// The journal goes back to how it was before its write of this number. Runs go on.
    Restore(usize),
    /// The journal is lost with all who use it, and a person binds the outbox to a new one.
    Rebind,
    Wait(Duration),
    /// As `Wait`, but the callers' steady clock stands still.
    Suspend(Duration),
    Jump(Whose, Jump),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestFate {
    Served,
    /// The server takes the key now, and executes the request in a later step.
    Slow,
    Unreachable,
    BadCertificate,
    RequestLost,
    ReplyLost,
    /// The connection breaks, and the request is still on its way.
    Delayed,
    BodyCut,
    Throttled,
    Unauthorized,
    GatewayErrorBefore,
    GatewayErrorAfter,
    /// A timeout layer answers 408, and the handler goes on.
    TimedOutByServer,
    RedirectedBefore,
    RedirectedAfter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum JournalFate {
    Works,
    Fails,
    LandsButFails,
    /// It reports failure, and the write may land at any later time.
    FailsInFlight,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CredentialFate {
    Same,
    Rotated,
    Fails,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum LookUpFate {
    Answers,
    Fails,
}

impl RequestFate {
    pub(super) const FAULTS: [Self; 14] = [
        Self::Slow,
        Self::Unreachable,
        Self::BadCertificate,
        Self::RequestLost,
        Self::ReplyLost,
        Self::Delayed,
        Self::BodyCut,
        Self::Throttled,
        Self::Unauthorized,
        Self::GatewayErrorBefore,
        Self::GatewayErrorAfter,
        Self::TimedOutByServer,
        Self::RedirectedBefore,
        Self::RedirectedAfter,
    ];
}

const MINUTE: Duration = Duration::from_secs(60);
pub(super) const PAST_THE_MARGIN: Duration = MARGIN.saturating_add(MINUTE.saturating_mul(2));
pub(super) const PAST_THE_RETENTION: Duration = RETENTION.saturating_add(MINUTE);
/// The age from which a key must not be sent.
const LAST_START: Duration = RETENTION.saturating_sub(MARGIN).saturating_sub(ATTEMPT_TIMEOUT);

/// One on each side of each limit.
pub(super) const WAITS: [Duration; 5] = [
    MARGIN.saturating_sub(MINUTE.saturating_mul(3)),
    PAST_THE_MARGIN,
    LAST_START.saturating_sub(Duration::from_secs(2)),
    RETENTION.saturating_sub(Duration::from_secs(20)),
    PAST_THE_RETENTION,
];

impl Action {
    /// The actor that this moves along, if any.
    pub(super) fn actor(self) -> Option<usize> {
        use Action::*;
        match self {
            Request(actor, _) | Journal(actor, _) | Credential(actor, _) | LookUp(actor, _) => {
                Some(actor)
            }
            Start(actor) | Wake(actor) | TimeOut(actor) | Stall(actor) | Continue(actor)
            | DropFuture(actor) | Crash(actor) | ShutDown(actor) => Some(actor),
            StrayLands(_) | StrayIsLost(_) | PowerCut | Prune | Restore(_) | Rebind => None,
            Wait(_) | Suspend(_) | Jump(..) => None,
        }
    }
}

impl World {
    /// What can happen without a new fault. When there is nothing, the schedule is over.
    pub(super) fn steps(&self) -> Vec<Action> {
        let mut steps = Vec::with_capacity(8);
        for (number, actor) in self.actors.iter().enumerate() {
            steps.push(match (&actor.call, actor.stage) {
                (_, Stage::Unborn | Stage::Gone) => continue,
                (Some(Call::Send(..)), _) => Action::Request(number, RequestFate::Served),
                (Some(Call::Credential(_)), _) => Action::Credential(number, CredentialFate::Same),
                (Some(Call::LookUp(..)), _) => Action::LookUp(number, LookUpFate::Answers),
                (Some(_), _) => Action::Journal(number, JournalFate::Works),
                (None, Stage::Stalled) => Action::Continue(number),
                (None, Stage::Running) => Action::Wake(number),
            });
        }
        for (place, stray) in self.strays.iter().enumerate() {
            steps.push(Action::StrayLands(place));
            if stray.can_be_lost() {
                steps.push(Action::StrayIsLost(place));
            }
        }
        let next = self.actors.iter().position(|actor| actor.stage == Stage::Unborn);
        if let Some(next) = next
            && (next < self.scenario.last_actor() || steps.is_empty())
        {
            steps.push(Action::Start(next));
        }
        steps
    }

    /// The faults that can strike now. None does before the first call or during the last.
    pub(super) fn faults(&self) -> Vec<Action> {
        let unborn = |actor: usize| self.actors[actor].stage == Stage::Unborn;
        if unborn(0) || !unborn(self.scenario.last_actor()) {
            return Vec::new();
        }
        let mut faults = Vec::with_capacity(64);
        for number in 0..self.scenario.last_actor() {
            self.add_faults_of(number, &mut faults);
        }
        if self.journals.iter().any(Journal::has_unsynced_writes) {
            faults.push(Action::PowerCut);
        }
        if self.journals.iter().any(Journal::can_be_pruned) {
            faults.push(Action::Prune);
        }
        faults.extend((0..self.backups.len()).map(Action::Restore));
        if self.scenario.loss == Some(Loss::Rebind) && !self.is_rebound && self.row.is_some() {
            faults.push(Action::Rebind);
        }
        faults.extend(WAITS.map(Action::Wait));
        if self.clock.may_suspend() {
            faults.extend([PAST_THE_MARGIN, PAST_THE_RETENTION].map(Action::Suspend));
        }
        for whose in Whose::ALL {
            for jump in Jump::ALL {
                if self.clock.may_jump(whose, jump, &self.scenario) {
                    faults.push(Action::Jump(whose, jump));
                }
            }
        }
        faults
    }

    fn add_faults_of(&self, number: usize, faults: &mut Vec<Action>) {
        let actor = &self.actors[number];
        let request = |fate| Action::Request(number, fate);
        let journal = |fate| Action::Journal(number, fate);
        match &actor.call {
            None => {}
            Some(Call::Send(flight, _)) if flight.running => {
                faults.extend([RequestFate::ReplyLost, RequestFate::Delayed].map(request));
            }
            Some(Call::Send(flight, _)) => {
                let keyed = flight.sent.key.is_some();
                let fates = RequestFate::FAULTS.into_iter();
                faults
                    .extend(fates.filter(|&fate| keyed || fate != RequestFate::Slow).map(request));
            }
            Some(Call::Swap(..)) => faults.extend(
                [JournalFate::Fails, JournalFate::LandsButFails, JournalFate::FailsInFlight]
                    .map(journal),
            ),
            Some(Call::Read(..) | Call::List(_) | Call::Facts(_) | Call::AddFact(..)) => {
                faults.push(journal(JournalFate::Fails))
            }
            Some(Call::LookUp(..)) => faults.push(Action::LookUp(number, LookUpFate::Fails)),
            Some(Call::Credential(_)) => faults.extend(
                [CredentialFate::Rotated, CredentialFate::Fails]
                    .map(|fate| Action::Credential(number, fate)),
            ),
        }
        if actor.stage == Stage::Running {
            faults.extend([
                Action::Stall(number),
                Action::DropFuture(number),
                Action::ShutDown(number),
            ]);
            if actor.call.is_some() && actor.timer.is_some() {
                faults.push(Action::TimeOut(number));
            }
        }
        if matches!(actor.stage, Stage::Running | Stage::Stalled) {
            faults.push(Action::Crash(number));
        }
    }
}
