//! What real servers answer: timeouts that are no refusal, waits under other names, and replies
//! that only a contract's rule can read.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Bytes, Client, Contract, ErrorKind, Outcome, ReplyRule, Verdict, WaitUnit, http};

use crate::charges::*;
use crate::support::clients::{DAY, fast, keyed, undeclared};
use crate::support::raw::{RawServer, Step};

type Reply = http::Response<Bytes>;

fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let head = http::Response::builder().status(status);
    let head = headers.iter().fold(head, |head, (name, value)| head.header(*name, *value));
    head.body(body.into()).unwrap()
}

/// Gives these replies, and then an empty 200.
async fn answering(replies: impl IntoIterator<Item = Reply>) -> TestServer {
    let server = TestServer::start().await;
    let replies = Mutex::new(VecDeque::from_iter(replies));
    server.answer_with(move |_| replies.lock().unwrap().pop_front().unwrap_or_default());
    server
}

/// The contract, once it is seen to equal its file and to be written back unchanged.
fn both(file: &str, in_code: Contract) -> Contract {
    assert_eq!(file.parse::<Contract>().unwrap(), in_code);
    assert_eq!(in_code.to_toml().parse::<Contract>().unwrap(), in_code);
    in_code
}

fn with_rule(file: &str, rule: ReplyRule) -> Contract {
    both(&format!("[[reply]]\n{file}"), Contract::http().reply(rule).unwrap())
}

fn client(url: &str, contract: Contract) -> Client {
    undeclared(url).contract(contract).build().unwrap()
}

fn unprocessed_429() -> ReplyRule {
    ReplyRule::new(Verdict::Unprocessed).status(429)
}

#[tokio::test]
async fn timeout_status_leaves_an_undeclared_write_unknown_and_its_name_taken() {
    for status in [408, 499] {
        let server = server_with([apply_then(status)]).await;
        let client = undeclared(server.url()).build().unwrap();

        let error = failure(charge(&client).send().await, Outcome::Unknown);
        assert_eq!(error.response().unwrap().verdict(), Verdict::Indeterminate);
        failure(charge(&client).send().await, Outcome::Unknown);
        assert_eq!(count(&server), ONCE);
    }
}

#[tokio::test]
async fn timeout_status_is_retried_under_the_same_key_and_a_refusal_does_not_end_its_doubt() {
    for status in [408, 499] {
        let server = server_with([apply_then(status), refuse(400)]).await;
        let client = keyed(server.url()).build().unwrap();

        failure(charge(&client).send().await, Outcome::Unknown);
        assert_first_answer(&charge(&client).send().await.unwrap());
        assert_eq!(count(&server), Count { requests: 3, effects: 1 });
        assert_one_key_and_body(&server);
    }
}

#[tokio::test]
async fn contract_can_say_that_a_timeout_status_is_a_refusal() {
    let server = server_with([refuse(408)]).await;
    let rule = ReplyRule::new(Verdict::Refused).status(408);
    let client = client(server.url(), with_rule("status = 408\nverdict = 'refused'", rule));

    assert_refusal(&charge(&client).send().await.unwrap(), 408);
    assert_first_answer(&charge(&client).send().await.unwrap());
}

#[tokio::test]
async fn wait_is_obeyed_under_each_of_its_names() {
    let contract = both(
        "wait_header = { name = 'X-Backoff', unit = 'milliseconds' }",
        Contract::http().wait_header("x-backoff", WaitUnit::Milliseconds).unwrap(),
    );
    let date = ("date", "Sun, 01 Mar 2026 12:00:00 GMT");
    let cases: [&[_]; 5] = [
        &[("retry-after-ms", "250")],
        &[("x-ms-retry-after-ms", "250")],
        &[("x-backoff", "250")],
        &[("ratelimit-reset", "0.25"), ("ratelimit-remaining", "0")],
        &[("x-ratelimit-reset", "1772366400.25"), ("x-ratelimit-remaining", "0"), date],
    ];
    for headers in cases {
        let server = answering([reply(429, headers, "")]).await;
        let (floor, began) = (Duration::from_millis(250), Instant::now());

        let response = client(server.url(), contract.clone()).get("/").send().await.unwrap();

        assert!(response.is_success() && began.elapsed() >= floor, "{headers:?}");
        assert!(response.attempts()[0].wait().unwrap() >= floor, "{headers:?}");
        assert_eq!(server.requests().len(), 2);
    }
}

#[tokio::test]
async fn distant_reset_ends_the_call_only_with_none_remaining() {
    let limited =
        |left| reply(429, &[("x-ratelimit-reset", "3600"), ("x-ratelimit-remaining", left)], "");
    let server = answering([limited("7"), limited("0")]).await;

    let result = client(server.url(), Contract::http()).get("/").send().await;

    let error = stopped(result, Outcome::NotApplied, ErrorKind::RetryAfter);
    assert_eq!(error.retry_after(), Some(Duration::from_secs(3600)));
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn unprocessed_lets_an_undeclared_write_be_sent_again() {
    let server = server_with([refuse(429), refuse(429)]).await;
    let contract = with_rule("status = 429\nverdict = 'unprocessed'", unprocessed_429());

    assert_first_answer(&charge(&client(server.url(), contract)).send().await.unwrap());
    assert_eq!(count(&server), Count { requests: 3, effects: 1 });
}

#[tokio::test]
async fn unprocessed_to_the_end_is_not_applied_and_frees_the_name() {
    let server = server_with([refuse(429); 3]).await;
    let client = client(server.url(), Contract::http().reply(unprocessed_429()).unwrap());

    let result = charge(&client).retry(fast().max_attempts(3)).send().await;

    stopped(result, Outcome::NotApplied, ErrorKind::AttemptsExhausted);
    assert_first_answer(&charge(&client).send().await.unwrap());
}

#[tokio::test]
async fn unprocessed_that_is_not_retried_is_an_answer() {
    let server = server_with([refuse(429)]).await;
    let contract = Contract::http().reply(unprocessed_429().retry(false)).unwrap();

    let response = charge(&client(server.url(), contract)).send().await.unwrap();

    assert_eq!(response.verdict(), Verdict::Unprocessed);
    stopped(response.error_for_status(), Outcome::NotApplied, ErrorKind::Status);
    assert_eq!(count(&server), Count { requests: 1, effects: 0 });
}

#[tokio::test]
async fn unprocessed_allows_no_repeat_after_a_later_lost_reply() {
    let server = server_with([refuse(429), LoseAck]).await;
    let client = client(server.url(), Contract::http().reply(unprocessed_429()).unwrap());

    stopped(charge(&client).send().await, Outcome::Unknown, ErrorKind::NotRepeatable);
    assert_eq!(count(&server), Count { requests: 2, effects: 1 });
}

#[tokio::test]
async fn unprocessed_ends_no_earlier_doubt() {
    for retry in [true, false] {
        let server = server_with([LoseAck]).await;
        server.keep_failing(refuse(429));
        let contract = Contract::ietf(DAY).reply(unprocessed_429().retry(retry)).unwrap();

        failure(charge(&client(server.url(), contract)).send().await, Outcome::Unknown);
        assert_eq!(server.effects(), 1);
    }
}

#[tokio::test]
async fn rule_finds_an_error_inside_a_200_in_the_replys_own_charset() {
    let rule = ReplyRule::new(Verdict::Refused).status(200).contains("<Error>");
    let contract = with_rule("status = 200\ncontains = '<Error>'\nverdict = 'refused'", rule);
    let xml = "<?xml version=\"1.0\"?>\n<Error><Code>InternalError</Code></Error>";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (charset, body, verdict) in [
        ("utf-8", xml.into(), Verdict::Refused),
        ("utf-16le", utf16(xml), Verdict::Refused),
        ("utf-8", utf16(&format!("\u{feff}{xml}")), Verdict::Refused),
        ("utf-8", "<CopyObjectResult/>".into(), Verdict::Applied),
    ] {
        let content_type = format!("application/xml; charset={charset}");
        let server = answering([reply(200, &[("content-type", &content_type)], body)]).await;

        let response = charge(&client(server.url(), contract.clone())).send().await.unwrap();

        assert_eq!(response.verdict(), verdict, "{charset}");
    }
}

#[tokio::test]
async fn cut_200_that_might_have_held_the_error_is_unknown() {
    let contract = Contract::http().reply(ReplyRule::new(Verdict::Refused).contains("<Error>"));
    let contract = contract.unwrap();
    for step in [Step::CutBody, Step::CutChunkedBody] {
        let server = RawServer::http1([step]);

        failure(charge(&client(server.url(), contract.clone())).send().await, Outcome::Unknown);
        assert_eq!(server.arrivals().len(), 1);
    }
}

#[tokio::test]
async fn rule_tells_throttling_from_a_denial_by_a_headers_presence() {
    let contract = with_rule(
        "status = 403\nhas_header = 'Retry-After'\nverdict = 'unprocessed'",
        ReplyRule::new(Verdict::Unprocessed).status(403).has_header("retry-after"),
    );
    let server = answering([reply(403, &[("retry-after", "0")], ""), reply(403, &[], "")]).await;

    assert_refusal(&charge(&client(server.url(), contract)).send().await.unwrap(), 403);
    assert_eq!(server.requests().len(), 2);
}
