//! The header of the `-shm` file, as <https://sqlite.org/walformat.html> lays it out.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const LENGTH: usize = 136;
const PAGE_SIZE: usize = 14;
const FRAMES: usize = 16;
const LAST_CHECKSUM: usize = 24;
const SALT: usize = 32;
const FRAMES_COPIED: usize = 96;
const FRAMES_BEING_COPIED: usize = 128;

/// The log is a header and then frames, each of which is a header and a page.
const LOG_HEADER: u64 = 32;
const FRAME_HEADER: u64 = 24;
const SALT_IN_LOG: u64 = 16;
/// A frame's header ends with the salt and the checksum.
const SALT_IN_FRAME: u64 = 8;

#[derive(PartialEq, Eq)]
pub(super) struct LogIndex([u8; LENGTH]);

/// How far checkpoints have got in copying the log to the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Checkpoints {
    /// It changes whenever the log starts over.
    salt: [u8; 8],
    copied: u32,
    being_copied: u32,
}

impl Checkpoints {
    pub(super) fn none_since(self, earlier: Self) -> bool {
        self == earlier && self.copied == self.being_copied
    }
}

impl LogIndex {
    pub(super) fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; LENGTH];
        let cut_short = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot read the journal's -shm file: {error}"))
        };
        file.read_exact_at(&mut bytes, 0).map_err(cut_short)?;
        Ok(Self(bytes))
    }

    pub(super) fn checkpoints(&self) -> Checkpoints {
        Checkpoints {
            salt: self.bytes(SALT),
            copied: self.number(FRAMES_COPIED),
            being_copied: self.number(FRAMES_BEING_COPIED),
        }
    }

    pub(super) fn last_commit_is_in(&self, log: &File) -> io::Result<bool> {
        let Some(earlier_frames) = self.number(FRAMES).checked_sub(1) else { return Ok(true) };
        let frame = LOG_HEADER + u64::from(earlier_frames) * (FRAME_HEADER + self.page_size());
        let checksum = [LAST_CHECKSUM, LAST_CHECKSUM + 4].map(|at| self.number(at).to_be_bytes());
        let salt = self.bytes::<8>(SALT);
        let frame_header_end = [&salt, checksum.as_flattened()].concat();
        Ok(holds(log, SALT_IN_LOG, &salt)? && holds(log, frame + SALT_IN_FRAME, &frame_header_end)?)
    }

    fn page_size(&self) -> u64 {
        match u16::from_ne_bytes(self.bytes(PAGE_SIZE)) {
            1 => 65536,
            size => size.into(),
        }
    }

    fn number(&self, at: usize) -> u32 {
        u32::from_ne_bytes(self.bytes(at))
    }

    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[at + index])
    }
}

fn holds(file: &File, offset: u64, expected: &[u8]) -> io::Result<bool> {
    let mut found = vec![0; expected.len()];
    match file.read_exact_at(&mut found, offset) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| found == expected),
    }
}
