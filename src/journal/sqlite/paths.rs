//! The names of a journal's files.

use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

#[derive(Debug, Clone)]
pub(super) struct Paths {
    /// As the app gave it, and would give it again after a restart.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix lets an open file be moved"))]
    pub(super) given: PathBuf,
    /// The working directory, if that was relative to it.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix lets an open file be moved"))]
    pub(super) given_in: Option<PathBuf>,
    /// With every symlink followed. The other files are beside this one.
    pub(super) database: PathBuf,
    /// SQLite's write-ahead log, which holds the latest commits.
    pub(super) log: PathBuf,
    /// SQLite's index of the log, which processes share as memory.
    pub(super) log_index: PathBuf,
    pub(super) lock: PathBuf,
}

impl Paths {
    /// The database must exist.
    pub(super) fn resolve(path: &Path) -> io::Result<Self> {
        let database = fs::canonicalize(path)?;
        Ok(Self {
            given: path::absolute(path)?,
            given_in: path.is_relative().then(env::current_dir).transpose()?,
            log: with_suffix(&database, "-wal"),
            log_index: with_suffix(&database, "-shm"),
            lock: with_suffix(&database, "-lock"),
            database,
        })
    }
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Of a file, by its absolute path.
pub(super) fn directory(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
