//! What a person may record, and what they may not.

use std::time::Duration;

use onceward::testing::ServerFault::{Delay, LoseAck, LoseRequest};
use onceward::{Client, ErrorKind, Finding, JournalErrorKind, Outcome, Revision, http};

use crate::fixture::{Fixture, MINUTE, assert_ends, charge, leave_open, names, status};
use crate::support::clients::DAY;

on_every_journal!(
    applied_stops_every_later_call,
    a_given_answer_is_what_later_calls_get,
    not_applied_waits_out_the_margin_and_then_frees_the_name,
    not_applied_waits_for_a_killed_calls_deadline_too,
    a_finding_is_refused_once_recovery_has_applied_the_operation,
    a_finding_is_refused_after_any_new_attempt,
    a_finding_cannot_touch_a_newer_operation_of_the_same_name,
    only_a_rejected_name_can_be_forgotten,
);

async fn refusal(client: &Client, revision: Revision, finding: Finding) -> JournalErrorKind {
    client.resolve("a", revision, finding).await.unwrap_err().kind()
}

fn absent() -> Finding {
    Finding::not_applied("not in the dashboard")
}

async fn applied_stops_every_later_call(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    let key = f.server.requests()[0].key().unwrap().to_owned();
    let [read] = &f.admin().find(&key).await.unwrap()[..] else { panic!("not one operation") };
    let revision: onceward::Revision = read.revision().unwrap().to_string().parse().unwrap();

    f.admin().resolve(read, revision, Finding::applied("seen as ch_1")).await.unwrap();

    assert_ends(charge(&client, "a").send().await, ErrorKind::AnswerNotStored, Outcome::Applied);
    let settled = status(&client, "a").await;
    assert_eq!(settled.note(), Some("seen as ch_1"));
    assert_eq!(refusal(&client, settled.revision(), absent()).await, JournalErrorKind::WrongState);
    assert!(names(client.pending()).await.is_empty() && f.requests() == 1);
}

async fn a_given_answer_is_what_later_calls_get(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    let finding = Finding::applied_with("copied", http::Response::new(r#"{"id":"ch_1"}"#));

    client.resolve("a", status(&client, "a").await.revision(), finding).await.unwrap();

    let response = charge(&client, "a").send().await.unwrap();
    assert!(response.is_success() && response.bytes() == r#"{"id":"ch_1"}"#);
    assert_eq!(f.requests(), 1);
}

async fn not_applied_waits_out_the_margin_and_then_frees_the_name(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, [charge(&client, "a")]).await;
    let read = status(&client, "a").await;

    f.age(3 * MINUTE).await;
    assert_eq!(refusal(&client, read.revision(), absent()).await, JournalErrorKind::TooEarly);
    f.age(3 * MINUTE).await;
    assert_eq!(refusal(&client, read.revision(), absent()).await, JournalErrorKind::Changed);
    client.resolve("a", status(&client, "a").await.revision(), absent()).await.unwrap();

    assert_eq!(refusal(&client, read.revision(), absent()).await, JournalErrorKind::NotFound);
    assert_ne!(charge(&client, "a").send().await.unwrap().key(), read.key());
    assert_eq!(f.server.effects(), 1);
}

async fn not_applied_waits_for_a_killed_calls_deadline_too(f: Fixture) {
    let client = f.client();
    f.server.script([Delay(Duration::from_secs(600))]);
    tokio::select! {
        result = charge(&client, "a").send() => panic!("it ended: {result:?}"),
        () = f.server.wait_for_requests(1) => {}
    }
    let revision = status(&client, "a").await.revision();

    // Five minutes of deadline, and five of margin.
    f.age(8 * MINUTE).await;
    assert_eq!(refusal(&client, revision, absent()).await, JournalErrorKind::TooEarly);
    f.age(3 * MINUTE).await;
    client.resolve("a", status(&client, "a").await.revision(), absent()).await.unwrap();
}

async fn a_finding_is_refused_once_recovery_has_applied_the_operation(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, [charge(&client, "a")]).await;
    f.age(60 * MINUTE).await;
    let revision = status(&client, "a").await.revision();
    assert_eq!(client.recover().await.unwrap().applied(), 1);

    assert_eq!(refusal(&client, revision, absent()).await, JournalErrorKind::Changed);

    assert!(charge(&client, "a").send().await.unwrap().replayed());
    assert_eq!(f.server.effects(), 1);
}

async fn a_finding_is_refused_after_any_new_attempt(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, [charge(&client, "a")]).await;
    f.age(60 * MINUTE).await;
    let revision = status(&client, "a").await.revision();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.age(DAY).await;

    assert_eq!(refusal(&client, revision, absent()).await, JournalErrorKind::Changed);
}

async fn a_finding_cannot_touch_a_newer_operation_of_the_same_name(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, [charge(&client, "a")]).await;
    f.age(DAY).await;
    let revision = status(&client, "a").await.revision();
    client.resolve("a", revision, absent()).await.unwrap();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.age(DAY).await;

    assert_eq!(refusal(&client, revision, absent()).await, JournalErrorKind::Changed);
}

async fn only_a_rejected_name_can_be_forgotten(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;
    assert!(charge(&client, "applied").send().await.unwrap().is_success());
    f.reject(&client, "rejected").await;

    for name in ["open", "applied"] {
        assert_eq!(client.forget(name).await.unwrap_err().kind(), JournalErrorKind::WrongState);
    }
    assert!(client.forget("rejected").await.unwrap());
    assert!(!client.forget("rejected").await.unwrap());

    for name in ["open", "applied", "rejected"] {
        assert!(charge(&client, name).send().await.unwrap().is_success());
    }
    assert_eq!(f.server.effects(), 3);
}
