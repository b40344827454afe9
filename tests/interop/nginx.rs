//! asgi-idempotency-header behind nginx, as `servers/nginx.conf` sets it up.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use onceward::{
    Attempt, Client, ClientBuilder, Contract, Error, Fault, Outcome, Response, StatusCode,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use uuid::Uuid;

use crate::command::run;
use crate::support::clients::{self, DAY, fast, plain_reqwest};
use crate::support::raw::Protocol::{self, Http1, Http2};

fn address(protocol: Protocol) -> String {
    match protocol {
        Http2 => crate::address("ONCEWARD_NGINX_HTTP2"),
        _ => crate::address("ONCEWARD_NGINX_HTTP1"),
    }
}

fn keyed() -> Contract {
    Contract::idempotency_key(DAY)
}

fn builder(protocol: Protocol, location: &str, contract: Contract) -> ClientBuilder {
    let builder = clients::undeclared(&format!("http://{}{location}", address(protocol)));
    protocol.spoken_by(builder).contract(contract).retry(fast().max_attempts(30))
}

/// A ledger of one test's own.
struct Ledger {
    path: String,
}

impl Ledger {
    fn new() -> Self {
        Self { path: format!("/ledgers/{}", Uuid::new_v4()) }
    }

    fn url(&self) -> String {
        format!("http://{}{}", address(Http1), self.path)
    }

    async fn add(&self, client: &Client, entry: u64) -> Result<Response, Error> {
        client.post(&self.path).body(entry.to_string()).send().await
    }

    /// Takes effect at once, but is not answered until [`release`](Self::release).
    async fn add_held(&self, client: &Client, entry: u64) -> Result<Response, Error> {
        client.post(format!("{}?hold", self.path)).body(entry.to_string()).send().await
    }

    async fn release(&self) {
        let response = plain_reqwest().delete(self.url() + "/hold").send().await.unwrap();
        assert_eq!(response.status(), StatusCode::NO_CONTENT);
    }

    async fn entries(&self) -> Vec<String> {
        plain_reqwest().get(self.url()).send().await.unwrap().json().await.unwrap()
    }

    /// `results` has the call for each entry, from 0. Returns how many ended as `Unknown`.
    async fn assert_true_reports(&self, results: &[Result<Response, Error>]) -> usize {
        let entries = self.entries().await;
        let mut unknown = 0;
        for (entry, result) in results.iter().enumerate() {
            let effects = entries.iter().filter(|made| **made == entry.to_string()).count();
            let allowed = match result.as_ref().map(Response::is_success).map_err(Error::outcome) {
                Ok(true) | Err(Outcome::Applied) => 1..=1,
                Ok(false) | Err(Outcome::NotApplied) => panic!("nothing was refused: {result:?}"),
                Err(Outcome::Unknown) => {
                    unknown += 1;
                    0..=1
                }
            };
            assert!(allowed.contains(&effects), "{effects} effects, but {result:?}");
        }
        unknown
    }
}

fn statuses(attempts: &[Attempt]) -> Vec<u16> {
    attempts.iter().filter_map(Attempt::status).map(|status| status.as_u16()).collect()
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_slow_write_gets_504_then_409_then_its_replay() {
    for protocol in [Http1, Http2] {
        let ledger = Ledger::new();
        let conflict = Arc::new(Notify::new());
        let seen = Arc::clone(&conflict);
        let client = builder(protocol, "/impatient", keyed()).on_attempt(move |attempt| {
            if attempt.status() == Some(StatusCode::CONFLICT) {
                seen.notify_one();
            }
        });
        let client = client.retry(fast().max_delay(Duration::from_secs(1)).max_attempts(30));
        let client = client.build().unwrap();
        let release = async {
            conflict.notified().await;
            ledger.release().await;
            std::future::pending().await
        };
        let response = tokio::select! {
            response = ledger.add_held(&client, 0) => response.unwrap(),
            never = release => never,
        };
        let statuses = statuses(response.attempts());
        assert!(matches!(statuses[..], [504, .., 201]) && statuses.contains(&409), "{statuses:?}");
        assert!(response.replayed());
        assert_eq!(ledger.entries().await, ["0"]);
    }
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_504_to_an_undeclared_write_is_unknown() {
    let ledger = Ledger::new();
    let client = builder(Http1, "/impatient", Contract::http()).build().unwrap();
    let error = ledger.add_held(&client, 0).await.unwrap_err();
    assert_eq!((error.outcome(), statuses(error.attempts())), (Outcome::Unknown, vec![504]));
    ledger.release().await;
    assert_eq!(ledger.entries().await, ["0"]);
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn streams_that_goaway_refuses_are_sent_again_even_without_a_key() {
    for contract in [keyed(), Contract::http()] {
        let ledger = Ledger::new();
        let client = builder(Http2, "", contract).build().unwrap();
        let results = join_all((0..12).map(|entry| ledger.add(&client, entry))).await;
        assert_eq!(ledger.assert_true_reports(&results).await, 0, "{results:#?}");
        let mut attempts = results.iter().flatten().flat_map(Response::attempts);
        assert!(attempts.any(|attempt| attempt.fault() == Some(Fault::StreamRefused)));
    }
}

/// Returns once nginx has closed every connection that is idle now.
async fn outlast_idle_connections() {
    let mut longer_lived = TcpStream::connect(address(Http1)).await.unwrap();
    longer_lived.write_all(b"GET /closes-late HTTP/1.1\r\nhost: test\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    longer_lived.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("keep-alive"), "{reply}");
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn a_connection_closed_while_idle_puts_no_write_in_doubt() {
    for protocol in [Http1, Http2] {
        let ledger = Ledger::new();
        let client = builder(protocol, "", Contract::http()).build().unwrap();
        let before = ledger.add(&client, 0).await.unwrap();
        outlast_idle_connections().await;
        let after = ledger.add(&client, 1).await.unwrap();
        assert_ne!(before.headers()["x-connection"], after.headers()["x-connection"]);
        assert_eq!(ledger.entries().await, ["0", "1"]);
    }
}

/// Timing decides how many writes meet a closing connection. What is asserted holds for any.
#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn writes_that_race_an_idle_close_happen_at_most_once() {
    let race = async |contract| {
        let ledger = Ledger::new();
        let client = builder(Http1, "/closes-soon", contract).build().unwrap();
        let mut results = Vec::new();
        for entry in 0..120 {
            results.push(ledger.add(&client, entry).await);
            // This sleep blocks, so the client cannot notice a close before it writes again.
            std::thread::sleep(Duration::from_millis(10 + entry % 20));
        }
        let retried = results.iter().flatten().filter(|done| done.attempts().len() > 1).count();
        let unknown = ledger.assert_true_reports(&results).await;
        println!("{retried} retried, {unknown} unknown");
        unknown
    };
    assert_eq!(race(keyed()).await, 0);
    race(Contract::http()).await;
}

#[tokio::test]
#[ignore = "run by scripts/interop"]
async fn verify_passes_it() {
    let ledger = Ledger::new();
    let url = ledger.url();
    let contract = ["verify", "--contract", "ietf", "--retention", "24h"];
    let ran = run(&[&contract[..], &["-d", "n=1", "--state", &url, "--yes", &url]].concat()).await;
    assert!(ran.code == 0 && ran.stdout.contains("6 ok, 0 broken, 0 unproven"), "{ran:#?}");
    assert_eq!(ledger.entries().await.len(), 3);
}
