//! Why an open record is left for a decision.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use serde::Serialize;

use super::credentials::lacks_secrets;
use super::repeat::Repeat;
use crate::operation::{Open, Record, StoredBody, Stuck, Times};
use crate::{Class, Contract, ErrorKind};

/// Recovery gives up on a record that no limit ends once both of these are reached.
const GIVE_UP_AFTER_PASSES: u32 = 24;
const GIVE_UP_AT_AGE: Duration = Duration::from_secs(3 * 24 * 60 * 60);
/// A limit that is further off than this is as good as none.
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Why [`recover`](crate::Client::recover) does not send an open operation again.
///
/// `Display` says it in a few words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It has no name, so the app may have done it again under another key. If you know that it
    /// has not, [`resume`](crate::Client::resume) it by its key.
    Unnamed,
    /// It is idempotent but has no precondition, so it could overwrite a newer value. If you
    /// know that there is none, [`resume`](crate::Client::resume) it.
    NoPrecondition,
    /// No repeat of it is known to be harmless.
    NotRepeatable,
    /// Today's contract gives its route another class, or another kind of key.
    ContractChanged,
    /// The server may have forgotten its key, or the time set by `valid_for` is over.
    Expired,
    /// Its body was not stored, so only the same call can send it again; or it was erased.
    RequestNotStored,
    /// The request brought its own credentials, and this client does not have the same. The
    /// same call can send it again.
    OwnCredentials,
    /// The server has stored a 5xx under its key, and answers every repeat with that.
    StoredFailure,
    /// The server knows its key from a different request.
    KeyMismatch,
    /// The server refuses repeats, while an earlier attempt may have been applied. A conditional
    /// PUT ends so when it trips on its own write.
    Refused,
    /// Someone has [paused](crate::Client::pause) it.
    Paused,
    /// Nothing limits how long it may be sent, and recovery has tried for three days.
    GaveUp,
}

impl Obstacle {
    pub(crate) fn error_kind(self) -> ErrorKind {
        match self {
            Self::Unnamed | Self::NoPrecondition | Self::NotRepeatable | Self::ContractChanged => {
                ErrorKind::NotRepeatable
            }
            Self::Expired => ErrorKind::Expired,
            Self::RequestNotStored => ErrorKind::RequestNotStored,
            Self::OwnCredentials => ErrorKind::CredentialChanged,
            Self::StoredFailure | Self::Refused => ErrorKind::NotRetryable,
            Self::KeyMismatch => ErrorKind::KeyMismatch,
            Self::Paused => ErrorKind::Paused,
            Self::GaveUp => ErrorKind::AttemptsExhausted,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unnamed => "it has no name, so the app may have redone it",
            Self::NoPrecondition => "it could overwrite a newer value",
            Self::NotRepeatable => "a repeat is not known to be harmless",
            Self::ContractChanged => "the contract for its route has changed",
            Self::Expired => "the time for sending has expired",
            Self::RequestNotStored => "its request is not stored",
            Self::OwnCredentials => "it was sent with other credentials",
            Self::StoredFailure => "the server replays a failure for its key",
            Self::KeyMismatch => "the server knows its key from a different request",
            Self::Refused => "the server refuses repeats of it",
            Self::Paused => "it is paused",
            Self::GaveUp => "recovery has tried for three days",
        })
    }
}

/// The client that would resume an operation.
pub(crate) struct Resumer {
    pub(crate) contract: Arc<Contract>,
    /// For a record that does not hold its own.
    pub(crate) attempt_timeout: Duration,
    pub(crate) secrets: HeaderMap,
}

/// How much longer `resume` would send it. Without a client, the record is judged by itself.
pub(crate) fn resumable_for(
    record: &Record,
    open: &Open,
    times: &Times,
    resumer: Option<&Resumer>,
) -> Result<Duration, Obstacle> {
    let attempt_timeout = open.attempt_timeout.or(resumer.map(|it| it.attempt_timeout));
    let repeat = Repeat {
        contract: resumer.map(|resumer| &*resumer.contract),
        attempt_timeout: attempt_timeout.unwrap_or_default(),
        valid_for: None,
    };
    let window = repeat.window(record, open, times)?;
    if open.request.as_ref().is_none_or(|stored| matches!(stored.body, StoredBody::Withheld(_))) {
        Err(Obstacle::RequestNotStored)
    } else if resumer.is_some_and(|resumer| lacks_secrets(record, open, &resumer.secrets)) {
        Err(Obstacle::OwnCredentials)
    } else {
        Ok(window)
    }
}

/// Why recovery does not send it, given how long `resume` would.
pub(crate) fn obstacle(
    record: &Record,
    open: &Open,
    times: &Times,
    window: Result<Duration, Obstacle>,
) -> Option<Obstacle> {
    // A worker would send a queued request again in any case.
    let could_overwrite = record.class != Class::Keyed
        && !open.queued
        && !open.request.as_ref().is_some_and(|stored| stored.head.has_precondition());
    let passes = open.backoff.as_ref().map_or(0, |backoff| backoff.passes);
    let tried_enough = passes >= GIVE_UP_AFTER_PASSES && times.age() >= GIVE_UP_AT_AGE;
    match (window, noted_obstacle(open)) {
        (_, Some(Obstacle::Paused)) => Some(Obstacle::Paused),
        (Err(obstacle), _) => Some(obstacle),
        _ if !record.named => Some(Obstacle::Unnamed),
        _ if could_overwrite => Some(Obstacle::NoPrecondition),
        (_, Some(noted)) => Some(noted),
        (Ok(window), None) => (window > NO_LIMIT && tried_enough).then_some(Obstacle::GaveUp),
    }
}

/// What a person or an earlier run noted on the record, for recovery and workers to obey.
pub(super) fn noted_obstacle(open: &Open) -> Option<Obstacle> {
    if open.paused {
        return Some(Obstacle::Paused);
    }
    Some(match open.stuck.as_ref()?.known() {
        Some(Stuck::StoredFailure) => Obstacle::StoredFailure,
        Some(Stuck::KeyMismatch) => Obstacle::KeyMismatch,
        Some(Stuck::Refused) | None => Obstacle::Refused,
    })
}
