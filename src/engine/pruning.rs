//! Pruning in the background, while a client works.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use crate::journal::store::{Cursor, Prune};
use crate::journal::{SharedStore, Store};
use crate::operation::JournalError;
use crate::types::runtime::Runtime;

const INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Only a client that makes calls prunes, so that a look at an old journal changes nothing.
pub(crate) struct Pruner {
    store: Weak<dyn Store>,
    keep: Duration,
    last_started: Mutex<Option<Instant>>,
}

impl Pruner {
    pub(crate) fn new(store: &SharedStore, keep: Duration) -> Self {
        Self { store: Arc::downgrade(&store.0), keep, last_started: Mutex::new(None) }
    }

    pub(crate) fn start_if_due(&self, runtime: &impl Runtime) {
        let now = runtime.now().steady;
        let mut last = self.last_started.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_some_and(|last| now.duration_since(last) < INTERVAL) {
            return;
        }
        *last = Some(now);
        let pruning = prune(self.store.clone(), Prune { older_than: self.keep, honour_keep: true });
        runtime.spawn(async {
            if let Err(error) = pruning.await {
                tracing::warn!(%error, "could not prune the journal");
            }
        });
    }
}

async fn prune(store: Weak<dyn Store>, prune: Prune) -> Result<(), JournalError> {
    let mut next = Some(Cursor::default());
    while let Some(step) = next.and_then(|after| Some(store.upgrade()?.prune(prune, after))) {
        next = step.await?.next;
        tokio::task::yield_now().await;
    }
    Ok(())
}
