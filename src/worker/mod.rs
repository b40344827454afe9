//! A worker's settings, and its life from start to stop.
//!
//! The feed leases rows and starts a task for each. That task takes the row's turn and tells the
//! handler. The recorder writes what the tasks report, many rows at a time, and renews the leases.

mod delivery;
mod feed;
mod handler;
mod holdings;
mod outage;
mod recorder;
mod run;
pub(crate) mod schedule;
mod turn;

use std::fmt;
use std::future::pending;
use std::time::Duration;

pub use self::delivery::Delivery;
use self::feed::Until;
use self::handler::Handler;
use self::run::Run;
use crate::outbox::Outbox;
use crate::outbox::table::Lease;
use crate::types::runtime::FOREVER;
use crate::worker::schedule::Schedule;
use crate::{BoxError, Client, JournalError, JournalErrorKind};

const MAX_CONCURRENCY: usize = 65_536;

impl Client {
    /// Sends the outbox's rows of this client's origin and scope. See [`Worker`].
    pub fn worker(&self, outbox: Outbox) -> Worker {
        Worker {
            client: self.clone(),
            outbox,
            handler: Handler::default(),
            concurrency: 64,
            lease: Lease::DEFAULT_LENGTH,
            poll_every: Duration::from_secs(1),
            schedule: Schedule::default(),
            grace: Duration::from_secs(20),
            all_scopes: false,
        }
    }
}

/// Sends what an [`Outbox`] holds, and tells a handler how each request ended. Any number of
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
/// A *turn* is one attempt at a row. A row that its turn does not end goes back to the table,
/// and waits by the [`schedule`](Self::schedule). While the origin keeps failing, the worker
/// sends one row at a time, with pauses that grow to 30 s, until one is answered.
#[must_use = "nothing happens until `run_until` or `drain` is awaited"]
pub struct Worker {
    client: Client,
    outbox: Outbox,
    handler: Handler,
    concurrency: usize,
    lease: Duration,
    poll_every: Duration,
    schedule: Schedule,
    grace: Duration,
    all_scopes: bool,
}

impl Worker {
    /// Sets the handler, which hears each row's outcome at least once, and so must be safe to
    /// repeat. `Ok` acknowledges it, and a row that has ended is then deleted. After an `Err`, a
    /// panic or the [timeout](Self::handler_timeout), it is told again later.
    ///
    /// It hears `Unknown` when nothing more may be sent. The row then stays, and it hears again
    /// once a look-up or a person has settled it.
    ///
    /// The closure is cloned for each call. Without one, outcomes are only logged.
    pub fn on_outcome<F>(
        mut self,
        handler: impl FnOnce(Delivery) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.handler.call = Box::new(move |delivery| Box::pin(handler.clone()(delivery)));
        self
    }

    /// How long the handler may take before it is dropped; a minute by default.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.handler.timeout = timeout.min(FOREVER);
        self
    }

    /// The most rows that are being sent or handled at once; 64 by default. As many again are
    /// leased ahead. A worker takes no more rows while it holds 16 MiB of them.
    pub fn concurrency(self, rows: usize) -> Self {
        Self { concurrency: rows.min(MAX_CONCURRENCY), ..self }
    }

    /// How long other workers leave a killed worker's rows alone; 30 s by default. A running
    /// worker renews its leases, so a call may take longer.
    pub fn lease(self, length: Duration) -> Self {
        Self { lease: length.min(FOREVER), ..self }
    }

    /// How often an idle worker looks for rows; every second by default. It also looks at once
    /// after [`push`](Outbox::push) and [`wake`](Outbox::wake), and after its handler has run.
    pub fn poll_every(self, interval: Duration) -> Self {
        Self { poll_every: interval.min(FOREVER), ..self }
    }

    /// The waits between a row's turns, of which the last repeats. By default they are 5 s, 15 s,
    /// 1, 3, 10 and 30 minutes, and an hour.
    ///
    /// Each varies by a fifth either way, and is at least the server's `Retry-After`. It is cut
    /// short for a last try before the key expires, and when `valid_for` ends.
    pub fn schedule(self, waits: impl IntoIterator<Item = Duration>) -> Self {
        Self { schedule: waits.into_iter().collect(), ..self }
    }

    /// Takes the rows of every scope of the origin, and sends each in its own scope. The client's
    /// credentials must suit them all: test and live may share an origin.
    pub fn all_scopes(self) -> Self {
        Self { all_scopes: true, ..self }
    }

    /// How long a worker that is stopping waits for running calls and handlers; 20 s by default.
    /// Those that it then drops are taken up by the next worker.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: grace.min(FOREVER), ..self }
    }

    /// Works until `shutdown` ends or [`Client::shutdown`] begins. It then takes no new rows, lets
    /// those under way finish within the [`grace`](Self::grace), and gives back its leases.
    ///
    /// A database that is away or busy is waited for. Dropping the future is as safe as a kill.
    ///
    /// # Errors
    ///
    /// [`NotConfigured`](JournalErrorKind::NotConfigured) if the client has no base URL or no
    /// journal on a disk, a setting is zero or empty, or the outbox's tables are gone or closed
    /// to us.
    pub async fn run_until(self, shutdown: impl Future) -> Result<(), JournalError> {
        self.check()?;
        Run::new(self)?.work(Until::Stopped, shutdown).await
    }

    /// Works until nothing is due. Rows that wait, or that another worker has, stay.
    ///
    /// # Errors
    ///
    /// As [`run_until`](Self::run_until).
    pub async fn drain(self) -> Result<(), JournalError> {
        self.check()?;
        Run::new(self)?.work(Until::NothingIsDue, pending::<()>()).await
    }

    fn check(&self) -> Result<(), JournalError> {
        let why = match self {
            Self { concurrency: 0, .. } => "concurrency must be at least 1",
            Self { lease: Duration::ZERO, .. } => "lease must not be zero",
            Self { poll_every: Duration::ZERO, .. } => "poll_every must not be zero",
            _ if self.handler.timeout.is_zero() => "handler_timeout must not be zero",
            _ if self.schedule.is_empty() => "schedule must have at least one wait",
            _ => return Ok(()),
        };
        Err(JournalError::new(JournalErrorKind::NotConfigured, format_args!("a worker's {why}")))
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("client", &self.client)
            .field("outbox", &self.outbox)
            .field("concurrency", &self.concurrency)
            .field("all_scopes", &self.all_scopes)
            .finish_non_exhaustive()
    }
}
