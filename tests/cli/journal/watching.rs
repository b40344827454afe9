//! `pause`, `unpause`, and what the other commands say of ages, pauses and rests.

use std::process::Stdio;

use onceward::StatusCode;
use onceward::testing::ServerFault;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{Shop, assert_line, charge, lines};
use crate::command::onceward;

#[tokio::test]
async fn fail_after_goes_by_age_and_not_by_idleness() {
    let shop = Shop::new().await;
    assert_eq!(shop.text(&["pending", "--fail-after", "0s"]).await, "Nothing is open.\n");
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.let_hours_pass(3);
    shop.leave_open(charge(&shop.client, "a")).await;

    let late = shop.run(&["pending", "--fail-after", "2h"]).await;

    late.assert_error(3, "open for 3h; the limit is 2h");
    assert_line(&late.stdout, &["AGE", "STATE"]);
    assert_line(&late.stdout, &["a", " 3h "]);
    let listed = shop.json(&["pending", "--fail-after", "4h"]).await;
    assert_eq!(listed[0]["age_seconds"].as_u64().unwrap() / 3600, 3);
    assert!(shop.pending(&["--fail-after", "2h", "--scope", "eu"]).await.is_empty());
    shop.run(&["pending", "--fail-after", "soon"]).await.assert_error(2, "--fail-after");
}

#[tokio::test]
async fn fail_after_counts_a_damaged_record() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.let_hours_pass(3);
    shop.sql("UPDATE onceward_records SET record = '{'");

    shop.run(&["pending", "--fail-after", "2h"]).await.assert_error(3, "open for 3h");
    shop.run(&["pending", "--fail-after", "4h"]).await.assert_error(1, "damaged");
}

#[tokio::test]
async fn pending_prints_before_it_has_read_all_and_survives_a_closed_pipe() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.sql(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < 3500)
         INSERT INTO onceward_records SELECT origin, scope, 'copy/' || n, key, stage, generation,
             revision, created, updated, keep, record, payload FROM onceward_records, copies",
    );
    let start = async |flags: &[&str]| {
        let mut command = onceward(&["pending", "--journal", &shop.journal]);
        let child = command.args(flags).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        output.read_line(&mut String::new()).await.unwrap();
        (child, output)
    };

    for (flags, name) in [(&[][..], "late/table"), (&["--json"], "late/json")] {
        // The pipe fills, and holds the command up long before the last record.
        let (mut child, mut output) = start(flags).await;
        shop.sql(&format!("UPDATE onceward_records SET name = '{name}' WHERE rowid = 3501"));
        let mut rest = String::new();
        output.read_to_string(&mut rest).await.unwrap();
        assert!(rest.contains(name) && child.wait().await.unwrap().success());
        assert_eq!(rest.matches("copy/").count(), 3499);
    }
    for (flags, code) in [(&[][..], 0), (&["--fail-after", "0s"], 3)] {
        let (child, output) = start(flags).await;
        drop(output);
        let ended = child.wait_with_output().await.unwrap();
        assert_eq!((ended.status.code(), ended.stderr.is_empty()), (Some(code), code == 0));
    }
}

#[tokio::test]
async fn pause_keeps_recover_away_until_unpause() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;

    assert_eq!(shop.json(&["pause", "a"]).await[0]["action"], "pause");

    assert_line(&shop.text(&["show", "a"]).await, &["why", "it is paused"]);
    assert_eq!(shop.json(&["show", "a"]).await[0]["obstacle"], "paused");
    for flags in [&[][..], &["--older-than", "0s"], &["--older-than", "9h"]] {
        let ran = shop.recover(flags).await;
        assert_eq!(ran.stdout, "decide       a  it is paused\n1 to decide.\n");
        assert_eq!((ran.code, shop.count()), (3, (1, 1)));
    }
    assert_eq!(shop.text(&["unpause", "a"]).await, "Unpaused a.\n");
    assert_eq!((shop.recover(&[]).await.code, shop.count()), (0, (2, 1)));
    shop.run(&["pause", "a"]).await.assert_error(1, "already settled");
    shop.run(&["unpause", "b"]).await.assert_error(1, "no operation has the name");
}

#[tokio::test]
async fn pause_does_not_guess_between_namesakes() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.leave_open(charge(&shop.client.scoped("eu"), "a")).await;

    shop.run(&["pause", "a"]).await.assert_error(2, "Choose with --origin and --scope");
    shop.text(&["pause", "a", "--scope", "eu"]).await;

    let listed = shop.json(&["pending"]).await;
    assert_eq!([&listed[0]["obstacle"], &listed[1]["obstacle"]], [&json!(null), &json!("paused")]);
}

#[tokio::test]
async fn resting_operation_is_named_counted_as_unknown_and_not_sent() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "a")).await;
    shop.leave_open(charge(&shop.client.scoped("eu"), "b")).await;
    shop.server.keep_failing(ServerFault::StatusBefore(StatusCode::SERVICE_UNAVAILABLE));
    assert_eq!(shop.client.recover().await.unwrap().unknown(), 1);
    shop.server.heal();
    let before = shop.count();

    let ran = shop.recover(&["--json"]).await;

    let [resting, done] = &lines(&ran.stdout)[..] else { panic!("{ran:#?}") };
    assert_eq!([&resting["event"], &resting["name"]], ["resting", "a"]);
    assert_eq!([&done["unknown"], &done["skipped"], &done["elsewhere"]], [1, 0, 1]);
    assert_eq!((ran.code, shop.count()), (3, before));
    assert_line(&shop.text(&["show", "a"]).await, &["next", "back off for", "then recover within"]);
    assert!(shop.json(&["show", "a"]).await[0]["resting_for_seconds"].is_u64());

    let forced = shop.recover(&["--older-than", "0s"]).await;
    assert_line(&forced.stdout, &["1 applied."]);
    assert_eq!((forced.code, forced.stdout.contains("resting"), shop.count().1), (0, false, 2));
}

#[tokio::test]
async fn show_tells_a_closed_operation() {
    let shop = Shop::new().await;
    shop.leave_open(charge(&shop.client, "open")).await;
    shop.server.script([ServerFault::StatusBefore(StatusCode::BAD_REQUEST)]);
    assert!(!charge(&shop.client, "a").remember_refusal().send().await.unwrap().is_success());

    assert_line(&shop.text(&["show", "a"]).await, &["not_applied", "never will be"]);
    assert_eq!(shop.json(&["show", "a"]).await[0]["closed"], true);
    assert_eq!(shop.json(&["show", "open"]).await[0]["closed"], false);
    assert!(!shop.text(&["show", "open"]).await.contains("never"));
}
