//! Listing what was left open, and finishing it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use onceward::testing::ServerFault::{Delay, LoseAck, LoseRequest, StatusAfter, StatusBefore};
use onceward::testing::TestServer;
use onceward::{
    Contract, Credentials, ErrorKind, JournalErrorKind, Obstacle, Outcome, Recovered, StatusCode,
    http,
};
use tokio::sync::Notify;

use crate::fixture::{Fixture, MANY, MINUTE, assert_ends, charge, leave_open, names, status};
use crate::support::clients::{self, DAY, fast};
use crate::support::tampering::Tampering;

on_every_journal!(
    an_open_operation_says_why_and_for_how_long,
    lost_requests_and_lost_acks_end_with_one_effect_each,
    recovery_is_bounded_and_reaches_every_page,
    two_recoveries_at_once_add_no_effect,
    the_filter_is_asked_first,
    other_scopes_and_origins_are_left_alone,
    what_needs_a_decision_is_not_sent,
    a_call_that_may_be_running_is_left_alone,
    a_failed_recovery_leaves_the_operation_open,
    a_record_released_after_it_was_listed_is_not_sent,
    a_stale_put_does_not_overwrite_a_newer_value,
    a_put_with_a_precondition_is_resumed_with_it,
    resume_never_starts_an_operation,
);
on_sql_journals!(one_damaged_record_stops_no_other);

/// Applied, not applied, unknown, needs a decision, skipped, unreadable.
fn counts(r: Recovered) -> [u64; 6] {
    [r.applied(), r.not_applied(), r.unknown(), r.needs_decision(), r.skipped(), r.unreadable()]
}

async fn an_open_operation_says_why_and_for_how_long(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "lost")]).await;
    let failure = http::Response::builder().status(500).header("request-id", "req_7");
    let failure = failure.body("").unwrap();
    f.server.answer_with(move |_| failure.clone());
    charge(&client, "failed").retry(fast().max_attempts(1)).send().await.unwrap_err();
    f.age(DAY / 2).await;

    let mut open = client.pending();
    let lost = open.next().await.unwrap().unwrap();
    let failed = open.next().await.unwrap().unwrap();

    assert!(open.next().await.is_none());
    assert!(lost.last_fault().is_some() && lost.last_status().is_none());
    assert_eq!((lost.name(), lost.route()), ("lost", Some("POST /charges")));
    assert_eq!(lost.key(), f.server.requests()[0].key());
    assert!((DAY / 3..DAY / 2).contains(&lost.expires_in().unwrap()));
    assert_eq!(failed.last_status(), Some(StatusCode::INTERNAL_SERVER_ERROR));
    assert_eq!(failed.request_id(), Some("req_7"));
}

async fn lost_requests_and_lost_acks_end_with_one_effect_each(f: Fixture) {
    let client = f.client();
    let gateway = StatusAfter(StatusCode::BAD_GATEWAY);
    for (name, fault) in [("a", LoseRequest), ("b", LoseAck), ("c", gateway)] {
        leave_open(&f.server, fault, [charge(&client, name)]).await;
    }

    let mut answers = Vec::new();
    let recovery = f.separate_client().await.recover().on_result(|operation, result| {
        answers.push((operation.name().to_owned(), result.unwrap()));
    });

    assert_eq!(counts(recovery.await.unwrap()), [3, 0, 0, 0, 0, 0]);
    assert_eq!((f.server.effects(), answers.len()), (3, 3));
    for (name, answer) in answers {
        assert_eq!(charge(&client, &name).send().await.unwrap().bytes(), answer.bytes());
    }
    assert_eq!(counts(client.recover().await.unwrap()), [0; 6]);
    assert_eq!(f.requests(), 6);
}

async fn recovery_is_bounded_and_reaches_every_page(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, (0..MANY).map(|n| charge(&client, &n.to_string()))).await;
    let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));

    let recovery = client.recover().concurrency(20).filter(|_| {
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        true
    });
    let recovered = recovery.on_result(|_, _| _ = running.fetch_sub(1, SeqCst)).await.unwrap();

    assert_eq!(counts(recovered), [MANY as u64, 0, 0, 0, 0, 0]);
    assert_eq!((f.server.effects(), most.into_inner()), (MANY, 20));
}

async fn two_recoveries_at_once_add_no_effect(f: Fixture) {
    let (one, other) = (f.client(), f.separate_client().await);
    leave_open(&f.server, LoseRequest, (0..60).map(|n| charge(&one, &n.to_string()))).await;

    let (a, b) = tokio::join!(one.recover().into_future(), other.recover().into_future());

    assert_eq!((a.unwrap().unknown(), b.unwrap().unknown()), (0, 0));
    assert_eq!(f.server.effects(), 60);
    assert!(names(one.pending()).await.is_empty());
}

async fn the_filter_is_asked_first(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, ["wanted", "cancelled"].map(|n| charge(&client, n))).await;

    let recovered = client.recover().filter(|operation| operation.name() == "wanted").await;

    assert_eq!(counts(recovered.unwrap()), [1, 0, 0, 0, 1, 0]);
    assert_eq!(f.server.effects(), 1);
    assert_eq!(names(client.pending()).await, ["cancelled"]);
}

async fn other_scopes_and_origins_are_left_alone(f: Fixture) {
    let elsewhere = TestServer::start().await;
    let foreign = clients::keyed(elsewhere.url()).journal(&f.journal).build().unwrap();
    leave_open(&elsewhere, LoseRequest, [charge(&foreign.scoped("ours"), "a")]).await;
    let [ours, theirs, unscoped] = [f.client().scoped("ours"), f.client().scoped("x"), f.client()];
    leave_open(&f.server, LoseRequest, [&ours, &theirs, &unscoped].map(|c| charge(c, "a"))).await;

    assert_eq!(counts(ours.recover().await.unwrap()), [1, 0, 0, 0, 0, 0]);
    assert_eq!(counts(unscoped.recover().await.unwrap()), [1, 0, 0, 0, 0, 0]);

    assert_eq!((f.server.effects(), elsewhere.effects()), (2, 0));
    assert_eq!(status(&theirs, "a").await.outcome(), Outcome::Unknown);
    assert_eq!(f.all_open().await.len(), 2);
}

async fn what_needs_a_decision_is_not_sent(f: Fixture) {
    let client = f.client();
    let under = |contract| f.builder().contract(contract).build().unwrap();
    let calls = [
        (Obstacle::Unnamed, client.post("/charges")),
        (Obstacle::NoPrecondition, client.put("/plan").operation("put")),
        (Obstacle::NotRepeatable, charge(&under(Contract::http()), "undeclared")),
        (Obstacle::ContractChanged, charge(&under(Contract::idempotency_key(DAY)), "bare key")),
        (Obstacle::Expired, charge(&client, "late").valid_for(10 * MINUTE)),
        (Obstacle::RequestNotStored, charge(&client, "secret").store_request_body(false)),
        (Obstacle::OwnCredentials, charge(&client, "own").bearer_auth("sk_own")),
    ];
    let mut obstacles = Vec::new();
    for (obstacle, call) in calls {
        leave_open(&f.server, LoseRequest, [call]).await;
        obstacles.push(obstacle);
    }
    f.age(20 * MINUTE).await;

    assert_eq!(counts(client.recover().await.unwrap()), [0, 0, 0, 7, 0, 0]);

    assert_eq!(f.requests(), 7);
    let mut open = client.pending();
    for obstacle in obstacles {
        assert_eq!(open.next().await.unwrap().unwrap().obstacle(), Some(obstacle));
    }
    let unnamed = f.server.requests()[0].key().unwrap().to_owned();
    assert!(client.resume(unnamed).await.unwrap().is_success(), "a person may still decide");
}

async fn a_call_that_may_be_running_is_left_alone(f: Fixture) {
    let client = f.client();
    f.server.script([Delay(Duration::from_secs(600))]);
    tokio::select! {
        result = charge(&client, "a").send() => panic!("it ended: {result:?}"),
        () = f.server.wait_for_requests(1) => {}
    }
    assert_eq!(counts(client.recover().await.unwrap()), [0, 0, 0, 0, 1, 0]);

    f.age(6 * MINUTE).await;
    assert_eq!(counts(client.recover().older_than(60 * MINUTE).await.unwrap()), [0, 0, 0, 0, 1, 0]);
    assert_eq!(f.requests(), 1);

    client.recover().await.unwrap();
    assert!(f.requests() > 1, "its deadline has passed");
    assert_eq!(f.server.effects(), 1);
}

async fn a_failed_recovery_leaves_the_operation_open(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, ["a", "b"].map(|name| charge(&client, name))).await;
    f.server.script([StatusBefore(StatusCode::UNAUTHORIZED)]);

    assert_eq!(counts(client.recover().await.unwrap()), [1, 0, 1, 0, 0, 0]);
    assert_eq!(counts(client.recover().await.unwrap()), [0, 0, 1, 0, 0, 0], "it rests");
    assert_eq!(f.requests(), 4);
    f.age(2 * MINUTE).await;
    assert_eq!(counts(client.recover().await.unwrap()), [1, 0, 0, 0, 0, 0]);
    assert_eq!(f.server.effects(), 2);
}

async fn a_record_released_after_it_was_listed_is_not_sent(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseRequest, [charge(&client, "earlier")]).await;
    // A run that was throttled, and waits for the credentials of its second attempt.
    f.server.script([StatusBefore(StatusCode::TOO_MANY_REQUESTS)]);
    let (claimed, go) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let (signals, server_was_asked) = ((claimed.clone(), go.clone()), AtomicBool::new(false));
    let held = f.builder().credentials(move |_| {
        let ((claimed, go), again) = (signals.clone(), server_was_asked.swap(true, SeqCst));
        async move {
            if !again {
                return Ok(Credentials::bearer("sk"));
            }
            claimed.notify_one();
            go.notified().await;
            Err("the vault is down".into())
        }
    });
    let run = charge(&held.build().unwrap(), "a").retry(fast().max_attempts(2));
    let run = Mutex::new(Some(tokio::spawn(run.send())));
    claimed.notified().await;
    // While it resumes the earlier one, recovery has "a" on its page and has not reached it.
    let recoverer = f.builder().credentials(move |_| {
        let run = run.lock().unwrap().take();
        go.notify_one();
        async move {
            if let Some(run) = run {
                assert_eq!(run.await.unwrap().unwrap_err().outcome(), Outcome::NotApplied);
            }
            Ok(Credentials::bearer("sk"))
        }
    });

    let recovery = recoverer.build().unwrap().recover().older_than(Duration::ZERO).concurrency(1);

    assert_eq!(counts(recovery.await.unwrap()), [1, 0, 0, 0, 1, 0]);
    assert_eq!(f.server.requests().iter().filter(|it| it.body() == "pay for a").count(), 1);
    assert!(client.status("a").await.unwrap().is_none());
}

async fn a_stale_put_does_not_overwrite_a_newer_value(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [client.put("/plan").operation("plan/1").body("old")]).await;
    assert!(client.put("/plan").body("new").send().await.unwrap().is_success());

    assert_eq!(counts(client.recover().await.unwrap()), [0, 0, 0, 1, 0, 0]);

    assert_eq!(f.server.requests().last().unwrap().body(), "new");
}

async fn a_put_with_a_precondition_is_resumed_with_it(f: Fixture) {
    let client = f.client();
    let put = client.put("/plan").operation("plan/1").if_match("\"v1\"").body("gold");
    leave_open(&f.server, LoseRequest, [put]).await;

    assert_eq!(counts(client.recover().await.unwrap()), [1, 0, 0, 0, 0, 0]);

    let resent = f.server.requests().pop().unwrap();
    assert!(resent.headers()["if-match"] == "\"v1\"" && resent.body() == "gold");
}

async fn resume_never_starts_an_operation(f: Fixture) {
    assert_ends(f.client().resume("a").await, ErrorKind::NotFound, Outcome::Unknown);
    assert!(f.requests() == 0 && f.client().status("a").await.unwrap().is_none());
}

async fn one_damaged_record_stops_no_other(f: Fixture) {
    let client = f.client();
    for name in ["a", "b", "c"] {
        leave_open(&f.server, LoseRequest, [charge(&client, name)]).await;
    }
    f.tamper(Tampering::Damage("b")).await;

    assert_eq!(counts(client.recover().await.unwrap()), [2, 0, 0, 0, 0, 1]);

    assert_eq!(f.server.effects(), 2);
    let error = client.pending().next().await.unwrap().unwrap_err();
    assert!(error.kind() == JournalErrorKind::Unreadable && error.to_string().contains("\"b\""));
}
