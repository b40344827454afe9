//! The store's own promises, on a real server. `scripts/test` starts one.

mod batching;
mod neighbours;
mod ordering;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../../../../tests/journals/postgres/proxy.rs"]
mod proxy;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../../../../tests/support/postgres.rs"]
pub(crate) mod support;

use std::sync::{Arc, mpsc};

use self::proxy::Proxy;
use self::support::Schema;
use super::{PostgresJournal, PostgresStore};
use crate::journal::Durability;
use crate::journal::store::{Store, Swap};
use crate::journal::tests::{Answer, answer, count, edited, id, insert, swap};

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

async fn swap_all(store: &PostgresStore, swaps: impl IntoIterator<Item = Swap>) -> Vec<Answer> {
    let swaps: Vec<_> = at_once(store, || swaps.into_iter().map(|swap| store.swap(swap)).collect());
    futures_util::future::join_all(swaps).await.into_iter().map(answer).collect()
}
