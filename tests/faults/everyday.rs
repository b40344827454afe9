//! What someone coming from reqwest reaches for.

use std::collections::BTreeMap;

use onceward::header::{HeaderMap, HeaderName, HeaderValue};
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Bytes, Client, ClientBuilder, Method, Outcome, StatusCode, http};
use serde_json::json;

use crate::charges::*;
use crate::support::clients::{builder, fast, isolated, keyed};

#[tokio::test]
async fn client_without_a_base_url_takes_absolute_ones_under_plain_http_rules() {
    let server = server_with([LoseAck, LoseAck]).await;
    let client = ClientBuilder::new().retry(fast()).configure_http(isolated);
    let client = client.build().unwrap();

    failure(client.post(server.url()).send().await, Outcome::Unknown);
    assert!(client.get(server.url()).send().await.unwrap().is_success());
    assert_eq!(count(&server), Count { requests: 3, effects: 1 });
}

#[tokio::test]
async fn each_shorthand_sends_its_method() {
    let server = TestServer::start().await;
    let client = builder(server.url()).build().unwrap();
    let shorthands =
        [Client::get, Client::head, Client::post, Client::put, Client::patch, Client::delete];

    for shorthand in shorthands {
        assert!(shorthand(&client, "/").send().await.unwrap().is_success());
    }

    let methods: Vec<_> = server.requests().iter().map(|seen| seen.method().to_string()).collect();
    assert_eq!(methods, ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]);
}

#[tokio::test]
async fn path_is_appended_to_the_base_path_with_or_without_slashes() {
    let server = TestServer::start().await;
    for base in ["/api/v1", "/api/v1/"] {
        let client = builder(&format!("{}{base}", server.url())).build().unwrap();
        for path in ["charges?a=1", "/charges?a=1"] {
            assert!(client.get(path).query(&[("b", "x&y=é #")]).send().await.unwrap().is_success());
        }
    }

    for request in server.requests() {
        assert_eq!(request.path(), "/api/v1/charges");
        assert_eq!(request.query(), Some("a=1&b=x%26y%3D%C3%A9+%23"));
    }
}

#[tokio::test]
async fn request_headers_replace_the_defaults() {
    let server = TestServer::start().await;
    let client = builder(server.url()).user_agent("shop/1.0").default_header("x-region", "eu");
    let client = client.basic_auth("Aladdin", Some("open sesame")).build().unwrap();
    let region = HeaderName::from_static("x-region");
    let regions = ["us", "ca"].map(|value| (region.clone(), HeaderValue::from_static(value)));

    assert!(client.get("/").send().await.unwrap().is_success());
    let request = client.get("/").headers(HeaderMap::from_iter(regions));
    assert!(request.basic_auth("sk_1", None::<&str>).send().await.unwrap().is_success());

    assert_eq!(header_values(&server, "user-agent"), ["shop/1.0"; 2]);
    let authorization = header_values(&server, "authorization");
    assert_eq!(authorization, ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "Basic c2tfMTo="]);
    let requests = server.requests();
    assert_eq!(Vec::from_iter(requests[0].headers().get_all(&region)), ["eu"]);
    assert_eq!(Vec::from_iter(requests[1].headers().get_all(&region)), ["us", "ca"]);
}

#[tokio::test]
async fn form_nests_in_brackets_and_json_is_labelled() {
    let server = TestServer::start().await;
    let client = builder(server.url()).build().unwrap();
    let order = json!({ "amount": 5, "items": [{ "sku": "a&b" }], "metadata": { "order": "é 1" } });

    assert!(client.post("/").form(&order).send().await.unwrap().is_success());
    assert!(client.post("/").json(&order).send().await.unwrap().is_success());

    let requests = server.requests();
    let fields: BTreeMap<String, String> =
        serde_urlencoded::from_bytes(requests[0].body()).unwrap();
    assert_eq!(
        json!(fields),
        json!({ "amount": "5", "items[0][sku]": "a&b", "metadata[order]": "é 1" })
    );
    assert_eq!(*requests[1].body(), order.to_string());
    let types = header_values(&server, "content-type");
    assert_eq!(types, ["application/x-www-form-urlencoded", "application/json"]);
}

#[tokio::test]
async fn http_request_goes_through_the_same_loop_and_comes_back_as_an_http_response() {
    for absolute in [true, false] {
        let server = server_with([LoseAck]).await;
        let client = keyed(server.url()).build().unwrap();
        let uri = format!("{}/charges?a=1", if absolute { server.url() } else { "" });
        let request = http::Request::post(uri).header("content-type", "text/plain").body("five");

        let response = client.request_from(request.unwrap()).operation(NAME).send().await.unwrap();

        let response = http::Response::<Bytes>::from(response);
        assert_eq!(response.status(), StatusCode::CREATED);
        assert_eq!(response.headers()["content-type"], "application/json");
        assert_eq!(response.body(), r#"{"id":"effect_1"}"#);
        let sent = &server.requests()[1];
        assert_eq!(
            (sent.method(), sent.path(), sent.query()),
            (&Method::POST, "/charges", Some("a=1"))
        );
        assert_eq!((&**sent.body(), count(&server)), (&b"five"[..], REPEATED_ONCE));
        assert_one_key_and_body(&server);
    }
}

#[tokio::test]
async fn text_follows_the_charset() {
    let server = TestServer::start().await;
    server.answer_with(|_| {
        let reply = http::Response::builder().header("content-type", "text/plain; charset=latin1");
        reply.body(&b"caf\xE9"[..]).unwrap()
    });

    assert_eq!(
        builder(server.url()).build().unwrap().get("/").send().await.unwrap().text(),
        "café"
    );
}

#[cfg(feature = "gzip")]
#[tokio::test]
async fn compressed_answer_is_decoded_also_when_it_comes_from_the_journal() {
    const PAID: &[u8] =
        b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\x2b\x48\xcc\x4c\x01\0\x38\xab\x8e\xfd\x04\0\0\0";
    let server = TestServer::start().await;
    server.answer_with(|_| {
        http::Response::builder().header("content-encoding", "gzip").body(PAID).unwrap()
    });
    let client = keyed(server.url()).build().unwrap();

    for _ in 0..2 {
        let response = charge(&client).send().await.unwrap();
        assert_eq!(response.text(), "paid");
        assert!(!response.headers().contains_key("content-encoding"));
    }
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn escape_hatch_cannot_turn_redirects_back_on() {
    let server = TestServer::start().await;
    server.answer_with(|_| {
        http::Response::builder().status(307).header("location", "/moved").body("").unwrap()
    });
    let follow = onceward::reqwest::redirect::Policy::limited(5);
    let client = keyed(server.url()).configure_http(|http| http.redirect(follow));

    failure(charge(&client.build().unwrap()).send().await, Outcome::Unknown);
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_can_be_spawned_on_other_threads() {
    let server = server_with([LoseAck]).await;
    let client = keyed(server.url()).build().unwrap();

    let calls = Vec::from_iter((0..16).map(|_| tokio::spawn(charge(&client).send())));

    for call in calls {
        assert_first_answer(&call.await.unwrap().unwrap());
    }
    assert_eq!(server.effects(), 1);
    assert_one_key_and_body(&server);
}
