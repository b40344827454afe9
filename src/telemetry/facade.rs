//! Calls and attempts, as counters and histograms of the `metrics` crate.

use std::sync::Arc;

use http::StatusCode;
use metrics::{
    Label, SharedString, Unit, counter, describe_counter, describe_histogram, histogram,
};

use super::CallSummary;
use super::labels::{Labels, OTHER};
use crate::{Attempt, Fault, Outcome};

const CALLS: &str = "onceward_calls_total";
const CALL_DURATION: &str = "onceward_call_duration_seconds";
const ATTEMPTS: &str = "onceward_attempts_total";
const ATTEMPT_DURATION: &str = "onceward_attempt_duration_seconds";

const NONE: &str = "none";

pub(crate) fn describe() {
    describe_counter!(CALLS, "Calls that have ended, by outcome");
    describe_histogram!(CALL_DURATION, Unit::Seconds, "Whole calls, with their retries and waits");
    describe_counter!(ATTEMPTS, "Tries at a request, by what came back");
    describe_histogram!(ATTEMPT_DURATION, Unit::Seconds, "Single tries at a request");
}

pub(crate) fn call(call: &CallSummary) {
    let trigger = || Label::from_static_parts("trigger", call.trigger.label());
    let outcome = call.outcome().map_or(NONE, Outcome::label);
    let error: SharedString = match call.result {
        Some(Ok(_)) => NONE.into(),
        // As in the span's `error.type`.
        Some(Err(error)) => format!("{:?}", error.kind()).into(),
        None => "Dropped".into(),
    };
    let ending = [trigger(), Label::new("outcome", outcome), Label::new("error", error)];
    counter!(CALLS, with(call.labels, ending)).increment(1);
    histogram!(CALL_DURATION, with(call.labels, [trigger()])).record(call.duration);
}

pub(crate) fn attempt(labels: &Labels, attempt: &Attempt) {
    let heard = [
        Label::new("status", attempt.status.map_or(NONE, status_label)),
        Label::new("fault", attempt.fault.map_or(NONE, Fault::label)),
        Label::new("retry", if attempt.number > 1 { "true" } else { "false" }),
    ];
    counter!(ATTEMPTS, with(labels, heard)).increment(1);
    histogram!(ATTEMPT_DURATION, with(labels, [])).record(attempt.duration);
}

/// By hundreds, but for the one that says to slow down.
fn status_label(status: StatusCode) -> &'static str {
    match status.as_u16() {
        200..300 => "2xx",
        300..400 => "3xx",
        429 => "429",
        400..500 => "4xx",
        500..600 => "5xx",
        _ => OTHER,
    }
}

fn with<const N: usize>(labels: &Labels, more: [Label; N]) -> Vec<Label> {
    let shared = |value: &Option<Arc<str>>| value.clone().map_or(OTHER.into(), SharedString::from);
    let origin = Label::new("origin", shared(&labels.origin));
    [origin, Label::new("route", shared(&labels.route))].into_iter().chain(more).collect()
}
