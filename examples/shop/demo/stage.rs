//! The shop with all that surrounds it, and what a scene can do to it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lapin::options::QueueDeclareOptions;
use lapin::{Channel, Connection, ConnectionProperties};
use onceward::{Client, Outbox, PostgresJournal, reqwest};
use serde_json::{Value, json};
use sqlx::PgPool;
use tokio::task::JoinHandle;

use crate::process::Process;
use crate::stand_ins::{Effect, StandIns};
use crate::{Args, commit};

pub struct Stage {
    pub shop: Process,
    pub providers: StandIns,
    pub db: PgPool,
    pub outbox: Outbox,
    http: reqwest::Client,
    broker: Channel,
    settings: HashMap<String, String>,
    log: PathBuf,
    /// Every effect that the scenes so far should have had.
    expected: Vec<(i64, Effect)>,
}

impl Stage {
    pub async fn new(args: &Args) -> Result<Self> {
        let providers = StandIns::default();
        let mut settings = providers.serve().await?;
        settings.insert("DATABASE_URL".to_owned(), args.database_url.clone());
        settings.insert("AMQP_URL".to_owned(), args.amqp_url.clone());
        std::fs::write(&args.log, "").context("cannot create the log")?;
        let shop = Process::start(&settings, &args.log).await?;

        let db = PgPool::connect(&args.database_url).await?;
        commit::install(&db).await?;
        let broker = Connection::connect(&args.amqp_url, ConnectionProperties::default()).await?;
        Ok(Self {
            shop,
            providers,
            db,
            outbox: Outbox::postgres_existing(&args.database_url).await?,
            http: reqwest::Client::builder().no_proxy().build()?,
            broker: broker.create_channel().await?,
            settings,
            log: args.log.clone(),
            expected: Vec::new(),
        })
    }

    pub async fn restart(&mut self) -> Result<()> {
        self.shop = Process::start(&self.settings, &self.log).await?;
        Ok(())
    }

    /// Places an order as a customer would, and gives its id.
    pub async fn place(&self, sku: &str, card: &str) -> Result<i64> {
        let order = json!({ "sku": sku, "email": "ada@example.com", "card": card });
        let request = self.http.post(format!("{}/orders", self.shop.url()));
        let request = request.header("content-type", "application/json").body(order.to_string());
        json_of(request).await?["id"].as_i64().context("the order has no id")
    }

    /// Starts a checkout. The task gives what the customer is told, if the shop lives to tell them.
    pub fn check_out(&self, order: i64) -> JoinHandle<Result<Value>> {
        let request = self.http.post(format!("{}/orders/{order}/checkout", self.shop.url()));
        tokio::spawn(async { Ok(json_of(request).await?["payment"].take()) })
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        let reply = self.http.get(format!("{}{path}", self.shop.url())).send().await?;
        Ok(reply.error_for_status()?.text().await?)
    }

    pub async fn publish(&self, message: &Value) -> Result<()> {
        let body = message.to_string();
        let (exchange, queue) = ("".into(), "orders".into());
        let (options, properties) = Default::default();
        self.broker
            .basic_publish(exchange, queue, options, body.as_bytes(), properties)
            .await?
            .await?;
        Ok(())
    }

    /// How many messages wait in a queue of RabbitMQ.
    pub async fn messages_in(&self, queue: &str) -> Result<u32> {
        let look = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(self.broker.queue_declare(queue.into(), look, Default::default()).await?.message_count())
    }

    /// Waits until an order meets an SQL condition, and gives its id.
    pub async fn order_with(&self, condition: &str) -> Result<i64> {
        let select = format!("SELECT id FROM orders WHERE {condition}");
        until(async || Ok(sqlx::query_scalar(&select).fetch_optional(&self.db).await?)).await
    }

    /// A client for the shop's payment provider, to queue with.
    pub async fn payments(&self) -> Result<Client> {
        let journal = PostgresJournal::connect(&self.settings["DATABASE_URL"]).await?;
        Ok(Client::builder(&self.settings["PAYMENTS_URL"]).journal(journal).build()?)
    }

    pub async fn admin(&self) -> Result<onceward::Admin> {
        let journal = PostgresJournal::connect(&self.settings["DATABASE_URL"]).await?;
        Ok(onceward::Admin::new(journal).with_outbox(self.outbox.clone()))
    }

    /// Waits until the outbox is empty. Then checks that the order is in `state`, and that the
    /// providers have had `effects` for it, and no other since the last check.
    pub async fn expect(&mut self, order: i64, state: &str, effects: &[Effect]) -> Result<()> {
        until(async || Ok(self.outbox.backlog().await?.is_empty().then_some(()))).await?;
        let found: Value = serde_json::from_str(&self.get(&format!("/orders/{order}")).await?)?;
        let mut had = self.providers.effects();
        let counts = [Effect::Charge, Effect::Receipt, Effect::Shipment, Effect::Refund]
            .map(|effect| had.iter().filter(|&&made| made == (order, effect)).count());
        let [charges, receipts, shipments, refunds] = counts;
        println!(
            "   order {order} is {}: charges {charges}, receipts {receipts}, shipments {shipments}, \
             refunds {refunds}",
            found["state"].as_str().unwrap_or_default()
        );

        self.expected.extend(effects.iter().map(|&effect| (order, effect)));
        self.expected.sort();
        had.sort();
        ensure!(had == self.expected, "the providers had {had:?}, not {:?}", self.expected);
        ensure!(found["state"] == state && found["on_hold"] == false, "not {state}: {found}");
        ensure!(found["receipt_sent"].as_bool() == (receipts > 0).then_some(true), "{found}");
        Ok(())
    }
}

async fn json_of(request: reqwest::RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?)
}

/// Asks again and again, until there is an answer.
pub async fn until<T>(mut ask: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    loop {
        if let Some(answer) = ask().await? {
            return Ok(answer);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
