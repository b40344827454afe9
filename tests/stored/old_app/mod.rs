//! A process of release 0.2 that is still running during a migration, and restarted after it.

use std::process::Stdio;

use onceward::testing::TestServer;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::clients;
use crate::support::outbox::AppDatabase;

struct OldApp(Child, Lines<BufReader<ChildStdout>>);

impl OldApp {
    fn command(server: &TestServer, database: &AppDatabase) -> Command {
        let program = std::env::var_os("ONCEWARD_OLD_APP").expect("scripts/upgrade runs this");
        let ([outbox, journal], mut command) = (database.places(), Command::new(program));
        command.args([server.url(), &journal, &outbox]).kill_on_drop(true);
        command
    }

    fn start(server: &TestServer, database: &AppDatabase) -> Self {
        let mut command = Self::command(server, database);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, answers)
    }

    /// Says whether it worked.
    async fn order(&mut self, order: &str) -> bool {
        self.0.stdin.as_mut().unwrap().write_all(format!("{order}\n").as_bytes()).await.unwrap();
        self.1.next_line().await.unwrap().expect("the old app has ended") == "ok"
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "scripts/upgrade runs it"]
async fn it_fails_from_the_migration_on_and_nothing_is_lost_or_repeated() {
    for database in [AppDatabase::sqlite().await.unwrap(), AppDatabase::postgres().await.unwrap()] {
        let server = TestServer::start().await;
        let mut old = OldApp::start(&server, &database);
        let (mut charges, mut rows) = (0, 0);
        let keep_working = async {
            while old.order(&format!("charge {charges}")).await {
                charges += 1;
                rows += usize::from(old.order(&format!("queue row-{rows}")).await);
            }
        };
        let migrate = async {
            server.wait_for_requests(20).await;
            (database.journal().await, database.outbox().await)
        };
        let ((), (journal, outbox)) = tokio::join!(keep_working, migrate);

        let sent = server.requests().len();
        assert!(!old.order("charge late").await && !old.order("charge 0").await);
        rows += usize::from(old.order("queue late-row").await);
        drop(old.0.stdin.take());
        assert!(old.0.wait().await.unwrap().success());
        let files =
            || ["", "-wal"].map(|end| std::fs::read(database.places()[1].clone() + end).ok());
        let before = files();
        let restarted = OldApp::command(&server, &database).output().await.unwrap();
        assert!(files() == before, "the refused journal was changed");
        assert!(String::from_utf8_lossy(&restarted.stderr).contains("from a newer release"));
        assert_eq!(server.requests().len(), sent);

        let client = clients::keyed(server.url()).journal(journal).build().unwrap();
        for name in (0..=charges).map(|n| n.to_string()) {
            let charge = client.post("/charges").operation(&name).body(name.clone());
            assert!(charge.send().await.unwrap().is_success());
        }
        client.worker(outbox).without_handler().drain().await.unwrap();
        assert_eq!(server.effects(), charges + 1 + rows);
    }
}
