//! One request on the wire, ending as not sent, broken, or the head of a reply.

mod failure;
mod network;
mod outgoing;
mod progress;
mod timed;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

pub(crate) use self::network::Http;
pub(crate) use self::progress::{Progress, Stage};
pub(crate) use self::timed::{Limits, send_within};
use crate::types::request::Request;
use crate::{BoxError, Fault};

/// The network, behind a seam that a simulation can fill. It has no timeouts but the one for
/// connecting, and never sends a request twice.
pub(crate) trait Transport: Send + Sync + 'static {
    type Body: ReplyBody + Sync;

    /// Must tell `progress` before any of the request can leave.
    fn send(
        &self,
        request: Request,
        progress: &Progress,
    ) -> impl Future<Output = Result<Head<Self::Body>, SendError>> + Send;
}

pub(crate) trait ReplyBody: Send {
    /// How long the body says that it is.
    fn declared_len(&self) -> Option<u64>;

    /// `None` only at the proper end of the body.
    fn next_chunk(&mut self) -> impl Future<Output = Result<Option<Bytes>, FaultWithCause>> + Send;
}

pub(crate) struct Head<B> {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: B,
}

pub(crate) enum SendError {
    /// The server provably did not process the request.
    NotSent(FaultWithCause),
    Broken(FaultWithCause),
}

pub(crate) struct FaultWithCause {
    pub(crate) fault: Fault,
    pub(crate) cause: Option<BoxError>,
}

impl FaultWithCause {
    pub(crate) fn new(fault: Fault, cause: impl Into<BoxError>) -> Self {
        Self { fault, cause: Some(cause.into()) }
    }
}

impl From<Fault> for FaultWithCause {
    fn from(fault: Fault) -> Self {
        Self { fault, cause: None }
    }
}
