//! The example server keeps its side of the contract.

use std::pin::pin;

use futures_util::future::select;
use onceward::StatusCode;
use tempfile::TempDir;
use tokio::process::Command;

use crate::programs::Server;
use crate::support::clients::plain_reqwest;
use crate::support::example::output_of;

const CHARGE: &str = r#"{"order":"8812","amount":2000}"#;

async fn post(server: &Server, key: &str, body: &'static str) -> reqwest::Response {
    let request = plain_reqwest().post(server.charges_url()).header("idempotency-key", key);
    request.header("content-type", "application/json").body(body).send().await.unwrap()
}

fn is_replay(response: &reqwest::Response) -> bool {
    assert_eq!(response.status(), StatusCode::CREATED);
    response.headers().get("idempotent-replayed").is_some_and(|value| value == "true")
}

#[tokio::test]
async fn verify_passes_it() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]).await;
    let url = server.charges_url();
    let mut verify = Command::new(env!("CARGO_BIN_EXE_onceward"));
    verify.args(["verify", "--contract", "ietf", "--retention", "24h", "--yes"]);
    verify.args(["-d", CHARGE, "--state", &url, &url]).env("NO_PROXY", "127.0.0.1");

    let output = output_of(&mut verify, 0).await;

    assert!(output.contains("6 ok, 0 broken, 0 unproven"), "{output}");
    assert_eq!(server.charges().await.len(), 3);
}

#[tokio::test]
async fn a_key_outlives_a_kill_and_belongs_to_one_charge() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]).await;
    let first = post(&server, "k", CHARGE).await;
    assert!(!is_replay(&first));
    let first = first.bytes().await.unwrap();
    server.kill().await;
    let server = Server::start(directory.path(), &[]).await;

    let again = post(&server, "\"k\"", r#"{ "amount": 2000, "order": "8812" }"#).await;
    let other = post(&server, "k", r#"{"order":"8812","amount":2001}"#).await;

    assert!(is_replay(&again) && again.bytes().await.unwrap() == first);
    assert_eq!(other.status(), StatusCode::UNPROCESSABLE_ENTITY);
    assert_eq!(server.charges().await.len(), 1);
}

#[tokio::test]
async fn a_concurrent_repeat_gets_409_and_a_kill_frees_the_key() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &["--latency", "1h"]).await;
    {
        let rivals = (pin!(post(&server, "k", CHARGE)), pin!(post(&server, "k", CHARGE)));
        let (loser, _winner) = select(rivals.0, rivals.1).await.factor_first();
        assert_eq!(loser.status(), StatusCode::CONFLICT);
    }
    server.kill().await;
    let server = Server::start(directory.path(), &[]).await;

    assert!(!is_replay(&post(&server, "k", CHARGE).await));
    assert_eq!(server.charges().await.len(), 1);
}

#[tokio::test]
async fn a_charge_whose_key_cannot_be_stored_is_not_made() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]).await;
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON keys BEGIN SELECT raise(FAIL, 'a trap'); END";
    let database = rusqlite::Connection::open(directory.path().join("charges.db")).unwrap();
    database.execute_batch(trap).unwrap();

    assert_eq!(post(&server, "k", CHARGE).await.status(), StatusCode::INTERNAL_SERVER_ERROR);

    assert_eq!(server.charges().await, []);
}

#[tokio::test]
async fn an_expired_key_is_a_new_one() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &["--retention", "0s"]).await;

    for _ in 0..2 {
        assert!(!is_replay(&post(&server, "k", CHARGE).await));
    }

    assert_eq!(server.charges().await.len(), 2);
}

#[tokio::test]
async fn a_bad_request_does_not_use_up_its_key() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(directory.path(), &[]).await;
    let long = "k".repeat(256);

    for (key, body) in
        [("", CHARGE), (&long, CHARGE), ("k", "{"), ("k", r#"{"order":"8812","amount":0}"#)]
    {
        assert_eq!(post(&server, key, body).await.status(), StatusCode::BAD_REQUEST);
    }

    assert!(!is_replay(&post(&server, "k", CHARGE).await));
    assert_eq!(server.charges().await.len(), 1);
}
