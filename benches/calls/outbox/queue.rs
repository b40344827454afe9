//! An outbox, with a client whose journal is in the same database.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use onceward::{Client, Delivery, Outbox, Outcome, PostgresJournal, Worker};

use crate::contenders::keyed_client;
use crate::support::{charge, name};

pub const ROWS: usize = 10_000;
pub const AT_ONCE: usize = 256;
pub const SERVER_TAKES: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Queue {
    pub outbox: Outbox,
    client: Client,
}

impl Queue {
    pub async fn open(database: &str, server: &str) -> Self {
        let client = keyed_client(server, PostgresJournal::connect(database).await.unwrap());
        Self { outbox: Outbox::postgres(database).await.unwrap(), client }
    }

    pub fn row(&self) -> String {
        self.client.post("").operation(name()).json(&charge()).queue().encode().unwrap()
    }

    pub fn worker(&self) -> Worker {
        self.client.worker(self.outbox.clone()).concurrency(AT_ONCE).without_handler()
    }

    /// Commits this many rows, as an app does.
    pub async fn fill(&self, sql: &tokio_postgres::Client, rows: usize) {
        sql.batch_execute("BEGIN").await.unwrap();
        let insert = sql.prepare(Outbox::POSTGRES_INSERT).await.unwrap();
        let insert = async |_| {
            sql.execute(&insert, &[&self.row()]).await.unwrap();
        };
        stream::iter(0..rows).for_each_concurrent(64, insert).await;
        sql.batch_execute("COMMIT").await.unwrap();
    }

    /// Panics unless the handler hears that exactly `rows` were applied.
    pub async fn drain(&self, rows: usize) -> Duration {
        let applied = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&applied);
        let worker = self.worker().on_outcome(async move |delivery: Delivery| {
            count.fetch_add(usize::from(delivery.outcome() == Outcome::Applied), Relaxed);
            Ok(())
        });
        let started = Instant::now();
        worker.drain().await.unwrap();
        assert_eq!(applied.load(Relaxed), rows);
        started.elapsed()
    }
}
