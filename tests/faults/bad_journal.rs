//! A journal that is full, locked, damaged or not ours.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{Outcome, SqliteJournal, StatusCode};
use rusqlite::Connection;
use serde_json::json;

use crate::caller::{Call, Ending, Payload};
use crate::charges::*;
use crate::support::clients::{JournalFile, fast, keyed};

const FREE_SPACE: u64 = 256 << 10;
const TOO_MUCH: usize = 1 << 20;

/// A journal that no process has open, and that holds one applied charge.
async fn used_journal(server: &TestServer) -> JournalFile {
    let journal = JournalFile::new();
    assert_eq!(Call::new(server.url(), &journal).run().await, Ending::first_answer());
    let connection = Connection::open(journal.path()).unwrap();
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    journal
}

/// Asserts that opening fails and changes no byte, and returns the message.
async fn refused_untouched(journal: &JournalFile) -> String {
    let before = fs::read(journal.path()).unwrap();
    let message = full_message(&SqliteJournal::open(journal.path()).await.unwrap_err());
    assert!(fs::read(journal.path()).unwrap() == before, "the file was changed");
    assert!(message.contains("journal.db"), "{message}");
    message
}

#[tokio::test]
async fn full_disk_stops_a_call_before_it_is_sent() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let call = Call { payload: Payload::Filler(TOO_MUCH), ..Call::new(server.url(), &journal) };

    let ending = call.run_with_file_limit(FREE_SPACE).await;

    let Ending::Failed { outcome, message } = ending else { panic!("{ending:?}") };
    assert!(outcome != Outcome::Applied && message.contains("disk"), "{message}");
    assert_eq!(count(&server), NOTHING);

    assert_eq!(call.run().await, Ending::first_answer());
}

#[tokio::test]
async fn disk_without_room_for_a_journal_is_an_error_that_leaves_no_wreck() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let call = Call::new(server.url(), &journal);

    let ending = call.run_with_file_limit(0).await;

    assert!(matches!(&ending, Ending::NoJournal { message } if message.contains("disk")));
    assert_eq!(count(&server), NOTHING);
    assert_eq!(call.run().await, Ending::first_answer());
}

#[tokio::test]
async fn success_is_returned_though_the_journal_cannot_record_it() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let receipt = json!("x".repeat(TOO_MUCH));
    server.answer(StatusCode::CREATED, receipt.clone());
    let call = Call::new(server.url(), &journal);
    let answered = Ending::Answered { success: true, body: receipt.to_string() };

    assert!(call.run_with_file_limit(FREE_SPACE).await == answered);

    // The record stayed pending, so the answer now comes from the server's key store.
    assert!(call.run().await == answered);
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn read_only_journal_sends_nothing() {
    let server = TestServer::start().await;
    let journal = used_journal(&server).await;
    // Permissions do not bind root. SQLite also takes a file for read-only if the write version
    // in its header is above 2.
    let file = fs::File::options().write(true).open(journal.path()).unwrap();
    file.write_all_at(&[3], 18).unwrap();
    let elsewhere = TestServer::start().await;

    let ending = Call::new(elsewhere.url(), &journal).run().await;

    let (Ending::Failed { message, .. } | Ending::NoJournal { message }) = &ending else {
        panic!("{ending:?}")
    };
    assert!(message.contains("readonly"), "{message}");
    assert_eq!(count(&elsewhere), NOTHING);
}

#[tokio::test]
async fn locked_journal_sends_nothing_and_works_again_once_free() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(journal.open().await).build().unwrap();
    let other = Connection::open(journal.path()).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();

    let brief = fast().deadline(Duration::from_secs(1));
    let error = charge(&client).retry(brief).send().await.unwrap_err();
    assert!(full_message(&error).contains("journal"), "{error}");
    assert_ne!(error.outcome(), Outcome::Applied);
    assert_eq!(count(&server), NOTHING);

    drop(other);
    assert_first_answer(&charge(&client).send().await.unwrap());
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn file_that_is_not_a_database_is_refused_untouched() {
    for content in ["x".to_owned(), "order,amount\n1,2000\n".repeat(500)] {
        let journal = JournalFile::new();
        fs::write(journal.path(), content).unwrap();
        refused_untouched(&journal).await;
        assert_eq!(journal.files(), [journal.path()]);
    }
}

#[tokio::test]
async fn database_of_another_application_is_refused_untouched() {
    let journal = JournalFile::new();
    Connection::open(journal.path()).unwrap().execute_batch("CREATE TABLE orders (id)").unwrap();

    let message = refused_untouched(&journal).await;
    assert!(message.contains("not a"), "{message}");
}

#[tokio::test]
async fn journal_from_a_newer_release_is_refused_untouched() {
    let journal = used_journal(&TestServer::start().await).await;
    Connection::open(journal.path()).unwrap().execute_batch("PRAGMA user_version = 999").unwrap();

    let message = refused_untouched(&journal).await;
    assert!(message.contains("newer"), "{message}");
}

#[tokio::test]
async fn corrupt_journal_is_not_mistaken_for_an_empty_one() {
    let server = TestServer::start().await;
    let journal = used_journal(&server).await;
    let mut bytes = fs::read(journal.path()).unwrap();
    let page_size = usize::from(u16::from_be_bytes([bytes[16], bytes[17]]));
    bytes[page_size..].fill(0xA5);
    fs::write(journal.path(), &bytes).unwrap();

    let ending = Call::new(server.url(), &journal).run().await;

    assert!(ending.is_unknown() || matches!(ending, Ending::NoJournal { .. }), "{ending:?}");
    assert!(fs::read(journal.path()).unwrap() == bytes, "the file was changed");
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn path_that_cannot_be_a_file_is_an_error() {
    let journal = JournalFile::new();
    fs::write(journal.path(), "").unwrap();

    for path in [journal.directory().to_owned(), journal.path().join("below"), "".into()] {
        assert!(SqliteJournal::open(&path).await.is_err(), "{path:?}");
    }
}

#[tokio::test]
async fn journal_files_are_for_their_owner_alone() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(journal.open().await).build().unwrap();
    assert_first_answer(&charge(&client).send().await.unwrap());

    assert!(journal.files().contains(&journal.path()));
    for file in journal.files() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
}
