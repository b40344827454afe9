//! What one piece of work reads and writes does not grow with the other records.

use std::path::PathBuf;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Admin, SqliteJournal};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::fixture::{charge, leave_open, status};
use crate::support::child::{self, Child};
use crate::support::clients::{self, JournalFile};
use crate::support::tampering::edit_sqlite_records;

/// The bytes that this process has read and written so far.
fn bytes_moved() -> u64 {
    let counts = std::fs::read_to_string("/proc/self/io").unwrap();
    let bytes = counts.lines().filter_map(|line| line.split_once("char: "));
    bytes.map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}

#[tokio::test]
#[ignore = "a child process"]
async fn one_of_each() {
    let Some((url, path)) = child::job::<(String, PathBuf)>() else { return };
    let before = bytes_moved();
    let journal = SqliteJournal::open_existing(path).await.unwrap();
    let client = clients::keyed(&url).journal(&journal).build().unwrap();
    assert!(client.erase("open").await.unwrap());
    assert_eq!(Admin::new(&journal).prune().await.unwrap(), 0);
    assert_eq!(Admin::new(&journal).find("copy/7").await.unwrap().len(), 1);
    assert!(charge(&client, "new").send().await.unwrap().is_success());
    drop((client, journal));
    child::report(&(bytes_moved() - before));
}

#[tokio::test]
async fn erasing_pruning_finding_and_calling_touch_a_few_pages() {
    let (server, file) = (TestServer::start().await, JournalFile::new());
    let client = clients::keyed(server.url()).journal(file.open().await).build().unwrap();
    leave_open(&server, LoseAck, [charge(&client, "open")]).await;
    drop(client);
    let copies =
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers LIMIT 30000)
        INSERT INTO onceward_records SELECT origin, scope, 'copy/' || n, n, stage, generation,
            revision, created, updated, keep, record, payload FROM onceward_records, numbers";
    edit_sqlite_records(file.path(), copies);
    assert!(file.path().metadata().unwrap().len() > 15 << 20);

    let job = (server.url(), file.path());
    let moved: u64 = Child::spawn("sqlite_cost::one_of_each", &job).report().await;

    assert!(moved < 1 << 20, "{moved} bytes");
}

#[tokio::test]
async fn a_huge_request_id_is_cut_short() {
    let (server, file) = (MockServer::start().await, JournalFile::new());
    let reply = ResponseTemplate::new(502).insert_header("request-id", "x".repeat(300_000));
    Mock::given(any()).respond_with(reply).mount(&server).await;
    let client = clients::keyed(&server.uri()).journal(file.open().await).build().unwrap();

    let _ = charge(&client, "a").retry(clients::fast().max_attempts(2)).send().await;

    assert_eq!(status(&client, "a").await.request_id().map(str::len), Some(200));
    assert!(!file.contents().contains(&"x".repeat(201)));
}
