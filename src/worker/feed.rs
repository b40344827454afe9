//! Leasing rows ahead of the calls, and starting a task for each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::holdings::Holdings;
use super::recorder::Report;
use super::run::{Patience, Run};
use super::turn;
use crate::outbox::table::{Amount, Stored};

/// Between full leases during an outage, when nearly every row would only be put back.
const OUTAGE_PACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    Stopped,
    NothingIsDue,
}

pub(super) struct Feed<'a> {
    run: &'a Arc<Run>,
    turns: &'a mut JoinSet<()>,
    reports: mpsc::UnboundedSender<Report>,
    holdings: watch::Receiver<Holdings>,
    wakes: watch::Receiver<()>,
    due_soon: watch::Receiver<BTreeSet<Instant>>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(
        run: &'a Arc<Run>,
        turns: &'a mut JoinSet<()>,
        reports: mpsc::UnboundedSender<Report>,
    ) -> Self {
        Self {
            run,
            turns,
            reports,
            holdings: run.holdings.subscribe(),
            wakes: run.worker.outbox.wakes.subscribe(),
            due_soon: run.due_soon.subscribe(),
        }
    }

    pub(super) async fn run(mut self, until: Until) {
        let run = self.run;
        let mut patience = Patience::default();
        while let Some(Some(amount)) = run.unless_stopping(self.room()).await {
            self.forget_signals();
            let was_idle = self.holdings.borrow().is_empty();
            // Never cut short, or rows could be leased that we would not know to give back.
            let leased = run.attempt(run.table().lease(&run.lane, amount, run.lease)).await;
            let Some(rows) = leased else {
                run.unless_stopping(patience.wait()).await;
                continue;
            };
            patience = Patience::default();
            let count = rows.len();
            self.start(rows);
            match (count, until, run.outage.pause()) {
                (0, Until::NothingIsDue, _) if was_idle => return,
                (0, ..) => drop(run.unless_stopping(self.signal()).await),
                (_, Until::Stopped, Some(pause)) if count == amount.rows => {
                    run.unless_stopping(sleep(pause.min(OUTAGE_PACE))).await;
                }
                _ => {}
            }
        }
    }

    async fn room(&mut self) -> Option<Amount> {
        let concurrency = self.run.worker.concurrency;
        let holdings = self.holdings.wait_for(|it| it.room(concurrency).is_some()).await;
        holdings.ok()?.room(concurrency)
    }

    fn start(&mut self, mut rows: Vec<Stored>) {
        while self.turns.try_join_next().is_some() {}
        rows.sort_by_key(|row| (row.due, row.id));
        self.run.holdings.send_modify(|it| rows.retain(|row| it.take(row.id, row.size())));
        for row in rows {
            let (run, reports) = (Arc::clone(self.run), self.reports.clone());
            self.turns.spawn(async move {
                let id = row.id;
                let report = turn::take_in_order(&run, row).await;
                run.holdings.send_modify(|holdings| holdings.finish(id));
                // The recorder outlives every turn.
                let _ = reports.send(report);
            });
        }
    }

    /// The lease that follows answers all that came before it.
    fn forget_signals(&mut self) {
        self.wakes.mark_unchanged();
        self.due_soon.mark_unchanged();
        self.run.due_soon.send_if_modified(|times| {
            *times = times.split_off(&Instant::now());
            false
        });
    }

    /// Waits for a reason to look again.
    async fn signal(&mut self) {
        let poll = Instant::now() + self.run.worker.poll_every;
        let next = self.due_soon.borrow().first().map_or(poll, |&due| due.min(poll));
        tokio::select! {
            _ = self.wakes.changed() => {}
            _ = self.due_soon.changed() => {}
            () = sleep_until(next) => {}
        }
    }
}
