//! An outbox that has been used with keys.

use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::{Action, Admin, Client, Outcome};

use crate::fixture::{Fixture, HOUR, charge, eventually, row, while_running};
use crate::from_sql::queue;
use crate::support::keys::{K1, K2, open_with_keys};

on_both_stores! {
    it_refuses_plain_rows_until_rekey_clears_its_mark,
    a_worker_leaves_a_row_whose_key_it_lacks_unchanged,
    its_outcomes_have_no_content,
    an_operator_who_lacks_the_newest_key_discards_nothing,
    an_operator_without_keys_can_reschedule_a_row,
    rows_whose_key_is_named_as_lost_are_discarded_unless_a_worker_has_it,
}

async fn client(fixture: &Fixture, keys: &[&str]) -> Client {
    fixture
        .builder()
        .journal(open_with_keys(&fixture.database.places()[1], keys).await)
        .build()
        .unwrap()
}

async fn it_refuses_plain_rows_until_rekey_clears_its_mark(fixture: Fixture) {
    let plain = row(&fixture.client(), "plain");
    let from_sql = [("name", "'sql'"), ("url", "'https://shop.example/'")];
    fixture.queue(&client(&fixture, &[K1]).await, "sealed").await;
    assert!(fixture.outbox.push(&plain).await.unwrap_err().to_string().contains("sealed"));
    assert!(queue(&fixture, &from_sql).await.unwrap_err().contains("sealed"));
    fixture.queue(&client(&fixture, &["plain", K1]).await, "rolling deploy").await;

    let admin = Admin::new(open_with_keys(&fixture.database.places()[1], &["plain", K1]).await);
    assert_eq!(fixture.outbox.rekey(&admin).await.unwrap(), 1);
    fixture.outbox.push(plain).await.unwrap();
    queue(&fixture, &from_sql).await.unwrap();
    fixture.drain(&fixture.client()).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 3]);
}

async fn a_worker_leaves_a_row_whose_key_it_lacks_unchanged(fixture: Fixture) {
    let (old, new) = (client(&fixture, &[K1]).await, client(&fixture, &[K2, K1]).await);
    fixture.queue_many(&new, 30).await;
    fixture.queue(&old, "old").await;
    fixture.drain(&old).await;
    assert_eq!(fixture.heard.names(), ["old"]);
    assert_eq!(
        fixture.database.count("onceward_outbox_jobs WHERE attempts = 0 AND lease = 0").await,
        30
    );
    fixture.drain(&new).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 30]);
}

async fn its_outcomes_have_no_content(fixture: Fixture) {
    let client = client(&fixture, &[K1]).await;
    fixture.database.commit([charge(&client, "a").queue().context("Ada").encode().unwrap()]).await;
    fixture.drain(&client).await;
    let heard = fixture.heard.only();
    assert_eq!((heard.context(), heard.receipt().contains("Ada")), (Some("Ada"), false));
    let bare = "onceward_outcomes WHERE status = 201 AND coalesce(context, body, error) IS NULL";
    assert_eq!(fixture.database.count(bare).await, 1);
}

async fn an_operator_who_lacks_the_newest_key_discards_nothing(fixture: Fixture) {
    let new = client(&fixture, &[K2, K1]).await;
    fixture.queue(&new, "a").await;
    let admin = Admin::new(open_with_keys(&fixture.database.places()[1], &[K1]).await);
    let error = admin.act(&fixture.only_row().await.into(), Action::Discard).await.unwrap_err();
    assert!(error.to_string().contains("sealed"), "{error}");
    fixture.drain(&new).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn an_operator_without_keys_can_reschedule_a_row(fixture: Fixture) {
    let sealing = client(&fixture, &[K1]).await;
    fixture.database.commit([charge(&sealing, "a").queue().delay(HOUR).encode().unwrap()]).await;
    fixture.only_row().await.reschedule(&fixture.admin(), Duration::ZERO).await.unwrap();
    fixture.drain(&sealing).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
}

async fn rows_whose_key_is_named_as_lost_are_discarded_unless_a_worker_has_it(fixture: Fixture) {
    let (old, new) = (client(&fixture, &[K1]).await, client(&fixture, &[K2]).await);
    fixture.server.script([LoseAck]);
    let in_line = |it, name| charge(it, name).queue().in_order("key").encode().unwrap();
    fixture.database.commit([in_line(&old, "lost"), in_line(&new, "next")]).await;
    fixture.drain(&old).await;

    let admin = Admin::new(open_with_keys(&fixture.database.places()[1], &[K2]).await);
    let admin = admin.with_outbox(fixture.outbox.clone());
    let discard = async |key: &str| {
        let admin = admin.with_lost_key(key.split_once(':').unwrap().0);
        let row = admin.find("lost").await.unwrap().remove(0);
        let (checked, done) = (row.check(Action::Discard), admin.act(&row, Action::Discard).await);
        assert_eq!(checked.is_ok(), done.is_ok(), "{done:?}");
        done.is_ok()
    };
    assert!(!discard(K2).await);
    while_running(fixture.worker(&old), async {
        eventually(async || admin.workers().await.unwrap().iter().any(|it| it.is_running())).await;
        assert!(!discard(K1).await);
    })
    .await;
    assert!(discard(K1).await);

    fixture.drain(&new).await;
    assert_eq!(fixture.sent(), ["lost", "next"]);
    fixture.assert_empty().await;
}
