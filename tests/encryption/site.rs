//! A server and an app's database, on which processes with different keys can be started.

use std::sync::Arc;
use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{Admin, Client, Journal, Outbox, OutboxRow, Outcome, RequestBuilder};

use crate::support::clients::{self, fast};
use crate::support::keys::open_with_keys;
use crate::support::outbox::AppDatabase;
use crate::support::tampering::edit_sqlite_records;

pub async fn run_on(database: AppDatabase, test: impl AsyncFnOnce(Site)) {
    Box::pin(test(Site::new(database).await)).await;
}

pub const HOUR: Duration = Duration::from_secs(60 * 60);

pub struct Site {
    pub server: TestServer,
    pub outbox: Outbox,
    pub database: AppDatabase,
}

impl Site {
    pub async fn new(database: AppDatabase) -> Self {
        Self { server: TestServer::start().await, outbox: database.outbox().await, database }
    }

    pub async fn journal(&self, keys: &[&str]) -> Arc<dyn Journal> {
        open_with_keys(&self.database.places()[1], keys).await
    }

    pub async fn client(&self, keys: &[&str]) -> Client {
        clients::keyed(self.server.url()).journal(self.journal(keys).await).build().unwrap()
    }

    pub async fn admin(&self, keys: &[&str]) -> Admin {
        Admin::new(self.journal(keys).await)
    }

    /// The request is applied, and its reply lost.
    pub async fn leave_open(&self, request: RequestBuilder) {
        self.server.script([ServerFault::LoseAck]);
        let ended = request.retry(fast().max_attempts(1)).send().await;
        assert_eq!(ended.unwrap_err().outcome(), Outcome::Unknown);
    }

    pub async fn queue(&self, client: &Client, name: &str) {
        self.outbox.push(charge(client, name).queue().encode().unwrap()).await.unwrap();
    }

    pub async fn drain(&self, client: &Client) {
        client
            .worker(self.outbox.clone())
            .schedule([HOUR])
            .without_handler()
            .drain()
            .await
            .unwrap();
    }

    pub async fn rows(&self, keys: &[&str]) -> Vec<OutboxRow> {
        let (mut rows, mut all) = (self.outbox.rows(), Vec::new());
        if !keys.is_empty() {
            rows = rows.with_keys(keys.join(",").parse().unwrap());
        }
        while let Some(row) = rows.next().await {
            all.push(row.unwrap());
        }
        all
    }

    /// Runs SQL on the journal's `onceward_records`.
    pub async fn tamper(&self, sql: &str) {
        match &self.database {
            AppDatabase::Sqlite(file) => drop(edit_sqlite_records(file.path(), sql)),
            #[cfg(feature = "postgres")]
            AppDatabase::Postgres(schema) => schema.run(sql).await,
        }
    }

    /// Requests and effects, as the server counts them.
    pub fn counts(&self) -> (usize, usize) {
        (self.server.requests().len(), self.server.effects())
    }
}

pub fn charge(client: &Client, name: &str) -> RequestBuilder {
    client.post("/charges").operation(name).body(format!("pay for {name}"))
}
