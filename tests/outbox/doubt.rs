//! Rows whose outcome is unknown, and how a look-up or a person ends them.

use onceward::testing::ServerFault;
use onceward::{
    Client, Finding, JournalErrorKind, Operation, OperationState, Outcome, Revision, StatusCode,
};

use crate::fixture::{Fixture, HOUR, MOMENT, charge, eventually, while_running};

on_both_stores! {
    unknown_is_heard_once_and_then_what_a_person_found,
    unknown_is_told_again_until_it_is_acknowledged,
    after_not_applied_the_row_is_sent_anew,
    a_look_up_ends_a_row_with_no_person,
    a_paused_operation_is_left_alone,
    a_row_waits_while_its_name_is_open_for_another_request,
    retry_sends_a_row_that_replayed_errors_had_stopped,
}

/// A row named `a` whose one attempt met `fault`, at an API without keys.
async fn stuck(fixture: &Fixture, fault: ServerFault) -> Client {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([fault]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Unknown]);
    client
}

async fn revision(fixture: &Fixture) -> Option<Revision> {
    fixture.only_row().await.operation(&fixture.admin()).await.unwrap().map(|it| it.revision())
}

async fn unknown_is_heard_once_and_then_what_a_person_found(fixture: Fixture) {
    let client = stuck(&fixture, ServerFault::LoseAck).await;
    fixture.drain_later(&client).await;
    let row = fixture.only_row().await;
    assert_eq!((row.state(), row.attempts(), fixture.heard.len()), (OperationState::Stuck, 2, 0));

    let finding = Finding::applied_with("seen", http::Response::new("ch_1"));
    row.resolve(&fixture.admin(), revision(&fixture).await, finding).await.unwrap();
    fixture.drain(&client).await;
    let heard = fixture.heard.only();
    assert_eq!(
        (heard.outcome(), heard.response().unwrap().text()),
        (Outcome::Applied, "ch_1".into())
    );
    assert_eq!(fixture.requests(), 1);
    fixture.assert_empty().await;
}

async fn unknown_is_told_again_until_it_is_acknowledged(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.worker(&client).on_outcome(async |_| Err("no pager".into())).drain().await.unwrap();
    assert!(fixture.only_row().await.reason().unwrap().contains("no pager"));
    for _ in 0..2 {
        fixture.drain_later(&client).await;
    }
    assert_eq!(fixture.heard.outcomes(), [Outcome::Unknown]);
}

async fn after_not_applied_the_row_is_sent_anew(fixture: Fixture) {
    let client = stuck(&fixture, ServerFault::LoseRequest).await;
    let (row, admin) = (fixture.only_row().await, fixture.admin());
    let resolve =
        async |revision| row.resolve(&admin, revision, Finding::not_applied("none")).await;
    let too_early = resolve(revision(&fixture).await).await.unwrap_err();
    assert_eq!(too_early.kind(), JournalErrorKind::TooEarly);

    fixture.database.age_records(HOUR).await;
    resolve(None).await.unwrap_err();
    resolve(revision(&fixture).await).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    assert_eq!((fixture.requests(), fixture.server.effects()), (2, 1));
}

async fn a_look_up_ends_a_row_with_no_person(fixture: Fixture) {
    let look_up = async |_: Client, operation: Operation| {
        Ok(Some(match operation.name() {
            "order/0" => Finding::applied("found"),
            _ => Finding::not_applied("not found"),
        }))
    };
    let client = fixture.unkeyed().look_up(look_up).quiet_period(MOMENT).build().unwrap();
    fixture.server.script([ServerFault::LoseAck, ServerFault::LoseRequest]);
    fixture.queue_many(&client, 2).await;
    let worker = fixture.worker(&client).concurrency(1).schedule([MOMENT]);
    let ended = eventually(async || fixture.rows().await.is_empty());
    while_running(worker, ended).await;

    let mut outcomes = fixture.heard.outcomes();
    outcomes.retain(|&outcome| outcome != Outcome::Unknown);
    assert_eq!(outcomes, [Outcome::Applied; 2]);
    assert_eq!((fixture.requests(), fixture.server.effects()), (3, 2));
}

async fn a_paused_operation_is_left_alone(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    client.pause("a").await.unwrap();
    let before = revision(&fixture).await;
    fixture.drain_later(&client).await;
    assert_eq!((fixture.requests(), revision(&fixture).await), (1, before));
    assert!(fixture.only_row().await.reason().unwrap().contains("paused"));

    client.unpause("a").await.unwrap();
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes().last(), Some(&Outcome::Applied));
    assert_eq!(fixture.server.effects(), 1);
}

async fn a_row_waits_while_its_name_is_open_for_another_request(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::LoseRequest]);
    charge(&client, "a").body("another amount").send().await.unwrap_err();
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    let row = fixture.outbox.rows().needing_attention().next().await.unwrap().unwrap();
    assert!(row.reason().unwrap().contains("different request"), "{row:?}");
    assert!(fixture.heard.outcomes().iter().all(|&outcome| outcome == Outcome::Unknown));
    assert_eq!(fixture.requests(), 1);
}

async fn retry_sends_a_row_that_replayed_errors_had_stopped(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.answer(StatusCode::INTERNAL_SERVER_ERROR, serde_json::json!({}));
    fixture.queue(&client, "a").await;
    for _ in 0..4 {
        fixture.drain_later(&client).await;
    }
    let row = fixture.only_row().await;
    assert_eq!((row.state(), fixture.requests()), (OperationState::Stuck, 2));

    row.retry(&fixture.admin()).await.unwrap();
    fixture.drain(&client).await;
    assert_eq!(fixture.requests(), 3);
    assert_eq!(fixture.heard.outcomes(), [Outcome::Unknown]);
}
