//! What every journal must do for calls: claim, join, settle and release, atomically.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use onceward::testing::ServerFault::{Delay, LoseAck, LoseRequest, StatusBefore};
use onceward::{Contract, ErrorKind, Obstacle, Outcome, StatusCode, http};

use crate::fixture::{Fixture, MANY, MINUTE, assert_ends, charge, leave_open, names, status};
use crate::support::clients::DAY;
use crate::support::tampering::Tampering;

on_every_journal!(
    a_repeat_gets_the_stored_answer_byte_for_byte,
    an_open_operation_is_sent_again_with_its_first_key_and_bytes,
    a_name_in_use_refuses_another_request,
    a_rejected_name_starts_afresh_for_another_request,
    another_account_learns_nothing_of_a_name,
    a_refusal_frees_the_name,
    a_refusal_does_not_end_another_runs_doubt,
    racing_callers_share_one_key,
    racing_callers_send_an_undeclared_write_once,
    names_are_text_and_live_within_a_scope,
    a_key_is_not_sent_once_the_server_may_have_forgotten_it,
    the_age_counts_from_the_first_claim,
    a_cancelled_call_stays_open,
    open_operations_are_listed_once_each_oldest_first,
);
on_sql_journals!(a_clock_set_back_counts_as_expired, a_damaged_record_is_never_a_free_name);

async fn a_repeat_gets_the_stored_answer_byte_for_byte(f: Fixture) {
    let body: Vec<u8> = (0..=u8::MAX).cycle().take(3 << 20).collect();
    let reply = http::Response::builder().status(201).header("x-note", &b"caf\xe9"[..]);
    let reply = reply.body(body.clone()).unwrap();
    f.server.answer_with(move |_| reply.clone());
    let first = charge(&f.client(), "a").send().await.unwrap();

    let again = charge(&f.separate_client().await, "a").send().await.unwrap();

    assert!(again.replayed() && again.is_success() && *again.bytes() == body);
    assert_eq!(again.headers()["x-note"].as_bytes(), b"caf\xe9");
    assert_eq!((again.status(), again.key()), (StatusCode::CREATED, first.key()));
    assert_eq!(f.requests(), 1);
}

async fn an_open_operation_is_sent_again_with_its_first_key_and_bytes(f: Fixture) {
    let call = |client: &onceward::Client, json: &'static str| {
        charge(client, "a").header("content-type", "application/json").body(json)
    };
    leave_open(&f.server, LoseAck, [call(&f.client(), r#"{"a":1,"b":2}"#)]).await;

    let response = call(&f.separate_client().await, r#"{"b":2, "a":1}"#).send().await.unwrap();

    let [first, second] = &f.server.requests()[..] else { panic!("not two requests") };
    assert_eq!((first.key(), first.body()), (second.key(), second.body()));
    assert!(response.is_success());
    assert_eq!(f.server.effects(), 1);
}

async fn a_name_in_use_refuses_another_request(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;
    assert!(charge(&client, "applied").send().await.unwrap().is_success());

    for name in ["open", "applied"] {
        let result = charge(&client, name).body("another amount").send().await;
        assert_ends(result, ErrorKind::Mismatch, Outcome::Unknown);
    }
    assert_eq!(f.requests(), 2);
}

async fn a_rejected_name_starts_afresh_for_another_request(f: Fixture) {
    let client = f.client();
    f.reject(&client, "a").await;
    assert!(!charge(&client, "a").send().await.unwrap().is_success());
    assert_eq!(f.requests(), 2, "the rejection comes from the journal");
    let rejected = status(&client, "a").await;
    f.age(2 * DAY).await;

    leave_open(&f.server, LoseRequest, [charge(&client, "a").body("second card")]).await;

    let fresh = status(&client, "a").await;
    assert_ne!(fresh.key(), rejected.key());
    assert!(fresh.is_resumable(), "its age is its own");
    assert_eq!(names(client.pending()).await, ["a"]);
    assert!(client.resume("a").await.unwrap().is_success());
    assert_eq!(f.server.effects(), 1);
}

async fn another_account_learns_nothing_of_a_name(f: Fixture) {
    let [ours, theirs] = ["a", "b"].map(|it| f.builder().bearer_auth(it).build().unwrap());
    f.reject(&ours, "a").await;

    let error = charge(&theirs, "a").send().await.unwrap_err();

    assert_eq!((error.kind(), error.outcome()), (ErrorKind::CredentialChanged, Outcome::Unknown));
    assert_ne!(error.key(), f.server.requests()[0].key());
    assert!(error.response().is_none());
}

async fn a_refusal_frees_the_name(f: Fixture) {
    let client = f.client();
    f.server.script([StatusBefore(StatusCode::UNAUTHORIZED)]);

    assert!(!charge(&client, "a").send().await.unwrap().is_success());

    assert!(client.status("a").await.unwrap().is_none());
    assert!(charge(&client, "a").body("another amount").send().await.unwrap().is_success());
}

async fn a_refusal_does_not_end_another_runs_doubt(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.server.script([StatusBefore(StatusCode::UNAUTHORIZED)]);

    let error = charge(&f.separate_client().await, "a").send().await.unwrap_err();

    assert_eq!(error.outcome(), Outcome::Unknown);
    assert_eq!(names(client.pending()).await, ["a"]);
}

async fn racing_callers_share_one_key(f: Fixture) {
    let clients = [f.client(), f.separate_client().await, f.separate_client().await];
    let racers = (0..240).map(|n| charge(&clients[n % 3], &format!("order-{}", n / 12)).send());

    let responses: Vec<_> = join_all(racers).await.into_iter().map(Result::unwrap).collect();

    assert_eq!(f.server.effects(), 20);
    for rivals in responses.chunks(12) {
        let answers: HashSet<_> = rivals.iter().map(|r| (r.key(), &r.bytes()[..])).collect();
        assert_eq!(answers.len(), 1);
    }
    assert!(names(clients[0].pending()).await.is_empty());
}

async fn racing_callers_send_an_undeclared_write_once(f: Fixture) {
    let client = f.builder().contract(Contract::http()).build().unwrap();

    let results = join_all((0..24).map(|_| charge(&client, "a").send())).await;

    assert_eq!(f.requests(), 1);
    assert!(results.iter().any(Result::is_ok));
    assert!(
        results.iter().filter_map(|r| r.as_ref().err()).all(|e| e.outcome() == Outcome::Unknown)
    );
}

async fn names_are_text_and_live_within_a_scope(f: Fixture) {
    let longest = "é".repeat(256);
    let odd =
        ["a", "A", "a ", "%", "_", "'; DROP TABLE x; --", "\\", "1", "01", "注文💳", &longest];
    let clients = [f.client(), f.client().scoped("a"), f.client().scoped(&longest)];

    for client in &clients {
        leave_open(&f.server, LoseAck, odd.map(|name| charge(client, name))).await;
    }

    assert_eq!(f.server.effects(), 3 * odd.len());
    for client in &clients {
        let listed: HashSet<_> = names(client.pending()).await.into_iter().collect();
        assert_eq!(listed, odd.map(String::from).into());
    }
    for name in odd {
        assert_eq!(f.admin().find(name).await.unwrap().len(), 3, "{name}");
    }
}

async fn a_key_is_not_sent_once_the_server_may_have_forgotten_it(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "open")]).await;
    assert!(charge(&client, "applied").send().await.unwrap().is_success());
    f.age(DAY).await;
    f.server.expire_keys();

    assert_ends(charge(&client, "open").send().await, ErrorKind::Expired, Outcome::Unknown);
    assert_ends(client.resume("open").await, ErrorKind::Expired, Outcome::Unknown);
    assert!(charge(&client, "applied").send().await.unwrap().replayed());
    assert_eq!(f.requests(), 2);
}

async fn the_age_counts_from_the_first_claim(f: Fixture) {
    let client = f.client();
    for _ in 0..2 {
        leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
        f.age(DAY / 2).await;
    }

    let operation = status(&client, "a").await;

    assert_eq!(operation.obstacle(), Some(Obstacle::Expired));
    assert!((DAY / 2..DAY / 2 + 10 * MINUTE).contains(&operation.idle_for()));
    assert!(operation.updated_at() >= operation.created_at() + DAY / 2);
}

async fn a_cancelled_call_stays_open(f: Fixture) {
    let client = f.client();
    f.server.script([Delay(Duration::from_secs(600))]);
    tokio::select! {
        result = charge(&client, "a").send() => panic!("it ended: {result:?}"),
        () = f.server.wait_for_requests(1) => {}
    }

    let operation = status(&f.separate_client().await, "a").await;

    assert_eq!(operation.key(), f.server.requests()[0].key());
    assert!(operation.outcome() == Outcome::Unknown && operation.may_be_running());
}

async fn open_operations_are_listed_once_each_oldest_first(f: Fixture) {
    let (client, other) = (f.client(), f.client().scoped("other"));
    leave_open(&f.server, LoseRequest, [charge(&client, "first")]).await;
    leave_open(&f.server, LoseRequest, (0..MANY).map(|n| charge(&other, &n.to_string()))).await;
    leave_open(&f.server, LoseRequest, [charge(&client, "last")]).await;
    leave_open(&f.server, LoseRequest, [charge(&client, "first")]).await;

    assert_eq!(names(client.pending()).await, ["first", "last"]);
    let all = f.all_open().await;
    assert_eq!((all.len(), all.iter().collect::<HashSet<_>>().len()), (MANY + 2, MANY + 2));
}

async fn a_clock_set_back_counts_as_expired(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.tamper(Tampering::Postdate(DAY)).await;

    assert_ends(charge(&client, "a").send().await, ErrorKind::Expired, Outcome::Unknown);
    assert_eq!(f.requests(), 1);
}

async fn a_damaged_record_is_never_a_free_name(f: Fixture) {
    let client = f.client();
    assert!(charge(&client, "a").send().await.unwrap().is_success());
    f.tamper(Tampering::Damage("a")).await;

    assert_ends(charge(&client, "a").send().await, ErrorKind::Journal, Outcome::Unknown);
    assert_eq!(f.requests(), 1);
}
