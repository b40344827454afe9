//! The journal for fleets: many hosts, one database.
//!
//! A read or a swap waits for the earlier ones on its row (`queue`), and then shares a transaction with the
//! work on other rows (`batch`).

mod access;
mod batch;
mod metadata;
mod queue;
mod scan;
mod table;
#[cfg(test)]
pub(super) mod tests;

use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio_postgres::error::SqlState;

use self::metadata::Metadata;
use self::queue::Queue;
use super::store::{Cursor, Filter, Page, Prune, Pruned, StoreFuture, Swap, Swapped, Tally};
use crate::crypto::Keys;
use crate::db::postgres::{Database, PostgresError};
use crate::db::{Format, Opening, private_sql};
use crate::journal::sealed::Sealed;
use crate::journal::{Journal, JournalId, SharedStore, Store};
use crate::operation::{JournalError, JournalErrorKind, RecordId, Snapshot};
use crate::types::invalid::ConfigError;

pub(crate) const FORMAT: Format = Format {
    noun: "journal",
    version_table: "onceward_format",
    data_tables: &["onceward_records", "onceward_journal", "onceward_facts"],
    former_tables: &["onceward_operations"],
    schema: PostgresJournal::SCHEMA,
    schema_name: "PostgresJournal::SCHEMA",
    migrations: &[concat!(include_str!("format_2.sql"), private_sql!())],
};

/// A journal in PostgreSQL 13 or later, which any number of hosts may share. Ages are measured
/// by the database's clock. Connect once in a process and clone it.
///
/// ```no_run
/// # async fn connect() -> Result<(), onceward::ConfigError> {
/// let url = "postgres://app:secret@db.internal/shop?sslmode=verify-full&sslrootcert=ca.pem";
/// let journal = onceward::PostgresJournal::connect(url).await?;
/// # Ok(())
/// # }
/// ```
///
/// # The URL
///
/// It is libpq's, as a URL or as `host=… user=…`. `PGUSER`, `PGPASSWORD`, `PGCHANNELBINDING` and the
/// `PGSSL…` variables give what it leaves out. `PGHOST`, `PGPORT` and `PGDATABASE` count only if it
/// names no host. No file in the home directory is read.
///
/// | Parameter | Meaning |
/// |---|---|
/// | `sslmode=disable` | No TLS. |
/// | `sslmode=prefer`, the default | TLS if the server has it. |
/// | `sslmode=require` | TLS. Like `prefer`, it checks the certificate only given `sslrootcert`. |
/// | `sslmode=verify-ca` | The certificate must come from `sslrootcert`. Without that file, as `verify-full`. |
/// | `sslmode=verify-full` | It must also name the host. |
/// | `sslrootcert` | A PEM file of the authorities to trust. By default, or as `system`, the system's. |
/// | `sslcert`, `sslkey` | PEM files of a client certificate and its key. |
/// | `pool_max_conns`, or `connection_limit` | The most connections that the process opens with this URL; 16 by default. |
/// | `search_path`, `schema`, or `options=-csearch_path%3D…` | The schema that holds the tables. |
///
/// These are also as in libpq: `host`, `hostaddr`, `port`, `user`, `password`, `dbname`,
/// `application_name`, `fallback_application_name`, `connect_timeout`, `tcp_user_timeout`, the
/// `keepalives` parameters, `channel_binding`, `sslnegotiation`, `sslsni`, `ssl=true`,
/// `load_balance_hosts`, and `target_session_attrs` (`primary` is taken for `read-write`).
/// TLS is not used where every host is a Unix socket.
///
/// The URLs of Prisma, pgx, JDBC, SQLAlchemy, Rails, Ecto and sqlx work too. What only tunes those
/// drivers or their sessions is ignored. `gssencmode=require` and any unknown parameter are errors.
///
/// # Connections
///
/// Calls that wait at the same moment share a transaction, and an outbox with the same URL shares
/// the connections. A thread of their own drives them, so any runtime may use the journal. Dropping
/// the last clone, clients included, blocks for up to two seconds while writes are under way.
///
/// It keeps no state in a session, so it works behind a pooler in transaction mode.
///
/// # Durability
///
/// A claim waits for the disk, and for any synchronous standby, whatever `synchronous_commit` says.
/// A failover to a standby that lags loses records, so replicate synchronously. What is
/// [erased](crate::Client::erase) stays in the server's files and log until it overwrites them.
#[derive(Clone)]
pub struct PostgresJournal {
    store: Arc<PostgresStore>,
}

impl PostgresJournal {
    /// The SQL that creates the tables, for a migration where the app's role has no DDL rights.
    pub const SCHEMA: &str = concat!(include_str!("schema.sql"), private_sql!());

    /// Connects, and creates the tables if there are none, or migrates those of an older release.
    /// Many processes may do so at once.
    ///
    /// # Errors
    ///
    /// If the URL is wrong, the database is out of reach, the tables cannot be created or migrated, or they
    /// are from a newer release. They are then left as they were. Also if a pooler has changed the
    /// `search_path`, and it is unclear whether a journal in another schema is meant.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::start(url.as_ref(), Opening::Create).await
    }

    /// Connects to a journal that must exist already. A job with the wrong database or schema
    /// then fails, where an empty journal would have it pay everyone again.
    ///
    /// # Errors
    ///
    /// As [`connect`](Self::connect), and if there is no journal there.
    pub async fn connect_existing(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::start(url.as_ref(), Opening::Existing).await
    }

    /// As [`connect_existing`](Self::connect_existing), but never migrates. It is for a program
    /// that only looks, since a migration stops every process of the older release.
    ///
    /// # Errors
    ///
    /// Also if the journal needs a migration.
    pub async fn connect_as_is(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Self::start(url.as_ref(), Opening::AsIs).await
    }

    /// Encrypts all that it writes from now on, and the rows that its clients queue. Records that
    /// are plain stay so until they change, or until [`rekey`](crate::Admin::rekey).
    ///
    /// # Errors
    ///
    /// If the journal has been cloned or is in use, since the other handle would not encrypt.
    #[cfg(feature = "encryption")]
    pub fn with_keys(mut self, keys: crate::KeyRing) -> Result<Self, ConfigError> {
        super::store::unshared(&mut self.store)?.queue.keys.0 = Some(keys);
        Ok(self)
    }

    pub(crate) async fn start(url: &str, opening: Opening) -> Result<Self, ConfigError> {
        let database = Database::connect(url, &FORMAT, &opening).await?;
        let metadata = metadata::read(&database).await.map_err(|why| {
            ConfigError::new(format!("cannot open the journal {database:?}: {why}"))
        })?;
        let store = PostgresStore { queue: Queue::new(&database), database, metadata };
        Ok(Self { store: Arc::new(store) })
    }
}

impl fmt::Debug for PostgresJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresJournal").field(&self.store.database).finish()
    }
}

impl Journal for PostgresJournal {}

impl Sealed for PostgresJournal {
    fn store(&self) -> SharedStore {
        SharedStore::new(self.store.clone())
    }
}

struct PostgresStore {
    queue: Queue,
    database: Database,
    metadata: Metadata,
}

impl PostgresStore {
    fn run<T, E: Into<JournalError>, F: Future<Output = Result<T, E>> + Send + 'static>(
        &self,
        work: impl FnOnce(Database) -> F,
    ) -> StoreFuture<T> {
        Box::pin(work(self.database.clone()).map(|done| done.map_err(Into::into)))
    }
}

impl Store for PostgresStore {
    fn id(&self) -> JournalId {
        self.metadata.id
    }

    fn facts(&self) -> StoreFuture<Vec<String>> {
        self.run(async |database| metadata::facts(&database).await)
    }

    fn add_fact(&self, fact: String) -> StoreFuture<()> {
        self.run(async move |database| metadata::add_fact(&database, &fact).await)
    }

    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        self.queue.read(id)
    }

    fn swap(&self, swap: Swap) -> StoreFuture<Swapped> {
        self.queue.swap(swap)
    }

    fn list(&self, filter: &Filter, after: Cursor) -> StoreFuture<Page> {
        let (keys, filter) = (self.keys(), filter.clone());
        self.run(async move |database| scan::list(&database, &keys, &filter, after).await)
    }

    fn tally(&self) -> StoreFuture<Tally> {
        self.run(async |database| scan::tally(&database).await)
    }

    fn prune(&self, prune: Prune, after: Cursor) -> StoreFuture<Pruned> {
        let keys = self.keys();
        self.run(async move |database| scan::prune(&database, &keys, prune, after).await)
    }

    fn keys(&self) -> Keys {
        self.queue.keys.clone()
    }

    fn was_found_sealed(&self) -> bool {
        self.metadata.sealed
    }

    #[cfg(feature = "encryption")]
    fn unmark_sealed(&self) -> StoreFuture<()> {
        self.run(async |database| database.write(metadata::UNMARK_SEALED, &[]).await.map(drop))
    }

    fn flush(&self) -> StoreFuture<()> {
        self.queue.flush()
    }
}

impl From<PostgresError> for JournalError {
    fn from(error: PostgresError) -> Self {
        let message = format!("PostgreSQL: {error}");
        if error.may_have_written() {
            Self::unacknowledged(message)
        } else if error.refusal() == Some(&SqlState::UNTRANSLATABLE_CHARACTER) {
            Self::new(JournalErrorKind::NotConfigured, message)
        } else {
            Self::unavailable(message)
        }
    }
}
