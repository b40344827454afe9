//! One writer at a time, across processes.
//!
//! SQLite has its own lock for that, but before 3.51.3 it can corrupt its log when one connection
//! writes or checkpoints while another checkpoints. Every write takes this lock first.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tempfile::NamedTempFile;

use super::error::SqliteError;
use super::files;
use super::paths::{self, Paths};

/// How long to wait for another process, for this lock or for SQLite's.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// How often to try meanwhile.
pub(super) const POLL: Duration = Duration::from_micros(500);

pub(super) struct WriteLock {
    paths: Paths,
    file: File,
}

pub(super) struct Guard<'a>(&'a File);

impl WriteLock {
    pub(super) fn open(paths: &Paths) -> io::Result<Self> {
        Ok(Self { file: open_or_create(paths)?, paths: paths.clone() })
    }

    /// Fails at once if another holds it.
    pub(super) fn try_acquire(&mut self) -> Result<Guard<'_>, SqliteError> {
        self.try_lock()?;
        Ok(Guard(&self.file))
    }

    pub(super) fn acquire(&mut self, timeout: Duration) -> Result<Guard<'_>, SqliteError> {
        let started = Instant::now();
        loop {
            match self.try_lock() {
                Err(SqliteError::Locked) if started.elapsed() < timeout => thread::sleep(POLL),
                tried => return tried.map(|()| Guard(&self.file)),
            }
        }
    }

    fn try_lock(&mut self) -> Result<(), SqliteError> {
        // A lock on a file that was deleted keeps nobody out.
        if !files::is_at(&self.file, &self.paths.lock) {
            self.file = open_or_create(&self.paths)?;
        }
        self.file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => SqliteError::Locked,
            TryLockError::Error(error) => error.into(),
        })
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        // If this fails, the lock still ends with the file.
        let _ = self.0.unlock();
    }
}

fn open_or_create(paths: &Paths) -> io::Result<File> {
    let open = || File::options().write(true).open(&paths.lock);
    let created = match open() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            new_file(paths)?.persist_noclobber(&paths.lock)
        }
        // One that root made and did not give away.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            new_file(paths)?.persist(&paths.lock)
        }
        opened => return opened,
    };
    match created {
        Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => open(),
        created => Ok(created?),
    }
}

/// Whoever may use the database may use this, from the moment that it has its name.
fn new_file(paths: &Paths) -> io::Result<NamedTempFile> {
    let database = fs::metadata(&paths.database)?;
    let new = NamedTempFile::new_in(paths::directory(&paths.lock))?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and only root's would shut the owner out.
        let _ = fchown(&new, Some(database.uid()), Some(database.gid()));
    }
    new.as_file().set_permissions(database.permissions())?;
    Ok(new)
}
