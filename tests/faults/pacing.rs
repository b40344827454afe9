//! How long the client waits, and how much load it adds to an outage.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::{join_all, pending};
use futures_util::{StreamExt, stream};
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{
    Attempt, Client, ClientBuilder, Contract, Credentials, ErrorKind, Method, Outcome, RetryPolicy,
    http,
};

use crate::charges::*;
use crate::support::clients::{JournalFile, builder, fast, isolated, keyed};
use crate::support::raw::{RawServer, Step};

const SECOND: Duration = Duration::from_secs(1);

/// Answers every request with 429 and these headers.
async fn throttling(headers: &[(&'static str, &str)]) -> TestServer {
    let headers: Vec<_> = headers.iter().map(|&(name, value)| (name, value.to_owned())).collect();
    let server = TestServer::start().await;
    server.answer_with(move |_| {
        let reply = http::Response::builder().status(429);
        headers
            .iter()
            .fold(reply, |reply, (name, value)| reply.header(*name, value))
            .body("")
            .unwrap()
    });
    server
}

fn waits(attempts: &[Attempt]) -> Vec<Duration> {
    attempts.iter().filter_map(Attempt::wait).collect()
}

/// The waits of a read whose every attempt fails without touching a socket, so that the test can
/// run on a paused clock.
async fn waits_under(policy: RetryPolicy) -> Vec<Duration> {
    let server = RawServer::refusing();
    let client = builder(server.url()).credentials(|_| async { Err("the vault is sealed".into()) });
    let result = client.retry(policy).build().unwrap().get("/charges").send().await;
    waits(stopped(result, Outcome::NotApplied, ErrorKind::AttemptsExhausted).attempts())
}

#[tokio::test]
async fn retry_after_is_a_floor_under_the_wait() {
    // The server's clock is decades behind ours, so a date must be read against its own.
    let date = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
    let cases = [("1", 1000), ("1.5", 1500), ("Sun, 06 Nov 1994 08:49:39 GMT", 2000)];
    join_all(cases.map(async |(value, millis)| {
        let server = throttling(&[("retry-after", value), date]).await;
        let client = builder(server.url()).retry(fast().max_attempts(2)).build().unwrap();
        let (floor, began) = (Duration::from_millis(millis), Instant::now());

        let error = failure(client.get("/charges").send().await, Outcome::NotApplied);

        assert!(began.elapsed() >= floor && waits(error.attempts())[0] >= floor, "{value}");
        assert_eq!((error.retry_after(), server.requests().len()), (Some(floor), 2));
    }))
    .await;
}

#[tokio::test]
async fn nonsense_in_retry_after_leaves_the_normal_backoff() {
    for value in ["0", "-5", "nan", "", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        let server = throttling(&[("retry-after", value)]).await;
        let result = builder(server.url()).build().unwrap().get("/charges").send().await;

        let error = stopped(result, Outcome::NotApplied, ErrorKind::AttemptsExhausted);
        let waits = waits(error.attempts());
        assert!(waits.iter().any(|wait| !wait.is_zero()), "{value:?} gave a hot loop");
        assert!(waits.iter().all(|wait| *wait <= Duration::from_millis(10)), "{value:?}");
        assert_eq!(server.requests().len(), 8);
    }
}

#[tokio::test]
async fn retry_after_beyond_the_deadline_ends_the_call_at_once() {
    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
    for value in ["86400", &unix_time, &"9".repeat(30), "Fri, 31 Dec 9999 23:59:59 GMT"] {
        let server = throttling(&[("retry-after", value)]).await;
        let result = charge(&keyed(server.url()).build().unwrap()).send().await;

        let error = stopped(result, Outcome::NotApplied, ErrorKind::RetryAfter);
        assert!(error.retry_after().unwrap() >= 86400 * SECOND);
        assert!(error.to_string().contains("Retry-After") && waits(error.attempts()).is_empty());
        assert_eq!(count(&server), Count { requests: 1, effects: 0 });
    }
}

#[tokio::test]
async fn retry_after_beyond_the_deadline_keeps_earlier_doubt() {
    let server = throttling(&[("retry-after", "86400")]).await;
    server.script([LoseAck]);

    let result = builder(server.url()).build().unwrap().put("/price").send().await;

    stopped(result, Outcome::Unknown, ErrorKind::RetryAfter);
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn wait_is_still_random_at_the_cap_after_ten_thousand_attempts() {
    let cap = 60 * SECOND;
    let policy = RetryPolicy::default().base_delay(SECOND).max_delay(cap).deadline(Duration::MAX);

    let waits = waits_under(policy.max_attempts(10_000)).await;

    assert_eq!(waits.len(), 9_999);
    assert!((0..6).all(|n| waits[n] <= SECOND * (1 << n)), "{:?}", &waits[..6]);
    assert!(waits.iter().all(|wait| *wait <= cap));
    let tenths: HashSet<_> = waits[9_000..].iter().map(|wait| wait.as_secs() / 6).collect();
    assert!((0..10).all(|tenth| tenths.contains(&tenth)), "{tenths:?}");
}

#[cfg(feature = "backoff")]
#[tokio::test(start_paused = true)]
async fn policy_from_the_backoff_crate_keeps_its_intervals() {
    let (first, cap) = (Duration::from_millis(5), 600 * SECOND);
    let backoff = backoff::ExponentialBackoff {
        initial_interval: first,
        max_interval: cap,
        max_elapsed_time: None,
        ..Default::default()
    };

    let waits = waits_under(RetryPolicy::from(&backoff).max_attempts(80)).await;

    assert!(waits[0] <= first && waits.iter().all(|wait| *wait <= cap), "{waits:?}");
    assert!(waits.iter().any(|wait| *wait > cap / 2), "{waits:?}");
}

#[tokio::test]
async fn largest_values_overflow_nothing() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let forever = Duration::MAX;
    let policy = fast().max_attempts(u32::MAX).max_delay(forever).deadline(forever);
    let clients = [
        keyed(server.url()).contract(Contract::ietf(forever)).retry(policy),
        keyed(server.url()).contract(Contract::ietf(forever)).journal(journal.open().await),
        keyed(server.url()).retry(fast().base_delay(forever)).connect_timeout(forever),
    ];
    for client in clients {
        server.script([LoseAck]);
        let response = charge(&client.build().unwrap()).valid_for(forever).send().await;
        assert!(response.unwrap().is_success());
    }
    assert_eq!(count(&server), Count { requests: 6, effects: 3 });

    server.script([LoseAck]);
    let client = builder(server.url()).retry(policy.attempt_timeout(forever)).build().unwrap();
    let download = client.get("/report").idle_timeout(forever).download().await;
    assert!(download.unwrap().chunk().await.unwrap().is_some());
    assert!(client.put("/price").send().await.unwrap().is_success());

    server.script([LoseAck]);
    let endless = fast().base_delay(forever).max_delay(forever);
    let result = client.put("/price").retry(endless).send().await;
    stopped(result, Outcome::Unknown, ErrorKind::Deadline);
}

#[tokio::test]
async fn call_whose_attempts_all_hang_ends_at_its_deadline() {
    let deadline = 3 * SECOND;
    let reports = [
        (Method::GET, Outcome::NotApplied),
        (Method::PUT, Outcome::Unknown),
        (Method::POST, Outcome::Unknown),
    ];
    // An attempt timeout of an hour would hang the test, were the attempt not cut short.
    for attempt_timeout in [SECOND, 3600 * SECOND] {
        join_all(reports.clone().map(async |(method, outcome)| {
            let server = RawServer::http1([Step::Silence; 8]);
            let policy = fast().attempt_timeout(attempt_timeout).deadline(deadline);
            let client = keyed(server.url()).retry(policy).build().unwrap();
            let began = Instant::now();

            stopped(client.request(method, "/charges").send().await, outcome, ErrorKind::Deadline);

            assert!(began.elapsed() >= deadline - SECOND);
            assert!((1..=3).contains(&server.arrivals().len()), "{:?}", server.arrivals());
        }))
        .await;
    }
}

#[tokio::test]
async fn deadline_covers_credentials_that_never_come() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).retry(fast().deadline(SECOND)).credentials(|_| pending());

    let result = charge(&client.build().unwrap()).send().await;

    stopped(result, Outcome::NotApplied, ErrorKind::Deadline);
    assert_eq!(count(&server), NOTHING);
}

async fn assert_retries(client: &Client, server: &TestServer) {
    server.script([refuse(503)]);
    assert_eq!(client.get(server.url()).send().await.unwrap().attempts().len(), 2);
}

#[tokio::test]
async fn outage_gets_few_retries_and_spares_other_origins() {
    let (down, healthy) = (TestServer::start().await, TestServer::start().await);
    down.keep_failing(refuse(503));
    let client = ClientBuilder::new().retry(fast()).configure_http(isolated);
    let client = client.build().unwrap();

    let calls = stream::iter(0..1000).map(|_| client.clone().get(down.url()).send());
    let results: Vec<_> = calls.buffer_unordered(32).collect().await;

    let kinds = results.into_iter().map(|result| failure(result, Outcome::NotApplied).kind());
    assert!(kinds.filter(|kind| *kind == ErrorKind::BudgetExhausted).count() > 900);
    assert!((1100..=1200).contains(&down.requests().len()), "{}", down.requests().len());
    assert_retries(&client, &healthy).await;

    down.heal();
    for _ in 0..10 {
        assert!(client.get(down.url()).send().await.unwrap().is_success());
    }
    assert_retries(&client, &down).await;
}

#[tokio::test]
async fn more_lost_replies_at_once_than_the_budget_holds_all_succeed() {
    const CALLS: usize = 256;
    let (server, journal) = (Arc::new(server_with([LoseAck; CALLS]).await), JournalFile::new());
    let watched = Arc::clone(&server);
    // Holds each retry back until every call has lost its reply.
    let client = keyed(server.url()).journal(journal.open().await).credentials(move |request| {
        let server = Arc::clone(&watched);
        async move {
            if server.requests().iter().any(|seen| seen.path() == request.url().path()) {
                server.wait_for_requests(CALLS).await;
            }
            Ok(Credentials::new())
        }
    });
    let client = client.build().unwrap();

    let pay = |n| client.post(format!("/orders/{n}/pay")).operation(format!("pay/{n}")).send();
    for result in join_all((0..CALLS).map(pay)).await {
        assert!(result.unwrap().is_success());
    }
    assert_eq!(count(&server), Count { requests: 2 * CALLS, effects: CALLS });
}
