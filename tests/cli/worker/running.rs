//! What it sends, how it stops, and what it serves.

use std::process::Stdio;
use std::time::Duration;

use onceward::testing::ServerFault::Delay;
use onceward::testing::TestServer;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

use super::App;
use crate::command::{finish, run};
use crate::support::clients::{DAY, keyed};
use crate::support::outbox::AppDatabase;

struct Running {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        Self { log: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    /// The rest of the first line that has `text`.
    async fn logs(&mut self, text: &str) -> String {
        loop {
            let line = self.log.next_line().await.unwrap().expect(text);
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
    }

    async fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }
}

#[tokio::test]
async fn only_rows_from_sql_for_a_configured_api_are_sent() {
    for database in
        [AppDatabase::sqlite().await, AppDatabase::postgres().await].into_iter().flatten()
    {
        let (app, elsewhere) = (App::on(database, "").await, TestServer::start().await);
        let client = keyed(app.server.url()).build().unwrap();
        app.database
            .commit([client.post("/rust").operation("rusty").queue().encode().unwrap()])
            .await;
        app.queue("ours", "/sql", &[("body", "{}")]).await;
        app.queue("stray", elsewhere.url(), &[]).await;

        let ran = app.drain().await;

        assert_eq!(app.seen("content-type"), ["/sql application/json"]);
        assert_eq!(app.outcomes("name = 'ours' AND outcome = 'applied' AND status = 201").await, 1);
        assert!(
            ran.stderr.contains("no [[api]] has this origin") && ran.stderr.contains("rows_left=2"),
            "{ran:#?}"
        );
        let listing = app.listing().await;
        assert!(listing.contains("stray") && listing.contains("rusty"), "{listing}");

        app.configure("rows_from_rust = true");
        app.drain().await;
        assert_eq!((app.server.effects(), elsewhere.requests().len()), (2, 0));
    }
}

#[tokio::test]
async fn an_operator_finds_the_workers_journal_from_the_outbox_alone() {
    for database in
        [AppDatabase::sqlite().await, AppDatabase::postgres().await].into_iter().flatten()
    {
        let app = App::on(database, "").await;
        app.queue("a", "/a", &[]).await;
        app.drain().await;
        let ran = run(&["show", "a", "--outbox", &app.database.places()[0]]).await;
        assert!(ran.code == 0 && ran.stdout.contains("applied"), "{ran:#?}");
    }
}

#[tokio::test]
async fn drain_also_sends_what_a_trigger_queues_for_another_api() {
    let mail = TestServer::start().await;
    let app = App::new(&format!("[[api]]\nbase_url = '{}'", mail.url())).await;
    let receipt = format!("INSERT INTO onceward_queue (name, url) VALUES ('b', '{}')", mail.url());
    let on_charge = "AFTER INSERT ON onceward_outcomes WHEN NEW.name = 'a'";
    app.database.run(&format!("CREATE TRIGGER mail {on_charge} BEGIN {receipt}; END")).await;
    app.queue("a", "/a", &[]).await;

    app.drain().await;

    assert_eq!((app.server.effects(), mail.effects()), (1, 1));
}

#[tokio::test]
async fn sigterm_lets_a_request_finish_and_takes_no_new_row() {
    for arguments in [&[][..], &["--drain"]] {
        let app = App::new("").await;
        app.server.script([Delay(Duration::from_secs(2))]);
        app.queue("under way", "/a", &[]).await;
        let mut worker = Running::start(app.worker().args(arguments));
        app.server.wait_for_requests(1).await;

        worker.terminate().await;
        worker.logs("stopping").await;
        app.queue("later", "/b", &[]).await;

        assert!(worker.child.wait().await.unwrap().success());
        assert_eq!(app.outcomes("name = 'under way' AND outcome = 'applied'").await, 1);
        assert_eq!(app.server.requests().len(), 1);
    }
}

#[tokio::test]
async fn second_signal_stops_it_at_once() {
    let app = App::new("").await;
    app.server.script([Delay(DAY)]);
    app.queue("a", "/a", &[]).await;
    let mut worker = Running::start(&mut app.worker());
    app.server.wait_for_requests(1).await;

    for said in ["stopping", "stopped at once"] {
        worker.terminate().await;
        worker.logs(said).await;
    }

    assert_eq!(worker.child.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn health_follows_the_database_and_metrics_count_calls() {
    let Some(cluster) = crate::support::postgres::Cluster::new() else { return };
    let app = App::new("").await;
    let arguments = ["worker", "--outbox", &cluster.url(), "--config", app.config.path()];
    let mut worker =
        Running::start(crate::command::onceward(&arguments).args(["--listen", "127.0.0.1:0"]));
    let address = worker.logs("/metrics on ").await;
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let get = async |path| http.get(format!("{address}{path}")).send().await.unwrap();

    assert_eq!(get("/health").await.status(), 200);
    let sql = crate::support::postgres::connect(&cluster.url()).await;
    sql.execute("SELECT onceward_queue('a', $1)", &[&app.server.url()]).await.unwrap();
    worker.logs("applied").await;
    let metrics = get("/metrics").await.text().await.unwrap();
    let is_our_call =
        |line: &str| line.starts_with("onceward_calls_total") && line.contains("\"applied\"");
    assert!(metrics.lines().any(|line| is_our_call(line) && line.ends_with(" 1")), "{metrics}");
    assert!(metrics.contains("onceward_gauges_refreshed_timestamp_seconds"), "{metrics}");

    cluster.crash();
    assert_eq!(get("/health").await.status(), 503);
    cluster.start();
    while get("/health").await.status() != 200 {}
}

#[tokio::test]
async fn wrong_database_or_journal_stops_it_with_the_cause() {
    let app = App::new("").await;
    let mistyped = format!("{}.typo", app.database.places()[0]);
    let ran = run(&["worker", "--outbox", &mistyped, "--config", app.config.path()]).await;
    ran.assert_error(2, "no such file");
    assert!(!std::fs::exists(mistyped).unwrap());

    app.queue("a", "/a", &[]).await;
    app.drain().await;
    app.queue("a", "/a", &[]).await;
    let ran = finish(app.worker().args(["--journal", &app.database.places()[1]])).await;
    ran.assert_error(1, "journal");
    assert_eq!(app.server.requests().len(), 1);
}
