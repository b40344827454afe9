//! On librdkafka's mock cluster, which speaks Kafka's protocol on loopback.

#[path = "../trial.rs"]
mod trial;

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::process::Command;

const TIMEOUT: Duration = Duration::from_secs(60);

#[tokio::test]
async fn consumer_killed_before_its_commit_charges_each_order_once() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("orders", 1, 1).unwrap();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", cluster.bootstrap_servers());

    let producer: FutureProducer = config.create().unwrap();
    for message in trial::messages() {
        let record = FutureRecord::<(), _>::to("orders").payload(&message);
        producer.send(record, TIMEOUT).await.unwrap();
    }
    let observer: BaseConsumer = config.set("group.id", "charges").create().unwrap();
    let is_done = async || {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition("orders", 0);
        let committed = observer.committed_offsets(partitions, TIMEOUT).unwrap();
        committed.elements()[0].offset() == Offset::Offset(trial::messages().count() as i64)
    };

    let mut consumer = Command::new(env!("CARGO_BIN_EXE_kafka-consumer"));
    trial::run(consumer.env("KAFKA_BROKERS", cluster.bootstrap_servers()), is_done).await;
}
