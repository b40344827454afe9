//! What an error from reqwest proves, and which fault it is.

use std::io;

use super::{FaultWithCause, Progress, SendError, Stage};
use crate::Fault;
use crate::types::causes::{Cause, causes, find};

/// There are two proofs that the server did nothing: no connection took the request, or an
/// HTTP/2 server disowned it. All else is doubt.
pub(super) fn before_reply(error: reqwest::Error, progress: &Progress) -> SendError {
    if progress.never_left() {
        SendError::NotSent(unconnected(error))
    } else if let Some(cause) = progress.take_body_error() {
        SendError::Broken(FaultWithCause::new(Fault::RequestBody, cause))
    } else if find(&error).is_some_and(|h2| is_disowned(h2, progress.stage())) {
        SendError::NotSent(FaultWithCause::new(Fault::StreamRefused, error))
    } else if find(&error).is_some_and(is_too_large) || find(&error).is_some_and(is_refused_head) {
        SendError::Broken(FaultWithCause::new(Fault::HeadersTooLarge, error))
    } else if find(&error).is_some_and(hyper::Error::is_parse) {
        SendError::Broken(FaultWithCause::new(Fault::MalformedReply, error))
    } else {
        SendError::Broken(interrupted(error))
    }
}

pub(super) fn in_reply_body(error: reqwest::Error) -> FaultWithCause {
    // What does not come from the connection comes from the decompressor.
    let corrupt = find::<hyper::Error>(&error).is_none()
        && find::<io::Error>(&error).is_some_and(|io| io.kind() != io::ErrorKind::UnexpectedEof);
    if corrupt && !error.is_timeout() {
        FaultWithCause::new(Fault::MalformedReply, error)
    } else {
        interrupted(error)
    }
}

/// RFC 9113, section 8.7.
fn is_disowned(error: &h2::Error, stage: Stage) -> bool {
    let unprocessed = match error.reason() {
        Some(h2::Reason::REFUSED_STREAM) => error.is_reset(),
        // h2 fails a stream with a GOAWAY only if it is above the last id. But hyper asks the
        // connection for its error between queueing the head and reading the body, and gets the
        // GOAWAY there whatever the id.
        Some(h2::Reason::NO_ERROR) => error.is_go_away() && stage == Stage::Sending,
        _ => false,
    };
    unprocessed && error.is_remote()
}

/// hyper's own test for this is behind its server's feature.
fn is_too_large(error: &hyper::Error) -> bool {
    error.is_parse() && error.to_string().contains("too large")
}

/// h2 resets a stream in the same way whether its headers are too large or invalid.
fn is_refused_head(error: &h2::Error) -> bool {
    error.is_library() && error.is_reset() && error.reason() == Some(h2::Reason::PROTOCOL_ERROR)
}

fn unconnected(error: reqwest::Error) -> FaultWithCause {
    // hyper-util exports the type of neither error. Our own features cannot tell whether there
    // is TLS, since the app may have turned on reqwest's by itself.
    let says = |text: &str| causes(&error).any(|cause| cause.to_string() == text);
    if says("invalid URL, scheme is not http") {
        let remedy = "https needs onceward's feature `rustls` or `native-tls`";
        return FaultWithCause::new(Fault::Unsendable, remedy);
    }
    let fault = if says("tunnel error: proxy authorization required") {
        Fault::ProxyRefused
    } else if error.is_builder() {
        Fault::Unsendable
    } else if error.is_dns() {
        Fault::Dns
    } else if causes(&error).any(is_tls_failure) {
        Fault::Tls
    } else {
        Fault::Connect
    };
    FaultWithCause::new(fault, error)
}

/// rustls reports `InvalidData`; native-tls has only its message.
fn is_tls_failure(cause: &Cause) -> bool {
    cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::InvalidData)
        || cause.to_string().contains("certificate")
}

fn interrupted(error: reqwest::Error) -> FaultWithCause {
    let fault = if error.is_timeout() { Fault::Timeout } else { Fault::ConnectionLost };
    FaultWithCause::new(fault, error)
}
