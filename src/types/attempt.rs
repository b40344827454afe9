//! The account of one attempt.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::Verdict;

/// One try at a request. Redirects that it followed are part of it.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub(crate) number: u32,
    pub(crate) route: Arc<str>,
    pub(crate) key: Option<Arc<str>>,
    pub(crate) status: Option<StatusCode>,
    pub(crate) fault: Option<Fault>,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) duration: Duration,
    pub(crate) wait: Option<Duration>,
}

impl Attempt {
    /// Its place in this call, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The method and the contract's template, such as `POST /v1/orders/{id}`. Where the
    /// contract has no template for it, the method and the path.
    pub fn route(&self) -> &str {
        &self.route
    }

    /// The idempotency key that it carried.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The reply's status, if one arrived.
    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    /// What went wrong, if no whole reply arrived. A reply whose body was cut has a status too.
    pub fn fault(&self) -> Option<Fault> {
        self.fault
    }

    /// What the contract made of the reply.
    pub fn verdict(&self) -> Option<Verdict> {
        self.verdict
    }

    /// How long it took.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The backoff that followed, or `None` if the call ended here.
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "attempt {}: {}", self.number, Heard(self.status, self.fault))?;
        self.verdict.map_or(Ok(()), |verdict| write!(f, " ({verdict})"))
    }
}

/// A status, a fault, or both, in words.
pub(crate) struct Heard(pub(crate) Option<StatusCode>, pub(crate) Option<Fault>);

impl fmt::Display for Heard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(Some(status), Some(fault)) => write!(f, "{status}, then {fault}"),
            Self(Some(status), None) => write!(f, "{status}"),
            Self(None, Some(fault)) => write!(f, "{fault}"),
            Self(None, None) => f.write_str("no reply"),
        }
    }
}

/// Why an attempt got no whole reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// The credentials callback failed. Nothing was sent.
    Credentials,
    /// The HTTP stack would not send the request as it is written. Nothing was sent.
    Unsendable,
    /// The host's name did not resolve. Nothing was sent.
    Dns,
    /// No connection took the request, or none in time. Nothing was sent.
    Connect,
    /// The TLS handshake failed, most often over a certificate. Nothing was sent.
    Tls,
    /// An HTTP/2 server refused the stream unprocessed.
    StreamRefused,
    /// The request's file or stream could not be read, or the file has changed.
    RequestBody,
    /// The connection broke after the request may have arrived.
    ConnectionLost,
    /// Time ran out after the request may have arrived.
    Timeout,
    /// The reply's body is larger than the client's limit.
    ResponseTooLarge,
    /// A proxy answered `CONNECT` with 407: it wants credentials, or other ones. Nothing was sent.
    ProxyRefused,
    /// The reply is not valid HTTP, or does not decompress. The request may have arrived.
    MalformedReply,
    /// The reply has too many or too large headers, or on HTTP/2 invalid ones. The request may
    /// have arrived.
    HeadersTooLarge,
}

impl Fault {
    /// The value for OpenTelemetry's `error.type`.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Credentials => "credentials",
            Self::Unsendable => "unsendable",
            Self::Dns => "dns",
            Self::Connect => "connect",
            Self::Tls => "tls",
            Self::StreamRefused => "stream_refused",
            Self::RequestBody => "request_body",
            Self::ConnectionLost => "connection_lost",
            Self::Timeout => "timeout",
            Self::ResponseTooLarge => "response_too_large",
            Self::ProxyRefused => "proxy_refused",
            Self::MalformedReply => "malformed_reply",
            Self::HeadersTooLarge => "headers_too_large",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Credentials => "no credentials",
            Self::Unsendable => "not a sendable request",
            Self::Dns => "name lookup failed",
            Self::Connect => "could not connect",
            Self::Tls => "TLS handshake or certificate failure",
            Self::StreamRefused => "stream refused",
            Self::RequestBody => "request body unreadable or changed",
            Self::ConnectionLost => "connection lost",
            Self::Timeout => "timed out",
            Self::ResponseTooLarge => "body too large",
            Self::ProxyRefused => "the proxy requires authentication (407)",
            Self::MalformedReply => "malformed reply",
            Self::HeadersTooLarge => "the reply has too many or too large headers",
        })
    }
}
