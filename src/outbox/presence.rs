//! What a worker says of itself, for an operator in another process.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::audience::Takes;
use super::row::reason;
use super::table::Token;
use crate::crypto::Keys;
use crate::operation::RecordId;

/// How often an idle worker reports.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Presence {
    pub(crate) token: Token,
    pub(crate) takes: Takes,
    pub(crate) breakers: Vec<Tripped>,
    pub(crate) stopped: bool,
}

/// A presence as a table gives it back.
#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) presence: Presence,
    pub(crate) at: SystemTime,
    pub(crate) ago: Duration,
}

/// A circuit breaker that is open.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tripped {
    pub(crate) circuit: Circuit,
    /// Sealed as a row's reason is.
    pub(crate) cause: String,
}

/// What a circuit breaker belongs to, within an origin.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Circuit {
    /// For connections that fail.
    Origin,
    /// For a scope whose credentials are refused, or that is over its rate limit.
    Scope(Arc<str>),
    /// For a scope's route that fails or hangs.
    Route(Arc<str>, Arc<str>),
    /// For a failure that is spread so thin over scopes that no other breaker opens. It holds back
    /// only retries, so that it delays no tenant's new rows.
    Retries,
}

impl Circuit {
    /// All that a row passes through.
    pub(crate) fn all(scope: &Arc<str>, route: &Arc<str>) -> [Self; 4] {
        let (in_scope, on_route) =
            (Self::Scope(scope.clone()), Self::Route(scope.clone(), route.clone()));
        [Self::Origin, in_scope, on_route, Self::Retries]
    }
}

impl Seen {
    pub(crate) fn is_running(&self) -> bool {
        !self.presence.stopped && self.ago < 3 * HEARTBEAT
    }
}

impl Tripped {
    pub(crate) fn sealed(self, keys: &Keys, origin: &Arc<str>) -> Self {
        Self { cause: reason::seal(keys, &place(origin), self.cause), ..self }
    }

    pub(crate) fn cause(&self, keys: &Keys, origin: &Arc<str>) -> String {
        reason::open(keys, &place(origin), &self.cause).unwrap_or_else(|why| why.to_string())
    }
}

/// No row has an empty name.
fn place(origin: &Arc<str>) -> RecordId {
    RecordId { origin: origin.clone(), scope: Arc::default(), name: Arc::default() }
}
