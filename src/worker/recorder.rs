//! Writing what became of each row, many in a transaction, and renewing the leases.
//!
//! One transaction runs at a time, since two over the same rows could deadlock.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use super::job::Report;
use super::run::RunningWorker;
use crate::outbox::presence::{HEARTBEAT, Presence};
use crate::outbox::table::{Change, Edit, Refused, Update};
use crate::transport::Transport;
use crate::types::runtime::Runtime;

/// How long a report waits for others to share its transaction.
const LINGER: Duration = Duration::from_millis(20);
const MAX_ROWS_AT_ONCE: usize = 1000;
const MAX_RECEIPT_BYTES: usize = 4 << 20;
/// How soon a heartbeat follows another, if there is something new to say or to clear.
const EARLY_HEARTBEAT: Duration = Duration::from_secs(1);

/// A report stays here until it is written, so `run` may be dropped at any moment.
pub(super) struct Recorder<'a, T, R> {
    run: &'a RunningWorker<T, R>,
    reports: VecDeque<Report>,
    /// Of batches that were refused. They go one at a time, with a batch of others between any two.
    suspects: VecDeque<Report>,
    renew_at: Instant,
    /// The next heartbeat is due at the first of these, or at the second if it has news.
    heartbeats: [Instant; 2],
    has_more_to_clear: bool,
}

impl<'a, T: Transport, R: Runtime> Recorder<'a, T, R> {
    pub(super) fn new(run: &'a RunningWorker<T, R>) -> Self {
        Self {
            run,
            reports: VecDeque::new(),
            suspects: VecDeque::new(),
            renew_at: run.now() + run.lease.length / 3,
            heartbeats: [run.now(); 2],
            has_more_to_clear: false,
        }
    }

    pub(super) async fn run(&mut self) -> Infallible {
        let mut failures = 0;
        loop {
            self.gather().await;
            let mut done = [self.write().await, self.renew().await, Some(())];
            if self.heartbeat_at() <= self.run.now() {
                done[2] = self.heartbeat(false).await;
            }
            if done.contains(&None) { self.run.back_off(&mut failures).await } else { failures = 0 }
        }
    }

    /// Once no task is running: writes what is left.
    pub(super) async fn finish(&mut self) {
        let mut failures = 0;
        while self.run.state().unrecorded() > 0 {
            match self.write().await {
                None if self.run.has_failed() => return,
                None => self.run.back_off(&mut failures).await,
                Some(()) => {}
            }
        }
        if !self.run.has_failed() {
            self.heartbeat(true).await;
        }
    }

    /// Waits for a report, and then briefly for more, while there are rows to give any.
    async fn gather(&mut self) {
        let (run, mut until) = (self.run, self.renew_at);
        loop {
            until = until.min(self.heartbeat_at());
            let (ready, is_awaited) = {
                let state = run.state();
                let hands_on_key =
                    |it: &Report| matches!(it.update.change, Change::Remove { has_key: true });
                // With places to spare, the next row under a key should not wait for this.
                let is_slack = state.scheduler.held().len() < run.settings.concurrency / 2;
                let is_last = state.scheduler.held().len() == 0;
                (
                    state.unrecorded(),
                    is_last || (is_slack && state.reports.iter().any(hands_on_key)),
                )
            };
            if ready > 0 {
                until = until.min(run.now() + LINGER);
            }
            if run.now() >= until
                || ready >= run.settings.concurrency
                || (ready > 0 && is_awaited)
                || !self.suspects.is_empty()
            {
                return;
            }
            run.wait(until, run.recorder.notified()).await;
        }
    }

    /// Writes one batch, and one suspect. `None` if the database failed.
    async fn write(&mut self) -> Option<()> {
        let run = self.run;
        let to_expedite = {
            let state = &mut *run.state();
            self.reports.extend(state.reports.drain(..));
            self.reports.extend(state.scheduler.released.drain(..).map(Report::from));
            state.being_written = self.reports.len() + self.suspects.len();
            state.to_expedite.clone()
        };
        let batch = self.batch();
        if !batch.is_empty() {
            match run.attempt(run.table().update(&batch, run.lease.token)).await? {
                Ok(()) => {
                    self.reports.drain(..batch.len());
                    self.written(&batch);
                }
                Err(Refused(why)) if batch.len() == 1 => self.reports[0].refused(run, &why),
                Err(_) => self.suspect(batch.len()),
            }
        }
        self.write_suspect().await?;
        if !to_expedite.is_empty() {
            let count = to_expedite.len();
            run.attempt(run.table().edit(Edit::Expedite(to_expedite))).await?;
            let mut state = run.state();
            state.to_expedite.drain(..count);
            state.has_news = true;
            run.feed.notify_one();
        }
        Some(())
    }

    fn batch(&self) -> Vec<Update> {
        let mut bytes = 0;
        let fits = |it: &&Update| {
            let before = bytes;
            bytes += it.receipt.as_ref().map_or(0, |receipt| receipt.text.len());
            before < MAX_RECEIPT_BYTES
        };
        self.reports
            .iter()
            .map(|it| &it.update)
            .take(MAX_ROWS_AT_ONCE)
            .take_while(fits)
            .cloned()
            .collect()
    }

    /// Sets aside those of the first reports that have a receipt.
    fn suspect(&mut self, count: usize) {
        let (suspects, others): (Vec<_>, Vec<_>) =
            self.reports.drain(..count).partition(|it| it.update.receipt.is_some());
        self.suspects.extend(suspects);
        self.reports.extend(others);
        self.run.state().suspects = self.suspects.len();
        self.run.feed.notify_one();
    }

    async fn write_suspect(&mut self) -> Option<()> {
        let Some(suspect) = self.suspects.front() else { return Some(()) };
        let (run, batch) = (self.run, [suspect.update.clone()]);
        let written = run.attempt(run.table().update(&batch, run.lease.token)).await?;
        let mut suspect = self.suspects.pop_front()?;
        run.state().suspects = self.suspects.len();
        match written {
            Ok(()) => self.written(&batch),
            Err(Refused(why)) => {
                // The rest of its scope are the likeliest to hang as well.
                self.suspects.make_contiguous().sort_by_key(|it| it.scope() == suspect.scope());
                suspect.refused(run, &why);
                self.reports.push_back(suspect);
            }
        }
        Some(())
    }

    fn written(&self, batch: &[Update]) {
        let mut state = self.run.state();
        state.has_dropped_content |=
            batch.iter().any(|it| matches!(it.change, Change::Remove { .. }));
        state.being_written = self.reports.len() + self.suspects.len();
        state.may_have_news = true;
        state.has_news |=
            batch.iter().any(|it| matches!(it.change, Change::Remove { has_key: true }));
        self.run.feed.notify_one();
    }

    async fn renew(&mut self) -> Option<()> {
        let (run, now) = (self.run, self.run.now());
        if now < self.renew_at {
            return Some(());
        }
        let unwritten = self.reports.iter().chain(&self.suspects).map(|it| it.update.id);
        let rows: Vec<_> = run.state().scheduler.held().chain(unwritten).collect();
        if !rows.is_empty() {
            run.attempt(run.table().renew(&rows, run.lease)).await?;
        }
        self.renew_at = now + run.lease.length / 3;
        Some(())
    }

    fn heartbeat_at(&self) -> Instant {
        let is_early = self.has_more_to_clear || self.run.state().scheduler.breakers.changed;
        self.heartbeats[usize::from(is_early)]
    }

    async fn heartbeat(&mut self, stopped: bool) -> Option<()> {
        let (run, now) = (self.run, self.run.now());
        self.heartbeats = [now + HEARTBEAT, now + EARLY_HEARTBEAT];
        let tripped = run.state().scheduler.breakers.tripped(now);
        let keys = run.stores.keys();
        let breakers = tripped.into_iter().map(|it| it.sealed(&keys, &run.takes.origin)).collect();
        let presence =
            Presence { token: run.lease.token, takes: run.takes.clone(), breakers, stopped };
        self.has_more_to_clear =
            run.attempt(run.table().heartbeat(&run.binding, &presence)).await?;
        if std::mem::take(&mut run.state().has_dropped_content) {
            run.attempt(run.table().scrub()).await?;
        }
        Some(())
    }
}
