//! What a request carries: bytes, files that are read again for each attempt, or a stream.

mod file;
mod multipart;
mod stream;

use bytes::Bytes;

pub(crate) use self::file::{FileRef, PieceReader};
pub use self::multipart::{Multipart, Part};
pub(crate) use self::stream::OneShot;
use super::digest::{Digest, Hasher};

#[derive(Clone)]
pub(crate) enum Body {
    Bytes(Bytes),
    /// Files, with the bytes around them.
    Pieces(Vec<Piece>),
    Stream(OneShot),
}

#[derive(Clone)]
pub(crate) enum Piece {
    Bytes(Bytes),
    File(FileRef),
}

impl Default for Body {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl Body {
    /// Equal only for bodies with exactly the same bytes. A stream has none.
    pub(crate) fn digest(&self) -> Option<Digest> {
        match self {
            Self::Bytes(bytes) => Some(digest_of(&[Piece::Bytes(bytes.clone())])),
            Self::Pieces(pieces) => Some(digest_of(pieces)),
            Self::Stream(_) => None,
        }
    }

    /// Whether an attempt has begun to read a stream, which no other attempt can then send.
    pub(crate) fn is_spent(&self) -> bool {
        matches!(self, Self::Stream(stream) if stream.is_spent())
    }
}

fn digest_of(pieces: &[Piece]) -> Digest {
    let mut hasher = Hasher::default();
    for piece in pieces {
        match piece {
            Piece::Bytes(bytes) => hasher.field("bytes").field(bytes),
            Piece::File(file) => hasher.field("file").field(file.digest.0),
        };
    }
    hasher.finish()
}

impl Piece {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File(file) => file.len,
        }
    }
}
