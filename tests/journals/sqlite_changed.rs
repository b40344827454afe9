//! SQLite's files are copied, moved or replaced under a running app. It may send only what a
//! restart would remember.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use onceward::testing::TestServer;
use onceward::{Client, SqliteJournal};
use rusqlite::Connection;

use crate::fixture::charge;
use crate::support::child::{self, Child};
use crate::support::clients::{self, JournalFile};

async fn client(url: &str, path: &Path) -> Client {
    clients::keyed(url).journal(SqliteJournal::open(path).await.unwrap()).build().unwrap()
}

async fn pay(client: &Client, name: &str) {
    assert!(charge(client, name).send().await.unwrap().is_success());
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", path.display()).into()
}

/// Puts an exact copy in the file's place.
fn replace(path: &Path) {
    fs::copy(path, beside(path, ".new")).unwrap();
    fs::rename(beside(path, ".new"), path).unwrap();
}

/// An app that has made one charge, and a copy of its journal from before that.
struct App {
    server: TestServer,
    client: Client,
    file: JournalFile,
    old_copy: PathBuf,
}

impl App {
    async fn start() -> Self {
        let (server, file) = (TestServer::start().await, JournalFile::new());
        drop(file.open().await);
        let old_copy = file.directory().join("copy.db");
        fs::copy(file.path(), &old_copy).unwrap();
        let client = client(server.url(), &file.path()).await;
        pay(&client, "first").await;
        Self { server, client, file, old_copy }
    }

    fn path(&self, suffix: &str) -> PathBuf {
        beside(&self.file.path(), suffix)
    }

    async fn assert_refuses(&self, cause: &str) {
        assert_refuses(&self.server, &self.client, cause).await;
    }

    async fn assert_a_restart_remembers(self) {
        drop(self.client);
        pay(&client(self.server.url(), &self.file.path()).await, "first").await;
        assert_eq!(self.server.effects(), 1);
    }
}

async fn assert_refuses(server: &TestServer, client: &Client, cause: &str) {
    let sent = server.requests().len();
    for name in ["second", "third"] {
        let error = charge(client, name).send().await.expect_err("the charge was sent");
        let message = format!("{:#}", anyhow::Error::new(error));
        assert!(message.contains(cause), "{message}");
    }
    assert!(client.status("second").await.is_err());
    assert_eq!(server.requests().len(), sent);
}

#[test]
#[ignore = "a child process"]
fn visitor() {
    let Some((path, sql)) = child::job::<(PathBuf, String)>() else { return };
    Connection::open(path).unwrap().execute_batch(&sql).unwrap();
    child::report(&());
}

/// Reads its own files, which drops its POSIX locks, before each visit. It dies without closing.
#[tokio::test]
#[ignore = "a child process"]
async fn app_that_copies_its_journal() {
    let Some((url, path, sql)) = child::job::<(String, PathBuf, String)>() else { return };
    let client = client(&url, &path).await;
    for name in ["first", "second", "third"] {
        pay(&client, name).await;
        for suffix in ["", "-wal", "-shm", "-lock"] {
            let _ = fs::copy(beside(&path, suffix), beside(&path, ".copy"));
        }
        Child::spawn("sqlite_changed::visitor", &(&path, &sql)).report::<()>().await;
    }
    child::report(&());
    std::process::exit(0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_app_that_copies_its_journal_goes_on_and_forgets_nothing() {
    let look = "SELECT count(*) FROM onceward_records;";
    for sql in [look.to_owned(), format!("{look} PRAGMA wal_checkpoint(TRUNCATE)")] {
        let (server, file) = (TestServer::start().await, JournalFile::new());
        let job = (server.url(), file.path(), sql);
        Child::spawn("sqlite_changed::app_that_copies_its_journal", &job).report::<()>().await;

        let restarted = client(server.url(), &file.path()).await;
        for name in ["first", "second", "third"] {
            pay(&restarted, name).await;
        }
        assert_eq!(server.effects(), 3);
    }
}

#[tokio::test]
async fn nothing_is_sent_once_a_file_is_deleted() {
    for suffix in ["", "-wal", "-shm"] {
        let app = App::start().await;
        fs::remove_file(app.path(suffix)).unwrap();
        app.assert_refuses(&format!("journal.db{suffix}\" was deleted or moved")).await;
        if !suffix.is_empty() {
            app.assert_a_restart_remembers().await;
        }
    }
}

#[tokio::test]
async fn a_deleted_log_is_saved_before_the_app_closes() {
    let app = App::start().await;
    fs::remove_file(app.path("-wal")).unwrap();
    app.assert_refuses("deleted").await;

    fs::copy(app.path(""), &app.old_copy).unwrap();

    pay(&client(app.server.url(), &app.old_copy).await, "first").await;
    assert_eq!(app.server.effects(), 1);
}

#[tokio::test]
async fn nothing_is_sent_once_a_file_is_replaced() {
    for suffix in ["", "-wal", "-shm"] {
        let app = App::start().await;
        replace(&app.path(suffix));
        app.assert_refuses(&format!("journal.db{suffix}\" was replaced")).await;
        app.assert_a_restart_remembers().await;
    }
}

#[tokio::test]
async fn nothing_is_sent_once_the_journal_is_overwritten() {
    let app = App::start().await;
    fs::copy(&app.old_copy, app.path("")).unwrap();
    app.assert_refuses("journal.db\" was overwritten").await;
}

#[tokio::test]
async fn a_touched_journal_goes_on() {
    let app = App::start().await;
    for (n, flags) in [&[][..], &["-t", "202001010000"], &["-a"]].into_iter().enumerate() {
        let mut touch = std::process::Command::new("touch");
        touch.args(flags).args(["", "-wal", "-shm", "-lock"].map(|suffix| app.path(suffix)));
        assert!(touch.status().unwrap().success());
        pay(&app.client, &n.to_string()).await;
    }
}

#[tokio::test]
async fn an_older_copy_of_the_same_length_does_not_pass_for_a_touch() {
    let app = App::start().await;
    app.client.erase("first").await.unwrap();
    pay(&app.client, "another").await;
    let length = |path| fs::metadata(path).unwrap().len();
    assert_eq!(length(&app.old_copy), length(&app.path("")));

    fs::copy(&app.old_copy, app.path("")).unwrap();
    assert!(std::process::Command::new("touch").arg(app.path("")).status().unwrap().success());

    app.assert_refuses("journal.db\" was overwritten").await;
}

#[tokio::test]
async fn nothing_is_sent_once_the_log_is_emptied_or_overwritten() {
    for emptied in [true, false] {
        let app = App::start().await;
        let older = if emptied { Vec::new() } else { fs::read(app.path("-wal")).unwrap() };
        pay(&app.client, "another").await;
        fs::write(app.path("-wal"), older).unwrap();
        app.assert_refuses("journal.db-wal\" was overwritten").await;
    }
}

#[tokio::test]
async fn nothing_is_sent_while_the_journal_has_a_hard_link() {
    let app = App::start().await;
    fs::hard_link(app.path(""), app.path(".link")).unwrap();

    app.assert_refuses("hard link").await;
    let error = SqliteJournal::open(app.path(".link")).await.unwrap_err();
    assert!(error.to_string().contains("hard link"), "{error}");

    fs::remove_file(app.path(".link")).unwrap();
    pay(&app.client, "second").await;
}

#[tokio::test]
async fn nothing_is_sent_while_the_directory_is_elsewhere() {
    let app = App::start().await;
    let elsewhere = beside(app.file.directory(), ".moved");

    fs::rename(app.file.directory(), &elsewhere).unwrap();
    app.assert_refuses("deleted or moved").await;

    fs::rename(&elsewhere, app.file.directory()).unwrap();
    pay(&app.client, "second").await;
}

#[tokio::test]
async fn a_symlink_shares_the_journal_until_it_points_elsewhere() {
    let app = App::start().await;
    symlink(app.path(""), app.path(".link")).unwrap();
    let linked = client(app.server.url(), &app.path(".link")).await;
    pay(&linked, "first").await;
    assert_eq!(app.server.effects(), 1);

    fs::remove_file(app.path(".link")).unwrap();
    symlink(&app.old_copy, app.path(".link")).unwrap();

    assert_refuses(&app.server, &linked, "journal.db.link\" was replaced").await;
    pay(&app.client, "second").await;
}

#[tokio::test]
async fn closing_one_handle_leaves_the_other_at_work() {
    let app = App::start().await;
    pay(&client(app.server.url(), &app.path("")).await, "second").await;
    let visit = (app.path(""), "SELECT count(*) FROM onceward_records");
    Child::spawn("sqlite_changed::visitor", &visit).report::<()>().await;

    for name in ["first", "second", "third"] {
        pay(&app.client, name).await;
    }
    assert_eq!(app.server.effects(), 3);
}

#[tokio::test]
async fn a_name_settled_after_a_restore_through_sqlite_is_found() {
    let app = App::start().await;
    let (copy, mut live) = (Connection::open(&app.old_copy), Connection::open(app.path("")));
    let restore = rusqlite::backup::Backup::new(copy.as_ref().unwrap(), live.as_mut().unwrap());
    assert_eq!(restore.unwrap().step(-1).unwrap(), rusqlite::backup::StepResult::Done);
    let other = client(app.server.url(), &app.path("")).await;
    pay(&other, "second").await;

    pay(&app.client, "second").await;

    assert_eq!(app.server.effects(), 2);
}

#[tokio::test]
async fn a_name_settled_after_a_restore_with_cp_is_found_or_refused() {
    let app = App::start().await;
    app.client.erase("empties the log").await.unwrap();
    fs::copy(&app.old_copy, app.path("")).unwrap();
    if let Ok(other) = SqliteJournal::open(app.path("")).await {
        let other = clients::keyed(app.server.url()).journal(other).build().unwrap();
        let _ = charge(&other, "second").send().await;
    }

    let _ = charge(&app.client, "second").send().await;

    assert!(app.server.effects() <= 2);
}

#[tokio::test]
#[ignore = "a child process"]
async fn app_whose_working_directory_is_deleted() {
    let Some((url, directory)) = child::job::<(String, PathBuf)>() else { return };
    std::env::set_current_dir(&directory).unwrap();
    let journal = SqliteJournal::open("../journal.db").await.unwrap();
    fs::remove_dir(&directory).unwrap();
    pay(&clients::keyed(&url).journal(&journal).build().unwrap(), "first").await;
    journal.backup(directory.with_extension("copy")).await.unwrap();
    child::report(&());
}

#[tokio::test]
async fn a_deploy_may_delete_the_directory_that_the_path_was_relative_to() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let release = file.directory().join("release");
    fs::create_dir(&release).unwrap();

    let entry = "sqlite_changed::app_whose_working_directory_is_deleted";
    Child::spawn(entry, &(server.url(), release)).report::<()>().await;

    pay(&client(server.url(), &file.path()).await, "first").await;
    assert_eq!(server.requests().len(), 1);
}

/// The lock stands for the one that another host takes through a network file system.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
#[tokio::test]
async fn a_journal_that_another_host_has_open_is_refused() {
    use nix::fcntl::{FcntlArg::F_OFD_SETLK, fcntl};

    let file = JournalFile::new();
    drop(file.open().await);
    for l_start in [0x5000_0000, 0x6000_0001] {
        let other_host = fs::File::open(file.path()).unwrap();
        let l_type = nix::libc::F_RDLCK as _;
        let lock = nix::libc::flock { l_type, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
        fcntl(&other_host, F_OFD_SETLK(&lock)).unwrap();

        let error = SqliteJournal::open(file.path()).await.unwrap_err().to_string();

        assert!(error.contains("is open on another host"), "{error}");
    }
    // A child that another test is starting may hold the lock a moment longer.
    crate::fixture::eventually(async || SqliteJournal::open(file.path()).await.is_ok()).await;
}
