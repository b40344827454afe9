//! The outbox as a guest in the app's SQLite file.

use std::fs;

use onceward::{Action, OperationState, Outbox, Outcome};
use rusqlite::{Connection, TransactionBehavior};
use tempfile::TempDir;

use crate::fixture::{Fixture, MOMENT, charge, eventually, row, while_running};
use crate::support::clients::JournalFile;
use crate::support::outbox::AppDatabase;

on_store! { sqlite:
    rusqlite_queues_in_a_transaction_that_commits_and_not_in_one_that_rolls_back,
    an_idle_poll_needs_no_write_lock,
    a_worker_waits_for_the_apps_transaction,
    the_log_stays_bounded_when_only_we_write,
    triggers_that_a_schema_tool_dropped_are_made_again_and_no_row_is_lost,
    a_row_that_the_restored_trigger_refuses_is_listed_and_stops_no_other,
    a_worker_stops_when_the_file_is_replaced,
    a_worker_stops_at_a_mistyped_path_but_may_start_before_its_app,
    no_attempt_rewrites_a_body,
    an_id_is_never_used_again
}

fn app(fixture: &Fixture) -> Connection {
    Connection::open(&fixture.database.places()[0]).unwrap()
}

fn log_size(fixture: &Fixture) -> u64 {
    fs::metadata(format!("{}-wal", fixture.database.places()[0])).unwrap().len()
}

async fn rusqlite_queues_in_a_transaction_that_commits_and_not_in_one_that_rolls_back(
    fixture: Fixture,
) {
    let (client, mut app) = (fixture.client(), app(&fixture));
    app.execute("CREATE TABLE orders (name TEXT)", []).unwrap();
    for (name, commit) in [("abandoned", false), ("placed", true)] {
        let transaction = app.transaction_with_behavior(TransactionBehavior::Immediate).unwrap();
        transaction.execute("INSERT INTO orders VALUES (?1)", [name]).unwrap();
        assert_eq!(transaction.execute(Outbox::SQLITE_INSERT, [row(&client, name)]).unwrap(), 1);
        fixture.drain(&client).await;
        assert_eq!(fixture.requests(), 0);
        if commit { transaction.commit() } else { transaction.rollback() }.unwrap();
    }
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.only().name(), fixture.server.effects()), ("placed", 1));
    assert_eq!(fixture.database.count("orders").await, 1);
}

async fn an_idle_poll_needs_no_write_lock(fixture: Fixture) {
    let (client, app) = (fixture.client(), app(&fixture));
    fixture.queue(&client.scoped("another worker's"), "a").await;
    app.execute_batch("BEGIN IMMEDIATE").unwrap();
    fixture.drain(&client).await;
    fixture.worker(&client.scoped("idle")).drain().await.unwrap();
}

async fn a_worker_waits_for_the_apps_transaction(fixture: Fixture) {
    let (client, app) = (fixture.client(), app(&fixture));
    fixture.queue(&client, "a").await;
    app.execute_batch("BEGIN IMMEDIATE").unwrap();
    while_running(fixture.worker(&client), async {
        tokio::time::sleep(10 * MOMENT).await;
        assert_eq!(fixture.requests(), 0);
        app.execute_batch("COMMIT").unwrap();
        eventually(async || fixture.rows().await.is_empty()).await;
    })
    .await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn the_log_stays_bounded_when_only_we_write(fixture: Fixture) {
    let client = fixture.client();
    for n in 0..40 {
        let large = charge(&client, &n.to_string()).body(vec![0; 1 << 20]).queue();
        fixture.outbox.push(large.encode().unwrap()).await.unwrap();
    }
    assert!(log_size(&fixture) < 12 << 20, "{}", log_size(&fixture));
}

async fn triggers_that_a_schema_tool_dropped_are_made_again_and_no_row_is_lost(fixture: Fixture) {
    let client = fixture.client();
    while_running(fixture.worker(&client).poll_every(MOMENT), async {
        let ours = "SELECT 'DROP ' || type || ' ' || name || ';' FROM sqlite_master
            WHERE type IN ('trigger', 'index') AND name GLOB 'onceward_*'";
        let (app, drops) = (app(&fixture), fixture.database.texts(ours).await.concat());
        app.execute_batch(&format!("BEGIN IMMEDIATE; {drops}")).unwrap();
        app.execute(Outbox::SQLITE_INSERT, [row(&client, "a")]).unwrap();
        app.execute_batch("COMMIT").unwrap();
        eventually(async || fixture.outcomes().await == ["a applied"]).await;
    })
    .await;
    fixture.assert_empty().await;
}

async fn a_row_that_the_restored_trigger_refuses_is_listed_and_stops_no_other(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.run("DROP TRIGGER onceward_outbox_insert").await;
    fixture.database.commit(["{}".into(), "not JSON".into(), row(&client, "a")]).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.outcomes().await, ["a applied"]);
    let refused: [_; 2] = fixture.rows().await.try_into().unwrap();
    for row in refused {
        assert_eq!(row.state(), OperationState::Unreadable);
        fixture.admin().act(&row.into(), Action::Discard).await.unwrap();
    }
    fixture.assert_empty().await;
}

async fn a_worker_stops_when_the_file_is_replaced(fixture: Fixture) {
    let [path, _] = fixture.database.places();
    let worker = fixture.worker(&fixture.client()).poll_every(MOMENT);
    let worker = tokio::spawn(worker.run_until(std::future::pending::<()>()));
    app(&fixture).execute("VACUUM INTO ?1", [format!("{path}.new")]).unwrap();
    fs::rename(format!("{path}.new"), path).unwrap();
    let error = worker.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("replaced"), "{error}");
}

async fn a_worker_stops_at_a_mistyped_path_but_may_start_before_its_app(fixture: Fixture) {
    let (client, typo) = (fixture.client(), format!("{}x", fixture.database.places()[0]));
    fixture.drain(&client).await;
    let link = format!("{typo}-link");
    std::os::unix::fs::symlink(&fixture.database.places()[0], &link).unwrap();
    client.worker(Outbox::sqlite(link).await.unwrap()).without_handler().drain().await.unwrap();
    fixture.queue(&client, "a").await;
    let drain_at_typo = async || {
        client.worker(Outbox::sqlite(&typo).await.unwrap()).without_handler().drain().await
    };
    for _ in 0..2 {
        let error = drain_at_typo().await.unwrap_err().to_string();
        assert!(error.contains(&typo) && error.contains("Check the path"), "{error}");
    }
    fixture.drain(&client).await;
    assert_eq!(fixture.server.effects(), 1);

    // It was a second app's file after all.
    Connection::open(&typo).unwrap().execute("CREATE TABLE orders (name TEXT)", []).unwrap();
    drain_at_typo().await.unwrap();
}

async fn no_attempt_rewrites_a_body(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.keep_failing(onceward::testing::ServerFault::LoseRequest);
    let large = charge(&client, "a").body(vec![0; 1 << 20]).queue().encode().unwrap();
    fixture.outbox.push(large).await.unwrap();
    let before = log_size(&fixture);
    fixture.drain(&client).await;
    let written = log_size(&fixture) - before;
    assert!(0 < written && written < 64 << 10, "{written}");
}

async fn an_id_is_never_used_again(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let first = fixture.only_row().await.id();
    fixture.drain(&client).await;
    fixture.queue(&client, "b").await;
    assert!(fixture.only_row().await.id() > first);
}

#[tokio::test]
async fn the_apps_settings_stay_as_they_were_even_without_a_write_ahead_log() {
    let fixture = {
        let database = AppDatabase::Sqlite(JournalFile::new());
        database.run("PRAGMA user_version = 41; PRAGMA application_id = 7").await;
        database.run(Outbox::SQLITE_SCHEMA).await;
        Outbox::sqlite_existing(&database.places()[0]).await.unwrap();
        Fixture::new(database).await
    };
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    let settings = "pragma_user_version, pragma_application_id, pragma_journal_mode
        WHERE user_version = 41 AND application_id = 7 AND journal_mode = 'delete'";
    assert_eq!(fixture.database.count(settings).await, 1);
}

#[tokio::test]
async fn many_may_create_the_tables_at_once() {
    let database = AppDatabase::sqlite().await.unwrap();
    futures_util::future::join_all((0..8).map(|_| database.outbox())).await;
    assert_eq!(database.count("onceward_outbox_format").await, 1);
}

#[tokio::test]
async fn what_is_not_the_apps_database_is_refused_untouched() {
    let directory = TempDir::new().unwrap();
    let (absent, text) = (directory.path().join("absent.db"), directory.path().join("notes.txt"));
    fs::write(&text, "not a database, ".repeat(100)).unwrap();
    let journal = JournalFile::new();
    drop(journal.open().await);
    let refusals = [
        (Outbox::sqlite_existing(&absent).await, "there is no outbox there"),
        (Outbox::sqlite(&text).await, "not a database"),
        (Outbox::sqlite(journal.path()).await, "it is a journal"),
        (Outbox::sqlite(directory.path()).await, "unable to open"),
    ];
    for (refusal, cause) in refusals {
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(!absent.exists() && !journal.contents().contains("onceward_outbox_jobs"));
    assert_eq!(fs::read_to_string(text).unwrap(), "not a database, ".repeat(100));
}
