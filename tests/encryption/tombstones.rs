//! What pruning leaves on disk, plain and sealed.

use std::time::Duration;

use onceward::{Client, Contract, ErrorKind, Outcome, RequestBuilder, StatusCode};
use serde_json::json;

use crate::site::{Site, charge};
use crate::support::clients;
use crate::support::keys::{K1, K2};
use crate::support::outbox::AppDatabase;

on_both_stores!(a_plain_one_is_small, a_sealed_one_stays_sealed_and_is_rekeyed);

/// With all that a tombstone may have to remember: a mode, an account, and a vendor's headers.
async fn client(site: &Site, keys: &[&str]) -> Client {
    let contract = Contract::stripe().route("POST /**", onceward::Class::Keyed).unwrap();
    let builder = clients::builder(site.server.url()).journal(site.journal(keys).await);
    builder.contract(contract).bearer_auth("sk_live_1").account("acct_1").build().unwrap()
}

fn large(client: &Client) -> RequestBuilder {
    let request = charge(client, "charge/order-8812").header("Stripe-Account", "acct_2");
    request.header("X-Auth-Token", "secret").body("x".repeat(50_000))
}

/// Leaves a tombstone of a large call that took several attempts, and gives what is stored for it.
async fn tombstone(site: &Site, keys: &[&str]) -> String {
    let client = client(site, keys).await;
    site.server.answer(StatusCode::CREATED, json!({ "receipt": "x".repeat(50_000) }));
    site.leave_open(large(&client)).await;
    assert!(large(&client).send().await.unwrap().is_success());
    assert_eq!(site.admin(keys).await.prune_older_than(Duration::ZERO).await.unwrap(), 1);
    assert_remembered(site, keys).await;
    stored(site).await
}

async fn stored(site: &Site) -> String {
    match &site.database {
        AppDatabase::Sqlite(file) => {
            let all =
                "SELECT (SELECT group_concat(hex(content)) FROM onceward_blocks WHERE NOT free)
                WHERE NOT EXISTS (SELECT 1 FROM onceward_large_payloads)";
            let journal = rusqlite::Connection::open(file.path()).unwrap();
            let content: String = journal.query_row(all, [], |row| row.get(0)).unwrap();
            String::from_utf8(hex::decode(content).unwrap()).unwrap()
        }
        #[cfg(feature = "postgres")]
        AppDatabase::Postgres(schema) => {
            let all = "SELECT concat(record, key, encode(payload, 'hex')) FROM onceward_records";
            schema.sql.query_one(all, &[]).await.unwrap().get(0)
        }
    }
}

async fn assert_remembered(site: &Site, keys: &[&str]) {
    let client = client(site, keys).await;
    let error = large(&client).send().await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::AnswerNotStored, Outcome::Applied));
    let error = large(&client).body("another").send().await.unwrap_err();
    assert_eq!((error.kind(), site.counts()), (ErrorKind::Mismatch, (2, 1)));
}

async fn a_plain_one_is_small(site: Site) {
    let stored = tombstone(&site, &[]).await;

    assert!(stored.len() <= 512, "{} bytes: {stored}", stored.len());
}

async fn a_sealed_one_stays_sealed_and_is_rekeyed(site: Site) {
    let sealed = tombstone(&site, &[K1]).await;
    assert!(sealed.starts_with("sealed:k1:") && sealed.len() <= 768, "{} bytes", sealed.len());

    assert_eq!(site.admin(&[K2, K1]).await.rekey().await.unwrap(), 1);

    assert!(stored(&site).await.starts_with("sealed:k2:"));
    assert_remembered(&site, &[K2]).await;
}
