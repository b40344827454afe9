//! JSON handled as text, so that no number is ever rounded or respelled.

mod outline;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::outline::{Item, Kind, Outline};
use super::invalid::BadRequest;
use crate::ConfigError;

/// One level of a JSON value. What is nested in it stays text, borrowed from the original.
pub(crate) enum Node<'a> {
    /// Members in their written order, repeated names included.
    Object(Vec<(Cow<'a, str>, &'a str)>),
    Array(Vec<&'a str>),
    String(Cow<'a, str>),
    Null,
    /// A number or a boolean, as written.
    Scalar(&'a str),
}

impl<'a> Node<'a> {
    pub(crate) fn parse(text: &'a str) -> serde_json::Result<Self> {
        let text = text.trim_ascii();
        Ok(match text.as_bytes().first() {
            Some(b'{') => Self::Object(serde_json::from_str::<Members<'_>>(text)?.0),
            Some(b'[') => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(items.into_iter().map(RawValue::get).collect())
            }
            Some(b'"') => Self::String(serde_json::from_str::<Text<'_>>(text)?.0),
            _ if text == "null" => Self::Null,
            _ => Self::Scalar(serde_json::from_str::<&RawValue>(text)?.get()),
        })
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
struct Members<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(self)
    }
}

/// A JSON pointer (RFC 6901) of at least one step.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Pointer(Vec<String>);

impl FromStr for Pointer {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let steps = text.strip_prefix('/').filter(|steps| !steps.is_empty()).ok_or_else(|| {
            ConfigError::new(format!("{text:?} is not a JSON pointer such as \"/error/code\""))
        })?;
        Ok(Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }
}

impl Pointer {
    pub(crate) fn member(name: &str) -> Self {
        Self(vec![name.to_owned()])
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(crate) fn from_steps(steps: Vec<String>) -> Option<Self> {
        (!steps.is_empty()).then_some(Self(steps))
    }

    pub(crate) fn steps(&self) -> &[String] {
        &self.0
    }

    /// The same place in a form: `/metadata/time` is `metadata[time]`.
    pub(crate) fn form_field(&self) -> String {
        let steps = self.0.iter().cloned();
        steps.reduce(|outer, inner| format!("{outer}[{inner}]")).unwrap_or_default()
    }

    /// The values at this pointer, where `*` stands for every element of an array.
    pub(crate) fn select<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.0.iter().fold(vec![root], |values, step| {
            let children = values.into_iter().flat_map(|value| match value {
                Value::Array(items) if step == "*" => items.iter().collect::<Vec<_>>(),
                Value::Array(items) => step
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .into_iter()
                    .collect(),
                other => other.get(step).into_iter().collect(),
            });
            children.collect()
        })
    }
}

/// Follows `steps` as far as members exist. Gives the value reached and the steps left.
fn descend<'t, 's>(
    text: &'t str,
    steps: &'s [String],
) -> Result<(&'t str, &'s [String]), BadRequest> {
    let unfit = |why: &dyn fmt::Display| {
        BadRequest::new(format!("this route takes its key in a JSON body, but {why}"))
    };
    let text = text.trim_ascii();
    let Some((step, rest)) = steps.split_first() else { return Ok((text, steps)) };
    let members = match Node::parse(text)
        .map_err(|error| unfit(&format_args!("the body is not JSON: {error}")))?
    {
        Node::Object(members) => members,
        Node::Null => return Ok((text, steps)),
        _ => return Err(unfit(&format_args!("there is no object to hold {step:?}"))),
    };
    let mut named = members.iter().filter(|(name, _)| name == step);
    match (named.next(), named.next()) {
        (None, _) => Ok((text, steps)),
        (Some((_, value)), None) => descend(value, rest),
        _ => Err(unfit(&format_args!("{step:?} appears twice"))),
    }
}

/// The string at `pointer`. A `null` there, as serde writes for `None`, counts as absent.
pub(crate) fn string_at(text: &str, pointer: &Pointer) -> Result<Option<String>, BadRequest> {
    match descend(text, pointer.steps())? {
        (value, []) => serde_json::from_str(value)
            .map_err(|_| BadRequest::new("the idempotency key in the body is not a string")),
        _ => Ok(None),
    }
}

/// `text` with `string` spliced in at `pointer`, where [`string_at`] found nothing.
pub(crate) fn with_string_at(
    text: &str,
    pointer: &Pointer,
    string: &str,
) -> Result<String, BadRequest> {
    let (reached, missing) = descend(text, pointer.steps())?;
    let quote = |text: &str| Value::from(text).to_string();
    let addition =
        missing.iter().rfold(quote(string), |inner, name| format!("{{{}:{inner}}}", quote(name)));
    let replacement = match reached.strip_prefix('{') {
        Some(members) if members.trim_ascii() != "}" => {
            format!("{},{members}", &addition[..addition.len() - 1])
        }
        _ => addition,
    };
    // `reached` is a slice of `text`.
    let start = reached.as_ptr().addr() - text.as_ptr().addr();
    Ok([&text[..start], &replacement, &text[start + reached.len()..]].concat())
}
