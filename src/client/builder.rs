//! Setting up a client.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::header::USER_AGENT;
use http::{HeaderName, HeaderValue};

use super::Client;
use super::look_up::LookUp;
use super::name;
use super::target::Target;
use crate::contract::KeyPlace;
use crate::engine::credentials::CredentialSource;
use crate::engine::{Engine, Pruner, Settings, check_name};
use crate::transport::Http;
use crate::types::base::Base;
use crate::types::headers::{self, HeaderList};
use crate::types::runtime::{FOREVER, Runtime, Tokio};
use crate::{
    Attempt, BoxError, CallSummary, ConfigError, Contract, Credentials, CredentialsRequest,
    Journal, RetryPolicy,
};

/// Sets up a [`Client`]. Start from [`Client::builder`]. Mistakes are reported by
/// [`build`](Self::build).
#[must_use]
pub struct ClientBuilder {
    base: Option<Target>,
    pub(super) settings: Settings,
    headers: HeaderList,
    http: reqwest::ClientBuilder,
    connect_timeout: Duration,
    pub(super) look_up: Option<LookUp>,
}

impl ClientBuilder {
    /// Starts on a client without a base URL, which takes absolute URLs. It has no one origin,
    /// and so can have no contract or credentials.
    pub fn new() -> Self {
        Self {
            base: None,
            settings: Settings::default(),
            headers: HeaderList::default(),
            http: Http::defaults(),
            connect_timeout: Duration::from_secs(5),
            look_up: None,
        }
    }

    pub(super) fn with_base(url: &str) -> Self {
        let mut builder = Self::new();
        builder.base = Target::base(url).map_err(|problem| builder.headers.fail(problem)).ok();
        builder
    }

    /// What the server promises about repeats. [`Contract::http`] by default.
    pub fn contract(mut self, contract: Contract) -> Self {
        self.settings.contract = Arc::new(contract);
        self
    }

    /// Where keyed and named operations are recorded. Every process that may run the same
    /// operation must use the same journal.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.settings.journal = Some(journal.store());
        self
    }

    /// How often and for how long calls try, unless a request has its own policy.
    pub fn retry(mut self, policy: impl Into<RetryPolicy>) -> Self {
        self.settings.policy = policy.into();
        self
    }

    /// Sends `Authorization: Bearer <token>`. For a token that expires, use
    /// [`credentials`](Self::credentials).
    pub fn bearer_auth(mut self, token: impl Display) -> Self {
        self.headers.replace(headers::bearer(token));
        self
    }

    /// Sends `Authorization: Basic …`.
    pub fn basic_auth(mut self, user: impl Display, password: Option<impl Display>) -> Self {
        self.headers.replace(headers::basic(user, password));
        self
    }

    /// Says that the secret may change, but that within each [scope](Client::scoped) it is this one
    /// account's. A client with a rotated secret can then finish what the old one began.
    ///
    /// It changes no name, so it can be added at any time. Without it, an operation belongs to the
    /// secret that began it, and any other gets [`CredentialChanged`](crate::ErrorKind::CredentialChanged).
    /// It does not cover a request's own token in place of the client's. An id is 1 to 512 bytes
    /// without control characters, and is not sent.
    pub fn account(mut self, id: impl AsRef<str>) -> Self {
        check_name("an account", id.as_ref()).unwrap_or_else(|problem| self.headers.fail(problem));
        self.settings.account = Some(id.as_ref().into());
        self
    }

    /// Draws every idempotency key at random.
    ///
    /// By default a named operation's first key is derived from its name, its request and the
    /// client's secret, so that the server knows it again even if the journal is lost. Turn that off
    /// where names are meant to be used again with a new journal, as in a test suite.
    pub fn random_keys(mut self) -> Self {
        self.settings.random_keys = true;
        self
    }

    /// Asks `callback` before each attempt, so that it can refresh a token or sign the request.
    ///
    /// If it fails, that attempt is not sent. After a 401 it is
    /// [told](CredentialsRequest::was_rejected), and the request is retried once where its class
    /// allows. Within one scope it must always answer for the same account. A request that has
    /// an `Authorization` of its own is sent with that.
    ///
    /// ```
    /// # use onceward::{Client, Credentials};
    /// # async fn token(force_refresh: bool) -> std::io::Result<String> { Ok("t".into()) }
    /// let client = Client::builder("https://api.example.com")
    ///     .credentials(|request| async move {
    ///         Ok(Credentials::bearer(token(request.was_rejected()).await?))
    ///     })
    ///     .build()?;
    /// # Ok::<(), onceward::ConfigError>(())
    /// ```
    pub fn credentials<F>(
        mut self,
        callback: impl Fn(CredentialsRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Credentials, BoxError>> + Send + 'static,
    {
        // A token that it fetches is no part of the operation.
        let ask = move |request| name::within(None, callback(request)).boxed();
        let source = CredentialSource::new(Box::new(ask));
        self.settings.credentials = Some(source);
        self
    }

    /// Sends this header with every request that does not set it. It is stored with the request,
    /// unless it is secret: by its name, by the [contract](Contract::secret_header), or because its
    /// value is [marked sensitive](HeaderValue::set_sensitive).
    pub fn default_header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        self.headers.replace(headers::parse(name, value));
        self
    }

    /// Sends this `User-Agent`, to every origin.
    pub fn user_agent(mut self, value: impl TryInto<HeaderValue>) -> Self {
        match headers::parse(USER_AGENT, value) {
            Ok((_, value)) => self.http = self.http.user_agent(value),
            Err(problem) => self.headers.fail(problem),
        }
        self
    }

    /// The time to make a connection; 5 s by default, and cut to stay under the policy's attempt
    /// timeout. An attempt that any limit ends while it is still connecting was not sent.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// Calls `observer` after each attempt, for metrics or progress. It must not block.
    pub fn on_attempt(mut self, observer: impl Fn(&Attempt) + Send + Sync + 'static) -> Self {
        self.settings.on_attempt = Some(Box::new(observer));
        self
    }

    /// Calls `observer` once as each call ends, however it does: with an answer, with an error,
    /// refused as invalid, or dropped. A [`resume`](Client::resume), each operation that
    /// [`recover`](Client::recover) works on, and each attempt at a row of the outbox are calls too.
    ///
    /// It must not block. If it panics, the caller still gets its result.
    pub fn on_call(mut self, observer: impl Fn(&CallSummary<'_>) + Send + Sync + 'static) -> Self {
        self.settings.on_call = Some(Box::new(observer));
        self
    }

    /// The largest successful reply that is read into memory; 64 MiB by default. A
    /// [`download`](crate::RequestBuilder::download) has no limit.
    pub fn max_response_size(mut self, bytes: usize) -> Self {
        self.settings.max_response_size = bytes;
        self
    }

    /// Whether the journal holds a request's body while its operation is open; it does by
    /// default. Without it, recovery cannot send the request. Only the same call again can, and
    /// only with exactly the same bytes.
    pub fn store_request_bodies(mut self, store: bool) -> Self {
        self.settings.storage.request_body = store;
        self
    }

    /// Whether the journal holds the answer to a named operation; it does by default. Without
    /// it, the same call again gives an error that has the outcome alone.
    pub fn store_answers(mut self, store: bool) -> Self {
        self.settings.storage.answer = store;
        self
    }

    /// How long a settled operation's answer and history are kept; 30 days by default. Its name and
    /// outcome stay for good, except in a [`MemoryJournal`](crate::MemoryJournal). Of several
    /// clients that work on one operation, the longest setting holds.
    pub fn keep_settled(mut self, duration: Duration) -> Self {
        self.settings.keep_settled = duration.min(FOREVER);
        self
    }

    /// How long [`shutdown`](Client::shutdown) lets attempts under way go on; 20 s by default.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.settings.shutdown_grace = grace.min(FOREVER);
        self
    }

    /// Holds this client and its clones to so many requests a second, evenly spaced. Retries,
    /// redirects and recovery count; answers from the journal do not. The wait is part of a
    /// call's deadline, so bound how many calls run at once.
    #[cfg(feature = "rate-limit")]
    pub fn rate_limit(mut self, per_second: u32) -> Self {
        self.settings.rate_limit =
            per_second.try_into().ok().map(crate::engine::rate_limit::RateLimit::new);
        if self.settings.rate_limit.is_none() {
            self.headers
                .fail(crate::types::invalid::BadRequest::new("the rate limit must be at least 1"));
        }
        self
    }

    /// Changes the underlying reqwest client, for proxies, certificates and the like.
    ///
    /// Its retries, redirects and connect timeout are overridden afterwards. Headers belong in
    /// [`default_header`](Self::default_header): with a secret or account header set here, and no
    /// [`account`](Self::account), a named call is refused.
    ///
    /// Two defaults differ from reqwest's, and may be changed here. A connection is dropped after
    /// one idle second (`pool_idle_timeout`), so that the server's own close cannot cross a write;
    /// raise that if every write is keyed, or the server is known to wait longer. And an HTTP/2
    /// connection is pinged after 10 s of silence, and dropped 15 s later (`http2_keep_alive_*`).
    pub fn configure_http(
        mut self,
        configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> Self {
        self.http = configure(self.http);
        self
    }

    /// Makes the client.
    ///
    /// # Errors
    ///
    /// If a URL, header or policy is unusable, or if the contract has keyed routes and there is
    /// no journal.
    pub fn build(mut self) -> Result<Client, ConfigError> {
        self.settings.set_headers(std::mem::take(&mut self.headers.map));
        self.check()?;
        let client = self.assemble();
        client.engine.transport.check()?;
        // Now, since the secret may be rotated before any call is made. A call waits for it too.
        if let Some(declaration) = client.engine.declare_account() {
            Tokio.spawn(async { _ = declaration.await });
        }
        Ok(client)
    }

    fn check(&self) -> Result<(), ConfigError> {
        let Settings { contract, headers, secrets, credentials, journal, policy, .. } =
            &self.settings;
        let bad = |why: &str| Err(ConfigError::new(why));
        if let Some(problem) = &self.headers.problem {
            return Err(problem.clone().into());
        }
        policy.check(contract.shortest_retention())?;
        if self.connect_timeout.is_zero() {
            return bad("connect_timeout must not be zero");
        }
        if self.base.is_none()
            && (**contract != Contract::http() || credentials.is_some() || !secrets.is_empty())
        {
            return bad(
                "a contract and credentials hold for one origin, so they need Client::builder(base_url)",
            );
        }
        if self.look_up.is_some() && (self.base.is_none() || journal.is_none()) {
            return bad("a look-up needs a journal, and Client::builder(base_url)");
        }
        for terms in contract.keyed_routes() {
            if journal.is_none() {
                return bad(
                    "the contract has keyed routes, so the client needs a journal: a SqliteJournal to survive a restart, or MemoryJournal::new() to do without a disk",
                );
            }
            if let KeyPlace::Header(name) = &terms.scheme.place
                && (headers.contains_key(&**name) || secrets.contains_key(&**name))
            {
                return bad(&format!(
                    "{name} cannot be a default header: every operation needs a key of its own"
                ));
            }
        }
        Ok(())
    }

    pub(super) fn assemble(self) -> Client {
        let Self { base, mut settings, http, connect_timeout, look_up, .. } = self;
        #[cfg(feature = "metrics")]
        crate::telemetry::facade::describe();
        let attempt_time = settings.policy.attempt_timeout.min(settings.policy.deadline);
        let transport = Http::new(http, connect_timeout.min(attempt_time * 3 / 4));
        settings.hidden_headers = transport.default_headers();
        settings.home = base.as_ref().map(|base| Arc::clone(&base.origin));
        settings.pruner =
            settings.journal.as_ref().map(|store| Pruner::new(store, settings.keep_settled));
        settings.base = Arc::new(Base::of(base.as_ref().map_or("", |base| base.url.path())));
        let base = base.map(Arc::new);
        let engine = Arc::new_cyclic(|engine| {
            settings.look_up = look_up.map(|it| it.for_client(engine.clone(), base.clone()));
            Engine::new(transport, Tokio, settings)
        });
        Client { engine, base, scope: Ok("".into()) }
    }
}

impl Default for ClientBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("origin", &self.base.as_ref().map(|base| &base.origin))
            .field("policy", &self.settings.policy)
            .finish_non_exhaustive()
    }
}
