//! A worker's settings, and its life from start to stop.
//!
//! The feed finds lanes and leases the rows that the scheduler picks. Each row gets a task, which
//! takes one step and tells the handler. The recorder writes what the tasks report, many rows at a
//! time, and renews the leases.

mod breakers;
mod delivery;
mod feed;
mod handler;
mod job;
mod places;
mod recorder;
mod run;
mod schedule;
mod scheduler;

use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

pub use self::delivery::Delivery;
pub(crate) use self::feed::Until;
pub(crate) use self::handler::Handler;
use self::run::RunningWorker;
use self::schedule::Schedule;
use crate::admin::rows::Stores;
use crate::engine::Engine;
use crate::operation::{JournalError, JournalErrorKind};
use crate::outbox::audience::{Audience, Sources, Takes};
use crate::outbox::table::Lease;
use crate::transport::{Http, Transport};
use crate::types::invalid::BoxError;
use crate::types::runtime::{FOREVER, Runtime, Tokio};

const MAX_CONCURRENCY: usize = 65_536;

/// Sends what an [`Outbox`](crate::Outbox) holds, and tells a handler how each request ended. Any number of
/// workers may run, in any number of processes, if all share one journal.
///
/// ```
/// # use onceward::{Client, Delivery, JournalError, Outbox};
/// # async fn work(client: Client, outbox: Outbox) -> Result<(), JournalError> {
/// client
///     .worker(outbox)
///     .on_outcome(async |delivery: Delivery| {
///         println!("{} was {}", delivery.name(), delivery.outcome());
///         Ok(())
///     })
///     .run_until(tokio::signal::ctrl_c())
///     .await
/// # }
/// ```
///
/// A row that an attempt does not end goes back to the table, and waits by the
/// [`schedule`](Self::schedule). Scopes share the worker fairly. While an origin, a scope or a route
/// keeps failing, its rows are held back, but for one probe at a time.
#[must_use = "nothing happens until `run_until` or `drain` is awaited"]
pub struct Worker {
    engine: Arc<Engine<Http, Tokio>>,
    /// Or why the client cannot have a worker.
    post: Result<Post, JournalError>,
    settings: Settings,
}

/// Where a worker works.
pub(crate) struct Post {
    pub(crate) stores: Stores,
    pub(crate) origin: Arc<str>,
    pub(crate) scope: Arc<str>,
}

pub(crate) struct Settings {
    pub(crate) handler: Option<Handler>,
    pub(crate) handler_timeout: Duration,
    pub(crate) concurrency: usize,
    pub(crate) lease: Duration,
    pub(crate) poll_every: Duration,
    pub(crate) schedule: Schedule,
    pub(crate) grace: Duration,
    pub(crate) all_scopes: bool,
    pub(crate) sources: Sources,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            handler: None,
            handler_timeout: Duration::from_secs(60),
            concurrency: 64,
            lease: Lease::DEFAULT_LENGTH,
            poll_every: Duration::from_secs(1),
            schedule: Schedule::default(),
            grace: Duration::from_secs(20),
            all_scopes: false,
            sources: Sources::Both,
        }
    }
}

impl Worker {
    pub(crate) fn new(engine: Arc<Engine<Http, Tokio>>, post: Result<Post, JournalError>) -> Self {
        Self { engine, post, settings: Settings::default() }
    }

    /// Sets the handler, which hears each row's outcome. After `Ok` a row that has ended is
    /// deleted. After an `Err`, a panic or the [timeout](Self::handler_timeout), it is told again
    /// later.
    ///
    /// A handler that runs the acknowledging statement with its [`receipt`](Delivery::receipt), in
    /// its own transaction, commits each outcome exactly once. Any other may hear one again after
    /// a crash.
    ///
    /// It hears `Unknown` when nothing more may be sent. The row then stays, and it hears again
    /// once a look-up or a person has settled it. The closure is cloned for each call.
    pub fn on_outcome<F>(
        mut self,
        handler: impl FnOnce(Delivery) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.settings.handler = Some(Handler::new(handler));
        self
    }

    /// In place of [`on_outcome`](Self::on_outcome): outcomes are only written to the table
    /// `onceward_outcomes`, and no other worker's handler hears those of this one's rows.
    pub fn without_handler(mut self) -> Self {
        self.settings.handler = Some(Handler::None);
        self
    }

    /// How long the handler may take before it is dropped; a minute by default.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handler_timeout = timeout.min(FOREVER);
        self
    }

    /// The most rows that are being sent or handled at once; 64 by default. An eighth of
    /// these places is kept from any one route of a scope, so that what hangs cannot take them all.
    /// As many rows again are leased ahead, and large ones only up to 32 MiB.
    pub fn concurrency(mut self, rows: usize) -> Self {
        self.settings.concurrency = rows.min(MAX_CONCURRENCY);
        self
    }

    /// How long other workers leave a killed worker's rows alone; 30 s by default. A running
    /// worker renews its leases, so a call may take longer.
    pub fn lease(mut self, length: Duration) -> Self {
        self.settings.lease = length.min(FOREVER);
        self
    }

    /// How often an idle worker looks for rows; every second by default. It also looks at once
    /// after [`push`](crate::Outbox::push) and [`wake`](crate::Outbox::wake), and after its handler has run.
    pub fn poll_every(mut self, interval: Duration) -> Self {
        self.settings.poll_every = interval.min(FOREVER);
        self
    }

    /// The waits between a row's attempts, of which the last repeats. By default they are 5 s, 15 s,
    /// 1, 3, 10 and 30 minutes, and an hour.
    ///
    /// Each varies by a fifth either way, and is at least the server's `Retry-After`, up to a day.
    /// It is cut short for a last try before the key expires, and when `valid_for` ends.
    pub fn schedule(mut self, waits: impl IntoIterator<Item = Duration>) -> Self {
        self.settings.schedule = waits.into_iter().collect();
        self
    }

    /// Takes the rows of every scope of the origin, and sends each in its own scope. The scopes
    /// take turns.
    pub fn all_scopes(mut self) -> Self {
        self.settings.all_scopes = true;
        self
    }

    /// Takes only the rows that were queued by `onceward_queue`, and leaves those from Rust.
    pub fn only_rows_from_sql(mut self) -> Self {
        self.settings.sources = Sources::Sql;
        self
    }

    /// Takes only the rows that were queued from Rust, and leaves those from `onceward_queue`.
    pub fn only_rows_from_rust(mut self) -> Self {
        self.settings.sources = Sources::Rust;
        self
    }

    /// How long a worker that is stopping waits for running calls and handlers; 20 s by default.
    /// Those that it then drops are taken up by the next worker.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.settings.grace = grace.min(FOREVER);
        self
    }

    /// Works until `shutdown` ends or [`Client::shutdown`](crate::Client::shutdown) begins. It then takes no new rows, lets
    /// those under way finish within the [`grace`](Self::grace), and gives back its leases.
    ///
    /// A database that is away or busy is waited for. Dropping the future is as safe as a kill.
    ///
    /// # Errors
    ///
    /// [`NotConfigured`](JournalErrorKind::NotConfigured) if:
    ///
    /// - it has neither [`on_outcome`](Self::on_outcome) nor
    ///   [`without_handler`](Self::without_handler), or a setting is zero or empty;
    /// - the client has no base URL, no journal on a disk, or another journal than the outbox's;
    /// - the outbox's tables are gone or closed to us, or its password or its file has changed.
    pub async fn run_until(self, shutdown: impl Future) -> Result<(), JournalError> {
        work(self.engine, self.post?, self.settings, Until::Stopped, shutdown).await
    }

    /// Works until nothing is due. Rows that wait, that a circuit breaker holds back, or that
    /// another worker has, stay.
    ///
    /// # Errors
    ///
    /// As [`run_until`](Self::run_until).
    pub async fn drain(self) -> Result<(), JournalError> {
        work(self.engine, self.post?, self.settings, Until::NothingIsDue, pending::<()>()).await
    }
}

/// A worker's whole life, on any runtime and table.
pub(crate) async fn work<T: Transport, R: Runtime>(
    engine: Arc<Engine<T, R>>,
    Post { stores, origin, scope }: Post,
    settings: Settings,
    until: Until,
    shutdown: impl Future,
) -> Result<(), JournalError> {
    settings.check()?;
    let producer = &engine.producer;
    let takes = Takes {
        origin,
        scope: (!settings.all_scopes).then_some(scope),
        sources: settings.sources,
        own: Audience::of(producer.base, producer.mode, producer.account.as_deref()),
        keys: stores.keys().ids(),
    };
    RunningWorker::new(engine, stores, takes, settings).work(until, shutdown).await
}

impl Settings {
    fn check(&self) -> Result<(), JournalError> {
        let why = match self {
            Self { handler: None, .. } => {
                " needs on_outcome, or without_handler if nobody is to hear"
            }
            Self { concurrency: 0, .. } => "'s concurrency must be at least 1",
            Self { lease: Duration::ZERO, .. } => "'s lease must not be zero",
            Self { poll_every: Duration::ZERO, .. } => "'s poll_every must not be zero",
            Self { handler_timeout: Duration::ZERO, .. } => "'s handler_timeout must not be zero",
            _ if self.schedule.is_empty() => "'s schedule must have at least one wait",
            _ => return Ok(()),
        };
        Err(JournalError::new(JournalErrorKind::NotConfigured, format_args!("a worker{why}")))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let post = self.post.as_ref().ok();
        f.debug_struct("Worker")
            .field("origin", &post.map(|it| &it.origin))
            .field("outbox", &post.map(|it| &it.stores.outbox))
            .field("concurrency", &self.settings.concurrency)
            .field("all_scopes", &self.settings.all_scopes)
            .finish_non_exhaustive()
    }
}
