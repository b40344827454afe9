//! A request as a record holds it.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::types::base::Base;
use crate::types::body::{Body, FileRef, Piece};
use crate::types::digest::{Digest, Tag};
use crate::types::request::{RequestHead, SharedRequest};

/// The request as first sent, key included, without its secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredRequest {
    #[serde(flatten)]
    pub(crate) head: Arc<RequestHead>,
    pub(crate) body: StoredBody,
    /// Its client's base URL, if `head` lacks that one's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<Tag>,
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
    File(FileRef),
}

impl StoredRequest {
    /// The request and its payload.
    pub(crate) fn new(request: &SharedRequest, store_body: bool, base: &Base) -> (Self, Bytes) {
        let (body, payload) = match &request.body {
            Body::Bytes(bytes) if store_body || bytes.is_empty() => {
                (StoredBody::Payload(bytes.len()), bytes.clone())
            }
            Body::Pieces(pieces) if store_body => {
                let mut payload = Vec::new();
                let stored = pieces.iter().map(|piece| match piece {
                    Piece::File(file) => StoredPiece::File(file.clone()),
                    Piece::Bytes(bytes) => {
                        payload.extend_from_slice(bytes);
                        StoredPiece::Payload(bytes.len())
                    }
                });
                (StoredBody::Pieces(stored.collect()), payload.into())
            }
            other => (StoredBody::Withheld(other.digest()), Bytes::new()),
        };
        let path = request.head.url.path();
        let hidden = base.hide(path);
        let base = (hidden != path).then_some(base.tag);
        (Self { head: at_path(&request.head, &hidden), body, base }, payload)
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
                    StoredPiece::File(file) => Some(Piece::File(file.clone())),
                    StoredPiece::Payload(len) => {
                        (*len <= rest.len()).then(|| Piece::Bytes(rest.split_to(*len)))
                    }
                });
                pieces.collect::<Option<_>>().map(Body::Pieces)
            }
            StoredBody::Withheld(_) => None,
        }
    }

    /// With the whole path, unless it was made by a client with another base URL.
    pub(crate) fn head_under(&self, base: &Base) -> Option<Arc<RequestHead>> {
        match self.base {
            Some(tag) if tag != base.tag => None,
            Some(_) => Some(self.head_at(&base.restore(self.head.url.path()))),
            None => Some(Arc::clone(&self.head)),
        }
    }

    pub(crate) fn head_at(&self, path: &str) -> Arc<RequestHead> {
        at_path(&self.head, path)
    }
}

fn at_path(head: &Arc<RequestHead>, path: &str) -> Arc<RequestHead> {
    let mut head = Arc::clone(head);
    if head.url.path() != path {
        Arc::make_mut(&mut head).url.set_path(path);
    }
    head
}
