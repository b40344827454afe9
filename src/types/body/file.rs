//! Files as bodies. A file is known by its digest, and never sent whole with other bytes.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use tokio::fs::{self, File};
use tokio::io::AsyncReadExt;

use super::Piece;
use crate::types::digest::{Digest, Hasher};

const CHUNK: usize = 256 * 1024;

/// A file, and what it held when the call was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileRef {
    /// Absolute, so that recovery finds it from any directory.
    path: PathBuf,
    pub(crate) len: u64,
    pub(crate) digest: Digest,
}

impl FileRef {
    pub(crate) async fn measure(path: &Path) -> io::Result<Self> {
        let measured = async {
            let path = std::path::absolute(path)?;
            if path.to_str().is_none() {
                return Err(io::Error::other("its path is not UTF-8"));
            }
            let mut reader = Hashing::open(&path).await?;
            while reader.next_chunk().await?.is_some() {}
            Ok(Self { path, len: reader.len, digest: reader.hasher.finish() })
        };
        measured.await.map_err(|error| naming(path, &error))
    }

    fn changed(&self) -> io::Error {
        naming(&self.path, &io::Error::other("it has changed since the operation began"))
    }
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot send the file {path:?}: {error}"))
}

struct Hashing {
    file: File,
    hasher: Hasher,
    len: u64,
}

impl Hashing {
    async fn open(path: &Path) -> io::Result<Self> {
        // Asked before opening, which would block on a pipe.
        if !fs::metadata(path).await?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Self { file: File::open(path).await?, hasher: Hasher::default(), len: 0 })
    }

    async fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        let mut chunk = BytesMut::with_capacity(CHUNK);
        self.len += self.file.read_buf(&mut chunk).await? as u64;
        self.hasher.raw(&chunk);
        Ok((!chunk.is_empty()).then(|| chunk.freeze()))
    }
}

/// Reads a body's pieces for one attempt.
pub(crate) struct PieceReader {
    pieces: VecDeque<Piece>,
    open: Option<Hashing>,
}

impl PieceReader {
    /// Fails before anything is sent if a file is gone or has another length.
    pub(crate) async fn new(pieces: &[Piece]) -> io::Result<Self> {
        for piece in pieces {
            if let Piece::File(file) = piece {
                let metadata =
                    fs::metadata(&file.path).await.map_err(|error| naming(&file.path, &error))?;
                if metadata.len() != file.len {
                    return Err(file.changed());
                }
            }
        }
        Ok(Self {
            pieces: pieces.iter().filter(|piece| piece.len() > 0).cloned().collect(),
            open: None,
        })
    }

    /// A file's last chunk is given only once its digest has matched.
    pub(crate) async fn next_chunk(&mut self) -> io::Result<Option<Bytes>> {
        let file = match self.pieces.pop_front() {
            None => return Ok(None),
            Some(Piece::Bytes(bytes)) => return Ok(Some(bytes)),
            Some(Piece::File(file)) => file,
        };
        let unreadable = |error| naming(&file.path, &error);
        let mut reader = match self.open.take() {
            Some(reader) => reader,
            None => Hashing::open(&file.path).await.map_err(unreadable)?,
        };
        let chunk = reader.next_chunk().await.map_err(unreadable)?.ok_or_else(|| file.changed())?;
        if reader.len < file.len {
            self.open = Some(reader);
            self.pieces.push_front(Piece::File(file));
        } else if reader.hasher.finish() != file.digest {
            return Err(file.changed());
        }
        Ok(Some(chunk))
    }
}
