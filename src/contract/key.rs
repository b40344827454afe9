//! Where an idempotency key goes, and what the server promises about it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use serde::{Deserialize, Serialize};

use crate::ConfigError;
use crate::types::json::Pointer;

const DEFAULT_MAX_LENGTH: usize = 255;
/// The length of the keys that we make.
const UUID_LENGTH: usize = 36;

/// How a server takes idempotency keys: for a whole [`Contract`](super::Contract), or for one
/// route. What a route's rule does not set comes from the contract's rule.
///
/// ```
/// # use std::time::Duration;
/// # use onceward::KeyRule;
/// KeyRule::body("/idempotency_key").retention(Duration::from_secs(3600)).max_length(45);
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
#[must_use]
pub struct KeyRule {
    pub(super) place: Option<KeyPlace>,
    pub(super) quoted: Option<bool>,
    pub(super) retention: Option<Duration>,
    pub(super) max_length: Option<usize>,
    pub(super) bound_to_credential: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyPlace {
    /// In lower case.
    Header(Arc<str>),
    Query(Arc<str>),
    /// A JSON pointer.
    Body(Arc<str>),
}

impl KeyRule {
    /// The key goes in this header.
    pub fn header(name: &str) -> Self {
        Self::at(KeyPlace::Header(name.to_ascii_lowercase().into()))
    }

    /// The key goes in this query parameter.
    pub fn query(name: &str) -> Self {
        Self::at(KeyPlace::Query(name.into()))
    }

    /// The key goes in the JSON body, at a pointer such as `/idempotency_key`. In a form body, it
    /// goes in the field of that name.
    pub fn body(pointer: &str) -> Self {
        Self::at(KeyPlace::Body(pointer.into()))
    }

    fn at(place: KeyPlace) -> Self {
        Self { place: Some(place), ..Self::default() }
    }

    /// The least time for which the server remembers a key. When unsure, say less: a repeat sent
    /// after the server has forgotten its key is a second effect.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: Some(retention), ..self }
    }

    /// The header's value is in double quotes, as the IETF draft has it.
    pub fn quoted(self) -> Self {
        Self { quoted: Some(true), ..self }
    }

    /// The longest key that the server takes; 255 unless set.
    pub fn max_length(self, length: usize) -> Self {
        Self { max_length: Some(length), ..self }
    }

    /// The server keeps separate keys for each credential, so a repeat with a refreshed token
    /// would run again. None is sent, and an operation whose reply was lost stays
    /// [`Unknown`](crate::Outcome::Unknown).
    pub fn bound_to_credential(self) -> Self {
        Self { bound_to_credential: Some(true), ..self }
    }

    /// This rule, with what it does not set taken from `base`.
    pub(super) fn over(&self, base: &Self) -> Self {
        Self {
            place: self.place.clone().or_else(|| base.place.clone()),
            quoted: self.quoted.or(base.quoted),
            retention: self.retention.or(base.retention),
            max_length: self.max_length.or(base.max_length),
            bound_to_credential: self.bound_to_credential.or(base.bound_to_credential),
        }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        match &self.place {
            Some(KeyPlace::Header(name)) => drop(header_name(name)?),
            Some(KeyPlace::Body(pointer)) => drop(pointer.parse::<Pointer>()?),
            Some(KeyPlace::Query(name)) if name.is_empty() => {
                return Err(ConfigError::new("the key's query parameter has no name"));
            }
            Some(KeyPlace::Query(_)) | None => {}
        }
        match self.max_length {
            Some(length) if length < UUID_LENGTH => Err(ConfigError::new(format!(
                "a key's max_length of {length} leaves no room for a UUID ({UUID_LENGTH} characters)"
            ))),
            _ => Ok(()),
        }
    }

    /// The complete terms, or the name of what is missing.
    pub(super) fn complete(self) -> Result<KeyTerms, &'static str> {
        let place = self.place.ok_or("place for its key (header, query or body)")?;
        Ok(KeyTerms {
            retention: self.retention.ok_or("retention")?,
            max_length: self.max_length.unwrap_or(DEFAULT_MAX_LENGTH),
            scheme: KeyScheme {
                quoted: self.quoted == Some(true) && matches!(place, KeyPlace::Header(_)),
                bound_to_credential: self.bound_to_credential == Some(true),
                place,
            },
        })
    }
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, ConfigError> {
    name.parse().map_err(|_| ConfigError::new(format!("{name:?} is not a header name")))
}

/// How the server recognises a key. A stored request is a repeat only under the same scheme.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyScheme {
    pub(crate) place: KeyPlace,
    pub(crate) quoted: bool,
    pub(crate) bound_to_credential: bool,
}

/// Everything that a keyed route promises.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct KeyTerms {
    pub(crate) scheme: KeyScheme,
    pub(crate) retention: Duration,
    pub(crate) max_length: usize,
}

impl fmt::Display for KeyTerms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.scheme.quoted { "a quoted key" } else { "a key" })?;
        match &self.scheme.place {
            KeyPlace::Header(name) => write!(f, " in the header {name}")?,
            KeyPlace::Query(name) => write!(f, " in the query parameter {name}")?,
            KeyPlace::Body(pointer) => write!(f, " in the body at {pointer}")?,
        }
        write!(f, ", kept for {}", spell_retention(self.retention))?;
        f.write_str(if self.scheme.bound_to_credential { " under one credential" } else { "" })
    }
}

/// Spells a retention as providers do: `24h` and `45d`, where humantime would count in months.
pub(super) fn spell_retention(retention: Duration) -> String {
    const HOUR: u64 = 60 * 60;
    const DAY: u64 = 24 * HOUR;
    match (retention.as_secs(), retention.subsec_nanos()) {
        (seconds, 0) if seconds > DAY && seconds % DAY == 0 => format!("{}d", seconds / DAY),
        (seconds, 0) if seconds % HOUR == 0 => format!("{}h", seconds / HOUR),
        (seconds, 0) if seconds % 60 == 0 => format!("{}m", seconds / 60),
        (seconds, 0) => format!("{seconds}s"),
        (seconds, nanos) => format!("{seconds}s {nanos}ns"),
    }
}

/// The part of a retention that is safe to use. The last 5% is left for requests held up on the
/// way, and for clocks that disagree.
pub(crate) fn usable(retention: Duration) -> Duration {
    retention - retention / 20
}
