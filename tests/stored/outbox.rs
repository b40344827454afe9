//! Outboxes and rows that a release wrote. Each fixture is the tables, holding the rows below.

use std::fs;
use std::sync::{Arc, Mutex};

use onceward::header::HeaderValue;
use onceward::testing::TestServer;
use onceward::{
    Client, ClientBuilder, Contract, Delivery, Journal, OperationState, Outbox, Outcome,
    RetryPolicy,
};

use crate::fixture;
use crate::release_0_2::YEAR;
use crate::support::clients::{DAY, builder, isolated};
use crate::support::outbox::AppDatabase;

/// Never reached: requests go to a test server, as their proxy.
const ORIGIN: &str = "http://shop.invalid";
const SCOPE: &str = "tenant é%";
const BODY: &[u8] = b"{\"amount\":2000,\"at\":1}";
const CONTEXT: &str = "order 7 \0 é";

fn client() -> ClientBuilder {
    builder(ORIGIN).contract(Contract::idempotency_key(DAY)).keep_settled(99 * YEAR)
}

/// One with every field set, one with none, and one that waits. All are valid for decades.
pub fn rows(journal: impl Journal) -> [String; 3] {
    let client = client().journal(journal).build().unwrap().scoped(SCOPE);
    let post = |name| client.post("/charges").operation(name).valid_for(40 * YEAR);
    let full = post("charge/é")
        .query(&[("expand", "a b")])
        .header("content-type", "application/json")
        .header("x-note", HeaderValue::from_bytes(b"caf\xe9").unwrap())
        .body(BODY)
        .key("key-1")
        .ignore_in_fingerprint(["/at"])
        .retry(RetryPolicy::default().attempt_timeout(DAY / 24).deadline(DAY))
        .store_answer(false);
    let binary = post("later").body(&b"\0\xff\n"[..]);
    [full.queue().context(CONTEXT), post("bare").queue(), binary.queue().delay(DAY)]
        .map(|queued| queued.encode().unwrap())
}

/// In the tables of format 1, one of the rows has a past.
async fn check_tables(outbox: Outbox, journal: impl Journal) {
    let row = outbox.rows().named("later").next().await.unwrap().unwrap();
    assert_eq!(
        (row.state(), row.reason(), row.attempts()),
        (OperationState::Unheard, Some("café"), 3)
    );
    assert!(row.age() > YEAR && row.expires_in().unwrap() < 40 * YEAR);
    check(outbox, journal).await;
}

pub async fn check(outbox: Outbox, journal: impl Journal) {
    let server = TestServer::start().await;
    let proxy = reqwest::Proxy::http(server.url()).unwrap();
    let client = client().configure_http(|http| isolated(http).proxy(proxy));
    let client: Client = client.journal(journal).build().unwrap().scoped(SCOPE);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = Arc::clone(&heard);
    let worker = client.worker(outbox).concurrency(1).on_outcome(async move |it: Delivery| {
        assert_eq!((it.outcome(), it.scope()), (Outcome::Applied, Some(SCOPE)));
        notes.lock().unwrap().push((it.name().to_owned(), it.context().map(String::from)));
        Ok(())
    });
    worker.drain().await.unwrap();

    heard.lock().unwrap().sort();
    let expected = [("bare", None), ("charge/é", Some(CONTEXT.to_owned())), ("later", None)];
    assert_eq!(*heard.lock().unwrap(), expected.map(|(name, context)| (name.to_owned(), context)));
    let mut requests = server.requests();
    requests.sort_by_key(|it| it.body().len());
    let [bare, later, full] = &requests[..] else { panic!("not three requests") };
    assert_eq!(
        (full.path(), full.query(), full.key()),
        ("/charges", Some("expand=a+b"), Some("key-1"))
    );
    assert_eq!(full.headers()["x-note"].as_bytes(), b"caf\xe9");
    assert_eq!([full, bare, later].map(|it| &it.body()[..]), [BODY, b"", b"\0\xff\n"]);

    // Its answer was not stored, and its timestamp may differ.
    let again = client.post("/charges?expand=a+b").operation("charge/é").key("key-1");
    let again = again.json(&serde_json::json!({ "amount": 2000, "at": 2 }));
    let error = again.ignore_in_fingerprint(["/at"]).send().await.unwrap_err();
    assert_eq!((error.outcome(), server.effects()), (Outcome::Applied, 3));
}

#[tokio::test]
async fn rows_as_text_are_inserted_and_sent() {
    for rows in ["outbox_rows_1.jsonl", "0.3/rows.jsonl"] {
        let database = AppDatabase::sqlite().await.unwrap();
        let outbox = database.outbox().await;
        for row in fs::read_to_string(fixture(rows)).unwrap().lines() {
            outbox.push(row).await.unwrap();
        }
        database.age_rows(DAY).await;
        check(outbox, database.journal().await).await;
    }
}

#[tokio::test]
async fn a_sqlite_outbox_of_format_1_is_sent_whole() {
    let database = AppDatabase::Sqlite(crate::JournalFile::new());
    let [path, _] = database.places();
    fs::copy(fixture("outbox_sqlite_1.db"), &path).unwrap();
    check_tables(Outbox::sqlite_existing(path).await.unwrap(), database.journal().await).await;
    database.commit(rows(database.journal().await)).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_postgres_outbox_of_format_1_is_sent_whole() {
    let Some(database) = AppDatabase::postgres().await else { return };
    database.run(&fs::read_to_string(fixture("outbox_postgres_1.sql")).unwrap()).await;
    let outbox = Outbox::postgres_existing(&database.places()[0]).await.unwrap();
    check_tables(outbox, database.journal().await).await;
    database.commit(rows(database.journal().await)).await;
}
