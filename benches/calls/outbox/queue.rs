//! An outbox, with a client whose journal is in the same database.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use onceward::{Client, Delivery, Outbox, Outcome, PostgresJournal, Queued, Worker};

use crate::contenders::keyed_client;
use crate::server::PATH;
use crate::support::{charge, name};

pub const ROWS: usize = 10_000;
pub const AT_ONCE: usize = 256;
pub const SERVER_TAKES: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Queue {
    pub outbox: Outbox,
    pub client: Client,
}

impl Queue {
    pub async fn open(database: &str, server: &str) -> Self {
        let client = keyed_client(server, PostgresJournal::connect(database).await.unwrap());
        Self { outbox: Outbox::postgres(database).await.unwrap(), client }
    }

    pub fn row(&self) -> String {
        self.client.post(PATH).operation(name()).json(&charge()).queue().encode().unwrap()
    }

    pub fn worker(&self) -> Worker {
        self.client.worker(self.outbox.clone()).all_scopes().concurrency(AT_ONCE).without_handler()
    }

    /// A row to make copies of. In its scope or its order key, `GROUP` becomes a number below 1,000.
    pub fn model(client: &Client, path: &str) -> Queued {
        client.post(path).operation("charge/NAME").json(&charge()).queue()
    }

    /// Commits this many rows, each under a random name.
    pub async fn fill(&self, sql: &tokio_postgres::Client, rows: usize) {
        Self::fill_with(sql, Self::model(&self.client, PATH), rows).await;
    }

    pub async fn fill_with(sql: &tokio_postgres::Client, model: Queued, rows: usize) {
        let copy = r#"replace(replace($1, '/NAME"', '/' || md5(random()::text) || '"'), 'GROUP"', n % 1000 || '"')"#;
        let insert = Outbox::POSTGRES_INSERT.replace("$1", copy);
        let insert = format!("{insert} FROM generate_series(1, {rows}) AS n");
        sql.execute(&insert, &[&model.encode().unwrap()]).await.unwrap();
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
