//! One open journal: its transactions, and when they count as written. Nothing here waits for
//! another process; it fails with [`SqliteError::Locked`].

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};

use super::error::{Change, SqliteError};
use super::files::Files;
use super::lock::{LOCK_TIMEOUT, WriteLock};
use super::open;
use super::paths::Paths;
use super::tables::{Access, Effects, Tables};
use crate::db::Opening;
use crate::journal::{Durability, JournalId};

const METADATA: &str = "
    SELECT id, sealed, page_size, rootpage FROM onceward_journal, pragma_page_size, sqlite_master
    WHERE name = 'onceward_journal'";

pub(super) struct Database {
    pub(super) paths: Paths,
    pub(super) metadata: Metadata,
    connection: Connection,
    files: Files,
    lock: WriteLock,
    log: Log,
    /// SQLite's count of other connections' commits, as of the last transaction.
    data_version: Option<i64>,
    /// Whether this connection has changed a record since it last emptied the log.
    pub(super) needs_scrub: bool,
}

/// What was found when the journal was opened.
#[derive(Clone)]
pub(super) struct Metadata {
    pub(super) path: PathBuf,
    pub(super) id: JournalId,
    pub(super) sealed: bool,
}

/// The log is synced here and not by SQLite, which would need two statements to switch between
/// synced and relaxed commits, and would hold the write lock while the disk works.
struct Log {
    file: File,
    own_unsynced: bool,
    others_unsynced: bool,
    /// A failed sync may leave a gap, which no later sync fills.
    failed: bool,
}

impl Database {
    pub(super) fn open(path: &Path, opening: &Opening) -> Result<Self, SqliteError> {
        let paths = open::find(path, opening)?;
        let (connection, lock) = open::connect(&paths, opening)?;
        let (id, sealed, page_size, page): (_, _, u32, u32) =
            connection.query_row(METADATA, [], |row| row.try_into())?;
        let stamp_ends = u64::from(page) * u64::from(page_size);
        connection.busy_timeout(Duration::ZERO)?;
        let file = File::options().write(true).open(&paths.log)?;
        let mut database = Self {
            files: Files::open(&paths, stamp_ends - u64::from(page_size)..stamp_ends)?,
            log: Log { file, own_unsynced: false, others_unsynced: false, failed: false },
            metadata: Metadata {
                path: paths.database.clone(),
                id: JournalId::from_bytes(id),
                sealed,
            },
            data_version: None,
            needs_scrub: false,
            paths,
            connection,
            lock,
        };
        if let Err(error) = database.verify() {
            database.close();
            return Err(error);
        }
        // A log left by a crash looks like a checkpoint under way, which would hide an overwrite.
        let _ = database.checkpoint("PRAGMA wal_checkpoint(PASSIVE)");
        Ok(database)
    }

    /// Does all of `work` or, unless the error is [`SqliteError::Commit`], none of it. A synced
    /// write that succeeds is in the files that the journal's path names.
    pub(super) fn transact<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Tables<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, SqliteError> {
        self.verify()?;
        let (output, Effects { changed, reported }) = self.commit(access, work)?;
        self.needs_scrub |= changed;
        self.log.own_unsynced |= changed;
        // Another process's commit shows before it is synced. No caller may act on it until then.
        let must_sync = (changed && access == Access::Write(Durability::Synced))
            || (reported && self.log.others_unsynced);
        let synced = if must_sync { self.log.sync() } else { Ok(()) };
        if !(changed && must_sync) {
            return synced.map(|()| output);
        }
        let kept = synced.and_then(|()| self.verify()).and_then(|()| self.files.verify_log());
        kept.map(|()| output).map_err(SqliteError::in_commit)
    }

    fn commit<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Tables<'_>) -> rusqlite::Result<T>,
    ) -> Result<(T, Effects), SqliteError> {
        let connection = &self.connection;
        let run = |sql| connection.prepare_cached(sql)?.execute([]).map(drop);
        let writes = access != Access::Read;
        let _guard = writes.then(|| self.lock.try_acquire()).transpose()?;
        run(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        let committed = (|| {
            let mut select = connection.prepare_cached("PRAGMA data_version")?;
            let version = Some(select.query_row([], |row| row.get(0))?);
            self.log.others_unsynced |=
                std::mem::replace(&mut self.data_version, version) != version;
            if writes {
                self.files.verify_log()?;
            }
            let mut tables = Tables::new(connection, access);
            let output = work(&mut tables)?;
            run("COMMIT").map_err(failed_commit)?;
            Ok((output, tables.effects))
        })();
        if !connection.is_autocommit() {
            run("ROLLBACK").map_err(|error| SqliteError::from(error).in_commit())?;
        }
        committed
    }

    /// Syncs the relaxed commits.
    pub(super) fn flush(&mut self) -> Result<(), SqliteError> {
        if self.log.own_unsynced {
            self.log.sync()?;
        }
        self.verify()
    }

    fn verify(&mut self) -> Result<(), SqliteError> {
        let verified = self.files.verify();
        if let Err(SqliteError::Changed { path, change: Change::Gone | Change::Replaced }) =
            &verified
            && *path == self.paths.log
        {
            self.rescue_log();
        }
        if self.log.failed { Err(SqliteError::SyncFailed) } else { verified }
    }

    /// A log that has lost its name can still be read here, and copied to the database.
    fn rescue_log(&mut self) {
        if let Ok(_guard) = self.lock.try_acquire()
            && self.files.verify_log().is_ok()
            && let Err(error) =
                self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()))
        {
            tracing::warn!(%error, "could not save the journal's deleted log");
        }
    }

    /// The new pages replace the old, and none stays in the log.
    pub(super) fn empty_log(&mut self) -> Result<(), SqliteError> {
        self.checkpoint("PRAGMA wal_checkpoint(TRUNCATE)")?;
        self.needs_scrub = false;
        Ok(())
    }

    fn checkpoint(&mut self, pragma: &str) -> Result<(), SqliteError> {
        self.verify()?;
        let held = self.lock.try_acquire()?;
        let busy = self.connection.query_row(pragma, [], |row| row.get("busy"))?;
        drop(held);
        self.verify()?;
        if busy { Err(SqliteError::LogInUse) } else { Ok(()) }
    }

    /// Writes one snapshot of the journal into an empty file. It takes no write lock.
    pub(super) fn copy_into(&mut self, file: &Path) -> Result<(), SqliteError> {
        self.connection.busy_timeout(LOCK_TIMEOUT)?;
        let name = file.as_os_str().as_encoded_bytes();
        self.connection.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
        self.verify()?;
        // Free blocks are zeros, which a copy can do without.
        let copy = Connection::open(file)?;
        copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")?;
        if copy.execute("DELETE FROM onceward_blocks WHERE free", [])? > 0 {
            copy.execute_batch("VACUUM")?;
        }
        Ok(())
    }

    pub(super) fn close(mut self) {
        // The last connection copies its log to the database and deletes it by name. If the files
        // have changed, that could damage another journal.
        if self.flush().is_err() {
            let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
        drop(self.log);
        self.files.close(|| drop(self.connection));
    }
}

impl Log {
    fn sync(&mut self) -> Result<(), SqliteError> {
        self.file.sync_data().inspect_err(|_| self.failed = true)?;
        (self.own_unsynced, self.others_unsynced) = (false, false);
        Ok(())
    }
}

fn failed_commit(error: rusqlite::Error) -> SqliteError {
    match error.sqlite_error_code() {
        // The frame that marks a commit is written last, so it did not fit.
        Some(ErrorCode::DiskFull) => error.into(),
        _ => SqliteError::from(error).in_commit(),
    }
}
