//! A client held to so many requests a second. Only lower bounds on time are asserted.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Contract, ErrorKind, Outcome};

use crate::charges::*;
use crate::support::clients::{builder, fast, keyed};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn limit_holds_across_clones_and_scopes() {
    let server = TestServer::start().await;
    let client = builder(server.url()).rate_limit(20).build().unwrap();
    let began = Instant::now();

    let calls = (0..41).map(|n| client.scoped(format!("tenant-{n}")).get("/charges").send());
    assert!(join_all(calls).await.iter().all(Result::is_ok));

    // No second may hold more than 20, the first included.
    assert!(began.elapsed() >= 2 * SECOND - SECOND / 20, "{:?}", began.elapsed());
    assert_eq!(server.requests().len(), 41);
}

#[tokio::test]
async fn retries_and_resumed_calls_count_against_the_limit() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).rate_limit(1).build().unwrap();
    let began = Instant::now();
    leave_in_doubt(&server, charge(&client)).await;

    server.script([LoseAck]);
    assert_first_answer(&client.resume(NAME).await.unwrap());

    assert!(began.elapsed() >= 2 * SECOND - SECOND / 20, "{:?}", began.elapsed());
    assert_eq!(count(&server), Count { requests: 3, effects: 1 });
}

#[tokio::test]
async fn answers_from_the_journal_do_not_wait_for_the_limit() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).rate_limit(1).build().unwrap();
    assert_first_answer(&charge(&client).send().await.unwrap());

    // At one a second, most of these would pass their deadline.
    for result in join_all((0..1000).map(|_| charge(&client).send())).await {
        assert_first_answer(&result.unwrap());
    }
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn call_that_cannot_get_its_turn_before_its_deadline_is_not_applied() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).rate_limit(1).retry(fast().deadline(SECOND * 5 / 2));
    let client = client.build().unwrap();
    let name = |n| format!("payout/{n}");

    let pay = |n| client.post("/payouts").operation(name(n)).send();
    let results = join_all((0..10).map(pay)).await;

    let unsent =
        results.iter().enumerate().filter_map(|(n, result)| Some((n, result.as_ref().err()?)));
    let unsent: Vec<_> = unsent.filter(|(_, error)| error.attempts().is_empty()).collect();
    assert!(unsent.len() >= 7 && server.requests().len() <= 3, "{results:?}");
    for (n, error) in unsent {
        assert_eq!((error.outcome(), error.kind()), (Outcome::NotApplied, ErrorKind::Deadline));
        assert!(client.status(name(n)).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn key_that_expires_while_its_retry_waits_for_a_turn_is_not_sent() {
    let server = server_with([LoseAck]).await;
    // The retry must start within 0.85 s of the claim, and its turn comes after a second.
    let policy = fast().attempt_timeout(2 * SECOND);
    let client = keyed(server.url()).contract(Contract::ietf(3 * SECOND)).retry(policy);

    let result = charge(&client.rate_limit(1).build().unwrap()).send().await;

    stopped(result, Outcome::Unknown, ErrorKind::Expired);
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn limit_of_zero_is_a_build_error() {
    let server = TestServer::start().await;
    let error = builder(server.url()).rate_limit(0).build().unwrap_err();

    assert!(error.to_string().contains("rate limit"), "{error}");
}
