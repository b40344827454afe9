//! `deliver` and `cancel`.

use std::time::Duration;

use onceward::testing::ServerFault;
use onceward::{Error, ErrorKind, Outcome, Response, StatusCode};

use crate::fixture::{Fixture, HOUR, charge, eventually, while_running};

on_both_stores! {
    deliver_sends_now_and_the_handler_hears_too,
    deliver_calls_an_open_row_unknown_even_if_nothing_was_applied,
    deliver_says_not_applied_for_a_closed_name,
    deliver_sends_no_row_that_is_absent_or_not_due,
    deliver_waits_for_a_worker_that_is_sending,
    deliver_sends_a_row_that_a_worker_has_not_reached,
    a_deliver_that_outlasts_its_lease_renews_it,
    a_dropped_deliver_gives_its_row_back,
    cancel_closes_a_row_that_was_never_sent,
    cancel_stops_nothing_once_a_row_is_in_doubt,
    cancel_closes_nothing_without_a_row,
    whichever_of_cancel_and_a_worker_wins_both_tell_the_truth,
}

#[track_caller]
fn assert_unknown(result: Result<Response, Error>) -> ErrorKind {
    let error = result.unwrap_err();
    assert_eq!(error.outcome(), Outcome::Unknown, "{error}");
    error.kind()
}

async fn deliver_sends_now_and_the_handler_hears_too(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let (caller, outbox) = (client.clone(), fixture.outbox.clone());
    let in_a_task = tokio::spawn(async move { caller.deliver(&outbox, "a").await });
    let first = in_a_task.await.unwrap().unwrap();
    assert!(first.is_success());
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.only().response().unwrap().bytes(), first.bytes());

    fixture.assert_empty().await;
    assert_eq!(client.deliver(&fixture.outbox, "a").await.unwrap().bytes(), first.bytes());
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Applied);
    assert_eq!(fixture.requests(), 1);
}

async fn deliver_calls_an_open_row_unknown_even_if_nothing_was_applied(fixture: Fixture) {
    let client = fixture.client();
    let refusals = [StatusCode::TOO_MANY_REQUESTS, StatusCode::UNAUTHORIZED];
    fixture.server.script(refusals.map(ServerFault::StatusBefore));
    fixture.queue(&client, "a").await;
    for attempts in 1..=2 {
        assert_unknown(client.deliver(&fixture.outbox, "a").await);
        assert_eq!(fixture.requests(), attempts);
    }
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn deliver_says_not_applied_for_a_closed_name(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::StatusBefore(StatusCode::BAD_REQUEST)]);
    fixture.queue(&client, "a").await;
    for _ in 0..2 {
        let refusal = client.deliver(&fixture.outbox, "a").await.unwrap();
        assert_eq!(refusal.status(), StatusCode::BAD_REQUEST);
        fixture.drain(&client).await;
    }
    assert_eq!((fixture.heard.only().outcome(), fixture.requests()), (Outcome::NotApplied, 1));
}

async fn deliver_sends_no_row_that_is_absent_or_not_due(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(HOUR).encode().unwrap()]).await;
    fixture.queue(&client.scoped("other"), "b").await;
    assert_eq!(assert_unknown(client.deliver(&fixture.outbox, "a").await), ErrorKind::Queued);
    for absent in ["b", "", "\0"] {
        assert_eq!(
            assert_unknown(client.deliver(&fixture.outbox, absent).await),
            ErrorKind::NotFound
        );
    }
    fixture.drain(&client).await;
    assert_eq!(fixture.requests(), 0);
}

async fn deliver_waits_for_a_worker_that_is_sending(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::Delay(Duration::from_secs(1))]);
    fixture.queue(&client, "a").await;
    while_running(fixture.worker(&client), async {
        fixture.server.wait_for_requests(1).await;
        assert!(client.deliver(&fixture.outbox, "a").await.unwrap().is_success());
    })
    .await;
    assert_eq!(fixture.requests(), 1);
}

async fn deliver_sends_a_row_that_a_worker_has_not_reached(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::Delay(HOUR)]);
    fixture.queue_many(&client, 2).await;
    while_running(fixture.worker(&client).concurrency(1).grace(Duration::ZERO), async {
        fixture.server.wait_for_requests(1).await;
        assert!(fixture.rows().await[1].is_leased());
        assert!(client.deliver(&fixture.outbox, "order/1").await.unwrap().is_success());
    })
    .await;
}

async fn a_deliver_that_outlasts_its_lease_renews_it(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::Delay(HOUR)]);
    fixture.queue(&client, "a").await;
    let renewed = async {
        fixture.server.wait_for_requests(1).await;
        fixture.database.age_rows(HOUR).await;
        eventually(async || fixture.only_row().await.is_leased()).await;
    };
    tokio::select! {
        ended = client.deliver(&fixture.outbox, "a") => panic!("{ended:?}"),
        () = renewed => {}
    }
}

async fn a_dropped_deliver_gives_its_row_back(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::Delay(HOUR)]);
    fixture.queue(&client, "a").await;
    let mut deliver = Box::pin(client.deliver(&fixture.outbox, "a"));
    tokio::select! {
        ended = &mut deliver => panic!("{ended:?}"),
        () = fixture.server.wait_for_requests(1) => {}
    }
    // So that only giving it back can end the lease.
    let forever = if fixture.database.is_sqlite() { "1e15" } else { "'infinity'" };
    fixture
        .database
        .run(&format!("UPDATE onceward_outbox_jobs SET leased_until = {forever}"))
        .await;
    drop(deliver);
    eventually(async || !fixture.only_row().await.is_leased()).await;
}

async fn cancel_closes_a_row_that_was_never_sent(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([charge(&client, "a").queue().delay(HOUR).encode().unwrap()]).await;
    for _ in 0..2 {
        assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::NotApplied);
        fixture.drain(&client).await;
    }
    let heard = fixture.heard.only();
    assert_eq!(heard.outcome(), Outcome::NotApplied);
    assert_eq!(heard.error().unwrap().kind(), ErrorKind::Cancelled);
    assert_eq!(charge(&client, "a").send().await.unwrap_err().outcome(), Outcome::NotApplied);
    assert_eq!(fixture.requests(), 0);
    fixture.assert_empty().await;
}

async fn cancel_stops_nothing_once_a_row_is_in_doubt(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::LoseRequest]);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn cancel_closes_nothing_without_a_row(fixture: Fixture) {
    let client = fixture.client();
    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::Unknown);
    fixture.queue(&client, "a").await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn whichever_of_cancel_and_a_worker_wins_both_tell_the_truth(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 40).await;
    let cancel_from_the_back = async {
        let mut answers = Vec::new();
        for name in (0..40).rev().map(|n| format!("order/{n}")) {
            answers.push((client.cancel(&fixture.outbox, &name).await.unwrap(), name));
        }
        answers
    };
    let (answers, drained) =
        tokio::join!(cancel_from_the_back, fixture.worker(&client).concurrency(1).drain());
    drained.unwrap();

    let (heard, requests) = (fixture.heard.take(), fixture.server.requests());
    assert_eq!(heard.len(), 40);
    for (answer, name) in answers {
        let was_sent = requests.iter().any(|it| *it.body() == format!("pay for {name}"));
        let truth = if was_sent { Outcome::Applied } else { Outcome::NotApplied };
        assert_eq!(heard.iter().find(|it| it.name() == name).unwrap().outcome(), truth, "{name}");
        assert!(answer == truth || (answer == Outcome::Unknown && was_sent), "{name}: {answer}");
    }
}
