//! What a server promises: which requests may be repeated, where keys go, and what replies mean.

mod file;
mod key;
mod mode;
mod pattern;
mod placement;
mod presets;
mod reply;
mod roles;
mod routes;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};

pub use self::key::KeyRule;
use self::key::header_name;
pub(crate) use self::key::{KeyPlace, KeyScheme, KeyTerms, usable};
pub use self::mode::Mode;
pub(crate) use self::mode::Modes;
pub(crate) use self::placement::check_key;
pub use self::presets::Preset;
pub(crate) use self::reply::{Exchange, WaitHeader};
use self::reply::{Matcher, RetryHint};
pub use self::reply::{ReplyRule, WaitUnit, WhenAbsent};
pub(crate) use self::roles::{Fields, Roles, fill_query};
use self::routes::{Route, Routes};
use crate::types::response::Answer;
use crate::{Class, ConfigError};

/// A longer id is cut short.
const MAX_REQUEST_ID: usize = 200;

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
    pub(crate) roles: Arc<Roles>,
    modes: Option<Arc<Modes>>,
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
    /// sent again, and compared. One whose name says so, such as `X-Tenant-Id`, needs no naming.
    pub fn account_header(self, name: &str) -> Result<Self, ConfigError> {
        Ok(self.with_role(header_name(name)?.as_str(), |roles| &mut roles.account_headers))
    }

    /// Names a header that holds a secret, so that it is never stored or shown. One whose name
    /// says so, such as `X-Auth-Token`, needs no naming.
    pub fn secret_header(self, name: &str) -> Result<Self, ConfigError> {
        Ok(self.with_role(header_name(name)?.as_str(), |roles| &mut roles.secret_headers))
    }

    /// Names a header that is no secret and selects no account, whatever its name suggests.
    pub fn plain_header(self, name: &str) -> Result<Self, ConfigError> {
        Ok(self.with_role(header_name(name)?.as_str(), |roles| &mut roles.plain_headers))
    }

    /// Names a query field that holds a secret, so that it is never stored. `api_key`,
    /// `access_token` and their like need no naming.
    pub fn secret_query(self, name: &str) -> Result<Self, ConfigError> {
        Ok(self.with_role(field_name(name)?, |roles| &mut roles.secret_query))
    }

    /// Names a query field that is no secret, whatever its name suggests.
    pub fn plain_query(self, name: &str) -> Result<Self, ConfigError> {
        Ok(self.with_role(field_name(name)?, |roles| &mut roles.plain_query))
    }

    fn with_role(mut self, name: &str, list: fn(&mut Roles) -> &mut Vec<String>) -> Self {
        let (names, name) = (list(Arc::make_mut(&mut self.roles)), name.to_ascii_lowercase());
        if !names.contains(&name) {
            names.push(name);
        }
        self
    }

    /// Says how test and live credentials begin, such as `sk_test_` and `sk_live_`, for a provider
    /// that takes both at one origin. An operation of one [`Mode`] is then never sent, or answered,
    /// in the other. Without this, a secret that begins as `test_` or `sk_live_` does tells its own mode.
    pub fn modes(self, test: &[&str], live: &[&str]) -> Result<Self, ConfigError> {
        let [test, live] = [test, live].map(|list| list.iter().map(|&it| it.to_owned()).collect());
        self.with_modes(Modes { test, live })
    }

    fn with_modes(self, modes: Modes) -> Result<Self, ConfigError> {
        match modes.test.iter().find(|prefix| modes.live.contains(prefix)) {
            Some(both) => Err(ConfigError::new(format!("{both:?} cannot be both test and live"))),
            None => Ok(Self { modes: Some(modes.into()), ..self }),
        }
    }

    pub(crate) fn named_wait_header(&self) -> Option<&WaitHeader> {
        self.wait_header.as_ref()
    }

    /// An answer as the journal may hold it.
    pub(crate) fn without_secrets(&self, answer: &Answer) -> Answer {
        let mut answer = answer.clone();
        self.roles.take_secrets(&mut answer.headers);
        // Values as they arrive are slices of the connection's buffer, and would keep it alive.
        for value in answer.headers.values_mut() {
            if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
                *value = copy;
            }
        }
        answer
    }

    pub(crate) fn request_id(&self, headers: &HeaderMap) -> Option<String> {
        let value = match &self.request_id_header {
            Some(name) => headers.get(name),
            None => headers.get("request-id").or_else(|| headers.get("x-request-id")),
        };
        Some(value?.to_str().ok()?.chars().take(MAX_REQUEST_ID).collect())
    }
}

fn field_name(name: &str) -> Result<&str, ConfigError> {
    if name.is_empty() { Err(ConfigError::new("a query field has no name")) } else { Ok(name) }
}
