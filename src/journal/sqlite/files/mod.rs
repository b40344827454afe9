//! Checking that the files in use are the ones that a restart would open.
//!
//! Unix lets a file be deleted, moved or overwritten while it is open, and SQLite goes on
//! committing to it.

mod log_index;
mod ofd_locks;

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::SystemTime;

use self::log_index::{Checkpoints, LogIndex};
use super::error::{Change, SqliteError};
use super::paths::Paths;

/// The byte of the database's header that is 1 in a backup, and 2 once there may be a log.
const WRITE_VERSION: u64 = 18;

/// One connection's view of a journal's files.
pub(super) struct Files {
    paths: Paths,
    shared: Arc<Shared>,
}

/// A process has one for each journal, since closing a file drops all its POSIX locks on it.
struct Shared {
    database: Opened,
    log: Opened,
    log_index: Opened,
    /// The bytes of the database that hold the stamp, which every commit changes.
    stamp: Range<u64>,
    last_seen: Mutex<Observation>,
    /// After this, nothing that SQLite has cached can be trusted again.
    fault: OnceLock<(PathBuf, Change)>,
}

struct Opened {
    file: File,
    id: FileId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct FileId {
    device: u64,
    inode: u64,
}

/// The database file, between two readings of the checkpoints, which alone may change it.
struct Observation {
    before: Checkpoints,
    length: u64,
    modified: SystemTime,
    /// A write sets the times of modification and of change alike, and leaves that of access.
    last_change_was_a_write: bool,
    stamp: Vec<u8>,
    after: Checkpoints,
}

impl Files {
    /// SQLite must have them open.
    pub(super) fn open(paths: &Paths, stamp: Range<u64>) -> io::Result<Self> {
        let (id, mut open) = (FileId::of(&fs::metadata(&paths.database)?), open_journals());
        let known = open.iter().find(|(other, _)| *other == id).and_then(|(_, it)| it.upgrade());
        let shared = match known {
            Some(shared) => shared,
            None => {
                let shared = Arc::new(Shared::open(paths, stamp)?);
                open.push((id, Arc::downgrade(&shared)));
                shared
            }
        };
        Ok(Self { paths: paths.clone(), shared })
    }

    pub(super) fn verify(&self) -> Result<(), SqliteError> {
        let Self { paths, shared } = self;
        let database = shared.database.expect_at(&paths.database)?;
        refuse_hard_link(&paths.database, &database)?;
        // A deploy may delete the working directory. A restart would then have another.
        if paths.given != paths.database && paths.given_in.as_deref().is_none_or(Path::exists) {
            shared.database.expect(&paths.given, fs::metadata(&paths.given))?;
        }
        shared.log_index.expect_at(&paths.log_index)?;
        if shared.database_changed_without_a_checkpoint(&database)? {
            let _ = shared.fault.set((paths.database.clone(), Change::Overwritten));
        }
        match shared.fault.get() {
            Some((path, change)) => Err(changed(path, *change)),
            None => shared.log.expect_at(&paths.log).map(drop),
        }
    }

    /// A restart reads the log only as far as the first gap, so a commit must not follow one.
    pub(super) fn verify_log(&self) -> Result<(), SqliteError> {
        let Shared { log, log_index, fault, .. } = &*self.shared;
        let index = LogIndex::read(&log_index.file)?;
        // Another process that starts the log over changes the index first.
        if index.last_commit_is_in(&log.file)? || LogIndex::read(&log_index.file)? != index {
            return Ok(());
        }
        let _ = fault.set((self.paths.log.clone(), Change::Overwritten));
        Err(changed(&self.paths.log, Change::Overwritten))
    }

    /// Runs `close_connection`, which may delete the log if no other connection uses it.
    pub(super) fn close(self, close_connection: impl FnOnce()) {
        let last = Arc::into_inner(self.shared);
        if let Some(Shared { database, log_index, .. }) = &last {
            ofd_locks::release(&database.file, &log_index.file);
        }
        close_connection();
    }
}

impl Shared {
    fn open(paths: &Paths, stamp: Range<u64>) -> io::Result<Self> {
        let database = Opened::at(&paths.database)?;
        let log_index = Opened::at(&paths.log_index)?;
        ofd_locks::take(&database.file, &log_index.file);
        let fault = match ofd_locks::join_as_only_host(&database.file) {
            true => OnceLock::new(),
            false => (paths.database.clone(), Change::OpenElsewhere).into(),
        };
        Ok(Self {
            last_seen: Mutex::new(Observation::at(&database, &log_index, &stamp)?),
            stamp,
            log: Opened::at(&paths.log)?,
            fault,
            database,
            log_index,
        })
    }

    /// A `touch` is no change.
    fn database_changed_without_a_checkpoint(&self, found: &Metadata) -> io::Result<bool> {
        let mut last = self.last_seen.lock().unwrap_or_else(PoisonError::into_inner);
        let same = (last.length, last.modified) == (found.len(), found.modified()?);
        if same && LogIndex::read(&self.log_index.file)?.checkpoints().none_since(last.before) {
            return Ok(false);
        }
        let now = Observation::at(&self.database, &self.log_index, &self.stamp)?;
        let written = now.modified != last.modified && now.last_change_was_a_write;
        let changed = written || (now.length, &now.stamp) != (last.length, &last.stamp);
        let unexplained = changed && now.after.none_since(last.before);
        *last = now;
        Ok(unexplained)
    }
}

impl Observation {
    fn at(database: &Opened, log_index: &Opened, place: &Range<u64>) -> io::Result<Self> {
        let before = LogIndex::read(&log_index.file)?.checkpoints();
        let it = database.file.metadata()?;
        let mut stamp = vec![0; (place.end - place.start) as usize];
        let _ = database.file.read_at(&mut stamp, place.start)?;
        let after = LogIndex::read(&log_index.file)?.checkpoints();
        let modified = it.modified()?;
        let last_change_was_a_write = (it.mtime(), it.mtime_nsec())
            == (it.ctime(), it.ctime_nsec())
            && modified != it.accessed()?;
        Ok(Self { before, length: it.len(), modified, last_change_was_a_write, stamp, after })
    }
}

impl Opened {
    fn at(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { id: FileId::of(&file.metadata()?), file })
    }

    fn expect_at(&self, path: &Path) -> Result<Metadata, SqliteError> {
        self.expect(path, fs::symlink_metadata(path))
    }

    fn expect(&self, path: &Path, found: io::Result<Metadata>) -> Result<Metadata, SqliteError> {
        match found {
            Ok(found) if FileId::of(&found) == self.id => Ok(found),
            Ok(_) => Err(changed(path, Change::Replaced)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(changed(path, Change::Gone))
            }
            Err(error) => Err(io::Error::new(error.kind(), format!("{path:?}: {error}")).into()),
        }
    }
}

impl FileId {
    fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

pub(super) fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if FileId::of(&a) == FileId::of(&b))
}

/// Refuses what opening would damage. SQLite applies any log that it finds beside a database.
pub(super) fn check_before_opening(paths: &Paths) -> Result<(), SqliteError> {
    let (database, open) = (fs::metadata(&paths.database)?, open_journals());
    let is_open = open.iter().any(|(id, _)| *id == FileId::of(&database));
    if !is_open && fs::metadata(&paths.log).is_ok_and(|log| log.len() > 0) {
        let mut version = [0];
        if File::open(&paths.database)?.read_at(&mut version, WRITE_VERSION)? > 0 && version == [1]
        {
            return Err(changed(&paths.log, Change::LeftOver));
        }
    }
    refuse_hard_link(&paths.database, &database)
}

fn open_journals() -> MutexGuard<'static, Vec<(FileId, Weak<Shared>)>> {
    static OPEN: Mutex<Vec<(FileId, Weak<Shared>)>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|(_, shared)| shared.strong_count() > 0);
    open
}

fn refuse_hard_link(path: &Path, metadata: &Metadata) -> Result<(), SqliteError> {
    if metadata.nlink() > 1 { Err(changed(path, Change::HardLinked)) } else { Ok(()) }
}

fn changed(path: &Path, change: Change) -> SqliteError {
    SqliteError::Changed { path: path.to_owned(), change }
}
