//! What can be made to go wrong with one request.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

/// What a [`TestServer`](super::TestServer) does wrong with one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ServerFault {
    /// Closes the connection without acting on the request.
    LoseRequest,
    /// Acts on the request, then closes the connection without a reply. To the caller, this
    /// looks exactly like [`LoseRequest`](Self::LoseRequest).
    LoseAck,
    /// Acts on the request, but takes this long to reply. Meanwhile a repeat of its key gets 409.
    Delay(Duration),
    /// Replies with this status without acting on the request, as a rate limiter does.
    StatusBefore(StatusCode),
    /// Acts on the request, then replies with this status in place of the answer, as a gateway
    /// does when it gives up on its upstream.
    StatusAfter(StatusCode),
    /// Forgets every key, then serves the request as usual.
    ExpireKeys,
}

impl fmt::Display for ServerFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoseRequest => f.write_str("a lost request"),
            Self::LoseAck => f.write_str("a lost ack"),
            Self::Delay(delay) => write!(f, "a reply delayed by {delay:?}"),
            Self::StatusBefore(status) => write!(f, "a {status} before the effect"),
            Self::StatusAfter(status) => write!(f, "a {status} after the effect"),
            Self::ExpireKeys => f.write_str("expired keys"),
        }
    }
}
