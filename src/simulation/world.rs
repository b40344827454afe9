//! All that lies outside the actors, and what it does with their calls.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot::Sender;

use super::action::{CredentialFate, JournalFate, LookUpFate, RequestFate};
use super::clock::Clock;
use super::journal::Journal;
use super::scenario::{Flaw, Loss, Role, Rule, Scenario};
use super::server::{Reply, Server};
use super::trace::{Event, Glimpse, Sent, Trace};
use super::without;
use crate::engine::Lifecycle;
use crate::journal::Durability;
use crate::journal::store::{Page, Swap, Swapped};
use crate::operation::{RecordId, Snapshot, State, Times};
use crate::{Fault, Finding, JournalError};

pub(super) struct World {
    pub(super) scenario: Scenario,
    pub(super) clock: Clock,
    pub(super) server: Server,
    pub(super) journals: [Journal; 2],
    /// The first journal before each of its writes, where it may be restored.
    pub(super) backups: Vec<Journal>,
    pub(super) is_rebound: bool,
    pub(super) actors: Vec<Actor>,
    pub(super) strays: Vec<Stray>,
    pub(super) trace: Trace,
    /// In order of appearance.
    pub(super) keys: Vec<(&'static str, http::HeaderValue)>,
    /// Of the outbox, until it is deleted.
    pub(super) row: Option<Row>,
    credential: u8,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) unaccounted: bool,
}

#[derive(Default)]
pub(super) struct Actor {
    pub(super) stage: Stage,
    pub(super) journal: usize,
    /// What it waits for.
    pub(super) call: Option<Call>,
    /// Whether it has something new to see.
    pub(super) woken: bool,
    /// When its next timer fires, by the steady clock.
    pub(super) timer: Option<Duration>,
    pub(super) lifecycle: Arc<Lifecycle>,
    /// What it left to run in the background.
    pub(super) spawned: Option<BoxFuture<'static, ()>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Unborn,
    Running,
    Stalled,
    Gone,
}

pub(super) enum Call {
    Read(RecordId, Sender<Result<Option<Snapshot>, JournalError>>),
    List(Sender<Result<Page, JournalError>>),
    Swap(Swap, Sender<Result<Swapped, JournalError>>),
    Facts(Sender<Result<Vec<String>, JournalError>>),
    AddFact(String, Sender<Result<(), JournalError>>),
    Send(Flight, Sender<Heard>),
    Credential(Sender<Option<u8>>),
    /// For an operation.
    LookUp(usize, Sender<Option<Finding>>),
}

/// What comes back from the network.
pub(super) enum Heard {
    NotSent(Fault),
    Nothing,
    Whole(Reply),
    Cut(Reply),
}

#[derive(Clone, Copy)]
pub(super) struct Flight {
    pub(super) sent: Sent,
    pub(super) lands_by: Duration,
    /// Whether the server has begun it.
    pub(super) running: bool,
}

pub(super) enum Stray {
    Request(Flight),
    Write(usize, Swap),
}

impl Stray {
    pub(super) fn can_be_lost(&self) -> bool {
        !matches!(self, Self::Request(Flight { running: true, .. }))
    }
}

impl Call {
    pub(super) fn is_abandoned(&self) -> bool {
        match self {
            Self::Read(_, caller) => caller.is_closed(),
            Self::List(caller) => caller.is_closed(),
            Self::Swap(_, caller) => caller.is_closed(),
            Self::Facts(caller) => caller.is_closed(),
            Self::AddFact(_, caller) => caller.is_closed(),
            Self::Send(_, caller) => caller.is_closed(),
            Self::Credential(caller) => caller.is_closed(),
            Self::LookUp(_, caller) => caller.is_closed(),
        }
    }
}

impl World {
    pub(super) fn new(scenario: Scenario) -> Self {
        Self {
            actors: (0..=scenario.last_actor()).map(|_| Actor::default()).collect(),
            scenario,
            clock: Clock::new(),
            server: Server::default(),
            journals: Default::default(),
            backups: Vec::new(),
            is_rebound: false,
            strays: Vec::new(),
            trace: Trace::default(),
            keys: Vec::new(),
            row: Some(Row { unaccounted: false }),
            credential: 1,
        }
    }

    pub(super) fn note(&mut self, event: Event) {
        self.trace.push(self.clock.now, event);
    }

    /// The actor no longer waits for its call, which may land all the same.
    pub(super) fn abandon_call(&mut self, actor: usize) {
        let left = match self.actors[actor].call.take() {
            None => return,
            Some(Call::Send(flight, _)) => {
                self.strays.push(Stray::Request(flight));
                Event::LeftRequest
            }
            Some(Call::Swap(swap, _)) => {
                self.strays.push(Stray::Write(actor, swap));
                Event::LeftJournal
            }
            Some(Call::Read(..) | Call::List(_) | Call::Facts(_) | Call::AddFact(..)) => {
                Event::LeftJournal
            }
            Some(Call::Credential(_) | Call::LookUp(..)) => Event::LeftCallback,
        };
        self.note(left(actor));
    }

    fn journal(&mut self, actor: usize) -> &mut Journal {
        &mut self.journals[self.actors[actor].journal]
    }

    fn glimpse(&self, actor: usize, id: &RecordId) -> Option<Glimpse> {
        self.journals[self.actors[actor].journal].glimpse(id)
    }

    fn take_call(&mut self, actor: usize) -> Option<Call> {
        self.actors[actor].woken = true;
        self.actors[actor].call.take()
    }

    pub(super) fn answer_request(&mut self, actor: usize, fate: RequestFate) {
        use RequestFate::*;
        let Some(Call::Send(flight, caller)) = self.take_call(actor) else {
            panic!("actor {actor} is not sending");
        };
        let status = |status| Heard::Whole(Reply::status(status));
        if matches!(fate, ReplyLost | GatewayErrorAfter | RedirectedAfter) {
            self.serve(flight);
        }
        let heard = match fate {
            Served => Heard::Whole(self.serve(flight)),
            Slow => match self.server.begin(flight.sent, self.clock.now, &self.scenario) {
                Some(reply) => Heard::Whole(reply),
                None => {
                    let running = Flight { running: true, ..flight };
                    return self.actors[actor].call = Some(Call::Send(running, caller));
                }
            },
            Unreachable => Heard::NotSent(Fault::Connect),
            BadCertificate => Heard::NotSent(Fault::Tls),
            RequestLost | ReplyLost => Heard::Nothing,
            Delayed => {
                self.strays.push(Stray::Request(flight));
                Heard::Nothing
            }
            BodyCut => Heard::Cut(self.serve(flight)),
            Throttled => status(429),
            Unauthorized => status(401),
            GatewayErrorBefore | GatewayErrorAfter => status(503),
            TimedOutByServer => {
                self.strays.push(Stray::Request(flight));
                status(408)
            }
            RedirectedBefore => status(307),
            RedirectedAfter => status(303),
        };
        if let Heard::Whole(reply) = heard {
            let (status, replayed) = reply.head();
            self.note(Event::Replied { actor, status, replayed });
        }
        drop(caller.send(heard));
    }

    fn serve(&mut self, Flight { sent, running, .. }: Flight) -> Reply {
        if !running && let Some(reply) = self.server.begin(sent, self.clock.now, &self.scenario) {
            return reply;
        }
        let effects = self.server.effects.len();
        let reply = self.server.finish(sent, &self.scenario);
        if self.server.effects.len() > effects {
            self.note(Event::Effect(sent));
        }
        reply
    }

    pub(super) fn answer_journal(&mut self, actor: usize, fate: JournalFate) {
        let now = self.clock.of_journal();
        let failed = || JournalError::unavailable("simulated");
        let unacknowledged = || Err(JournalError::unacknowledged("simulated"));
        match (self.take_call(actor), fate) {
            (Some(Call::Read(id, caller)), JournalFate::Works) => {
                self.note(Event::Saw(actor, self.glimpse(actor, &id)));
                drop(caller.send(Ok(self.journal(actor).read(&id, now))));
            }
            (Some(Call::List(caller)), JournalFate::Works) => {
                let page = self.journal(actor).list_pending(now);
                let first = page.records.first().and_then(|first| self.glimpse(actor, &first.id));
                self.note(Event::Saw(actor, first));
                drop(caller.send(Ok(page)));
            }
            (Some(Call::Facts(caller)), JournalFate::Works) => {
                drop(caller.send(Ok(self.journal(actor).facts.clone())));
            }
            (Some(Call::AddFact(fact, caller)), JournalFate::Works) => {
                if !self.scenario.lacks(Rule::JournalLearnsAccounts) {
                    self.journal(actor).facts.push(fact);
                }
                self.note(Event::Declared(actor));
                drop(caller.send(Ok(())));
            }
            (Some(Call::Facts(caller)), _) => drop(caller.send(Err(failed()))),
            (Some(Call::AddFact(_, caller)), _) => drop(caller.send(Err(failed()))),
            (Some(Call::Read(_, caller)), _) => drop(caller.send(Err(failed()))),
            (Some(Call::List(caller)), _) => drop(caller.send(Err(failed()))),
            (Some(Call::Swap(swap, caller)), _) => drop(caller.send(match fate {
                JournalFate::Works => Ok(self.write(actor, swap)),
                JournalFate::Fails => Err(failed()),
                JournalFate::LandsButFails => {
                    self.write_unheard(actor, swap);
                    unacknowledged()
                }
                JournalFate::FailsInFlight => {
                    self.strays.push(Stray::Write(actor, swap));
                    unacknowledged()
                }
            })),
            _ => panic!("actor {actor} is not waiting for the journal"),
        }
    }

    fn write(&mut self, actor: usize, swap: Swap) -> Swapped {
        let id = swap.id.clone();
        let swapped = self.swap(actor, swap);
        let event = if matches!(swapped, Swapped::Done(_)) { Event::Wrote } else { Event::Saw };
        self.note(event(actor, self.glimpse(actor, &id)));
        swapped
    }

    fn write_unheard(&mut self, actor: usize, swap: Swap) {
        let id = swap.id.clone();
        if let Swapped::Done(_) = self.swap(actor, swap) {
            self.note(Event::WroteUnheard(actor, self.glimpse(actor, &id)));
        }
    }

    fn swap(&mut self, actor: usize, mut swap: Swap) -> Swapped {
        if self.scenario.flaw == Some(Flaw::JournalLosesSyncedWrites) {
            swap.durability = Durability::Relaxed;
        }
        if self.scenario.loss == Some(Loss::Restore) && self.journals[0].would_take(&swap) {
            self.backups.push(self.journals[0].clone());
        }
        let (now, place) = (self.clock.of_journal(), self.trace.events.len());
        let Some(Flaw::Without(rule)) = self.scenario.flaw else {
            return self.journal(actor).swap(swap, now, actor, place);
        };
        // A writer that closes a record is told that it did.
        let closing = swap.new.clone().filter(|new| matches!(new.record.state, State::Closed(_)));
        let old = self.journal(actor).read(&swap.id, now);
        swap.new = swap.new.and_then(|new| without::rewrite(rule, old.as_ref(), new));
        match self.journal(actor).swap(swap, now, actor, place) {
            Swapped::Done(done) if closing.is_some() => {
                let times = done.map_or(Times { created: now, updated: now, now }, |it| it.times);
                Swapped::Done(closing.map(|entry| Snapshot { entry, times }))
            }
            other => other,
        }
    }

    /// What a person or a look-up finds just now of the request whose record it has read. A look-up
    /// sees its client's account, and a person the one that the record was made for.
    pub(super) fn finding(&mut self, actor: usize, operation: usize) -> Finding {
        let creator = self.trace.last_seen_by(actor).expect("it has read a record").creator;
        let is_person = self.scenario.role(actor) == Role::Person;
        let account = self.scenario.deploy(if is_person { creator } else { actor }).account();
        let wanted = (operation, account, self.scenario.role(creator).card());
        let mut effects = self.server.effects.iter();
        let finding = match effects.find(|it| (it.operation, it.account, Some(it.card)) == wanted) {
            Some(effect) => {
                let receipt = http::Response::new(format!("charged card {}", effect.card));
                Finding::applied_with("found", receipt)
            }
            None => Finding::not_applied("not found"),
        };
        self.note(Event::Found(finding.outcome));
        finding
    }

    pub(super) fn answer_look_up(&mut self, actor: usize, fate: LookUpFate) {
        let Some(Call::LookUp(operation, caller)) = self.take_call(actor) else {
            panic!("actor {actor} is not looking anything up");
        };
        let _ = caller.send((fate == LookUpFate::Answers).then(|| self.finding(actor, operation)));
    }

    pub(super) fn answer_credential(&mut self, actor: usize, fate: CredentialFate) {
        let Some(Call::Credential(caller)) = self.take_call(actor) else {
            panic!("actor {actor} is not asking for a credential");
        };
        self.credential += u8::from(fate == CredentialFate::Rotated);
        let _ = caller.send((fate != CredentialFate::Fails).then_some(self.credential));
    }

    pub(super) fn land_stray(&mut self, place: usize) {
        match self.strays.remove(place) {
            Stray::Request(flight) => drop(self.serve(flight)),
            Stray::Write(actor, swap) => self.write_unheard(actor, swap),
        }
    }

    /// Each request that cannot be held up for so long lands at its last moment.
    pub(super) fn pass(&mut self, duration: Duration) {
        let end = self.clock.now + duration;
        while let Some(due) = self.next_landing().filter(|&due| due <= end) {
            self.clock.now = due;
            let stray = |stray: &Stray| matches!(stray, Stray::Request(f) if f.lands_by == due);
            let live =
                |actor: &Actor| matches!(actor.call, Some(Call::Send(f, _)) if f.lands_by == due);
            if let Some(place) = self.strays.iter().position(stray) {
                self.land_stray(place);
            } else if let Some(actor) = self.actors.iter().position(live) {
                self.answer_request(actor, RequestFate::Served);
            }
        }
        self.clock.now = end;
    }

    fn next_landing(&self) -> Option<Duration> {
        let strays = self.strays.iter().filter_map(|stray| match stray {
            Stray::Request(flight) => Some(flight.lands_by),
            Stray::Write(..) => None,
        });
        let live = self.actors.iter().filter_map(|actor| match &actor.call {
            Some(Call::Send(flight, _)) => Some(flight.lands_by),
            _ => None,
        });
        strays.chain(live).min()
    }
}
