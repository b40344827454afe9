//! What a server promises: which requests may be repeated, where keys go, and what replies mean.

mod file;
mod key;
mod pattern;
mod placement;
mod presets;
mod reply;
mod routes;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub use self::key::KeyRule;
use self::key::header_name;
pub(crate) use self::key::{KeyPlace, KeyScheme, KeyTerms, usable};
pub(crate) use self::placement::check_key;
pub use self::presets::Preset;
pub(crate) use self::reply::{Exchange, WaitHeader};
use self::reply::{Matcher, RetryHint};
pub use self::reply::{ReplyRule, WaitUnit, WhenAbsent};
use self::routes::{Route, Routes};
use crate::{Class, ConfigError};

/// What one server promises about repeated requests. It is plain data: start from a preset or a
/// file, and add what you know.
///
/// A wrong contract can cause a second charge, so declare only what the server's own
/// documentation says.
///
/// ```
/// use std::time::Duration;
/// use onceward::{Class, Contract, KeyRule, Method, ReplyRule, Verdict};
///
/// let contract = Contract::http()
///     .key(KeyRule::header("X-Request-Key").retention(Duration::from_secs(24 * 3600)))?
///     .route("POST /v1/orders/{id}/refunds", Class::Keyed)?
///     .route("POST /v1/search", Class::Safe)?
///     .reply(ReplyRule::new(Verdict::InProgress).status(409).json("/error/code", "in_flight"))?;
///
/// assert_eq!(contract.classify(&Method::POST, "/v1/orders/7/refunds"), Class::Keyed);
/// assert_eq!(contract.classify(&Method::POST, "/v1/orders"), Class::NonIdempotent);
/// # Ok::<(), onceward::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Contract {
    key: KeyRule,
    /// Shared, like the reply rules, so that a preset is cheap to clone.
    routes: Arc<Routes>,
    replies: Replies,
    replay_header: Option<HeaderName>,
    retry_hint: Option<RetryHint>,
    wait_header: Option<WaitHeader>,
    request_id_header: Option<HeaderName>,
    account_headers: Vec<HeaderName>,
    secret_headers: Vec<HeaderName>,
}

/// Reply rules in the order tried: the user's own, then those of the preset or file.
#[derive(Debug, Clone, Default)]
struct Replies {
    matchers: Arc<Vec<Matcher>>,
    /// How many at the front are the user's own.
    own: usize,
}

impl Replies {
    fn iter(&self) -> impl Iterator<Item = &Matcher> {
        self.matchers.iter()
    }
}

impl PartialEq for Replies {
    fn eq(&self, other: &Self) -> bool {
        self.matchers == other.matchers
    }
}

impl Contract {
    /// Says how keyed routes take their key. What `rule` does not set stays as it was.
    pub fn key(mut self, rule: KeyRule) -> Result<Self, ConfigError> {
        rule.check()?;
        self.key = rule.over(&self.key);
        Ok(self)
    }

    /// Gives a class to the requests that match `pattern`, such as `POST /v1/orders/{id}`.
    ///
    /// The method may be `*`, and the last segment `**`. A pattern covers the URL's whole path,
    /// the base URL's part included. The most specific pattern wins, and an equal one replaces
    /// the earlier. A keyed route needs a [`key`](Self::key) first.
    pub fn route(self, pattern: &str, class: Class) -> Result<Self, ConfigError> {
        self.with_route(Route { pattern: pattern.parse()?, class, key: KeyRule::default() })
    }

    /// Declares a keyed route whose key or retention differs from the rest of the contract's.
    pub fn keyed_route(self, pattern: &str, key: KeyRule) -> Result<Self, ConfigError> {
        self.with_route(Route { pattern: pattern.parse()?, class: Class::Keyed, key })
    }

    fn with_route(mut self, route: Route) -> Result<Self, ConfigError> {
        route.key.check()?;
        if let (Class::Keyed, Err(missing)) = (route.class, route.key.over(&self.key).complete()) {
            return Err(ConfigError::new(format!(
                "the keyed route \"{}\" has no {missing}",
                route.pattern
            )));
        }
        Arc::make_mut(&mut self.routes).insert(route);
        Ok(self)
    }

    /// Adds a rule for reading replies. The first match wins: your rules are tried in the order
    /// added, then those of the preset or file, then the status alone.
    pub fn reply(mut self, rule: ReplyRule) -> Result<Self, ConfigError> {
        Arc::make_mut(&mut self.replies.matchers).insert(self.replies.own, Matcher::new(rule)?);
        self.replies.own += 1;
        Ok(self)
    }

    /// Marks the reply rules so far as inherited, so that any added later are tried first.
    fn into_base(mut self) -> Self {
        self.replies.own = 0;
        self
    }

    /// Names the reply header that is `true` on an answer replayed from the server's key store.
    pub fn replay_header(self, name: &str) -> Result<Self, ConfigError> {
        Ok(Self { replay_header: Some(header_name(name)?), ..self })
    }

    /// Names the reply header whose `true` or `false` says whether to retry. It outranks the
    /// status, but never the request's class.
    pub fn retry_hint(self, name: &str, when_absent: WhenAbsent) -> Result<Self, ConfigError> {
        Ok(Self { retry_hint: Some(RetryHint { header: header_name(name)?, when_absent }), ..self })
    }

    /// Names a reply header that says how long to wait before a retry, as `Retry-After` does. A
    /// number of a billion seconds or more is read as a Unix time.
    ///
    /// `Retry-After`, `Retry-After-Ms` and the usual `RateLimit-Reset` headers need no naming.
    pub fn wait_header(self, name: &str, unit: WaitUnit) -> Result<Self, ConfigError> {
        Ok(Self { wait_header: Some(WaitHeader { header: header_name(name)?, unit }), ..self })
    }

    /// Names the reply header that holds the provider's id for a request, which is kept with an
    /// operation left in doubt. `Request-Id` and `X-Request-Id` are read unless this is set.
    pub fn request_id_header(self, name: &str) -> Result<Self, ConfigError> {
        Ok(Self { request_id_header: Some(header_name(name)?), ..self })
    }

    /// Names a request header that selects an account. It is part of the operation: stored,
    /// sent again, and compared.
    pub fn account_header(mut self, name: &str) -> Result<Self, ConfigError> {
        add_once(&mut self.account_headers, header_name(name)?);
        Ok(self)
    }

    /// Names a header that holds a secret, so that it is never stored or shown.
    pub fn secret_header(mut self, name: &str) -> Result<Self, ConfigError> {
        add_once(&mut self.secret_headers, header_name(name)?);
        Ok(self)
    }

    pub(crate) fn named_wait_header(&self) -> Option<&WaitHeader> {
        self.wait_header.as_ref()
    }

    pub(crate) fn account_headers(&self) -> &[HeaderName] {
        &self.account_headers
    }

    /// Whether a header must stay out of the journal. An account header never does, since a
    /// repeat without it would reach another account.
    pub(crate) fn is_secret(&self, name: &HeaderName, value: &HeaderValue) -> bool {
        let well_known = [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, SET_COOKIE].contains(name)
            || matches!(name.as_str(), "x-api-key" | "api-key");
        (well_known || value.is_sensitive() || self.secret_headers.contains(name))
            && !self.account_headers.contains(name)
    }

    pub(crate) fn request_id(&self, headers: &HeaderMap) -> Option<String> {
        let value = match &self.request_id_header {
            Some(name) => headers.get(name),
            None => headers.get("request-id").or_else(|| headers.get("x-request-id")),
        };
        Some(value?.to_str().ok()?.to_owned())
    }
}

fn add_once(names: &mut Vec<HeaderName>, name: HeaderName) {
    if !names.contains(&name) {
        names.push(name);
    }
}
