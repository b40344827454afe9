//! Telling other processes that the journal is open, with locks that cannot be lost.
//!
//! SQLite says so with POSIX locks, which a process loses when it closes any handle to the file:
//! when the app copies its own journal, say. The next process to visit then believes itself alone.
//! It resets the log's index as it opens, and deletes the log as it closes.
//!
//! Linux's "open file description" locks belong to one handle, and every SQLite sees them as it
//! does its own. Elsewhere the deleted log is noticed, and further work is refused.

use std::fs::File;
use std::ops::Range;

/// The bytes of the database that every connection to it holds a read lock on.
const SHARED_BYTES: Range<i64> = 0x4000_0002..0x4000_0200;
/// The same for the log's index.
const IN_USE_BYTE: Range<i64> = 128..129;

#[derive(Clone, Copy)]
enum Lock {
    Read,
    None,
}

pub(super) fn take(database: &File, log_index: &File) {
    set(database, SHARED_BYTES, Lock::Read);
    set(log_index, IN_USE_BYTE, Lock::Read);
}

pub(super) fn release(database: &File, log_index: &File) {
    set(log_index, IN_USE_BYTE, Lock::None);
    set(database, SHARED_BYTES, Lock::None);
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn set(file: &File, bytes: Range<i64>, lock: Lock) {
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc;

    let kind = match lock {
        Lock::Read => libc::F_RDLCK,
        Lock::None => libc::F_UNLCK,
    };
    let request = libc::flock {
        l_type: kind as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    };
    if let Err(error) = fcntl(file, FcntlArg::F_OFD_SETLK(&request)) {
        tracing::warn!(%error, "the journal has only SQLite's own locks; do not copy its files");
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn set(_: &File, _: Range<i64>, _: Lock) {}
