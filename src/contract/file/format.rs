//! The fields of a contract file. Every later release must read what is written here.
//!
//! Unknown fields and values are errors, so an older release refuses a file that uses a newer
//! field, and goes on reading one that does not. Adding a field needs no new version.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{self, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::contract::Modes;
use crate::contract::key::spell_retention;
use crate::{Class, Verdict, WaitUnit, WhenAbsent};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a contract")]
pub(super) struct Document {
    pub(super) version: Option<Version>,
    pub(super) extends: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) replay_header: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) request_id_header: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) account_headers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) secret_headers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) plain_headers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) secret_query: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) plain_query: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) modes: Option<Modes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retry_hint: Option<HintTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) wait_header: Option<WaitTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<KeyTable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) route: Option<Vec<RouteTable>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) reply: Vec<ReplyTable>,
}

/// The part of a file that every version has in common.
#[derive(Deserialize)]
pub(super) struct VersionOnly {
    #[serde(rename = "version")]
    _version: Option<Version>,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub(super) struct Version(u64);

impl Version {
    pub(super) const CURRENT: Self = Self(1);
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        match version {
            0 => Err("versions of the contract format start at 1".to_owned()),
            _ if version > Self::CURRENT.0 => Err(format!(
                "this contract has version {version}, and needs a newer onceward: this one reads version {}",
                Self::CURRENT.0
            )),
            _ => Ok(Self(version)),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a header and when_absent")]
pub(super) struct HintTable {
    pub(super) header: String,
    #[serde(default, deserialize_with = "word")]
    pub(super) when_absent: WhenAbsent,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a name and a unit")]
pub(super) struct WaitTable {
    pub(super) name: String,
    #[serde(deserialize_with = "word")]
    pub(super) unit: WaitUnit,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table that describes the key")]
pub(super) struct KeyTable {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) header: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) query: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) quoted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retention: Option<Retention>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) max_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bound_to_credential: Option<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Retention(pub(super) Duration);

impl TryFrom<String> for Retention {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        super::text::duration(&text, r#"a retention such as "90m", "24h" or "30d""#).map(Self)
    }
}

impl From<Retention> for String {
    fn from(retention: Retention) -> Self {
        spell_retention(retention.0)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a route: a table with match and class")]
pub(super) struct RouteTable {
    #[serde(rename = "match")]
    pub(super) pattern: String,
    #[serde(deserialize_with = "word")]
    pub(super) class: Class,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<KeyTable>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a reply rule: a table with conditions and a verdict")]
pub(super) struct ReplyTable {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) status: Option<Statuses>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) header: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) has_header: Option<Texts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) contains: Option<Texts>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) json: BTreeMap<String, Value>,
    #[serde(deserialize_with = "word")]
    pub(super) verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retry: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) existing_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a status such as 409, or a list such as [409, 422]")]
pub(super) enum Statuses {
    One(u16),
    Any(Vec<u16>),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub(super) enum Texts {
    One(String),
    All(BTreeSet<String>),
}

/// An enum's variant, in any letter case, and with `-` or a space for `_`.
fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    // A visitor, so that an error is placed at the word and not at the end of its table.
    struct Word<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Word<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a word")
        }

        fn visit_str<E: de::Error>(self, word: &str) -> Result<T, E> {
            let word = word.trim().to_ascii_lowercase().replace(['-', ' '], "_");
            T::deserialize(word.into_deserializer())
        }
    }

    deserializer.deserialize_str(Word(PhantomData))
}
