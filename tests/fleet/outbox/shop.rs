//! The app: its tables, and its producers and workers, each of which is a process.

use std::time::{Duration, UNIX_EPOCH};

use deadpool_postgres::{Manager, Pool};
use futures_util::future::join_all;
use onceward::{
    BoxError, Client, ClientBuilder, Contract, Credentials, Delivery, Finding, Operation, Outbox,
    Outcome, PostgresJournal, Response, http,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;
use tokio_postgres::NoTls;

use super::provider::{Api, Charge, LONGEST_DELAY, SENT_AT, WORKER};
use crate::support::child::{job, report};
use crate::support::clients::{self, fast, plain_reqwest};

pub const PRODUCER_ENTRY: &str = "outbox::shop::produce_as_child";
pub const WORKER_ENTRY: &str = "outbox::shop::work_as_child";

pub const TABLES: &str = "
    CREATE TABLE orders (id bigint PRIMARY KEY, amount bigint, state text, charge bigint);
    CREATE TABLE heard (id bigint, state text, status integer, charge bigint);
    CREATE TABLE wallets AS SELECT id::bigint, 0::bigint AS balance FROM generate_series(0, 9) AS id;
    CREATE TABLE subscriptions (id bigint PRIMARY KEY, version bigint)";

/// The handler, which has no guard of its own. `heard` keeps all that it commits, for the audit.
const RECORD: &str = "
    WITH logged AS (INSERT INTO heard VALUES ($1, $2, $3, $4)),
    changed AS (UPDATE orders SET state = $2, charge = $4 WHERE id = $1 RETURNING amount)
    UPDATE wallets SET balance = balance + amount FROM changed WHERE id = $1 % 10 AND $2 = 'paid'";

/// Its lock on the row keeps the transactions of one subscription from overlapping.
const NEXT_VERSION: &str = "
    INSERT INTO subscriptions VALUES ($1, 1)
    ON CONFLICT (id) DO UPDATE SET version = subscriptions.version + 1 RETURNING version";

const QUIET_PERIOD: Duration = LONGEST_DELAY.saturating_add(Duration::from_millis(100));
/// Short, since a killed worker's call counts as running for this long. To run out is harmless.
const DEADLINE: Duration = Duration::from_secs(5);
const LEASE: Duration = Duration::from_secs(3);
const CONNECTIONS: usize = 4;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub api: Api,
    pub database: String,
    pub provider: String,
    /// Gives the number of the next order, and `null` after the last.
    pub desk: String,
    pub worker: usize,
}

/// Such an order's transaction queues its charge, and then thinks better of it.
pub fn rolls_back(order: i64) -> bool {
    order % 10 == 7
}

impl Job {
    async fn client(&self) -> ClientBuilder {
        let journal = patiently(async || PostgresJournal::connect_existing(&self.database).await);
        let client = clients::builder(&self.provider).journal(journal.await);
        let client = client
            .retry(fast().attempt_timeout(DEADLINE).deadline(DEADLINE))
            .quiet_period(QUIET_PERIOD);
        match self.api {
            Api::Keys => client.contract(Contract::stripe()),
            Api::Search => client.look_up(find_charge),
        }
    }

    fn pool(&self) -> Pool {
        let connections = Manager::new(self.database.parse().unwrap(), NoTls);
        Pool::builder(connections).max_size(CONNECTIONS).build().unwrap()
    }
}

/// Waits for a database that is restarting.
async fn patiently<T, E>(connect: impl AsyncFn() -> Result<T, E>) -> T {
    loop {
        match connect().await {
            Ok(connected) => return connected,
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

#[tokio::test]
#[ignore = "a child process of the outbox's trial"]
async fn produce_as_child() {
    let Some(job) = job::<Job>() else { return };
    let (client, pool) = (job.client().await.build().unwrap(), job.pool());
    let desk = plain_reqwest();
    let next_order = async || desk.post(&job.desk).send().await?.json::<Option<i64>>().await;
    let take_orders = async |_| {
        while let Some(order) = next_order().await.unwrap() {
            let mut database = patiently(async || pool.get().await).await;
            // After a crash the customer leaves, not knowing whether the order was placed.
            let _ = check_out(&client, &mut database, order).await;
        }
    };
    join_all((0..CONNECTIONS).map(take_orders)).await;
    report(&());
}

async fn check_out(
    client: &Client,
    database: &mut tokio_postgres::Client,
    order: i64,
) -> Result<(), tokio_postgres::Error> {
    let (amount, subscription) = (100 + order, order / 15);
    let client = client.scoped(format!("tenant-{}", subscription % 4));
    let charge = client.post("/v1/charges").operation(format!("charge/{order}"));
    let charge = charge.json(&json!({ "order": order.to_string(), "amount": amount }));
    let row = charge.queue().context(order.to_string()).encode().unwrap();

    let transaction = database.transaction().await?;
    transaction.execute("INSERT INTO orders VALUES ($1, $2, 'paying')", &[&order, &amount]).await?;
    transaction.execute(Outbox::POSTGRES_INSERT, &[&row]).await?;
    if order % 3 == 0 {
        let version: i64 = transaction.query_one(NEXT_VERSION, &[&subscription]).await?.get(0);
        let update = client.put("/v1/subscriptions/{id}").param("id", subscription).json(&version);
        let update =
            update.operation(format!("update/{order}")).queue().in_order(subscription.to_string());
        transaction.execute(Outbox::POSTGRES_INSERT, &[&update.encode().unwrap()]).await?;
    }
    if rolls_back(order) { transaction.rollback().await } else { transaction.commit().await }
}

#[tokio::test]
#[ignore = "a child process of the outbox's trial"]
async fn work_as_child() {
    let Some(job) = job::<Job>() else { return };
    let sign = move |_| async move {
        let now = UNIX_EPOCH.elapsed()?.as_millis().to_string();
        Ok(Credentials::new().header(SENT_AT, now))
    };
    let client = job.client().await.default_header(WORKER, job.worker).credentials(sign);
    let outbox = patiently(async || Outbox::postgres_existing(&job.database).await).await;
    let pool = job.pool();
    let worker = client.build().unwrap().worker(outbox).all_scopes().concurrency(16).lease(LEASE);
    worker
        .poll_every(Duration::from_millis(100))
        .schedule([100, 300, 1000].map(Duration::from_millis))
        .on_outcome(async move |delivery| record(&pool, delivery).await)
        .run_until(std::future::pending::<()>())
        .await
        .unwrap();
}

async fn record(pool: &Pool, delivery: Delivery) -> Result<(), BoxError> {
    let Some(order) = delivery.context() else { return Ok(()) };
    let order: i64 = order.parse()?;
    let state = match delivery.outcome() {
        Outcome::Applied => "paid",
        Outcome::NotApplied => "declined",
        Outcome::Unknown => "on hold",
    };
    let status = delivery.response().map(|response| i32::from(response.status().as_u16()));
    let charge = delivery.response().map(Response::json::<Charge>).and_then(Result::ok);
    let mut database = pool.get().await?;
    let transaction = database.transaction().await?;
    transaction.execute(Outbox::POSTGRES_ACKNOWLEDGE, &[&delivery.receipt()]).await?;
    transaction.execute(RECORD, &[&order, &state, &status, &charge.map(|it| it.id)]).await?;
    Ok(transaction.commit().await?)
}

async fn find_charge(client: Client, operation: Operation) -> Result<Option<Finding>, BoxError> {
    let Some(order) = operation.name().strip_prefix("charge/") else { return Ok(None) };
    let found = client.get("/v1/charges").query(&[("order", order)]).send().await?;
    let charges: Vec<Charge> = found.error_for_status()?.json()?;
    Ok(Some(match charges.first() {
        Some(it) => Finding::applied_with("found", http::Response::new(serde_json::to_vec(it)?)),
        None => Finding::not_applied("the order has no charge"),
    }))
}
