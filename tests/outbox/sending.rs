//! Rows that end, and what their handler hears.

use std::collections::HashSet;

use onceward::testing::ServerFault;
use onceward::{Delivery, Outcome, StatusCode};
use serde_json::{Value, json};

use crate::fixture::{Fixture, HOUR, MOMENT, charge, eventually, row, while_running};

on_both_stores! {
    a_committed_row_is_sent_heard_and_deleted,
    a_refusal_is_heard_and_its_name_stays_closed,
    rows_and_direct_calls_under_one_name_agree,
    several_workers_share_many_rows_and_send_each_once,
    a_worker_takes_only_its_own_origin_and_scope,
    a_handler_queues_the_next_step,
    push_and_wake_do_not_wait_for_a_poll,
    a_poll_finds_what_another_process_committed,
}

async fn a_committed_row_is_sent_heard_and_deleted(fixture: Fixture) {
    let client = fixture.client();
    let row = charge(&client, "a").queue().context("order 7").encode().unwrap();
    fixture.database.commit([row]).await;
    assert_eq!(fixture.requests(), 0);
    fixture.drain(&client).await;

    let heard = fixture.heard.only();
    assert_eq!((heard.name(), heard.scope(), heard.context()), ("a", None, Some("order 7")));
    assert_eq!(heard.outcome(), Outcome::Applied);
    assert_eq!(heard.response().unwrap().json::<Value>().unwrap(), json!({ "id": "effect_1" }));
    assert!(heard.error().is_none());
    assert_eq!((fixture.requests(), fixture.server.effects()), (1, 1));
    fixture.assert_empty().await;
}

async fn a_refusal_is_heard_and_its_name_stays_closed(fixture: Fixture) {
    let client = fixture.client();
    fixture.server.script([ServerFault::StatusBefore(StatusCode::BAD_REQUEST)]);
    for context in ["first", "second"] {
        fixture
            .database
            .commit([charge(&client, "a").queue().context(context).encode().unwrap()])
            .await;
        fixture.drain(&client).await;
        let heard = fixture.heard.only();
        assert_eq!(heard.outcome(), Outcome::NotApplied);
        assert_eq!(heard.response().unwrap().status(), StatusCode::BAD_REQUEST);
    }
    assert!(!charge(&client, "a").send().await.unwrap().is_success());
    assert_eq!((fixture.requests(), fixture.server.effects()), (1, 0));
    fixture.assert_empty().await;
}

async fn rows_and_direct_calls_under_one_name_agree(fixture: Fixture) {
    let client = fixture.client();
    fixture.database.commit([row(&client, "a"), row(&client, "a")]).await;
    let (direct, ()) = tokio::join!(charge(&client, "a").send(), fixture.drain(&client));
    assert!(direct.unwrap().is_success());
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    assert_eq!(fixture.server.effects(), 1);
    fixture.assert_empty().await;
}

async fn several_workers_share_many_rows_and_send_each_once(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 300).await;
    let drain = async || {
        let (outbox, heard) = (fixture.database.outbox().await, fixture.heard.clone());
        let worker = client.worker(outbox).concurrency(8).on_outcome(async move |delivery| {
            heard.note(delivery);
            Ok(())
        });
        worker.lease(HOUR).drain().await.unwrap();
    };
    tokio::join!(drain(), drain(), drain());

    let heard = fixture.heard.take();
    assert_eq!(heard.iter().map(Delivery::name).collect::<HashSet<_>>().len(), 300);
    assert_eq!((heard.len(), fixture.requests(), fixture.server.effects()), (300, 300, 300));
    fixture.assert_empty().await;
}

async fn a_worker_takes_only_its_own_origin_and_scope(fixture: Fixture) {
    let client = fixture.client();
    let elsewhere = client.post("http://127.0.0.1:9/x").operation("a").queue().encode().unwrap();
    let scoped = |scope| row(&client.scoped(scope), "a");
    fixture.database.commit([elsewhere, row(&client, "a"), scoped("live"), scoped("test")]).await;

    fixture.drain(&client.scoped("live")).await;
    assert_eq!(fixture.heard.only().scope(), Some("live"));
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.only().scope(), None);
    fixture.worker(&client).all_scopes().drain().await.unwrap();
    assert_eq!(fixture.heard.only().scope(), Some("test"));

    assert!(client.scoped("test").status("a").await.unwrap().is_some());
    assert_eq!(fixture.server.effects(), 3);
    let left = fixture.only_row().await;
    assert_eq!((left.origin(), left.attempts()), ("http://127.0.0.1:9", 0));
}

async fn a_handler_queues_the_next_step(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "step/").await;
    // Another handle, whose `push` does not wake this worker.
    let (next, outbox) = (client.clone(), fixture.database.outbox().await);
    let worker = fixture.worker(&client).on_outcome(async move |delivery: Delivery| {
        if delivery.name() != "step/++" {
            outbox.push(row(&next, &format!("{}+", delivery.name()))).await?;
        }
        Ok(())
    });
    worker.drain().await.unwrap();
    let bodies: Vec<_> = fixture.server.requests().iter().map(|it| it.body().clone()).collect();
    assert_eq!(bodies, ["pay for step/", "pay for step/+", "pay for step/++"]);
}

async fn push_and_wake_do_not_wait_for_a_poll(fixture: Fixture) {
    let client = fixture.client();
    while_running(fixture.worker(&client), async {
        for round in 0..5 {
            fixture.outbox.push(row(&client, &format!("pushed/{round}"))).await.unwrap();
            eventually(async || fixture.rows().await.is_empty()).await;
            fixture.queue(&client, &format!("committed/{round}")).await;
            fixture.outbox.wake();
            eventually(async || fixture.rows().await.is_empty()).await;
        }
    })
    .await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 10]);
}

async fn a_poll_finds_what_another_process_committed(fixture: Fixture) {
    let client = fixture.client();
    while_running(fixture.worker(&client).poll_every(MOMENT), async {
        for round in 1..=5 {
            fixture.queue(&client, &format!("order/{round}")).await;
            eventually(async || fixture.rows().await.is_empty()).await;
        }
    })
    .await;
    assert_eq!(fixture.server.effects(), 5);
}
