//! The examples, run as the README says.

use onceward::StatusCode;
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use serde_json::json;
use tokio::process::Command;

use crate::charges::*;
use crate::support::child::Child;
use crate::support::clients::JournalFile;
use crate::support::example::{example, output_of};

#[track_caller]
fn assert_in_order(output: &str, parts: &[&str]) {
    parts.iter().fold(output, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not next in:\n{output}")).1
    });
}

async fn gateway() -> TestServer {
    let server = TestServer::start().await;
    server.answer(StatusCode::OK, json!({ "id": "ch_7", "status": "succeeded" }));
    server
}

fn payment(server: &TestServer, journal: &JournalFile, amount: &str, source: &str) -> Command {
    let mut command = example("payment");
    command.args(["--url", server.url(), "--order", "8812", "--amount", amount]);
    command.args(["--source", source, "--journal"]).arg(journal.path());
    command.env("PAYMENT_TOKEN", "sk_test_1");
    command
}

#[tokio::test]
async fn payment_demo_charges_once_and_then_shows_an_unknown_outcome() {
    let output = output_of(&mut example("payment"), 0).await;

    let key = &output.split_once(", key ").unwrap().1[..36];
    let keyed = ["attempt 1: connection lost", key, "waiting", "attempt 2: 200", key, "Charged"];
    let lost = ["journal is lost", key, "Unknown", "another journal", "requests 3, charges 1"];
    let undeclared = ["undeclared", "attempt 1: connection lost, key none", "Unknown"];
    let books = (["requests 2, charges 1"], ["requests 1, charges 1"]);
    assert_in_order(&output, &[&keyed[..], &books.0, &lost, &undeclared, &books.1].concat());
}

#[tokio::test]
async fn payment_run_twice_charges_once_and_refuses_another_amount() {
    let (server, journal) = (gateway().await, JournalFile::new());
    server.script([LoseAck]);

    for _ in 0..2 {
        let output = output_of(&mut payment(&server, &journal, "2000", "tok_visa"), 0).await;
        assert_in_order(&output, &["Charged", "ch_7"]);
    }
    let output = output_of(&mut payment(&server, &journal, "2001", "tok_visa"), 3).await;

    assert_in_order(&output, &["Unknown", "different request"]);
    assert_eq!(count(&server), REPEATED_ONCE);
    assert_eq!(server.requests()[0].body(), "amount=2000&currency=usd&source=tok_visa");
    assert_eq!(header_values(&server, "authorization"), ["Bearer sk_test_1"; 2]);
}

#[tokio::test]
async fn payment_killed_after_the_charge_finds_it_on_the_next_run() {
    let (server, journal) = (gateway().await, JournalFile::new());
    server.script([LoseAck]).keep_failing(refuse(503));
    let mut command = payment(&server, &journal, "2000", "tok_visa");
    Child::of(&mut command).kill_when(server.wait_for_requests(1)).await;

    server.heal();
    let output = output_of(&mut payment(&server, &journal, "2000", "tok_visa"), 0).await;

    assert_in_order(&output, &["Charged", "ch_7", "replayed"]);
    assert_eq!(server.effects(), 1);
    assert_one_key_and_body(&server);
}

#[tokio::test]
async fn payment_reports_a_declined_card_and_takes_another() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    server.answer(StatusCode::PAYMENT_REQUIRED, json!({ "error": { "message": "Declined." } }));
    let output = output_of(&mut payment(&server, &journal, "2000", "tok_declined"), 1).await;
    assert_in_order(&output, &["Refused", "402", "Declined."]);

    server.answer(StatusCode::OK, json!({ "id": "ch_7", "status": "succeeded" }));
    output_of(&mut payment(&server, &journal, "2000", "tok_visa"), 0).await;
    assert_eq!(count(&server), Count { requests: 2, effects: 1 });
}

#[tokio::test]
async fn payment_without_a_token_or_an_amount_says_so_and_sends_nothing() {
    let (server, journal) = (gateway().await, JournalFile::new());

    let mut no_token = payment(&server, &journal, "2000", "tok_visa");
    assert!(output_of(no_token.env_remove("PAYMENT_TOKEN"), 2).await.contains("PAYMENT_TOKEN"));
    let mut no_amount = example("payment");
    no_amount.args(["--url", server.url(), "--order", "8812", "--journal"]).arg(journal.path());
    assert!(output_of(no_amount.env("PAYMENT_TOKEN", "sk_test_1"), 2).await.contains("--amount"));

    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn lost_update_keeps_both_writers_and_deposits_once() {
    let output = output_of(&mut example("lost_update"), 0).await;

    let rival = ["412 without doubt", "written", r#"balance 105, from ["theirs", "ours"]"#];
    let lost = ["412 Precondition Failed in doubt", "had landed", r#"balance 100, from ["ours"]"#];
    assert_in_order(&output, &[rival, lost].concat());
}
