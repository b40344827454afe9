//! Which redirects are followed, and what goes along.

use onceward::testing::TestServer;
use onceward::{Class, Contract, Credentials, ErrorKind, Method, Outcome, http};

use crate::charges::*;
use crate::support::clients::{builder, keyed, undeclared};
use crate::support::raw::RawServer;

/// Redirects `/charges`, and answers any other path.
async fn redirecting(status: u16, location: &str) -> TestServer {
    let (server, location) = (TestServer::start().await, location.to_owned());
    server.answer_with(move |request| {
        let reply = http::Response::builder();
        match request.path() {
            "/charges" => reply.status(status).header("location", &location).body("").unwrap(),
            _ => reply.body("arrived").unwrap(),
        }
    });
    server
}

fn paths(server: &TestServer) -> Vec<String> {
    server.requests().iter().map(|request| request.path().to_owned()).collect()
}

#[tokio::test]
async fn applied_write_redirected_to_a_dead_host_is_not_denied() {
    let down = RawServer::refusing();
    let server = redirecting(303, down.url()).await;

    let result = charge(&undeclared(server.url()).build().unwrap()).send().await;

    stopped(result, Outcome::Unknown, ErrorKind::Redirect);
    assert_eq!(count(&server), ONCE);
}

#[tokio::test]
async fn keyed_write_follows_no_redirect() {
    let elsewhere = TestServer::start().await;
    for status in [301, 302, 303, 307, 308] {
        for location in [elsewhere.url(), "/moved"] {
            let server = redirecting(status, location).await;

            let result = charge(&keyed(server.url()).build().unwrap()).send().await;

            stopped(result, Outcome::Unknown, ErrorKind::Redirect);
            assert_eq!(paths(&server), ["/charges"]);
        }
    }
    assert_eq!(count(&elsewhere), NOTHING);
}

#[tokio::test]
async fn other_writes_follow_307_and_308_at_home_with_all_they_carry() {
    for status in [307, 308] {
        for method in [Method::PUT, Method::POST] {
            let server = redirecting(status, "/moved").await;
            let client = builder(server.url()).bearer_auth("token").build().unwrap();

            let response = client.request(method.clone(), "/charges").body("a=1").send().await;

            let response = response.unwrap();
            assert_eq!((response.text().as_str(), response.attempts().len()), ("arrived", 1));
            let hop = &server.requests()[1];
            assert_eq!((hop.method(), hop.path(), &**hop.body()), (&method, "/moved", &b"a=1"[..]));
            assert_eq!(header_values(&server, "authorization"), ["Bearer token"; 2]);
        }
    }
}

#[tokio::test]
async fn write_follows_nothing_to_another_origin_method_or_class() {
    let elsewhere = TestServer::start().await;
    let contract = Contract::http().route("PUT /append", Class::NonIdempotent).unwrap();
    let hops = [(307, elsewhere.url()), (302, "/moved"), (303, "/moved"), (307, "/append")];
    for (status, location) in hops {
        let server = redirecting(status, location).await;
        let client = builder(server.url()).contract(contract.clone()).build().unwrap();

        stopped(client.put("/charges").send().await, Outcome::Unknown, ErrorKind::Redirect);
        assert_eq!(paths(&server), ["/charges"]);
    }
    assert_eq!(count(&elsewhere), NOTHING);
}

#[tokio::test]
async fn read_takes_no_credentials_or_default_headers_to_another_origin() {
    // Two hops abroad, since a follower that compares only neighbours leaks on the second.
    let elsewhere = redirecting(302, "/moved").await;
    let server = redirecting(302, &format!("{}/charges", elsewhere.url())).await;
    let client = builder(server.url()).default_header("x-tenant", "acme").credentials(|_| async {
        Ok(Credentials::bearer("token").header("x-signature", "signed").query("sig", "signed"))
    });

    let request = client.build().unwrap().get("/charges").header("cookie", "id=1");
    let response = request.header("accept-language", "nl").send().await.unwrap();

    assert_eq!((response.text().as_str(), response.attempts().len()), ("arrived", 1));
    for name in ["authorization", "x-signature", "x-tenant", "cookie"] {
        assert_ne!(header_values(&server, name), ["-"], "{name}");
        assert_eq!(header_values(&elsewhere, name), ["-"; 2], "{name}");
    }
    assert_eq!(header_values(&elsewhere, "referer"), ["-"; 2]);
    assert_eq!(header_values(&elsewhere, "accept-language"), ["nl"; 2]);
    assert!(elsewhere.requests().iter().all(|request| request.query().is_none()));
}

#[tokio::test]
async fn headers_from_configure_http_stay_at_home_and_name_no_account() {
    let elsewhere = redirecting(302, "/moved").await;
    let server = redirecting(302, &format!("{}/charges", elsewhere.url())).await;
    let mut headers = http::HeaderMap::new();
    for name in ["authorization", "x-pass", "cookie", "accept-language"] {
        headers.insert(name, r#"},"x": hunter2"#.parse().unwrap());
    }
    headers.get_mut("authorization").unwrap().set_sensitive(true);
    let client = keyed(server.url()).configure_http(|http| http.default_headers(headers));
    let client = client.build().unwrap();

    assert_eq!(client.get("/charges").send().await.unwrap().text(), "arrived");
    let refused =
        stopped(charge(&client).send().await, Outcome::NotApplied, ErrorKind::InvalidRequest);

    for name in ["authorization", "x-pass", "cookie"] {
        assert_eq!(header_values(&server, name), [r#"},"x": hunter2"#], "{name}");
        assert_eq!(header_values(&elsewhere, name), [""; 2], "{name}");
    }
    assert_ne!(header_values(&elsewhere, "accept-language"), [""; 2]);
    assert!(refused.to_string().contains("bearer_auth or default_header"), "{refused}");
}

#[tokio::test]
async fn read_keeps_its_credentials_at_home() {
    let server = redirecting(301, "/moved").await;
    let client = builder(server.url()).bearer_auth("token").build().unwrap();

    assert_eq!(client.get("/charges").send().await.unwrap().text(), "arrived");
    assert_eq!(header_values(&server, "authorization"), ["Bearer token"; 2]);
}

#[tokio::test]
async fn read_gives_up_after_ten_hops() {
    let server = redirecting(302, "/charges").await;

    let result = builder(server.url()).build().unwrap().get("/charges").send().await;

    stopped(result, Outcome::NotApplied, ErrorKind::Redirect);
    assert_eq!(server.requests().len(), 11);
}

#[tokio::test]
async fn unusable_location_is_an_error_with_a_true_outcome() {
    for location in ["mailto:someone", "http://["] {
        let server = redirecting(307, location).await;
        let client = builder(server.url()).build().unwrap();

        stopped(client.get("/charges").send().await, Outcome::NotApplied, ErrorKind::Redirect);
        stopped(client.post("/charges").send().await, Outcome::Unknown, ErrorKind::Redirect);
        assert_eq!(server.requests().len(), 2);
    }
}

/// With tower-http 0.6.8, reqwest fails on these as if the request itself had been malformed.
#[tokio::test]
async fn applied_write_with_a_location_that_reqwest_cannot_parse_is_not_denied() {
    for location in ["http://127.0.0.1:99999/receipt", "http://127.0.0.256/receipt"] {
        let server = redirecting(303, location).await;

        failure(charge(&undeclared(server.url()).build().unwrap()).send().await, Outcome::Unknown);
        assert_eq!(count(&server), ONCE);
    }
}
