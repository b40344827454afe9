//! Replies that are too large, or never end.

use onceward::testing::TestServer;
use onceward::{ErrorKind, Outcome, StatusCode};

use crate::caller::{Call, Ending, Report};
use crate::charges::*;
use crate::support::clients::{JournalFile, builder, fast, keyed};
use crate::support::raw::{self, RawServer, Step};

#[tokio::test]
async fn endless_success_is_applied_in_bounded_memory_and_not_retried() {
    let server = RawServer::http1([Step::EndlessBody(StatusCode::OK)]);
    let journal = JournalFile::new();

    let Report { ending, peak_memory } = Call::new(server.url(), &journal).spawn().report().await;

    let Ending::Failed { outcome, message } = ending else { panic!("{ending:?}") };
    assert!(outcome == Outcome::Applied && message.contains("max_response_size"), "{message}");
    // The default limit is 64 MiB, and a growing buffer may be copied.
    assert!(peak_memory.is_none_or(|bytes| bytes < 256 << 20), "{peak_memory:?}");
    assert_eq!(server.arrivals().len(), 1);
}

#[tokio::test]
async fn endless_error_page_is_cut_and_judged_by_its_status() {
    let unavailable = Step::EndlessBody(StatusCode::SERVICE_UNAVAILABLE);
    let server = RawServer::http1([unavailable, unavailable, Step::EndlessBody(StatusCode::GONE)]);
    let client = builder(server.url()).retry(fast().max_attempts(2)).build().unwrap();

    let result = client.get("/report").send().await;
    let error = stopped(result, Outcome::NotApplied, ErrorKind::AttemptsExhausted);
    let gone = client.get("/report").send().await.unwrap();

    assert_refusal(&gone, 410);
    for page in [error.response().unwrap(), &gone] {
        assert!((1..=1 << 20).contains(&page.bytes().len()), "{page:?}");
    }
}

#[tokio::test]
async fn size_limit_is_exact() {
    let (server, length) = (TestServer::start().await, raw::answer(1).len());
    let limited = |bytes| keyed(server.url()).max_response_size(bytes).build().unwrap();

    assert_first_answer(&charge(&limited(length)).send().await.unwrap());

    let client = limited(length - 1);
    stopped(charge(&client).send().await, Outcome::Applied, ErrorKind::ResponseTooLarge);
    stopped(client.get("/").send().await, Outcome::NotApplied, ErrorKind::ResponseTooLarge);
    assert_eq!(count(&server), Count { requests: 3, effects: 2 });
}
