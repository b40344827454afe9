//! What the parts of a running worker share, and how they stop.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::{AbortHandle, AbortRegistration, Abortable};
use tokio::sync::{Notify, watch};

use super::Settings;
use super::breakers::Breakers;
use super::feed::{Feed, Until};
use super::job::{self, Report};
use super::recorder::Recorder;
use super::scheduler::{Scheduler, Started};
use crate::admin::rows::Stores;
use crate::engine::Engine;
use crate::operation::{JournalError, JournalErrorKind};
use crate::outbox::Outbox;
use crate::outbox::audience::Takes;
use crate::outbox::table::{Binding, Change, Lease, RowId, Table, TableFuture};
use crate::retry::Backoff;
use crate::transport::Transport;
use crate::types::runtime::Runtime;

/// A connection can die without a word.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a worker that has stopped tries to write what is left.
const LAST_WRITES: Duration = Duration::from_secs(10);
const WHILE_DATABASE_IS_AWAY: Backoff =
    Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
const LEAST_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct RunningWorker<T, R> {
    pub(super) engine: Arc<Engine<T, R>>,
    pub(super) stores: Stores,
    pub(super) settings: Settings,
    pub(super) takes: Takes,
    pub(super) binding: Binding,
    pub(super) lease: Lease,
    /// There may be room for rows, or news of some.
    pub(super) feed: Notify,
    /// There is something to write.
    pub(super) recorder: Notify,
    state: Mutex<State>,
    stopping: watch::Sender<bool>,
    failure: OnceLock<JournalError>,
}

pub(super) struct State {
    pub(super) scheduler: Scheduler,
    tasks: BTreeMap<RowId, AbortHandle>,
    pub(super) reports: Vec<Report>,
    /// How many more the recorder has taken, and not yet written.
    pub(super) being_written: usize,
    /// How many of those it has set aside.
    pub(super) suspects: usize,
    pub(super) to_expedite: Vec<RowId>,
    /// Rows have been written since the last poll, and a handler may have queued others.
    pub(super) may_have_news: bool,
    /// Some row is known to have become ready.
    pub(super) has_news: bool,
    /// Some row has been removed or blanked since the last scrub.
    pub(super) has_dropped_content: bool,
}

impl State {
    pub(super) fn unrecorded(&self) -> usize {
        self.reports.len()
            + self.scheduler.released.len()
            + self.being_written
            + self.to_expedite.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.scheduler.held().len() == 0 && self.unrecorded() == 0
    }
}

impl<T: Transport, R: Runtime> RunningWorker<T, R> {
    pub(super) fn new(
        engine: Arc<Engine<T, R>>,
        stores: Stores,
        takes: Takes,
        settings: Settings,
    ) -> Arc<Self> {
        let breakers = Breakers::new(settings.schedule.between_probes());
        let patience = (settings.poll_every / 2).max(LEAST_PATIENCE);
        let state = State {
            scheduler: Scheduler::new(settings.concurrency, patience, breakers),
            tasks: BTreeMap::new(),
            reports: Vec::new(),
            being_written: 0,
            suspects: 0,
            to_expedite: Vec::new(),
            may_have_news: false,
            has_news: true,
            has_dropped_content: false,
        };
        Arc::new(Self {
            binding: stores.binding(&takes.origin),
            lease: Lease::new(settings.lease),
            engine,
            stores,
            settings,
            takes,
            feed: Notify::new(),
            recorder: Notify::new(),
            state: Mutex::new(state),
            stopping: watch::Sender::default(),
            failure: OnceLock::new(),
        })
    }

    pub(super) async fn work(
        self: Arc<Self>,
        until: Until,
        shutdown: impl Future,
    ) -> Result<(), JournalError> {
        let tasks = AbortTasks(&self);
        let mut recorder = Recorder::new(&self);
        let finished = async {
            Feed::new(&self).run(until).await;
            self.tasks_ended().await;
        };
        let out_of_grace = async {
            tokio::select! {
                biased;
                _ = shutdown => {}
                () = self.engine.lifecycle.stopping() => {}
                () = self.stopping() => {}
            }
            self.stop();
            self.engine.runtime.sleep(self.settings.grace).await;
        };
        tokio::select! {
            // So that a worker that is told to stop before it starts takes no row.
            biased;
            () = out_of_grace => {}
            () = finished => {}
            never = recorder.run() => match never {},
        }
        drop(tasks);
        let last_writes = async {
            self.tasks_ended().await;
            recorder.finish().await;
        };
        if self.engine.runtime.within(LAST_WRITES, last_writes).await.is_none() {
            tracing::warn!("a worker could not give its rows back; their leases will run out");
        }
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn outbox(&self) -> &Outbox {
        &self.stores.outbox
    }

    pub(super) fn table(&self) -> &dyn Table {
        &*self.outbox().table
    }

    pub(super) fn now(&self) -> Instant {
        self.engine.runtime.now().steady
    }

    /// Gives each row that may run now a task.
    pub(super) fn start_tasks(self: &Arc<Self>) {
        let (now, mut tasks) = (self.now(), Vec::new());
        let mut state = self.state();
        if self.is_stopping() {
            state.scheduler.release_all();
        }
        while let Some(started) = state.scheduler.start(now) {
            let (handle, registration) = AbortHandle::new_pair();
            state.tasks.insert(started.ticket.row.id, handle);
            tasks.push((started, registration));
        }
        if state.unrecorded() > 0 {
            self.recorder.notify_one();
        }
        drop(state);
        for (started, registration) in tasks {
            self.engine.runtime.spawn(Task::new(self, &started).run(started, registration));
        }
    }

    /// The feed has ended by then, so its signal is free.
    async fn tasks_ended(&self) {
        while !self.state().tasks.is_empty() {
            self.feed.notified().await;
        }
    }

    fn stop(&self) {
        self.stopping.send_replace(true);
        self.state().scheduler.release_all();
        self.recorder.notify_one();
    }

    pub(super) fn fail(&self, error: JournalError) {
        self.failure.get_or_init(|| error);
        self.stop();
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub(super) fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    async fn stopping(&self) {
        // The sender is ours, so this cannot fail.
        _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }

    /// `None` once the worker is stopping.
    pub(super) async fn unless_stopping<O>(&self, future: impl Future<Output = O>) -> Option<O> {
        tokio::select! {
            biased;
            () = self.stopping() => None,
            output = future => Some(output),
        }
    }

    /// Waits for `signal`, but no longer than until `limit`.
    pub(super) async fn wait(&self, limit: Instant, signal: impl Future<Output = ()> + Send) {
        self.engine.runtime.within(limit.saturating_duration_since(self.now()), pin!(signal)).await;
    }

    /// `None` if it failed. A failure that waiting cannot mend stops the worker.
    pub(super) async fn attempt<O>(&self, statement: TableFuture<'_, O>) -> Option<O> {
        let silent = || Err(JournalError::unavailable("the outbox's database does not answer"));
        match self.engine.runtime.within(STATEMENT_TIMEOUT, statement).await.unwrap_or_else(silent)
        {
            Ok(output) => return Some(output),
            Err(error) if error.kind() == JournalErrorKind::Unavailable => {
                tracing::warn!(%error, "a worker is waiting for its database");
            }
            Err(error) => self.fail(error),
        }
        None
    }

    /// Waits after one more of the database's `failures` in a row.
    pub(super) async fn back_off(&self, failures: &mut u32) {
        let runtime = &self.engine.runtime;
        let wait = WHILE_DATABASE_IS_AWAY.wait(*failures, |ceiling| runtime.jitter(ceiling));
        *failures += 1;
        runtime.sleep(wait).await;
    }
}

/// So that no task outlives its worker, however that ends.
struct AbortTasks<'a, T: Transport, R: Runtime>(&'a RunningWorker<T, R>);

impl<T: Transport, R: Runtime> Drop for AbortTasks<'_, T, R> {
    fn drop(&mut self) {
        self.0.stop();
        let tasks: Vec<_> = self.0.state().tasks.values().cloned().collect();
        tasks.iter().for_each(AbortHandle::abort);
    }
}

/// A row's place. However its task ends, the place is freed and the row is reported.
struct Task<T: Transport, R: Runtime> {
    run: Arc<RunningWorker<T, R>>,
    report: Option<Report>,
}

impl<T: Transport, R: Runtime> Task<T, R> {
    fn new(run: &Arc<RunningWorker<T, R>>, started: &Started) -> Self {
        let if_cut_off = started.ticket.update(Change::Release { audience: None });
        Self { run: Arc::clone(run), report: Some(if_cut_off.into()) }
    }

    async fn run(mut self, started: Started, abort: AbortRegistration) {
        // Boxed here, since spawning would copy so large a future several times.
        let work = Box::pin(job::work(&self.run, started));
        if let Ok(report) = Abortable::new(work, abort).await {
            self.report = Some(report);
        }
    }
}

impl<T: Transport, R: Runtime> Drop for Task<T, R> {
    fn drop(&mut self) {
        let Some(report) = self.report.take() else { return };
        let mut state = self.run.state();
        state.tasks.remove(&report.update.id);
        state.scheduler.finish(report.update.id);
        state.reports.push(report);
        drop(state);
        self.run.start_tasks();
        self.run.feed.notify_one();
    }
}
