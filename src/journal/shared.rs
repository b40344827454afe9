//! The one way in which a rule is applied to a store.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;

use super::store::{Durability, Store, Swap, Swapped};
use crate::operation::rules::Refusal;
use crate::operation::{JournalError, RecordId, Snapshot, Step};

/// Public only so that the sealed trait can name it.
#[derive(Clone)]
pub struct SharedStore(pub(crate) Arc<dyn Store>, Arc<Contended>);

impl fmt::Debug for SharedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Journal")
    }
}

impl SharedStore {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self(store, Arc::default())
    }

    /// Applies `rule` to a record atomically. `seen` is a guess at the record, which saves a
    /// read: if it is wrong the swap is lost, and the rule runs again on the truth. So the rule
    /// may `Leave` a guess only for a reason that no other run can change. Afterwards `seen` is
    /// the record as it was left.
    pub(crate) async fn apply<T>(
        &self,
        id: &RecordId,
        seen: &mut Option<Snapshot>,
        durability: Durability,
        rule: impl Fn(Option<&Snapshot>) -> Step<T>,
    ) -> Result<T, JournalError> {
        let (mut guard, mut has_lost) = (None::<Guard>, false);
        loop {
            let (new, conclusion) = match rule(seen.as_ref()) {
                Step::Leave(conclusion) => return Ok(conclusion),
                Step::Write(entry, conclusion) => (Some(entry), conclusion),
                Step::Delete(conclusion) => (None, conclusion),
            };
            if has_lost && guard.is_none() {
                let latest = guard.insert(Box::pin(self.1.lock(id)).await);
                if let Some(latest) = latest.as_ref().filter(|it| it.is_later_than(seen.as_ref())) {
                    *seen = Some(latest.clone());
                    continue;
                }
            }
            let expected = seen.as_ref().map(|found| found.record().revision);
            let swapped = self.0.swap(Swap { id: id.clone(), expected, new, durability }).await?;
            has_lost = matches!(swapped, Swapped::Lost(_));
            let (Swapped::Lost(current) | Swapped::Done(current)) = swapped;
            *seen = current;
            if let Some(latest) = &mut guard {
                latest.clone_from(seen);
            }
            if !has_lost {
                return Ok(conclusion);
            }
        }
    }

    /// Applies a rule that may refuse.
    pub(crate) async fn change<T>(
        &self,
        id: &RecordId,
        rule: impl Fn(Option<&Snapshot>) -> Step<Result<T, Refusal>>,
    ) -> Result<T, JournalError> {
        let changed = self.read_and_apply(id, rule).await?;
        changed.map_err(|(kind, why)| JournalError::about(id, kind, why))
    }

    /// Reads a record and applies `rule` to it, durably.
    pub(crate) async fn read_and_apply<T>(
        &self,
        id: &RecordId,
        rule: impl Fn(Option<&Snapshot>) -> Step<T>,
    ) -> Result<T, JournalError> {
        self.apply(id, &mut self.0.read(id).await?, Durability::Synced, rule).await
    }
}

/// The names on which a swap has been lost. Their writers queue up, and each hands the next the
/// record as it left it: all racing, n of them would need n² swaps. Safety does not rest on this.
#[derive(Default)]
struct Contended(Mutex<HashMap<RecordId, Weak<Latest>>>);

type Latest = tokio::sync::Mutex<Option<Snapshot>>;
type Guard = OwnedMutexGuard<Option<Snapshot>>;

impl Contended {
    async fn lock(&self, id: &RecordId) -> Guard {
        let latest = {
            let mut names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if names.len() == names.capacity() {
                names.retain(|_, latest| latest.strong_count() > 0);
            }
            let weak = names.entry(id.clone()).or_default();
            let latest: Arc<Latest> = weak.upgrade().unwrap_or_default();
            *weak = Arc::downgrade(&latest);
            latest
        };
        latest.lock_owned().await
    }
}

impl Snapshot {
    fn is_later_than(&self, other: Option<&Self>) -> bool {
        let own = self.record().revision;
        let other = other.map(|other| other.record().revision);
        other.is_some_and(|other| own.generation == other.generation && own.count > other.count)
    }
}
