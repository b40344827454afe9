//! Writing what became of each turn, many rows in a statement, and renewing the leases.
//!
//! One statement runs at a time, since two over the same rows could deadlock.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::run::{Patience, Run};
use crate::outbox::table::{PutBack, RowId};

/// How long a report waits for others to share its statement.
const LINGER: Duration = Duration::from_millis(20);
/// The rest are found by polling.
const MAX_DUE_SOON: usize = 64;

pub(super) enum Report {
    /// The row has ended, and the handler has heard so.
    Acknowledge(RowId),
    PutBack(PutBack),
    /// For the next worker to take at once.
    GiveBack(RowId),
}

/// A report stays here until it is written, so `run` may be dropped at any moment.
pub(super) struct Recorder<'a> {
    run: &'a Run,
    inbox: mpsc::UnboundedReceiver<Report>,
    acknowledge: Vec<RowId>,
    put_back: Vec<PutBack>,
    give_back: Vec<RowId>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(run: &'a Run, inbox: mpsc::UnboundedReceiver<Report>) -> Self {
        Self { run, inbox, acknowledge: Vec::new(), put_back: Vec::new(), give_back: Vec::new() }
    }

    pub(super) async fn run(&mut self) -> Infallible {
        let run = self.run;
        let mut renew_at = Instant::now() + run.lease.length / 3;
        let mut patience = Patience::default();
        loop {
            self.gather(renew_at).await;
            let mut succeeded = self.write().await.is_some();
            if Instant::now() >= renew_at {
                let (started, rows) = (Instant::now(), run.holdings.borrow().working());
                if rows.is_empty()
                    || run.attempt(run.table().renew(&rows, run.lease)).await.is_some()
                {
                    renew_at = started + run.lease.length / 3;
                } else {
                    succeeded = false;
                }
            }
            if succeeded { patience = Patience::default() } else { patience.wait().await }
        }
    }

    /// Once no turn is running: writes what is left, and gives back the rows that were cut off.
    pub(super) async fn finish(&mut self) {
        self.run.holdings.send_modify(|holdings| {
            for row in holdings.working() {
                holdings.finish(row);
                self.give_back.push(row);
            }
        });
        let mut patience = Patience::default();
        while self.write().await.is_none() && !self.run.has_failed() {
            patience.wait().await;
        }
    }

    fn len(&self) -> usize {
        self.acknowledge.len() + self.put_back.len() + self.give_back.len()
    }

    fn file(&mut self, report: Report) {
        match report {
            Report::Acknowledge(row) => self.acknowledge.push(row),
            Report::PutBack(row) => self.put_back.push(row),
            Report::GiveBack(row) => self.give_back.push(row),
        }
    }

    /// Waits for a report, and then briefly for more, while there are turns to give any.
    async fn gather(&mut self, mut until: Instant) {
        loop {
            if self.len() > 0 {
                until = until.min(Instant::now() + LINGER);
                if self.len() >= self.run.worker.concurrency
                    || !self.run.holdings.borrow().is_working()
                {
                    return;
                }
            }
            match timeout_at(until, self.inbox.recv()).await {
                Ok(Some(report)) => self.file(report),
                Ok(None) => return sleep_until(until).await,
                Err(_) => return,
            }
        }
    }

    /// `None` if some of it is left to try again.
    async fn write(&mut self) -> Option<()> {
        while let Ok(report) = self.inbox.try_recv() {
            self.file(report);
        }
        let (run, table, lease) = (self.run, self.run.table(), self.run.lease);
        if !self.acknowledge.is_empty() {
            run.attempt(table.acknowledge(&self.acknowledge, lease.token)).await?;
            recorded(run, self.acknowledge.drain(..).map(|_| None));
        }
        if !self.put_back.is_empty() {
            run.attempt(table.put_back(&self.put_back, lease.token)).await?;
            recorded(run, self.put_back.drain(..).map(|row| Some(row.wait)));
        }
        if !self.give_back.is_empty() {
            run.attempt(table.renew(&self.give_back, lease.ended())).await?;
            recorded(run, self.give_back.drain(..).map(|_| None));
        }
        Some(())
    }
}

/// Tells the feed of rows that are written, each with its wait if it has one.
fn recorded(run: &Run, waits: impl ExactSizeIterator<Item = Option<Duration>>) {
    run.holdings.send_modify(|holdings| holdings.recorded(waits.len()));
    // The table rounds a wait up to a millisecond.
    let now = Instant::now() + Duration::from_millis(1);
    run.due_soon.send_modify(|times| {
        times.extend(
            waits.flatten().filter(|&wait| wait < run.worker.poll_every).map(|it| now + it),
        );
        while times.len() > MAX_DUE_SOON {
            times.pop_last();
        }
    });
}
