//! The part of a record that exists while its outcome is unknown. Its times are ages: they count
//! from the record's first claim, by the store's clock.

use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::answer::Replay;
use super::request::StoredRequest;
use crate::Fault;
use crate::contract::KeyScheme;
use crate::types::digest::Digest;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Open {
    /// The runs that may have sent the request, or may yet. Never empty.
    pub(crate) holders: Vec<Holder>,
    /// `None` once erased.
    pub(crate) request: Option<StoredRequest>,
    pub(crate) scheme: Option<KeyScheme>,
    pub(crate) retention: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) valid_for: Option<Duration>,
    /// Where keys are bound to a credential: the only one under which the key may have been sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) bound_to: Option<Digest>,
    /// The secret headers of a call that brought others than its client's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) own_secrets: Option<Digest>,
    pub(crate) store_answer: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_heard: Option<LastHeard>,

    /// The one that the request was first sent with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) attempt_timeout: Option<Duration>,
    /// Whether the program set that timeout, so that an upload's progress does not extend it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) own_timeout: bool,
    /// `None` for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    quiet_period: Option<Duration>,
    /// When a holder last wrote. `None` if that was the latest write, whose time the store has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_worked: Option<Duration>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) backoff: Option<Passes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stuck: Option<Stuck>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) paused: bool,
    /// In format 1, which has no `Record::row`: whether a worker has claimed it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) queued: bool,
    /// Whether it was sent with its own `Authorization`, in place of the credentials callback's.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) overrides_callback: bool,
    /// Whether its only name is a key that the app may not use again.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) disposable_name: bool,
    /// Whether a holder that has left got a refusal which the server may have stored.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) spent_key: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replay: Option<Box<Replay>>,
}

impl Open {
    /// How long after its last holder has ended a request is taken to be still on its way.
    pub(crate) const DEFAULT_QUIET_PERIOD: Duration = Duration::from_secs(5 * 60);

    pub(crate) fn quiet_period(&self) -> Duration {
        self.quiet_period.unwrap_or(Self::DEFAULT_QUIET_PERIOD)
    }

    pub(crate) fn set_quiet_period(&mut self, period: Duration) {
        self.quiet_period = Some(period).filter(|&period| period != Self::DEFAULT_QUIET_PERIOD);
    }

    pub(crate) fn is_held_by(&self, id: HolderId) -> bool {
        self.holders.iter().any(|holder| holder.id == id)
    }

    /// The age by which every run that has not recorded its end will have stopped.
    pub(crate) fn running_until(&self) -> Duration {
        self.holders.iter().map(|holder| holder.until).max().unwrap_or_default()
    }
}

/// Drawn anew for each claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HolderId(u64);

impl HolderId {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }
}

/// One run's mark on a record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Holder {
    #[serde(rename = "token")]
    pub(crate) id: HolderId,
    /// The age by which this run will have stopped sending. Zero once it has ended.
    pub(crate) until: Duration,
}

impl Holder {
    pub(crate) fn new(id: HolderId, until: Duration) -> Self {
        Self { id, until }
    }
}

/// How recovery spaces its passes over one record.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Passes {
    /// How many have left it open.
    pub(crate) passes: u32,
    /// The age from which the next may take it.
    pub(crate) until: Duration,
}

/// Why repeats cannot mend it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stuck {
    StoredFailure,
    KeyMismatch,
    Refused,
    /// Another journal has sent its key, nobody knows when.
    SentElsewhere,
    /// A journal that is lost, or a record that was pruned, may have known more of it.
    Unaccounted,
}

impl Stuck {
    /// Whether a repeat could do harm, and not only be in vain.
    pub(crate) fn forbids_repeats(self) -> bool {
        matches!(self, Self::SentElsewhere | Self::Unaccounted)
    }
}

/// The end of the last attempt of the last run that left the record open.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LastHeard {
    pub(crate) status: Option<u16>,
    fault: Option<Fault>,
    /// Format 1 has the newer faults here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exact_fault: Option<Fault>,
    pub(crate) request_id: Option<String>,
}

impl LastHeard {
    pub(crate) fn of(attempt: &super::Event) -> Self {
        Self {
            status: attempt.status().map(|status| status.as_u16()),
            fault: attempt.fault(),
            exact_fault: None,
            request_id: attempt.request_id().map(String::from),
        }
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        self.exact_fault.or(self.fault)
    }
}
