//! Stopping a client for a deploy.

use std::time::Duration;

use onceward::testing::ServerFault::{Delay, LoseAck, StatusBefore};
use onceward::{Credentials, ErrorKind, Outcome, StatusCode};
use tokio::sync::mpsc;

use crate::fixture::{Fixture, MINUTE, assert_ends, charge, leave_open, status};
use crate::support::clients::{DAY, fast};

on_every_journal!(
    an_attempt_under_way_ends_and_is_recorded,
    an_attempt_that_outlasts_the_grace_is_unknown,
    calls_that_are_waiting_end_at_once_and_leave_nothing_open,
    a_later_call_sends_nothing_and_has_the_journals_outcome,
);

async fn an_attempt_under_way_ends_and_is_recorded(f: Fixture) {
    let client = f.builder().shutdown_grace(5 * MINUTE).build().unwrap();
    f.server.script([Delay(Duration::from_millis(300))]);
    let call = tokio::spawn(charge(&client, "a").send());
    f.server.wait_for_requests(1).await;

    client.shutdown().await;

    assert_eq!(status(&f.separate_client().await, "a").await.outcome(), Outcome::Applied);
    assert!(call.await.unwrap().unwrap().is_success());
}

async fn an_attempt_that_outlasts_the_grace_is_unknown(f: Fixture) {
    let client = f.builder().shutdown_grace(Duration::from_millis(10)).build().unwrap();
    f.server.script([Delay(DAY)]);
    let call = tokio::spawn(charge(&client, "a").send());
    f.server.wait_for_requests(1).await;

    client.shutdown().await;

    let left = status(&f.separate_client().await, "a").await;
    assert!(left.is_resumable() && !left.may_be_running());
    assert_ends(call.await.unwrap(), ErrorKind::Shutdown, Outcome::Unknown);
    assert_eq!(f.requests(), 1);
}

async fn calls_that_are_waiting_end_at_once_and_leave_nothing_open(f: Fixture) {
    let (waits, mut waiting) = mpsc::unbounded_channel();
    // No wait may outlast the key, or the call would end by itself.
    let patient = fast().base_delay(DAY / 2).max_delay(DAY / 2).deadline(2 * DAY);
    let attempted = waits.clone();
    let client = f.builder().retry(patient).shutdown_grace(DAY).credentials(move |request| {
        let stalls = request.scope().is_some().then(|| waits.send(()).unwrap());
        async move {
            match stalls {
                Some(()) => std::future::pending().await,
                None => Ok(Credentials::new()),
            }
        }
    });
    let client = client.on_attempt(move |_| attempted.send(()).unwrap()).build().unwrap();
    f.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    let calls = [&client, &client.scoped("stalls")].map(|it| tokio::spawn(charge(it, "a").send()));
    assert_eq!([waiting.recv().await, waiting.recv().await], [Some(()); 2]);

    client.shutdown().await;

    assert!(f.all_open().await.is_empty());
    for call in calls {
        assert_ends(call.await.unwrap(), ErrorKind::Shutdown, Outcome::NotApplied);
    }
    assert_eq!((f.requests(), f.server.effects()), (1, 0));
}

async fn a_later_call_sends_nothing_and_has_the_journals_outcome(f: Fixture) {
    let client = f.client();
    assert!(charge(&client, "paid").send().await.unwrap().is_success());
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;

    client.clone().shutdown().await;

    for (call, outcome) in [
        (charge(&client, "new"), Outcome::NotApplied),
        (client.post("/charges"), Outcome::NotApplied),
        (client.get("/charges"), Outcome::NotApplied),
        (charge(&client, "open"), Outcome::Unknown),
        (charge(&client, "paid"), Outcome::Applied),
        (charge(&client, "paid").body("more"), Outcome::Unknown),
    ] {
        assert_ends(call.send().await, ErrorKind::Shutdown, outcome);
    }
    assert_ends(client.resume("open").await, ErrorKind::Shutdown, Outcome::Unknown);
    assert_eq!(client.recover().await.unwrap().applied(), 0);
    assert_eq!(f.requests(), 2);
}
