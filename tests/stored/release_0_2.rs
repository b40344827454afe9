//! The stores in `fixtures/0.2`, which release 0.2 wrote: a journal and its outbox, plain and
//! sealed, on both databases. All is dated ten years back.
//!
//! Each operation is `POST /charges` with the body of [`post`], unless its name says otherwise:
//!
//! | A name with | Was sent |
//! |---|---|
//! | `vendor-token` | with `X-Auth-Token: vendor-secret-1` |
//! | `api-key` | with `?api_key=query-secret-1` |
//! | `tenant` | with `X-Tenant-Id: a` |
//! | `base-path` | to `charges`, by a client of `http://shop.invalid/billing/` |
//!
//! Records with no row: `open`, `applied`, each also with those four endings; `open-long-quiet`,
//! `paused`, `backing-off`, `rejected`, `stuck-{refused,key-mismatch,stored-failure}` and
//! `closed-{refused,rejected,cancelled,expired}`.
//!
//! | Row | State | Its record |
//! |---|---|---|
//! | `row-queued`, `row-{vendor-token,api-key,tenant,base-path}` | queued | none |
//! | `row-scoped` | queued, in the scope `tenant-7` | none |
//! | `row-delayed` | queued, with a delay of 45 years | none |
//! | `row-too-old`, `row-too-old-stuck` | queued; stuck. Both under a `keep_settled` of 30 days | none |
//! | `row-unreadable` | cut short | none |
//! | `row-cancelled` | queued | closed |
//! | `row-waiting` | waiting, after a 429 | none |
//! | `row-in-doubt`, `row-in-doubt-{vendor-token,tenant}` | waiting, after a lost reply | open |
//! | `row-paused` | the same | paused |
//! | `row-stuck` | stuck: `POST /emails`, which takes no key | open |
//! | `row-unheard` | its handler failed | applied |
//! | `row-killed` | leased by a worker that was killed in mid-attempt, in the scope `killed` | open |

#![allow(dead_code, reason = "which parts are used depends on the features")]

use std::time::Duration;

use onceward::testing::TestServer;
use onceward::{Client, ClientBuilder, Contract, KeyRule, ReplyRule, RequestBuilder, Verdict};
use serde_json::json;

use crate::support::clients::{builder, fast, isolated};
use crate::support::outbox::AppDatabase;

/// Never reached: requests go to a test server, as their proxy.
pub const SHOP: &str = "http://shop.invalid";
pub const BILLING: &str = "http://shop.invalid/billing/";
pub const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub async fn databases(kind: &str) -> Vec<AppDatabase> {
    crate::databases_of("0.2", kind).await
}

/// The client that wrote them, but for its journal.
pub fn client(base: &str, server: &TestServer) -> ClientBuilder {
    let proxy = reqwest::Proxy::http(server.url()).unwrap();
    let key = || KeyRule::header("Idempotency-Key").retention(90 * YEAR);
    let contract = Contract::http()
        .keyed_route("POST /charges", key())
        .and_then(|it| it.keyed_route("POST /billing/charges", key()))
        .and_then(|it| it.reply(ReplyRule::new(Verdict::Rejected).status(402)))
        .and_then(|it| it.reply(ReplyRule::new(Verdict::KeyMismatch).status(422)))
        .and_then(|it| it.replay_header("Idempotent-Replayed"));
    builder(base)
        .configure_http(|http| isolated(http).proxy(proxy))
        .contract(contract.unwrap())
        .keep_settled(99 * YEAR)
        .bearer_auth("sk_test_1")
        .retry(fast().max_attempts(1))
}

pub fn post(client: &Client, path: &str, name: &str) -> RequestBuilder {
    client.post(path).operation(name).json(&json!({ "amount": 2000, "for": name }))
}
