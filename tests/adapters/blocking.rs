//! The blocking client, on plain threads and inside runtimes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use onceward::blocking::{Client, ClientBuilder, block_on};
use onceward::testing::{ServerFault, TestServer};
use onceward::{Contract, Credentials, ErrorKind, Finding, MemoryJournal, Outbox, Outcome, http};

use crate::charges::*;
use crate::support::clients::{DAY, JournalFile, fast, isolated};
use crate::support::raw::{RawServer, Step, answer};

fn builder(url: &str) -> ClientBuilder {
    Client::builder(url).retry(fast()).configure_http(isolated)
}

fn keyed(url: &str) -> ClientBuilder {
    builder(url).contract(Contract::ietf(DAY)).journal(MemoryJournal::new())
}

#[test]
fn write_left_in_doubt_is_recovered_from_the_journal_by_a_later_client() {
    let (server, file) = (block_on(server_with([ServerFault::LoseAck])), JournalFile::new());
    let start = || keyed(server.url()).journal(block_on(file.open())).build().unwrap();
    let charge =
        |client: &Client| client.post("/charges").operation(NAME).form(&[("amount", 2000)]);
    failure(charge(&start()).retry(fast().max_attempts(1)).send(), Outcome::Unknown);

    let client = start();
    let open: Vec<_> =
        client.pending().map(|operation| operation.unwrap().name().to_owned()).collect();
    let mut answers = Vec::new();
    let recovery = client.recover().older_than(Duration::ZERO);
    recovery.on_result(|_, result| answers.push(result.unwrap().text())).run().unwrap();

    assert_eq!((open, answers), (vec![NAME.to_owned()], vec![answer(1)]));
    assert_eq!(client.status(NAME).unwrap().unwrap().outcome(), Outcome::Applied);
    assert_first_answer(&charge(&client).send().unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[test]
fn connection_that_the_server_closes_between_calls_is_noticed_before_the_next() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // With no limit on idleness, only the server's close can end a connection.
    let client = builder(&url).configure_http(|http| http.pool_idle_timeout(None)).build().unwrap();
    let (call_ended, between_calls) = mpsc::channel();
    let (hung_up, client_hung_up) = mpsc::channel();
    thread::spawn(move || {
        for socket in listener.incoming().take(20) {
            let mut socket = socket.unwrap();
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
            between_calls.recv().unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
            hung_up.send(socket.read(&mut [0]).unwrap()).unwrap();
        }
    });

    for _ in 0..20 {
        assert_eq!(client.post("/emails").send().unwrap().attempts().len(), 1);
        call_ended.send(()).unwrap();
        assert_eq!(client_hung_up.recv_timeout(Duration::from_secs(60)), Ok(0));
    }
}

fn build_charge_and_drop() {
    let server = block_on(server_with([ServerFault::LoseAck]));
    let client = keyed(server.url()).build().unwrap();
    assert_first_answer(&client.post("/charges").operation(NAME).send().unwrap());
    assert_eq!(count(&server), REPEATED_ONCE);
}

#[tokio::test]
async fn works_in_async_code_and_in_spawn_blocking() {
    build_charge_and_drop();
    tokio::task::spawn_blocking(build_charge_and_drop).await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn works_on_a_runtimes_only_worker() {
    tokio::spawn(async { build_charge_and_drop() }).await.unwrap();
}

#[test]
fn callbacks_may_use_a_blocking_client_themselves() {
    let (server, other) = (block_on(server_with([])), block_on(server_with([])));
    let tokens = builder(other.url()).build().unwrap();
    let metrics = tokens.clone();
    let client = keyed(server.url())
        .credentials(move |_| {
            Ok(Credentials::bearer(tokens.post("/token").send()?.status().as_u16()))
        })
        .on_attempt(move |_| assert!(metrics.post("/metrics").send().unwrap().is_success()));

    assert_first_answer(&client.build().unwrap().post("/charges").send().unwrap());

    assert_eq!(header_values(&server, "authorization"), ["Bearer 201"]);
    assert_eq!(other.effects(), 2);
}

#[test]
fn download_is_read_and_a_cut_is_an_error() {
    let server = block_on(async { RawServer::http1([Step::Answer, Step::CutBody]) });
    let client = builder(server.url()).build().unwrap();
    let read = || std::io::read_to_string(client.get("/report").download().unwrap());

    assert_eq!(read().unwrap(), answer(1));
    let cut = read().unwrap_err().downcast::<onceward::Error>().unwrap();
    assert_eq!(cut.kind(), ErrorKind::Download);
}

#[test]
fn look_up_may_block_and_a_client_that_is_shut_down_sends_nothing() {
    let server = block_on(server_with([ServerFault::LoseAck]));
    let client =
        builder(server.url()).journal(MemoryJournal::new()).look_up(|client, operation| {
            let found = client.get("/emails/{name}").param("name", operation.name()).send()?;
            Ok(Some(Finding::applied_with("found", http::Response::new(found.text()))))
        });
    let client = client.build().unwrap();

    assert_first_answer(&client.post("/emails").operation("a/1").send().unwrap());
    client.shutdown();

    stopped(client.post("/emails").send(), Outcome::NotApplied, ErrorKind::Shutdown);
    assert_eq!(server.requests().last().unwrap().path(), "/emails/a%2F1");
    assert_eq!(server.effects(), 1);
}

#[test]
fn queued_writes_are_delivered_cancelled_and_drained() {
    let (server, file) = (block_on(server_with([])), JournalFile::new());
    let client = keyed(server.url()).journal(block_on(file.open())).build().unwrap();
    let outbox = block_on(Outbox::sqlite(file.directory().join("app.db"))).unwrap();
    for name in ["now", "never", "later"] {
        let row = client.post("/charges").operation(name).queue().encode().unwrap();
        block_on(outbox.push(row)).unwrap();
    }

    assert_first_answer(&client.deliver(&outbox, "now").unwrap());
    assert_eq!(client.cancel(&outbox, "never").unwrap(), Outcome::NotApplied);
    block_on(client.worker(outbox).without_handler().drain()).unwrap();

    assert_eq!(count(&server), Count { requests: 2, effects: 2 });
}

#[test]
fn an_outbox_handler_may_make_a_blocking_call() {
    let (server, file) = (block_on(server_with([])), JournalFile::new());
    let client = keyed(server.url()).journal(block_on(file.open())).build().unwrap();
    let outbox = block_on(Outbox::sqlite(file.directory().join("app.db"))).unwrap();
    block_on(outbox.push(client.post("/charges").operation(NAME).queue().encode().unwrap()))
        .unwrap();

    let worker = client.worker(outbox).on_outcome(async move |_| {
        Ok(client.post("/receipts").send()?.error_for_status().map(drop)?)
    });
    block_on(worker.drain()).unwrap();

    assert_eq!(count(&server), Count { requests: 2, effects: 2 });
}

#[tokio::test]
async fn name_from_outside_and_a_declared_account_hold_for_a_blocking_call() {
    let (server, journal) = (TestServer::start().await, onceward::MemoryJournal::new());

    for secret in ["old", "new"] {
        let client = builder(server.url()).contract(Contract::stripe()).journal(&journal);
        let client = client.bearer_auth(secret).account("shop").random_keys().build().unwrap();
        let charge = async { client.post("/v1/charges").send() };
        assert!(onceward::with_operation("charge/1", charge).await.unwrap().is_success());
    }

    assert_eq!(server.requests().len(), 1);
}
