//! Telling one state of a record from every other.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::ConfigError;

/// One state of an operation's record. Every change makes a new one, so
/// [`resolve`](crate::Client::resolve) can tell that its finding is about the record as it is.
///
/// It goes through a form or a command line as text, by `Display` and `FromStr`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Revision {
    pub(crate) generation: Generation,
    pub(crate) count: i64,
}

/// Drawn anew each time a name is claimed afresh, so that a late write cannot touch a newer
/// record of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Generation(pub(crate) i64);

impl Revision {
    pub(crate) fn first() -> Self {
        Self { generation: Generation(rand::random()), count: 0 }
    }

    pub(crate) fn next(self) -> Self {
        Self { count: self.count.wrapping_add(1), ..self }
    }

    /// Stands for this one, and equals none that is stored, whose counts are never negative.
    pub(crate) fn provisional(self) -> Self {
        Self { count: !self.count, ..self }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}.{}", self.generation.0, self.count)
    }
}

impl FromStr for Revision {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let parsed = text.split_once('.').and_then(|(generation, count)| {
            let generation = u64::from_str_radix(generation, 16).ok()?.cast_signed();
            Some(Self { generation: Generation(generation), count: count.parse().ok()? })
        });
        parsed.ok_or_else(|| {
            ConfigError::new(format!("{text:?} is not a revision such as \"1f0c9a7d52e4b386.2\""))
        })
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
