//! A row as an operator sees it.

use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::workers::why_left;
use crate::crypto::Keys;
use crate::outbox::Outbox;
use crate::outbox::audience::Audience;
use crate::outbox::presence::Seen;
use crate::outbox::row::{Content, Unreadable, reason};
use crate::outbox::table::{Listed, Stored};
use crate::{Admin, Obstacle, OperationState};

/// What an outbox held of one request when it was read. Its times are by the database's clock.
#[derive(Clone)]
pub struct OutboxRow {
    pub(super) outbox: Outbox,
    /// Without its text.
    pub(in crate::admin) stored: Stored,
    behind: Option<String>,
    followers: u64,
    state: OperationState,
    reason: Option<String>,
    readable: Option<Readable>,
    /// A worker may be able to read it all the same.
    pub(super) needs_other_reader: bool,
}

#[derive(Clone)]
struct Readable {
    content: Content,
    /// `None` once it is erased.
    route: Option<String>,
    expires_in: Duration,
}

impl Admin {
    /// A clone that may [discard](crate::Action::Discard) the rows sealed with the key of this id,
    /// unless a running worker has that key. Nobody learns whether such a row was applied.
    #[must_use]
    pub fn with_lost_key(&self, id: impl AsRef<str>) -> Self {
        Self { lost_key: Some(id.as_ref().into()), ..self.clone() }
    }

    pub(in crate::admin) fn open_row(
        &self,
        outbox: &Outbox,
        listed: Listed,
        workers: &[Seen],
    ) -> OutboxRow {
        let mut row = OutboxRow::new(outbox, &self.store.0.keys(), listed, workers);
        row.needs_other_reader &= !self.lost_key.as_deref().is_some_and(|lost| {
            let has_it =
                |it: &Seen| it.is_running() && it.presence.takes.keys.iter().any(|id| id == lost);
            Audience::parse(&row.stored.audience).key.as_deref() == Some(lost)
                && !workers.iter().any(has_it)
        });
        row
    }
}

impl OutboxRow {
    pub(super) fn new(outbox: &Outbox, keys: &Keys, listed: Listed, workers: &[Seen]) -> Self {
        let Listed { row: mut stored, behind, followers } = listed;
        let read = stored.read(keys);
        stored.text = None;
        let (state, reason) = match &read {
            Err(why) => (OperationState::Unreadable, Some(why.to_string())),
            Ok(row) => {
                let progress = &stored.progress;
                let last = reason::open(keys, &stored.name, &progress.reason);
                let last =
                    Some(last.unwrap_or_else(|why| why.to_string())).filter(|it| !it.is_empty());
                let now = match (progress.state, &behind) {
                    (OperationState::Queued | OperationState::Waiting, Some(head)) => {
                        Some(format!("it waits behind {head}"))
                    }
                    (OperationState::Queued | OperationState::Waiting, None) => {
                        why_left(&stored, &row.route(), keys, workers)
                    }
                    _ => None,
                };
                (progress.state, now.or(last).or(progress.obstacle.map(|it| it.to_string())))
            }
        };
        let needs_other_reader = matches!(read, Err(Unreadable::Sealed(_) | Unreadable::Newer(_)));
        let readable = read.ok().map(|row| {
            let Content { method, url, erased, .. } = &row.content;
            let route = erased.is_none().then(|| format!("{method} {}", url.path()));
            Readable { route, expires_in: stored.valid_left(&row), content: row.content }
        });
        Self {
            outbox: outbox.clone(),
            stored,
            behind,
            followers,
            state,
            reason,
            readable,
            needs_other_reader,
        }
    }

    /// Its `id` in the tables.
    pub fn id(&self) -> i64 {
        self.stored.id
    }

    /// The name given to [`operation`](crate::RequestBuilder::operation).
    pub fn name(&self) -> &str {
        &self.stored.name.name
    }

    /// The scheme, host and port that it goes to, such as `https://api.stripe.com`.
    pub fn origin(&self) -> &str {
        &self.stored.name.origin
    }

    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        self.stored.name.scope()
    }

    /// The method and the path, such as `POST /v1/charges`. `None` if it is unreadable or erased.
    pub fn route(&self) -> Option<&str> {
        self.readable.as_ref()?.route.as_deref()
    }

    /// The request as it was queued, which holds no secret. `None` if it is unreadable or erased.
    pub fn request(&self) -> Option<http::Request<Bytes>> {
        let content = &self.readable.as_ref().filter(|it| it.route.is_some())?.content;
        let mut request = http::Request::new(content.body.clone());
        *request.method_mut() = content.method.clone();
        *request.uri_mut() = content.url.as_str().parse().ok()?;
        *request.headers_mut() = content.headers.clone();
        Some(request)
    }

    /// The key given to [`in_order`](crate::Queued::in_order), if any.
    pub fn order_key(&self) -> Option<&str> {
        self.stored.order_key.as_deref()
    }

    /// The name of the row at the head of its order key, if that is another.
    pub fn waits_behind(&self) -> Option<&str> {
        self.behind.as_deref()
    }

    /// How many rows wait behind it.
    pub fn followers(&self) -> u64 {
        self.followers
    }

    /// The text given to [`Queued::context`](crate::Queued::context), if any.
    pub fn context(&self) -> Option<&str> {
        self.readable.as_ref()?.content.context.as_deref()
    }

    /// When it was inserted.
    pub fn queued_at(&self) -> SystemTime {
        self.stored.queued
    }

    /// How long ago [that](Self::queued_at) was.
    pub fn age(&self) -> Duration {
        self.stored.now.duration_since(self.stored.queued).unwrap_or_default()
    }

    /// How long until its next attempt. Zero if it is due.
    pub fn due_in(&self) -> Duration {
        self.stored.until(self.stored.due.max(self.stored.first_due))
    }

    /// What is left of its [`delay`](crate::Queued::delay), which `retry` does not skip.
    pub fn delayed_for(&self) -> Option<Duration> {
        Some(self.stored.until(self.stored.first_due)).filter(|left| !left.is_zero())
    }

    /// How much longer it may be sent, by its `valid_for`. `None` if it is unreadable.
    pub fn expires_in(&self) -> Option<Duration> {
        Some(self.readable.as_ref()?.expires_in)
    }

    /// Whether a worker has it. That worker may have died.
    pub fn is_leased(&self) -> bool {
        self.stored.leased
    }

    /// How often a worker has tried to end it. Not every attempt sends it.
    pub fn attempts(&self) -> u32 {
        self.stored.progress.attempts.unsigned_abs()
    }

    /// Why it is still here.
    pub fn state(&self) -> OperationState {
        self.state
    }

    /// What keeps a row that is stuck from being sent.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.stored.progress.obstacle
    }

    /// The same in words: the error of its last attempt, the row that it waits behind, the circuit
    /// breaker that holds it back, or why no worker takes it.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

impl fmt::Debug for OutboxRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutboxRow")
            .field("id", &self.id())
            .field("origin", &self.origin())
            .field("scope", &self.scope())
            .field("name", &self.name())
            .field("state", &self.state)
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}
