//! Connecting to a journal's file, and making a journal of an empty one or migrating an old one.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use rusqlite::{Connection, OpenFlags};

use super::error::SqliteError;
use super::files;
use super::lock::{LOCK_TIMEOUT, WriteLock};
use super::paths::Paths;
use crate::db::sqlite::{MIGRATION_WAIT, prepare_with};
use crate::db::{Format, FormatError, Opening, Plan};

/// "once" in ASCII.
const APPLICATION_ID: i32 = 0x6f6e_6365;

const TABLES: &str = "SELECT count(*), max(name = 'onceward_journal'), max(name = 'settled_index')
    FROM sqlite_master";
/// For a new journal, and one that was made from a dump of the schema alone.
const DRAW_ID: &str = "INSERT OR IGNORE INTO onceward_journal (one_row) VALUES (1)";

const FORMAT: Format = Format {
    noun: "journal",
    version_table: "pragma_user_version",
    data_tables: &["onceward_records", "onceward_blocks", "onceward_journal"],
    former_tables: &["pending"],
    schema: concat!(include_str!("format_2/tables.sql"), include_str!("format_2/indexes.sql")),
    schema_name: "SqliteJournal::open",
    migrations: &[concat!(
        include_str!("format_2/tables.sql"),
        include_str!("format_2/from_1.sql"),
        include_str!("format_2/indexes.sql")
    )],
};

pub(super) fn find(path: &Path, opening: &Opening) -> Result<Paths, SqliteError> {
    match opening {
        Opening::Create => create_if_absent(path)?,
        _ if !path.try_exists()? => return Err(FormatError::Missing(FORMAT.noun).into()),
        _ => {}
    }
    let paths = Paths::resolve(path)?;
    if !paths.database.is_file() {
        return Err(SqliteError::Foreign);
    }
    files::check_before_opening(&paths)?;
    Ok(paths)
}

/// The connection has its log open. It does not sync its commits.
pub(super) fn connect(
    paths: &Paths,
    opening: &Opening,
) -> Result<(Connection, WriteLock), SqliteError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(&paths.database, flags)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    // Before anything is written or set, so that another's file stays as it is.
    let plan = FORMAT.plan(version(&*connection.unchecked_transaction()?, paths)?, opening)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA cache_size = -16384",
    )?;
    connection.set_prepared_statement_cache_capacity(32);

    let mut lock = WriteLock::open(paths)?;
    let mode: String = connection.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
    if plan != Plan::Nothing || mode != "wal" {
        let is_migration = matches!(plan, Plan::Migrate { .. });
        let _guard = lock.acquire(if is_migration { MIGRATION_WAIT } else { LOCK_TIMEOUT })?;
        prepare_with(&connection, &FORMAT, opening, |connection| version(connection, paths))?;
        connection.execute(DRAW_ID, [])?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        if is_migration && mode == "wal" {
            // The log now holds the whole journal. If a reader keeps it, the next scrub empties it.
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
        }
    }
    // A migration needs temporary files, and other work must leave no content in one.
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY")?;
    // A commit that splits a page walks the whole cache, and a checkpoint holds up every call.
    connection.execute_batch("PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 4096")?;
    // SQLite opens the log at the first read.
    connection.query_row("PRAGMA user_version", [], |_| Ok(()))?;
    Ok((connection, lock))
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

/// `None` if the file holds nothing yet. It is an error if it holds anything but a journal.
fn version(snapshot: &Connection, paths: &Paths) -> Result<Option<i32>, SqliteError> {
    let number = |sql| snapshot.query_row(sql, [], |row| row.get::<_, i32>(0));
    let tables: (i32, Option<bool>, Option<bool>) =
        snapshot.query_row(TABLES, [], |row| row.try_into())?;
    // SQLite takes a file of one byte for an empty one.
    let stray_byte = fs::metadata(&paths.database)?.len() == 1;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?, tables) {
        (APPLICATION_ID, version @ 1.., _) => Ok(Some(version)),
        (0, 0, (0, ..)) if !stray_byte => Ok(None),
        // A dump as SQL keeps neither number.
        (0, 0, (_, Some(true), _)) => Ok(Some(2)),
        (0, 0, (.., Some(true))) => Ok(Some(1)),
        _ => Err(SqliteError::Foreign),
    }
}
