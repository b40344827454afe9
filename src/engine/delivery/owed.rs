//! A row of the outbox as the engine sees it, and how a turn on it can end.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::call::Call;
use crate::operation::rules::{Row, Want};
use crate::operation::{Fingerprint, Record, RecordId};
use crate::types::request::SharedRequest;
use crate::types::runtime::Moment;
use crate::{Class, Error, Response};

/// A queued request.
#[derive(Clone)]
pub(crate) struct Owed {
    pub(crate) call: Call,
    /// The `keep_settled` that it was queued under.
    pub(crate) keep: Duration,
    /// Since it was queued, by the database's clock.
    pub(crate) age: Duration,
    /// Of its `valid_for`.
    pub(crate) valid_left: Duration,
    /// Taken before the database gave those two.
    pub(crate) as_of: Moment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sending {
    Allowed,
    /// During an outage. Only the last tries before a key expires are sent.
    HeldBack,
}

pub(crate) enum Turn {
    /// The journal has ended the row. Its handler is to hear this, and then the row can go.
    Ended(Result<Response, Error>),
    /// It is still owed.
    Waits(Wait),
    /// Nothing may be sent and no run is going. Its handler is to hear `Unknown`, and the row
    /// stays, since a look-up or a person may settle it.
    Stuck(Wait),
}

pub(crate) struct Wait {
    /// Its outcome is always `Unknown`, since the row may yet be sent.
    pub(crate) error: Error,
    pub(crate) origin: OriginHealth,
    /// Bounds on the time until the next turn. The lower one wins.
    pub(crate) at_least: Duration,
    pub(crate) at_most: Option<Duration>,
}

/// What a turn learnt about the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OriginHealth {
    Answered,
    Failing,
    NotAsked,
}

impl Turn {
    pub(super) fn result(&self) -> Result<&Response, &Error> {
        match self {
            Self::Ended(result) => result.as_ref(),
            Self::Waits(wait) | Self::Stuck(wait) => Err(&wait.error),
        }
    }

    pub(crate) fn into_result(self) -> Result<Response, Error> {
        match self {
            Self::Ended(result) => result,
            Self::Waits(wait) | Self::Stuck(wait) => Err(wait.error),
        }
    }
}

/// What is known of a row without a contract.
pub(super) struct Queued {
    pub(super) id: RecordId,
    pub(super) fingerprint: Fingerprint,
    route: Arc<str>,
    class: Class,
    pub(super) keep: Duration,
    too_old_in: Duration,
    valid_left: Duration,
    as_of: Moment,
}

impl Queued {
    /// `keep` is the setting of whoever works on the row now.
    pub(super) fn new(owed: &Owed, keep: Duration) -> Self {
        let Call { request, origin, scope, options, .. } = &owed.call;
        let name = options.name.clone().or_else(|| options.key.clone()).unwrap_or_default();
        let too_old_in = (owed.keep / 2).saturating_sub(owed.age);
        Self {
            id: RecordId { origin: origin.clone(), scope: scope.clone(), name },
            fingerprint: Fingerprint::as_queued(request),
            route: SharedRequest::from(request.clone()).head.route(),
            class: Class::of_method(&request.method),
            keep: owed.keep.max(keep),
            too_old_in,
            // Its time ends a little before it is too old, so that a worker can still close it.
            valid_left: owed.valid_left.min(too_old_in.saturating_sub(owed.keep / 1000)),
            as_of: owed.as_of,
        }
    }

    /// How much longer it may be sent.
    pub(super) fn valid_left(&self, now: Moment) -> Duration {
        self.valid_left.saturating_sub(now.since(self.as_of))
    }

    pub(super) fn is_same(&self, record: &Record) -> bool {
        self.fingerprint.matches(&record.fingerprint)
    }

    /// For the journal's rules, as of `now`.
    pub(super) fn row<'a>(
        &self,
        want: Want<'a>,
        is_same: &'a (dyn Fn(&Record) -> bool + Sync),
        now: Moment,
    ) -> Row<'a> {
        Row {
            class: self.class,
            route: Arc::clone(&self.route),
            fingerprint: self.fingerprint,
            is_same,
            own_key: None,
            keep: self.keep,
            too_old: now.since(self.as_of) >= self.too_old_in,
            want,
        }
    }
}
