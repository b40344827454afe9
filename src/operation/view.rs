//! A record as users see it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::StatusCode;

use crate::operation::rules::{self, Resumer};
use crate::operation::{
    Entry, Event, LastHeard, Obstacle, Record, RecordId, Revision, Snapshot, State, Times,
};
use crate::types::body::Body;
use crate::types::request::RequestHead;
use crate::types::runtime::FOREVER;
use crate::{Class, Fault, Mode, Outcome, Response};

/// What the journal held of one operation when it was read.
#[derive(Clone)]
pub struct Operation {
    pub(crate) id: RecordId,
    pub(crate) record: Arc<Record>,
    times: Times,
    /// For an open one, how much longer `resume` would send it.
    window: Option<Result<Duration, Obstacle>>,
    /// The stored request and its route with the base URL's path, if its own client has read it.
    unhidden: Option<(Arc<RequestHead>, Arc<str>)>,
    /// A listing does not read it.
    payload: Option<Bytes>,
    response: Option<Response>,
}

impl Operation {
    pub(crate) fn listed(
        id: RecordId,
        record: Arc<Record>,
        times: Times,
        resumer: Option<&Resumer>,
    ) -> Self {
        let window = record.open().map(|open| rules::resumable_for(&record, open, &times, resumer));
        let hidden =
            record.open().and_then(|open| open.request.as_ref().filter(|it| it.base.is_some()));
        let head =
            hidden.zip(resumer).and_then(|(stored, resumer)| stored.head_under(&resumer.base));
        let unhidden = head.map(|head| (Arc::clone(&head), head.route()));
        Self { id, record, times, window, unhidden, payload: None, response: None }
    }

    pub(crate) fn read(id: RecordId, found: Snapshot, resumer: Option<&Resumer>) -> Self {
        let report = || found.record().report(&id);
        let replay = found.record().open().and_then(|open| open.replay.as_ref());
        let response =
            replay.map(|it| it.response(report())).or_else(|| found.entry.response(report()));
        let payload = Some(found.entry.payload);
        Self { response, payload, ..Self::listed(id, found.entry.record, found.times, resumer) }
    }

    /// Its name. For a call that had none, its key.
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// The scheme, host and port that it went to, such as `https://api.stripe.com`.
    pub fn origin(&self) -> &str {
        &self.id.origin
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        self.id.scope()
    }

    /// The idempotency key, to look up with the provider.
    pub fn key(&self) -> Option<&str> {
        self.record.key.as_deref()
    }

    /// The method and the path, such as `POST /v1/charges`. `None` once it is erased or pruned.
    ///
    /// A base URL's path may be a credential, so it is shown as `/...` unless it is only a version.
    /// The operation's own client sees it while the operation is open.
    pub fn route(&self) -> Option<&str> {
        self.unhidden
            .as_ref()
            .map(|(_, route)| route)
            .or(self.record.route.as_ref())
            .map(|it| &**it)
    }

    /// Whether it was made with a test or a live credential, where its contract could tell.
    pub fn mode(&self) -> Option<Mode> {
        self.record.owner?.mode
    }

    /// Its attempts, look-ups and decisions, oldest first, including those before a "not applied".
    /// A run adds its attempts as it ends, so one that was killed leaves none.
    pub fn history(&self) -> &[Event] {
        &self.record.history
    }

    /// Its class when it was first sent.
    pub fn class(&self) -> Class {
        self.record.class
    }

    /// `Unknown` while it is open, `NotApplied` if it is rejected or closed, else `Applied`.
    pub fn outcome(&self) -> Outcome {
        // A paused row may yet be sent.
        if self.record.is_pending() { Outcome::Unknown } else { self.record.outcome() }
    }

    /// What [`resolve`](crate::Client::resolve) takes. It changes with the record, and once
    /// more when the last request can no longer arrive.
    pub fn revision(&self) -> Revision {
        rules::shown_revision(&self.record, &self.times)
    }

    /// When it was first claimed.
    pub fn created_at(&self) -> SystemTime {
        self.times.created.into()
    }

    /// How long ago [that](Self::created_at) was, by the journal's clock.
    pub fn age(&self) -> Duration {
        self.times.age()
    }

    /// When a call last worked on it, or when it was settled.
    pub fn updated_at(&self) -> SystemTime {
        match self.record.open() {
            Some(open) => self.created_at() + rules::last_worked(open, &self.times).min(FOREVER),
            None => self.times.updated.into(),
        }
    }

    /// How long ago [that](Self::updated_at) was, by the journal's clock.
    pub fn idle_for(&self) -> Duration {
        match self.record.open() {
            Some(open) => self.age().saturating_sub(rules::last_worked(open, &self.times)),
            None => self.times.idle(),
        }
    }

    /// Whether it is open, and some call is still within its deadline. That call may have died.
    pub fn may_be_running(&self) -> bool {
        self.record.open().is_some_and(|open| open.running_until() > self.age())
    }

    /// Whether it is not applied for good, so that no other request can take over its name. The
    /// outbox and [`remember_refusal`](crate::RequestBuilder::remember_refusal) close operations.
    pub fn is_closed(&self) -> bool {
        matches!(self.record.state, State::Closed(_))
    }

    /// How much longer recovery backs off from it, after a pass that left it open.
    pub fn resting_for(&self) -> Option<Duration> {
        let until = self.record.open()?.backoff.as_ref()?.until;
        Some(until.saturating_sub(self.age())).filter(|left| !left.is_zero())
    }

    /// Whether [`resume`](crate::Client::resume) would send it again.
    pub fn is_resumable(&self) -> bool {
        matches!(self.window, Some(Ok(_)))
    }

    /// How much longer it stays resumable. `None` if it is not, or if there is no limit.
    pub fn expires_in(&self) -> Option<Duration> {
        self.window?.ok().filter(|&window| window < FOREVER)
    }

    /// Why it needs a decision. `None` if it is settled, or if
    /// [`recover`](crate::Client::recover) would resume it.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let Some(open) = self.record.open() else {
            return self.record.is_paused().then_some(Obstacle::Paused);
        };
        rules::obstacle(&self.record, open, &self.times, self.window?)
    }

    /// The stored request of an open operation, with its idempotency key and without its
    /// secrets. The body is empty if it was not stored, or comes from files.
    ///
    /// `None` once it is settled or erased, and in a listing, which does not read bodies: ask
    /// [`status`](crate::Client::status).
    pub fn request(&self) -> Option<http::Request<Bytes>> {
        let stored = self.record.open()?.request.as_ref()?;
        let mut request = http::Request::new(match stored.body(self.payload.as_ref()?) {
            Some(Body::Bytes(bytes)) => bytes,
            _ => Bytes::new(),
        });
        let head = self.unhidden.as_ref().map_or(&stored.head, |(head, _)| head);
        *request.method_mut() = head.method.clone();
        *request.uri_mut() = head.url.as_str().parse().ok()?;
        *request.headers_mut() = head.headers.clone();
        Some(request)
    }

    /// The status of the last reply to an open operation. A call that was killed leaves neither
    /// this nor a [fault](Self::last_fault).
    pub fn last_status(&self) -> Option<StatusCode> {
        StatusCode::from_u16(self.last_heard()?.status?).ok()
    }

    /// What went wrong with the last attempt at an open operation.
    pub fn last_fault(&self) -> Option<Fault> {
        self.last_heard()?.fault()
    }

    /// The provider's id for the last request that it answered, to quote to its support.
    pub fn request_id(&self) -> Option<&str> {
        self.last_heard()?.request_id.as_deref()
    }

    /// The note of the person or the look-up that resolved it.
    pub fn note(&self) -> Option<&str> {
        self.record.settled()?.note.as_deref()
    }

    /// The stored answer of a settled operation, or the replay that one
    /// [sent elsewhere](Obstacle::SentElsewhere) got.
    pub fn response(&self) -> Option<&Response> {
        self.response.as_ref()
    }

    /// For trying a rule on it.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let payload = self.payload.clone().unwrap_or_default();
        Snapshot { entry: Entry { record: Arc::clone(&self.record), payload }, times: self.times }
    }

    /// How much longer recovery would send it.
    pub(crate) fn recoverable_for(&self) -> Result<Duration, Obstacle> {
        self.obstacle().map_or(self.window.unwrap_or(Ok(Duration::ZERO)), Err)
    }

    fn last_heard(&self) -> Option<&LastHeard> {
        self.record.open()?.last_heard.as_ref()
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation")
            .field("origin", &self.origin())
            .field("scope", &self.scope())
            .field("name", &self.name())
            .field("key", &self.key())
            .field("route", &self.record.route)
            .field("outcome", &self.outcome())
            .field("obstacle", &self.obstacle())
            .finish_non_exhaustive()
    }
}
