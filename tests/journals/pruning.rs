//! When an answer is dropped.

use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::{Client, Outcome};

use crate::fixture::{Fixture, MANY, charge, eventually, leave_open, names, send_all};
use crate::support::clients::DAY;

on_every_journal!(
    each_record_stays_for_its_own_time,
    the_time_counts_from_settling,
    an_operator_may_cut_it_short_but_never_for_an_open_operation,
    records_that_stay_hide_none_that_must_go,
    a_working_client_prunes_in_the_background,
    only_an_applied_name_is_remembered_and_only_on_a_disk,
);

fn keeping(f: &Fixture, keep: Duration) -> Client {
    f.builder().keep_settled(keep).build().unwrap()
}

async fn is_kept(f: &Fixture, name: &str) -> bool {
    f.client().status(name).await.unwrap().is_some_and(|it| it.response().is_some())
}

/// A client's first call starts it pruning, which must end before there is anything to prune.
async fn age_quietly(f: &Fixture, by: Duration) {
    tokio::task::yield_now().await;
    f.admin().prune().await.unwrap();
    f.age(by).await;
}

async fn each_record_stays_for_its_own_time(f: Fixture) {
    let f = f.one_at_a_time().await;
    let clients = [keeping(&f, 2 * DAY), f.client(), keeping(&f, Duration::MAX)];
    send_all(clients.iter().zip(["short", "usual", "ever"]).map(|(c, n)| charge(c, n))).await;

    for (days, pruned) in [(1, 0), (2, 1), (26, 0), (2, 1), (3650, 0)] {
        age_quietly(&f, days * DAY).await;
        assert_eq!(f.admin().prune().await.unwrap(), pruned, "after {days} more days");
    }

    assert!(is_kept(&f, "ever").await && !is_kept(&f, "short").await);
    let again = charge(&clients[1], "usual").send().await;
    match f.is_in_memory() {
        true => assert!(!again.unwrap().replayed(), "its name is free"),
        false => {
            assert_eq!((again.unwrap_err().outcome(), f.server.effects()), (Outcome::Applied, 3))
        }
    }
}

async fn the_time_counts_from_settling(f: Fixture) {
    let f = f.one_at_a_time().await;
    let client = keeping(&f, DAY);
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.age(DAY * 3 / 4).await;
    assert!(client.resume("a").await.unwrap().is_success());

    age_quietly(&f, DAY / 2).await;
    assert_eq!(f.admin().prune().await.unwrap(), 0);
    client.erase("a").await.unwrap();
    f.age(DAY * 3 / 4).await;
    assert_eq!(f.admin().prune().await.unwrap(), 1, "erasing does not start it again");
}

async fn an_operator_may_cut_it_short_but_never_for_an_open_operation(f: Fixture) {
    let f = f.one_at_a_time().await;
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;
    send_all([charge(&client, "old")]).await;
    age_quietly(&f, 10 * DAY).await;
    send_all([charge(&client, "new")]).await;

    assert_eq!(f.admin().prune_older_than(Duration::MAX).await.unwrap(), 0);
    assert_eq!(f.admin().prune_older_than(DAY).await.unwrap(), 1);
    assert!(is_kept(&f, "new").await);
    assert_eq!(f.admin().prune_older_than(Duration::ZERO).await.unwrap(), 1);
    age_quietly(&f, 3650 * DAY).await;
    assert_eq!(f.admin().prune().await.unwrap(), 0);
    assert_eq!(names(client.pending()).await, ["open"]);
}

async fn records_that_stay_hide_none_that_must_go(f: Fixture) {
    let f = f.one_at_a_time().await;
    let (long, short) = (f.client(), keeping(&f, DAY));
    send_all((0..MANY).map(|n| charge(&long, &format!("long/{n}")))).await;
    send_all((0..MANY).map(|n| charge(&short, &format!("short/{n}")))).await;

    for days in [2, 30] {
        age_quietly(&f, days * DAY).await;
        assert_eq!(f.admin().prune().await.unwrap(), MANY as u64);
    }
}

async fn a_working_client_prunes_in_the_background(f: Fixture) {
    let f = f.one_at_a_time().await;
    send_all([charge(&f.client(), "long")]).await;
    send_all([charge(&keeping(&f, DAY), "short")]).await;
    age_quietly(&f, 2 * DAY).await;
    let restarted = keeping(&f, DAY);
    assert!(is_kept(&f, "short").await, "a look changes nothing");

    send_all([charge(&restarted, "today")]).await;

    eventually(async || !is_kept(&f, "short").await).await;
    assert!(is_kept(&f, "long").await, "another client's shorter setting does not cut it");
}

async fn only_an_applied_name_is_remembered_and_only_on_a_disk(f: Fixture) {
    let f = f.one_at_a_time().await;
    let client = f.client();
    f.reject(&client, "declined").await;
    send_all([charge(&client, "paid")]).await;
    let paid = client.status("paid").await.unwrap().unwrap();

    for (days, pruned) in [(31, 2), (3650, 0)] {
        age_quietly(&f, days * DAY).await;
        assert_eq!(f.admin().prune().await.unwrap(), pruned);
        assert_eq!(f.admin().prune_older_than(Duration::ZERO).await.unwrap(), 0);

        assert!(client.status("declined").await.unwrap().is_none());
        let found = f.admin().find("paid").await.unwrap();
        let outcomes: Vec<_> = found.iter().map(|it| (it.state(), it.key())).collect();
        let tombstone = (!f.is_in_memory()).then_some((onceward::OperationState::Applied, None));
        assert_eq!(outcomes, tombstone.as_slice());
        assert!(f.admin().find(paid.key().unwrap()).await.unwrap().is_empty());
    }
}
