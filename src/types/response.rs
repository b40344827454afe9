//! A reply that has been read whole.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::{HeaderMap, StatusCode};
use url::Url;

use super::request::{HeaderNames, media_type};
use crate::{Attempt, Class, Outcome, Verdict};

/// A reply, with its body already read.
///
/// From `send`, it is the server's last word: [`is_success`](Self::is_success) means that the
/// operation was applied, and anything else that it was not. Applied is not "paid": a charge can
/// be created as `failed`, so read the body.
#[derive(Clone)]
#[must_use = "the server may have refused: check `is_success` or call `error_for_status`"]
pub struct Response {
    pub(crate) answer: Answer,
    pub(crate) verdict: Verdict,
    pub(crate) replayed: bool,
    /// How long the reply asked us to wait.
    pub(crate) retry_after: Option<Duration>,
    pub(crate) redirected_to: Option<Box<Url>>,
    /// The operation's outcome, for errors made from this response.
    pub(crate) outcome: Outcome,
    pub(crate) call: CallReport,
}

/// The part of a response that the journal keeps.
#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) existing_id: Option<String>,
}

/// What a response and an error both tell of their call.
#[derive(Debug, Clone, Default)]
pub(crate) struct CallReport {
    /// Unknown for a request too malformed to classify.
    pub(crate) class: Option<Class>,
    pub(crate) operation: Option<Arc<str>>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) attempts: Vec<Attempt>,
}

impl Response {
    /// An answer that the journal or a look-up gave, in place of the server.
    pub(crate) fn recalled(
        answer: Answer,
        verdict: Verdict,
        outcome: Outcome,
        call: CallReport,
    ) -> Self {
        let (replayed, retry_after, redirected_to) = (true, None, None);
        Self { answer, verdict, replayed, retry_after, redirected_to, outcome, call }
    }

    /// The HTTP status. To learn whether the operation was applied, ask
    /// [`is_success`](Self::is_success).
    pub fn status(&self) -> StatusCode {
        self.answer.status
    }

    /// The headers. An answer from the journal has no cookies or other secret headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.answer.headers
    }

    /// The URL that gave this reply, if this call followed a redirect to it.
    #[cfg_attr(not(feature = "middleware"), allow(dead_code))]
    pub(crate) fn redirected_to(&self) -> Option<&Url> {
        self.redirected_to.as_deref()
    }

    /// The body.
    pub fn bytes(&self) -> &Bytes {
        &self.answer.body
    }

    /// The body as text, in the charset of its `Content-Type` or else UTF-8. Malformed bytes
    /// become U+FFFD.
    pub fn text(&self) -> String {
        self.charset().decode(self.bytes()).0.into_owned()
    }

    pub(crate) fn charset(&self) -> &'static Encoding {
        let mime = media_type(self.headers());
        let charset = mime.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
        charset.and_then(|name| Encoding::for_label(name.as_str().as_bytes())).unwrap_or(UTF_8)
    }

    /// Whether the verdict is [`Applied`](Verdict::Applied). That is usually a 2xx, but also a
    /// 404 to a repeated DELETE, or a status that the contract reads as "already created".
    pub fn is_success(&self) -> bool {
        self.verdict == Verdict::Applied
    }

    /// What the contract made of this reply.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The attempts of this call. Empty for an answer from the journal.
    pub fn attempts(&self) -> &[Attempt] {
        &self.call.attempts
    }

    /// The idempotency key, if the route is keyed.
    pub fn key(&self) -> Option<&str> {
        self.call.key.as_deref()
    }

    /// Whether this answer came from the journal, or the server marked it as a replay.
    pub fn replayed(&self) -> bool {
        self.replayed
    }

    /// The id of the resource, where the server answers a repeat with "already created" in
    /// place of the resource itself, as GoCardless does.
    pub fn existing_id(&self) -> Option<&str> {
        self.answer.existing_id.as_deref()
    }
}

impl From<Response> for http::Response<Bytes> {
    fn from(response: Response) -> Self {
        let Answer { status, headers, body, .. } = response.answer;
        let mut converted = Self::new(body);
        *converted.status_mut() = status;
        *converted.headers_mut() = headers;
        converted
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("answer", &self.answer)
            .field("verdict", &self.verdict)
            .field("replayed", &self.replayed)
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

/// Shows no header value or body, since replies hold secrets too.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer")
            .field("status", &self.status)
            .field("headers", &HeaderNames(&self.headers))
            .field("body_len", &self.body.len())
            .finish()
    }
}
