//! Shutting down: telling runs to stop, and knowing when they have.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use futures_util::future::{Either, select};
use tokio::sync::Notify;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nothing new is sent. Attempts under way may end.
    Stopping = 1,
    /// The grace is over, and they are cut off.
    Stopped = 2,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// Zero while the client runs.
    phase: AtomicU8,
    busy: AtomicUsize,
    changed: Notify,
}

/// Work that a shutdown waits for.
pub(crate) struct Busy(Arc<Lifecycle>);

impl Lifecycle {
    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, SeqCst);
        self.changed.notify_waiters();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.phase.load(SeqCst) > 0
    }

    /// Ends once a shutdown has begun.
    pub(crate) async fn stopping(&self) {
        self.until(|| self.is_stopping()).await;
    }

    /// The future's output, or `None` if `phase` comes first. It is pinned, so that it is not copied.
    pub(super) async fn before<F: Future>(
        &self,
        phase: Phase,
        future: Pin<&mut F>,
    ) -> Option<F::Output> {
        let reached = self.until(|| self.phase.load(SeqCst) >= phase as u8);
        match select(future, pin!(reached)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// For a run. One that begins during a shutdown sends nothing, and is not waited for.
    pub(crate) fn busy(self: &Arc<Self>) -> Option<Busy> {
        // Counted first, so that either the shutdown sees it or it sees the shutdown.
        Some(self.busy_regardless()).filter(|_| !self.is_stopping())
    }

    pub(super) fn busy_regardless(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, SeqCst);
        Busy(Arc::clone(self))
    }

    pub(super) async fn idle(&self) {
        self.until(|| self.busy.load(SeqCst) == 0).await;
    }

    async fn until(&self, holds: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds() {
                return;
            }
            changed.await;
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.0.busy.fetch_sub(1, SeqCst) == 1 && self.0.is_stopping() {
            self.0.changed.notify_waiters();
        }
    }
}
