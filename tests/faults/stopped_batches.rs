//! A batch that stops early leaves in doubt only what may have been on the wire.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use onceward::testing::TestServer;
use onceward::{Admin, Credentials, SqliteJournal};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::support::child::{self, Child};
use crate::support::clients::{JournalFile, builder, fast};
use crate::support::raw::RawServer;

const ROWS: usize = 40;

/// What the rows are waiting for when the batch stops.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Waiting {
    /// It is killed.
    ForTheRateLimit,
    /// In these two, `main` returns.
    ForCredentials,
    ToConnectAgain,
}

#[derive(Serialize, Deserialize)]
struct Batch {
    url: String,
    journal: PathBuf,
    waiting: Waiting,
}

impl Batch {
    fn spawn(url: &str, journal: &JournalFile, waiting: Waiting) -> Child {
        let batch = Self { url: url.into(), journal: journal.path(), waiting };
        Child::spawn("stopped_batches::run_as_child", &batch)
    }

    /// Returns once every row is waiting.
    async fn run(self) {
        let (waits, mut waiting) = mpsc::unbounded_channel();
        let client = builder(&self.url).journal(SqliteJournal::open(&self.journal).await.unwrap());
        let year = Duration::from_secs(365 * 24 * 3600);
        let client = match self.waiting {
            Waiting::ForTheRateLimit => client.rate_limit(1),
            Waiting::ForCredentials => client.credentials(move |_| {
                waits.send(()).unwrap();
                std::future::pending::<Result<Credentials, _>>()
            }),
            Waiting::ToConnectAgain => client
                .retry(fast().base_delay(year).max_delay(year).deadline(2 * year))
                .on_attempt(move |_| waits.send(()).unwrap()),
        };
        let client = client.build().unwrap();
        let rows =
            (0..ROWS).map(|row| client.post("/payouts").operation(format!("row/{row}")).send());
        tokio::spawn(join_all(rows.collect::<Vec<_>>()));
        for _ in 0..ROWS {
            waiting.recv().await;
        }
    }
}

#[tokio::test]
#[ignore = "the entry of a child process"]
async fn run_as_child() {
    if let Some(batch) = child::job::<Batch>() {
        batch.run().await;
        child::report(&());
    }
}

async fn left_open(journal: &JournalFile) -> usize {
    let (mut open, mut count) = (Admin::new(journal.open().await).list(Default::default()), 0);
    while let Some(operation) = open.next().await {
        count += operation.map(|_| 1).unwrap();
    }
    count
}

#[tokio::test]
async fn a_kill_leaves_in_doubt_no_row_that_was_waiting_for_the_rate_limit() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());

    let batch = Batch::spawn(server.url(), &journal, Waiting::ForTheRateLimit);
    batch.kill_when(server.wait_for_requests(3)).await;

    // On a slow machine, a few may have been between their claim and their reply.
    let (open, sent) = (left_open(&journal).await, server.requests().len());
    assert!(open <= sent + 2 && open < ROWS / 2, "{open} are open, and {sent} were sent");
}

#[tokio::test]
async fn a_return_from_main_leaves_in_doubt_no_row_that_never_left() {
    for waiting in [Waiting::ForCredentials, Waiting::ToConnectAgain] {
        let (server, journal) = (RawServer::refusing(), JournalFile::new());

        Batch::spawn(server.url(), &journal, waiting).report::<()>().await;

        assert_eq!(left_open(&journal).await, 0, "{waiting:?}");
    }
}
