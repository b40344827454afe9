//! A queue's consumer that charges each message once, though messages arrive many times, out of
//! order, and even after the server has forgotten their keys. The code to copy is in `handler.rs`.
//!
//! Standard input and output stand in for the broker: a message on each line in, and a receipt on
//! each line out. Any number of consumers may share one journal.
//!
//! ```console
//! $ cargo run --example payment_server     # in another terminal
//! $ cargo run --example queue_consumer --features postgres < examples/queue_consumer/messages.jsonl
//! ```

mod handler;
mod payments;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use futures_util::{TryStreamExt, stream};
use onceward::{Client, Contract, Journal, PostgresJournal, RetryPolicy, SqliteJournal};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::handler::{Action, handle};
use crate::payments::Payments;

/// Charges each message on standard input once. A message is a line such as
/// {"id":"msg-1","order":"8812","amount":2000}.
#[derive(Parser)]
struct Arguments {
    /// The payment server
    #[arg(long, default_value = "http://127.0.0.1:8080")]
    url: String,
    /// How long that server remembers a key
    #[arg(long, default_value = "24h")]
    retention: humantime::Duration,
    /// A SQLite file for consumers on one host, or a postgres:// URL for those on many
    #[arg(long, value_name = "FILE|URL", default_value = "journal.db")]
    #[arg(env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    journal: String,
    /// The consumer's own database
    #[arg(long, value_name = "FILE", default_value = "consumer.db")]
    state: PathBuf,
    /// How many messages are handled at once
    #[arg(long, default_value = "32")]
    concurrency: NonZeroUsize,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { url, retention, journal, state, concurrency } = Arguments::parse();
    let client = Client::builder(url)
        .contract(Contract::ietf(*retention))
        .journal(open_journal(&journal).await?)
        // The broker delivers again, so one call need not try for long.
        .retry(RetryPolicy::default().max_attempts(3))
        // A name must outlast its message's last delivery, replays of dead letters included.
        .keep_settled(Duration::from_secs(90 * 24 * 60 * 60))
        .build()?;
    let payments =
        Payments::open(&state).with_context(|| format!("cannot open {}", state.display()))?;

    eprintln!("Waiting for messages");
    tokio::spawn(keep_recovering(client.clone()));
    consume(&client, &payments, concurrency).await
}

async fn open_journal(place: &str) -> anyhow::Result<Box<dyn Journal>> {
    Ok(if place.contains("://") {
        Box::new(PostgresJournal::connect(place).await?)
    } else {
        Box::new(SqliteJournal::open(place).await?)
    })
}

/// A charge in doubt can be sent again only while the server holds its key, and its message may
/// come back later than that. So it is settled now, and the message finds the stored answer.
async fn keep_recovering(client: Client) {
    loop {
        match client.recover().await {
            Ok(recovered) if recovered.needs_decision() > 0 => {
                eprintln!("{} charges need a person", recovered.needs_decision());
            }
            Ok(_) => {}
            Err(error) => eprintln!("Recovery failed: {error}"),
        }
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
}

async fn consume(client: &Client, payments: &Payments, limit: NonZeroUsize) -> anyhow::Result<()> {
    let lines = BufReader::new(tokio::io::stdin()).split(b'\n');
    let lines = stream::try_unfold(lines, async |mut lines| {
        anyhow::Ok(lines.next_segment().await?.map(|line| (line, lines)))
    });
    let answer = async |line: Vec<u8>| {
        let receipt = match serde_json::from_slice(&line) {
            Ok(message) => json!(handle(client, payments, message).await),
            Err(_) if line.trim_ascii().is_empty() => return Ok(()),
            Err(error) => json!({
                "action": Action::DeadLetter,
                "detail": format!("not a message: {error}"),
                "line": String::from_utf8_lossy(&line),
            }),
        };
        Ok(writeln!(io::stdout(), "{receipt}")?)
    };
    lines.try_for_each_concurrent(limit.get(), answer).await
}
