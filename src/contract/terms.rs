//! What a contract says of one request: its class, its key and the route that it matched.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};

use super::key::KeyPlace;
use super::routes::Route;
use super::{Class, Contract, KeyTerms};

/// Its text is shared with the contract, so making one allocates nothing.
#[derive(Debug, Clone)]
pub(crate) struct Terms {
    pub(crate) class: Class,
    /// Present exactly when the route is keyed.
    pub(crate) key: Option<KeyTerms>,
    /// The matching route as it was declared, such as `POST /v1/orders/{id}` or `* /v1/**`. It
    /// holds nothing of the request, so it is fit for a metric's label.
    pub(crate) label: Option<Arc<str>>,
    /// Whether that route ends in `**`, and so stands for many endpoints.
    open_ended: bool,
}

impl Terms {
    /// The request's method, and its route's template if that names one endpoint, else its path.
    /// Unlike [`label`](Self::label), this may hold a customer's id.
    pub(crate) fn route(&self, method: &Method, path: &str) -> Arc<str> {
        let with_method = |path| [method.as_str(), path].join(" ").into();
        match self.label.as_ref().filter(|_| !self.open_ended) {
            Some(label) => label.strip_prefix("* ").map_or_else(|| Arc::clone(label), with_method),
            None => with_method(path),
        }
    }
}

impl Contract {
    /// The class of a request to `path`, which is the URL's whole path.
    pub fn classify(&self, method: &Method, path: &str) -> Class {
        self.terms(method, path).class
    }

    /// The rule behind [`classify`](Self::classify), in words for a person. The wording may
    /// change in any release.
    pub fn explain(&self, method: &Method, path: &str) -> String {
        let Some(route) = self.routes.find(method, path) else {
            return match self.near_miss(method, path) {
                Some(route) => format!(
                    "route \"{}\" differs only in letter case, or by a base path",
                    route.pattern
                ),
                None => format!("no route matches, so HTTP's own rule for {method} holds"),
            };
        };
        match self.key_terms(route) {
            Some(key) => format!("route \"{}\": {key}", route.pattern),
            None => format!("route \"{}\"", route.pattern),
        }
    }

    pub(crate) fn terms(&self, method: &Method, path: &str) -> Terms {
        let route = self.routes.find(method, path);
        let class = match route {
            Some(route) => route.class,
            None if self.near_miss(method, path).is_some() => Class::NonIdempotent,
            None => Class::of_method(method),
        };
        Terms {
            class,
            key: route.and_then(|route| self.key_terms(route)),
            label: route.map(|route| route.pattern.label()),
            open_ended: route.is_some_and(|route| route.pattern.is_open_ended()),
        }
    }

    /// The route that a PUT or DELETE misses only by letter case, which some servers ignore, or
    /// because the pattern leaves out the base URL's path. By HTTP's own rule the request would be
    /// repeated with no key.
    fn near_miss(&self, method: &Method, path: &str) -> Option<&Route> {
        let repeated = Class::of_method(method) == Class::Idempotent;
        repeated.then(|| self.routes.near_miss(method, path))?
    }

    fn key_terms(&self, route: &Route) -> Option<KeyTerms> {
        // `with_route` checked that the rule is complete, and later changes only add to it.
        (route.class == Class::Keyed).then(|| route.key.over(&self.key).complete().ok())?
    }

    pub(crate) fn keyed_routes(&self) -> impl Iterator<Item = KeyTerms> {
        self.routes.all().into_iter().filter_map(|route| self.key_terms(route))
    }

    pub(crate) fn shortest_retention(&self) -> Option<Duration> {
        self.keyed_routes().map(|terms| terms.retention).min()
    }

    /// The value of the contract's key header, on a route that it declares to be non-idempotent.
    /// It allows no repeat there, but still says which operation the caller means.
    pub(crate) fn unhonoured_key<'a>(
        &self,
        terms: &Terms,
        headers: &'a HeaderMap,
    ) -> Option<&'a str> {
        let is_declared = terms.class == Class::NonIdempotent && terms.label.is_some();
        let Some(KeyPlace::Header(name)) = self.key.place.as_ref().filter(|_| is_declared) else {
            return None;
        };
        headers.get(&**name)?.to_str().ok()
    }
}
