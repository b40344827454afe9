//! What the parts of a running worker share, and how they stop.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::Worker;
use super::feed::{Feed, Until};
use super::holdings::Holdings;
use super::outage::Outage;
use super::recorder::Recorder;
use super::schedule::jittered;
use crate::crypto::Keys;
use crate::outbox::table::{Lane, Lease, Table, TableFuture};
use crate::{JournalError, JournalErrorKind};

/// A connection can die without a word.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that has stopped tries to write what is left.
const LAST_WRITES: Duration = Duration::from_secs(10);

pub(super) struct Run {
    pub(super) worker: Worker,
    pub(super) keys: Keys,
    pub(super) lane: Lane,
    pub(super) lease: Lease,
    pub(super) slots: Semaphore,
    pub(super) outage: Outage,
    pub(super) holdings: watch::Sender<Holdings>,
    /// When rows that we put back fall due, if that is before the next poll. It changes after
    /// every write, since a handler may have queued the next step.
    pub(super) due_soon: watch::Sender<BTreeSet<Instant>>,
    stopping: watch::Sender<bool>,
    failure: OnceLock<JournalError>,
}

impl Run {
    pub(super) fn new(worker: Worker) -> Result<Arc<Self>, JournalError> {
        let own = worker.client.own_durable()?;
        Ok(Arc::new(Self {
            keys: own.keys(),
            lane: Lane { origin: own.origin, scope: (!worker.all_scopes).then_some(own.scope) },
            lease: Lease::new(worker.lease),
            slots: Semaphore::new(worker.concurrency),
            outage: Outage::new(&worker.schedule),
            holdings: watch::Sender::default(),
            due_soon: watch::Sender::default(),
            stopping: watch::Sender::default(),
            failure: OnceLock::new(),
            worker,
        }))
    }

    pub(super) async fn work(
        self: Arc<Self>,
        until: Until,
        shutdown: impl Future,
    ) -> Result<(), JournalError> {
        let (reports, inbox) = mpsc::unbounded_channel();
        let mut recorder = Recorder::new(&self, inbox);
        let mut turns = JoinSet::new();
        let finished = async {
            Feed::new(&self, &mut turns, reports).run(until).await;
            while turns.join_next().await.is_some() {}
        };
        let out_of_grace = async {
            tokio::select! {
                _ = shutdown => {}
                () = self.worker.client.engine().lifecycle.stopping() => {}
                () = self.stopping() => {}
            }
            self.stop();
            sleep(self.worker.grace).await;
        };
        tokio::select! {
            // So that a worker that is told to stop before it starts takes no row.
            biased;
            () = out_of_grace => {}
            () = finished => {}
            never = recorder.run() => match never {},
        }
        turns.shutdown().await;
        if timeout(LAST_WRITES, recorder.finish()).await.is_err() {
            tracing::warn!("a worker could not give its rows back; their leases will run out");
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn table(&self) -> &dyn Table {
        &*self.worker.outbox.table
    }

    fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(super) async fn stopping(&self) {
        if self.stopping.subscribe().wait_for(|&stopping| stopping).await.is_err() {
            pending().await
        }
    }

    /// `None` once the worker is stopping.
    pub(super) async fn unless_stopping<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopping() => None,
            output = future => Some(output),
        }
    }

    /// `None` if it failed. A failure that waiting cannot mend stops the worker.
    pub(super) async fn attempt<T>(&self, statement: TableFuture<'_, T>) -> Option<T> {
        let silent = || Err(JournalError::unavailable("the outbox's database does not answer"));
        match timeout(STATEMENT_TIMEOUT, statement).await.unwrap_or_else(|_| silent()) {
            Ok(output) => return Some(output),
            Err(error) if error.kind() == JournalErrorKind::Unavailable => {
                tracing::warn!(%error, "a worker is waiting for its database");
            }
            Err(error) => {
                self.failure.get_or_init(|| error);
                self.stop();
            }
        }
        None
    }
}

/// The growing pauses between tries at a database that is away.
#[derive(Default)]
pub(super) struct Patience(Duration);

impl Patience {
    pub(super) async fn wait(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(50), Duration::from_secs(2));
        sleep(jittered(self.0)).await;
    }
}
