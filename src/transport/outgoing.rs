//! A request as reqwest takes it, with a body that reports what the connection does with it.

use std::io;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::Method;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http_body::{Frame, SizeHint};

use super::progress::Reporter;
use super::{Progress, Stage};
use crate::types::body::{Body, Piece, PieceReader};
use crate::types::request::Request;

/// The most that a connection gets at once, so that its asking for more shows progress.
const FRAME: usize = 64 * 1024;

type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub(super) async fn convert(request: Request, progress: &Progress) -> io::Result<reqwest::Request> {
    let Request { method, url, mut headers, body } = request;
    if !matches!(body, Body::Stream(_)) {
        headers.remove(CONTENT_LENGTH);
        headers.remove(TRANSFER_ENCODING);
    }
    let expects_content = matches!(method, Method::POST | Method::PUT | Method::PATCH);
    let (ready, more) = match body {
        Body::Bytes(bytes) => {
            // Some servers answer 411 without it.
            if bytes.is_empty() && expects_content {
                headers.insert(CONTENT_LENGTH, 0.into());
            }
            (bytes, None)
        }
        Body::Pieces(pieces) => {
            headers.insert(CONTENT_LENGTH, pieces.iter().map(Piece::len).sum::<u64>().into());
            let reader = Box::pin(PieceReader::new(&pieces)).await?;
            let chunks = stream::try_unfold(reader, |mut reader| async {
                Ok(reader.next_chunk().await?.map(|chunk| (chunk, reader)))
            });
            (Bytes::new(), Some(chunks.boxed()))
        }
        Body::Stream(stream) => (Bytes::new(), Some(stream.chunks().boxed())),
    };
    let body = Outgoing {
        is_upload: more.is_some() || ready.len() > FRAME,
        must_be_read: expects_content,
        ready,
        more: more.map(Mutex::new),
        progress: progress.reporter(),
    };
    let mut request = reqwest::Request::new(method, url);
    *request.headers_mut() = headers;
    *request.body_mut() = Some(reqwest::Body::wrap(body));
    Ok(request)
}

/// Every request has one, even a GET, since nothing else of ours travels with it through reqwest.
struct Outgoing {
    ready: Bytes,
    /// The mutex only makes it `Sync`.
    more: Option<Mutex<Chunks>>,
    is_upload: bool,
    /// Has even an empty body read once, since only then does a GOAWAY prove anything.
    must_be_read: bool,
    progress: Reporter,
}

impl http_body::Body for Outgoing {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let this = self.get_mut();
        this.progress.reach(Stage::Sending);
        this.must_be_read = false;
        if this.ready.is_empty() {
            let Some(more) = &mut this.more else { return Poll::Ready(None) };
            let more = more.get_mut().unwrap_or_else(PoisonError::into_inner);
            match ready!(more.poll_next_unpin(context)) {
                None => return Poll::Ready(None),
                Some(Ok(chunk)) => this.ready = chunk,
                Some(Err(error)) => {
                    // Passed through reqwest, it would be lost on HTTP/2, and another client's
                    // error inside it could be mistaken for this connection's.
                    this.progress.body_failed(error);
                    return Poll::Ready(Some(Err("the request body failed")));
                }
            }
        }
        let frame = this.ready.split_to(this.ready.len().min(FRAME));
        if this.is_upload && !frame.is_empty() {
            this.progress.upload_moved();
        }
        Poll::Ready(Some(Ok(Frame::data(frame))))
    }

    /// hyper's connections cannot write a request's head without asking this, and no layer above
    /// them asks it.
    fn is_end_stream(&self) -> bool {
        self.progress.reach(Stage::Taken);
        self.ready.is_empty() && self.more.is_none() && !self.must_be_read
    }

    fn size_hint(&self) -> SizeHint {
        match self.more {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.ready.len() as u64),
        }
    }
}
