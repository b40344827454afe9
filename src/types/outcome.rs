//! What became of an operation.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What became of an operation, over all its attempts and all its runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The effect has not happened, and only a later call can make it happen.
    NotApplied,
    /// The effect may have happened, or may yet.
    Unknown,
    /// The effect happened.
    Applied,
}

impl Outcome {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::NotApplied => "not_applied",
            Self::Unknown => "unknown",
            Self::Applied => "applied",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotApplied => "not applied",
            Self::Unknown => "unknown",
            Self::Applied => "applied",
        })
    }
}
