//! Recovery ends: it rests, stops at what repeats cannot mend, and obeys a pause.

use std::time::Duration;

use onceward::testing::ServerFault::{Delay, LoseAck, LoseRequest, StatusBefore};
use onceward::{ErrorKind, Finding, JournalErrorKind, Obstacle, Outcome, StatusCode};
use serde_json::json;

use crate::fixture::{Fixture, MINUTE, assert_ends, charge, leave_open, status};
use crate::support::clients::{self, DAY, fast};

on_every_journal!(
    a_day_of_passes_in_an_outage_sends_little_and_takes_the_last_chance,
    what_repeats_cannot_mend_is_left_for_a_decision,
    a_paused_operation_keeps_its_revision,
    a_rest_does_not_restart_the_quiet_period,
    recovery_uses_the_first_attempt_timeout,
    all_scopes_takes_the_whole_origin_and_the_rest_is_counted,
    a_remembered_refusal_closes_the_name,
    a_failure_that_may_pass_closes_nothing,
);

fn status_before(status: u16) -> onceward::testing::ServerFault {
    StatusBefore(StatusCode::from_u16(status).unwrap())
}

async fn a_day_of_passes_in_an_outage_sends_little_and_takes_the_last_chance(f: Fixture) {
    let client = f.builder().retry(fast().max_attempts(1)).build().unwrap();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    f.server.keep_failing(status_before(503));

    let mut left_at_last_try = DAY;
    while let Some(left) = status(&client, "a").await.expires_in() {
        let sent = f.requests();
        assert_eq!(client.recover().await.unwrap().unknown(), 1);
        left_at_last_try = if f.requests() > sent { left } else { left_at_last_try };
        f.age(20 * MINUTE).await;
    }

    assert!((20..50).contains(&f.requests()), "{} requests in 69 passes", f.requests());
    assert!(left_at_last_try <= 40 * MINUTE, "{left_at_last_try:?}");
    assert_eq!(client.recover().await.unwrap().needs_decision(), 1);
}

async fn what_repeats_cannot_mend_is_left_for_a_decision(f: Fixture) {
    let client = f.builder().contract(clients::stripe_on_any_path()).build().unwrap();
    let mismatch = json!({ "error": { "type": "idempotency_error" } });
    for (name, answer, body) in [("stored", 500, json!({})), ("mismatch", 400, mismatch)] {
        f.server.answer(StatusCode::from_u16(answer).unwrap(), body);
        leave_open(&f.server, LoseAck, [charge(&client, name)]).await;
    }
    assert_eq!(client.recover().await.unwrap().unknown(), 2);
    f.server.answer(StatusCode::OK, json!({}));
    let put = client.put("/plan").operation("own write").if_match("\"1\"");
    leave_open(&f.server, LoseAck, [put]).await;
    for refusal in [401, 403, 412] {
        assert_eq!(status(&client, "own write").await.obstacle(), None);
        f.server.script([status_before(refusal)]);
        assert_eq!(client.recover().older_than(Duration::ZERO).await.unwrap().unknown(), 1);
    }

    let sent = f.requests();
    assert_eq!(client.recover().older_than(Duration::ZERO).await.unwrap().needs_decision(), 3);

    assert_eq!(f.requests(), sent);
    for (name, obstacle) in [
        ("stored", Obstacle::StoredFailure),
        ("mismatch", Obstacle::KeyMismatch),
        ("own write", Obstacle::Refused),
    ] {
        assert_eq!(status(&client, name).await.obstacle(), Some(obstacle));
    }
    assert!(client.resume("own write").await.unwrap().is_success());
}

async fn a_paused_operation_keeps_its_revision(f: Fixture) {
    let client = f.client();
    leave_open(&f.server, LoseAck, [charge(&client, "a")]).await;
    client.pause("a").await.unwrap();
    let paused = status(&client, "a").await;

    assert_eq!(client.recover().older_than(Duration::ZERO).await.unwrap().needs_decision(), 1);
    assert_eq!(paused.obstacle(), Some(Obstacle::Paused));
    assert_eq!((status(&client, "a").await.revision(), f.requests()), (paused.revision(), 1));

    let found = f.admin().find(paused.name()).await.unwrap();
    f.admin().act(&found[0], onceward::Action::Unpause).await.unwrap();
    assert_eq!(client.recover().await.unwrap().applied(), 1);
    assert_eq!(client.pause("a").await.unwrap_err().kind(), JournalErrorKind::WrongState);
    assert_eq!(client.pause("b").await.unwrap_err().kind(), JournalErrorKind::NotFound);
}

async fn a_rest_does_not_restart_the_quiet_period(f: Fixture) {
    let client =
        f.builder().quiet_period(20 * MINUTE).look_up(async |_, _| Ok(None)).build().unwrap();
    leave_open(&f.server, LoseRequest, [client.put("/plan").operation("a")]).await;
    let not_applied = async || {
        let revision = status(&client, "a").await.revision();
        f.client().resolve("a", revision, Finding::not_applied("absent")).await
    };
    f.age(15 * MINUTE).await;

    assert_eq!(client.recover().await.unwrap().needs_decision(), 1);
    assert!(status(&client, "a").await.resting_for().is_some());
    client.pause("a").await.unwrap();

    assert_eq!(not_applied().await.unwrap_err().kind(), JournalErrorKind::TooEarly);
    f.age(5 * MINUTE).await;
    not_applied().await.unwrap();
}

async fn recovery_uses_the_first_attempt_timeout(f: Fixture) {
    leave_open(&f.server, LoseRequest, [charge(&f.client(), "slow")]).await;
    let hasty = fast().attempt_timeout(Duration::from_millis(20)).max_attempts(1);
    f.server.script([Delay(Duration::from_millis(200))]);

    let recovered = f.builder().retry(hasty).build().unwrap().recover().await.unwrap();

    assert_eq!((recovered.applied(), f.server.effects()), (1, 1));
}

async fn all_scopes_takes_the_whole_origin_and_the_rest_is_counted(f: Fixture) {
    let (client, abroad) = (f.client(), onceward::testing::TestServer::start().await);
    let scoped = [client.clone(), client.scoped("a"), client.scoped("b")];
    leave_open(&f.server, LoseAck, scoped.iter().map(|client| charge(client, "x"))).await;
    leave_open(&abroad, LoseAck, [client.post(abroad.url()).operation("x")]).await;

    let own = scoped[1].recover().await.unwrap();
    let all = client.recover().all_scopes().await.unwrap();

    assert_eq!([own.applied(), own.elsewhere(), all.applied(), all.elsewhere()], [1, 3, 2, 1]);
    assert_eq!((f.server.effects(), abroad.requests().len()), (3, 1));
}

async fn a_remembered_refusal_closes_the_name(f: Fixture) {
    let client = f.client();
    f.server.script([status_before(422)]);
    assert!(!charge(&client, "refused").remember_refusal().send().await.unwrap().is_success());
    f.reject(&client, "rejected").await;
    assert!(!charge(&client, "rejected").remember_refusal().send().await.unwrap().is_success());
    let sent = f.requests();

    for (name, answer) in [("refused", 422), ("rejected", 402)] {
        let again = charge(&client, name).send().await.unwrap();
        assert!(again.replayed() && !again.is_success() && again.status() == answer);
        let other = charge(&client, name).body("another card").send().await;
        assert_ends(other, ErrorKind::Mismatch, Outcome::NotApplied);
        assert_eq!(client.forget(name).await.unwrap_err().kind(), JournalErrorKind::WrongState);
        assert!(status(&client, name).await.is_closed());
    }
    assert_eq!((f.requests(), f.server.effects()), (sent, 0));
}

async fn a_failure_that_may_pass_closes_nothing(f: Fixture) {
    let client = f.builder().retry(fast().max_attempts(1)).build().unwrap();
    let remembering = || charge(&client, "a").remember_refusal().send();
    for passing in [401, 403, 425, 429] {
        f.server.script([status_before(passing)]);
        assert!(!remembering().await.is_ok_and(|response| response.is_success()));
        assert!(client.status("a").await.unwrap().is_none(), "{passing}");
    }

    f.server.script([LoseAck, status_before(400)]);
    assert_ends(remembering().await, ErrorKind::AttemptsExhausted, Outcome::Unknown);
    assert_ends(remembering().await, ErrorKind::OtherRun, Outcome::Unknown);
    assert!(remembering().await.unwrap().is_success());
    assert_eq!(f.server.effects(), 1);
}
