//! A connection to the app's file, on which we are a guest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::statements::{ADOPT, ADOPT_AS_UNREADABLE, HAS_ALL_TRIGGERS, HAS_BEEN_USED, ORPHANS};
use super::{Columns, escape, execute, query};
use crate::db::{self, Format, Opening};
use crate::operation::{JournalError, JournalErrorKind};
use crate::types::invalid::BoxError;

/// How long a statement waits for the app's transaction.
const PATIENCE: Duration = Duration::from_secs(10);
/// The same, for work that can as well be done later.
const LITTLE_PATIENCE: Duration = Duration::from_millis(100);
/// Twice SQLite's default, so that the app's own commits checkpoint first, if it makes any.
const CHECKPOINT_AT_PAGES: i32 = 2000;
/// "once" in ASCII, which marks a journal.
const JOURNAL_APPLICATION_ID: i32 = 0x6f6e_6365;

const TRIGGERS: &str = concat!(include_str!("triggers.sql"), include_str!("queue.sql"));

pub(crate) const SCHEMA: &str = concat!(
    include_str!("schema.sql"),
    include_str!("tables.sql"),
    include_str!("triggers.sql"),
    include_str!("queue.sql")
);

pub(crate) const FORMAT: Format = Format {
    noun: "outbox",
    version_table: "onceward_outbox_format",
    data_tables: &["onceward_outbox_jobs", "onceward_outbox_requests"],
    former_tables: &["onceward_outbox"],
    schema: SCHEMA,
    schema_name: "Outbox::SQLITE_SCHEMA",
    migrations: &[concat!(
        include_str!("format_2_start.sql"),
        include_str!("tables.sql"),
        include_str!("format_2.sql"),
        include_str!("triggers.sql"),
        include_str!("queue.sql")
    )],
};

pub(super) struct File {
    pub(super) connection: Connection,
    path: PathBuf,
    identity: Option<(u64, u64)>,
    /// That of the schema in which all our triggers were last seen.
    checked_schema: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Commit {
    Synced,
    /// For a write whose loss to a power cut would only repeat an attempt.
    Relaxed,
}

impl File {
    pub(super) fn open(path: PathBuf, opening: &Opening) -> Result<Self, BoxError> {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        match opening {
            Opening::Create => flags |= OpenFlags::SQLITE_OPEN_CREATE,
            _ if !path.try_exists()? => return Err("there is no outbox there".into()),
            _ => {}
        }
        let connection = Connection::open_with_flags(&path, flags)?;
        // These hold for this connection alone.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.busy_timeout(PATIENCE)?;
        connection.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_AT_PAGES)?;
        connection.pragma_update(None, "secure_delete", true)?;

        if number(&connection, "PRAGMA application_id")? == JOURNAL_APPLICATION_ID {
            return Err("it is a journal; an outbox goes in the app's own file".into());
        }
        db::sqlite::prepare::<BoxError>(&connection, &FORMAT, opening)?;
        let identity = identity(&path);
        let mut file = Self { connection, path, identity, checked_schema: None };
        if !matches!(opening, Opening::AsIs) {
            file.restore_triggers()?;
        }
        Ok(file)
    }

    /// An open connection would go on with a file that nobody else sees.
    pub(super) fn check_identity(&self) -> Result<(), JournalError> {
        if identity(&self.path) == self.identity {
            return Ok(());
        }
        let why = format!(
            "the outbox's file {:?} has been moved, deleted or replaced; open it again",
            self.path
        );
        Err(JournalError::new(JournalErrorKind::NotConfigured, why))
    }

    pub(super) fn restore_triggers(&mut self) -> rusqlite::Result<()> {
        let schema = Some(number(&self.connection, "PRAGMA schema_version")?);
        if schema != self.checked_schema && number(&self.connection, HAS_ALL_TRIGGERS)? == 0 {
            self.write(Commit::Synced, |it| {
                it.execute_batch(TRIGGERS)?;
                adopt_orphans(it)
            })?;
            tracing::warn!(
                "the outbox's triggers or indexes had been dropped, and were made again"
            );
        }
        self.checked_schema = schema;
        Ok(())
    }

    pub(super) fn is_unused(&mut self) -> rusqlite::Result<bool> {
        Ok(number(&self.connection, HAS_BEEN_USED)? == 0)
    }

    pub(super) fn write<T>(
        &mut self,
        commit: Commit,
        write: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        // Without a write-ahead log, not waiting for the disk could damage the file.
        let relaxed = commit == Commit::Relaxed
            && self
                .connection
                .pragma_query_value(None, "journal_mode", |row| row.get::<_, String>(0))?
                == "wal";
        self.connection.pragma_update(
            None,
            "synchronous",
            if relaxed { "NORMAL" } else { "FULL" },
        )?;
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let written = write(&transaction)?;
        transaction.commit().map(|()| written)
    }

    pub(super) fn unless_busy<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.connection.busy_timeout(LITTLE_PATIENCE)?;
        let done = work(self);
        self.connection.busy_timeout(PATIENCE)?;
        match done {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            done => done.map(Some),
        }
    }

    /// `secure_delete` has zeroed the pages, but the log still has them as they were.
    pub(super) fn scrub(&mut self) -> rusqlite::Result<()> {
        self.unless_busy(|file| number(&file.connection, "PRAGMA wal_checkpoint(TRUNCATE)"))
            .map(drop)
    }
}

fn adopt_orphans(connection: &Connection) -> rusqlite::Result<()> {
    for id in query(connection, ORPHANS, [], |row| row.number(0))? {
        match execute(connection, ADOPT, [id]) {
            // An error that has ended the transaction is not this row's alone.
            Err(error) if !may_pass(&error) && !connection.is_autocommit() => {
                let why =
                    format!("it was queued while a trigger was missing, which refuses it: {error}");
                execute(connection, ADOPT_AS_UNREADABLE, (id, escape(&why)))?
            }
            adopted => adopted?,
        };
    }
    Ok(())
}

fn number(connection: &Connection, sql: &str) -> rusqlite::Result<i32> {
    connection.prepare_cached(sql)?.query_row([], |row| row.get(0))
}

#[cfg(unix)]
fn identity(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// Elsewhere a file that is open cannot be replaced.
#[cfg(not(unix))]
fn identity(_: &Path) -> Option<(u64, u64)> {
    None
}

pub(super) fn may_pass(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        Some(
            DatabaseBusy
                | DatabaseLocked
                | DiskFull
                | SystemIoFailure
                | OutOfMemory
                | CannotOpen
                | FileLockingProtocolFailed
                | SchemaChanged
        )
    )
}

pub(super) fn failure(error: &rusqlite::Error) -> JournalError {
    let kind = match error.sqlite_error_code() {
        _ if may_pass(error) => JournalErrorKind::Unavailable,
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => JournalErrorKind::Unreadable,
        // Such as a missing table, or a file that may not be written.
        _ => JournalErrorKind::NotConfigured,
    };
    JournalError::new(kind, format_args!("the outbox in SQLite: {error}"))
}
