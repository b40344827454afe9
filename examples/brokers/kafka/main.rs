//! Charges each order in a Kafka topic once, however often its message is delivered.

#[path = "../charge.rs"]
mod charge;

use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::{ClientConfig, Message};

use self::charge::{Handled, setting};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = charge::client().await?;
    let consumer: StreamConsumer = ClientConfig::new()
        .set("bootstrap.servers", setting("KAFKA_BROKERS")?)
        .set("group.id", "charges")
        .set("auto.offset.reset", "earliest")
        .set("session.timeout.ms", "10000")
        // An offset committed before its charge has ended would lose the order in a crash.
        .set("enable.auto.commit", "false")
        .create()?;
    consumer.subscribe(&["orders"])?;

    loop {
        let message = consumer.recv().await?;
        // A commit covers all earlier offsets too, so this message cannot be put aside for later.
        loop {
            match charge::handle(&client, message.payload().unwrap_or_default()).await {
                Handled::Done => break,
                Handled::Later => tokio::time::sleep(Duration::from_secs(5)).await,
                Handled::Stuck => {
                    let (partition, offset) = (message.partition(), message.offset());
                    break eprintln!("needs a person: partition {partition}, offset {offset}");
                }
            }
        }
        // A commit that fails only means another delivery.
        consumer.commit_message(&message, CommitMode::Async)?;
    }
}
