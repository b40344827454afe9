//! Connecting to a journal's file, and making a journal of an empty one.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, OpenFlags};

use super::error::SqliteError;
use super::files;
use super::lock::{PATIENCE, WriteLock};
use super::paths::Paths;
use super::tables::schema;

/// "once" in ASCII.
const APPLICATION_ID: i32 = 0x6f6e_6365;
const FORMAT_VERSION: i32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum IfMissing {
    Create,
    Refuse,
}

pub(super) fn find(path: &Path, if_missing: IfMissing) -> Result<Paths, SqliteError> {
    match if_missing {
        IfMissing::Create => create_if_absent(path)?,
        IfMissing::Refuse if !path.try_exists()? => return Err(SqliteError::Missing),
        IfMissing::Refuse => {}
    }
    let paths = Paths::resolve(path)?;
    if !paths.database.is_file() {
        return Err(SqliteError::Foreign);
    }
    files::refuse_hard_link(&paths.database, &fs::metadata(&paths.database)?)?;
    Ok(paths)
}

/// The connection has its log open. It waits for no lock, and does not sync its commits.
pub(super) fn connect(
    paths: &Paths,
    if_missing: IfMissing,
) -> Result<(Connection, WriteLock), SqliteError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(&paths.database, flags)?;
    connection.busy_timeout(PATIENCE)?;
    // Before anything is written or set, so that another's file stays as it is.
    let blank = is_blank(&connection, paths)?;
    if blank && if_missing == IfMissing::Refuse {
        return Err(SqliteError::Missing);
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16384",
    )?;
    connection.set_prepared_statement_cache_capacity(32);

    let mut lock = WriteLock::open(paths)?;
    let mode: String = connection.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
    if blank || mode != "wal" {
        let _held = lock.acquire()?;
        set_up(&connection, paths)?;
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL")?;
    // SQLite opens the log at the first read.
    connection.query_row("PRAGMA user_version", [], |_| Ok(()))?;
    connection.busy_timeout(Duration::ZERO)?;
    Ok((connection, lock))
}

fn set_up(connection: &Connection, paths: &Paths) -> Result<(), SqliteError> {
    // Another process may have done it while this one waited for the lock.
    if is_blank(connection, paths)? {
        let transaction = connection.unchecked_transaction()?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
        schema::create(&transaction)?;
        transaction.commit()?;
    }
    Ok(connection.pragma_update(None, "journal_mode", "WAL")?)
}

/// SQLite would create it readable by all, and gives its other files the same mode.
fn create_if_absent(path: &Path) -> io::Result<()> {
    // Closing any handle to a file drops the process's locks on it, so no thread may get as far
    // as SQLite while another still has the new file open.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Whether the file holds nothing yet. It is an error if it holds anything but our format.
fn is_blank(connection: &Connection, paths: &Paths) -> Result<bool, SqliteError> {
    let snapshot = connection.unchecked_transaction()?;
    let number = |sql| snapshot.query_row(sql, [], |row| row.get::<_, i32>(0));
    let tables = number("SELECT count(*) FROM sqlite_master")?;
    // SQLite takes a file of one byte for an empty one.
    let stray_byte = fs::metadata(&paths.database)?.len() == 1;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT_VERSION) => Ok(false),
        (APPLICATION_ID, found) if found > FORMAT_VERSION => {
            Err(SqliteError::Newer { found, known: FORMAT_VERSION })
        }
        (0, 0) if tables == 0 && !stray_byte => Ok(true),
        _ => Err(SqliteError::Foreign),
    }
}
