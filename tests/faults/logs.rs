//! What a run shows of itself: in traces, errors, `Debug` output and the journal's files.

use std::path::PathBuf;

use onceward::header::HeaderValue;
use onceward::testing::ServerFault::LoseAck;
use onceward::testing::TestServer;
use onceward::{Credentials, SqliteJournal, http};
use serde::{Deserialize, Serialize};

use crate::charges::*;
use crate::support::child::{self, Child};
use crate::support::clients::{JournalFile, fast, keyed, stripe_on_any_path};
use crate::support::raw::RawServer;
use crate::support::trace::{Entry, Recorder};

/// In every secret. It is what `basic_auth` makes of [`BASIC_USER`], so that is found too.
const SECRET: &str = "U0VDUkVU";
const BASIC_USER: &str = "SECRET";
/// A query value: part of the stored request, but never shown.
const PRIVATE: &str = "alice-at-example";

#[derive(Serialize, Deserialize)]
struct Job {
    url: String,
    dead_url: String,
    journal: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Shown {
    trace: Vec<Entry>,
    texts: Vec<String>,
}

/// Three calls: one is applied at its third attempt, one is left in doubt, one never connects.
async fn perform(job: Job) -> Vec<String> {
    let journal = SqliteJournal::open(&job.journal).await.unwrap();
    let contract = stripe_on_any_path().secret_header("x-partner-token").unwrap();
    let mut sensitive = HeaderValue::from_static(SECRET);
    sensitive.set_sensitive(true);
    let credentials = || Credentials::new().header("x-signature", SECRET).query("sig", SECRET);
    let mut texts = vec![format!("{:?}", credentials())];

    for (url, name, attempts) in
        [(&job.url, NAME, 3), (&job.url, "doubt", 1), (&job.dead_url, "dead", 1)]
    {
        let client = keyed(url).contract(contract.clone()).journal(journal.clone());
        let client = client.bearer_auth(SECRET).default_header("x-partner-token", SECRET);
        let client = client.credentials(move |request| async move {
            tracing::info!(target: "application", "signing {request:?}");
            Ok(credentials())
        });
        texts.push(format!("{client:?}"));
        let client = client.build().unwrap();
        let mut request = client.post("/v1/charges").operation(name).query(&[("email", PRIVATE)]);
        for header in ["cookie", "proxy-authorization", "x-api-key"] {
            request = request.header(header, SECRET);
        }
        request = request.header("x-note", "plain-header");
        if name != NAME {
            request = request.basic_auth(BASIC_USER, None::<&str>);
        }
        let request =
            request.header("x-own", sensitive.clone()).retry(fast().max_attempts(attempts));
        texts.push(format!("{client:?} {request:?}"));
        let result = request.send().await;
        texts.push(format!("{result:?} {:?}", client.status(name).await));
        texts.extend(result.err().map(|error| full_message(&error)));
    }
    texts
}

#[tokio::test]
#[ignore = "the entry of a child process"]
async fn run_as_child() {
    if let Some(job) = child::job() {
        let recorder = Recorder::install();
        let texts = perform(job).await;
        child::report(&Shown { trace: recorder.entries(), texts });
    }
}

async fn observe() -> (TestServer, JournalFile, Shown) {
    let (server, dead, journal) =
        (TestServer::start().await, RawServer::refusing(), JournalFile::new());
    server.script([Some(refuse(503)), Some(LoseAck), None, Some(LoseAck)]);
    server
        .answer_with(|_| http::Response::builder().header("set-cookie", SECRET).body("").unwrap());
    let job =
        Job { url: server.url().into(), dead_url: dead.url().into(), journal: journal.path() };
    let shown = Child::spawn("logs::run_as_child", &job).report().await;
    (server, journal, shown)
}

#[tokio::test]
async fn no_secret_is_logged_shown_or_stored() {
    let (server, journal, shown) = observe().await;

    let in_doubt = server.requests().pop().unwrap();
    let carries_secret = |value: &&HeaderValue| value.to_str().unwrap().contains(SECRET);
    assert_eq!(in_doubt.headers().values().filter(carries_secret).count(), 7);
    assert!(
        in_doubt.query().is_some_and(|query| query.contains(SECRET) && query.contains(PRIVATE))
    );

    let logged = shown.trace.iter().map(|entry| format!("{entry:?}"));
    for text in logged.chain(shown.texts) {
        assert!(
            ![SECRET, BASIC_USER, PRIVATE].iter().any(|secret| text.contains(secret)),
            "{text}"
        );
    }
    let stored = journal.contents();
    let readable = stored.contains(PRIVATE) && stored.contains("plain-header");
    assert!(readable, "the search cannot read the journal's format");
    assert!(!stored.contains(SECRET) && !stored.contains(BASIC_USER));
}

#[tokio::test]
async fn each_call_is_a_span_and_each_attempt_an_event_in_it() {
    let (server, _journal, Shown { trace, .. }) = observe().await;
    let ours =
        || trace.iter().enumerate().filter(|(_, entry)| entry.target.starts_with("onceward"));
    let spans: Vec<_> = ours().filter(|(_, entry)| entry.is_span).collect();
    let attempts = |span: usize| -> Vec<_> {
        let events = ours().filter(|(_, entry)| !entry.is_span && entry.parent == Some(span));
        let names = ["http.request.resend_count", "http.response.status_code", "error.type"];
        events.map(|(_, event)| names.map(|name| event.field(name))).collect()
    };

    let [(applied_at, applied), (doubt_at, doubt), (dead_at, dead)] = spans[..] else {
        panic!("three calls gave {spans:#?}")
    };
    let port = server.url().rsplit_once(':').unwrap().1;
    let names =
        ["http.request.method", "server.address", "server.port", "http.response.status_code"];
    assert_eq!(names.map(|name| applied.field(name)), ["POST", "127.0.0.1", port, "200"]);
    let outcomes = [applied, doubt, dead].map(|span| span.field("onceward.outcome"));
    assert_eq!(outcomes, ["applied", "unknown", "not_applied"]);
    let lost = "connection_lost";
    assert_eq!(attempts(applied_at), [["-", "503", "-"], ["1", "-", lost], ["2", "200", "-"]]);
    assert_eq!(attempts(doubt_at), [["-", "-", lost]]);
    assert_eq!(attempts(dead_at), [["-", "-", "connect"]]);
}
