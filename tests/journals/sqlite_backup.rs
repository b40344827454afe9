//! Backing up a SQLite journal that is in use, and restoring it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Client, SqliteJournal};
use rusqlite::Connection;

use crate::fixture::{charge, leave_open, send_all};
use crate::support::child::{self, Child};
use crate::support::clients::{self, JournalFile};

fn client(server: &TestServer, journal: &SqliteJournal) -> Client {
    clients::keyed(server.url()).journal(journal).build().unwrap()
}

async fn pay(client: &Client, names: impl Iterator<Item = u32>) {
    for result in send_all(names.map(|n| charge(client, &n.to_string()))).await {
        assert!(result.unwrap().is_success());
    }
}

#[tokio::test]
async fn a_copy_made_during_calls_is_whole_and_remembers_all_before_it() {
    let (server, file, copy) = (TestServer::start().await, JournalFile::new(), JournalFile::new());
    let journal = file.open().await;
    let app = client(&server, &journal);
    pay(&app, 0..50).await;
    leave_open(&server, LoseAck, [charge(&app, "50")]).await;

    let (backed_up, ()) = tokio::join!(journal.backup(copy.path()), pay(&app, 100..200));

    backed_up.unwrap();
    assert_eq!(copy.files(), [copy.path()]);
    assert_eq!(copy.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let check = "PRAGMA integrity_check";
    let verdict = Connection::open(copy.path()).unwrap().query_row(check, [], |row| row.get(0));
    assert_eq!(verdict, Ok("ok".to_owned()));
    let restored = SqliteJournal::open_existing(copy.path()).await.unwrap();
    pay(&client(&server, &restored), 0..52).await;
    assert_eq!(server.effects(), 51 + 100 + 1);
}

#[tokio::test]
async fn a_backup_is_not_opened_beside_the_log_that_a_crash_left() {
    let (server, file, crashed) =
        (TestServer::start().await, JournalFile::new(), JournalFile::new());
    let journal = file.open().await;
    let app = client(&server, &journal);
    pay(&app, 0..50).await;
    journal.backup(crashed.path()).await.unwrap();
    pay(&app, 50..60).await;
    let old_log = crashed.directory().join("journal.db-wal");
    fs::copy(file.directory().join("journal.db-wal"), &old_log).unwrap();

    let error = SqliteJournal::open(crashed.path()).await.unwrap_err().to_string();

    assert!(error.contains("-wal\" is left from before a backup was restored"), "{error}");
    fs::remove_file(old_log).unwrap();
    pay(&client(&server, &crashed.open().await), 0..50).await;
    assert_eq!(server.requests().len(), 60);
}

#[tokio::test]
async fn a_backup_needs_no_write_lock_and_takes_any_name() {
    let file = JournalFile::new();
    let journal = file.open().await;
    let writer = Connection::open(file.path()).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();

    let not_utf8 = cfg!(target_os = "linux").then_some(&b"\xff"[..]);
    for name in [&b"it's ?mode=ro #1"[..]].into_iter().chain(not_utf8) {
        let directory = file.directory().join(OsStr::from_bytes(name));
        fs::create_dir(&directory).unwrap();
        let copy = directory.join(OsStr::from_bytes(name));
        journal.backup(&copy).await.unwrap();
        SqliteJournal::open_existing(copy).await.unwrap();
    }
}

#[tokio::test]
async fn a_backup_overwrites_nothing() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let journal = file.open().await;
    let at = |name| file.directory().join(name);
    fs::write(at("taken"), "kept").unwrap();
    fs::write(at("old-wal"), "kept").unwrap();
    symlink(file.path(), at("link")).unwrap();
    symlink(at("nowhere"), at("dangling")).unwrap();
    let before = file.files().len();

    for (name, why) in [
        ("taken", "exists"),
        ("old", "old-wal\" exists"),
        ("link", "exists"),
        ("dangling", "exists"),
        ("./journal.db", "own files"),
        ("journal.db-wal", "own files"),
        ("journal.db-journal", "own files"),
        ("missing/copy", "No such file"),
        ("..", "not a file's name"),
    ] {
        let error = journal.backup(at(name)).await.unwrap_err().to_string();
        assert!(error.contains(why), "{name}: {error}");
    }

    assert_eq!(file.files().len(), before);
    assert_eq!(fs::read(at("taken")).unwrap(), b"kept");
    pay(&client(&server, &journal), 0..1).await;
}

#[tokio::test]
#[ignore = "a child process"]
async fn backing_up() {
    let Some((journal, copy)) = child::job::<(PathBuf, PathBuf)>() else { return };
    let journal = SqliteJournal::open_existing(journal).await.unwrap();
    child::report(&journal.backup(copy).await.unwrap_err().to_string());
}

#[tokio::test]
async fn a_backup_that_does_not_fit_leaves_nothing() {
    let (server, file, copy) = (TestServer::start().await, JournalFile::new(), JournalFile::new());
    let app = client(&server, &file.open().await);
    leave_open(&server, LoseAck, [charge(&app, "large").body(vec![b'x'; 1 << 20])]).await;
    drop(app);

    let job = (file.path(), copy.path());
    let child = Child::spawn_with_file_limit("sqlite_backup::backing_up", &job, 256 << 10);

    let error: String = child.report().await;
    assert!(error.contains("disk"), "{error}");
    assert!(copy.files().is_empty());
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_command_backs_up_a_running_app() {
    let (server, file, copy) = (TestServer::start().await, JournalFile::new(), JournalFile::new());
    let app = client(&server, &file.open().await);
    pay(&app, 0..3).await;
    let backup = async |journal: &OsStr| {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_onceward"));
        command.args(["backup", "--journal"]).arg(journal).arg(copy.path());
        let output = command.output().await.unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };

    let said = format!("Backed up to {}.\n", copy.path().display());
    assert_eq!(backup(file.path().as_ref()).await, (Some(0), said));

    let (code, said) = backup(file.path().as_ref()).await;
    assert!(code == Some(1) && said.contains("exists"), "{said}");
    let (code, said) = backup("postgres://app:secret@127.0.0.1/shop".as_ref()).await;
    assert!(code == Some(2) && said.contains("pg_dump") && !said.contains("secret"), "{said}");
    pay(&client(&server, &copy.open().await), 0..3).await;
    assert_eq!(server.effects(), 3);
}
