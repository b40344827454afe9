//! Reading a reply: what it says about the operation, and whether to ask again.

use std::collections::BTreeMap;

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::key::header_name;
use super::pattern::{NormalPath, Pattern};
use super::{Contract, Verdict};
use crate::ConfigError;
use crate::json::Pointer;

/// Gives a [`Verdict`] to the replies that meet all of its conditions.
///
/// ```
/// # use onceward::{ReplyRule, Verdict};
/// ReplyRule::new(Verdict::InProgress).status(409).json("/error/code", "in_flight");
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct ReplyRule {
    pub(super) verdict: Verdict,
    pub(super) route: Option<String>,
    pub(super) statuses: Vec<u16>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) json: BTreeMap<String, Value>,
    pub(super) retry: Option<bool>,
    pub(super) existing_id: Option<String>,
}

impl ReplyRule {
    /// A rule with no condition yet. A contract takes it once it has a status, header or field.
    pub fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            route: None,
            statuses: Vec::new(),
            headers: BTreeMap::new(),
            json: BTreeMap::new(),
            retry: None,
            existing_id: None,
        }
    }

    /// Matches this status. Call it again to match any of several.
    pub fn status(mut self, status: u16) -> Self {
        self.statuses.push(status);
        self
    }

    /// Matches only replies to this route, written as for [`Contract::route`].
    pub fn route(self, pattern: &str) -> Self {
        Self { route: Some(pattern.to_owned()), ..self }
    }

    /// Matches only replies with this header value, in any letter case.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_ascii_lowercase(), value.to_owned());
        self
    }

    /// Matches only JSON replies with this value at `pointer`, where `*` stands for any element
    /// of an array. A number or boolean equals the string that spells it.
    pub fn json(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        self.json.insert(pointer.to_owned(), value.into());
        self
    }

    /// Says whether to ask again, in place of the verdict's default. The request's class and the
    /// server's retry hint still outrank it.
    pub fn retry(self, retry: bool) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// For an "already created" reply: where it names the resource, which
    /// [`Response::existing_id`](crate::Response::existing_id) then gives.
    pub fn existing_id(self, pointer: &str) -> Self {
        Self { existing_id: Some(pointer.to_owned()), ..self }
    }
}

/// A [`ReplyRule`] that has been checked, with its patterns parsed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Matcher {
    pub(super) rule: ReplyRule,
    route: Option<Pattern>,
    json: Vec<(Pointer, Value)>,
    existing_id: Option<Pointer>,
}

impl Matcher {
    pub(super) fn new(mut rule: ReplyRule) -> Result<Self, ConfigError> {
        let bad = |why: String| Err(ConfigError::new(format!("bad reply rule: {why}")));
        if rule.statuses.is_empty() && rule.headers.is_empty() && rule.json.is_empty() {
            return bad("it needs a status, a header or a JSON field to match".into());
        }
        if let Some(status) = rule.statuses.iter().find(|status| !(200..600).contains(*status)) {
            return bad(format!("{status} is not a final HTTP status"));
        }
        if rule.json.values().any(|value| spelled(value).is_none()) {
            return bad("a JSON field is matched against a string, a number or a boolean".into());
        }
        if rule.retry == Some(true)
            && matches!(rule.verdict, Verdict::Applied | Verdict::Rejected | Verdict::KeyMismatch)
        {
            return bad(format!("a reply that is {} cannot be retried", rule.verdict));
        }
        if rule.existing_id.is_some() && rule.verdict != Verdict::Applied {
            return bad("existing_id goes with the verdict applied".into());
        }
        rule.headers.keys().try_for_each(|name| header_name(name).map(drop))?;
        let route: Option<Pattern> = rule.route.as_deref().map(str::parse).transpose()?;
        rule.route = route.as_ref().map(Pattern::to_string);
        let json = rule.json.iter().map(|(pointer, value)| Ok((pointer.parse()?, value.clone())));
        Ok(Self {
            route,
            json: json.collect::<Result<_, ConfigError>>()?,
            existing_id: rule.existing_id.as_deref().map(str::parse).transpose()?,
            rule,
        })
    }

    fn matches_head(&self, exchange: &Exchange<'_>) -> bool {
        let rule = &self.rule;
        (rule.statuses.is_empty() || rule.statuses.contains(&exchange.status.as_u16()))
            && (exchange.keyed || !rule.verdict.needs_key())
            && rule.headers.iter().all(|(name, value)| has_value(exchange.headers, name, value))
            && self
                .route
                .as_ref()
                .is_none_or(|route| route.matches(exchange.method, &NormalPath::new(exchange.path)))
    }

    fn matches_body(&self, body: &Value) -> bool {
        let holds = |pointer: &Pointer, wanted| {
            pointer.select(body).into_iter().any(|found| spelled(found) == spelled(wanted))
        };
        self.json.iter().all(|(pointer, wanted)| holds(pointer, wanted))
    }
}

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

fn has_value(headers: &HeaderMap, name: &str, wanted: &str) -> bool {
    let mut values = headers.get_all(name).iter();
    values.any(|value| value.as_bytes().eq_ignore_ascii_case(wanted.as_bytes()))
}

/// What it means when a reply lacks the contract's retry hint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenAbsent {
    /// The status and the reply rules decide.
    #[default]
    ByStatus,
    /// A keyed request is not retried.
    NoRetry,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct RetryHint {
    pub(super) header: HeaderName,
    pub(super) when_absent: WhenAbsent,
}

/// A reply, and as much of its request as reading it takes.
#[derive(Debug)]
pub(crate) struct Exchange<'a> {
    pub(crate) method: &'a Method,
    pub(crate) path: &'a str,
    pub(crate) keyed: bool,
    /// A read has no effect to be unsure of.
    pub(crate) read: bool,
    /// Whether an earlier attempt may have been applied.
    pub(crate) in_doubt: bool,
    pub(crate) status: StatusCode,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
    /// Whether `body` is only the start of the body.
    pub(crate) partial: bool,
}

impl Exchange<'_> {
    /// The body for rules to look into: `Null` if it is plainly not JSON, and `None` if it may be
    /// but cannot be read. A byte-order mark, malformed UTF-8 and trailing text are let pass.
    fn json(&self) -> Option<Value> {
        let text = String::from_utf8_lossy(self.body);
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        // The header is gone from a reply that has been decompressed.
        let compressed = self.headers.contains_key(CONTENT_ENCODING)
            && !has_value(self.headers, CONTENT_ENCODING.as_str(), "identity");
        match text.as_bytes() {
            [] | [b'{' | b'[', ..] if self.partial => None,
            [b'{' | b'[', ..] => serde_json::Deserializer::from_str(text).into_iter().next()?.ok(),
            [_, ..] if compressed => None,
            _ => Some(Value::Null),
        }
    }
}

/// What a reply means.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reading {
    pub(crate) verdict: Verdict,
    /// Whether the reply invites a repeat. The class has yet to allow one.
    pub(crate) retry: bool,
    pub(crate) replayed: bool,
    pub(crate) existing_id: Option<String>,
    /// Whether a rule gave the verdict, rather than the status alone.
    pub(crate) by_rule: bool,
}

impl Contract {
    pub(crate) fn read(&self, exchange: &Exchange<'_>) -> Reading {
        let marked = self
            .replay_header
            .as_ref()
            .is_some_and(|name| has_value(exchange.headers, name.as_str(), "true"));
        let replayed = exchange.keyed && marked;
        let mut reading = self.read_by_rules(exchange, replayed).unwrap_or_else(|| {
            let verdict = verdict_of_status(exchange, replayed);
            let retry = retried_by_default(verdict, exchange.status, replayed);
            Reading { verdict, retry, replayed, existing_id: None, by_rule: false }
        });
        match (reading.verdict, self.hint(exchange)) {
            (Verdict::Applied | Verdict::KeyMismatch, _) | (_, None) => {}
            // A failure that the server asks us to repeat is not its last word.
            (Verdict::Rejected, Some(true)) => {
                (reading.verdict, reading.retry) = (Verdict::Refused, true)
            }
            (_, Some(retry)) => reading.retry = retry,
        }
        reading
    }

    fn read_by_rules(&self, exchange: &Exchange<'_>, replayed: bool) -> Option<Reading> {
        let mut parsed = None;
        for matcher in self.replies.iter().filter(|matcher| matcher.matches_head(exchange)) {
            let (mut verdict, mut retry) = (matcher.rule.verdict, matcher.rule.retry);
            let mut existing_id = None;
            let names_existing = matcher.existing_id.is_some();
            if !matcher.json.is_empty() || names_existing {
                match parsed.get_or_insert_with(|| exchange.json()) {
                    Some(body) if matcher.matches_body(body) => {
                        let mut ids = matcher.existing_id.iter().flat_map(|id| id.select(body));
                        existing_id = ids.find_map(spelled);
                    }
                    None if matcher.json.is_empty() => {}
                    // What could not be read may have matched.
                    None if exchange.partial || !exchange.read => {
                        (verdict, retry) = (Verdict::Indeterminate, None);
                    }
                    Some(_) | None => continue,
                }
            }
            return Some(Reading {
                verdict,
                retry: retry.unwrap_or(retried_by_default(verdict, exchange.status, replayed)),
                replayed: replayed || (names_existing && verdict == Verdict::Applied),
                existing_id,
                by_rule: true,
            });
        }
        None
    }

    fn hint(&self, exchange: &Exchange<'_>) -> Option<bool> {
        let hint = self.retry_hint.as_ref()?;
        let says = |value| has_value(exchange.headers, hint.header.as_str(), value);
        let silence_means_no = hint.when_absent == WhenAbsent::NoRetry && exchange.keyed;
        if says("true") { Some(true) } else { (says("false") || silence_means_no).then_some(false) }
    }
}

fn verdict_of_status(exchange: &Exchange<'_>, replayed: bool) -> Verdict {
    match exchange.status.as_u16() {
        200..300 => Verdict::Applied,
        300..400 if exchange.read => Verdict::Refused,
        400..500 if replayed => Verdict::Rejected,
        // Already gone, and perhaps by our own hand.
        404 | 410 if exchange.method == Method::DELETE && exchange.in_doubt => Verdict::Applied,
        400..500 => Verdict::Refused,
        _ => Verdict::Indeterminate,
    }
}

fn retried_by_default(verdict: Verdict, status: StatusCode, replayed: bool) -> bool {
    match verdict {
        Verdict::Applied | Verdict::Rejected | Verdict::KeyMismatch => false,
        Verdict::Refused => matches!(status.as_u16(), 408 | 425 | 429 | 500..),
        Verdict::InProgress => true,
        Verdict::Indeterminate => !replayed && !matches!(status.as_u16(), 300..400 | 501 | 505),
    }
}
