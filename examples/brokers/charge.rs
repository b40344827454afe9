//! What both consumers do with a message. This is the part to copy.

use std::env;

use anyhow::Context;
use onceward::ErrorKind::{Expired, InvalidRequest, KeyMismatch, Mismatch, SentElsewhere};
use onceward::{Client, Contract, Outcome, PostgresJournal};
use serde::Deserialize;

#[derive(Deserialize)]
struct Message {
    order: u64,
    amount: u64,
    source: String,
}

pub enum Handled {
    /// Charged or declined. The broker may forget the message.
    Done,
    /// Deliver it again. That is safe even if it was charged: the same key is sent.
    Later,
    /// No delivery will help, so a person must look.
    Stuck,
}

/// Every consumer uses the same journal, since any of them may get a message next.
pub async fn client() -> anyhow::Result<Client> {
    Ok(Client::builder(setting("GATEWAY_URL")?)
        .contract(Contract::stripe())
        .journal(PostgresJournal::connect(setting("DATABASE_URL")?).await?)
        .bearer_auth(setting("GATEWAY_TOKEN")?)
        .account("shop")
        .build()?)
}

pub fn setting(variable: &str) -> anyhow::Result<String> {
    env::var(variable).with_context(|| format!("set {variable}"))
}

pub async fn handle(client: &Client, payload: &[u8]) -> Handled {
    let Ok(Message { order, amount, source }) = serde_json::from_slice(payload) else {
        return Handled::Stuck;
    };
    // Named by the order, and not by the broker's id or offset: a producer's retry gets new ones.
    let charge = client.post("/v1/charges").operation(format!("charge/order-{order}"));
    let form = [("amount", amount.to_string()), ("currency", "usd".into()), ("source", source)];

    let error = match charge.form(&form).send().await {
        Ok(response) => {
            println!("order {order}: {}", response.status());
            // A bad token or a throttled moment is no verdict on the order.
            let may_pass = matches!(response.status().as_u16(), 401 | 403 | 429);
            return if may_pass { Handled::Later } else { Handled::Done };
        }
        Err(error) => error,
    };
    println!("order {order}: {error}");
    match (error.outcome(), error.kind()) {
        (Outcome::Applied, _) => Handled::Done,
        (_, Expired | InvalidRequest | Mismatch | KeyMismatch | SentElsewhere) => Handled::Stuck,
        (Outcome::NotApplied | Outcome::Unknown, _) => Handled::Later,
    }
}
