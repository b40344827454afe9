//! Files, forms and streams as request bodies.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::{fs, io};

use futures_util::{Stream, stream};
use onceward::testing::ServerFault::{LoseAck, LoseRequest};
use onceward::testing::TestServer;
use onceward::{Bytes, ErrorKind, Fault, Method, Multipart, Outcome, Part};
use tempfile::TempDir;

use crate::caller::{Call, Ending, Payload, Report};
use crate::charges::*;
use crate::support::clients::{JournalFile, builder, keyed, undeclared};
use crate::support::raw::{RawServer, Step};

const LINE: &str = "evidence of delivery\n";
const LINES: usize = 200_000;
const HALF: u64 = (LINE.len() * LINES / 2) as u64;

/// A file of a few megabytes, removed when dropped.
struct Evidence(TempDir);

impl Evidence {
    fn new() -> Self {
        let evidence = Self(TempDir::new().unwrap());
        fs::write(evidence.path(), Self::text()).unwrap();
        evidence
    }

    fn text() -> String {
        LINE.repeat(LINES)
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("evidence.txt")
    }

    fn payloads(&self) -> [Payload; 2] {
        [Payload::File(self.path()), Payload::Multipart(self.path())]
    }
}

fn change_last_byte(path: &Path) {
    fs::write(path, Evidence::text().trim_end().to_owned() + "!").unwrap();
}

fn two_chunks() -> impl Stream<Item = Result<Bytes, Infallible>> {
    stream::iter(["one ", "two"].map(|chunk| Ok(chunk.into())))
}

/// Asserts that the first arrival broke off, and that the last is the same request, whole.
#[track_caller]
fn assert_resent_whole(server: &RawServer) {
    let arrivals = server.arrivals();
    let (broken, whole) = (&arrivals[0], arrivals.last().unwrap());
    assert!(!broken.accepted && whole.accepted && whole.key.is_some());
    assert_eq!((&broken.key, &broken.content_type), (&whole.key, &whole.content_type));
    assert!(whole.body.starts_with(&broken.body));
    assert!(String::from_utf8_lossy(&whole.body).contains(&Evidence::text()));
    assert_eq!(server.effects(), 1);
}

#[tokio::test]
async fn upload_that_breaks_halfway_is_sent_again_whole() {
    let evidence = Evidence::new();
    for payload in evidence.payloads() {
        let (server, journal) = (RawServer::http1([Step::BreakUpload(HALF)]), JournalFile::new());

        let ending = Call { payload, ..Call::new(server.url(), &journal) }.run().await;

        assert_eq!(ending, Ending::first_answer());
        assert_resent_whole(&server);
    }
}

#[tokio::test]
async fn upload_is_sent_again_whole_after_a_kill_and_the_journal_holds_only_its_path() {
    let evidence = Evidence::new();
    for payload in evidence.payloads() {
        let server = RawServer::http1([Step::BreakUpload(HALF), Step::Silence]);
        let journal = JournalFile::new();
        let call = Call { payload, ..Call::new(server.url(), &journal) };
        call.spawn().kill_when(server.wait_for_arrivals(2)).await;

        let stored = journal.contents();
        assert!(stored.contains(evidence.path().to_str().unwrap()));
        assert!(!stored.contains(LINE.trim_end()) && (stored.len() as u64) < HALF / 4);

        assert_eq!(call.run().await, Ending::first_answer());
        assert_resent_whole(&server);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn gibibyte_goes_through_a_broken_connection_in_little_memory() {
    const GIB: u64 = 1 << 30;
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(GIB).unwrap();
    let (server, journal) = (RawServer::http1([Step::BreakUpload(GIB / 4)]), JournalFile::new());
    let call =
        Call { payload: Payload::File(file.path().into()), ..Call::new(server.url(), &journal) };

    let Report { ending, peak_memory } = call.spawn().report().await;

    assert_eq!(ending, Ending::first_answer());
    let lengths: Vec<_> = server.arrivals().iter().map(|arrival| arrival.body_len).collect();
    assert_eq!((lengths, server.effects()), (vec![GIB / 4, GIB], 1));
    println!("peak memory: {peak_memory:?} bytes");
    assert!(peak_memory.unwrap() < 64 << 20);
}

#[tokio::test]
async fn file_that_changes_between_attempts_never_arrives_whole_under_the_old_key() {
    let changes: [fn(&Path); 4] = [
        change_last_byte,
        |path| fs::write(path, Evidence::text() + LINE).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for change in changes {
        let (server, evidence) = (RawServer::http1([Step::Close]), Evidence::new());
        let path = evidence.path();
        let client = keyed(server.url()).on_attempt(move |attempt| {
            if attempt.number() == 1 {
                change(&path);
            }
        });

        let result = client.build().unwrap().post("/files").file(evidence.path()).send().await;

        let error = failure(result, Outcome::Unknown);
        assert_eq!(error.attempts().last().unwrap().fault(), Some(Fault::RequestBody));
        assert!(full_message(&error).contains("evidence.txt"), "{error}");
        assert_eq!(server.arrivals().iter().filter(|arrival| arrival.accepted).count(), 1);
    }
}

#[tokio::test]
async fn file_that_changes_between_runs_is_not_sent_until_it_is_restored() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let client = keyed(server.url()).journal(journal.open().await).build().unwrap();
    let evidence = Evidence::new();
    let upload = || client.post("/files").operation(NAME).file(evidence.path());
    leave_in_doubt(&server, upload().header("content-type", "text/plain")).await;

    change_last_byte(&evidence.path());
    stopped(upload().send().await, Outcome::Unknown, ErrorKind::Mismatch);
    failure(client.resume(NAME).await, Outcome::Unknown);
    assert_eq!(count(&server), ONCE);

    fs::write(evidence.path(), Evidence::text()).unwrap();
    assert_first_answer(&client.resume(NAME).await.unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
    assert_one_key_and_body(&server);
}

#[tokio::test]
async fn multipart_form_is_laid_out_as_servers_expect() {
    let server = TestServer::start().await;
    let receipt = Part::bytes("a,b").file_name("we\"ird\r\n.csv").mime_str("text/csv");
    let form = Multipart::new().text("purpose", "evidence").part("file", receipt);

    let client = builder(server.url()).build().unwrap();
    assert_first_answer(&client.post("/files").multipart(form).send().await.unwrap());

    let content_type = &header_values(&server, "content-type")[0];
    let boundary = content_type.strip_prefix("multipart/form-data; boundary=").unwrap();
    let expected = format!(
        "--{boundary}\r\nContent-Disposition: form-data; name=\"purpose\"\r\n\r\nevidence\r\n\
         --{boundary}\r\nContent-Disposition: form-data; name=\"file\"; \
         filename=\"we%22ird%0D%0A.csv\"\r\nContent-Type: text/csv\r\n\r\na,b\r\n--{boundary}--\r\n"
    );
    assert_eq!(*server.requests()[0].body(), expected);
}

#[tokio::test]
async fn empty_file_is_an_empty_body() {
    let (server, file) = (server_with([LoseAck]).await, tempfile::NamedTempFile::new().unwrap());
    let client = builder(server.url()).build().unwrap();

    assert_first_answer(&client.put("/files/1").file(file.path()).send().await.unwrap());
    assert!(server.requests().iter().all(|request| request.body().is_empty()));
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn stream_is_sent_once_whatever_its_route() {
    for method in [Method::PUT, Method::POST] {
        for fault in [LoseAck, LoseRequest, apply_then(503)] {
            let server = server_with([fault]).await;
            let client = keyed(server.url()).build().unwrap();

            let result = client.request(method.clone(), "/files").stream(two_chunks()).send().await;

            stopped(result, Outcome::Unknown, ErrorKind::NotRepeatable);
            assert_eq!(server.requests().len(), 1);
            assert_eq!(server.requests()[0].body(), "one two");
        }
    }
}

#[tokio::test]
async fn stream_waits_unread_for_a_connection() {
    let server = RawServer::refusing();
    let late = server.clone();
    let client = undeclared(server.url()).on_attempt(move |attempt| {
        if attempt.number() == 1 {
            late.listen();
        }
    });

    let response = client.build().unwrap().post("/files").stream(two_chunks()).send().await;

    assert_first_answer(&response.unwrap());
    assert_eq!(server.arrivals()[0].body, b"one two");
}

#[tokio::test]
async fn named_stream_matches_no_later_call() {
    for fault in [Some(LoseAck), None] {
        let server = TestServer::start().await;
        server.script([fault]);
        let client = keyed(server.url()).build().unwrap();
        let upload = || client.post("/files").operation(NAME).stream(two_chunks()).send();
        assert_eq!(upload().await.is_ok(), fault.is_none());

        stopped(upload().await, Outcome::Unknown, ErrorKind::Mismatch);
        assert_eq!(client.resume(NAME).await.is_ok(), fault.is_none());
        assert_eq!(count(&server), ONCE);
    }
}

#[tokio::test]
async fn stream_that_fails_never_looks_whole() {
    let server = RawServer::http1([]);
    let chunks = stream::iter([Ok(Bytes::from("one ")), Err(io::Error::other("the tape snapped"))]);

    let result = builder(server.url()).build().unwrap().put("/files/1").stream(chunks).send().await;

    let error = result.unwrap_err();
    assert!(full_message(&error).contains("the tape snapped"), "{error}");
    assert_eq!((error.attempts().len(), server.effects()), (1, 0));
    assert_ne!(error.outcome(), Outcome::Applied);
}
