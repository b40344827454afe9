//! A shop that charges, mails, ships and refunds once each, wherever it is killed. This file starts
//! its parts, and stops them.

mod broker;
mod config;
mod flow;
mod orders;
mod providers;
mod step;
mod web;

use std::io::{IsTerminal, stdout};

use anyhow::{Context, Result};
use clap::Parser;
use onceward::{Admin, Client, Delivery, Outbox, PostgresJournal};
use sqlx::PgPool;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::providers::Providers;

/// What every part of the shop shares. Clones are cheap.
#[derive(Clone)]
struct Shop {
    db: PgPool,
    outbox: Outbox,
    providers: Providers,
}

#[tokio::main]
async fn main() -> Result<()> {
    let config = Config::parse();
    tracing_subscriber::fmt().with_ansi(stdout().is_terminal()).init();
    let metrics = web::record_metrics()?;
    let stop = stop_on_signal()?;

    let url = &config.database_url;
    let db = PgPool::connect(url).await.context("cannot reach the database")?;
    sqlx::raw_sql(include_str!("../schema.sql")).execute(&db).await?;
    let journal = PostgresJournal::connect(url).await?;
    let outbox = Outbox::postgres(url).await?;
    tokio::spawn(Admin::new(&journal).with_outbox(outbox.clone()).report_metrics("shop"));
    let shop = Shop { db, outbox, providers: Providers::new(&config, journal)? };

    // If one part fails, the others are dropped, which is as safe as a kill.
    let Providers { payments, mail, warehouse } = &shop.providers;
    tokio::try_join!(
        web::serve(&shop, config.listen, metrics, &stop),
        broker::take_orders(&shop, &config.amqp_url, &stop),
        work(&shop, payments, &config, &stop),
        work(&shop, mail, &config, &stop),
        work(&shop, warehouse, &config, &stop),
    )?;

    tokio::join!(payments.shutdown(), mail.shutdown(), warehouse.shutdown());
    shop.db.close().await;
    Ok(())
}

/// Sends what the outbox holds for one provider, and moves each order on when its request ends.
async fn work(
    shop: &Shop,
    provider: &Client,
    config: &Config,
    stop: &CancellationToken,
) -> Result<()> {
    let shop = shop.clone();
    let worker = provider
        .worker(shop.outbox.clone())
        .lease(config.lease.into())
        .schedule(config.waits.iter().map(|&wait| wait.into()))
        .on_outcome(async move |delivery: Delivery| Ok(flow::hear(&shop, &delivery).await?));
    Ok(worker.run_until(stop.cancelled()).await?)
}

/// A token that SIGTERM or Ctrl-C cancels. Each part then finishes what it has begun.
fn stop_on_signal() -> Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let stop = CancellationToken::new();
    let token = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        stop.cancel();
        tracing::info!("stopping");
    });
    Ok(token)
}
