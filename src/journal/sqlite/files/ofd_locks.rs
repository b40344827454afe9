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
/// Bytes that SQLite never locks. Each host that has the journal open locks one, by its boot id.
const HOST_BYTES: Range<i64> = 0x5000_0000..0x6000_0002;

#[derive(Clone, Copy)]
enum Request {
    Share,
    Release,
    /// Only asks whether another handle has a lock there.
    Probe,
}

pub(super) fn take(database: &File, log_index: &File) {
    lock(database, SHARED_BYTES, Request::Share);
    lock(log_index, IN_USE_BYTE, Request::Share);
}

pub(super) fn release(database: &File, log_index: &File) {
    lock(log_index, IN_USE_BYTE, Request::Release);
    lock(database, SHARED_BYTES, Request::Release);
}

/// Says whether this is the only host. A network file system shares locks between hosts, but not
/// the memory in which SQLite indexes its log.
pub(super) fn join_as_only_host(database: &File) -> bool {
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let Some(Ok(host)) = boot_id.get(..7).map(|hex| i64::from_str_radix(hex, 16)) else {
        return true;
    };
    let own = HOST_BYTES.start + 1 + host;
    lock(database, own..own + 1, Request::Share);
    !lock(database, HOST_BYTES.start..own, Request::Probe)
        && !lock(database, own + 1..HOST_BYTES.end, Request::Probe)
}

/// Says whether a probe has found a lock.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn lock(file: &File, bytes: Range<i64>, request: Request) -> bool {
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{self, c_short};

    let flock = |kind: libc::c_int| libc::flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_SET as c_short,
        l_start: bytes.start,
        l_len: bytes.end - bytes.start,
        l_pid: 0,
    };
    let mut probe = flock(libc::F_WRLCK);
    let done = match request {
        Request::Share => fcntl(file, FcntlArg::F_OFD_SETLK(&flock(libc::F_RDLCK))),
        Request::Release => fcntl(file, FcntlArg::F_OFD_SETLK(&flock(libc::F_UNLCK))),
        Request::Probe => fcntl(file, FcntlArg::F_OFD_GETLK(&mut probe)),
    };
    if let Err(error) = done {
        tracing::warn!(%error, "the journal has only SQLite's own locks; do not copy its files");
    }
    probe.l_type == libc::F_RDLCK as c_short
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
fn lock(_: &File, _: Range<i64>, _: Request) -> bool {
    false
}
