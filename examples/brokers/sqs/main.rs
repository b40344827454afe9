//! Charges each order in an SQS queue once, however often its message is delivered.

#[path = "../charge.rs"]
mod charge;

use aws_config::BehaviorVersion;

use self::charge::{Handled, setting};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (client, queue) = (charge::client().await?, setting("QUEUE_URL")?);
    let sqs = aws_sdk_sqs::Client::new(&aws_config::load_defaults(BehaviorVersion::latest()).await);

    loop {
        let received = sqs.receive_message().queue_url(&queue).wait_time_seconds(20).send().await?;
        for message in received.messages() {
            match charge::handle(&client, message.body().unwrap_or_default().as_bytes()).await {
                Handled::Done => {
                    let delete = sqs.delete_message().queue_url(&queue);
                    delete.set_receipt_handle(message.receipt_handle.clone()).send().await?;
                }
                // It comes back after the visibility timeout, until the queue's redrive policy
                // moves it to a dead-letter queue.
                Handled::Later | Handled::Stuck => {}
            }
        }
    }
}
