//! Reading `Retry-After` (RFC 9110, section 10.2.3).

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{DATE, RETRY_AFTER};

use crate::runtime::FOREVER;

/// How long the reply asks us to wait. Nonsense counts as not asking.
pub(crate) fn retry_after(
    headers: &HeaderMap,
    now: impl FnOnce() -> SystemTime,
) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        Duration::try_from_secs_f64(text.parse().ok()?).unwrap_or(FOREVER)
    } else {
        // A date is on the server's clock, so it is read against the server's own `Date`.
        let sent = headers.get(DATE).and_then(|date| date.to_str().ok());
        let sent = sent.and_then(|date| httpdate::parse_http_date(date).ok());
        httpdate::parse_http_date(text).ok()?.duration_since(sent.unwrap_or_else(now)).ok()?
    };
    Some(wait.min(FOREVER))
}
