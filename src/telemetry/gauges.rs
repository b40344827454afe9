//! Gauges that are read from a database, and say when they last were.

use std::collections::HashMap;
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Gauge {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
}

/// A gauge with its labels beside `store`.
pub(crate) type Series = (Gauge, Vec<(&'static str, String)>);

/// Never ends. `source` is the kind of table, and `store` is the user's name for it.
pub(crate) async fn keep_fresh<F>(source: &'static str, store: String, read: impl Fn() -> F)
where
    F: Future<Output = Result<Vec<(Series, f64)>, BoxError>>,
{
    let set = |(gauge, labels): &Series, value: f64| {
        let labels = [&[("store", store.clone())], &labels[..]].concat();
        // Each time, since the recorder may have been installed after the first.
        describe_gauge!(gauge.name, gauge.help);
        gauge!(gauge.name, &labels).set(value);
    };
    let clock = (REFRESHED, vec![("source", source.to_owned())]);
    let (mut refreshed, mut all) = (Duration::ZERO, HashMap::<Series, f64>::new());
    set(&clock, 0.0);
    loop {
        match timeout(READ_TIMEOUT, read()).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(values) => {
                // A series that is no longer given falls to zero.
                all.values_mut().for_each(|value| *value = 0.0);
                values
                    .into_iter()
                    .for_each(|(series, value)| *all.entry(series).or_default() += value);
                all.iter().for_each(|(series, value)| set(series, *value));
                refreshed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            }
            Err(error) => tracing::warn!(%error, "could not refresh the {source}'s gauges"),
        }
        // After a failure too, for an exporter that forgets a gauge which is left alone.
        set(&clock, refreshed.as_secs_f64());
        sleep(PAUSE).await;
    }
}
