//! A journal's figures for a dashboard.

use std::time::Duration;

use super::Admin;
use crate::operation::JournalError;
#[cfg(feature = "metrics")]
use crate::telemetry::gauges::{Gauge, keep_fresh};

/// How much is open in a journal, over all origins and scopes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stats {
    open: u64,
    oldest: Option<Duration>,
}

impl Stats {
    /// How many operations are open: those of running calls, and those left in doubt.
    pub fn open(&self) -> u64 {
        self.open
    }

    /// The [age](crate::Operation::age) of the oldest of them. `None` if nothing is open.
    pub fn oldest_open(&self) -> Option<Duration> {
        self.oldest
    }
}

impl Admin {
    /// How much is open. It reads no record, so those that are damaged or encrypted count too,
    /// and settled operations do not slow it.
    pub async fn stats(&self) -> Result<Stats, JournalError> {
        let tally = self.store.0.tally().await?;
        Ok(Stats { open: tally.open, oldest: tally.oldest })
    }

    /// Keeps the journal's gauges fresh in the `metrics` recorder, by reading its
    /// [`stats`](Self::stats) every 15 s. `name` is their label `store`, which tells one journal
    /// from another. It never ends, and holds the journal open, so spawn it:
    ///
    /// ```
    /// # fn start(journal: onceward::MemoryJournal) {
    /// tokio::spawn(onceward::Admin::new(&journal).report_metrics("payments"));
    /// # }
    /// ```
    ///
    /// A read that fails is logged, and `onceward_gauges_refreshed_timestamp_seconds` stands still.
    #[cfg(feature = "metrics")]
    pub fn report_metrics(&self, name: &str) -> impl Future<Output = ()> + Send + use<> {
        const OPEN: Gauge = Gauge {
            name: "onceward_open_operations",
            help: "Operations whose outcome is not yet known",
        };
        const OLDEST: Gauge = Gauge {
            name: "onceward_oldest_open_operation_age_seconds",
            help: "The age of the oldest open operation; 0 if there is none",
        };
        let store = self.store.clone();
        keep_fresh("journal", name.to_owned(), move || {
            let tally = store.0.tally();
            async {
                let tally = tally.await?;
                let oldest = tally.oldest.unwrap_or_default();
                Ok([(OPEN, tally.open as f64), (OLDEST, oldest.as_secs_f64())])
            }
        })
    }
}
