//! A request as a record holds it.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::unknown::{Extended, UnknownFields};
use crate::types::body::{Body, FileRef, Piece};
use crate::types::digest::Digest;
use crate::types::request::{RequestHead, SharedRequest};

/// The request as first sent, key included, without its secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    #[serde(flatten)]
    pub(crate) head: Arc<RequestHead>,
    pub(crate) body: StoredBody,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredBody {
    /// The payload, which has this length.
    Payload(usize),
    Pieces(Vec<StoredPiece>),
    /// Not stored. A stream has no digest either.
    Withheld(Option<Digest>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StoredPiece {
    /// The next so many bytes of the payload.
    Payload(usize),
    File(Extended<FileRef>),
}

impl StoredRequest {
    /// The request and its payload.
    pub(crate) fn new(request: &SharedRequest, store_body: bool) -> (Self, Bytes) {
        let (body, payload) = match &request.body {
            Body::Bytes(bytes) if store_body || bytes.is_empty() => {
                (StoredBody::Payload(bytes.len()), bytes.clone())
            }
            Body::Pieces(pieces) if store_body => {
                let mut payload = Vec::new();
                let stored = pieces.iter().map(|piece| match piece {
                    Piece::File(file) => StoredPiece::File(file.clone().into()),
                    Piece::Bytes(bytes) => {
                        payload.extend_from_slice(bytes);
                        StoredPiece::Payload(bytes.len())
                    }
                });
                (StoredBody::Pieces(stored.collect()), payload.into())
            }
            other => (StoredBody::Withheld(other.digest()), Bytes::new()),
        };
        (Self { head: Arc::clone(&request.head), body, unknown: UnknownFields::new() }, payload)
    }

    /// The body, if it was stored and the payload is all there.
    pub(crate) fn body(&self, payload: &Bytes) -> Option<Body> {
        match &self.body {
            StoredBody::Payload(len) => {
                (*len == payload.len()).then(|| Body::Bytes(payload.clone()))
            }
            StoredBody::Pieces(pieces) => {
                let mut rest = payload.clone();
                let pieces = pieces.iter().map(|piece| match piece {
                    StoredPiece::File(file) => Some(Piece::File(file.known.clone())),
                    StoredPiece::Payload(len) => {
                        (*len <= rest.len()).then(|| Piece::Bytes(rest.split_to(*len)))
                    }
                });
                pieces.collect::<Option<_>>().map(Body::Pieces)
            }
            StoredBody::Withheld(_) => None,
        }
    }

    pub(crate) fn with_body(&self, body: Body) -> SharedRequest {
        SharedRequest { head: Arc::clone(&self.head), body }
    }
}
