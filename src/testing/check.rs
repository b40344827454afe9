//! Runs a caller under each fault in turn.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use super::{ServerFault, TestServer};

const FAULTS: [ServerFault; 8] = [
    ServerFault::LoseRequest,
    ServerFault::LoseAck,
    ServerFault::StatusBefore(StatusCode::TOO_MANY_REQUESTS),
    ServerFault::StatusBefore(StatusCode::SERVICE_UNAVAILABLE),
    ServerFault::StatusAfter(StatusCode::INTERNAL_SERVER_ERROR),
    ServerFault::StatusAfter(StatusCode::BAD_GATEWAY),
    ServerFault::StatusAfter(StatusCode::SERVICE_UNAVAILABLE),
    ServerFault::Delay(Duration::from_secs(1)),
];

/// Runs `operation` once for each fault, against a fresh server whose first request meets that
/// fault, and fails on the first run that has more than one effect.
///
/// The faults are a lost request, a lost ack, a 429 and a 503 before the effect, a 500, a 502
/// and a 503 after it, and a reply that is a second late, which tests only a shorter timeout.
/// Expired keys are not among them, as no caller is safe from a server that forgets its keys
/// early.
///
/// `operation` should do one thing, such as pay for one order, with whatever retries or
/// redeliveries your code has. Its result is ignored: giving up is safe. See the
/// [module](super) for an example.
///
/// # Errors
///
/// If a run had a second effect, or sent the server no request and so proved nothing.
pub async fn check_at_most_once<T>(
    mut operation: impl AsyncFnMut(&TestServer) -> T,
) -> Result<(), CheckError> {
    for fault in FAULTS {
        let server = TestServer::start().await;
        server.script([fault]);
        operation(&server).await;
        let (effects, requests) = (server.effects(), server.requests().len());
        if effects > 1 || requests == 0 {
            return Err(CheckError { fault, effects, requests });
        }
    }
    Ok(())
}

/// The run that failed [`check_at_most_once`].
#[derive(Clone, thiserror::Error)]
pub struct CheckError {
    fault: ServerFault,
    effects: usize,
    requests: usize,
}

impl CheckError {
    /// The fault that the run's first request met, or would have.
    pub fn fault(&self) -> ServerFault {
        self.fault
    }

    /// How many effects the run had.
    pub fn effects(&self) -> usize {
        self.effects
    }
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { fault, effects, requests } = self;
        if *requests == 0 {
            write!(f, "no request arrived in the run with {fault}; send it to `server.url()`")
        } else {
            write!(f, "after {fault}, {requests} requests had {effects} effects instead of one")
        }
    }
}

/// The message itself, since `Debug` is what a failing test prints.
impl fmt::Debug for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
