//! The example consumer gives each message one effect, whenever it comes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use onceward::testing::ServerFault::{LoseAck, StatusBefore};
use onceward::testing::TestServer;
use onceward::{Admin, Outcome, StatusCode};
use tokio::process::Command;

use crate::programs::{Action, Consumer, Message, Server, payments, queue_consumer};
use crate::support::clients::{DAY, JournalFile};
use crate::support::example::output_of;
use crate::support::tampering::Tampering;

fn state(journal: &JournalFile) -> PathBuf {
    journal.directory().join("consumer.db")
}

fn command(url: &str, journal: &JournalFile) -> Command {
    queue_consumer(url, journal.path().to_str().unwrap(), &state(journal))
}

async fn deliver(consumer: &Consumer, message: &Message) -> (Action, Outcome) {
    let receipt = consumer.deliver(message).await.unwrap();
    (receipt.action, receipt.outcome)
}

const PAID: (Action, Outcome) = (Action::Ack, Outcome::Applied);
const IN_DOUBT: (Action, Outcome) = (Action::Redeliver, Outcome::Unknown);

/// Two days pass, and the server keeps keys for one.
fn close_the_window(server: &TestServer, journal: &JournalFile) {
    Tampering::Age(2 * DAY).apply_to_sqlite(journal);
    server.expire_keys();
}

#[tokio::test]
async fn the_sample_messages_are_charged_once_however_often_they_are_read() {
    let journal = JournalFile::new();
    let server = Server::start(journal.directory(), &[]).await;
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/queue_consumer/messages.jsonl");

    let mut output = String::new();
    for _ in 0..2 {
        let mut command = command(&format!("http://{}", server.address), &journal);
        output = output_of(command.stdin(File::open(samples).unwrap()), 0).await;
    }

    assert_eq!(output.matches(r#""action":"ack""#).count(), 5, "{output}");
    let mut charges: Vec<_> = server.charges().await.into_iter().map(|c| (c.order, c.id)).collect();
    charges.sort();
    assert_eq!(charges.len(), 3);
    assert_eq!(payments(&state(&journal)).into_values().collect::<Vec<_>>(), charges);
}

#[tokio::test]
async fn a_late_message_gets_the_stored_answer_and_mends_the_state() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let consumer = Consumer::start(command(server.url(), &journal)).await;
    let message = Message::numbered(1);
    assert_eq!(deliver(&consumer, &message).await, PAID);
    let paid = payments(&state(&journal));
    // As if it had died between the charge and its own write.
    consumer.kill().await;
    fs::remove_file(state(&journal)).unwrap();
    close_the_window(&server, &journal);

    let consumer = Consumer::start(command(server.url(), &journal)).await;

    assert_eq!(deliver(&consumer, &message).await, PAID);
    assert_eq!((payments(&state(&journal)), server.requests().len()), (paid, 1));
}

#[tokio::test]
async fn recovery_settles_a_doubt_before_its_message_comes_late() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let consumer = Consumer::start(command(server.url(), &journal)).await;
    let message = Message::numbered(1);
    server.keep_failing(LoseAck);
    assert_eq!(deliver(&consumer, &message).await, IN_DOUBT);
    consumer.kill().await;
    server.heal();

    let consumer = Consumer::start(command(server.url(), &journal)).await;
    let admin = Admin::new(journal.open().await);
    let settled = async {
        while admin.list(Default::default()).next().await.is_some() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), settled).await.unwrap();
    close_the_window(&server, &journal);

    assert_eq!(deliver(&consumer, &message).await, PAID);
    assert_eq!(server.effects(), 1);
}

#[tokio::test]
async fn a_late_message_that_is_still_in_doubt_goes_to_a_person() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let consumer = Consumer::start(command(server.url(), &journal)).await;
    let message = Message::numbered(1);
    server.keep_failing(LoseAck);
    assert_eq!(deliver(&consumer, &message).await, IN_DOUBT);
    close_the_window(&server, &journal);
    server.heal();

    assert_eq!(deliver(&consumer, &message).await, (Action::DeadLetter, Outcome::Unknown));

    assert!(server.effects() == 1 && payments(&state(&journal)).is_empty());
}

#[tokio::test]
async fn a_refusal_and_a_reused_id_go_to_a_person() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let consumer = Consumer::start(command(server.url(), &journal)).await;
    let message = Message::numbered(1);
    server.script([StatusBefore(StatusCode::PAYMENT_REQUIRED)]);

    let refused = consumer.deliver(&message).await.unwrap();
    assert_eq!((refused.action, refused.outcome), (Action::DeadLetter, Outcome::NotApplied));
    assert!(refused.detail.unwrap().starts_with("402"));
    assert_eq!(deliver(&consumer, &message).await, PAID);
    let other = Message { amount: 1, ..message };
    assert_eq!(deliver(&consumer, &other).await, (Action::DeadLetter, Outcome::Unknown));

    assert_eq!(server.effects(), 1);
}

#[tokio::test]
async fn a_line_that_is_no_message_stops_no_other() {
    let (server, journal) = (TestServer::start().await, JournalFile::new());
    let input = journal.directory().join("input");
    let lines: [&[u8]; 4] = [
        b"\xff{",
        b"",
        br#"{"id":"","order":"a","amount":1}"#,
        br#"{"id":"b","order":"b","amount":1}"#,
    ];
    fs::write(&input, lines.join(&b"\r\n"[..])).unwrap();

    let output =
        output_of(command(server.url(), &journal).stdin(File::open(input).unwrap()), 0).await;

    let count = |action| output.matches(&format!(r#""action":"{action}""#)).count();
    assert_eq!((count("dead_letter"), count("ack"), server.effects()), (2, 1, 1), "{output}");
}
