//! Outboxes and rows that a release wrote. Each fixture is the tables, holding the rows below.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::header::HeaderValue;
use onceward::testing::TestServer;
use onceward::{
    Client, ClientBuilder, Contract, Delivery, OperationState, Outbox, Outcome, RetryPolicy,
};

use crate::support::clients::{DAY, builder, isolated};
use crate::support::outbox::AppDatabase;
use crate::{fixture, keep};

const CURRENT_FORMAT: u32 = 2;
/// Never reached: requests go to a test server, as their proxy.
const ORIGIN: &str = "http://shop.invalid";
const SCOPE: &str = "tenant é%";
const BODY: &[u8] = b"{\"amount\":2000,\"at\":1}";
const CONTEXT: &str = "order 7 \0 é";
const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

fn client() -> ClientBuilder {
    builder(ORIGIN).contract(Contract::idempotency_key(DAY)).keep_settled(99 * YEAR)
}

/// One with every field set, one with none, and one that waits. All are valid for decades.
async fn rows(database: &AppDatabase) -> [String; 3] {
    let client = client().journal(database.journal().await).build().unwrap().scoped(SCOPE);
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

/// Dates the rows back, so that they are due where the clock is behind, and gives one a past.
async fn write(database: &AppDatabase) {
    database.outbox().await;
    database.commit(rows(database).await).await;
    database.age_rows(10 * YEAR).await;
    let past = "state = 'unheard', reason = 'caf%C3%A9', attempts = 3, step = 1, told = true";
    database.run(&format!("UPDATE onceward_outbox_jobs SET {past} WHERE name = 'later'")).await;
}

async fn check(database: &AppDatabase, outbox: Outbox, from_tables: bool) {
    if from_tables {
        let row = outbox.rows().named("later").next().await.unwrap().unwrap();
        assert_eq!(
            (row.state(), row.reason(), row.attempts()),
            (OperationState::Unheard, Some("café"), 3)
        );
        assert!(row.age() > YEAR && row.expires_in().unwrap() < 40 * YEAR);
    }
    let server = TestServer::start().await;
    let proxy = reqwest::Proxy::http(server.url()).unwrap();
    let client = client().configure_http(|http| isolated(http).proxy(proxy));
    let client: Client = client.journal(database.journal().await).build().unwrap().scoped(SCOPE);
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
async fn rows_of_format_1_are_inserted_and_sent() {
    let database = AppDatabase::sqlite().await.unwrap();
    let outbox = database.outbox().await;
    for row in fs::read_to_string(fixture("outbox_rows_1.jsonl")).unwrap().lines() {
        outbox.push(row).await.unwrap();
    }
    database.age_rows(DAY).await;
    check(&database, outbox, false).await;
}

#[tokio::test]
async fn a_sqlite_outbox_of_format_1_is_sent_whole() {
    let database = AppDatabase::Sqlite(crate::JournalFile::new());
    let [path, _] = database.places();
    fs::copy(fixture("outbox_sqlite_1.db"), &path).unwrap();
    check(&database, Outbox::sqlite_existing(path).await.unwrap(), true).await;
    database.commit(rows(&database).await).await;
}

#[tokio::test]
#[ignore = "writes a fixture"]
async fn write_the_rows_and_the_sqlite_fixture() {
    let database = AppDatabase::Sqlite(crate::JournalFile::new());
    database.run("PRAGMA page_size = 1024; VACUUM").await;
    write(&database).await;
    keep(&format!("outbox_sqlite_{CURRENT_FORMAT}.db"), &fs::read(&database.places()[0]).unwrap());
    let rows = rows(&database).await.map(|row| row + "\n").concat();
    keep(&format!("outbox_rows_{CURRENT_FORMAT}.jsonl"), rows.as_bytes());
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_postgres_outbox_of_format_1_is_sent_whole() {
    let Some(database) = AppDatabase::postgres().await else { return };
    database.run(&fs::read_to_string(fixture("outbox_postgres_1.sql")).unwrap()).await;
    check(&database, Outbox::postgres_existing(&database.places()[0]).await.unwrap(), true).await;
    database.commit(rows(&database).await).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "writes a fixture"]
async fn write_the_postgres_fixture() {
    let database = AppDatabase::postgres().await.expect("this needs PostgreSQL");
    write(&database).await;
    let AppDatabase::Postgres(schema) = &database else { unreachable!() };
    let columns =
        "queued, first_due, valid_from, due, deadline, state, reason, attempts, step, told";
    let dump = &format!(
        "SELECT string_agg(format(
             E'SELECT onceward_outbox_insert(%L);\\n'
             'UPDATE onceward_outbox_jobs SET ({columns}) = (%L, %L, %L, %L, %L, %L, %L, %L, %L, %L) WHERE id = %s;\\n',
             request, {columns}, id), '' ORDER BY id)
         FROM onceward_outbox_jobs JOIN onceward_outbox_requests USING (id)"
    );
    let rows: String = schema.sql.query_one(dump, &[]).await.unwrap().get(0);
    let sql = [Outbox::POSTGRES_SCHEMA, &rows].join("\n");
    keep(&format!("outbox_postgres_{CURRENT_FORMAT}.sql"), sql.as_bytes());
}
