//! A sealed journal and a sealed outbox that a release wrote. PostgreSQL holds the same bytes.

use std::fs;

use onceward::testing::TestServer;
use onceward::{Client, ClientBuilder, Contract, OperationState, Outbox, Outcome};

use crate::release_0_2::YEAR;
use crate::support::clients::{DAY, JournalFile, builder, isolated};
use crate::support::keys::{K1, open_with_keys};
use crate::support::outbox::AppDatabase;
use crate::{fixture, records};

const JOURNAL: &str = "sealed_sqlite_1.db";
const OUTBOX: &str = "sealed_outbox_sqlite_1.db";

/// Its origin is never reached: requests go to `server`, as their proxy.
async fn client(database: &AppDatabase, server: &TestServer) -> Client {
    let proxy = reqwest::Proxy::http(server.url()).unwrap();
    let client: ClientBuilder = builder("http://shop.invalid")
        .configure_http(|http| isolated(http).proxy(proxy))
        .contract(Contract::idempotency_key(DAY))
        .keep_settled(100 * YEAR);
    client.journal(open_with_keys(&database.places()[1], &[K1]).await).build().unwrap().scoped("é%")
}

#[tokio::test]
async fn a_sealed_journal_opens_whole() {
    let file = JournalFile::new();
    fs::copy(fixture(JOURNAL), file.path()).unwrap();
    let keyless =
        onceward::Admin::new(file.open().await).list(Default::default()).next().await.unwrap();
    assert!(keyless.unwrap().reason().unwrap().contains("sealed"));
    records::check(open_with_keys(file.path().to_str().unwrap(), &[K1]).await).await;
}

#[tokio::test]
async fn a_sealed_row_is_listed_and_sent() {
    let (database, server) = (AppDatabase::Sqlite(JournalFile::new()), TestServer::start().await);
    let [path, _] = database.places();
    fs::copy(fixture(OUTBOX), &path).unwrap();
    let outbox = Outbox::sqlite_existing(path).await.unwrap();
    assert_eq!(outbox.rows().next().await.unwrap().unwrap().state(), OperationState::Unreadable);
    let row = outbox.rows().with_keys(K1.parse().unwrap()).next().await.unwrap().unwrap();
    assert_eq!((row.state(), row.context()), (OperationState::Unheard, Some("order 7")));
    assert!(row.reason().unwrap().ends_with("the shop is closed"), "{row:?}");

    let client = client(&database, &server).await;
    client.worker(outbox).without_handler().drain().await.unwrap();

    let [sent] = &server.requests()[..] else { panic!("not one request") };
    assert_eq!((sent.path(), &sent.body()[..]), ("/charges", &b"amount=2000"[..]));
    assert_eq!(client.status("charge/é").await.unwrap().unwrap().outcome(), Outcome::Applied);
}
