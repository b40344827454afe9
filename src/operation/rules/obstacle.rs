//! Why an open record is left for a decision.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::credentials::{Secrets, lacks_secrets};
use super::repeat::Repeat;
use crate::operation::identity::{Caller, Foreign};
use crate::operation::{Generation, Open, Record, Snapshot, StoredBody, Stuck, Times};
use crate::types::base::Base;
use crate::{Class, Contract, Error, ErrorKind};

/// Recovery gives up on a record that no limit ends once both of these are reached.
const GIVE_UP_AFTER_PASSES: u32 = 24;
const GIVE_UP_AT_AGE: Duration = Duration::from_secs(3 * 24 * 60 * 60);
/// A limit that is further off than this is as good as none.
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Why neither [`recover`](crate::Client::recover) nor a worker sends an operation.
///
/// `Display` says it in a few words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// It has no name, or only a key that was made for one call, so the app may have done it again
    /// under another key. If you know that it has not, [`resume`](crate::Client::resume) it by its key.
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
    /// It was made in another [mode](crate::Mode), or with another secret that is not known to be
    /// the same [account](crate::ClientBuilder::account)'s.
    OtherAccount,
    /// It was made by a client with another base URL.
    OtherBase,
    /// The server knew its key before this journal had sent it. See
    /// [`ErrorKind::SentElsewhere`].
    SentElsewhere,
    /// Its row is older than what the journal remembers, and may have been sent.
    Unaccounted,
    /// Its row's name is in use for a different request.
    Mismatch,
    /// Its row cannot be sent under today's contract.
    Invalid,
}

impl Obstacle {
    pub(super) fn error_kind(self) -> ErrorKind {
        match self {
            Self::Unnamed | Self::NoPrecondition | Self::NotRepeatable | Self::ContractChanged => {
                ErrorKind::NotRepeatable
            }
            Self::Expired => ErrorKind::Expired,
            Self::RequestNotStored => ErrorKind::RequestNotStored,
            Self::OwnCredentials | Self::OtherAccount => ErrorKind::CredentialChanged,
            Self::OtherBase => ErrorKind::RequestNotStored,
            Self::SentElsewhere => ErrorKind::SentElsewhere,
            Self::Unaccounted => ErrorKind::TooOld,
            Self::Mismatch => ErrorKind::Mismatch,
            Self::Invalid => ErrorKind::InvalidRequest,
            Self::StoredFailure | Self::Refused => ErrorKind::NotRetryable,
            Self::KeyMismatch => ErrorKind::KeyMismatch,
            Self::Paused => ErrorKind::Paused,
            Self::GaveUp => ErrorKind::AttemptsExhausted,
        }
    }

    /// Gives the error this obstacle's kind, and its words where they say more.
    pub(crate) fn explain(self, error: Error) -> Error {
        use Obstacle::*;
        let error = error.with_kind(self.error_kind());
        match self {
            Unnamed | NoPrecondition | ContractChanged | OtherBase | OwnCredentials
            | StoredFailure | Refused | GaveUp => error.with_detail(self),
            _ => error,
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
            Self::OtherAccount => "it belongs to another account, or another secret",
            Self::OtherBase => "it belongs to a client with another base URL",
            Self::SentElsewhere => "another journal has sent its key",
            Self::Unaccounted => "it may have been sent before the journal's memory begins",
            Self::Mismatch => "its name is in use for a different request",
            Self::Invalid => "it cannot be sent under today's contract",
        })
    }
}

/// The client that would resume an operation.
pub(crate) struct Resumer {
    pub(crate) caller: Caller,
    pub(crate) contract: Arc<Contract>,
    pub(crate) base: Arc<Base>,
    /// For a record that does not hold its own.
    pub(crate) attempt_timeout: Duration,
    pub(crate) secrets: HeaderMap,
    pub(crate) unowned: Unowned,
}

/// The open records that recovery last found not to be its client's. A credentials callback shows
/// that only to a run, and the record is left unchanged for its own client.
#[derive(Clone, Default)]
pub(crate) struct Unowned(Arc<Mutex<HashSet<Generation>>>);

impl Unowned {
    pub(crate) fn set(&self, record: &Record, is_unowned: bool) {
        let (mut all, one) = (self.lock(), record.revision.generation);
        _ = if is_unowned { all.insert(one) } else { all.remove(&one) };
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<Generation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How much longer `resume` would send it. Without a client, the record is judged by itself.
pub(crate) fn resumable_for(
    record: &Record,
    open: &Open,
    times: &Times,
    resumer: Option<&Resumer>,
) -> Result<Duration, Obstacle> {
    let head =
        open.request.as_ref().ok_or(Obstacle::RequestNotStored).and_then(|stored| match resumer {
            Some(resumer) => stored.head_under(&resumer.base).ok_or(Obstacle::OtherBase),
            None => Ok(Arc::clone(&stored.head)),
        });
    let lacks_secrets = resumer.is_some_and(|resumer| {
        lacks_secrets(record, open, Secrets { headers: &resumer.secrets, query: &[] })
    });
    let is_foreign = resumer.is_some_and(|resumer| match resumer.caller.owns(record) {
        Err(Foreign::ModeUnknown) => resumer.unowned.lock().contains(&record.revision.generation),
        owns => owns.is_err(),
    });
    if is_foreign && head.as_ref().err() != Some(&Obstacle::OtherBase) {
        return Err(if lacks_secrets { Obstacle::OwnCredentials } else { Obstacle::OtherAccount });
    }
    noted_obstacle(open, false).map_or(Ok(()), Err)?;

    let attempt_timeout = open.attempt_timeout.or(resumer.map(|it| it.attempt_timeout));
    let repeat = Repeat {
        contract: resumer.map(|resumer| &*resumer.contract),
        attempt_timeout: attempt_timeout.unwrap_or_default(),
        valid_for: None,
    };
    let window = repeat.window(record, open, times, head.as_deref().map_err(|it| *it))?;
    if open.request.as_ref().is_none_or(|stored| matches!(stored.body, StoredBody::Withheld(_))) {
        Err(Obstacle::RequestNotStored)
    } else if lacks_secrets {
        Err(Obstacle::OwnCredentials)
    } else {
        Ok(window)
    }
}

/// How much longer a worker may send the open record of its own row, whose path this is.
pub(crate) fn sendable_for(
    (found, open): (&Snapshot, &Open),
    path: &str,
    contract: &Contract,
    attempt_timeout: Duration,
) -> Result<Duration, Obstacle> {
    noted_obstacle(open, true).map_or(Ok(()), Err)?;
    let head = open.request.as_ref().map(|stored| stored.head_at(path));
    let repeat = Repeat { contract: Some(contract), attempt_timeout, valid_for: None };
    repeat.window(
        found.record(),
        open,
        &found.times,
        head.as_deref().ok_or(Obstacle::RequestNotStored),
    )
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
        && !record.is_queued()
        && !open.request.as_ref().is_some_and(|stored| stored.head.has_precondition());
    let passes = open.backoff.as_ref().map_or(0, |backoff| backoff.passes);
    let tried_enough = passes >= GIVE_UP_AFTER_PASSES && times.age() >= GIVE_UP_AT_AGE;
    match (window, noted_obstacle(open, true)) {
        (_, Some(Obstacle::Paused)) => Some(Obstacle::Paused),
        (Err(obstacle), _) => Some(obstacle),
        _ if !record.named || open.disposable_name => Some(Obstacle::Unnamed),
        _ if could_overwrite => Some(Obstacle::NoPrecondition),
        (_, Some(noted)) => Some(noted),
        (Ok(window), None) => (window > NO_LIMIT && tried_enough).then_some(Obstacle::GaveUp),
    }
}

/// What a person or an earlier run noted on the record. Someone who is waiting for a call is
/// stopped only where a repeat could do harm.
pub(super) fn noted_obstacle(open: &Open, is_unattended: bool) -> Option<Obstacle> {
    if open.paused && is_unattended {
        return Some(Obstacle::Paused);
    }
    Some(match open.stuck.filter(|stuck| is_unattended || stuck.forbids_repeats())? {
        Stuck::StoredFailure => Obstacle::StoredFailure,
        Stuck::KeyMismatch => Obstacle::KeyMismatch,
        Stuck::Refused => Obstacle::Refused,
        Stuck::SentElsewhere => Obstacle::SentElsewhere,
        Stuck::Unaccounted => Obstacle::Unaccounted,
    })
}
