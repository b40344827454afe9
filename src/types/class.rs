//! The two vocabularies of a contract: what a request is, and what a reply means.

use std::fmt;

use http::Method;
use serde::{Deserialize, Serialize};

/// Whether a request may be sent a second time.
///
/// `Display` spells it as a contract file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// Has no effect. Sent again after any temporary failure.
    Safe,
    /// Leaves the same end state however often it runs. Sent again after any temporary failure.
    Idempotent,
    /// The server runs it once for each idempotency key. Sent again with the same key and bytes,
    /// while the server still holds the key.
    Keyed,
    /// Each arrival may have an effect. Never sent again once the server may have acted on it.
    NonIdempotent,
}

impl Class {
    /// What HTTP itself promises of a method (RFC 9110, section 9.2).
    pub(crate) fn of_method(method: &Method) -> Self {
        match method.as_str() {
            "GET" | "HEAD" | "OPTIONS" | "TRACE" | "QUERY" => Self::Safe,
            "PUT" | "DELETE" => Self::Idempotent,
            _ => Self::NonIdempotent,
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safe => "safe",
            Self::Idempotent => "idempotent",
            Self::Keyed => "keyed",
            Self::NonIdempotent => "non_idempotent",
        })
    }
}

/// What one reply says about the operation.
///
/// `Display` spells it as a contract file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The effect happened.
    Applied,
    /// The server has stored this failure under the key, so no attempt can succeed.
    Rejected,
    /// This attempt did nothing. That says nothing about any other attempt.
    Refused,
    /// Another attempt with this key is running.
    InProgress,
    /// The request may have been applied.
    Indeterminate,
    /// The server knows this key from another request.
    KeyMismatch,
    /// The server promises that it did not start on this attempt, so a request of any class may
    /// be sent again. Like [`Refused`](Self::Refused), it says nothing about any other attempt.
    /// Only a [`ReplyRule`](crate::ReplyRule) gives this verdict.
    Unprocessed,
}

impl Verdict {
    /// Whether the verdict speaks of a key, and so cannot describe a request without one.
    pub(crate) fn needs_key(self) -> bool {
        matches!(self, Self::Rejected | Self::InProgress | Self::KeyMismatch)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Applied => "applied",
            Self::Rejected => "rejected",
            Self::Refused => "refused",
            Self::InProgress => "in_progress",
            Self::Indeterminate => "indeterminate",
            Self::KeyMismatch => "key_mismatch",
            Self::Unprocessed => "unprocessed",
        })
    }
}
