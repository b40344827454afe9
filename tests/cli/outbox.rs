//! The operator's commands and page, on a journal with an outbox.

mod many;
mod page;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{Client, Delivery, Outcome, StatusCode};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::command::{Ran, finish, onceward, run};
use crate::support::clients::{DAY, JournalFile, builder};
use crate::support::keys::{K1, open_with_keys};
use crate::support::outbox::AppDatabase;

const CARD: &str = "4242424242424242";

/// An app whose API takes no keys.
struct Shop {
    server: TestServer,
    client: Client,
    database: AppDatabase,
    keys: &'static [&'static str],
}

impl Shop {
    async fn new() -> Self {
        Self::on(AppDatabase::sqlite().await.unwrap(), &[]).await
    }

    /// On both databases, plain and sealed.
    async fn of_every_kind() -> Vec<Self> {
        let mut shops = Vec::new();
        for keys in [&[][..], &[K1]] {
            for database in [AppDatabase::sqlite().await, AppDatabase::postgres().await] {
                let Some(database) = database else { continue };
                shops.push(Self::on(database, keys).await);
            }
        }
        shops
    }

    async fn on(database: AppDatabase, keys: &'static [&'static str]) -> Self {
        let server = TestServer::start().await;
        let journal = open_with_keys(&database.places()[1], keys).await;
        let client = builder(server.url()).journal(journal).build().unwrap();
        database.outbox().await;
        Self { server, client, database, keys }
    }

    async fn queue(&self, client: &Client, name: &str, days: u32) {
        let request = client.post(format!("/parcels?card={CARD}")).operation(name).body(CARD);
        let row = request.queue().delay(days * DAY).context("Ada\x1b[2J").encode().unwrap();
        self.database.commit([row]).await;
    }

    async fn drain(&self) -> Vec<Outcome> {
        let heard = Arc::new(Mutex::new(Vec::new()));
        let notes = Arc::clone(&heard);
        let worker = self.client.worker(self.database.outbox().await).schedule([DAY]);
        let worker = worker.on_outcome(async move |delivery: Delivery| {
            notes.lock().unwrap().push(delivery.outcome());
            Ok(())
        });
        worker.drain().await.unwrap();
        heard.lock().unwrap().clone()
    }

    async fn stick(&self, name: &str) {
        self.server.script([ServerFault::LoseAck]);
        self.queue(&self.client, name, 0).await;
        assert_eq!(self.drain().await, [Outcome::Unknown]);
    }

    /// In the journal alone.
    async fn stick_call(&self, client: &Client, name: &str) {
        self.server.script([ServerFault::LoseAck]);
        let error = client.post("/parcels").operation(name).body(CARD).send().await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Unknown);
    }

    fn command(&self, args: &[&str]) -> Command {
        let [outbox, journal] = self.database.places();
        let mut command = onceward(args);
        command
            .env("ONCEWARD_OUTBOX", outbox)
            .env("ONCEWARD_JOURNAL", journal)
            .env("SUDO_USER", "ada");
        command.envs(self.keys.iter().map(|key| ("ONCEWARD_KEYS", key)));
        command
    }

    async fn run(&self, args: &[&str]) -> Ran {
        let ran = finish(&mut self.command(args)).await;
        let may_show_card = args.contains(&"--request");
        assert!(
            !ran.stdout.contains('\x1b') && (may_show_card || !ran.stdout.contains(CARD)),
            "{ran:?}"
        );
        ran
    }

    async fn run_without(&self, variable: &str, args: &[&str]) -> Ran {
        finish(self.command(args).env_remove(variable)).await
    }

    async fn text(&self, args: &[&str]) -> String {
        let ran = self.run(args).await;
        assert_eq!(ran.code, 0, "{ran:#?}");
        ran.stdout
    }

    async fn json(&self, args: &[&str]) -> Vec<Value> {
        let ran = self.run(&[args, &["--json"]].concat()).await;
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    async fn names(&self, filter: &[&str]) -> Value {
        self.json(&[&["list"], filter].concat()).await.iter().map(|it| it["name"].clone()).collect()
    }

    async fn revision(&self, name: &str) -> String {
        self.json(&["show", name]).await[0]["revision"].as_str().unwrap().to_owned()
    }
}

#[tokio::test]
async fn list_says_what_is_owed_since_when_and_why_it_waits() {
    let shop = Shop::new().await;
    assert_eq!(shop.text(&["outbox", "list"]).await, "Nothing is open.\n");
    shop.stick("stuck").await;
    shop.queue(&shop.client.scoped("live"), "later", 5).await;
    shop.database.age_rows(3 * DAY).await;
    let elsewhere = shop.client.post("https://other.example/").operation("elsewhere");
    shop.database.commit([elsewhere.queue().encode().unwrap()]).await;

    let with_journal = shop.text(&["outbox", "list"]).await;
    let alone = shop.run_without("ONCEWARD_JOURNAL", &["outbox", "list"]).await.stdout;
    for table in [with_journal, alone] {
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let (lines, url) = (table.lines().map(words).collect::<Vec<_>>(), shop.server.url());
        assert_eq!(lines.len(), 4, "{table}");
        assert_eq!(
            lines[1],
            format!("stuck - {url} 3d stuck decide a repeat is not known to be harmless")
        );
        assert_eq!(lines[2], format!("later live {url} 3d queued in 47h -"));
        assert!(lines[3].starts_with("elsewhere - https://other.example"), "{table}");
        assert!(lines[3].contains("queued due no worker takes it"), "{table}");
    }
    assert_eq!(shop.names(&["--scope", "live"]).await, json!(["later"]));
    assert_eq!(shop.names(&["--origin", "https://other.example"]).await, json!(["elsewhere"]));
    assert_eq!(shop.names(&["--needs-attention"]).await, json!(["stuck"]));
    assert_eq!(shop.run(&["pending", "--fail-after", "1d", "--scope", "live"]).await.code, 0);
    shop.run(&["pending", "--fail-after", "1d"]).await.assert_error(3, "open for 3d");
}

#[tokio::test]
async fn every_operation_is_listed_once_under_one_state_with_or_without_a_row() {
    for shop in Shop::of_every_kind().await {
        shop.stick("stuck row").await;
        shop.stick("settled row").await;
        shop.server.script([ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS); 1]);
        shop.queue(&shop.client, "waiting", 0).await;
        assert_eq!(shop.drain().await, []);
        shop.queue(&shop.client, "queued", 1).await;
        shop.queue(&shop.client, "paused", 1).await;
        shop.stick_call(&shop.client.scoped("eu"), "stuck call").await;
        assert!(
            shop.client.post("/parcels").operation("applied").send().await.unwrap().is_success()
        );
        shop.server.script([ServerFault::StatusBefore(StatusCode::BAD_REQUEST)]);
        let refused = shop.client.post("/parcels").operation("refused").remember_refusal();
        assert!(!refused.send().await.unwrap().is_success());
        // No worker has seen either of these.
        shop.text(&["pause", "paused"]).await;
        let revision = shop.revision("settled row").await;
        shop.text(&["resolve", "settled row", "--revision", &revision, "--applied", "--note", "x"])
            .await;

        let stuck = json!(["stuck row", "stuck call", "paused"]);
        assert_eq!(shop.names(&["--needs-attention"]).await, stuck);
        for (state, names) in [
            ("stuck", stuck),
            ("queued", json!(["queued"])),
            ("waiting", json!(["waiting", "settled row"])),
            ("applied", json!(["applied"])),
            ("Not-Applied", json!(["refused"])),
            ("unheard", json!([])),
        ] {
            assert_eq!(shop.names(&["--state", state]).await, names, "{state}");
        }
        let all = json!(["stuck row", "settled row", "waiting", "queued", "paused", "stuck call"]);
        assert_eq!(shop.names(&[]).await, all);

        let summary = shop.json(&["summary"]).await.remove(0);
        let part = |name: &str, fields: [&str; 3]| -> Value {
            summary[name]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!(fields.map(|field| &it[field])))
                .collect()
        };
        assert_eq!(
            part("attention", ["count", "scope", "obstacle"]),
            json!([[1, null, "not_repeatable"], [1, null, "paused"], [1, "eu", "not_repeatable"]])
        );
        assert_eq!(
            part("scopes", ["scope", "unfinished", "needs_attention"]),
            json!([[null, 5, 2], ["eu", 1, 1]])
        );
        assert_eq!([&summary["recently_applied"], &summary["recently_not_applied"]], [2, 1]);
        let ran = shop.run(&["summary"]).await;
        assert!(
            ran.code == 3 && ran.stdout.starts_with("Needing a person: 3 operations."),
            "{ran:?}"
        );

        // Its name is free between attempts, which is no "not applied".
        let alone = shop.run_without("ONCEWARD_OUTBOX", &["show", "waiting", "--json"]).await;
        assert!(alone.stdout.contains(r#""state":"waiting""#), "{alone:?}");
        assert!(alone.stderr.contains("--outbox"), "{alone:?}");
    }
}

#[tokio::test]
async fn an_unreadable_row_is_listed_among_the_others_and_can_only_be_discarded() {
    let shop = Shop::new().await;
    for name in ["damaged", "sound"] {
        shop.queue(&shop.client, name, 0).await;
    }
    shop.database.rewrite("damaged", "'{'").await;
    assert_eq!(shop.run(&["outbox", "list"]).await.code, 1);
    let rows = shop.json(&["outbox", "list"]).await;
    assert_eq!([&rows[0]["state"], &rows[1]["state"]], ["unreadable", "queued"]);
    shop.run(&["outbox", "cancel", "damaged"]).await.assert_error(1, "the row is damaged");
    shop.run(&["outbox", "discard", "sound"]).await.assert_error(1, "cancel it instead");
    assert_eq!(shop.text(&["outbox", "discard", "damaged"]).await, "Discarded damaged.\n");
    assert_eq!(shop.names(&[]).await, json!(["sound"]));
}

#[tokio::test]
async fn a_stuck_row_is_shown_and_resolved_and_its_history_says_by_whom() {
    for shop in Shop::of_every_kind().await {
        shop.stick("a").await;
        let shown = shop.text(&["outbox", "show", "a"]).await;
        assert!(shown.contains("route       POST /parcels\n") && !shown.contains("Ada"), "{shown}");
        assert!(shown.contains("Z  attempt: connection lost\n"), "{shown}");
        assert!(shop.text(&["show", "a", "--context"]).await.contains("Ada"));
        assert_eq!(shop.json(&["show", "a", "--request"]).await[0]["request"]["body"], CARD);
        let revision = shop.revision("a").await;
        assert!(shown.contains(&revision));

        shop.run(&["outbox", "cancel", "a"]).await.assert_error(1, "nothing was stopped");
        let resolve = ["outbox", "resolve", "a", "--applied", "--note", "seen"];
        shop.run(&resolve).await.assert_error(2, "--revision");
        shop.text(&[&resolve[..], &["--revision", &revision]].concat()).await;

        assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::Applied], 1));
        let shown = shop.text(&["show", "a"]).await;
        assert!(shown.contains("resolved as applied by ada: seen\n"), "{shown}");
    }
}

#[tokio::test]
async fn cancel_retry_and_reschedule_act_on_one_operation() {
    let shop = Shop::new().await;
    shop.queue(&shop.client, "a", 1).await;
    shop.queue(&shop.client.scoped("live"), "a", 1).await;
    shop.queue(&shop.client, "b", 1).await;
    shop.run(&["outbox", "cancel", "a"]).await.assert_error(2, "--scope");

    shop.text(&["outbox", "cancel", "a", "--scope", "", "--by", "Grace"]).await;
    assert_eq!(shop.drain().await, [Outcome::NotApplied]);
    assert_eq!(shop.json(&["show", "a", "--scope", ""]).await[0]["history"][0]["by"], "Grace");

    shop.run(&["outbox", "retry", "b"]).await.assert_error(1, "not due for 23h; reschedule");
    assert_eq!((shop.drain().await, shop.server.effects()), (vec![], 0));
    shop.text(&["outbox", "reschedule", "b", "--delay", "0s"]).await;
    shop.server.script([ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    assert_eq!(shop.drain().await, []);
    assert_eq!(shop.text(&["outbox", "retry", "b"]).await, "Retried b.\n");
    assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::Applied], 1));
    assert_eq!(shop.json(&["list"]).await[0]["scope"], "live");
}

#[tokio::test]
async fn a_name_is_freed_only_with_consent_with_the_outbox_and_with_no_row_waiting() {
    let shop = Shop::new().await;
    shop.queue(&shop.client, "a", 0).await;
    assert_eq!(shop.drain().await, [Outcome::Applied]);
    shop.queue(&shop.client, "a", 0).await;

    shop.run(&["free", "a", "--yes"]).await.assert_error(1, "a row waits on it");
    shop.run_without("ONCEWARD_OUTBOX", &["free", "a", "--yes"]).await.assert_error(1, "outbox");
    shop.drain().await;
    shop.run(&["free", "a"]).await.assert_error(2, "--yes");
    assert_eq!(shop.server.effects(), 1);

    assert_eq!(shop.text(&["free", "a", "--yes"]).await, "Freed a.\n");
    let shown = shop.text(&["show", "a"]).await;
    assert!(shown.contains("freed by ada") && shown.contains("state       freed."), "{shown}");
    shop.queue(&shop.client, "a", 0).await;
    assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::Applied], 2));
}

#[tokio::test]
async fn erase_reaches_rows_and_without_the_outbox_says_that_it_did_not() {
    let shop = Shop::new().await;
    shop.stick("stuck").await;
    shop.queue(&shop.client, "unsent", 0).await;

    let partial = shop.run_without("ONCEWARD_OUTBOX", &["erase", "stuck"]).await;
    partial.assert_error(1, "did not reach the outbox's rows");
    shop.run_without("ONCEWARD_OUTBOX", &["erase", "unsent"]).await.assert_error(1, "--outbox");
    for name in ["stuck", "unsent"] {
        let erase = ["erase", name, "--by", "ada", "--note", "request 12"];
        assert_eq!(shop.text(&erase).await, "Erased 1 operation.\n");
    }
    let shown = shop.text(&["show", "unsent"]).await;
    assert!(shown.contains("erased by ada") && shown.contains("request 12"), "{shown}");

    let AppDatabase::Sqlite(files) = &shop.database else { unreachable!() };
    assert!(!files.contents().contains(CARD));
    assert_eq!((shop.drain().await, shop.server.effects()), (vec![Outcome::NotApplied], 1));
}

#[tokio::test]
async fn another_journal_changes_no_row_until_a_rebind_makes_them_stuck() {
    let (shop, other) = (Shop::new().await, JournalFile::new());
    shop.stick("sent").await;
    shop.queue(&shop.client, "later", 1).await;
    drop(other.open().await);
    let path = other.path();
    let elsewhere = async |args: &[&str]| {
        shop.run(&[args, &["--journal", path.to_str().unwrap()]].concat()).await
    };

    elsewhere(&["outbox", "cancel", "sent"]).await.assert_error(1, "Use the workers' journal");
    let resolve = ["resolve", "sent", "--not-applied", "--note", "x"];
    elsewhere(&resolve).await.assert_error(1, "Use the workers' journal");
    let rebind = ["outbox", "rebind", "--origin", shop.server.url(), "--yes"];
    elsewhere(&rebind[..4]).await.assert_error(2, "--yes");
    assert!(elsewhere(&rebind).await.stdout.ends_with("Now stuck: 1 row.\n"));

    assert!(elsewhere(&["list", "--json"]).await.stdout.contains(r#""obstacle":"unaccounted""#));
    elsewhere(&["outbox", "cancel", "sent"]).await.assert_error(1, "may have been applied");
    assert_eq!(elsewhere(&["resolve", "sent", "--applied", "--note", "x"]).await.code, 0);
    assert_eq!(elsewhere(&["list", "--needs-attention"]).await.stdout, "Nothing matches.\n");
}

#[tokio::test]
async fn it_never_creates_an_outbox_or_prints_a_password() {
    let database = AppDatabase::sqlite().await.unwrap();
    let list = async |place: &str| run(&["outbox", "list", "--outbox", place]).await;
    list(&database.places()[0]).await.assert_error(1, "there is no outbox there");
    let mistyped = list("postgres:/app:hunter2@db/shop").await;
    assert!(mistyped.code == 2 && !mistyped.stderr.contains("hunter2"), "{mistyped:?}");
    run(&["outbox", "cancel", "a"]).await.assert_error(2, "--outbox");
}

/// Longer than the quiet period.
const HOUR: Duration = Duration::from_secs(3600);
