//! A row of the outbox as the engine sees it. Whether it has ended is the journal's to say, so
//! nothing here rests on a lease.

mod by_hand;
mod queuing;
mod step;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::step::{Sending, Stepped};
use super::call::Call;
use crate::contract::Mode;
use crate::operation::{Fingerprint, RecordId};
use crate::types::digest::Tag;
use crate::types::runtime::Moment;

/// A queued request.
#[derive(Clone)]
pub(crate) struct Job {
    /// As its row holds it: the base URL's path may be hidden.
    pub(crate) call: Call,
    pub(crate) producer: Producer,
    pub(crate) source: Source,
    /// Of its `valid_for`, by the database's clock.
    pub(crate) valid_left: Duration,
    /// Taken before the database gave that.
    pub(crate) as_of: Moment,
    /// Whether it may have been sent without this journal's knowing.
    pub(crate) unaccounted: bool,
    /// The [`fingerprint`](Self::fingerprint) that it had before its content was erased.
    pub(crate) erased: Option<Fingerprint>,
}

/// The client that queued a job. A job from SQL or in format 1 has none of these.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Producer {
    pub(crate) base: Option<Tag>,
    pub(crate) mode: Option<Mode>,
    pub(crate) account: Option<Arc<str>>,
}

/// It decides which of its worker's default headers a job gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// It has every header that selects an account.
    Rust,
    /// From Rust, with those that its contract declared.
    Format1,
    /// It has had no client but its worker's.
    Sql,
}

impl Job {
    pub(crate) fn id(&self) -> RecordId {
        let Call { origin, scope, options, .. } = &self.call;
        let name = options.name.clone().or_else(|| options.key.clone()).unwrap_or_default();
        RecordId { origin: origin.clone(), scope: scope.clone(), name }
    }

    /// Of its row, and so the same under every contract.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.erased.unwrap_or_else(|| Fingerprint::as_queued(&self.call.request))
    }
}
