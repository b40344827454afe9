//! How work on a SQLite journal can fail.

use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

use crate::db::FormatError;
use crate::operation::JournalError;

#[derive(Debug, thiserror::Error)]
pub(super) enum SqliteError {
    #[error("{}", explain(.0))]
    Driver(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("the file is not an onceward journal")]
    Foreign,
    #[error("it is locked by another process")]
    Locked,
    #[error("a reader in another process keeps its log from being emptied; try again")]
    LogInUse,
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix lets an open file be moved"))]
    #[error("{path:?} {change}")]
    Changed { path: PathBuf, change: Change },
    #[error("the disk failed to sync the log, so later writes could be lost; open it again")]
    SyncFailed,
    #[error("the commit failed, and may have been written: {0}")]
    Commit(Box<Self>),
}

/// What was done to a file, such that a restart might not find what is written to it now.
#[cfg_attr(not(unix), allow(dead_code, reason = "only Unix lets an open file be moved"))]
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Change {
    #[error("was deleted or moved while the journal was open, so a restart would not find it")]
    Gone,
    #[error("was replaced while the journal was open, so a restart would read another file")]
    Replaced,
    #[error("was overwritten while the journal was open; stop all its users before a restore")]
    Overwritten,
    #[error("has a hard link, and each name would get a log of its own; remove the link")]
    HardLinked,
    #[error("is open on another host, and SQLite loses writes across hosts; use PostgreSQL")]
    OpenElsewhere,
    #[error("is left from before a backup was restored; move it and the -shm file aside")]
    LeftOver,
}

impl SqliteError {
    pub(super) fn in_commit(self) -> Self {
        Self::Commit(Box::new(self))
    }
}

fn explain(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::SystemIoFailure) => format!("{error} (is the disk full?)"),
        _ => error.to_string(),
    }
}

impl From<rusqlite::Error> for SqliteError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Locked,
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            _ => Self::Driver(error),
        }
    }
}

impl From<SqliteError> for JournalError {
    fn from(error: SqliteError) -> Self {
        match error {
            SqliteError::Commit(_) => Self::unacknowledged(format_args!("SQLite: {error}")),
            _ => Self::unavailable(format_args!("SQLite: {error}")),
        }
    }
}
