//! What is remembered of one operation.
//!
//! As JSON, these types are the stored format, which earlier and later releases share. A new
//! field needs a default that is the cautious reading, since release 0.1 drops what it does not
//! know. What 0.1 must not ignore goes under a name of [`State`] that it refuses.

mod answer;
mod fingerprint;
mod open;
mod request;
mod revision;
#[cfg(test)]
mod tests;
mod unknown;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

pub(crate) use self::answer::{Closure, Settled};
pub(crate) use self::fingerprint::Fingerprint;
pub(crate) use self::open::{Holder, HolderId, LastHeard, Open, Stuck};
pub(crate) use self::request::{StoredBody, StoredRequest};
pub(crate) use self::revision::Generation;
pub use self::revision::Revision;
pub(crate) use self::unknown::{Lenient, UnknownFields};
use crate::types::digest::Hasher;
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
    pub(crate) key: Option<Arc<str>>,
    /// The method and the path. `None` once erased.
    pub(crate) route: Option<Arc<str>>,
    pub(crate) fingerprint: Fingerprint,
    /// How long it stays once settled: the longest that any of its clients asked for.
    pub(crate) keep: Duration,
    pub(crate) state: State,
    #[serde(flatten)]
    pub(crate) unknown: UnknownFields,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    #[serde(alias = "pending")]
    Open(Box<Open>),
    Applied(Settled),
    /// The server stored a failure under the key. Another request may take over the name.
    Rejected(Settled),
    /// Not applied, for good: no request may take over the name.
    Closed(Settled),
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Open(open) => {
                let name = if open.is_safe_for_0_1() { "pending" } else { "open" };
                to.serialize_newtype_variant("State", 0, name, open)
            }
            Self::Applied(it) => to.serialize_newtype_variant("State", 1, "applied", it),
            Self::Rejected(it) => to.serialize_newtype_variant("State", 2, "rejected", it),
            Self::Closed(it) => to.serialize_newtype_variant("State", 3, "closed", it),
        }
    }
}

impl Record {
    pub(crate) fn is_open(&self) -> bool {
        self.open().is_some()
    }

    pub(crate) fn open(&self) -> Option<&Open> {
        match &self.state {
            State::Open(open) => Some(open),
            State::Applied(_) | State::Rejected(_) | State::Closed(_) => None,
        }
    }

    pub(crate) fn open_mut(&mut self) -> Option<&mut Open> {
        match &mut self.state {
            State::Open(open) => Some(open),
            State::Applied(_) | State::Rejected(_) | State::Closed(_) => None,
        }
    }

    pub(crate) fn settled(&self) -> Option<&Settled> {
        match &self.state {
            State::Open(_) => None,
            State::Applied(it) | State::Rejected(it) | State::Closed(it) => Some(it),
        }
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match self.state {
            State::Open(_) => Outcome::Unknown,
            State::Applied(_) => Outcome::Applied,
            State::Rejected(_) | State::Closed(_) => Outcome::NotApplied,
        }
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
}

impl Entry {
    /// The same payload under the next revision of the record.
    pub(crate) fn revised(&self, change: impl FnOnce(&mut Record)) -> Self {
        let mut record = Record { revision: self.record.revision.next(), ..(*self.record).clone() };
        change(&mut record);
        Self { record: Arc::new(record), payload: self.payload.clone() }
    }

    /// The next revision, settled: the request is gone, and `answer` takes its place.
    pub(crate) fn settled(
        &self,
        answer: Option<Answer>,
        state: impl FnOnce(Settled) -> State,
    ) -> Self {
        let (settled, payload) = Settled::with_answer(answer);
        let record = Record {
            revision: self.record.revision.next(),
            key: self.record.key.clone(),
            route: self.record.route.clone(),
            state: state(settled),
            unknown: self.record.unknown.clone(),
            ..*self.record
        };
        Self { record: Arc::new(record), payload }
    }

    /// The stored answer, as a response to `call`.
    pub(crate) fn response(&self, call: CallReport) -> Option<Response> {
        let settled = self.record.settled()?;
        let answer = settled.answer(&self.payload)?;
        let outcome = self.record.outcome();
        let verdict = match (outcome, settled.closure()) {
            (Outcome::Applied, _) => Verdict::Applied,
            (_, Some(Closure::Refused)) => Verdict::Refused,
            _ => Verdict::Rejected,
        };
        Some(Response::recalled(answer, verdict, outcome, call))
    }

    /// What a settled record has to say to a call for the same request.
    pub(crate) fn result(&self, call: CallReport) -> Result<Response, Error> {
        self.response(call.clone()).ok_or_else(|| {
            let kind = match self.record.settled().and_then(Settled::closure) {
                Some(Closure::Cancelled) => ErrorKind::Cancelled,
                Some(Closure::Expired) => ErrorKind::Expired,
                Some(Closure::Refused | Closure::Rejected) | None => ErrorKind::AnswerNotStored,
            };
            Error::new(kind, self.record.outcome(), call)
        })
    }
}
