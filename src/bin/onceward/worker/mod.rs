//! `onceward worker`: the library's worker, set up by a file.

mod config;
mod look_up;
mod monitor;
mod pool;
mod signals;
mod source;
mod tls;
mod token;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use futures_util::future::join3;
use onceward::{Journal, Migration, Outbox};
use tracing::level_filters::LevelFilter;
use tracing::{info, warn};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use self::monitor::Monitor;
use self::pool::Pool;
use self::signals::Signals;
use crate::args::UsageError;
use crate::journal::{self, IfMissing};

/// Send the requests that an app queues with `onceward_queue`, until SIGTERM or Ctrl-C
#[derive(Debug, clap::Args)]
#[command(after_help = "`--help` shows every setting of the file.")]
#[command(after_long_help = include_str!("reference.toml"))]
pub struct Work {
    /// The app's SQLite file or postgres:// URL. The outbox's tables are made if it has none
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_OUTBOX", hide_env_values = true)]
    outbox: PathBuf,

    /// By default the same database, or on SQLite the app's file name with `.onceward` added
    #[arg(long, value_name = "FILE|URL", env = "ONCEWARD_JOURNAL", hide_env_values = true)]
    journal: Option<PathBuf>,

    /// The APIs and their credentials, in TOML
    #[arg(long, value_name = "FILE", env = "ONCEWARD_CONFIG")]
    config: PathBuf,

    /// Exit once nothing is due
    #[arg(long)]
    drain: bool,

    /// Serve /health and Prometheus's /metrics here, such as 127.0.0.1:9464
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,

    /// What to log on standard error: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
}

impl Work {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let senders = config::read(&self.config)?;
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(false);
        // Spans pass at any level, since they name the operation that a warning is about.
        let level = self.log;
        let ours = filter_fn(move |it| {
            it.target().starts_with("onceward") && (it.is_span() || *it.level() <= level)
        });
        tracing_subscriber::registry().with(lines.with_target(false)).with(ours).init();
        // Before any client is built, since that describes the metrics.
        let monitor = match self.listen {
            Some(address) => Some(Monitor::bind(address).await?),
            None => None,
        };

        let outbox = self.open_outbox().await?;
        let journal = self.open_journal().await?;
        let pool = Pool::new(senders, &journal, &outbox)?;
        if let Some(monitor) = monitor {
            monitor.serve(&outbox, &journal, pool.any_client());
        }
        for stray in outbox.backlog().await?.iter().filter(|it| !pool.serves(it.origin())) {
            let (origin, rows) = (stray.origin(), stray.rows());
            warn!(origin, rows, "no [[api]] has this origin; see `onceward outbox list`");
        }
        self.work(&pool).await?;
        if self.drain {
            let left: u64 = outbox.backlog().await?.iter().map(|origin| origin.rows()).sum();
            info!(rows_left = left, "drained");
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn open_outbox(&self) -> anyhow::Result<Outbox> {
        if Migration::of_outbox(&self.outbox).is_for_postgres() {
            return Ok(Outbox::postgres(self.outbox.to_string_lossy()).await?);
        }
        // A mistyped path would give an empty outbox, which the app never writes to.
        let why = "--outbox: there is no such file, and it is no URL that begins with postgres://";
        ensure!(self.outbox.is_file(), UsageError::new(why));
        Ok(Outbox::sqlite(&self.outbox).await?)
    }

    async fn open_journal(&self) -> anyhow::Result<Arc<dyn Journal>> {
        let place = self.journal.clone().map_or_else(|| journal::beside(&self.outbox), Ok)?;
        Ok(journal::open(&place, IfMissing::Create).await?.into())
    }

    async fn work(&self, pool: &Pool) -> anyhow::Result<()> {
        let mut signals = Signals::listen().context("cannot listen for signals")?;
        info!("started");
        let mut work =
            pin!(async { if self.drain { pool.drain().await } else { pool.run().await } });
        tokio::select! {
            ended = &mut work => return ended,
            () = signals.next() => {}
        }
        let stop = pool.stop();
        let say_so = async { info!("stopping; requests under way may finish") };
        tokio::select! {
            ((), (), ended) = join3(stop, say_so, work) => ended,
            () = signals.next() => bail!("stopped at once; the next worker finishes what was under way"),
        }
    }
}
