//! What is particular to PostgreSQL.

mod connecting;
mod contention;
mod outages;
mod pooler;
mod proxy;
mod tls;
mod transactions;
mod urls;

use onceward::testing::TestServer;
use onceward::{Client, PostgresJournal};

use crate::support::clients;

async fn client(server: &TestServer, url: &str) -> Client {
    let journal = PostgresJournal::connect(url).await.unwrap();
    clients::keyed(server.url()).journal(journal).build().unwrap()
}

async fn refusal(url: &str) -> String {
    let error = PostgresJournal::connect(url).await.unwrap_err();
    format!("{error} {error:?}")
}
