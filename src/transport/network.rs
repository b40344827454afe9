//! The real network: reqwest, and the settings of its connection pool.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderName;

use super::{FaultWithCause, Head, Progress, ReplyBody, SendError, Transport, failure, outgoing};
use crate::types::request::Request;
use crate::{BoxError, ConfigError, Fault};

/// Servers close an idle connection after as little as two seconds, and a close that crosses a
/// write leaves it in doubt. reqwest lets no request choose its connection, so this holds for all.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// An HTTP/2 connection stays in the pool however many of its requests time out. A ping finds a
/// silent one, and these two together are under the default attempt timeout.
const PING_AFTER: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(15);

/// reqwest, or why it could not start. [`Client::new`](crate::Client::new) returns no error, so
/// there each call reports it.
pub(crate) struct Http(Result<reqwest::Client, Arc<reqwest::Error>>);

impl Http {
    /// The settings that a program may change.
    pub(crate) fn defaults() -> reqwest::ClientBuilder {
        reqwest::ClientBuilder::new()
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http2_keep_alive_interval(PING_AFTER)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            // Otherwise hyper sets the ping's timer only when something wakes the connection.
            .http2_keep_alive_while_idle(true)
    }

    pub(crate) fn new(builder: reqwest::ClientBuilder, connect_timeout: Duration) -> Self {
        // A resend or a redirect beneath us would void the proof that a request was not sent.
        let builder = builder
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(connect_timeout);
        Self(builder.build().map_err(Arc::new))
    }

    /// The names of the headers that reqwest adds to any request that lacks them. Only its `Debug`
    /// tells them, with one on each line.
    pub(crate) fn default_headers(&self) -> Vec<HeaderName> {
        let shown = self.0.as_ref().map(|client| format!("{client:#?}")).unwrap_or_default();
        let lines = shown.lines().map(str::trim).skip_while(|line| *line != "default_headers: {");
        lines.skip(1).map_while(|line| line.split('"').nth(1)?.parse().ok()).collect()
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Err(cause) = &self.0 else { return Ok(()) };
        Err(ConfigError::new("cannot set up HTTP").caused_by(Arc::clone(cause)))
    }
}

impl Transport for Http {
    type Body = reqwest::Response;

    async fn send(
        &self,
        request: Request,
        progress: &Progress,
    ) -> Result<Head<Self::Body>, SendError> {
        let not_sent =
            |fault, cause: BoxError| SendError::NotSent(FaultWithCause::new(fault, cause));
        let client =
            self.0.as_ref().map_err(|cause| not_sent(Fault::Unsendable, cause.clone().into()))?;
        let request = outgoing::convert(request, progress).await;
        let request = request.map_err(|cause| not_sent(Fault::RequestBody, cause.into()))?;
        let sent = client.execute(request).await;
        let mut response =
            sent.map_err(|error| failure::before_reply(error.without_url(), progress))?;
        Ok(Head {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: response,
        })
    }
}

impl ReplyBody for reqwest::Response {
    fn declared_len(&self) -> Option<u64> {
        self.content_length()
    }

    async fn next_chunk(&mut self) -> Result<Option<Bytes>, FaultWithCause> {
        self.chunk().await.map_err(|error| failure::in_reply_body(error.without_url()))
    }
}
