//! Where an operation stands, in the operator's words.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ConfigError;

/// Where an operation stands. Listings, the command line, the operator's page and metrics all
/// spell it as `Display` and `FromStr` do. `docs/recovery.md` has its transitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OperationState {
    /// It is in the outbox, and no worker has tried it yet.
    Queued,
    /// It is being tried, or a worker or a pass of recovery may yet end it.
    Waiting,
    /// Nothing may be sent, for an [`Obstacle`](crate::Obstacle). It needs a look-up or a person.
    Stuck,
    /// It has ended, but the handler failed, and will be told again.
    Unheard,
    /// Its row or its record is damaged, too large, from a newer release, or sealed with a key
    /// that is missing or wrong. It is left as it is.
    Unreadable,
    /// The effect happened.
    Applied,
    /// The effect did not happen.
    NotApplied,
    /// It had ended, and then its name was freed for a new operation.
    Freed,
}

impl OperationState {
    /// Every state.
    pub const ALL: &[Self] = &[
        Self::Queued,
        Self::Waiting,
        Self::Stuck,
        Self::Unheard,
        Self::Unreadable,
        Self::Applied,
        Self::NotApplied,
        Self::Freed,
    ];

    /// Whether it is stuck, unheard or unreadable.
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Stuck | Self::Unheard | Self::Unreadable)
    }

    /// Whether it is applied, not applied or freed.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Applied | Self::NotApplied | Self::Freed)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Unheard => "unheard",
            Self::Unreadable => "unreadable",
            Self::Applied => "applied",
            Self::NotApplied => "not_applied",
            Self::Freed => "freed",
        }
    }
}

impl fmt::Display for OperationState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.label())
    }
}

impl FromStr for OperationState {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let label = text.trim().to_ascii_lowercase().replace([' ', '-'], "_");
        Self::ALL.iter().copied().find(|state| state.label() == label).ok_or_else(|| {
            let all: Vec<_> = Self::ALL.iter().map(|state| state.label()).collect();
            ConfigError::new(format!("{text:?} is not a state; they are {}", all.join(", ")))
        })
    }
}
