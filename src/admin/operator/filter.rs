//! Which operations a listing gives, and where it begins.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use super::{Action, OperationInfo};
use crate::{ConfigError, OperationState};

/// Chooses operations for [`Admin::list`](crate::Admin::list). An operation must meet every
/// condition that is set. The default chooses all that have not ended.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// Only those in this state.
    pub state: Option<OperationState>,
    /// Only those that are stuck, unheard or unreadable.
    pub needs_attention: bool,
    /// Only those for this [origin](OperationInfo::origin).
    pub origin: Option<String>,
    /// Only those of this scope. The empty one stands for none.
    pub scope: Option<String>,
    /// Only those with exactly this name or idempotency key, even if they have ended.
    pub name_or_key: Option<String>,
    /// Only those that [allow](OperationInfo::check) this action.
    pub allows: Option<Action>,
    /// Only those [created](OperationInfo::created_at) by then. It keeps an action on many from
    /// reaching any that came after they were counted.
    pub created_by: Option<SystemTime>,
    /// Begins where an earlier listing with the same conditions [stopped](crate::Listing::position).
    pub after: Option<Position>,
}

impl Filter {
    pub(super) fn admits(&self, state: OperationState) -> bool {
        let by_default = self.name_or_key.is_some() || !state.has_ended();
        self.state.map_or(by_default, |only| only == state)
            && (!self.needs_attention || state.needs_attention())
    }

    /// The databases check the origin, the scope and the name.
    pub(super) fn matches(&self, operation: &OperationInfo) -> bool {
        self.admits(operation.state())
            && self.created_by.is_none_or(|limit| operation.created_at() <= limit)
            && self.allows.is_none_or(|action| operation.check(action).is_ok())
    }
}

/// A place in a listing. It goes through a URL as text, by `Display` and `FromStr`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Position {
    /// Counts the listing's sources.
    pub(super) source: usize,
    /// A row's id, or a cursor of the journal. Zeros are the start.
    pub(super) within: (i64, i64),
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.source, self.within.0, self.within.1)
    }
}

impl FromStr for Position {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let parse = || {
            let (source, within) = text.split_once('.')?;
            let (first, second) = within.split_once('.')?;
            let within = (first.parse().ok()?, second.parse().ok()?);
            Some(Self { source: source.parse().ok()?, within })
        };
        parse().ok_or_else(|| ConfigError::new(format!("{text:?} is not a place in a listing")))
    }
}
