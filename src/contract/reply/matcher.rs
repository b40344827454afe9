//! Checking a reply rule, and testing a reply against it.

use serde_json::Value;

use super::ReplyRule;
use super::exchange::{Exchange, LazyBody};
use crate::contract::key::header_name;
use crate::contract::pattern::{NormalPath, Pattern};
use crate::types::json::Pointer;
use crate::{ConfigError, Verdict};

/// A [`ReplyRule`] that has been checked, with its patterns parsed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Matcher {
    pub(crate) rule: ReplyRule,
    route: Option<Pattern>,
    json: Vec<(Pointer, Value)>,
    existing_id: Option<Pointer>,
}

impl Matcher {
    pub(crate) fn new(mut rule: ReplyRule) -> Result<Self, ConfigError> {
        let bad = |why: String| Err(ConfigError::new(format!("bad reply rule: {why}")));
        let on_headers = !rule.headers.is_empty() || !rule.has_headers.is_empty();
        let on_body = !rule.json.is_empty() || !rule.contains.is_empty();
        if rule.statuses.is_empty() && !on_headers && !on_body {
            return bad("it needs a status, a header, a JSON field or a text to match".into());
        }
        if rule.contains.contains("") {
            return bad("the text to look for is empty, so every reply would match".into());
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
        rule.headers
            .keys()
            .chain(&rule.has_headers)
            .try_for_each(|name| header_name(name).map(drop))?;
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

    pub(super) fn matches_head(&self, exchange: &Exchange<'_>) -> bool {
        let rule = &self.rule;
        (rule.statuses.is_empty() || rule.statuses.contains(&exchange.status.as_u16()))
            && (exchange.keyed || !rule.verdict.needs_key())
            && rule.headers.iter().all(|(name, value)| exchange.says(name, value))
            && rule.has_headers.iter().all(|name| exchange.headers.contains_key(name))
            && self
                .route
                .as_ref()
                .is_none_or(|route| route.matches(exchange.method, &NormalPath::new(exchange.path)))
    }

    /// `None` if the answer depends on a part of the body that cannot be read.
    pub(super) fn matches_body(&self, body: &LazyBody<'_>) -> Option<bool> {
        let texts = self.rule.contains.iter().map(|text| body.contains(text));
        let fields = self.json.iter().map(|(pointer, wanted)| {
            let found = pointer.select(body.json()?);
            Some(found.into_iter().any(|found| spelled(found) == spelled(wanted)))
        });
        let mut all = Some(true);
        for condition in texts.chain(fields) {
            match condition {
                Some(false) => return Some(false),
                Some(true) => {}
                None => all = None,
            }
        }
        all
    }

    pub(super) fn existing_id(&self, body: &LazyBody<'_>) -> Option<String> {
        self.existing_id.as_ref()?.select(body.json()?).into_iter().find_map(spelled)
    }
}

fn spelled(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}
