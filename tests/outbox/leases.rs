//! Leases, stopping, and workers that die.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use onceward::testing::ServerFault;
use onceward::{Delivery, Finding, Outcome, Worker};
use tokio::sync::{Semaphore, oneshot};

use crate::fixture::{Fixture, HOUR, MOMENT, charge, eventually, while_running};
use crate::support::child::{self, Child};
use crate::support::clients;
use crate::support::outbox::{open_journal, open_outbox};

on_both_stores! {
    a_worker_leases_twice_its_concurrency_and_no_more,
    a_worker_leases_few_rows_if_they_are_large,
    leases_are_renewed_while_a_call_runs,
    a_stalled_worker_cannot_touch_a_row_that_has_moved_on,
    stopping_finishes_what_runs_and_gives_back_the_rest,
    past_the_grace_a_running_row_is_given_back_too,
    a_worker_stops_with_its_client,
    a_row_made_due_during_its_attempt_does_not_wait,
    a_killed_workers_rows_are_sent_once_and_heard,
}

async fn leased(fixture: &Fixture) -> usize {
    fixture.rows().await.iter().filter(|row| row.is_leased()).count()
}

/// A handler that ends only once the test adds a permit.
fn gated(fixture: &Fixture, worker: Worker) -> (Worker, Arc<Semaphore>) {
    let (gate, heard) = (Arc::new(Semaphore::new(0)), fixture.heard.clone());
    let waiting = Arc::clone(&gate);
    let worker = worker.on_outcome(async move |delivery: Delivery| {
        heard.note(delivery);
        waiting.acquire().await?.forget();
        Ok(())
    });
    (worker, gate)
}

async fn a_worker_leases_twice_its_concurrency_and_no_more(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 30).await;
    let (worker, gate) = gated(&fixture, fixture.worker(&client).concurrency(3));
    while_running(worker, async {
        fixture.heard.at_least(3).await;
        assert_eq!((leased(&fixture).await, fixture.requests()), (6, 3));
        gate.add_permits(30);
        fixture.heard.at_least(30).await;
    })
    .await;
    fixture.assert_empty().await;
}

async fn a_worker_leases_few_rows_if_they_are_large(fixture: Fixture) {
    let client = fixture.client();
    // A row is a third larger than its body, and one route may have about half of 32 MiB.
    let large = charge(&client, "a").body(vec![0; 7 << 19]).queue().encode().unwrap();
    let rows = (0..6).map(|n| large.replace(r#""name":"a""#, &format!(r#""name":"{n}""#)));
    fixture.database.commit(rows).await;
    let (worker, gate) = gated(&fixture, fixture.worker(&client));
    while_running(worker, async {
        fixture.heard.at_least(4).await;
        assert_eq!(fixture.database.count("onceward_outbox_jobs WHERE lease <> 0").await, 4);
        gate.add_permits(6);
        fixture.heard.at_least(6).await;
    })
    .await;
}

async fn leases_are_renewed_while_a_call_runs(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 2).await;
    let worker = fixture.worker(&client).concurrency(1).lease(Duration::from_secs(1));
    let (worker, gate) = gated(&fixture, worker);
    while_running(worker, async {
        fixture.heard.at_least(1).await;
        fixture.database.age_rows(HOUR).await;
        eventually(async || leased(&fixture).await == 2).await;
        gate.add_permits(100);
    })
    .await;
}

async fn a_stalled_worker_cannot_touch_a_row_that_has_moved_on(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let (stalled, gate) = gated(&fixture, fixture.worker(&client));
    while_running(stalled, async {
        fixture.heard.at_least(1).await;
        fixture.database.run("UPDATE onceward_outbox_jobs SET lease = 7").await;
        gate.add_permits(1);
    })
    .await;
    assert!(fixture.only_row().await.is_leased());
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied]);
    assert_eq!(fixture.requests(), 1);
    fixture.assert_empty().await;
}

async fn stopping_finishes_what_runs_and_gives_back_the_rest(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 10).await;
    let (worker, gate) = gated(&fixture, fixture.worker(&client).concurrency(2));
    let (stop, stopped) = oneshot::channel();
    let worker = tokio::spawn(worker.run_until(stopped));
    fixture.heard.at_least(2).await;
    stop.send(()).unwrap();
    eventually(async || leased(&fixture).await == 2).await;
    gate.add_permits(2);
    worker.await.unwrap().unwrap();

    assert_eq!((fixture.rows().await.len(), leased(&fixture).await, fixture.requests()), (8, 0, 2));
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 10]);
}

async fn past_the_grace_a_running_row_is_given_back_too(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let (worker, _gate) = gated(&fixture, fixture.worker(&client).grace(MOMENT));
    while_running(worker, fixture.heard.at_least(1)).await;
    fixture.drain(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 2]);
    assert_eq!(fixture.requests(), 1);
}

async fn a_worker_stops_with_its_client(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue(&client, "a").await;
    let worker = tokio::spawn(fixture.worker(&client).run_until(pending::<()>()));
    fixture.heard.at_least(1).await;
    client.shutdown().await;
    worker.await.unwrap().unwrap();

    fixture.queue(&client, "b").await;
    fixture.drain(&client).await;
    let row = fixture.only_row().await;
    assert_eq!((row.name(), row.is_leased(), fixture.requests()), ("b", false, 1));
}

async fn a_row_made_due_during_its_attempt_does_not_wait(fixture: Fixture) {
    let client = fixture.unkeyed().build().unwrap();
    fixture.server.script([ServerFault::LoseAck]);
    fixture.queue(&client, "a").await;
    let (worker, gate) = gated(&fixture, fixture.worker(&client));
    while_running(worker, async {
        fixture.heard.at_least(1).await;
        let revision = client.status("a").await.unwrap().map(|it| it.revision());
        let finding = Finding::applied("seen");
        fixture.only_row().await.resolve(&fixture.admin(), revision, finding).await.unwrap();
        gate.add_permits(2);
        fixture.heard.at_least(2).await;
    })
    .await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Unknown, Outcome::Applied]);
}

async fn a_killed_workers_rows_are_sent_once_and_heard(fixture: Fixture) {
    let client = fixture.client();
    fixture.queue_many(&client, 20).await;
    let job = (fixture.server.url(), fixture.database.places());
    let child = Child::spawn("leases::work_with_a_handler_that_hangs", &job);
    child.kill_when(fixture.server.wait_for_requests(3)).await;

    fixture.drain(&client).await;
    assert_eq!((fixture.heard.len(), leased(&fixture).await), (14, 6));
    fixture.database.age_records(HOUR).await;
    fixture.drain_later(&client).await;
    assert_eq!(fixture.heard.outcomes(), [Outcome::Applied; 20]);
    assert_eq!(fixture.server.effects(), 20);
    fixture.assert_empty().await;
}

#[tokio::test]
#[ignore = "run as a child"]
async fn work_with_a_handler_that_hangs() {
    let Some((url, [outbox, journal])) = child::job::<(String, [String; 2])>() else { return };
    let client = clients::keyed(&url).journal(open_journal(&journal).await).build().unwrap();
    let worker = client.worker(open_outbox(&outbox).await).concurrency(3).lease(HOUR);
    let worker = worker.poll_every(HOUR);
    worker.on_outcome(|_| pending()).run_until(pending::<()>()).await.unwrap();
}
