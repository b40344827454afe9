//! The stores in `fixtures/0.3`: a journal and its outbox in format 2, plain and sealed, on both
//! databases. They hold the records of `records`, the rows of `outbox`, and what `write` adds. All is
//! dated ten years back, so that it also holds where the clock is behind.

use std::fs::{self, File};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{
    Action, Admin, Client, ClientBuilder, Delivery, ErrorKind, EventKind, Journal, Outbox, Outcome,
    PostgresJournal, StatusCode,
};
use serde_json::json;

use crate::release_0_2::{SHOP, YEAR, client, post};
use crate::support::clients::JournalFile;
use crate::support::keys::{K1, open_with_keys};
use crate::support::outbox::AppDatabase;
use crate::{databases_of, fixture, outbox, records};

const KINDS: [(&str, &[&str]); 2] = [("plain", &[]), ("sealed", &[K1])];

fn shop(server: &TestServer, journal: impl Journal) -> ClientBuilder {
    client(SHOP, server).account("acct_1").journal(journal)
}

fn row(client: &Client, name: &str) -> onceward::Queued {
    post(client, "/charges", name).valid_for(80 * YEAR).queue().context(name)
}

/// The names that the handler hears.
async fn drain(client: &Client, outbox: &Outbox) -> Vec<String> {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let notes = Arc::clone(&heard);
    let worker = client.worker(outbox.clone()).on_outcome(async move |it: Delivery| {
        assert_eq!((it.outcome(), it.context()), (Outcome::Applied, Some(it.name())));
        notes.lock().unwrap().push(it.name().to_owned());
        Ok(())
    });
    worker.drain().await.unwrap();
    heard.lock().unwrap().clone()
}

async fn write(database: &AppDatabase, journal: Arc<dyn Journal>) {
    let server = TestServer::start().await;
    let client = shop(&server, &journal).build().unwrap();
    let charge = |name| post(&client, "/charges", name).send();

    assert!(charge("pruned").await.unwrap().is_success());
    assert_eq!(Admin::new(&journal).prune_older_than(Duration::ZERO).await.unwrap(), 1);
    records::write(&journal).await;

    let outbox = database.outbox().await;
    database.commit([row(&client, "heard").encode().unwrap()]).await;
    assert_eq!(drain(&client, &outbox).await, ["heard"]);

    let ada = Admin::new(&journal).with_outbox(outbox.clone()).acting_as("ada").with_note("é");
    database.commit([row(&client, "unheard").encode().unwrap()]).await;
    let failing = client.worker(outbox.clone()).on_outcome(async |_| Err("no such order".into()));
    failing.drain().await.unwrap();
    ada.act(&ada.find("unheard").await.unwrap()[0], Action::Discard).await.unwrap();

    server.answer(StatusCode::BAD_REQUEST, json!({}));
    assert!(!charge("refused").await.unwrap().is_success());
    server.answer(StatusCode::CREATED, json!({}));
    server.keep_failing(LoseAck);
    assert_eq!(charge("in-doubt").await.unwrap_err().outcome(), Outcome::Unknown);

    let in_order = |name| row(&client, name).in_order("customer-7").encode().unwrap();
    database.commit([in_order("upgrade"), in_order("cancel")]).await;
    assert_eq!(drain(&client, &outbox).await, [""; 0]);

    database.commit([row(&client, "delayed").delay(YEAR).encode().unwrap()]).await;
    let delayed = outbox.rows().named("delayed").next().await.unwrap().unwrap();
    delayed.reschedule(&ada, 45 * YEAR).await.unwrap();

    database.commit(outbox::rows(&journal)).await;
    if is_plain(database).await {
        let (url, seconds) = (format!("{SHOP}/charges"), (80 * YEAR).as_secs());
        let queue = match database.is_sqlite() {
            true => format!(
                "INSERT INTO onceward_queue (name, url, context, in_order, valid_for)
                 VALUES ('from-sql', '{url}', 'from-sql', 'customer-7', {seconds})"
            ),
            false => format!(
                "SELECT onceward_queue('from-sql', '{url}', context => 'from-sql',
                     in_order => 'customer-7', valid_for => '{seconds} seconds')"
            ),
        };
        database.run(&queue).await;
    }
}

/// Only then does the outbox take rows from SQL.
async fn is_plain(database: &AppDatabase) -> bool {
    database.count("onceward_outbox_sealed").await == 0
}

async fn check(database: &AppDatabase, journal: Arc<dyn Journal>) {
    let (server, outbox) = (TestServer::start().await, database.outbox().await);
    let client = shop(&server, &journal).bearer_auth("sk_test_rotated").build().unwrap();
    let charge = |name| post(&client, "/charges", name).send();
    let key = async |name| client.status(name).await.unwrap().unwrap().key().map(String::from);
    let last_key = || server.requests().pop().unwrap().key().map(String::from);

    let error = charge("pruned").await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::AnswerNotStored, Outcome::Applied));
    let stranger = shop(&server, &journal).account("acct_2").bearer_auth("sk_test_2").build();
    let error = post(&stranger.unwrap(), "/charges", "in-doubt").send().await.unwrap_err();
    assert_eq!((error.kind(), server.requests().len()), (ErrorKind::CredentialChanged, 0));

    let old_key = key("in-doubt").await;
    assert!(charge("in-doubt").await.unwrap().is_success());
    assert_eq!(last_key(), old_key);
    assert!(charge("refused").await.unwrap().is_success());
    let refused = client.status("refused").await.unwrap().unwrap();
    let history: Vec<_> = refused.history().iter().map(|it| (it.kind(), it.status())).collect();
    assert_eq!(history[0], (EventKind::Attempt, Some(StatusCode::BAD_REQUEST)));

    let admin = Admin::new(&journal).with_outbox(outbox.clone());
    for (name, decision) in [("delayed", EventKind::Rescheduled), ("unheard", EventKind::Discarded)]
    {
        let last = admin.find(name).await.unwrap()[0].history().last().unwrap().clone();
        assert_eq!((last.kind(), last.by(), last.note()), (decision, Some("ada"), Some("é")));
    }

    // The head of the key goes first, under its old key. What was heard is not heard again.
    let old_key = key("upgrade").await;
    database.commit([row(&client, "heard").encode().unwrap()]).await;
    let mut expected = vec!["upgrade", "cancel"];
    expected.extend(is_plain(database).await.then_some("from-sql"));
    assert_eq!(drain(&client, &outbox).await, expected);
    assert_eq!(server.requests()[2].key(), old_key.as_deref());
    assert_eq!(server.effects(), 2 + expected.len());
    assert_eq!(database.count("onceward_outcomes WHERE name = 'heard'").await, 1);

    records::check(&journal).await;
    outbox::check(outbox, &journal).await;
    assert_eq!(database.texts("SELECT name FROM onceward_outbox_jobs").await, ["delayed"]);
}

#[tokio::test]
async fn every_record_and_row_does_what_it_would_have() {
    for (kind, keys) in KINDS {
        for database in databases_of("0.3", kind).await {
            check(&database, open_with_keys(&database.places()[1], keys).await).await;
        }
    }
}

/// `scripts/test --test stored release_0_3 -- --ignored`
#[tokio::test]
#[ignore = "writes the fixtures"]
async fn write_the_fixtures() {
    let keep = |name: &str, contents: &[u8]| {
        let file = File::create_new(fixture(&format!("0.3/{name}")));
        file.expect("a fixture is never written again").write_all(contents).unwrap();
    };
    for (kind, keys) in KINDS {
        let sqlite = AppDatabase::Sqlite(JournalFile::new());
        sqlite.run("PRAGMA page_size = 1024; VACUUM").await;
        let postgres = AppDatabase::postgres().await.expect("this needs PostgreSQL");
        for database in [&sqlite, &postgres] {
            write(database, open_with_keys(&database.places()[1], keys).await).await;
            database.age_records(10 * YEAR).await;
            database.age_rows(10 * YEAR).await;
        }
        for (store, place) in ["outbox", "journal"].into_iter().zip(sqlite.places()) {
            let file = rusqlite::Connection::open(&place).unwrap();
            file.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            keep(&format!("{kind}_{store}.db"), &fs::read(place).unwrap());
        }
        let data = dump(&postgres).await;
        let sql = [PostgresJournal::SCHEMA, Outbox::POSTGRES_SCHEMA, &data].join("\n");
        keep(&format!("{kind}_postgres.sql"), sql.as_bytes());
    }
    let rows = outbox::rows(AppDatabase::sqlite().await.unwrap().journal().await);
    keep("rows.jsonl", rows.map(|row| row + "\n").concat().as_bytes());
}

/// Statements that give each table the rows that it has, and each sequence its value.
async fn dump(postgres: &AppDatabase) -> String {
    const TABLES: &str = "
        SELECT table_name || ' ' || string_agg(column_name, ', ' ORDER BY ordinal_position)
        FROM information_schema.columns
        WHERE table_schema = current_schema AND is_generated = 'NEVER' GROUP BY table_name";
    const SEQUENCES: &str = r"
        SELECT format(E'SELECT setval(%L, %s);\n', sequencename, last_value)
        FROM pg_sequences WHERE schemaname = current_schema AND last_value IS NOT NULL";
    let mut sql = String::new();
    for table in postgres.texts(TABLES).await {
        let (table, columns) = table.split_once(' ').unwrap();
        let rows = format!("SELECT quote_nullable(json_agg(it)::text) FROM {table} AS it");
        sql += &format!(
            "DELETE FROM {table};\nINSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE\n\
             SELECT {columns} FROM json_populate_recordset(NULL::{table}, {});\n",
            postgres.texts(&rows).await.concat()
        );
    }
    sql + &postgres.texts(SEQUENCES).await.concat()
}
