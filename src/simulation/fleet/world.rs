//! All that lies outside the workers: the two stores, the server, and the log.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use http::HeaderValue;
use rand::RngExt;
use tokio::time::Instant;

use super::plan::{Operation, Plan, Route, Sickness, TROUBLE};
use super::table::ModelTable;
use crate::Outcome;
use crate::operation::RecordId;
use crate::outbox::receipt::Hearing;
use crate::outbox::table::RowId;
use crate::simulation::journal::Journal;
use crate::simulation::server::Reply;
use crate::types::runtime::Moment;

pub(super) type Rng = rand::rngs::Xoshiro256PlusPlus;

pub(super) struct World {
    pub(super) plan: Plan,
    pub(super) rng: Rng,
    pub(super) journal: Journal,
    pub(super) table: ModelTable,
    pub(super) log: Vec<(Duration, Event)>,
    /// When the last stall ends, and the last request that is held up lands.
    pub(super) busy_until: Duration,
    replies: HashMap<HeaderValue, Reply>,
    began: Instant,
}

/// A number names an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    /// One of its rows, while it has yet to end.
    Leased(usize, RowId),
    Sent(usize),
    Effect(usize),
    /// A row of `onceward_outcomes` is committed.
    Heard {
        operation: usize,
        outcome: Outcome,
        by_handler: bool,
    },
    /// Its ending is marked as heard for the rows up to this one.
    Marked(usize, RowId),
    /// A handler's acknowledging statement fails.
    HeardAlready(usize),
    Stalled(Duration),
    Killed,
    Stopped,
    Pruned,
    NeverEnded,
}

impl World {
    pub(super) fn new(plan: Plan, rng: Rng) -> Self {
        Self {
            table: ModelTable::new(plan.flaw),
            plan,
            rng,
            journal: Journal::default(),
            log: Vec::new(),
            busy_until: Duration::ZERO,
            replies: HashMap::new(),
            began: Instant::now(),
        }
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn now(&self) -> Moment {
        let wall = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000) + self.elapsed();
        Moment { steady: Instant::now().into_std(), wall }
    }

    pub(super) fn note(&mut self, event: Event) {
        self.log.push((self.elapsed(), event));
    }

    /// Whether a fault strikes that is so many times as likely as the plan's rate.
    pub(super) fn strikes(&mut self, weight: f64) -> bool {
        self.elapsed() < TROUBLE && self.rng.random_bool(self.plan.fault_rate * weight)
    }

    /// A wait that the run must outlast.
    pub(super) fn hold_up(&mut self, longest: Duration) -> Duration {
        let wait = self.rng.random_range(Duration::ZERO..longest);
        self.busy_until = self.busy_until.max(self.elapsed() + wait + Duration::from_secs(5));
        wait
    }

    pub(super) fn sickness(&self, operation: Operation) -> Option<Sickness> {
        self.plan.sickness.filter(|it| it.strikes(operation) && self.elapsed() < TROUBLE)
    }

    /// Without a look-up, rows may be left for a person.
    pub(super) fn is_done(&self) -> bool {
        let may_stay = |name: &_| !self.plan.has_look_up && !self.has_ended(name);
        self.elapsed() >= self.busy_until && self.table.is_done(may_stay)
    }

    pub(super) fn has_ended(&self, name: &RecordId) -> bool {
        self.journal.read(name, self.now().wall.into()).is_some_and(|it| it.record().is_final())
    }

    pub(super) fn has_effect(&self, operation: usize) -> bool {
        self.log.iter().any(|(_, event)| *event == Event::Effect(operation))
    }

    /// Every copy of a PUT is an effect, since each overwrites what is there.
    pub(super) fn serve(&mut self, operation: Operation, key: Option<HeaderValue>) -> Reply {
        if let Some(reply) = key.as_ref().and_then(|key| self.replies.get(key)) {
            return reply.replay();
        }
        assert_eq!(key.is_some(), operation.route == Route::Keyed);
        let reply = Reply::status(if operation.is_declined { 402 } else { 200 });
        if !operation.is_declined {
            self.note(Event::Effect(operation.number));
        }
        self.replies.extend(key.map(|key| (key, reply)));
        reply
    }

    /// The acknowledging statement. Says whether it succeeds.
    pub(super) fn acknowledge(&mut self, receipt: &str, by_handler: bool) -> bool {
        let fields: serde_json::Value = serde_json::from_str(receipt).unwrap();
        let [generation, job, newest_job] =
            ["generation", "job", "newest_job"].map(|name| fields[name].as_i64().unwrap());
        let [mark, name] = ["mark", "name"].map(|name| fields[name].as_str().unwrap().to_owned());
        let outcome = serde_json::from_value(fields["outcome"].clone()).unwrap();
        let is_news =
            self.table.hear(Hearing { mark: mark.clone(), generation, job, newest_job, outcome });
        let operation = name.parse().unwrap();
        if is_news {
            self.note(Event::Heard { operation, outcome, by_handler });
            if outcome != Outcome::Unknown {
                self.note(Event::Marked(operation, self.table.marked_up_to(&mark)));
            }
        } else if by_handler {
            self.note(Event::HeardAlready(operation));
        }
        is_news
    }
}
