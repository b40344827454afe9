//! Reading a reply: what it says about the operation, and whether to ask again.

mod exchange;
mod headers;
mod matcher;
mod rule;

use http::{Method, StatusCode};

pub(crate) use self::exchange::Exchange;
use self::exchange::LazyBody;
pub(super) use self::headers::RetryHint;
pub(crate) use self::headers::WaitHeader;
pub use self::headers::{WaitUnit, WhenAbsent};
pub(super) use self::matcher::Matcher;
pub use self::rule::ReplyRule;
use super::Contract;
use crate::Verdict;

/// What a reply means.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reading {
    pub(crate) verdict: Verdict,
    /// Whether a repeat might help. The request's class may still forbid one.
    pub(crate) retry: bool,
    pub(crate) replayed: bool,
    pub(crate) existing_id: Option<String>,
    /// Whether a rule gave the verdict, rather than the status alone.
    pub(crate) by_rule: bool,
}

impl Contract {
    pub(crate) fn read(&self, exchange: &Exchange<'_>) -> Reading {
        let marked =
            self.replay_header.as_ref().is_some_and(|name| exchange.says(name.as_str(), "true"));
        let replayed = exchange.keyed && marked;
        let mut reading = self.read_by_rules(exchange, replayed).unwrap_or_else(|| {
            let verdict = verdict_of_status(exchange, replayed);
            let retry = retried_by_default(verdict, exchange.status, replayed);
            Reading { verdict, retry, replayed, existing_id: None, by_rule: false }
        });
        let hint = self.retry_hint.as_ref().and_then(|hint| hint.read(exchange));
        match (reading.verdict, hint) {
            (Verdict::Applied | Verdict::KeyMismatch, _) | (_, None) => {}
            // If the server asks for a repeat, it cannot have stored this failure.
            (Verdict::Rejected, Some(true)) => {
                (reading.verdict, reading.retry) = (Verdict::Refused, true)
            }
            (_, Some(retry)) => reading.retry = retry,
        }
        reading
    }

    fn read_by_rules(&self, exchange: &Exchange<'_>, replayed: bool) -> Option<Reading> {
        let body = LazyBody::of(exchange);
        let reading = |verdict, retry: Option<bool>| Reading {
            verdict,
            retry: retry.unwrap_or(retried_by_default(verdict, exchange.status, replayed)),
            replayed,
            existing_id: None,
            by_rule: true,
        };
        let mut candidates = self.replies.iter().filter(|matcher| matcher.matches_head(exchange));
        candidates.find_map(|matcher| match matcher.matches_body(&body) {
            Some(true) => Some(Reading {
                replayed: replayed || matcher.rule.existing_id.is_some(),
                existing_id: matcher.existing_id(&body),
                ..reading(matcher.rule.verdict, matcher.rule.retry)
            }),
            // What could not be read may have matched.
            None if exchange.partial || !exchange.read => {
                Some(reading(Verdict::Indeterminate, None))
            }
            Some(false) | None => None,
        })
    }
}

fn verdict_of_status(exchange: &Exchange<'_>, replayed: bool) -> Verdict {
    match exchange.status.as_u16() {
        200..300 => Verdict::Applied,
        300..400 if exchange.read => Verdict::Refused,
        // A timeout layer or a relay sends these when it stops waiting. The handler may run on.
        408 | 499 if !exchange.read => Verdict::Indeterminate,
        400..500 if replayed => Verdict::Rejected,
        // An earlier attempt may be what deleted it.
        404 | 410 if exchange.method == Method::DELETE && exchange.in_doubt => Verdict::Applied,
        400..500 => Verdict::Refused,
        _ => Verdict::Indeterminate,
    }
}

fn retried_by_default(verdict: Verdict, status: StatusCode, replayed: bool) -> bool {
    match verdict {
        Verdict::Applied | Verdict::Rejected | Verdict::KeyMismatch => false,
        Verdict::Refused => matches!(status.as_u16(), 408 | 425 | 429 | 500..),
        Verdict::InProgress | Verdict::Unprocessed => true,
        Verdict::Indeterminate => !replayed && !matches!(status.as_u16(), 300..400 | 501 | 505),
    }
}
