//! The outbox's depth and lag, as gauges.

use crate::outbox::{Backlog, Outbox};
use crate::telemetry::gauges::{Gauge, keep_fresh};

const ROWS: Gauge = Gauge { name: "onceward_outbox_rows", help: "Requests that are queued" };
const DUE: Gauge = Gauge {
    name: "onceward_outbox_due_rows",
    help: "Rows whose time has come, and that no worker has",
};
const ATTENTION: Gauge = Gauge {
    name: "onceward_outbox_rows_needing_attention",
    help: "Rows that are stuck or unreadable, or whose handler failed",
};
const LAG: Gauge = Gauge {
    name: "onceward_outbox_lag_seconds",
    help: "How long ago the oldest row that needs no person first fell due",
};
const OLDEST: Gauge = Gauge {
    name: "onceward_outbox_oldest_row_age_seconds",
    help: "How long ago the oldest row was queued",
};

impl Outbox {
    /// Keeps the outbox's gauges fresh in the `metrics` recorder, by reading its
    /// [`backlog`](Self::backlog) every 15 s. `name` is their label `store`, which tells one
    /// outbox from another. It never ends, so spawn it:
    ///
    /// ```
    /// # fn start(outbox: onceward::Outbox) {
    /// tokio::spawn(outbox.report_metrics("shop"));
    /// # }
    /// ```
    ///
    /// A read that fails is logged, and `onceward_gauges_refreshed_timestamp_seconds` stands still.
    pub fn report_metrics(&self, name: &str) -> impl Future<Output = ()> + Send + use<> {
        let outbox = self.clone();
        keep_fresh("outbox", name.to_owned(), move || {
            let outbox = outbox.clone();
            async move { Ok(totals(&outbox.backlog().await?)) }
        })
    }
}

/// Over all origins, since rows may go to any number of them.
fn totals(origins: &[Backlog]) -> [(Gauge, f64); 5] {
    let sum = |count: fn(&Backlog) -> u64| origins.iter().map(count).sum::<u64>() as f64;
    let lag = origins.iter().map(Backlog::lag).max().unwrap_or_default();
    let oldest = origins.iter().map(Backlog::oldest).max().unwrap_or_default();
    [
        (ROWS, sum(Backlog::rows)),
        (DUE, sum(Backlog::due)),
        (ATTENTION, sum(Backlog::needs_attention)),
        (LAG, lag.as_secs_f64()),
        (OLDEST, oldest.as_secs_f64()),
    ]
}
