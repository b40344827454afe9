//! What a later release wrote and this one does not know, kept so that it survives a rewrite.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) type UnknownFields = BTreeMap<String, Value>;

/// An object of a type that has no room for unknown fields of its own.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Extended<T> {
    #[serde(flatten)]
    pub(crate) known: T,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl<T> From<T> for Extended<T> {
    fn from(known: T) -> Self {
        Self { known, unknown: UnknownFields::new() }
    }
}

/// A value of an enum to which a later release may add.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Lenient<T> {
    Known(T),
    Unknown(Value),
}

impl<T: Copy> Lenient<T> {
    pub(crate) fn known(&self) -> Option<T> {
        match self {
            Self::Known(value) => Some(*value),
            Self::Unknown(_) => None,
        }
    }
}
