//! One delivery of one message. This is the part to copy.

use onceward::{Client, ErrorKind, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::payments::Payments;

#[derive(Deserialize)]
pub struct Message {
    /// Set by the producer, and the same in every delivery.
    id: String,
    order: String,
    amount: u64,
}

#[derive(Deserialize)]
struct Charge {
    id: String,
}

/// What the broker is to do with the message.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Ack,
    Redeliver,
    /// No delivery will help, so a person must look.
    DeadLetter,
}

#[derive(Serialize)]
pub struct Receipt {
    id: String,
    action: Action,
    outcome: Outcome,
    key: Option<String>,
    charge: Option<String>,
    detail: Option<String>,
}

pub async fn handle(client: &Client, payments: &Payments, message: Message) -> Receipt {
    let mut receipt = charge(client, &message).await;
    // The consumer may die between the charge and this write. So every delivery writes, even one
    // that only got the stored answer, and the message is acknowledged last.
    if receipt.outcome == Outcome::Applied
        && let Err(error) = payments.upsert(message.id, message.order, receipt.charge.clone()).await
    {
        receipt.action = Action::Redeliver;
        receipt.detail = Some(format!("cannot record the payment: {error}"));
    }
    receipt
}

async fn charge(client: &Client, Message { id, order, amount }: &Message) -> Receipt {
    let receipt = |action, outcome, key: Option<&str>, detail| {
        let key = key.map(str::to_owned);
        Receipt { id: id.clone(), action, outcome, key, charge: None, detail }
    };
    // The message's id is the name, so every delivery to every consumer is the same operation.
    let request = client.post("/charges").operation(id);

    match request.json(&json!({ "order": order, "amount": amount })).send().await {
        Ok(response) if response.is_success() => Receipt {
            charge: response.json::<Charge>().ok().map(|charge| charge.id),
            ..receipt(Action::Ack, Outcome::Applied, response.key(), None)
        },
        Ok(refusal) => {
            let why = format!("{}: {}", refusal.status(), refusal.text());
            receipt(Action::DeadLetter, Outcome::NotApplied, refusal.key(), Some(why))
        }
        Err(error) => {
            let action = match error.outcome() {
                Outcome::Applied => Action::Ack,
                _ if is_lasting(error.kind()) => Action::DeadLetter,
                // Safe even in doubt: the next delivery sends the same key.
                Outcome::NotApplied | Outcome::Unknown => Action::Redeliver,
            };
            receipt(action, error.outcome(), error.key(), Some(error.to_string()))
        }
    }
}

/// Whether every later delivery would end the same way.
fn is_lasting(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        Expired | InvalidRequest | Mismatch | NotRepeatable | RequestNotStored | SentElsewhere
    )
}
