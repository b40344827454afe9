//! Gauges that are read from a database, and say when they last were.

use std::time::{Duration, SystemTime};

use metrics::{describe_gauge, gauge};
use tokio::time::{sleep, timeout};

use crate::BoxError;

const PAUSE: Duration = Duration::from_secs(15);
/// A connection can die without a word.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

const REFRESHED: Gauge = Gauge {
    name: "onceward_gauges_refreshed_timestamp_seconds",
    help: "When the gauges of a journal or an outbox were last read; 0 if never",
};

pub(crate) struct Gauge {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
}

impl Gauge {
    fn set(&self, labels: &[(&'static str, String)], value: f64) {
        // Each time, since the recorder may have been installed after the first.
        describe_gauge!(self.name, self.help);
        gauge!(self.name, labels).set(value);
    }
}

/// Never ends. `source` is the kind of table, and `store` is the user's name for it.
pub(crate) async fn keep_fresh<const N: usize, F>(
    source: &'static str,
    store: String,
    read: impl Fn() -> F,
) where
    F: Future<Output = Result<[(Gauge, f64); N], BoxError>>,
{
    let labels = [("store", store), ("source", source.to_owned())];
    let mut refreshed = Duration::ZERO;
    REFRESHED.set(&labels, 0.0);
    loop {
        match timeout(READ_TIMEOUT, read()).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(values) => {
                values.iter().for_each(|(gauge, value)| gauge.set(&labels[..1], *value));
                refreshed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            }
            Err(error) => tracing::warn!(%error, "could not refresh the {source}'s gauges"),
        }
        // After a failure too, for an exporter that forgets a gauge which is left alone.
        REFRESHED.set(&labels, refreshed.as_secs_f64());
        sleep(PAUSE).await;
    }
}
