//! The figures of a journal and an outbox, as gauges. `docs/monitoring.md` lists them.

use futures_util::future::{OptionFuture, join};

use crate::telemetry::gauges::{Gauge, Series, keep_fresh};
use crate::{Admin, Attention, Backlog, BoxError, Outbox};

const OPEN: Gauge =
    Gauge { name: "onceward_open_operations", help: "Operations whose outcome is not yet known" };
const OLDEST_OPEN: Gauge = Gauge {
    name: "onceward_oldest_open_operation_age_seconds",
    help: "The age of the oldest open operation; 0 if there is none",
};
const ATTENTION: Gauge = Gauge {
    name: "onceward_operations_needing_attention",
    help: "Operations that need a person, by state and obstacle",
};
const LACKS_OUTBOX: Gauge = Gauge {
    name: "onceward_journal_lacks_outbox",
    help: "1 if the journal serves an outbox that is not reported with it",
};
const ROWS: Gauge = Gauge { name: "onceward_outbox_rows", help: "Requests that are queued" };
const DUE: Gauge = Gauge {
    name: "onceward_outbox_due_rows",
    help: "Rows whose time has come, and that no worker has",
};
const ROWS_NEEDING_ATTENTION: Gauge = Gauge {
    name: "onceward_outbox_rows_needing_attention",
    help: "Rows that a worker left stuck, unheard or unreadable",
};
const LAG: Gauge = Gauge {
    name: "onceward_outbox_lag_seconds",
    help: "How long ago the oldest row that needs no person first fell due",
};
const OLDEST_ROW: Gauge = Gauge {
    name: "onceward_outbox_oldest_row_age_seconds",
    help: "How long ago the oldest row was queued",
};

impl Admin {
    /// Keeps the gauges of the journal and of its [outbox](Self::with_outbox) fresh in the `metrics`
    /// recorder, by reading them every 15 s. `name` is their label `store`, which tells one journal
    /// from another. It never ends, and holds the journal open, so spawn it:
    ///
    /// ```
    /// # fn start(journal: onceward::MemoryJournal, outbox: onceward::Outbox) {
    /// tokio::spawn(onceward::Admin::new(&journal).with_outbox(outbox).report_metrics("shop"));
    /// # }
    /// ```
    ///
    /// A read that fails is logged, and `onceward_gauges_refreshed_timestamp_seconds` stands still.
    pub fn report_metrics(&self, name: &str) -> impl Future<Output = ()> + Send + use<> {
        let admin = self.clone();
        let journal = keep_fresh("journal", name.to_owned(), move || admin.clone().gauges());
        let outbox = OptionFuture::from(self.outbox().map(|outbox| outbox.report_metrics(name)));
        async { join(journal, outbox).await.0 }
    }

    async fn gauges(self) -> Result<Vec<(Series, f64)>, BoxError> {
        let stats = self.stats().await?;
        let mut values = unlabelled([
            (OPEN, stats.open() as f64),
            (OLDEST_OPEN, stats.oldest_open().unwrap_or_default().as_secs_f64()),
            (LACKS_OUTBOX, self.lacks_outbox().await?.into()),
        ]);
        for Attention { oldest, count } in self.attention().await?.0 {
            let obstacle = serde_json::to_value(oldest.obstacle())?;
            let obstacle = obstacle.as_str().unwrap_or("none").to_owned();
            let labels = vec![("state", oldest.state().to_string()), ("obstacle", obstacle)];
            values.push(((ATTENTION, labels), count as f64));
        }
        Ok(values)
    }
}

impl Outbox {
    /// The outbox's part of [`Admin::report_metrics`], for a process that has no journal.
    pub fn report_metrics(&self, name: &str) -> impl Future<Output = ()> + Send + use<> {
        let outbox = self.clone();
        keep_fresh("outbox", name.to_owned(), move || outbox.clone().gauges())
    }

    /// Over all origins, since rows may go to any number of them.
    async fn gauges(self) -> Result<Vec<(Series, f64)>, BoxError> {
        let origins = self.backlog().await?;
        let sum = |count: fn(&Backlog) -> u64| origins.iter().map(count).sum::<u64>() as f64;
        let lag = origins.iter().map(Backlog::lag).max().unwrap_or_default();
        let oldest = origins.iter().map(Backlog::oldest).max().unwrap_or_default();
        Ok(unlabelled([
            (ROWS, sum(Backlog::rows)),
            (DUE, sum(Backlog::due)),
            (ROWS_NEEDING_ATTENTION, sum(Backlog::needs_attention)),
            (LAG, lag.as_secs_f64()),
            (OLDEST_ROW, oldest.as_secs_f64()),
        ]))
    }
}

fn unlabelled<const N: usize>(values: [(Gauge, f64); N]) -> Vec<(Series, f64)> {
    values.map(|(gauge, value)| ((gauge, Vec::new()), value)).into()
}
