//! The workers that an outbox has seen, and what they hold back.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::crypto::Keys;
use crate::outbox::audience::Audience;
use crate::outbox::presence::{Circuit, Seen, Tripped};
use crate::outbox::table::Stored;
use crate::{Admin, JournalError};

impl Admin {
    /// The workers that its [outbox](Self::with_outbox) has seen lately, the most recent first.
    pub async fn workers(&self) -> Result<Vec<WorkerStatus>, JournalError> {
        let Some(outbox) = &self.outbox else { return Ok(Vec::new()) };
        let keys = self.store.0.keys();
        let status = |seen: Seen| {
            let takes = &seen.presence.takes;
            let open = |it| OpenBreaker::new(it, &keys, &takes.origin);
            WorkerStatus {
                origin: takes.origin.clone(),
                scope: takes.scope.clone(),
                is_running: seen.is_running(),
                last_seen: seen.at,
                open_breakers: seen.presence.breakers.iter().map(open).collect(),
            }
        };
        Ok(outbox.table.workers().await?.into_iter().map(status).collect())
    }
}

/// What a worker last said of itself. It reports every minute, and when a circuit breaker moves.
#[derive(Debug, Clone)]
pub struct WorkerStatus {
    origin: Arc<str>,
    scope: Option<Arc<str>>,
    is_running: bool,
    last_seen: SystemTime,
    open_breakers: Vec<OpenBreaker>,
}

impl WorkerStatus {
    /// The origin whose rows it takes.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The scope whose rows it takes: the empty one for rows without a scope, and `None` for
    /// [all](crate::Worker::all_scopes).
    pub fn scope(&self) -> Option<&str> {
        self.scope.as_deref()
    }

    /// False once it has stopped, or has been silent for three minutes.
    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// When it last reported, by the database's clock.
    pub fn last_seen(&self) -> SystemTime {
        self.last_seen
    }

    /// What it was holding back then.
    pub fn open_breakers(&self) -> &[OpenBreaker] {
        &self.open_breakers
    }
}

/// A circuit breaker that holds rows back. `Display` says what it belongs to, and why it is open.
#[derive(Debug, Clone)]
pub struct OpenBreaker {
    circuit: Circuit,
    cause: String,
}

impl OpenBreaker {
    fn new(tripped: &Tripped, keys: &Keys, origin: &Arc<str>) -> Self {
        Self { circuit: tripped.circuit.clone(), cause: tripped.cause(keys, origin) }
    }

    /// The scope whose rows it holds back, as [`WorkerStatus::scope`] gives one.
    pub fn scope(&self) -> Option<&str> {
        match &self.circuit {
            Circuit::Scope(scope) | Circuit::Route(scope, _) => Some(scope),
            Circuit::Origin | Circuit::Retries => None,
        }
    }

    /// The last failure that it saw.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for OpenBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.circuit {
            Circuit::Origin => "the origin is out of reach",
            Circuit::Scope(_) => "the scope's requests are refused",
            Circuit::Route(..) => "the route keeps failing",
            Circuit::Retries => "many scopes are failing",
        };
        write!(f, "{what}: {}", self.cause)
    }
}

/// Why the workers pass a row by that is due. They write nothing to such a row.
pub(super) fn why_left(row: &Stored, route: &str, keys: &Keys, workers: &[Seen]) -> Option<String> {
    if row.leased || row.due > row.now || workers.is_empty() {
        return None;
    }
    let (name, audience) = (&row.name, Audience::parse(&row.audience));
    let near = workers.iter().filter(|it| it.presence.takes.covers(&name.origin, &name.scope));
    let objection = |seen: &Seen| seen.presence.takes.objection(&audience);
    let takers: Vec<_> = near.clone().filter(|it| objection(it).is_none()).collect();
    if takers.is_empty() {
        let why = near
            .clone()
            .find_map(objection)
            .unwrap_or("none has been seen for its origin and scope");
        return Some(format!("no worker takes it: {why}"));
    }
    // A worker that cron starts is seldom running, and the last one speaks for the next.
    let speak = takers.iter().enumerate().filter(|(place, it)| *place == 0 || it.is_running());
    let circuits = Circuit::all(&name.scope, &route.into());
    let applies = |it: &&Tripped| {
        circuits.contains(&it.circuit)
            && (it.circuit != Circuit::Retries || row.progress.attempts > 0)
    };
    let tripped = speak.flat_map(|(_, it)| &it.presence.breakers).find(applies)?;
    Some(format!("held back, since {}", OpenBreaker::new(tripped, keys, &name.origin)))
}
