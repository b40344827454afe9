//! Users' text into headers. No error quotes a value, since it may be a secret.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::invalid::BadRequest;

pub(crate) type Header = (HeaderName, HeaderValue);

/// `HeaderMap` panics when it grows past 32,768 slots.
const MAX_HEADERS: usize = 1000;

pub(crate) fn parse(
    name: impl TryInto<HeaderName>,
    value: impl TryInto<HeaderValue>,
) -> Result<Header, BadRequest> {
    let name = name.try_into().map_err(|_| {
        BadRequest::new("a header's name is empty, or holds a space or other invalid character")
    })?;
    let value = value.try_into().map_err(|_| {
        BadRequest::new(format!(
            "the {name} header holds a line break or other control character, or text that is not \
             ASCII, which must be given as bytes"
        ))
    })?;
    Ok((name, value))
}

pub(crate) fn secret((name, mut value): Header) -> Header {
    value.set_sensitive(true);
    (name, value)
}

pub(crate) fn bearer(token: impl Display) -> Result<Header, BadRequest> {
    let token = token.to_string();
    if token.is_empty() {
        return Err(BadRequest::new("the bearer token is empty"));
    }
    parse(AUTHORIZATION, format!("Bearer {token}")).map(secret)
}

pub(crate) fn basic(
    user: impl Display,
    password: Option<impl Display>,
) -> Result<Header, BadRequest> {
    let password = password.map(|password| password.to_string()).unwrap_or_default();
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    parse(AUTHORIZATION, format!("Basic {encoded}")).map(secret)
}

/// Adds the headers of `defaults` whose names are not `taken`.
pub(crate) fn fill_in(headers: &mut HeaderMap, defaults: &HeaderMap, taken: &HeaderMap) {
    for name in defaults.keys() {
        if !headers.contains_key(name) && !taken.contains_key(name) {
            for value in defaults.get_all(name) {
                headers.append(name, value.clone());
            }
        }
    }
}

/// Puts the trace context of `own` in place of that in `headers`.
pub(crate) fn replace_trace_context(headers: &mut HeaderMap, own: &HeaderMap) {
    let stale: Vec<_> = headers.keys().filter(|name| is_trace_context(name)).cloned().collect();
    stale.into_iter().for_each(|name| drop(headers.remove(name)));
    for (name, value) in own.iter().filter(|(name, _)| is_trace_context(name)) {
        headers.append(name, value.clone());
    }
}

/// Those of W3C Trace Context, and of Zipkin, Jaeger, Sentry, Datadog, AWS and Google Cloud.
fn is_trace_context(name: &HeaderName) -> bool {
    const WHOLE: [&str; 8] = [
        "traceparent",
        "tracestate",
        "baggage",
        "b3",
        "uber-trace-id",
        "sentry-trace",
        "x-amzn-trace-id",
        "x-cloud-trace-context",
    ];
    let name = name.as_str();
    WHOLE.contains(&name) || name.starts_with("x-b3-") || name.starts_with("x-datadog-")
}

/// Headers as a builder gathers them, with the first mistake kept for later.
#[derive(Clone, Default)]
pub(crate) struct HeaderList {
    pub(crate) map: HeaderMap,
    pub(crate) problem: Option<BadRequest>,
}

impl HeaderList {
    pub(crate) fn append(&mut self, header: Result<Header, BadRequest>) {
        match header {
            Ok(_) if self.map.len() >= MAX_HEADERS => {
                self.fail(BadRequest::new(format!("there are more than {MAX_HEADERS} headers")));
            }
            Ok((name, value)) => drop(self.map.append(name, value)),
            Err(problem) => self.fail(problem),
        }
    }

    pub(crate) fn replace(&mut self, header: Result<Header, BadRequest>) {
        if let Ok((name, _)) = &header {
            self.map.remove(name);
        }
        self.append(header);
    }

    /// Each name in `headers` loses its earlier values.
    pub(crate) fn replace_all(&mut self, headers: &HeaderMap) {
        for name in headers.keys() {
            self.map.remove(name);
        }
        for (name, value) in headers {
            self.append(Ok((name.clone(), value.clone())));
        }
    }

    pub(crate) fn fail(&mut self, problem: BadRequest) {
        self.problem.get_or_insert(problem);
    }
}
