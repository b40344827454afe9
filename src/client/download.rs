//! A reply that is read as it arrives.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use crate::transport::ReplyBody;
use crate::types::runtime::{Runtime, Tokio};
use crate::{Attempt, Error, ErrorKind, Fault, Outcome, Response};

/// A successful reply whose body is still to be read, from
/// [`RequestBuilder::download`](crate::RequestBuilder::download).
///
/// ```
/// # use tokio::io::AsyncWriteExt;
/// # async fn save(client: onceward::Client) -> Result<(), onceward::BoxError> {
/// let mut download = client.get("/v1/reports/2026.csv").download().await?;
/// let mut file = tokio::fs::File::create("2026.csv").await?;
/// while let Some(chunk) = download.chunk().await? {
///     file.write_all(&chunk).await?;
/// }
/// file.flush().await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Download {
    head: Response,
    rest: Rest,
    idle_timeout: Duration,
}

enum Rest {
    Arriving(Box<reqwest::Response>),
    /// A contract's rule made a success of a reply that had been read whole.
    Read(Option<Bytes>),
    Broken(Fault),
}

impl Download {
    pub(super) fn new(
        head: Response,
        stream: Option<reqwest::Response>,
        idle_timeout: Duration,
    ) -> Self {
        let rest = match stream {
            Some(stream) => Rest::Arriving(Box::new(stream)),
            None => Rest::Read(Some(head.bytes().clone())),
        };
        Self { head, rest, idle_timeout }
    }

    /// The HTTP status.
    pub fn status(&self) -> StatusCode {
        self.head.status()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.head.headers()
    }

    /// The attempts that it took to get the headers.
    pub fn attempts(&self) -> &[Attempt] {
        self.head.attempts()
    }

    /// The next part of the body, or `None` at its end.
    ///
    /// # Errors
    ///
    /// If the body is cut or stalls, and on every call after that. A cut cannot be seen in a
    /// body that has neither a length nor chunks, as only HTTP/1.0 servers still send.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let failure = match &mut self.rest {
            Rest::Read(bytes) => return Ok(bytes.take()),
            Rest::Broken(fault) => (*fault).into(),
            Rest::Arriving(body) => {
                match Tokio.within(self.idle_timeout, body.next_chunk()).await {
                    Some(Ok(chunk)) => return Ok(chunk),
                    Some(Err(failure)) => failure,
                    None => Fault::Timeout.into(),
                }
            }
        };
        self.rest = Rest::Broken(failure.fault);
        let error = Error::new(ErrorKind::Download, Outcome::NotApplied, self.head.call.clone());
        Err(error.with_detail(failure.fault).with_cause(failure.cause))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download").field("status", &self.status()).finish_non_exhaustive()
    }
}
