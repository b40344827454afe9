//! Finding the rows that are ready, and leasing them ahead of the calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::run::RunningWorker;
use super::scheduler::Ticket;
use crate::outbox::table::{Lane, Polled, Stored};
use crate::transport::Transport;
use crate::types::runtime::Runtime;

/// While there is other work, news is looked for in at most one part in this many of the time.
const POLLING_ONE_IN: u32 = 5;
/// Each holds a receipt in memory.
const MAX_SUSPECTS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Stopped,
    NothingIsDue,
}

pub(super) struct Feed<'a, T, R> {
    run: &'a Arc<RunningWorker<T, R>>,
    wakes: watch::Receiver<()>,
    polled_at: Instant,
    /// The next poll is at the latest then, and for mere news no sooner than `rested_at`.
    poll_at: Instant,
    rested_at: Instant,
    /// When some row may have waited too long for a place.
    overdue_at: Option<Instant>,
}

impl<'a, T: Transport, R: Runtime> Feed<'a, T, R> {
    pub(super) fn new(run: &'a Arc<RunningWorker<T, R>>) -> Self {
        let (wakes, now) = (run.outbox().wakes.subscribe(), run.now());
        Self { run, wakes, polled_at: now, poll_at: now, rested_at: now, overdue_at: None }
    }

    pub(super) async fn run(mut self, until: Until) {
        let (run, mut failures) = (self.run, 0);
        let join = async {
            while run.attempt(Box::pin(run.stores.note_outbox())).await.is_none() {
                run.back_off(&mut failures).await;
            }
        };
        run.unless_stopping(join).await;
        while !run.is_stopping() {
            match self.step().await {
                None => drop(run.unless_stopping(run.back_off(&mut failures)).await),
                Some(true) => failures = 0,
                Some(false) if until == Until::NothingIsDue && self.is_done() => return,
                Some(false) => drop(run.unless_stopping(self.wait()).await),
            }
        }
    }

    /// Says whether it did anything. `None` if the database failed.
    async fn step(&mut self) -> Option<bool> {
        let (run, now) = (self.run, self.run.now());
        if self.overdue_at.is_some_and(|at| at <= now) {
            self.overdue_at = run.state().scheduler.release_overdue(now);
            run.recorder.notify_one();
        }
        let polls = self.should_poll(now);
        if polls {
            run.unless_stopping(self.poll()).await??;
        }
        let picks = {
            let mut state = run.state();
            // Nothing is leased while the database takes no writes.
            let most = 4 * run.settings.concurrency;
            let is_behind = state.unrecorded() - state.suspects > most
                || state.suspects > most.max(MAX_SUSPECTS);
            if is_behind { Vec::new() } else { state.scheduler.pick(run.now()) }
        };
        if picks.is_empty() {
            return Some(polls || self.should_poll(now));
        }
        self.lease(&picks).await.map(|()| true)
    }

    fn should_poll(&mut self, now: Instant) -> bool {
        let mut state = self.run.state();
        state.has_news |= self.wakes.has_changed().unwrap_or(false);
        self.wakes.mark_unchanged();
        let is_hungry = state.scheduler.is_hungry();
        now >= self.poll_at
            || (state.has_news && (is_hungry || now >= self.rested_at))
            || (state.may_have_news && is_hungry)
    }

    fn is_done(&self) -> bool {
        let state = self.run.state();
        state.is_idle() && !state.may_have_news && !state.has_news
    }

    async fn poll(&mut self) -> Option<()> {
        let (run, started) = (self.run, self.run.now());
        // Until it has succeeded.
        self.poll_at = started;
        {
            let mut state = run.state();
            (state.has_news, state.may_have_news) = (false, false);
        }
        let poll = || run.attempt(run.table().poll(&run.takes.origin, run.takes.scope.as_deref()));
        let mut polled = poll().await?;
        if polled.admit_in == Some(Duration::ZERO) {
            let admitted = run.attempt(run.table().admit(&run.takes.origin)).await?;
            polled = poll().await?;
            // Rows that another transaction has locked must not make this spin.
            polled.admit_in = polled.admit_in.filter(|wait| admitted > 0 || !wait.is_zero());
        }
        let Polled { mut journal, admit_in, lanes } = polled;
        if journal.is_none() && !lanes.is_empty() {
            journal = Some(run.attempt(run.table().bind(&run.binding)).await?);
        }
        if let Some(Err(error)) = journal.map(|bound| run.binding.check(&bound)) {
            run.fail(error);
            return None;
        }

        let now = run.now();
        self.polled_at = started;
        self.poll_at = now + admit_in.unwrap_or(Duration::MAX).min(run.settings.poll_every);
        self.rested_at = now + (now - started) * (POLLING_ONE_IN - 1);
        run.state().scheduler.offer(lanes, &run.takes);
        Some(())
    }

    async fn lease(&mut self, picks: &[(Lane, usize)]) -> Option<()> {
        let run = self.run;
        // Never cut short, or rows could be leased that we would not know to give back.
        let rows = run.attempt(run.table().lease(&run.binding, picks, run.lease)).await?;
        let tickets = rows.into_iter().map(|row| self.ticket(row)).collect();
        let now = run.now();
        let overdue_at = run.state().scheduler.accept(picks, tickets, now);
        self.overdue_at = self.overdue_at.or(Some(overdue_at));
        run.start_tasks();
        Some(())
    }

    fn ticket(&self, row: Stored) -> Ticket {
        let read = row.route.is_empty().then(|| row.read(&self.run.stores.keys()).ok()).flatten();
        Ticket { route: read.map_or_else(|| row.route.clone(), |it| it.route().into()), row }
    }

    /// Waits for a reason to look again.
    async fn wait(&mut self) {
        let (run, now) = (self.run, self.run.now());
        let (probe_at, has_news) = {
            let state = run.state();
            (state.scheduler.breakers.next_probe(self.polled_at), state.has_news)
        };
        self.poll_at = probe_at.map_or(self.poll_at, |at| at.min(self.poll_at));
        let others = [self.overdue_at, has_news.then_some(self.rested_at.max(now))];
        let signal = async {
            tokio::select! {
                biased;
                _ = self.wakes.changed() => run.state().has_news = true,
                () = run.feed.notified() => {}
            }
        };
        run.wait(others.into_iter().flatten().fold(self.poll_at, Instant::min), signal).await;
    }
}
