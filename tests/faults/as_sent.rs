//! What goes on the wire is what this call wrote: its token, its lists and its trace.

use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Client, Credentials, ErrorKind, Obstacle, Outcome};
use serde_json::json;

use crate::charges::*;
use crate::support::clients::keyed;

fn with_callback(server: &TestServer) -> Client {
    let credentials = async |_| Ok(Credentials::bearer("client").header("x-signature", "signed"));
    keyed(server.url()).credentials(credentials).build().unwrap()
}

#[tokio::test]
async fn a_requests_own_token_goes_in_place_of_the_callbacks() {
    let server = server_with([LoseAck]).await;
    let client = with_callback(&server);

    assert_first_answer(&charge(&client).bearer_auth("own").send().await.unwrap());

    assert_eq!(header_values(&server, "authorization"), ["Bearer own"; 2]);
    assert_eq!(header_values(&server, "x-signature"), ["signed"; 2]);
}

#[tokio::test]
async fn a_401_to_a_requests_own_token_is_not_the_callbacks_to_mend() {
    let server = server_with([refuse(401)]).await;

    let response = charge(&with_callback(&server)).bearer_auth("own").send().await.unwrap();

    assert_refusal(&response, 401);
    assert_eq!(count(&server), Count { requests: 1, effects: 0 });
}

#[tokio::test]
async fn an_open_operation_never_changes_between_its_own_token_and_the_callbacks() {
    for first_is_own in [true, false] {
        let server = TestServer::start().await;
        let client = with_callback(&server);
        let call = |own| if own { charge(&client).bearer_auth("own") } else { charge(&client) };
        leave_in_doubt(&server, call(first_is_own)).await;

        stopped(call(!first_is_own).send().await, Outcome::Unknown, ErrorKind::CredentialChanged);
        let obstacle = client.status(NAME).await.unwrap().unwrap().obstacle();
        assert_eq!(obstacle, first_is_own.then_some(Obstacle::OwnCredentials));

        assert_first_answer(&call(first_is_own).send().await.unwrap());
        assert_eq!(count(&server), REPEATED_ONCE);
    }
}

#[tokio::test]
async fn a_token_that_equals_the_callbacks_leaves_the_operation_to_recovery() {
    let server = TestServer::start().await;
    let client = with_callback(&server);
    leave_in_doubt(&server, charge(&client).bearer_auth("client")).await;

    assert_eq!(client.recover().await.unwrap().applied(), 1);
    assert_first_answer(&charge(&client).bearer_auth("client").send().await.unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn a_list_whose_name_ends_in_brackets_is_not_numbered() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();
    let fields =
        json!({ "a": { "b[]": [1, 2] }, "k[]": ["a", "b"], "n": ["c"], "o[]": [{ "p": 1 }] });

    assert!(client.post("/x").query(&fields).form(&fields).send().await.unwrap().is_success());

    let received = &server.requests()[0];
    let plain = |text: &str| text.replace("%5B", "[").replace("%5D", "]");
    let expected = "a[b][]=1&a[b][]=2&k[]=a&k[]=b&n[0]=c&o[][p]=1";
    assert_eq!(plain(received.query().unwrap()), expected);
    assert_eq!(plain(str::from_utf8(received.body()).unwrap()), expected);
}

#[tokio::test]
async fn a_record_with_the_numbered_spelling_still_matches_and_is_resent_as_stored() {
    for store_body in [true, false] {
        let server = TestServer::start().await;
        let client = keyed(server.url()).store_request_bodies(store_body).build().unwrap();
        let post = || client.post("/x?first=1").operation(NAME);
        let numbered = [("k[][0]", "a"), ("k[][1]", "b")];
        leave_in_doubt(&server, post().query(&numbered).query(&[("z", 1)]).form(&numbered)).await;

        let other = json!({ "k[]": ["a", "c"] });
        let other = post().query(&other).query(&[("z", 1)]).form(&other).send().await;
        stopped(other, Outcome::Unknown, ErrorKind::Mismatch);
        let list = json!({ "k[]": ["a", "b"] });
        assert_first_answer(
            &post().query(&list).query(&[("z", 1)]).form(&list).send().await.unwrap(),
        );

        assert_eq!(count(&server), REPEATED_ONCE);
        assert_one_key_and_body(&server);
    }
}

#[tokio::test]
async fn a_call_that_finishes_an_operation_sends_its_own_trace_context() {
    let server = TestServer::start().await;
    let client = keyed(server.url()).build().unwrap();
    let traced = |trace| charge(&client).header("traceparent", trace).header("x-note", trace);
    leave_in_doubt(&server, traced("first").header("tracestate", "first")).await;
    leave_in_doubt(&server, charge(&client)).await;

    assert_first_answer(&traced("third").send().await.unwrap());

    assert_eq!(header_values(&server, "traceparent"), ["first", "-", "third"]);
    assert_eq!(header_values(&server, "tracestate"), ["first", "-", "-"]);
    assert_eq!(header_values(&server, "x-note"), ["first"; 3]);
}
