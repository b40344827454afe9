//! Charges an order once, whatever the network does. This is the part to copy.

use std::path::Path;

use onceward::{
    Attempt, Client, ClientBuilder, ConfigError, Contract, Error, Outcome, Response, SqliteJournal,
};
use serde::{Deserialize, Serialize};

/// The form for `POST /v1/charges`.
#[derive(Serialize)]
pub struct NewCharge {
    pub amount: u64,
    pub currency: String,
    pub source: String,
}

#[derive(Deserialize)]
pub struct Charge {
    pub id: String,
    pub status: String,
}

/// Every way in which a payment can end.
pub enum Payment {
    /// The charge exists. Its `status` says whether it is paid.
    Charged { charge: Charge, replayed: bool },
    /// The charge exists, but its receipt was lost. Look it up.
    ChargedWithoutReceipt(Error),
    /// The gateway said no. The same order may be tried with another card.
    Refused(Response),
    /// No charge was made. Try again later.
    NotCharged(Error),
    /// The charge may exist. Hold the order: the same call, later, cannot charge twice.
    InDoubt(Error),
}

/// Stripe's contract makes every POST keyed, and the journal keeps each key across restarts.
pub async fn client(url: &str, token: &str, journal: &Path) -> Result<ClientBuilder, ConfigError> {
    Ok(Client::builder(url)
        .contract(Contract::stripe())
        .journal(SqliteJournal::open(journal).await?)
        .bearer_auth(token)
        // So that a rotated secret may finish what the old one began.
        .account("shop")
        .on_attempt(print_attempt))
}

pub async fn pay(client: &Client, order: &str, charge: &NewCharge) -> Payment {
    // The name is how a restarted process, or a second worker, finds the same key again.
    let request = client.post("/v1/charges").operation(format!("charge/{order}")).form(charge);

    match request.send().await {
        Ok(response) if response.is_success() => match response.json() {
            Ok(charge) => Payment::Charged { charge, replayed: response.replayed() },
            Err(error) => Payment::ChargedWithoutReceipt(error),
        },
        Ok(response) => Payment::Refused(response),
        Err(error) => match error.outcome() {
            Outcome::Applied => Payment::ChargedWithoutReceipt(error),
            Outcome::NotApplied => Payment::NotCharged(error),
            Outcome::Unknown => Payment::InDoubt(error),
        },
    }
}

fn print_attempt(attempt: &Attempt) {
    let key = attempt.key().unwrap_or("none");
    match attempt.wait() {
        Some(wait) => println!("  {attempt}, key {key}, waiting {} ms", wait.as_millis()),
        None => println!("  {attempt}, key {key}"),
    }
}
