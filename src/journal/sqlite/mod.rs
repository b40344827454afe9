//! The embedded journal: many processes, one host.

mod backup;
mod batch;
mod blocks;
mod database;
mod error;
#[cfg_attr(not(unix), path = "files/unchecked.rs")]
mod files;
mod lock;
mod open;
mod paths;
mod store;
mod tables;
#[cfg(test)]
mod tests;
mod thread;

use std::path::Path;
use std::sync::Arc;

use self::store::SqliteStore;
use crate::db::Opening;
use crate::journal::sealed::Sealed;
use crate::journal::{Journal, SharedStore, Store};
use crate::operation::JournalError;
use crate::types::invalid::ConfigError;

/// A journal in a SQLite file, which any number of processes on one host may share. It must be
/// on a local disk. On Linux, a second host that opens it over a network is refused.
///
/// Calls that arrive together share one commit, and so one sync. Open it once in a process and
/// clone it. Dropping the last clone, clients included, finishes its writes and closes the file.
/// The drop blocks for that, but only for a second if another process holds the lock, and never
/// for more than five.
///
/// Beside the file are SQLite's `-wal` and `-shm`, and a `-lock`. All are for their owner alone.
/// Use [`backup`](Self::backup) to copy it. If the files are deleted, moved, replaced or
/// overwritten while it is open, or it gets a hard link, calls fail and nothing is sent.
#[derive(Debug, Clone)]
pub struct SqliteJournal(Arc<SqliteStore>);

impl SqliteJournal {
    /// Opens the journal at `path`, and creates it if there is none, or migrates that of an older
    /// release.
    ///
    /// # Errors
    ///
    /// If the file cannot be opened, is not a journal, has a hard link, or is from a newer release.
    /// The file is then left as it was.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::start(path.as_ref(), Opening::Create).await
    }

    /// Opens a journal that must exist already. A job that starts in the wrong directory then
    /// fails, where an empty journal would have it pay everyone again.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open), and if there is no journal at `path`.
    pub async fn open_existing(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::start(path.as_ref(), Opening::Existing).await
    }

    /// As [`open_existing`](Self::open_existing), but never migrates. It is for a program that only
    /// looks, since a migration stops every process of the older release.
    ///
    /// # Errors
    ///
    /// Also if the journal needs a migration.
    pub async fn open_as_is(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::start(path.as_ref(), Opening::AsIs).await
    }

    /// Encrypts all that it writes from now on, and the rows that its clients queue. Records that
    /// are plain stay so until they change, or until [`rekey`](crate::Admin::rekey).
    ///
    /// # Errors
    ///
    /// If the journal has been cloned or is in use, since the other handle would not encrypt.
    #[cfg(feature = "encryption")]
    pub fn with_keys(mut self, keys: crate::KeyRing) -> Result<Self, ConfigError> {
        super::store::unshared(&mut self.0)?.keys.0 = Some(keys);
        Ok(self)
    }

    pub(crate) async fn start(path: &Path, opening: Opening) -> Result<Self, ConfigError> {
        let store = SqliteStore::start(path.to_owned(), opening).await.map_err(|why| {
            let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
            ConfigError::new(format!("cannot open the journal {path:?}: {why}"))
        })?;
        Ok(Self(Arc::new(store)))
    }

    /// Writes a copy of the journal to a new file, while calls go on in this process and others.
    ///
    /// The copy is one file that holds the journal as it was at one moment during this call. It is
    /// for its owner alone, and gets its name only once it is whole and on disk.
    ///
    /// A journal restored from it has forgotten every later operation, and would apply it again.
    /// If it serves an outbox, [`rebind`](crate::Admin::rebind) it before a worker starts.
    ///
    /// ```no_run
    /// # async fn nightly(journal: onceward::SqliteJournal) -> Result<(), onceward::JournalError> {
    /// journal.backup("/var/backups/payments-monday.db").await
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If `path` exists or is one of the journal's own files, or the copy cannot be written.
    pub async fn backup(&self, path: impl AsRef<Path>) -> Result<(), JournalError> {
        let copy = path.as_ref();
        // This fails if the journal's path has come to name another file.
        self.0.flush().await?;
        backup::run(self.0.metadata.path.clone(), copy.to_owned()).await.map_err(|why| {
            JournalError::unavailable(format_args!("cannot back up the journal to {copy:?}: {why}"))
        })
    }
}

impl Journal for SqliteJournal {}

impl Sealed for SqliteJournal {
    fn store(&self) -> SharedStore {
        SharedStore::new(self.0.clone())
    }
}
