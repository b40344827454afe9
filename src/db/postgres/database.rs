//! A handle on one set of tables.

use std::fmt;
use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_postgres::Row;

use super::address::Address;
use super::error::PostgresError;
use super::pool::Pool;
use super::transaction::{Begin, Commit, Parameters, Transaction};
use crate::db::{Format, Opening};
use crate::types::invalid::ConfigError;

/// How PgBouncer and RDS Proxy refuse a URL's `options`. Neither has an error code for it.
const OPTIONS_REFUSED: [&str; 2] =
    ["unsupported startup parameter", "support command-line options"];

/// Its futures may be polled on any runtime, or none. One that is dropped may still commit. The
/// connections and their thread end with the last handle that has their URL.
#[derive(Clone)]
pub(crate) struct Database(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    begin: Begin,
    place: String,
}

impl Database {
    /// Connects, and finds, creates or migrates the tables. Many processes may do so at once.
    pub(crate) async fn connect(
        url: &str,
        format: &Format,
        opening: &Opening,
    ) -> Result<Self, ConfigError> {
        let address = Address::parse(url)
            .map_err(|why| ConfigError::new(format!("bad PostgreSQL URL: {why}")))?;
        let mut opened = Self::open(&address, format, opening).await;
        if let Err(PostgresError::Connection(why)) = &opened
            && OPTIONS_REFUSED.iter().any(|refusal| why.contains(refusal))
            && let Some(address) = address.without_options()
        {
            opened = Self::open(&address, format, opening).await;
        }
        opened.map_err(|why| {
            let (noun, place) = (format.noun, address.to_string());
            ConfigError::new(format!("cannot open the {noun} {place:?}: {why}"))
        })
    }

    /// Hosts, ports and database, and no secret.
    pub(crate) fn place(&self) -> &str {
        &self.0.place
    }

    /// One statement that writes nothing.
    pub(crate) async fn read(
        &self,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        self.run_one(Commit::Nothing, sql, values).await
    }

    /// One statement, committed and synced by the time that its rows are returned.
    pub(crate) async fn write(
        &self,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        self.run_one(Commit::Synced, sql, values).await
    }

    /// Gives the rows of each statement, once all have committed together.
    pub(crate) async fn run(
        &self,
        transaction: Transaction<'_>,
    ) -> Result<Vec<Vec<Row>>, PostgresError> {
        // Boxed, so that the futures of all who might call it stay small.
        Box::pin(async { transaction.run(&self.0.begin, self.0.pool.lease().await?).await }).await
    }

    /// Runs `task` on the connections' thread, where it outlives the app's runtime. It must not
    /// block.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.0.pool.thread.spawn(task)
    }

    async fn open(
        address: &Address,
        format: &Format,
        opening: &Opening,
    ) -> Result<Self, PostgresError> {
        let pool = Pool::of(address).await?;
        let lease = pool.lease().await?;
        let search_path = address.options.search_path.as_deref();
        let begin = format.ensure(&lease.connection()?.client, search_path, opening).await?;
        lease.release();
        Ok(Self(Arc::new(Shared { pool, begin, place: address.to_string() })))
    }

    async fn run_one(
        &self,
        commit: Commit,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Vec<Row>, PostgresError> {
        let transaction = Transaction { commit, lock_timeout: None, statements: &[(sql, values)] };
        Ok(self.run(transaction).await?.pop().unwrap_or_default())
    }
}

/// Hosts, ports and database, and no secret.
impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.place.fmt(f)
    }
}
