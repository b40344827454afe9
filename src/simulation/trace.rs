//! What happened in a schedule, in order. Nothing in it depends on a random key or token.

use std::fmt;
use std::time::Duration;

use super::action::Action;
use super::deploy::Account;
use crate::operation::Stuck;
use crate::{ErrorKind, JournalErrorKind, Outcome, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Did(Action),
    /// The journal answered an actor with this record.
    Saw(usize, Option<Glimpse>),
    Wrote(usize, Option<Glimpse>),
    /// A write landed, and the actor will never hear of it.
    WroteUnheard(usize, Option<Glimpse>),
    /// An actor stopped waiting for the journal, a reply, or a callback.
    LeftJournal(usize),
    LeftRequest(usize),
    LeftCallback(usize),
    /// The journal has learnt that an actor's secret is its account's.
    Declared(usize),
    /// What a person or a look-up saw at the server.
    Found(Outcome),
    Sent(Sent),
    Effect(Sent),
    /// A whole reply reached an actor that was waiting for it.
    Replied {
        actor: usize,
        status: u16,
        replayed: bool,
    },
    /// What the engine made of a reply.
    Read(usize, Verdict),
    Told(Report),
    NotResolved(JournalErrorKind),
    /// What a handler, or a caller of `deliver` or `cancel`, heard about the row.
    Heard(Report),
    /// The row is deleted, after its handler heard this.
    Acknowledged(Outcome),
    /// After all its steps or passes, the last actor leaves this neither ended nor listed.
    NeverEnded(ErrorKind),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Glimpse {
    /// The actor whose claim began this generation, and that write's place in the trace.
    pub(super) creator: usize,
    pub(super) born: usize,
    pub(super) outcome: Outcome,
    pub(super) is_closed: bool,
    pub(super) is_paused: bool,
    pub(super) stuck: Option<Stuck>,
    pub(super) holders: usize,
    /// Whether it holds the request while pending, or the answer once settled.
    pub(super) has_content: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Sent {
    pub(super) actor: usize,
    pub(super) operation: usize,
    pub(super) card: u8,
    /// Keys are numbered in order of appearance.
    pub(super) key: Option<usize>,
    pub(super) account: Account,
    pub(super) credential: u8,
    /// The place in the trace of the claim that began its record.
    pub(super) born: usize,
}

/// What a caller was told, or what a person recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Report {
    pub(super) actor: usize,
    pub(super) operation: usize,
    pub(super) outcome: Outcome,
    pub(super) error: Option<ErrorKind>,
    /// The card on the receipt, if the answer is one.
    pub(super) receipt: Option<u8>,
}

#[derive(Default, PartialEq, Eq)]
pub(super) struct Trace {
    pub(super) events: Vec<Event>,
    /// The true time of each.
    pub(super) times: Vec<Duration>,
}

impl Trace {
    pub(super) fn push(&mut self, now: Duration, event: Event) {
        self.events.push(event);
        self.times.push(now);
    }

    /// The last record that the journal showed this actor.
    pub(super) fn last_seen_by(&self, me: usize) -> Option<Glimpse> {
        self.events.iter().rev().find_map(|event| match *event {
            Event::Saw(actor, record) | Event::Wrote(actor, record) if actor == me => record,
            _ => None,
        })
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, (event, time)) in self.events.iter().zip(&self.times).enumerate() {
            write!(f, "{place:>4} {:>9.1}s  ", time.as_secs_f64())?;
            match event {
                Event::Did(action) => writeln!(f, "{action:?}")?,
                other => writeln!(f, "    {other:?}")?,
            }
        }
        Ok(())
    }
}
