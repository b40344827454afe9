//! Replies that are streamed instead of read whole.

use std::time::Duration;

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Download, Error, ErrorKind, Method, Outcome, StatusCode, http};

use crate::charges::*;
use crate::support::clients::{builder, fast, keyed};
use crate::support::raw::{self, RawServer, Step};

async fn read_to_end(download: &mut Download) -> Result<String, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = download.chunk().await? {
        body.extend_from_slice(&chunk);
    }
    Ok(String::from_utf8(body).unwrap())
}

#[tokio::test]
async fn download_is_retried_until_its_headers_arrive() {
    let server = server_with([LoseAck, refuse(503), refuse(429)]).await;
    server.answer_with(|_| http::Response::builder().header("etag", "7").body("rows").unwrap());

    let client = builder(server.url()).build().unwrap();
    let mut download = client.get("/report").download().await.unwrap();

    assert!(download.status() == 200 && download.headers()["etag"] == "7");
    assert_eq!(read_to_end(&mut download).await.unwrap(), "rows");
    assert_eq!(server.requests().len(), 4);
}

#[tokio::test]
async fn cut_or_stalled_download_is_an_error_and_stays_one() {
    for step in [Step::CutBody, Step::CutChunkedBody, Step::StallBody] {
        let server = RawServer::http1([step]);
        let request = builder(server.url()).build().unwrap().get("/report");
        let mut download = request.idle_timeout(Duration::from_secs(1)).download().await.unwrap();

        stopped(read_to_end(&mut download).await, Outcome::NotApplied, ErrorKind::Download);
        assert!(download.chunk().await.is_err(), "after {step:?}, asking again gave a clean end");
        assert_eq!(server.arrivals().len(), 1);
    }
}

#[tokio::test]
async fn download_outlasts_the_size_limit_the_attempt_timeout_and_the_deadline() {
    let limit = Duration::from_secs(3);
    let server = RawServer::http1([Step::Trickle(limit / 12)]);
    let policy = fast().attempt_timeout(limit).deadline(limit);
    let client = builder(server.url()).retry(policy).max_response_size(4).build().unwrap();

    let mut download = client.get("/report").idle_timeout(limit).download().await.unwrap();

    assert_eq!(read_to_end(&mut download).await.unwrap(), raw::answer(1));
}

#[tokio::test]
async fn dropping_an_endless_download_leaves_the_client_usable() {
    let server = RawServer::http1([Step::EndlessBody(StatusCode::OK)]);
    let client = builder(server.url()).build().unwrap();

    let mut download = client.get("/report").download().await.unwrap();
    let mut length = 0;
    while length <= 65 << 20 {
        length += download.chunk().await.unwrap().unwrap().len();
    }
    drop(download);

    assert!(client.get("/report").send().await.unwrap().is_success());
}

#[tokio::test]
async fn error_page_never_passes_for_the_download() {
    for status in [404, 503] {
        let server = TestServer::start().await;
        server.keep_failing(refuse(status));

        let result = builder(server.url()).build().unwrap().get("/report").download().await;

        assert_eq!(failure(result, Outcome::NotApplied).response().unwrap().status(), status);
    }
}

#[tokio::test]
async fn only_a_safe_request_may_download() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();

    for method in [Method::POST, Method::PUT] {
        let result = client.request(method, "/report").download().await;
        stopped(result, Outcome::NotApplied, ErrorKind::InvalidRequest);
    }
    assert_eq!(count(&server), NOTHING);
}
