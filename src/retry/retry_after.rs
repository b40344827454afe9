//! How long a reply asks us to wait: `Retry-After` (RFC 9110, section 10.2.3) and its relatives.

use std::cell::LazyCell;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName};

use crate::types::runtime::FOREVER;
use crate::{Contract, WaitUnit};

/// When a rate limit starts afresh, and how many requests it allows until then.
static RATE_LIMITS: [[HeaderName; 2]; 4] = [
    names("ratelimit-reset", "ratelimit-remaining"),
    names("x-ratelimit-reset", "x-ratelimit-remaining"),
    names("x-ratelimit-reset-after", "x-ratelimit-remaining"),
    names("x-rate-limit-reset", "x-rate-limit-remaining"),
];

const fn names(reset: &'static str, remaining: &'static str) -> [HeaderName; 2] {
    [HeaderName::from_static(reset), HeaderName::from_static(remaining)]
}

/// As a wait this is 31 years, and as a Unix time it is in 2001. So a greater number is a time.
const EARLIEST_UNIX_TIME: Duration = Duration::from_secs(1_000_000_000);

/// The longest wait that the reply asks for. If it asks for none, the time until a rate limit
/// that has run out starts afresh. Nonsense counts as not asking.
pub(crate) fn retry_after(
    headers: &HeaderMap,
    contract: &Contract,
    now: impl FnOnce() -> SystemTime,
) -> Option<Duration> {
    let text = |name: &HeaderName| Some(headers.get(name)?.to_str().ok()?.trim());
    // A time in the reply is on the server's clock, so it is read against the server's `Date`.
    let sent = LazyCell::new(|| text(&DATE).and_then(date).unwrap_or_else(now));
    let wait = |asked| match asked {
        Asked::For(wait) => Some(wait),
        Asked::Until(time) => time.duration_since(*sent).ok(),
    };

    let named = contract.named_wait_header();
    let waits = headers.iter().filter_map(|(name, value)| {
        let declared = named.filter(|named| named.header == name).map(|named| named.unit);
        let unit = declared.or_else(|| unit_by_name(name.as_str()))?;
        let asked = Asked::parse(value.to_str().ok()?.trim(), unit)?;
        Some(if name == RETRY_AFTER && declared.is_none() { asked } else { asked.or_time() })
    });
    let resets = RATE_LIMITS
        .iter()
        .filter(|[_, remaining]| text(remaining).and_then(number) == Some(0.0))
        .filter_map(|[reset, _]| Asked::parse(text(reset)?, WaitUnit::Seconds))
        .map(Asked::or_time);

    let longest = waits.filter_map(wait).max();
    Some(longest.or_else(|| resets.filter_map(wait).max())?.min(FOREVER))
}

/// For `Retry-After` and vendors' forms of it, such as `x-ms-retry-after-ms`.
fn unit_by_name(name: &str) -> Option<WaitUnit> {
    // `contains` is far quicker than `split_once` to find nothing.
    match name.contains("retry-after").then(|| name.split_once("retry-after"))?? {
        ("x-amz-", "") | (_, "-ms" | "-millis" | "-milliseconds") => Some(WaitUnit::Milliseconds),
        (_, "" | "-seconds") => Some(WaitUnit::Seconds),
        _ => None,
    }
}

#[derive(Clone, Copy)]
enum Asked {
    For(Duration),
    Until(SystemTime),
}

impl Asked {
    /// Reads a number of `unit`s, or an HTTP date.
    fn parse(text: &str, unit: WaitUnit) -> Option<Self> {
        let Some(number) = number(text) else { return date(text).map(Self::Until) };
        let seconds = match unit {
            WaitUnit::Seconds => number,
            WaitUnit::Milliseconds => number / 1000.0,
        };
        Some(Self::For(Duration::try_from_secs_f64(seconds).unwrap_or(FOREVER)))
    }

    /// For a header that may hold a Unix time instead, in seconds or in milliseconds.
    fn or_time(self) -> Self {
        let Self::For(number) = self else { return self };
        let since_1970 = [number / 1000, number].into_iter().find(|it| *it >= EARLIEST_UNIX_TIME);
        let time = since_1970.and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since));
        time.map_or(self, Self::Until)
    }
}

/// Digits and a decimal point only, where `parse` would also take a sign, `inf` and `1e9`.
fn number(text: &str) -> Option<f64> {
    text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| text.parse().ok())?
}

fn date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok()
}
