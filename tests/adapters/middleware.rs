//! What only the middleware has: reqwest's request and response around it.

use std::sync::Arc;
use std::time::Duration;

use onceward::testing::{ServerFault, TestServer};
use onceward::{Error, ErrorKind, Outcome, RetryPolicy, http, with_operation};
use reqwest_middleware::{Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

use crate::charges::{NAME, NOTHING, ONCE, count, full_message, header_values, server_with};
use crate::fast_clock;
use crate::support::clients::{builder, keyed};
use crate::support::raw::{RawServer, Step};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn response_has_the_url_that_answered() {
    let server = TestServer::start().await;
    server.answer_with(|request| {
        let status = if request.path() == "/old" { 302 } else { 200 };
        http::Response::builder().status(status).header("location", "/new?page=2").body("").unwrap()
    });
    let stack = keyed(server.url()).build().unwrap().with_middleware(vec![]);
    let url = |path| format!("{}{path}", server.url());

    let redirected = stack.get(url("/old")).send().await.unwrap();
    assert_eq!(redirected.url().as_str(), url("/new?page=2"));
    for _ in 0..2 {
        let write = with_operation(NAME, stack.post(url("/charges?a=1")).send()).await.unwrap();
        assert_eq!(write.url().as_str(), url("/charges?a=1"));
    }
}

#[tokio::test]
async fn requests_timeout_ends_the_call_and_the_error_downcasts() {
    fast_clock::start();
    let server = RawServer::http1([Step::Silence; 8]);
    let stack = keyed(server.url()).build().unwrap().with_middleware(vec![]);

    let began = tokio::time::Instant::now();
    let error = stack.post(server.url()).timeout(5 * SECOND).send().await.unwrap_err();

    assert!(began.elapsed() < 10 * SECOND);
    let reqwest_middleware::Error::Middleware(error) = error else { panic!("{error:?}") };
    let error: &Error = error.downcast_ref().unwrap();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::Deadline, Outcome::Unknown));
}

#[tokio::test]
async fn requests_long_timeout_outlasts_the_default_policy() {
    fast_clock::start();
    let server = RawServer::http1([Step::Trickle(6 * SECOND)]);
    let stack = builder(server.url())
        .retry(RetryPolicy::default())
        .build()
        .unwrap()
        .with_middleware(vec![]);

    let response = stack.post(server.url()).timeout(300 * SECOND).send().await.unwrap();

    assert_eq!((response.status().as_u16(), server.arrivals().len()), (200, 1));
}

#[tokio::test]
async fn retry_middleware_left_above_it_repeats_no_write_and_hides_no_outcome() {
    let server = server_with([ServerFault::LoseAck]).await;
    let policy = ExponentialBackoff::builder().build_with_max_retries(3);
    let retries = Arc::new(RetryTransientMiddleware::new_with_policy(policy));
    let stack = builder(server.url()).build().unwrap().with_middleware(vec![retries]);

    let error = stack.post(server.url()).send().await.unwrap_err();

    assert_eq!((Outcome::of(&error), count(&server)), (Some(Outcome::Unknown), ONCE));
}

struct SetAccount(&'static str);

#[async_trait::async_trait]
impl Middleware for SetAccount {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        request.headers_mut().insert("stripe-account", self.0.parse().unwrap());
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn every_layer_runs_in_order_and_what_it_sets_is_on_each_attempt() {
    let server = server_with([ServerFault::LoseAck]).await;
    let client = keyed(server.url()).build().unwrap();
    let stack =
        client.with_middleware(vec![Arc::new(SetAccount("first")), Arc::new(SetAccount("last"))]);

    stack.post(server.url()).send().await.unwrap();

    assert_eq!(header_values(&server, "stripe-account"), ["last"; 2]);
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_and_not_sent() {
    let server = TestServer::start().await;
    let stack = keyed(server.url()).build().unwrap().with_middleware(vec![]);
    let strict = keyed(server.url()).configure_http(|http| http.https_only(true)).build().unwrap();

    let versioned = stack.post(server.url()).version(http::Version::HTTP_2).send().await;
    let plain_text = strict.with_middleware(vec![]).post(server.url()).send().await;
    let around = stack.as_ref().post(server.url()).send().await;

    let versioned = versioned.unwrap_err();
    assert!(full_message(&versioned).contains("asks for HTTP/2.0"), "{versioned:?}");
    assert_eq!(Outcome::of(&versioned), Some(Outcome::NotApplied));
    assert_eq!(Outcome::of(&plain_text.unwrap_err()), Some(Outcome::NotApplied));
    assert!(full_message(&around.unwrap_err()).contains("went around onceward"));
    assert_eq!(count(&server), NOTHING);
}
