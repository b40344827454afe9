//! A payment whose reply is lost is charged once. The code to copy is in `checkout.rs`.
//!
//! With no arguments, this pays a local gateway that takes the charge and loses the reply. With
//! `--url`, it pays any Stripe-compatible server, and a second run for one order charges nothing:
//!
//! ```console
//! $ export PAYMENT_TOKEN=sk_test_...
//! $ cargo run --example payment -- --url https://api.stripe.com --order 8812 --amount 2000 \
//!     --source tok_visa --journal payments.db
//! ```

mod checkout;
mod gateway;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use onceward::Contract;

use crate::checkout::{NewCharge, Payment};
use crate::gateway::Gateway;

const NOT_CHARGED: u8 = 1;
/// As clap has it for bad arguments.
const NOT_SET_UP: u8 = 2;
const IN_DOUBT: u8 = 3;

/// Charges an order once. Without --url, shows it on a local gateway that loses a reply.
#[derive(Parser)]
#[command(after_help = "Exit status: 0 charged, 1 not charged, 2 not set up, 3 unknown.")]
struct Arguments {
    /// A Stripe-compatible server. Its secret key is read from PAYMENT_TOKEN
    #[arg(long, requires_all = ["order", "amount"])]
    url: Option<String>,
    /// The order to pay. However often it is run, one order gets one charge
    #[arg(long, requires = "url", value_parser = NonEmptyStringValueParser::new())]
    order: Option<String>,
    /// In the currency's smallest unit, such as cents
    #[arg(long, default_value_t = 2000)]
    amount: u64,
    /// The currency's three-letter code
    #[arg(long, default_value = "usd")]
    currency: String,
    /// The card's token
    #[arg(long, default_value = "tok_visa")]
    source: String,
    /// Where keys and answers are kept between runs
    #[arg(long, requires = "url", default_value = "payments.db")]
    journal: PathBuf,
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Arguments::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        NOT_SET_UP.into()
    })
}

async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { url, order, amount, currency, source, journal } = arguments;
    let charge = NewCharge { amount, currency, source };
    let Some((url, order)) = url.zip(order) else {
        demonstrate(&charge).await?;
        return Ok(ExitCode::SUCCESS);
    };
    let token = env::var("PAYMENT_TOKEN").ok().context("set PAYMENT_TOKEN to the secret key")?;
    let client = checkout::client(&url, &token, &journal).await?.build()?;
    Ok(report(checkout::pay(&client, &order, &charge).await))
}

async fn demonstrate(charge: &NewCharge) -> anyhow::Result<()> {
    let directory = tempfile::tempdir()?;
    let journal = directory.path().join("payments.db");
    let pay = async |gateway: &Gateway, journal: &Path, contract| {
        let client = checkout::client(gateway.url(), "sk_test_demo", journal).await?;
        let client = client.contract(contract).configure_http(|http| http.no_proxy()).build()?;
        report(checkout::pay(&client, "order-8812", charge).await);
        gateway.print_books();
        anyhow::Ok(())
    };

    println!(
        "The gateway takes a charge and loses the reply. The route is keyed, so a repeat is safe:"
    );
    let gateway = Gateway::start().await;
    pay(&gateway, &journal, Contract::stripe()).await?;

    println!(
        "\nThe journal is lost, as in a container without a volume, and the call is made again:"
    );
    let empty_journal = directory.path().join("empty.db");
    pay(&gateway, &empty_journal, Contract::stripe()).await?;

    println!("\nA lost reply on an undeclared route, where a repeat could charge twice:");
    pay(&Gateway::start().await, &journal, Contract::http()).await?;
    Ok(())
}

fn report(payment: Payment) -> ExitCode {
    let (code, text) = match payment {
        Payment::Charged { charge, replayed } => {
            let replay = if replayed { " (the first answer, replayed)" } else { "" };
            (0, format!("Charged: {:?} is {:?}{replay}", charge.id, charge.status))
        }
        Payment::ChargedWithoutReceipt(error) => (0, format!("Charged: {error}")),
        Payment::Refused(response) => {
            let body: serde_json::Value = response.json().unwrap_or_default();
            (NOT_CHARGED, format!("Refused: {}: {}", response.status(), body["error"]["message"]))
        }
        Payment::NotCharged(error) => (NOT_CHARGED, format!("Not charged: {error}")),
        Payment::InDoubt(error) => (IN_DOUBT, format!("Unknown: {error}")),
    };
    println!("  {text}");
    code.into()
}
