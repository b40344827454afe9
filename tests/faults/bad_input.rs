//! A caller's mistakes get a clear error, and nothing is sent.

use std::collections::BTreeMap;
use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{ClientBuilder, Contract, ErrorKind, Multipart, Outcome, Part, RequestBuilder};

use crate::charges::*;
use crate::support::clients::{DAY, JournalFile, builder, fast, isolated, keyed};

/// Asserts that the message mentions `topic`.
async fn assert_invalid(request: RequestBuilder, topic: &str) {
    let error = stopped(request.send().await, Outcome::NotApplied, ErrorKind::InvalidRequest);
    assert!(error.attempts().is_empty());
    assert!(full_message(&error).contains(topic), "no {topic:?} in: {}", full_message(&error));
}

#[track_caller]
fn assert_unbuildable(client: ClientBuilder, topic: &str) {
    let message = full_message(&client.build().unwrap_err());
    assert!(message.contains(topic), "no {topic:?} in: {message}");
}

#[tokio::test]
async fn bad_url_is_refused() {
    for base in ["", "127.0.0.1", "http://", "http://[::1", "ftp://127.0.0.1", "mailto:a"] {
        assert_unbuildable(builder(base), "URL");
    }
    let client = ClientBuilder::new().configure_http(isolated).build().unwrap();
    for url in ["", "/charges", "http://", "http://127.0.0.1:99999/", "file:///charges"] {
        assert_invalid(client.post(url), "URL").await;
    }
}

#[tokio::test]
async fn bad_header_is_refused_without_quoting_its_value() {
    let server = TestServer::start().await;
    assert_unbuildable(builder(server.url()).default_header("bad name", "1"), "header");
    let error = builder(server.url()).bearer_auth("sk_secret\n").build().unwrap_err();
    assert!(!format!("{error} {error:?}").contains("sk_secret"));

    let client = keyed(server.url()).build().unwrap();
    assert_invalid(client.post("/charges").header("bad name", "1"), "header").await;
    assert_invalid(client.post("/charges").header("x-note", "a\r\nx-more: b"), "header").await;
    assert_invalid(client.put("/charges").if_match("\"1\"\n"), "header").await;
    let error = client.post("/charges").bearer_auth("sk_secret\n").send().await.unwrap_err();
    assert!(!format!("{error} {error:?}").contains("sk_secret"));
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn bad_body_is_refused() {
    let (server, directory) = (TestServer::start().await, tempfile::tempdir().unwrap());
    let client = keyed(server.url()).build().unwrap();
    let post = || client.post("/charges");

    assert_invalid(post().json(&BTreeMap::from([((1, 2), 3)])), "JSON").await;
    assert_invalid(post().form(&7), "form").await;
    assert_invalid(post().file(directory.path().join("missing.pdf")), "missing.pdf").await;
    assert_invalid(post().file(directory.path()), "regular file").await;
    let form = Multipart::new().part("file", Part::bytes("x").mime_str("nonsense"));
    assert_invalid(post().multipart(form), "media type").await;
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn bad_key_is_refused() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();

    for key in ["", &"k".repeat(256), "a\nb", "a\"b", "clé", " padded "] {
        assert_invalid(client.post("/charges").key(key), "key").await;
    }
    let two_keys = client.post("/charges").key("one").header("Idempotency-Key", "another");
    assert_invalid(two_keys, "key").await;
    let undeclared = builder(server.url()).build().unwrap();
    assert_invalid(undeclared.post("/charges").key("k1"), "key").await;
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn empty_or_endless_name_is_refused() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();

    for name in ["", &"n".repeat(1 << 20)] {
        assert_invalid(client.post("/charges").operation(name), "name").await;
    }
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn odd_name_works_as_text_or_is_refused() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(journal.open().await).build().unwrap();

    for name in ["a", "A", "a\nb", "a\0b", "a\0c", "a\"b", "a'b", "a%", "注文/8812", "1", "01"] {
        let before = server.requests().len();
        let call = || client.post("/charges").operation(name).send();
        let sent = match call().await {
            Ok(first) => {
                assert_eq!(call().await.unwrap().bytes(), first.bytes());
                1
            }
            Err(error) => {
                assert!(name.contains(char::is_control), "{error}");
                assert_eq!(error.kind(), ErrorKind::InvalidRequest);
                0
            }
        };
        assert_eq!(server.requests().len() - before, sent, "{name:?}");
    }
}

#[tokio::test]
async fn bad_policy_is_refused_on_the_client_and_on_a_request() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();
    let policies = [
        (fast().max_attempts(0), "max_attempts"),
        (fast().attempt_timeout(Duration::ZERO), "attempt_timeout"),
        (fast().deadline(Duration::ZERO), "deadline"),
        (fast().attempt_timeout(DAY).deadline(DAY), "retention"),
    ];
    for (policy, topic) in policies {
        assert_invalid(client.post("/charges").retry(policy), topic).await;
        assert_unbuildable(keyed(server.url()).retry(policy), topic);
    }
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn keys_and_names_need_a_journal() {
    let server = TestServer::start().await;
    for remedy in ["SqliteJournal", "MemoryJournal"] {
        assert_unbuildable(builder(server.url()).contract(Contract::stripe()), remedy);
    }

    let error = charge(&builder(server.url()).build().unwrap()).send().await.unwrap_err();
    assert!(full_message(&error).contains("journal"), "{error}");
    assert_eq!(count(&server), NOTHING);
}

#[tokio::test]
async fn one_key_for_every_request_is_a_build_error() {
    let server = TestServer::start().await;
    assert_unbuildable(keyed(server.url()).default_header("Idempotency-Key", "k1"), "key");
}

#[tokio::test]
async fn malformed_repeat_does_not_deny_an_operation_in_doubt() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();
    leave_in_doubt(&server, charge(&client)).await;

    failure(charge(&client).bearer_auth("token\n").send().await, Outcome::Unknown);

    assert_first_answer(&charge(&client).send().await.unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}
