//! The outbox in the app's SQLite file.

mod file;
mod statements;

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

pub(crate) use self::file::FORMAT;
use self::file::unsynced;
pub(crate) use self::statements::INSERT;
use super::{Amount, Backlog, Lane, Lease, PutBack, RowId, Stored, Table, TableFuture, Token};
use crate::db::Opening;
use crate::operation::RecordId;
use crate::types::runtime::{Moment, Runtime, Tokio};
use crate::{ConfigError, JournalError};

pub(crate) const SCHEMA: &str = include_str!("schema.sql");

pub(crate) struct SqliteTable(Arc<Mutex<Connection>>);

/// The table, and where it is.
pub(crate) async fn open(
    path: &Path,
    opening: Opening,
) -> Result<(SqliteTable, String), ConfigError> {
    let failed = |why| ConfigError::new(format!("cannot open the outbox {path:?}: {why}"));
    // So that SQLite takes no name for a database in memory, which the app could not share.
    let path = std::path::absolute(path).map_err(|error| failed(error.into()))?;
    let place = path.display().to_string();
    let opened = spawn_blocking(move || file::open(&path, &opening)).await;
    let connection = opened.unwrap_or_else(|error| Err(error.into())).map_err(failed)?;
    Ok((SqliteTable(Arc::new(Mutex::new(connection))), place))
}

impl SqliteTable {
    /// `work` is given a moment before any of its statements.
    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection, Moment) -> rusqlite::Result<T> + Send + 'static,
    ) -> TableFuture<'_, T> {
        Box::pin(async {
            let mut connection = Arc::clone(&self.0).lock_owned().await;
            let as_of = Tokio.now();
            let done = spawn_blocking(move || work(&mut connection, as_of)).await;
            done.map_err(JournalError::unavailable)?.map_err(|error| file::failure(&error))
        })
    }

    fn run_unsynced<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> TableFuture<'_, T> {
        self.run(|connection, _| unsynced(connection, write))
    }
}

impl Table for SqliteTable {
    fn insert(&self, text: String) -> TableFuture<'_, ()> {
        self.run(|connection, _| connection.prepare_cached(INSERT)?.execute([text]).map(drop))
    }

    fn lease(&self, lane: &Lane, amount: Amount, lease: Lease) -> TableFuture<'_, Vec<Stored>> {
        let lane = lane.clone();
        self.run(move |connection, as_of| {
            // Even an update of no rows would take the app's write lock.
            if !statements::any_due(connection, &lane)? {
                return Ok(Vec::new());
            }
            unsynced(connection, |it| statements::lease(it, &lane, amount, lease, as_of))
        })
    }

    fn lease_one(&self, row: RowId, lease: Lease) -> TableFuture<'_, bool> {
        self.run_unsynced(move |connection| statements::lease_one(connection, row, lease))
    }

    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()> {
        let rows = rows.to_vec();
        self.run_unsynced(move |connection| statements::renew(connection, &rows, lease))
    }

    fn acknowledge(&self, rows: &[RowId], token: Token) -> TableFuture<'_, ()> {
        let rows = rows.to_vec();
        self.run_unsynced(move |connection| statements::acknowledge(connection, &rows, token))
    }

    fn put_back(&self, rows: &[PutBack], token: Token) -> TableFuture<'_, ()> {
        let rows = rows.to_vec();
        self.run_unsynced(move |connection| statements::put_back(connection, &rows, token))
    }

    fn hurry(&self, name: &RecordId) -> TableFuture<'_, ()> {
        let name = name.clone();
        self.run(move |connection, _| statements::hurry(connection, &name))
    }

    #[cfg(feature = "encryption")]
    fn rewrite(&self, row: super::Rewrite) -> TableFuture<'_, bool> {
        self.run(move |connection, _| statements::rewrite(connection, &row))
    }

    fn first(&self, name: &RecordId) -> TableFuture<'_, Option<Stored>> {
        let name = name.clone();
        self.run(move |connection, as_of| statements::first(connection, &name, as_of))
    }

    fn list(&self, name: Option<&str>, after: RowId) -> TableFuture<'_, Vec<Stored>> {
        let name = name.map(String::from);
        self.run(move |connection, as_of| {
            statements::list(connection, name.as_deref(), after, as_of)
        })
    }

    fn backlog(&self) -> TableFuture<'_, Vec<Backlog>> {
        self.run(|connection, _| statements::backlog(connection))
    }
}
