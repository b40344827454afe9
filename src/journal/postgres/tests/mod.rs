//! The store's own promises, on a real server. `scripts/test` starts one.

mod batching;
mod neighbours;
mod ordering;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../../../../tests/journals/postgres/proxy.rs"]
mod proxy;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../../../../tests/support/postgres.rs"]
mod support;

use std::sync::{Arc, mpsc};

use bytes::Bytes;
use serde_json::json;

use self::proxy::Proxy;
use self::support::Schema;
use super::{PostgresJournal, PostgresStore};
use crate::journal::Durability;
use crate::journal::store::{Store, Swap, Swapped};
use crate::operation::{Entry, Generation, JournalError, RecordId, Revision, Snapshot};

struct Fixture {
    schema: Schema,
    proxy: Proxy,
    store: Arc<PostgresStore>,
}

impl Fixture {
    async fn new() -> Option<Self> {
        Self::with("").await
    }

    /// `more` continues the URL, which ends in its `options`.
    async fn with(more: &str) -> Option<Self> {
        let schema = Schema::new().await?;
        let proxy = Proxy::to(&format!("{}{more}", schema.url)).await;
        let store = open(&proxy.url).await;
        proxy.take_transactions();
        Some(Self { schema, proxy, store })
    }
}

async fn open(url: &str) -> Arc<PostgresStore> {
    PostgresJournal::connect(url).await.unwrap().store
}

/// Holds the store's thread while `ask` runs, so that all it asks for is waiting at once.
fn at_once<T>(store: &PostgresStore, ask: impl FnOnce() -> T) -> T {
    let (_release, released) = mpsc::channel::<()>();
    store.database.spawn(async move { released.recv() });
    ask()
}

fn id(name: impl ToString) -> RecordId {
    RecordId {
        origin: "https://pay.example".into(),
        scope: "".into(),
        name: name.to_string().into(),
    }
}

fn revision(count: i64) -> Revision {
    Revision { generation: Generation(7), count }
}

/// A settled record.
fn entry(revision: Revision, payload: Bytes) -> Entry {
    let record = json!({
        "revision": revision, "class": "keyed", "named": true, "fingerprint": "unique",
        "keep": { "secs": 60, "nanos": 0 }, "state": { "applied": {} },
    });
    Entry { record: serde_json::from_value(record).unwrap(), payload }
}

/// From one revision count to another. `None` is no record.
fn swap(name: impl ToString, from: Option<i64>, to: Option<i64>) -> Swap {
    let new = to.map(|count| entry(revision(count), name.to_string().into()));
    Swap { id: id(name), expected: from.map(revision), new, durability: Durability::Synced }
}

fn insert(name: impl ToString) -> Swap {
    swap(name, None, Some(0))
}

fn count(found: &Option<Snapshot>) -> Option<i64> {
    found.as_ref().map(|found| found.record().revision.count)
}

/// A swap's answer, with the revision count that it gives.
#[derive(Debug, PartialEq)]
enum Told {
    Done(Option<i64>),
    Lost(Option<i64>),
    Failed { may_have_written: bool },
}

fn told(answer: Result<Swapped, JournalError>) -> Told {
    match answer {
        Ok(Swapped::Done(found)) => Told::Done(count(&found)),
        Ok(Swapped::Lost(found)) => Told::Lost(count(&found)),
        Err(error) => Told::Failed { may_have_written: error.may_have_written() },
    }
}

async fn swap_all(store: &PostgresStore, swaps: impl IntoIterator<Item = Swap>) -> Vec<Told> {
    let swaps: Vec<_> = at_once(store, || swaps.into_iter().map(|swap| store.swap(swap)).collect());
    futures_util::future::join_all(swaps).await.into_iter().map(told).collect()
}
