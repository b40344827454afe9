//! Sending a request within its time limits.

use std::pin::pin;
use std::time::Duration;

use super::{FaultWithCause, Head, Progress, SendError, Transport};
use crate::Fault;
use crate::types::request::Request;
use crate::types::runtime::Runtime;

/// How long one request may take, from now to its reply's last byte.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    /// Starts again whenever an upload makes progress.
    pub(crate) timeout: Duration,
    /// Holds whatever the progress.
    pub(crate) longest: Duration,
}

/// The head of the reply, and the time that is left for its body.
pub(crate) async fn send_within<T: Transport>(
    transport: &T,
    runtime: &impl Runtime,
    request: Request,
    limits: Limits,
) -> Result<(Head<T::Body>, Duration), SendError> {
    let (began, progress) = (runtime.now(), Progress::default());
    let time_left = || {
        let elapsed = runtime.now().since(began);
        let stalled = progress.since_upload_moved().unwrap_or(elapsed);
        limits.timeout.saturating_sub(stalled).min(limits.longest.saturating_sub(elapsed))
    };
    {
        let mut sending = pin!(transport.send(request, &progress));
        let mut limit = limits.timeout.min(limits.longest);
        loop {
            if let Some(sent) = runtime.within(limit, sending.as_mut()).await {
                return Ok((sent?, time_left()));
            }
            limit = time_left();
            if limit.is_zero() || progress.since_upload_moved().is_none() {
                break;
            }
        }
    }
    // Asked only now that `sending` is dropped, and with it a request that was still connecting.
    Err(if progress.never_left() {
        SendError::NotSent(FaultWithCause::new(Fault::Connect, "time ran out while connecting"))
    } else {
        SendError::Broken(Fault::Timeout.into())
    })
}
