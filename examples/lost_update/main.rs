//! Read, change, write, without losing another writer's change or making your own twice.
//!
//! A PUT is idempotent, but that does not order it against other writers: a plain one overwrites
//! whatever was written since the read. `if_match` makes the server refuse it with 412 instead.

mod store;

use anyhow::{Context, bail};
use onceward::header::ETAG;
use onceward::{Client, Outcome, StatusCode};
use serde::{Deserialize, Serialize};

use crate::store::Store;

const MAX_ROUNDS: usize = 5;

#[derive(Default, Serialize, Deserialize)]
struct Account {
    balance: i64,
    /// The ids of the deposits in the balance, by which a writer can recognise its own.
    deposits: Vec<String>,
}

impl Account {
    fn add(&mut self, id: &str, amount: i64) {
        self.balance += amount;
        self.deposits.push(id.to_owned());
    }
}

async fn deposit(client: &Client, id: &str, amount: i64) -> anyhow::Result<()> {
    for _ in 0..MAX_ROUNDS {
        let read = client.get("/account").send().await?.error_for_status()?;
        let etag = read.headers().get(ETAG).context("the account has no ETag")?;
        let mut account: Account = read.json()?;
        if account.deposits.iter().any(|deposit| deposit == id) {
            println!("  the deposit is in the account: the write had landed");
            return Ok(());
        }
        account.add(id, amount);

        match client.put("/account").if_match(etag).json(&account).send().await {
            Ok(response) if response.is_success() => {
                println!("  written on top of version {etag:?}");
                return Ok(());
            }
            // `Ok` is certain: this write did nothing. Make the change again on the newer value.
            Ok(response) if response.status() == StatusCode::PRECONDITION_FAILED => {
                println!("  412 without doubt: another writer came first; reading again");
            }
            Ok(response) => bail!("the deposit was refused with {}", response.status()),
            // After a lost reply, a 412 may be the retry tripping over its own first attempt.
            // Adding the amount again blindly could add it twice, so the next read decides.
            Err(error) if error.outcome() == Outcome::Unknown => {
                let heard = error.response().map_or("no reply".into(), |r| r.status().to_string());
                println!("  {heard} in doubt: the write may have landed; reading again");
            }
            Err(error) => return Err(error.into()),
        }
    }
    bail!("no certain answer in {MAX_ROUNDS} rounds; a later call with the same id is safe")
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let scenes = [
        ("Another writer deposits 5 between our read and our write:", Store::with_rival().await),
        ("\nOur write lands, but its reply is lost:", Store::losing_a_reply().await),
    ];
    for (title, store) in scenes {
        println!("{title}");
        let client = Client::builder(store.url()).configure_http(|http| http.no_proxy()).build()?;
        deposit(&client, "ours", 100).await?;
        let account: Account = client.get("/account").send().await?.error_for_status()?.json()?;
        println!("  balance {}, from {:?}", account.balance, account.deposits);
    }
    Ok(())
}
