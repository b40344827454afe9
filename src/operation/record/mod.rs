//! What is remembered of one operation. As JSON, these types are a stored format: a field that
//! older records lack needs a default.

mod answer;
mod history;
mod open;
mod request;
mod revision;

use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use self::answer::{Closure, Replay, Settled};
pub(crate) use self::history::Author;
pub use self::history::{Event, EventKind};
pub(crate) use self::open::{Holder, HolderId, LastHeard, Open, Stuck};
pub(crate) use self::request::{StoredBody, StoredRequest};
pub(crate) use self::revision::Generation;
pub use self::revision::Revision;
use super::identity::{Comparison, Fingerprint, Owner};
use crate::types::digest::{Hasher, Tag};
use crate::types::response::{Answer, CallReport};
use crate::{Class, Error, ErrorKind, Outcome, Response, Verdict};

/// A name, within its origin and scope. No scope is the empty one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct RecordId {
    pub(crate) origin: Arc<str>,
    pub(crate) scope: Arc<str>,
    pub(crate) name: Arc<str>,
}

impl RecordId {
    pub(crate) fn scope(&self) -> Option<&str> {
        Some(&*self.scope).filter(|scope| !scope.is_empty())
    }

    /// Begins a digest that holds for this name and this purpose alone.
    pub(crate) fn hasher(&self, purpose: &str) -> Hasher {
        let mut hasher = Hasher::default();
        hasher.field(purpose).field(&*self.origin).field(&*self.scope).field(&*self.name);
        hasher
    }
}

/// A record with its payload: the request's body while it is open, the answer's once settled.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) record: Arc<Record>,
    pub(crate) payload: Bytes,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) revision: Revision,
    pub(crate) class: Class,
    /// An unnamed call is filed under its key.
    pub(crate) named: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "FirstKey::is_unused")]
    pub(crate) first_key: FirstKey,
    /// The method and the path. `None` once erased or pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) route: Option<Arc<str>>,
    pub(crate) fingerprint: Fingerprint,
    /// These two are `None` in a record of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) comparison: Option<Comparison>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) owner: Option<Owner>,
    /// The first row of an outbox that was found to be of this request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) row: Option<Tag>,
    /// Whether another request has been queued under its name.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) contested: bool,
    /// How long it stays whole once settled: the longest that any of its clients asked for.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub(crate) keep: Duration,
    /// Whether only its tombstone is left.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) pruned: bool,
    pub(crate) state: State,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) history: Vec<Event>,
}

/// What has become of the key that is derived from the name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FirstKey {
    #[default]
    Unused,
    /// It is this record's key, and had been in use for so long when the record was made.
    InUse(Duration),
    /// The server may hold a failure under it, so later keys for this name are random.
    Spent,
}

impl FirstKey {
    fn is_unused(&self) -> bool {
        *self == Self::Unused
    }

    pub(crate) fn spent(self) -> Self {
        if self.is_unused() { self } else { Self::Spent }
    }

    pub(crate) fn age(self) -> Duration {
        if let Self::InUse(age) = self { age } else { Duration::ZERO }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    #[serde(alias = "pending")]
    Open(Box<Open>),
    Applied(Settled),
    /// The server stored a failure under the key. Another request may take over the name.
    Rejected(Settled),
    /// Not applied, for good: no request may take over the name.
    Closed(Settled),
    /// Nothing happened, and the name is as free as if it had no record. This only carries its
    /// first key, its pause and its history to the next one.
    Free {
        #[serde(default, skip_serializing_if = "Not::not")]
        paused: bool,
    },
}

impl Record {
    pub(crate) fn is_open(&self) -> bool {
        self.open().is_some()
    }

    pub(crate) fn open(&self) -> Option<&Open> {
        if let State::Open(open) = &self.state { Some(open) } else { None }
    }

    pub(crate) fn open_mut(&mut self) -> Option<&mut Open> {
        if let State::Open(open) = &mut self.state { Some(open) } else { None }
    }

    pub(crate) fn settled(&self) -> Option<&Settled> {
        match &self.state {
            State::Open(_) | State::Free { .. } => None,
            State::Applied(it) | State::Rejected(it) | State::Closed(it) => Some(it),
        }
    }

    pub(crate) fn is_free(&self) -> bool {
        matches!(self.state, State::Free { .. })
    }

    /// Applied or closed, which never changes.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self.state, State::Applied(_) | State::Closed(_))
    }

    pub(crate) fn is_paused(&self) -> bool {
        matches!(self.state, State::Free { paused: true })
            || self.open().is_some_and(|it| it.paused)
    }

    /// Whether it is listed for an operator.
    pub(crate) fn is_pending(&self) -> bool {
        self.is_open() || self.is_paused()
    }

    /// Whether pruning has nothing to take from it.
    pub(crate) fn is_tombstone(&self) -> bool {
        self.pruned && !self.is_pending()
    }

    pub(crate) fn is_erased(&self) -> bool {
        self.route.is_none() && !self.pruned && !self.is_free()
    }

    /// Whether it was erased between two attempts of its row. Only whoever has the row can tell
    /// that it has had no effect, and close the name.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.is_free() && self.is_queued() && self.route.is_none() && !self.pruned
    }

    /// Whether its name is free on the word of a person or a look-up.
    pub(crate) fn was_found_not_applied(&self) -> bool {
        let last = self.history.iter().rfind(|event| !event.only_changes_timing());
        self.is_free() && last.and_then(Event::found) == Some(Outcome::NotApplied)
    }

    /// Whether it is of format 1, and goes to whoever uses it first. While it is open under a secret
    /// that it knows, that check stands in for an owner.
    pub(crate) fn is_up_for_adoption(&self) -> bool {
        let knows_its_secret =
            |it: &Open| it.bound_to.or(it.own_secrets).is_some() || it.overrides_callback;
        self.owner.is_none() && !self.open().is_some_and(knows_its_secret)
    }

    /// Whether a row of an outbox is waiting for it.
    pub(crate) fn is_queued(&self) -> bool {
        self.row.is_some() || self.open().is_some_and(|open| open.queued)
    }

    /// Whether no worker has met its name, and it would stop any row that came. Format 1 does not
    /// say whether one has.
    pub(crate) fn rules_out_a_row(&self) -> bool {
        self.is_final() && !self.is_queued() && !self.contested && self.comparison.is_some()
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self.state {
            State::Open(_) => Outcome::Unknown,
            State::Applied(_) => Outcome::Applied,
            State::Rejected(_) | State::Closed(_) | State::Free { .. } => Outcome::NotApplied,
        }
    }

    /// A look-up's note may quote an answer, and so is kept only where that would be.
    pub(crate) fn note(&mut self, events: impl IntoIterator<Item = Event>) {
        let withheld = self.open().is_some_and(|open| !open.store_answer);
        let events = events.into_iter().map(|event| match event.kind() {
            EventKind::LookUp if withheld => event.without_note(),
            _ => event,
        });
        // What the server said is content, which an erased record no longer takes.
        let is_kept = |event: &Event| self.route.is_some() || event.is_decision() && !self.pruned;
        history::append(&mut self.history, events.filter(is_kept));
    }

    /// For a call that made no attempt of its own.
    pub(crate) fn report(&self, id: &RecordId) -> CallReport {
        CallReport {
            class: Some(self.class),
            operation: Some(Arc::clone(&id.name)),
            key: self.key.clone(),
            attempts: Vec::new(),
        }
    }

    fn next(&self, state: State) -> Self {
        Self {
            revision: self.revision.next(),
            key: self.key.clone(),
            route: self.route.clone(),
            comparison: self.comparison.clone(),
            history: self.history.clone(),
            state,
            ..*self
        }
    }
}

impl Entry {
    pub(crate) fn new(record: Record, payload: Bytes) -> Self {
        Self { record: Arc::new(record), payload }
    }

    /// The same payload under the next revision of the record.
    pub(crate) fn revised(&self, change: impl FnOnce(&mut Record)) -> Self {
        let record = self.record.next(self.record.state.clone());
        Self::new(record, self.payload.clone()).with(change)
    }

    /// A further change within one revision.
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Record)) -> Self {
        change(Arc::make_mut(&mut self.record));
        self
    }

    /// The next revision, settled: the request is gone, and `answer` takes its place.
    pub(crate) fn settled(
        &self,
        answer: Option<Answer>,
        state: impl FnOnce(Settled) -> State,
    ) -> Self {
        let (settled, payload) = Settled::with_answer(answer);
        Self::new(self.record.next(state(settled)), payload)
    }

    /// What pruning leaves, if anything. An applied or closed name is remembered for good. A
    /// rejection lapses, but not the knowledge that its key is spent.
    pub(crate) fn pruned(&self) -> Option<Self> {
        let record = &self.record;
        let state = match &record.state {
            _ if !record.named => return None,
            State::Applied(it) => State::Applied(it.erased()),
            State::Closed(it) => State::Closed(it.erased()),
            _ if record.first_key.is_unused() => return None,
            _ => State::Free { paused: false },
        };
        let tombstone = Record {
            key: None,
            first_key: record.first_key.spent(),
            route: None,
            keep: Duration::ZERO,
            pruned: true,
            history: Vec::new(),
            ..record.next(state)
        };
        Some(Self::new(tombstone, Bytes::new()))
    }

    /// The stored answer, as a response to `call`.
    pub(crate) fn response(&self, call: CallReport) -> Option<Response> {
        let settled = self.record.settled()?;
        let answer = settled.answer(&self.payload)?;
        let outcome = self.record.outcome();
        let verdict = match (outcome, settled.closure) {
            (Outcome::Applied, _) => Verdict::Applied,
            (_, Some(Closure::Refused)) => Verdict::Refused,
            _ => Verdict::Rejected,
        };
        Some(Response::recalled(answer, verdict, outcome, call))
    }

    /// What a settled record has to say to a call for the same request.
    pub(crate) fn result(&self, call: CallReport) -> Result<Response, Error> {
        self.response(call.clone()).ok_or_else(|| {
            let kind = match self.record.settled().and_then(|settled| settled.closure) {
                Some(Closure::Cancelled) => ErrorKind::Cancelled,
                Some(Closure::Expired) => ErrorKind::Expired,
                Some(Closure::Refused | Closure::Rejected) | None => ErrorKind::AnswerNotStored,
            };
            Error::new(kind, self.record.outcome(), call)
        })
    }
}
