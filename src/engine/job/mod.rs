//! A row of the outbox as the engine sees it. Whether it has ended is the journal's to say, so
//! nothing here rests on a lease.

mod by_hand;
mod queuing;
mod result;
mod step;

use std::time::Duration;

pub(crate) use self::result::Stepped;
pub(crate) use self::step::Sending;
use super::call::Call;
pub(crate) use crate::operation::identity::Producer;
use crate::operation::identity::Source;
use crate::operation::{Fingerprint, RecordId};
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
