//! `pending`, `show`, `recover`, `resolve`, `erase` and `prune`.

mod watching;

use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{
    Client, ClientBuilder, Contract, ErrorKind, Journal, Outcome, RequestBuilder, StatusCode,
};
use serde_json::{Value, json};

use crate::command::{Ran, Scratch, finish, onceward, run};
use crate::support::clients::{JournalFile, builder, fast};
use crate::support::postgres::Schema;
use crate::support::raw::RawServer;

const CARD: &str = "4242424242424242";
const TOKEN: &str = "sk_test_cli";
const PASSWORD: &str = "hunter2";

/// An app's client and server, and the journal that the command is pointed at.
struct Shop {
    server: TestServer,
    client: Client,
    journal: String,
    file: JournalFile,
}

impl Shop {
    async fn new() -> Self {
        Self::with(|client| client).await
    }

    async fn with(configure: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Self {
        let file = JournalFile::new();
        let place = file.path().to_str().unwrap().to_owned();
        Self::on(file.open().await, place, file, configure).await
    }

    async fn on(
        journal: impl Journal,
        place: String,
        file: JournalFile,
        configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Self {
        let server = TestServer::start().await;
        let client = builder(server.url()).contract(Contract::stripe()).journal(journal);
        let client = configure(client.bearer_auth(TOKEN)).build().unwrap();
        Self { server, client, journal: place, file }
    }

    /// The effect happens, and the reply is lost.
    async fn leave_open(&self, request: RequestBuilder) -> onceward::Error {
        self.server.script([ServerFault::LoseAck]);
        let error = request.retry(fast().max_attempts(1)).send().await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::Unknown);
        error
    }

    async fn run(&self, args: &[&str]) -> Ran {
        finish(onceward(args).args(["--journal", &self.journal]).env("TOKEN", TOKEN)).await
    }

    async fn text(&self, args: &[&str]) -> String {
        let ran = self.run(args).await;
        assert_eq!((ran.code, &*ran.stderr), (0, ""), "{ran:#?}");
        ran.stdout
    }

    async fn json(&self, args: &[&str]) -> Vec<Value> {
        lines(&self.text(&[args, &["--json"]].concat()).await)
    }

    async fn pending(&self, args: &[&str]) -> Vec<Value> {
        let listed = self.json(&[&["pending"], args].concat()).await;
        listed.iter().map(|operation| operation["name"].clone()).collect()
    }

    async fn recover(&self, args: &[&str]) -> Ran {
        let usual = ["recover", "--url", self.server.url(), "--contract", "stripe"];
        self.run(&[&usual[..], &["--token-env", "TOKEN"], args].concat()).await
    }

    async fn revision(&self, args: &[&str]) -> String {
        let shown = self.text(&[&["show"], args].concat()).await;
        shown.lines().find_map(|line| line.strip_prefix("revision")).unwrap().trim().to_owned()
    }

    async fn resolve(&self, name: &str, revision: &str, args: &[&str]) -> Ran {
        let usual = ["resolve", name, "--revision", revision, "--note", "seen in the dashboard"];
        self.run(&[&usual, args].concat()).await
    }

    fn sql(&self, statement: &str) {
        crate::support::tampering::edit_sqlite_records(&self.journal, statement);
    }

    fn let_hours_pass(&self, hours: u32) {
        let shift = format!("{hours} * 3600000");
        self.sql(&format!(
            "UPDATE onceward_records SET created = created - {shift}, updated = updated - {shift}"
        ));
    }

    /// Requests, then effects.
    fn count(&self) -> (usize, usize) {
        (self.server.requests().len(), self.server.effects())
    }
}

fn charge(client: &Client, name: &str) -> RequestBuilder {
    client.post("/v1/charges").operation(name).form(&[("card", CARD)])
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_line(text: &str, parts: &[&str]) {
    let found = text.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(found, "no line with {parts:?} in:\n{text}");
}

fn every_command(url: &str) -> [Vec<&str>; 13] {
    [
        vec!["pending"],
        vec!["show", "a"],
        vec!["recover", "--url", url, "--contract", "stripe"],
        vec!["resolve", "a", "--revision", "1.1", "--applied", "--note", "seen"],
        vec!["pause", "a"],
        vec!["unpause", "a"],
        vec!["erase", "a"],
        vec!["prune"],
        vec!["summary"],
        vec!["retry", "--all"],
        vec!["free", "a", "--yes"],
        vec!["same-account", "a", "b"],
        vec!["ui"],
    ]
}

#[tokio::test]
async fn pending_says_why_each_is_open_and_what_comes_next() {
    let shop = Shop::new().await;
    assert_eq!(shop.text(&["pending"]).await, "Nothing is open.\n");
    shop.leave_open(charge(&shop.client, "old")).await;
    shop.let_hours_pass(30);
    shop.leave_open(charge(&shop.client.scoped("eu"), "new")).await;
    assert!(charge(&shop.client, "done").send().await.unwrap().is_success());

    let table = shop.text(&["pending"]).await;

    assert_eq!(table.lines().count(), 3, "{table}");
    assert_line(&table, &["old", "30h", "stuck", "decide", "expired"]);
    assert_line(
        &table,
        &["new", "eu", shop.server.url(), "waiting", "recover within 22h", "connection lost"],
    );
    assert_eq!(shop.pending(&[]).await, ["old", "new"]);
    assert_eq!(shop.pending(&["--scope", "eu"]).await, ["new"]);
    assert_eq!(shop.pending(&["--scope", ""]).await, ["old"]);
    assert_eq!(shop.pending(&["--origin", &format!("{}/v1", shop.server.url())]).await.len(), 2);
    assert!(shop.pending(&["--origin", "https://example.com"]).await.is_empty());
}

#[tokio::test]
async fn show_finds_by_name_or_key_and_prints_a_body_only_when_asked() {
    let shop = Shop::new().await;
    let error = shop.leave_open(charge(&shop.client, "open")).await;
    shop.server.answer(StatusCode::OK, json!({ "client_secret": "pi_secret" }));
    assert!(charge(&shop.client, "done").send().await.unwrap().is_success());

    let open = &shop.json(&["show", error.key().unwrap(), "--body"]).await[0];
    assert_eq!(
        [&open["name"], &open["outcome"], &open["route"], &open["last_fault"]],
        ["open", "unknown", "POST /v1/charges", "connection_lost"]
    );
    assert!(!open.to_string().contains(CARD));
    let request = shop.text(&["show", "open", "--request"]).await;
    assert!(request.contains(&format!("card={CARD}")) && !request.contains(TOKEN), "{request}");

    let done = shop.text(&["show", "done"]).await;
    assert_line(&done, &["answer", "200 OK"]);
    assert!(!(done + &shop.text(&["show", "done", "--json"]).await).contains("pi_secret"));
    assert_line(&shop.text(&["show", "done", "--body"]).await, &["body", "pi_secret"]);
    shop.run(&["show", "other"]).await.assert_error(1, "no operation has the name or key");
    shop.run(&["show", "done", "--scope", "eu"]).await.assert_error(1, "in another scope");
}

#[tokio::test]
async fn recover_finishes_its_own_scope_with_no_second_effect() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "plain")).await;
    shop.leave_open(charge(&shop.client.scoped("eu"), "scoped")).await;

    let ran = shop.recover(&["--scope", "eu"]).await;

    assert_eq!(ran.code, 0, "{ran:#?}");
    assert_line(&ran.stdout, &["applied", "scoped", "201 Created"]);
    assert_line(&ran.stdout, &["1 applied.", "Other origins or scopes have 1 operation open"]);
    let requests = shop.server.requests();
    assert_eq!((requests[2].key(), requests[2].body()), (requests[1].key(), requests[1].body()));
    assert_eq!(requests[2].headers()["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(shop.pending(&[]).await, ["plain"]);

    assert_eq!(shop.recover(&[]).await.code, 0);
    assert!(charge(&shop.client, "plain").send().await.unwrap().replayed());
    assert_eq!(shop.count(), (4, 2));
    assert!(!shop.file.contents().contains(CARD) && !shop.file.contents().contains(TOKEN));
}

#[tokio::test]
async fn dry_run_and_older_than_send_nothing_and_change_nothing() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "old")).await;
    shop.let_hours_pass(2);
    shop.leave_open(charge(&shop.client, "new")).await;
    let before = shop.revision(&["old"]).await;

    let planned = shop.recover(&["--dry-run", "--older-than", "1h"]).await;
    let too_recent = shop.recover(&["--older-than", "3h"]).await;

    assert_eq!(planned.stdout, "would send   old  POST /v1/charges\n1 to send, 1 too recent.\n");
    assert_eq!((too_recent.code, &*too_recent.stdout), (0, "2 too recent.\n"));
    assert_eq!((shop.count(), shop.revision(&["old"]).await), ((2, 2), before));
}

#[tokio::test]
async fn recover_names_what_it_could_not_finish_and_exits_with_3() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "expired")).await;
    shop.let_hours_pass(24);
    shop.leave_open(shop.client.put("/v1/address").operation("stale").body("old")).await;
    shop.leave_open(charge(&shop.client, "refused")).await;
    shop.server.expire_keys().script([ServerFault::StatusBefore(StatusCode::UNAUTHORIZED)]);

    let ran = shop.recover(&["--json"]).await;

    let events = lines(&ran.stdout);
    let decide = |name, why| json!({ "event": "needs_decision", "name": name, "obstacle": why });
    assert_eq!(events[..2], [decide("expired", "expired"), decide("stale", "no_precondition")]);
    let [resumed, done] = &events[2..] else { panic!("{ran:#?}") };
    assert_eq!([&resumed["name"], &resumed["outcome"]], ["refused", "unknown"]);
    assert_eq!(resumed["error"], "attempt 1: 401 Unauthorized (refused)");
    assert_eq!([&resumed["status"], &done["unknown"], &done["needs_decision"]], [401, 1, 2]);
    assert_eq!((ran.code, shop.count()), (3, (4, 3)));
}

#[tokio::test]
async fn recover_under_another_contract_sends_nothing() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;

    let ran = shop
        .run(&["recover", "--url", shop.server.url(), "--contract", "http", "--token-env", "TOKEN"])
        .await;

    assert_line(&ran.stdout, &["decide", "the contract for its route has changed"]);
    assert_eq!((ran.code, shop.count()), (3, (1, 1)));
}

#[tokio::test]
async fn recover_with_a_rotated_token_sends_nothing_until_the_two_are_known_as_one_account() {
    for is_declared in [false, true] {
        let shop = Shop::with(|it| if is_declared { it.account("acct_1") } else { it }).await;
        shop.leave_open(charge(&shop.client, "a")).await;
        let recover = async |more: &[&str]| {
            let mut command =
                onceward(&["recover", "--journal", &shop.journal, "--token-env", "TOKEN"]);
            command.args(["--url", shop.server.url(), "--contract", "stripe"]).args(more);
            finish(command.env("TOKEN", "sk_test_rotated")).await
        };
        assert_line(&recover(&[]).await.stdout, &["decide", "another account"]);
        assert_line(
            &recover(&["--account", "acct_2"]).await.stdout,
            &["decide", "another account"],
        );
        assert_eq!(shop.count(), (1, 1));

        let ran = if is_declared {
            recover(&["--account", "acct_1"]).await
        } else {
            let rotated = builder(shop.server.url()).contract(Contract::stripe());
            let rotated = rotated.journal(shop.file.open().await).bearer_auth("sk_test_rotated");
            let error =
                charge(&rotated.build().unwrap(), "a").send().await.unwrap_err().to_string();
            let pasted = error.split('`').find_map(|it| it.strip_prefix("onceward same-account "));
            let (a, b) = pasted.unwrap().split_once(' ').unwrap();
            shop.run(&["same-account", a, TOKEN]).await.assert_error(1, "16 hexadecimal digits");
            shop.text(&["same-account", a, b]).await;
            recover(&[]).await
        };
        assert_eq!((ran.code, shop.count()), (0, (2, 1)), "{ran:#?}");
    }
}

#[tokio::test]
async fn damaged_record_is_named_and_stops_no_other() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "damaged")).await;
    shop.leave_open(charge(&shop.client, "sound")).await;
    shop.sql("UPDATE onceward_records SET record = '{' WHERE name = 'damaged'");

    let (listed, recovered) = (shop.run(&["pending"]).await, shop.recover(&[]).await);

    listed.assert_error(1, "\"damaged\"");
    assert_line(&listed.stdout, &["sound"]);
    recovered.assert_error(3, "\"damaged\"");
    assert_line(&recovered.stdout, &["1 applied, 1 damaged."]);
}

#[tokio::test]
async fn resolve_as_applied_gives_the_same_call_the_answer_that_was_found() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    let (revision, answer) = (shop.revision(&["a"]).await, Scratch::new("a", r#"{"id":"ch_9"}"#));

    shop.resolve("a", &revision, &["--applied", "--answer", "absent"])
        .await
        .assert_error(2, "absent");
    let found = ["--applied", "--answer", answer.path(), "--status", "201"];
    assert_eq!(shop.resolve("a", &revision, &found).await.code, 0);

    let response = charge(&shop.client, "a").send().await.unwrap();
    assert!(response.is_success() && response.status() == 201);
    assert_eq!(response.json::<Value>().unwrap()["id"], "ch_9");
    assert_line(&shop.text(&["show", "a"]).await, &["note", "seen in the dashboard"]);
    assert_eq!(shop.count(), (1, 1));
}

#[tokio::test]
async fn resolve_as_not_applied_waits_out_requests_in_flight_then_frees_the_name() {
    let shop = Shop::new().await;
    shop.server.script([ServerFault::LoseRequest]);
    charge(&shop.client, "a").retry(fast().max_attempts(1)).send().await.unwrap_err();
    let revision = shop.revision(&["a"]).await;

    shop.resolve("a", &revision, &["--not-applied"]).await.assert_error(1, "still be on its way");
    shop.let_hours_pass(30);
    shop.resolve("a", &revision, &["--not-applied"]).await.assert_error(1, "look again");
    let ran = shop.resolve("a", &shop.revision(&["a"]).await, &["--not-applied"]).await;

    assert_eq!(ran.stdout, "Resolved a as not applied: seen in the dashboard\n");
    assert!(charge(&shop.client, "a").send().await.unwrap().is_success());
    assert_eq!(shop.count(), (2, 1));
}

#[tokio::test]
async fn resolve_is_refused_if_a_call_has_worked_on_the_record_since_it_was_read() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.let_hours_pass(1);
    let read = shop.revision(&["a"]).await;

    shop.leave_open(charge(&shop.client, "a")).await;
    shop.let_hours_pass(1);
    shop.resolve("a", &read, &["--not-applied"]).await.assert_error(1, "changed since it was read");
    assert_eq!(shop.recover(&[]).await.code, 0);
    shop.resolve("a", &read, &["--not-applied"]).await.assert_error(1, "changed since it was read");
    let settled = shop.revision(&["a"]).await;
    shop.resolve("a", &settled, &["--not-applied"]).await.assert_error(1, "already settled");

    assert!(charge(&shop.client, "a").send().await.unwrap().replayed());
    assert_eq!(shop.server.effects(), 1);
}

#[tokio::test]
async fn resolve_guesses_neither_the_finding_nor_the_revision() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    let revision = shop.revision(&["a"]).await;

    shop.resolve("a", &revision, &[]).await.assert_error(2, "--applied");
    shop.resolve("a", &revision, &["--applied", "--not-applied"]).await.assert_error(2, "cannot");
    shop.resolve("a", "latest", &["--applied"]).await.assert_error(2, "is not a revision");
    shop.run(&["resolve", "a", "--applied", "--note", "x"]).await.assert_error(2, "--revision");
    assert_eq!(shop.pending(&[]).await, ["a"]);
}

#[tokio::test]
async fn namesakes_are_told_apart_by_revision_or_scope_and_never_by_guess() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.leave_open(charge(&shop.client.scoped("eu"), "a")).await;

    shop.run(&["erase", "a"]).await.assert_error(2, "2 operations have that name");
    let revision = shop.revision(&["a", "--scope", "eu"]).await;
    assert_eq!(shop.resolve("a", &revision, &["--applied"]).await.code, 0);
    shop.text(&["erase", "a", "--scope", "eu"]).await;

    let shown = shop.json(&["show", "a"]).await;
    let states: Vec<_> =
        shown.iter().map(|a| json!([a["scope"], a["outcome"], a["route"]])).collect();
    assert_eq!(
        states,
        [json!([null, "unknown", "POST /v1/charges"]), json!(["eu", "applied", null])]
    );
}

#[tokio::test]
async fn erase_takes_content_off_the_disk_and_still_stops_a_second_effect() {
    let shop = Shop::new().await;
    let tenant = shop.client.scoped("tenant");
    shop.server.answer(StatusCode::OK, json!({ "card": CARD }));
    shop.leave_open(charge(&tenant, "open")).await;
    assert!(charge(&tenant, "done").send().await.unwrap().is_success());
    assert!(charge(&shop.client, "other").send().await.unwrap().is_success());

    shop.run(&["erase", "--scope", "tenant"]).await.assert_error(2, "NAME");
    shop.run(&["erase", "--all"]).await.assert_error(2, "--scope");
    assert_eq!(shop.json(&["erase", "--all", "--scope", "tenant"]).await, [json!({ "erased": 2 })]);
    assert!(charge(&shop.client, "other").send().await.unwrap().text().contains(CARD));
    assert_eq!(shop.text(&["erase", "other"]).await, "Erased 1 operation.\n");

    assert!(!shop.file.contents().contains(CARD));
    for (name, kind) in
        [("open", ErrorKind::RequestNotStored), ("done", ErrorKind::AnswerNotStored)]
    {
        assert_eq!(charge(&tenant, name).send().await.unwrap_err().kind(), kind);
    }
    assert_eq!(shop.count(), (3, 3));
}

#[tokio::test]
async fn prune_keeps_open_operations_and_drops_answers_early_only_with_consent() {
    let shop = Shop::with(|client| client.keep_settled(Duration::from_secs(10 * 3600))).await;
    shop.leave_open(charge(&shop.client, "open")).await;
    for (name, hours) in [("due", 9), ("kept", 2), ("new", 0)] {
        assert!(charge(&shop.client, name).send().await.unwrap().is_success());
        shop.let_hours_pass(hours);
    }

    assert_eq!(shop.text(&["prune"]).await, "Pruned 1 operation.\n");
    shop.run(&["prune", "--older-than", "1h"]).await.assert_error(2, "--yes");
    shop.text(&["show", "kept"]).await;
    assert_eq!(
        shop.json(&["prune", "--older-than", "1h", "--yes"]).await,
        [json!({ "pruned": 1 })]
    );

    for (name, state, answer) in [
        ("open", "waiting", None),
        ("due", "applied", None),
        ("kept", "applied", None),
        ("new", "applied", Some(201)),
    ] {
        let shown = &shop.json(&["show", name]).await[0];
        assert_eq!(
            json!([shown["state"], shown["answer_status"]]),
            json!([state, answer]),
            "{name}"
        );
    }
}

#[tokio::test]
async fn stored_text_cannot_drive_the_terminal() {
    const HOSTILE: &str = "\x1b]0;title\x07\u{9b}2J\u{202e}\r\nforged";
    let shop = Shop::new().await;
    shop.server.answer_with(|_| http::Response::new(HOSTILE));
    assert!(charge(&shop.client, "done").send().await.unwrap().is_success());
    shop.leave_open(charge(&shop.client, "\u{202e}open")).await;
    let key = shop.leave_open(charge(&shop.client, "a")).await.key().unwrap().to_owned();
    shop.sql(&format!("UPDATE onceward_records SET scope = '{HOSTILE}' WHERE key = '{key}'"));

    for format in [&[][..], &["--json"]] {
        let pending = shop.text(&[&["pending"], format].concat()).await;
        let shown = shop.text(&[&["show", "done", "--body"], format].concat()).await;
        let planned = shop.recover(&[&["--dry-run"], format].concat()).await.stdout;
        for (text, trace) in [(pending, "forged"), (shown, "forged"), (planned, "open")] {
            let obeyed = |char: char| char != '\n' && (char.is_control() || char == '\u{202e}');
            assert!(text.contains(trace), "{text:?}");
            assert!(!text.contains(obeyed) && !text.contains("\nforged"), "{text:?}");
        }
    }
    assert_eq!(shop.json(&["show", "done", "--body"]).await[0]["answer_body"], HOSTILE);
}

#[tokio::test]
async fn no_command_creates_a_journal_or_touches_another_file() {
    let (absent, server) = (JournalFile::new(), RawServer::refusing());
    let (empty, foreign) = (Scratch::new("empty.db", ""), Scratch::new("notes.txt", "some notes"));
    for command in every_command(server.url()) {
        for (path, cause) in [
            (absent.path().to_str().unwrap(), "there is no journal there"),
            (empty.path(), "there is no journal there"),
            (foreign.path(), "not an onceward journal"),
        ] {
            finish(onceward(&command).env("ONCEWARD_JOURNAL", path)).await.assert_error(1, cause);
        }
    }
    assert!(absent.files().is_empty());
    let read = |file: &Scratch| std::fs::read_to_string(file.path()).unwrap();
    assert_eq!([read(&empty), read(&foreign)], ["", "some notes"]);
}

#[tokio::test]
async fn password_is_never_printed_however_the_url_is_mistyped_or_misplaced() {
    let (shop, server) = (Shop::new().await, RawServer::refusing());
    let host = server.url().strip_prefix("http://").unwrap();
    for url in [
        format!("postgres://app:{PASSWORD}@{host}/shop"),
        format!("postgres://{host}/shop?user=app&password={PASSWORD}"),
        format!("postgres://app:{PASSWORD}@{host}/shop?sslmode=yes"),
        format!("postgress://app:{PASSWORD}@{host}/shop"),
        format!("postgres:/app:{PASSWORD}@{host}/shop"),
        format!("dbname=shop user=app password={PASSWORD}"),
    ] {
        let runs = [
            run(&["pending", "--journal", &url]).await,
            finish(onceward(&["pending"]).env("ONCEWARD_JOURNAL", &url)).await,
            finish(onceward(&["pending", "-h"]).env("ONCEWARD_JOURNAL", &url)).await,
            run(&[&url]).await,
            run(&["pending", &url]).await,
            run(&["prune", &format!("--older-than={url}")]).await,
            shop.run(&["show", &url]).await,
        ];
        for Ran { stdout, stderr, .. } in runs {
            let printed = stdout + &stderr;
            assert!(!printed.is_empty() && !printed.contains(PASSWORD), "{url}: {printed}");
        }
    }
}

#[tokio::test]
async fn every_command_works_on_postgres_and_none_creates_its_tables() {
    let Some(schema) = Schema::new().await else { return };
    for command in every_command(RawServer::refusing().url()) {
        let ran = finish(onceward(&command).args(["--journal", &schema.url])).await;
        ran.assert_error(1, "there is no journal there");
    }
    assert_eq!(schema.count(&format!("pg_tables WHERE schemaname = '{}'", schema.name)).await, 0);

    let shop = Shop::on(schema.open().await, schema.url.clone(), JournalFile::new(), |c| c).await;
    shop.leave_open(charge(&shop.client, "by hand")).await;
    shop.leave_open(charge(&shop.client, "by recover")).await;
    assert_eq!(shop.pending(&[]).await.len(), 2);
    let revision = shop.revision(&["by hand"]).await;
    assert_eq!(shop.resolve("by hand", &revision, &["--applied"]).await.code, 0);
    assert_line(&shop.recover(&[]).await.stdout, &["1 applied."]);
    assert_eq!(shop.count(), (3, 2));
    assert_eq!(shop.text(&["erase", "by recover"]).await, "Erased 1 operation.\n");
    assert_eq!(schema.count("onceward_records WHERE payload <> ''").await, 0);
    assert_eq!(
        shop.text(&["prune", "--older-than", "0s", "--yes"]).await,
        "Pruned 2 operations.\n"
    );
}
