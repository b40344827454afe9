//! Windows lets nobody delete or move a file that SQLite has open, so nothing is checked there.

use std::fs::File;
use std::io;
use std::path::Path;

use super::error::SqliteError;
use super::paths::Paths;

pub(super) struct Files;

impl Files {
    pub(super) fn open(_: &Paths, _: std::ops::Range<u64>) -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) fn verify(&self) -> Result<(), SqliteError> {
        Ok(())
    }

    pub(super) fn verify_log(&self) -> Result<(), SqliteError> {
        Ok(())
    }

    pub(super) fn close(self, close_connection: impl FnOnce()) {
        close_connection();
    }
}

pub(super) fn is_at(_: &File, path: &Path) -> bool {
    path.exists()
}

pub(super) fn check_before_opening(_: &Paths) -> Result<(), SqliteError> {
    Ok(())
}
