//! How a call can end other than with the server's last word.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::attempt::Heard;
use crate::response::CallReport;
use crate::{Attempt, Class, Response};

/// Any error, as a callback returns it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What became of an operation, over all its attempts and all its runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The effect has not happened, and only a later call can make it happen.
    NotApplied,
    /// The effect may have happened, or may yet.
    Unknown,
    /// The effect happened.
    Applied,
}

impl Outcome {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::NotApplied => "not_applied",
            Self::Unknown => "unknown",
            Self::Applied => "applied",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotApplied => "not applied",
            Self::Unknown => "unknown",
            Self::Applied => "applied",
        })
    }
}

/// Why a call stopped. What to do about it depends on the [`Outcome`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL, a header, the body, the name, the key or the policy is unusable.
    InvalidRequest,
    /// The journal could not be read or written.
    Journal,
    /// The policy's attempts are used up.
    AttemptsExhausted,
    /// The deadline has passed, or the next wait would pass it.
    Deadline,
    /// The server's `Retry-After` reaches past the deadline. See [`Error::retry_after`].
    RetryAfter,
    /// So many calls to this origin are failing that more retries would add to the outage.
    BudgetExhausted,
    /// The server may have seen the request, and no repeat is known to be harmless.
    NotRepeatable,
    /// The last reply or fault is not one that a repeat would mend.
    NotRetryable,
    /// The server may have forgotten the key, or the time set by `valid_for` is over.
    Expired,
    /// The name is in use for a different request.
    Mismatch,
    /// The server knows the key from a different request.
    KeyMismatch,
    /// The operation began under another credential, under which alone a repeat is harmless.
    CredentialChanged,
    /// The credentials callback gave something that cannot be sent.
    Credentials,
    /// This call did nothing, but another run of the same operation may have.
    OtherRun,
    /// A redirect was not followed.
    Redirect,
    /// The reply's body is larger than the client's limit.
    ResponseTooLarge,
    /// A streamed download broke off or stalled.
    Download,
    /// The operation is settled, but the journal holds no answer for it.
    AnswerNotStored,
    /// The journal does not hold the request, and this call cannot supply the same bytes.
    RequestNotStored,
    /// The journal has no such operation to resume.
    NotFound,
    /// From [`Response::error_for_status`].
    Status,
    /// From [`Response::json`].
    Decode,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InvalidRequest => "the request is invalid",
            Self::Journal => "the journal failed",
            Self::AttemptsExhausted => "attempts ran out",
            Self::Deadline => "time ran out before the deadline allowed an answer",
            Self::RetryAfter => "the server's Retry-After reaches past the deadline",
            Self::BudgetExhausted => "the retry budget for this origin is spent",
            Self::NotRepeatable => {
                "the server may have seen the request, and a repeat is not known to be harmless"
            }
            Self::NotRetryable => "a retry would not help",
            Self::Expired => "the time for sending has expired",
            Self::Mismatch => "the name is in use for a different request",
            Self::KeyMismatch => "the server knows the key from a different request",
            Self::CredentialChanged => "the operation began under another credential",
            Self::Credentials => "the credentials are unusable",
            Self::OtherRun => "this call did nothing, but another run of the operation may have",
            Self::Redirect => "a redirect was not followed",
            Self::ResponseTooLarge => "the reply is larger than max_response_size",
            Self::Download => "the download broke off",
            Self::AnswerNotStored => "the operation is settled, but its answer was not stored",
            Self::RequestNotStored => {
                "the request was not stored, and only its exact bytes may be sent again"
            }
            Self::NotFound => "the journal has no such open operation",
            Self::Status => "the server refused the request",
            Self::Decode => "the reply is not the expected JSON",
        })
    }
}

/// A call that ended without the server's last word. Decide what to do by its
/// [`outcome`](Self::outcome).
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
struct Details {
    kind: ErrorKind,
    outcome: Outcome,
    call: CallReport,
    response: Option<Response>,
    retry_after: Option<Duration>,
    /// A cause of our own making, which is known to hold no secret and so goes in the message.
    detail: Option<String>,
    source: Option<BoxError>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, outcome: Outcome, call: CallReport) -> Self {
        Self(Box::new(Details {
            kind,
            outcome,
            call,
            response: None,
            retry_after: None,
            detail: None,
            source: None,
        }))
    }

    pub(crate) fn with_response(mut self, response: Option<Response>) -> Self {
        self.0.response = response;
        self
    }

    pub(crate) fn with_retry_after(mut self, retry_after: Option<Duration>) -> Self {
        self.0.retry_after = retry_after;
        self
    }

    pub(crate) fn with_detail(mut self, detail: impl fmt::Display) -> Self {
        self.0.detail = Some(detail.to_string());
        self
    }

    pub(crate) fn with_cause(mut self, source: Option<BoxError>) -> Self {
        self.0.source = source;
        self
    }

    /// What became of the operation, over all attempts and all runs.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// Why the call stopped.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The last reply, if any attempt got one. Its body may be only the start of what was sent.
    pub fn response(&self) -> Option<&Response> {
        self.0.response.as_ref()
    }

    /// The attempts of this call.
    pub fn attempts(&self) -> &[Attempt] {
        &self.0.call.attempts
    }

    /// How long the last reply asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The idempotency key, to quote to the provider.
    pub fn key(&self) -> Option<&str> {
        self.0.call.key.as_deref()
    }

    /// The name that [`Client::status`](crate::Client::status) and
    /// [`Client::resume`](crate::Client::resume) take. For a keyed call without one, its key.
    pub fn operation(&self) -> Option<&str> {
        self.0.call.operation.as_deref()
    }
}

impl Details {
    fn advice(&self) -> &'static str {
        use ErrorKind::*;
        // Without a name the same call again is a new operation, so the advice is to resume.
        let named = self.call.operation.is_some() && self.call.operation != self.call.key;
        match (self.outcome, self.kind, self.call.class) {
            (_, Mismatch, _) => {
                "nothing was sent; repeat the first request, or use a new name for a new operation"
            }
            (Outcome::Applied, ..) => {
                "the operation was applied; do not repeat it, but look up its result"
            }
            (Outcome::NotApplied, InvalidRequest | Journal | Credentials, _) => {
                "nothing was applied; mend the cause and call again"
            }
            (Outcome::NotApplied, Decode | Status | AnswerNotStored, _) => "nothing was applied",
            (Outcome::NotApplied, ..) => "nothing was applied, so it is safe to try again later",
            (_, InvalidRequest | Journal | Credentials, class) if named || class.is_none() => {
                "the outcome is unknown, as it may have been sent before; mend the cause and repeat the same call"
            }
            (
                _,
                NotRepeatable | Expired | KeyMismatch | CredentialChanged | RequestNotStored
                | NotFound | Redirect,
                _,
            )
            | (_, _, Some(Class::NonIdempotent) | None) => {
                "the outcome is unknown; check with the server before sending it anew"
            }
            (_, _, Some(Class::Keyed)) if !named => {
                "the outcome is unknown; resume it by its key, as a new key could apply it twice"
            }
            _ => "the outcome is unknown; the same call, later, cannot apply it twice",
        }
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.call.operation {
            write!(f, "operation {name:?}: ")?;
        }
        write!(f, "{}", self.kind)?;
        if let Some(detail) = &self.detail {
            write!(f, ": {detail}")?;
        }
        match (self.call.attempts.last(), &self.response) {
            (Some(last), _) => write!(
                f,
                " ({}, attempt {}: {})",
                last.route,
                last.number,
                Heard(last.status, last.fault)
            )?,
            (None, Some(response)) => write!(f, " ({})", response.status())?,
            (None, None) => {}
        }
        write!(f, "; {}", self.advice())
    }
}

/// A client, contract or journal could not be set up. No operation is involved.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ConfigError {
    message: String,
    source: Option<BoxError>,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), source: None }
    }

    pub(crate) fn caused_by(self, source: impl Into<BoxError>) -> Self {
        Self { source: Some(source.into()), ..self }
    }
}

/// Why a request cannot be sent as written. It never quotes a value that may be secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadRequest(String);

impl BadRequest {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn from_display(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl From<BadRequest> for ConfigError {
    fn from(bad: BadRequest) -> Self {
        Self::new(bad.0)
    }
}
