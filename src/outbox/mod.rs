//! Queued requests, in a table of the app's own database.
//!
//! A row says only "this is to be sent". How it ends is for the journal to say: nothing here
//! concludes an outcome, and no promise rests on a lease.

pub(crate) mod audience;
mod backlog;
pub(crate) mod presence;
pub(crate) mod receipt;
mod route;
pub(crate) mod row;
pub(crate) mod table;
pub(crate) mod traceparent;
pub(crate) mod walk;

use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

pub use self::backlog::Backlog;
use self::table::{Binding, Table};
use crate::db::Opening;
use crate::operation::{JournalError, JournalErrorKind};
use crate::types::invalid::ConfigError;

/// The requests that an app has committed to sending, in a table of its own database.
///
/// The app inserts a [queued](crate::RequestBuilder::queue) request in the same transaction as
/// its own changes, with any driver. If that commits, a [`Worker`](crate::Worker) sends the request and tells
/// its handler the outcome. If it rolls back, nothing is sent.
///
/// ```
/// # use onceward::{BoxError, Client, Outbox};
/// # #[cfg(feature = "sqlite")]
/// fn check_out(client: &Client, shop: &mut rusqlite::Connection) -> Result<(), BoxError> {
///     let charge = client.post("/v1/charges").operation("charge/order-8812");
///     let row = charge.form(&[("amount", "2000")]).queue().encode()?;
///
///     let transaction = shop.transaction()?;
///     transaction.execute("UPDATE orders SET state = 'paying' WHERE id = 8812", [])?;
///     transaction.execute(Outbox::SQLITE_INSERT, [&row])?;
///     Ok(transaction.commit()?)
/// }
/// ```
///
/// Open it once in a process and clone it.
#[derive(Clone)]
pub struct Outbox {
    pub(crate) table: Arc<dyn Table>,
    pub(crate) place: Arc<str>,
    pub(crate) wakes: watch::Sender<()>,
}

#[cfg(feature = "postgres")]
impl Outbox {
    pub(crate) const POSTGRES_FORMAT: crate::db::Format = table::postgres::FORMAT;

    pub(crate) async fn open_postgres(url: &str, opening: Opening) -> Result<Self, ConfigError> {
        table::postgres::connect(url, opening).await.map(Self::new)
    }

    /// Queues a row. Its one parameter is the text from [`Queued::encode`](crate::Queued::encode).
    pub const POSTGRES_INSERT: &str = table::postgres::INSERT;

    /// Makes a handler's transaction the only one that commits this outcome: it fails if the
    /// outcome has been heard already. Its one parameter is the [receipt](crate::Delivery::receipt).
    pub const POSTGRES_ACKNOWLEDGE: &str = table::postgres::ACKNOWLEDGE;

    /// The SQL that creates the tables, for a migration.
    pub const POSTGRES_SCHEMA: &str = table::postgres::SCHEMA;

    /// Connects to the app's PostgreSQL database, and creates the tables if there are none. Many
    /// processes may do so at once. The URL is as for [`PostgresJournal`](crate::PostgresJournal).
    ///
    /// # Errors
    ///
    /// If the URL is wrong, the database is out of reach, the tables cannot be created, or they
    /// are from a newer release. They are then left as they were.
    pub async fn postgres(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::open_postgres(url.as_ref(), Opening::Create).await
    }

    /// Connects to an outbox that must exist already. A worker with the wrong database or schema
    /// then fails, where it would have watched an empty table.
    ///
    /// # Errors
    ///
    /// As [`postgres`](Self::postgres), and if there is no outbox there.
    pub async fn postgres_existing(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::open_postgres(url.as_ref(), Opening::Existing).await
    }

    /// As [`postgres_existing`](Self::postgres_existing), for a tool that only looks: an outbox of
    /// an older format is refused, and not migrated.
    ///
    /// # Errors
    ///
    /// As `postgres_existing`, and for an older format.
    pub async fn postgres_as_is(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::open_postgres(url.as_ref(), Opening::AsIs).await
    }
}

#[cfg(feature = "sqlite")]
impl Outbox {
    pub(crate) const SQLITE_FORMAT: crate::db::Format = table::sqlite::FORMAT;

    pub(crate) async fn open_sqlite(
        path: &std::path::Path,
        opening: Opening,
    ) -> Result<Self, ConfigError> {
        table::sqlite::open(path, opening).await.map(Self::new)
    }

    /// Queues a row. Its one parameter is the text from [`Queued::encode`](crate::Queued::encode).
    pub const SQLITE_INSERT: &str = table::sqlite::INSERT;

    /// Makes a handler's transaction the only one that commits this outcome: it fails if the
    /// outcome has been heard already. Its one parameter is the [receipt](crate::Delivery::receipt).
    pub const SQLITE_ACKNOWLEDGE: &str = table::sqlite::ACKNOWLEDGE;

    /// The SQL that creates the tables, for a migration.
    pub const SQLITE_SCHEMA: &str = table::sqlite::SCHEMA;

    /// Opens the app's SQLite file, and creates the tables if there are none. The journal is
    /// another file.
    ///
    /// The file stays the app's: this never changes its settings or its `user_version`.
    /// A worker is a second writer, so give the app's connections a busy timeout,
    /// and start their writing transactions with `BEGIN IMMEDIATE`.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, is a journal or no database, or has tables from a newer
    /// release. It is then left as it was.
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, ConfigError> {
        Self::open_sqlite(path.as_ref(), Opening::Create).await
    }

    /// Opens an outbox that must exist already. A worker that starts in the wrong directory then
    /// fails, where it would have watched an empty table.
    ///
    /// # Errors
    ///
    /// As [`sqlite`](Self::sqlite), and if there is no outbox at `path`.
    pub async fn sqlite_existing(path: impl AsRef<std::path::Path>) -> Result<Self, ConfigError> {
        Self::open_sqlite(path.as_ref(), Opening::Existing).await
    }

    /// As [`sqlite_existing`](Self::sqlite_existing), for a tool that only looks: an outbox of an
    /// older format is refused, and not migrated.
    ///
    /// # Errors
    ///
    /// As `sqlite_existing`, and for an older format.
    pub async fn sqlite_as_is(path: impl AsRef<std::path::Path>) -> Result<Self, ConfigError> {
        Self::open_sqlite(path.as_ref(), Opening::AsIs).await
    }
}

impl Outbox {
    pub(crate) fn new((table, place): (impl Table + 'static, String)) -> Self {
        Self { table: Arc::new(table), place: place.into(), wakes: watch::Sender::default() }
    }

    /// Queues a row where there is no transaction to join, and [wakes](Self::wake) the workers.
    ///
    /// # Errors
    ///
    /// [`Unreadable`](JournalErrorKind::Unreadable) if `row` is not from [`Queued::encode`](crate::Queued::encode).
    /// After a failure of the database the row may be queued all the same. Push it again: two
    /// rows under one name have one effect.
    pub async fn push(&self, row: impl AsRef<str>) -> Result<(), JournalError> {
        let text = row.as_ref();
        row::check(text.as_bytes()).map_err(|why| {
            JournalError::new(JournalErrorKind::Unreadable, format_args!("nothing queued: {why}"))
        })?;
        self.table.insert(text.to_owned()).await?;
        self.wake();
        Ok(())
    }

    /// Has the workers on this outbox and its clones look for rows now, and not at their next
    /// poll. Call it after a commit.
    pub fn wake(&self) {
        self.wakes.send_replace(());
    }

    /// How much is queued for each origin, for a dashboard. It is one statement, which counts rows
    /// and reads no request.
    pub async fn backlog(&self) -> Result<Vec<Backlog>, JournalError> {
        self.table.backlog(false).await
    }

    /// As [`backlog`](Self::backlog), for each scope of each origin.
    pub async fn backlog_by_scope(&self) -> Result<Vec<Backlog>, JournalError> {
        self.table.backlog(true).await
    }
}

impl Binding {
    /// `bound` is the journal that the outbox has for the origin.
    pub(crate) fn check(&self, bound: &str) -> Result<(), JournalError> {
        let Self { origin, journal, .. } = self;
        if bound == journal {
            return Ok(());
        }
        let why = format!(
            "the outbox's rows for {origin} are recorded in the journal {bound}, and this is the \
             journal {journal}, which would send them again. Use the workers' journal. Only if \
             that is lost, run `onceward outbox rebind`"
        );
        Err(JournalError::new(JournalErrorKind::NotConfigured, why))
    }
}

impl fmt::Debug for Outbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outbox").field(&self.place).finish()
    }
}
