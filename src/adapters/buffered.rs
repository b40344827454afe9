//! Sending another library's body, which is read whole so that it can be recorded and repeated.

use bytes::Bytes;
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::{Instant, timeout};

use crate::types::invalid::BadRequest;
use crate::{BoxError, Error, OperationName, RequestBuilder, Response, RetryPolicy};

const MAX_BODY: usize = 64 << 20;

pub(super) async fn send(
    name: Option<OperationName>,
    mut request: RequestBuilder,
    body: impl Body<Error: Into<BoxError>>,
    policy: RetryPolicy,
) -> Result<Response, Error> {
    request.offer_name(name);
    let began = Instant::now();
    let too_slow = || BadRequest::new("reading its body took the whole deadline");
    let body = timeout(policy.deadline, read(body)).await.unwrap_or_else(|_| Err(too_slow()));
    let request = match body {
        Ok(body) => request
            .body(body)
            .retry(policy.deadline(policy.deadline.saturating_sub(began.elapsed()))),
        // Still the client's to report: an earlier call under this name may have been sent.
        Err(problem) => request.invalid(problem),
    };
    request.send().await
}

async fn read(body: impl Body<Error: Into<BoxError>>) -> Result<Bytes, BadRequest> {
    let too_large = || {
        BadRequest::new(format!(
            "its body is over {} MiB; send it with RequestBuilder::file or stream",
            MAX_BODY >> 20
        ))
    };
    if body.size_hint().lower() > MAX_BODY as u64 {
        return Err(too_large());
    }
    match Limited::new(body, MAX_BODY).collect().await {
        Ok(collected) if collected.trailers().is_some() => {
            Err(BadRequest::new("its body has trailers, which cannot be sent"))
        }
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(BadRequest::new(format!("cannot read its body: {error}"))),
    }
}

/// The verdict goes along, since the status alone can mislead.
pub(super) fn reply(response: Response) -> http::Response<Bytes> {
    let verdict = response.verdict();
    let mut reply = http::Response::from(response);
    reply.extensions_mut().insert(verdict);
    reply
}
