//! A connection to the app's file, on which we are a guest.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::SCHEMA;
use crate::db::{self, Format, Opening};
use crate::{BoxError, JournalError, JournalErrorKind};

/// How long a statement waits for the app's transaction.
const PATIENCE: Duration = Duration::from_secs(10);
/// "once" in ASCII, which marks a journal.
const JOURNAL_APPLICATION_ID: i32 = 0x6f6e_6365;
const MISSING: &str = "there is no outbox there";

pub(crate) const FORMAT: Format = Format {
    noun: "outbox",
    version_table: "onceward_outbox_format",
    data_tables: &["onceward_outbox", "onceward_outbox_requests"],
    former_tables: &[],
    schema: SCHEMA,
    schema_name: "Outbox::SQLITE_SCHEMA",
    migrations: &[],
};

pub(super) fn open(path: &Path, opening: &Opening) -> Result<Connection, BoxError> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    match opening {
        Opening::Create => flags |= OpenFlags::SQLITE_OPEN_CREATE,
        _ if !path.try_exists()? => return Err(MISSING.into()),
        _ => {}
    }
    let connection = Connection::open_with_flags(path, flags)?;
    // These hold for this connection alone.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.busy_timeout(PATIENCE)?;
    connection.pragma_update(None, "wal_autocheckpoint", 0)?;

    if number(&connection, "PRAGMA application_id")? == Some(JOURNAL_APPLICATION_ID) {
        return Err("it is a journal; an outbox goes in the app's own file".into());
    }
    db::sqlite::prepare::<BoxError>(&connection, &FORMAT, opening)?;
    Ok(connection)
}

fn number(connection: &Connection, sql: &str) -> rusqlite::Result<Option<i32>> {
    connection.query_row(sql, [], |row| row.get(0))
}

/// Runs a write whose loss to a power cut would only repeat a turn, and does not wait for the
/// disk. Without a write-ahead log that could damage the file, so there it waits.
pub(super) fn unsynced<T>(
    connection: &mut Connection,
    write: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    let mode: String = connection.pragma_query_value(None, "journal_mode", |row| row.get(0))?;
    if mode != "wal" {
        return write(connection);
    }
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    let written = write(connection);
    connection.pragma_update(None, "synchronous", "FULL")?;
    written
}

pub(super) fn failure(error: &rusqlite::Error) -> JournalError {
    use ErrorCode::*;
    let kind = match error.sqlite_error_code() {
        Some(
            DatabaseBusy
            | DatabaseLocked
            | DiskFull
            | SystemIoFailure
            | OutOfMemory
            | CannotOpen
            | FileLockingProtocolFailed
            | SchemaChanged,
        ) => JournalErrorKind::Unavailable,
        Some(DatabaseCorrupt | NotADatabase) => JournalErrorKind::Unreadable,
        // Such as a missing table, or a file that may not be written.
        _ => JournalErrorKind::NotConfigured,
    };
    JournalError::new(kind, format_args!("the outbox in SQLite: {error}"))
}
