//! What only the tower service has: any body, and a URI without a host.

use std::io;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http_body::Frame;
use http_body_util::StreamBody;
use onceward::testing::{ServerFault, TestServer};
use onceward::{Bytes, ErrorKind, Outcome, http, with_operation};
use tower_service::Service;

use crate::charges::*;
use crate::support::clients::{fast, keyed};

type Streamed = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

fn upload(
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> http::Request<Streamed> {
    let body = StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data)).boxed());
    http::Request::post("/files").header("content-type", "text/plain").body(body).unwrap()
}

#[tokio::test]
async fn streamed_body_goes_to_the_base_url_and_is_repeated_whole() {
    let server = server_with([ServerFault::LoseAck]).await;
    let mut client = keyed(&format!("{}/api", server.url())).build().unwrap();

    client.call(upload(stream::iter(["one ", "two"]).map(|text| Ok(text.into())))).await.unwrap();

    assert_eq!(count(&server), REPEATED_ONCE);
    assert_one_key_and_body(&server);
    let request = &server.requests()[1];
    assert_eq!((request.path(), &request.body()[..]), ("/api/files", &b"one two"[..]));
}

#[tokio::test]
async fn body_that_is_endless_broken_or_stalled_is_not_sent() {
    let server = TestServer::start().await;
    let mebibyte = Bytes::from(vec![0; 1 << 20]);
    for (chunks, cause) in [
        (stream::repeat(mebibyte).map(Ok).boxed(), "over 64 MiB"),
        (stream::iter([Err(io::Error::other("disk on fire"))]).boxed(), "disk on fire"),
        (stream::pending().boxed(), "whole deadline"),
    ] {
        let policy = fast().deadline(Duration::from_millis(200));
        let mut client = keyed(server.url()).retry(policy).build().unwrap();

        let result = client.call(upload(chunks)).await;

        let error = stopped(result, Outcome::NotApplied, ErrorKind::InvalidRequest);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn body_with_trailers_is_not_sent_without_them() {
    let server = TestServer::start().await;
    let checksum = [(http::HeaderName::from_static("checksum"), 7.into())].into_iter().collect();
    let frames = stream::iter([Frame::data("one".into()), Frame::trailers(checksum)]).map(Ok);
    let request = upload(stream::empty()).map(|_| Streamed::new(frames.boxed()));

    let result = keyed(server.url()).build().unwrap().call(request).await;

    stopped(result, Outcome::NotApplied, ErrorKind::InvalidRequest);
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn name_holds_whether_it_is_around_the_call_or_around_its_future() {
    let server = TestServer::start().await;
    let mut client = keyed(server.url()).build().unwrap();

    let called_outside = client.call(upload(stream::empty()));
    with_operation(NAME, called_outside).await.unwrap();
    let spawned =
        with_operation(NAME, async { tokio::spawn(client.call(upload(stream::empty()))).await });
    spawned.await.unwrap().unwrap();

    assert_eq!(count(&server), ONCE);
}
