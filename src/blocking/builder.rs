//! Setting up a blocking client.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue};
use tokio::task::spawn_blocking;

use super::{Client, runtime};
use crate::{
    Attempt, BoxError, CallSummary, ConfigError, Contract, Credentials, CredentialsRequest,
    Finding, Journal, Operation, RetryPolicy,
};

/// Sets up a blocking [`Client`]. Start from [`Client::builder`].
#[derive(Debug, Default)]
#[must_use]
pub struct ClientBuilder(pub(super) crate::ClientBuilder);

impl ClientBuilder {
    /// See [`ClientBuilder::new`](crate::ClientBuilder::new).
    pub fn new() -> Self {
        Self::default()
    }

    setters! { ClientBuilder:
        contract(contract: Contract);
        journal(journal: impl Journal);
        retry(policy: impl Into<RetryPolicy>);
        bearer_auth(token: impl Display);
        basic_auth(user: impl Display, password: Option<impl Display>);
        account(id: impl AsRef<str>);
        random_keys();
        default_header(name: impl TryInto<HeaderName>, value: impl TryInto<HeaderValue>);
        user_agent(value: impl TryInto<HeaderValue>);
        connect_timeout(timeout: Duration);
        on_attempt(observer: impl Fn(&Attempt) + Send + Sync + 'static);
        on_call(observer: impl Fn(&CallSummary<'_>) + Send + Sync + 'static);
        max_response_size(bytes: usize);
        store_request_bodies(store: bool);
        store_answers(store: bool);
        keep_settled(duration: Duration);
        quiet_period(period: Duration);
        shutdown_grace(grace: Duration);
        #[cfg(feature = "rate-limit")]
        rate_limit(per_second: u32);
        configure_http(configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder);
    }

    /// See [`ClientBuilder::credentials`](crate::ClientBuilder::credentials). The callback may
    /// block: it runs on a thread of its own, so the call's deadline still holds.
    pub fn credentials(
        self,
        callback: impl Fn(CredentialsRequest) -> Result<Credentials, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let callback = Arc::new(callback);
        Self(self.0.credentials(move |request| {
            let callback = Arc::clone(&callback);
            async { spawn_blocking(move || callback(request)).await? }
        }))
    }

    /// See [`ClientBuilder::look_up`](crate::ClientBuilder::look_up). The callback may block, as
    /// that for [`credentials`](Self::credentials) may.
    pub fn look_up(
        self,
        callback: impl Fn(Client, Operation) -> Result<Option<Finding>, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let callback = Arc::new(callback);
        Self(self.0.look_up(async |client, operation| {
            spawn_blocking(move || callback(Client(client), operation)).await?
        }))
    }

    /// See [`ClientBuilder::build`](crate::ClientBuilder::build).
    pub fn build(self) -> Result<Client, ConfigError> {
        let runtime = runtime::start()
            .map_err(|cause| ConfigError::new("cannot start a Tokio runtime").caused_by(cause))?;
        let _entered = runtime.enter();
        self.0.build().map(Client)
    }
}
