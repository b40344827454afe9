//! What a person does to a row goes into its operation's history.

use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::{Action, Admin, Finding, OperationInfo, Outcome, StatusCode};

use crate::fixture::{Fixture, HOUR, charge};
use crate::support::clients::DAY;

on_both_stores! {
    each_decision_has_its_person_and_its_note,
    a_retry_that_clears_nothing_is_noted_and_keeps_the_revision,
    a_discarded_row_is_remembered_by_its_record,
    an_erasure_replaces_the_history_and_later_decisions_follow_it,
}

fn ada(fixture: &Fixture, note: &str) -> Admin {
    fixture.admin().acting_as("ada").with_note(note)
}

async fn operation(fixture: &Fixture) -> OperationInfo {
    fixture.admin().find("a").await.unwrap().remove(0)
}

async fn history(fixture: &Fixture) -> Vec<String> {
    let line = |it: &onceward::Event| format!("{it} ({})", it.note().unwrap_or_default());
    operation(fixture).await.history().iter().map(line).collect()
}

async fn each_decision_has_its_person_and_its_note(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(DAY).encode().unwrap()]).await;
    fixture.only_row().await.reschedule(&ada(&fixture, "sooner"), HOUR).await.unwrap();
    assert_eq!(fixture.admin().prune().await.unwrap(), 0);
    fixture.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    fixture.drain_later(&client).await;
    for action in [Action::Pause, Action::Unpause, Action::Retry, Action::Cancel] {
        ada(&fixture, &action.to_string()).act(&operation(&fixture).await, action).await.unwrap();
    }
    fixture.drain(&client).await;

    let expected = [
        "rescheduled by ada (sooner)",
        "attempt: 429 Too Many Requests ()",
        "paused by ada (pause)",
        "unpaused by ada (unpause)",
        "retried by ada (retry)",
        "cancelled by ada (cancel)",
    ];
    assert_eq!(history(&fixture).await, expected);
    assert_eq!((fixture.heard.outcomes(), fixture.requests()), (vec![Outcome::NotApplied], 1));
}

async fn a_retry_that_clears_nothing_is_noted_and_keeps_the_revision(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    let read = operation(&fixture).await;
    ada(&fixture, "again").act(&read, Action::Retry).await.unwrap();
    fixture.drain(&client).await;

    assert_eq!(history(&fixture).await.last().unwrap(), "retried by ada (again)");
    assert_eq!((operation(&fixture).await.revision(), fixture.requests()), (read.revision(), 1));
}

async fn a_discarded_row_is_remembered_by_its_record(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let failing = fixture.worker(&client).on_outcome(async |_| Err("no such order".into()));
    failing.drain().await.unwrap();
    ada(&fixture, "ticket 7").act(&operation(&fixture).await, Action::Discard).await.unwrap();

    fixture.assert_empty().await;
    assert_eq!(history(&fixture).await.last().unwrap(), "row discarded by ada (ticket 7)");
    assert!(charge(&client, "a").send().await.unwrap().is_success());
    assert_eq!(fixture.requests(), 1);
}

async fn an_erasure_replaces_the_history_and_later_decisions_follow_it(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([LoseAck]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert!(ada(&fixture, "request 12").erase(&operation(&fixture).await).await.unwrap());
    let erased = operation(&fixture).await;
    ada(&fixture, "").resolve(&erased, erased.revision(), Finding::applied("seen")).await.unwrap();

    let expected = ["erased by ada (request 12)", "resolved as applied by ada (seen)"];
    assert_eq!(history(&fixture).await, expected);
}
