//! One name's record, as one run sees it. Every access has a time limit.

use std::pin::pin;
use std::time::Duration;

use crate::journal::{Durability, SharedStore};
use crate::operation::{JournalError, Record, RecordId, Snapshot, Step};
use crate::types::runtime::Runtime;

/// A write that ends a run gets the first even past the deadline, and never more than the second:
/// by then the caller would rather have its answer.
const LEAST_GRACE: Duration = Duration::from_secs(2);
pub(super) const MOST_GRACE: Duration = Duration::from_secs(15);

pub(super) fn grace(time_left: Duration) -> Duration {
    time_left.clamp(LEAST_GRACE, MOST_GRACE)
}

pub(super) struct Handle<'a, R> {
    pub(super) runtime: &'a R,
    pub(super) store: &'a SharedStore,
    pub(super) id: &'a RecordId,
    /// What was last seen there, which by now may be out of date.
    pub(super) seen: Option<Snapshot>,
}

impl<'a, R: Runtime> Handle<'a, R> {
    pub(super) fn new(runtime: &'a R, store: &'a SharedStore, id: &'a RecordId) -> Self {
        Self { runtime, store, id, seen: None }
    }

    pub(super) fn record(&self) -> Option<&Record> {
        self.seen.as_ref().map(Snapshot::record)
    }

    pub(super) async fn read(&mut self, limit: Duration) -> Result<(), JournalError> {
        let read = self.runtime.within(limit, self.store.0.read(self.id)).await;
        self.seen = read.unwrap_or_else(|| Err(JournalError::unavailable(TOO_SLOW)))?;
        Ok(())
    }

    /// Applies a rule, with `seen` as the guess.
    pub(super) async fn apply<T: Send>(
        &mut self,
        limit: Duration,
        durability: Durability,
        rule: impl Fn(Option<&Snapshot>) -> Step<T> + Send + Sync,
    ) -> Result<T, JournalError> {
        let applied = pin!(self.store.apply(self.id, &mut self.seen, durability, rule));
        self.runtime.within(limit, applied).await.unwrap_or_else(|| Err(write_too_slow()))
    }

    pub(super) async fn facts(&self, limit: Duration) -> Result<Vec<String>, JournalError> {
        let facts = self.runtime.within(limit, self.store.0.facts()).await;
        facts.unwrap_or_else(|| Err(JournalError::unavailable(TOO_SLOW)))
    }
}

const TOO_SLOW: &str = "it did not answer in time";

pub(super) fn write_too_slow() -> JournalError {
    JournalError::unacknowledged(TOO_SLOW)
}
