//! On moto, a stand-in for SQS, which `scripts/brokers` starts on loopback.

#[path = "../trial.rs"]
mod trial;

use aws_config::BehaviorVersion;
use aws_sdk_sqs::types::QueueAttributeName::{
    ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible, VisibilityTimeout,
};
use tokio::process::Command;

#[tokio::test]
async fn consumer_killed_before_its_delete_charges_each_order_once() {
    // Checked first, so that a plain `cargo test` cannot reach a real account.
    let endpoint = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    assert!(endpoint.starts_with("http://127.0.0.1:"), "scripts/brokers runs this test");
    let sqs = aws_sdk_sqs::Client::new(&aws_config::load_defaults(BehaviorVersion::latest()).await);
    let created = sqs.create_queue().queue_name("orders").attributes(VisibilityTimeout, "3");
    let queue = created.send().await.unwrap().queue_url.unwrap();

    for message in trial::messages() {
        sqs.send_message().queue_url(&queue).message_body(message).send().await.unwrap();
    }
    let is_done = async || {
        let counts = vec![ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible];
        let asked = sqs.get_queue_attributes().queue_url(&queue).set_attribute_names(Some(counts));
        asked.send().await.unwrap().attributes.unwrap().values().eq(["0", "0"])
    };

    let mut consumer = Command::new(env!("CARGO_BIN_EXE_sqs-consumer"));
    trial::run(consumer.env("QUEUE_URL", &queue), is_done).await;
}
