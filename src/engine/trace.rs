//! A span for each call and an event for each attempt, under OpenTelemetry's names for HTTP.
//! No query, header or body is among them.
//!
//! Whole numbers are `i64`, since tracing-opentelemetry exports unsigned ones as text.

use http::StatusCode;
use tracing::field::Empty;
use tracing::{Level, Span};

use super::run::Run;
use crate::{Attempt, Class, Error, ErrorKind, Fault, Response};

/// OpenTelemetry calls any other `_OTHER`.
const KNOWN_METHODS: [&str; 10] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT", "QUERY"];

pub(super) fn call_span(run: &Run) -> Span {
    let (method, url) = (run.request.head.method.as_str(), &run.request.head.url);
    let is_known = || KNOWN_METHODS.contains(&method);
    let path = &*run.base.hide(run.template.as_deref().unwrap_or(url.path()));
    tracing::info_span!(
        "onceward.call",
        otel.name = run.route_label().as_deref().unwrap_or(if is_known() { method } else { "HTTP" }),
        otel.status_code = Empty,
        otel.kind = "client",
        http.request.method = if is_known() { method } else { "_OTHER" },
        http.request.method_original = (!is_known()).then_some(method),
        url.full = [&run.origin, path].concat(),
        url.scheme = url.scheme(),
        server.address = url.host_str(),
        server.port = url.port_or_known_default().map(i64::from),
        url.path = run.template.is_none().then_some(path),
        url.template = run.template.as_deref(),
        onceward.class = %run.class,
        onceward.operation = run.name.as_deref(),
        onceward.outcome = Empty,
        http.response.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn record_end(span: &Span, result: Result<&Response, &Error>) {
    let (outcome, call, response) = match result {
        _ if span.is_disabled() => return,
        Ok(response) => (response.outcome, &response.call, Some(response)),
        Err(error) => (error.outcome(), error.report(), error.response()),
    };
    // A read has no outcome to speak of.
    if call.class != Some(Class::Safe) {
        span.record("onceward.outcome", outcome.label());
    }
    span.record("http.response.status_code", response.map(|response| code(response.status())));
    match result {
        Ok(response) if response.is_success() || response.status().as_u16() < 400 => return,
        Ok(response) => span.record("error.type", response.status().as_str()),
        // A row that is only waiting for its time has not failed.
        Err(error) if error.kind() == ErrorKind::Queued && call.attempts.is_empty() => return,
        Err(error) => span.record("error.type", tracing::field::debug(error.kind())),
    };
    span.record("otel.status_code", "error");
}

fn code(status: StatusCode) -> i64 {
    status.as_u16().into()
}

pub(super) fn attempt(attempt: &Attempt, answered: bool) {
    macro_rules! at {
        ($level:expr) => {
            tracing::event!(
                $level,
                http.request.resend_count =
                    (attempt.number > 1).then(|| i64::from(attempt.number) - 1),
                http.response.status_code = attempt.status.map(code),
                "error.type" = attempt.fault.map(Fault::label),
                onceward.key = attempt.key(),
                onceward.duration_ms = attempt.duration.as_secs_f64() * 1e3,
                onceward.wait_ms = attempt.wait.map(|wait| wait.as_secs_f64() * 1e3),
                "{attempt}"
            )
        };
    }
    if answered { at!(Level::DEBUG) } else { at!(Level::WARN) }
}
