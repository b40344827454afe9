//! The reasons for which a call stops.

use std::fmt;

/// Why a call stopped. What to do about it depends on the [`Outcome`](crate::Outcome).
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
    /// The server's `Retry-After` reaches past the deadline. See [`Error::retry_after`](crate::Error::retry_after).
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
    /// The operation began under another credential: in another [mode](crate::Mode), or with a
    /// secret that is not known to be the same [account](crate::ClientBuilder::account)'s.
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
    /// From [`Response::error_for_status`](crate::Response::error_for_status).
    Status,
    /// From [`Response::json`](crate::Response::json).
    Decode,
    /// The client is [shutting down](crate::Client::shutdown).
    Shutdown,
    /// The queued request was cancelled, which closed its name.
    Cancelled,
    /// The operation is [paused](crate::Client::pause).
    Paused,
    /// The server answered a key's first send as a repeat, so another journal has sent it: one
    /// that was lost, or another deployment's. [`Error::response`](crate::Error::response) has the
    /// answer, which may be to another deployment's operation of the same name.
    SentElsewhere,
    /// The queued request is older than what its journal remembers, and may have been sent.
    TooOld,
    /// The request is still queued, and was not sent just now.
    Queued,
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
            Self::Shutdown => "the client is shutting down",
            Self::Cancelled => "the request was cancelled",
            Self::Paused => "the operation is paused",
            Self::SentElsewhere => "the server knows its key, so another journal has sent it",
            Self::TooOld => "it is older than what the journal remembers, and may have been sent",
            Self::Queued => "the request is still queued",
        })
    }
}
