//! Credentials that are fetched for each attempt, and never stored.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use crate::contract::{KeyPlace, KeyScheme};
use crate::types::body::Body;
use crate::types::headers::{self, HeaderList};
use crate::types::invalid::BadRequest;
use crate::types::request::{HeaderNames, Request};
use crate::{BoxError, Contract};

/// What a [`credentials`](crate::ClientBuilder::credentials) callback adds to one attempt. None
/// of it is stored, logged or shown.
#[derive(Clone, Default)]
#[must_use]
pub struct Credentials {
    headers: HeaderList,
    query: Vec<(String, String)>,
}

impl Credentials {
    /// Nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// `Authorization: Bearer <token>`.
    pub fn bearer(token: impl Display) -> Self {
        let mut credentials = Self::new();
        credentials.headers.replace(headers::bearer(token));
        credentials
    }

    /// Adds a header, such as an API key or a signature, in place of any that the request has.
    /// Only a request's own `Authorization` stays.
    pub fn header(
        mut self,
        name: impl TryInto<HeaderName>,
        value: impl TryInto<HeaderValue>,
    ) -> Self {
        self.headers.append(headers::parse(name, value).map(headers::secret));
        self
    }

    /// Adds a query parameter.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    /// Refuses what could turn a repeat into another operation.
    pub(crate) fn check(
        &self,
        contract: &Contract,
        scheme: Option<&KeyScheme>,
    ) -> Result<(), BadRequest> {
        if let Some(problem) = &self.headers.problem {
            return Err(problem.clone());
        }
        let sets_key = scheme.is_some_and(|scheme| match &scheme.place {
            KeyPlace::Header(name) => self.headers.map.contains_key(&**name),
            KeyPlace::Query(name) => self.query.iter().any(|(field, _)| **field == **name),
            KeyPlace::Body(_) => false,
        });
        if sets_key {
            return Err(BadRequest::new("they may not set the idempotency key"));
        }
        match self.headers.map.keys().find(|name| contract.roles.declares_account(name)) {
            Some(name) => Err(BadRequest::new(format!(
                "they may not set {name}, which selects the account; set it on the request or the client"
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn into_parts(self) -> (HeaderMap, Vec<(String, String)>) {
        (self.headers.map, self.query)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headers = HeaderNames(&self.headers.map);
        f.debug_struct("Credentials").field("headers", &headers).finish_non_exhaustive()
    }
}

/// The attempt for which a [`credentials`](crate::ClientBuilder::credentials) callback is asked:
/// the request as it will be sent, its key included, so that it can be signed.
#[derive(Debug)]
pub struct CredentialsRequest {
    pub(crate) scope: Arc<str>,
    pub(crate) request: Request,
    pub(crate) was_rejected: bool,
}

impl CredentialsRequest {
    /// The id given to [`Client::scoped`](crate::Client::scoped), if any.
    pub fn scope(&self) -> Option<&str> {
        Some(&*self.scope).filter(|scope| !scope.is_empty())
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.request.method
    }

    /// The URL, with its query.
    pub fn url(&self) -> &Url {
        &self.request.url
    }

    /// The headers, but for `Authorization`, those that the contract names as secret, and those that
    /// HTTP adds, such as `Host`.
    pub fn headers(&self) -> &HeaderMap {
        &self.request.headers
    }

    /// The body, or `None` if it comes from a file or a stream.
    pub fn body(&self) -> Option<&[u8]> {
        match &self.request.body {
            Body::Bytes(bytes) => Some(bytes),
            Body::Pieces(_) | Body::Stream(_) => None,
        }
    }

    /// Whether the callback's last answer for this scope got a 401, so that a cached token
    /// should be replaced.
    pub fn was_rejected(&self) -> bool {
        self.was_rejected
    }
}

type Callback =
    dyn Fn(CredentialsRequest) -> BoxFuture<'static, Result<Credentials, BoxError>> + Send + Sync;

/// The user's callback.
pub(crate) struct CredentialSource {
    pub(crate) ask: Box<Callback>,
    /// Scopes where a call ended on a 401, of which the callback has yet to hear.
    rejected: Mutex<HashSet<Arc<str>>>,
}

impl CredentialSource {
    pub(crate) fn new(ask: Box<Callback>) -> Self {
        Self { ask, rejected: Mutex::default() }
    }

    pub(crate) fn note_rejection(&self, scope: &Arc<str>) {
        self.rejected().insert(Arc::clone(scope));
    }

    pub(crate) fn take_rejection(&self, scope: &str) -> bool {
        self.rejected().remove(scope)
    }

    fn rejected(&self) -> MutexGuard<'_, HashSet<Arc<str>>> {
        self.rejected.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
