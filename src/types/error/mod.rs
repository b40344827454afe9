//! How a call can end other than with the server's last word.

mod kind;
mod of_response;
mod wrapped;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use self::kind::ErrorKind;
use super::attempt::Heard;
use super::response::CallReport;
use crate::{Attempt, BoxError, Class, Outcome, Response};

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
    /// A cause of our own making, which is known to hold no secret and so goes in the message.
    detail: Option<String>,
    source: Option<BoxError>,
    /// Whether it has become the cause of another call's error.
    is_cause: AtomicBool,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, outcome: Outcome, call: CallReport) -> Self {
        Self(Box::new(Details {
            kind,
            outcome,
            call,
            response: None,
            detail: None,
            source: None,
            is_cause: false.into(),
        }))
    }

    pub(crate) fn with_response(mut self, response: Option<Response>) -> Self {
        self.0.response = response;
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn with_outcome(mut self, outcome: Outcome) -> Self {
        self.0.outcome = outcome;
        if let Some(response) = &mut self.0.response {
            response.outcome = outcome;
        }
        self
    }

    /// For an error of our own, which holds no secret: it is the source, and in the message too.
    pub(crate) fn because(self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.with_detail(&cause).with_cause(Some(cause.into()))
    }

    pub(crate) fn report(&self) -> &CallReport {
        &self.0.call
    }

    pub(crate) fn with_detail(mut self, detail: impl fmt::Display) -> Self {
        self.0.detail = Some(detail.to_string());
        self
    }

    pub(crate) fn with_cause(mut self, source: Option<BoxError>) -> Self {
        if let Some(cause) = &source {
            wrapped::mark_as_cause(&**cause);
        }
        self.0.source = source;
        self
    }

    /// Why a queued request waits, for a listing: without its name, or advice to a caller.
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn in_brief(&self) -> String {
        let Details { kind, detail, call, .. } = &*self.0;
        let heard = call.attempts.last().map(|last| Heard(last.status, last.fault).to_string());
        let kind = (*kind != ErrorKind::Queued || heard.is_none()).then(|| kind.to_string());
        [heard, kind, detail.clone()].into_iter().flatten().collect::<Vec<_>>().join("; ")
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
        self.response()?.retry_after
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
            (_, Queued, _) => "it is still owed, and its handler will hear the outcome",
            (_, Mismatch, _) => {
                "nothing was sent; repeat the first request, or use a new name for a new operation"
            }
            (Outcome::Unknown, SentElsewhere, _) => {
                "look at the provider, since even after a failure a later try may have succeeded. If a journal was lost or is not shared, or a proxy repeated the request, it is this operation: resolve it, and share one journal. If another deployment uses the same names, it is theirs: give the newer one its own scope"
            }
            (Outcome::Applied, ..) => {
                "the operation was applied; do not repeat it, but look up its result"
            }
            (Outcome::NotApplied, InvalidRequest | Journal | Credentials, _) => {
                "nothing was applied; mend the cause and call again"
            }
            (Outcome::NotApplied, Decode | Status | AnswerNotStored | Cancelled, _) => {
                "nothing was applied"
            }
            (Outcome::NotApplied, ..) => "nothing was applied, so it is safe to try again later",
            (_, InvalidRequest | Journal | Credentials, class) if named || class.is_none() => {
                "the outcome is unknown, as it may have been sent before; mend the cause and repeat the same call"
            }
            (
                _,
                NotRepeatable | Expired | KeyMismatch | CredentialChanged | RequestNotStored
                | NotFound | Redirect | TooOld | Paused,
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
