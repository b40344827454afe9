//! `onceward send`, whose exit code a script acts on.

use std::process::Stdio;

use onceward::StatusCode;
use onceward::testing::{ServerFault, TestServer};
use serde_json::json;
use tokio::process::Command;

use crate::command::{Ran, Scratch, finish, onceward};
use crate::support::child::Child;
use crate::support::clients::JournalFile;
use crate::support::raw::{RawServer, Step, answer};

const TOKEN: &str = "sk_test_hunter2";

struct Job {
    server: TestServer,
    journal: JournalFile,
}

impl Job {
    async fn new() -> Self {
        let job = Self::without_journal().await;
        drop(job.journal.open().await);
        job
    }

    async fn without_journal() -> Self {
        Self { server: TestServer::start().await, journal: JournalFile::new() }
    }

    fn command_to(&self, url: &str, contract: &str, name: &str) -> Command {
        let mut command = onceward(&["send", "--contract", contract, "--token-env", "TOKEN"]);
        command.env("TOKEN", TOKEN).arg("--journal").arg(self.journal.path());
        command.args(["--name", name, &format!("{url}/v1/charges")]);
        command
    }

    fn command(&self) -> Command {
        self.command_to(self.server.url(), "stripe", "charge/1")
    }

    async fn run(&self, args: &[&str]) -> Ran {
        finish(self.command().args(args)).await
    }
}

#[tokio::test]
async fn lost_reply_is_retried_and_a_second_run_is_answered_by_the_journal() {
    let job = Job::new().await;
    job.server.script([ServerFault::LoseAck]);

    let first = job.run(&["-d", "amount=2000"]).await;
    let second = job.run(&["-d", "amount=2000"]).await;

    assert_eq!((first.code, &first.stdout), (0, &answer(1)), "{first:?}");
    assert!(first.stderr.contains("attempt 1: connection lost\nattempt 2: 201"), "{first:?}");
    assert_eq!((second.code, &second.stdout), (0, &answer(1)), "{second:?}");
    assert_eq!((job.server.requests().len(), job.server.effects()), (2, 1));
    assert_eq!(job.server.requests()[0].headers()["authorization"], format!("Bearer {TOKEN}"));
    assert!(!job.journal.contents().contains(TOKEN));
}

#[tokio::test]
async fn killed_run_is_finished_by_the_next() {
    let job = Job::new().await;
    let server = RawServer::http1([Step::Silence]);
    let command = || job.command_to(server.url(), "stripe", "charge/1");
    Child::of(&mut command()).kill_when(server.wait_for_arrivals(1)).await;

    let ran = finish(&mut command()).await;

    assert_eq!((ran.code, &ran.stdout), (0, &answer(1)), "{ran:?}");
    assert_eq!((server.arrivals().len(), server.effects()), (2, 1));
}

#[tokio::test]
async fn method_headers_and_file_arrive_as_given() {
    let job = Job::new().await;
    let file = Scratch::new("body.json", "{\"amount\": 2000}\n");

    let ran = job.run(&["-X", "put", "-H", "X-Order: 7", "-d", &format!("@{}", file.path())]).await;

    assert_eq!(ran.code, 0, "{ran:?}");
    let request = &job.server.requests()[0];
    assert_eq!(
        (request.method().as_str(), &request.body()[..]),
        ("PUT", &b"{\"amount\": 2000}"[..])
    );
    assert_eq!(request.headers()["content-type"], "application/json");
    assert_eq!(request.headers()["x-order"], "7");
}

#[tokio::test]
async fn refusal_and_a_server_that_was_never_reached_exit_with_1() {
    let job = Job::new().await;
    job.server.answer(StatusCode::PAYMENT_REQUIRED, json!({ "error": "declined" }));
    let ran = job.run(&[]).await;
    assert_eq!((ran.code, &*ran.stdout), (1, r#"{"error":"declined"}"#), "{ran:?}");

    let nobody = RawServer::refusing();
    let mut command = job.command_to(nobody.url(), "stripe", "charge/2");
    finish(command.args(["--deadline", "3s"])).await.assert_error(1, "could not connect");
}

#[tokio::test]
async fn doubt_exits_with_3_and_prints_no_answer() {
    let job = Job::new().await;
    job.server.script([ServerFault::LoseAck, ServerFault::StatusBefore(StatusCode::FORBIDDEN)]);
    let ran = job.run(&[]).await;
    ran.assert_error(3, "unknown");
    assert_eq!(ran.stdout, "");

    job.run(&["-d", "amount=1"]).await.assert_error(3, "in use for a different request");

    job.server.script([ServerFault::LoseAck]);
    for _ in 0..2 {
        let mut unkeyed = job.command_to(job.server.url(), "http", "email/1");
        finish(&mut unkeyed).await.assert_error(3, "unknown");
    }
    assert_eq!(job.server.requests().len(), 3);
}

#[tokio::test]
async fn journal_is_made_only_when_asked_and_one_that_will_not_open_is_unknown() {
    let job = Job::without_journal().await;
    job.run(&[]).await.assert_error(3, "journal.db");
    assert!(job.journal.files().is_empty());

    std::fs::write(job.journal.path(), "these are my notes, and no database").unwrap();
    job.run(&["--create"]).await.assert_error(3, "journal.db");
    assert!(job.server.requests().is_empty());

    std::fs::remove_file(job.journal.path()).unwrap();
    for _ in 0..2 {
        assert_eq!(job.run(&["--create"]).await.code, 0);
    }
    assert_eq!(job.server.requests().len(), 1);
}

#[tokio::test]
async fn mistake_in_the_command_exits_with_2_and_sends_nothing() {
    let job = Job::new().await;
    job.run(&["-d", "@missing.json"]).await.assert_error(2, "cannot read missing.json");
    job.run(&["-H", "no colon"]).await.assert_error(2, "Name: value");
    job.run(&["-u", "hunter2"]).await.assert_error(2, "USER:PASSWORD");
    job.run(&["-F", "note=a;b"]).await.assert_error(2, "double quotes");
    job.run(&["--deadline", "0s"]).await.assert_error(2, "deadline must not be zero");
    job.run(&["--scope", ""]).await.assert_error(2, "a scope");
    finish(job.command().env_remove("TOKEN")).await.assert_error(2, "unset or empty");
    for name in ["", "two\nlines", &"x".repeat(513)] {
        let ran = finish(&mut job.command_to(job.server.url(), "stripe", name)).await;
        ran.assert_error(2, "an operation's name");
    }
    for (path, cause) in [("/v1/charges/7#", "`#`"), ("/v1/charges/..", "`..`")] {
        let url = format!("{}{path}", job.server.url());
        finish(&mut job.command_to(&url, "stripe", "a")).await.assert_error(2, cause);
    }
    let ran = finish(&mut job.command_to("gateway.test/?key=hunter2", "stripe", "a")).await;
    assert!(ran.code == 2 && !ran.stderr.contains("hunter2"), "{ran:?}");
    assert!(job.server.requests().is_empty());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn failure_to_print_does_not_change_the_code() {
    let full = || Stdio::from(std::fs::File::create("/dev/full").unwrap());
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for sink in [full, closed] {
        for (status, code) in [(StatusCode::OK, 0), (StatusCode::BAD_REQUEST, 1)] {
            let job = Job::new().await;
            job.server.answer(status, json!({}));

            let ended = job.command().stdout(sink()).stderr(sink()).status().await.unwrap();

            assert_eq!((ended.code(), job.server.requests().len()), (Some(code), 1));
        }
    }
}

#[tokio::test]
async fn another_secret_gets_the_stored_answer_only_in_the_same_account_and_mode() {
    let account = ["--account", "shop"];
    for (arguments, token, code, said) in [
        (&[][..], "sk_live_1", 3, "test credential"),
        (&account, "sk_live_1", 3, "test credential"),
        (&[], "sk_test_2", 3, "onceward same-account"),
        (&account, "sk_test_2", 0, "the journal has the answer"),
    ] {
        let job = Job::new().await;
        assert_eq!(job.run(arguments).await.code, 0);

        let ran = finish(job.command().args(arguments).env("TOKEN", token)).await;

        ran.assert_error(code, said);
        assert_eq!((ran.stdout.is_empty(), job.server.requests().len()), (code != 0, 1));
    }
}

#[tokio::test]
async fn run_with_a_new_journal_charges_nothing_and_says_why() {
    let job = Job::new().await;
    assert_eq!(job.run(&["-d", "amount=2000"]).await.code, 0);
    let job = Job { journal: JournalFile::new(), ..job };

    let ran = job.run(&["-d", "amount=2000", "--create"]).await;

    ran.assert_error(3, "another journal");
    assert_eq!((job.server.requests().len(), job.server.effects()), (2, 1));
}
