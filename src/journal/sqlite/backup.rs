//! Copying a journal that is in use.

use std::path::{self, Path, PathBuf};
use std::{fs, io, thread};

use tokio::sync::oneshot;

use super::database::Database;
use super::error::SqliteError;
use super::paths::{self, Paths};
use crate::db::Opening;

/// Works on a thread and a connection of its own, so that calls go on meanwhile.
pub(super) async fn run(journal: PathBuf, copy: PathBuf) -> Result<(), SqliteError> {
    let (report, ended) = oneshot::channel();
    thread::Builder::new().name("onceward-backup".into()).spawn(move || {
        let written = Database::open(&journal, &Opening::AsIs).and_then(|mut database| {
            let written = write(&mut database, &copy);
            database.close();
            written
        });
        let _ = report.send(written);
    })?;
    ended.await.map_err(io::Error::other)?
}

fn write(database: &mut Database, copy: &Path) -> Result<(), SqliteError> {
    let copy = path::absolute(copy)?;
    let name = copy.file_name().ok_or_else(|| io::Error::other("that is not a file's name"))?;
    let directory = fs::canonicalize(paths::directory(&copy))?;
    let copy = directory.join(name);
    refuse_name_in_use(&database.paths, &copy)?;

    // It is for its owner alone, and is deleted unless it gets its name.
    let partial = tempfile::Builder::new().prefix(".onceward-backup-").tempfile_in(&directory)?;
    database.copy_into(partial.path())?;
    partial.as_file().sync_all()?;
    partial.into_temp_path().persist_noclobber(&copy).map_err(io::Error::from)?;
    #[cfg(unix)]
    fs::File::open(directory)?.sync_all()?;
    Ok(())
}

fn refuse_name_in_use(journal: &Paths, copy: &Path) -> io::Result<()> {
    let rollback = paths::with_suffix(&journal.database, "-journal");
    let own = [&journal.database, &journal.log, &journal.log_index, &journal.lock, &rollback];
    if own.iter().any(|own| *own == copy) {
        return Err(io::Error::other("that is one of the journal's own files"));
    }
    // SQLite would apply a log that it finds beside the copy.
    for taken in ["", "-wal", "-journal"].map(|suffix| paths::with_suffix(copy, suffix)) {
        if fs::symlink_metadata(&taken).is_ok() {
            return Err(io::Error::other(format!("{taken:?} exists, and is never overwritten")));
        }
    }
    Ok(())
}
