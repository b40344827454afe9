//! Rows with one order key take effect one at a time, in the order of queuing.

use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, LoseRequest, StatusAfter, StatusBefore};
use onceward::{Client, Delivery, Finding, OperationState, Outcome, StatusCode};

use crate::fixture::{Fixture, HOUR, MINUTE, MOMENT, charge, eventually, while_running};
use crate::support::clients::DAY;

on_both_stores! {
    several_workers_keep_each_keys_order_through_faults,
    a_keys_rows_follow_each_other_without_a_poll,
    a_retry_keeps_its_place_and_a_refusal_lets_the_next_row_go,
    the_next_row_waits_until_the_handler_has_heard,
    unknown_holds_its_key_and_only_its_key,
    a_delayed_head_holds_its_key_and_a_cancelled_row_leaves_the_line,
    neither_deliver_nor_retry_jumps_the_line,
    the_default_valid_for_counts_from_the_head,
    a_put_that_was_in_doubt_holds_its_key_for_the_quiet_period,
}

pub fn ordered(client: &Client, name: &str, key: &str) -> String {
    charge(client, name).queue().in_order(key).encode().unwrap()
}

async fn line_up<const N: usize>(fixture: &Fixture, client: &Client, names: [&str; N]) {
    fixture.database.commit(names.map(|name| ordered(client, name, "line"))).await;
}

async fn several_workers_keep_each_keys_order_through_faults(fixture: Fixture) {
    let client = fixture.client();
    let names =
        || (0..12).flat_map(|step| (0..10).map(move |key| (format!("{key}/{step:02}"), key)));
    fixture
        .database
        .commit(names().map(|(name, key)| ordered(&client, &name, &key.to_string())))
        .await;
    let faults = [LoseAck, LoseRequest, StatusAfter(StatusCode::BAD_GATEWAY)];
    fixture.server.script((0..150).map(|n| (n % 4 == 0).then(|| faults[n % 3])));
    let worker = || fixture.worker(&client).concurrency(4).schedule([MOMENT]).poll_every(MOMENT);
    let ended = eventually(async || fixture.outbox.backlog().await.unwrap().is_empty());
    while_running(worker(), while_running(worker(), while_running(worker(), ended))).await;

    let (sent, heard) = (fixture.sent(), fixture.heard.names());
    for key in 0..10 {
        let of_key = |name: &&String| name.starts_with(&format!("{key}/"));
        assert!(sent.iter().filter(of_key).is_sorted(), "{sent:?}");
        assert!(heard.iter().filter(of_key).is_sorted(), "{heard:?}");
    }
    assert!(sent.len() > 120);
    assert_eq!((fixture.server.effects(), heard.len()), (120, 120));
}

async fn a_keys_rows_follow_each_other_without_a_poll(fixture: Fixture) {
    let (client, names) = (fixture.client(), ["a", "b", "c", "d", "e"]);
    line_up(&fixture, &client, names).await;
    while_running(fixture.worker(&client), fixture.heard.at_least(5)).await;
    assert_eq!(fixture.sent(), names);
}

async fn a_retry_keeps_its_place_and_a_refusal_lets_the_next_row_go(fixture: Fixture) {
    let client = fixture.client();
    fixture
        .server
        .script([StatusCode::TOO_MANY_REQUESTS, StatusCode::BAD_REQUEST].map(StatusBefore));
    line_up(&fixture, &client, ["upgrade", "cancel"]).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.sent(), ["upgrade"]);
    fixture.drain_later(&client).await;
    assert_eq!(fixture.sent(), ["upgrade", "upgrade", "cancel"]);
    assert_eq!(fixture.heard.outcomes(), [Outcome::NotApplied, Outcome::Applied]);
}

async fn the_next_row_waits_until_the_handler_has_heard(fixture: Fixture) {
    let client = fixture.client();
    line_up(&fixture, &client, ["a", "b"]).await;
    fixture.worker(&client).on_outcome(async |_: Delivery| Err("no".into())).drain().await.unwrap();
    assert_eq!(fixture.sent(), ["a"]);
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.names(), ["a", "b"]);
}

async fn unknown_holds_its_key_and_only_its_key(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([LoseAck]);
    line_up(&fixture, &client, ["a", "b", "c"]).await;
    fixture.drain(&client).await;
    let others =
        [ordered(&client, "other key", "é"), ordered(&client.scoped("t"), "other scope", "line")];
    fixture.database.commit(others).await;
    fixture.database.age_rows(2 * HOUR).await;
    fixture.worker(&client).all_scopes().drain().await.unwrap();

    let [head, next, _] = fixture.rows().await.try_into().unwrap();
    assert_eq!(
        (head.state(), head.followers(), head.waits_behind()),
        (OperationState::Stuck, 2, None)
    );
    assert_eq!(
        (next.order_key(), next.waits_behind(), next.attempts()),
        (Some("line"), Some("a"), 0)
    );
    assert_eq!((next.reason(), fixture.requests()), (Some("it waits behind a"), 3));
    assert_eq!(fixture.outbox.backlog().await.unwrap()[0].due(), 0);

    let revision = client.status("a").await.unwrap().map(|it| it.revision());
    head.resolve(&fixture.admin(), revision, Finding::applied("seen")).await.unwrap();
    fixture.database.age_records(HOUR).await;
    fixture.drain_later(&client).await;
    assert_eq!(fixture.sent()[3..], ["b", "c"]);
}

async fn a_delayed_head_holds_its_key_and_a_cancelled_row_leaves_the_line(fixture: Fixture) {
    let client = fixture.client();
    let delayed = charge(&client, "a").queue().in_order("line").delay(DAY);
    fixture.database.commit([delayed.encode().unwrap()]).await;
    line_up(&fixture, &client, ["b", "c"]).await;
    assert_eq!(client.cancel(&fixture.outbox, "b").await.unwrap(), Outcome::NotApplied);
    fixture.drain(&client).await;
    assert_eq!((fixture.heard.names(), fixture.requests()), (vec!["b".to_owned()], 0));

    assert_eq!(client.cancel(&fixture.outbox, "a").await.unwrap(), Outcome::NotApplied);
    fixture.drain(&client).await;
    assert_eq!(fixture.sent(), ["c"]);
    fixture.assert_empty().await;
}

async fn neither_deliver_nor_retry_jumps_the_line(fixture: Fixture) {
    let client = fixture.client();
    line_up(&fixture, &client, ["a", "b"]).await;
    let deliver = async |name| client.deliver(&fixture.outbox, name).await;
    assert_eq!(deliver("b").await.unwrap_err().outcome(), Outcome::Unknown);
    assert!(deliver("a").await.unwrap().is_success());
    assert_eq!(deliver("b").await.unwrap_err().outcome(), Outcome::Unknown);
    fixture.row_named("b").await.retry(&fixture.admin()).await.unwrap();
    fixture.worker(&client).on_outcome(async |_: Delivery| Err("no".into())).drain().await.unwrap();
    assert_eq!(fixture.sent(), ["a"]);

    fixture.drain_later(&client).await;
    assert_eq!(fixture.sent(), ["a", "b"]);
}

async fn the_default_valid_for_counts_from_the_head(fixture: Fixture) {
    let client = fixture.client();
    let head = charge(&client, "head").queue().delay(10 * DAY);
    let own = charge(&client, "own limit").valid_for(DAY).queue();
    let rows = [head, own, charge(&client, "default").queue()];
    fixture.database.commit(rows.map(|it| it.in_order("line").encode().unwrap())).await;
    fixture.drain(&client).await;
    fixture.database.age_rows(10 * DAY).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied, Outcome::NotApplied, Outcome::Applied]);
    assert_eq!(fixture.sent(), ["head", "default"]);
}

async fn a_put_that_was_in_doubt_holds_its_key_for_the_quiet_period(fixture: Fixture) {
    let client = fixture.unkeyed().quiet_period(10 * HOUR).build().unwrap();
    let put = |plan: &'static str| {
        client.put("/plan").operation(plan).body(plan).queue().in_order("plan")
    };
    fixture.database.commit(["free", "gold", "none"].map(|plan| put(plan).encode().unwrap())).await;
    fixture.server.script([None, Some(LoseRequest)]);
    fixture.drain(&client).await;
    fixture.drain_later(&client).await;
    assert_eq!(fixture.sent(), ["free", "gold", "gold"]);
    assert_eq!(fixture.heard.names(), ["free", "gold"]);
    let wait = fixture.row_named("gold").await.due_in();
    assert!(wait > 9 * HOUR, "{wait:?}");

    let later: Duration = wait + MINUTE;
    fixture.database.age_rows(later).await;
    fixture.database.age_records(later).await;
    fixture.drain(&client).await;
    assert_eq!((fixture.sent().len(), fixture.heard.names()), (4, vec!["none".to_owned()]));
}
