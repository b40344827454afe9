//! Others hold SQLite's locks, or ours. Only a write may wait for them.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::pin::pin;
use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Client, Outcome};
use rusqlite::Connection;
use tokio::time::timeout;

use crate::fixture::{charge, eventually, leave_open, names, status};
use crate::support::clients::{self, JournalFile};

/// Long enough for a call to reach the journal. No test fails if it has not.
const MOMENT: Duration = Duration::from_millis(200);
const NOBODY: u32 = 65534;

async fn client(server: &TestServer, file: &JournalFile) -> Client {
    clients::keyed(server.url()).journal(file.open().await).build().unwrap()
}

async fn pay(client: &Client, name: &str) {
    assert!(charge(client, name).send().await.unwrap().is_success());
}

/// A journal with the operations "settled" and "open".
async fn used() -> (TestServer, JournalFile, Client) {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let client = client(&server, &file).await;
    pay(&client, "settled").await;
    leave_open(&server, LoseAck, [charge(&client, "open")]).await;
    (server, file, client)
}

fn lock_path(file: &JournalFile) -> std::path::PathBuf {
    file.directory().join("journal.db-lock")
}

/// As a process does that is stopped in the middle of a write.
fn hold_our_lock(file: &JournalFile) -> File {
    let lock = File::options().append(true).create(true).open(lock_path(file)).unwrap();
    lock.lock().unwrap();
    lock
}

fn begin(file: &JournalFile, sql: &str) -> Connection {
    let connection = Connection::open(file.path()).unwrap();
    connection.execute_batch(sql).unwrap();
    connection
}

fn reader(file: &JournalFile) -> Connection {
    begin(file, "BEGIN; SELECT count(*) FROM onceward_records")
}

/// The write would fail if it were made to wait for long, so its success shows that the reads
/// did not wait their turn behind it.
async fn assert_reads_pass_a_waiting_write<L>(lock: impl FnOnce(&JournalFile) -> L) {
    let (server, file, app) = used().await;
    let held = lock(&file);
    let mut waiting = pin!(charge(&app, "new").send());
    assert!(timeout(MOMENT, &mut waiting).await.is_err());

    for client in [&app, &client(&server, &file).await] {
        assert_eq!(status(client, "settled").await.outcome(), Outcome::Applied);
        pay(client, "settled").await;
    }
    assert_eq!(names(client(&server, &file).await.pending()).await, ["open"]);
    assert_eq!(server.effects(), 2);

    drop(held);
    assert!(waiting.await.unwrap().is_success());
}

#[tokio::test]
async fn reads_pass_a_write_that_waits_for_our_lock() {
    assert_reads_pass_a_waiting_write(hold_our_lock).await;
}

#[tokio::test]
async fn reads_pass_a_write_that_waits_for_sqlites_lock() {
    assert_reads_pass_a_waiting_write(|file| begin(file, "BEGIN IMMEDIATE")).await;
}

#[tokio::test]
async fn recovery_ends_well_beside_a_reader() {
    let (_server, file, app) = used().await;
    let _reader = reader(&file);

    assert_eq!(app.recover().await.unwrap().applied(), 1);
}

#[tokio::test]
async fn calls_pass_an_erasure_that_waits_for_a_reader() {
    let (server, file, app) = used().await;
    let reader = reader(&file);
    let mut erasing = pin!(app.erase("open"));
    assert!(timeout(MOMENT, &mut erasing).await.is_err());

    pay(&client(&server, &file).await, "by a job that closes").await;
    pay(&app, "by the app").await;

    drop(reader);
    assert!(erasing.await.unwrap());
    assert!(!file.contents().contains("pay for open"));
}

#[tokio::test]
async fn an_erasure_that_a_reader_outlasts_says_so() {
    let (_server, file, app) = used().await;
    let _reader = reader(&file);

    let error = app.erase("open").await.unwrap_err();

    assert!(error.to_string().contains("a reader"), "{error}");
}

/// The write gives up after a while, so it lands only if the drop returned before that.
#[tokio::test]
async fn a_drop_leaves_a_write_to_wait_for_the_lock() {
    let (server, file, app) = used().await;
    let held = hold_our_lock(&file);
    assert!(timeout(MOMENT, app.erase("settled")).await.is_err());

    drop(app);
    drop(held);

    let app = client(&server, &file).await;
    eventually(async || status(&app, "settled").await.route().is_none()).await;
}

#[tokio::test]
async fn the_lock_that_counts_is_the_one_at_the_path() {
    let (_server, file, app) = used().await;
    fs::remove_file(lock_path(&file)).unwrap();
    pay(&app, "without a lock file").await;
    fs::remove_file(lock_path(&file)).unwrap();

    let held = hold_our_lock(&file);
    let mut waiting = pin!(charge(&app, "new").send());
    assert!(timeout(MOMENT, &mut waiting).await.is_err());

    drop(held);
    assert!(waiting.await.unwrap().is_success());
}

/// Only root can give a file away, so for others the test that calls this shows nothing.
fn give_away(path: &std::path::Path) -> bool {
    let given = chown(path, Some(NOBODY), Some(NOBODY)).is_ok();
    if !given {
        eprintln!("note: this test needs root");
    }
    given
}

#[tokio::test]
async fn what_root_creates_belongs_to_the_journals_owner() {
    let (server, file, app) = used().await;
    drop(app);
    fs::remove_file(lock_path(&file)).unwrap();
    if !give_away(&file.path()) {
        return;
    }

    let root = client(&server, &file).await;
    pay(&root, "new").await;

    assert_eq!(file.files().len(), 4);
    for path in file.files() {
        let found = path.metadata().unwrap();
        assert_eq!((found.uid(), found.mode() & 0o777), (NOBODY, 0o600), "{path:?}");
    }
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn a_lock_file_that_root_left_does_not_shut_the_owner_out() {
    let (_server, file, app) = used().await;
    drop(app);
    if !(give_away(&file.path()) && give_away(file.directory())) {
        return;
    }
    // Where it was built, another user may not reach it.
    let program = file.directory().join("onceward");
    let copy = tokio::process::Command::new("cp")
        .args([env!("CARGO_BIN_EXE_onceward").as_ref(), program.as_path()])
        .status();
    assert!(copy.await.unwrap().success());

    let mut owner = tokio::process::Command::new(program);
    owner.uid(NOBODY).gid(NOBODY).args(["erase", "settled", "--journal"]).arg(file.path());

    let output = owner.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}
