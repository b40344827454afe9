//! Rows that are ready to be sent, and alike to a worker, share a lane.
//!
//! A worker lists the lanes, which costs one look into an index for each, however many rows it has.
//! It then chooses among them, and the rows of those that it passes by are neither read nor written.

use std::sync::Arc;

use crate::outbox::row::{escape, unescape};

const SMALL: usize = 32 << 10;
const MEDIUM: usize = 512 << 10;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pub(crate) scope: Arc<str>,
    pub(crate) priority: Priority,
    /// Empty until a worker has read the row, if it came from SQL or from format 1.
    pub(crate) route: Arc<str>,
    pub(crate) bulk: Bulk,
    pub(crate) audience: Arc<str>,
    /// The column `lane`.
    pub(crate) text: Arc<str>,
}

/// The stages in which a row has a lane, the most pressing first. The other two are `scheduled`,
/// until it is due, and `behind`, until it is at the head of its order key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// It may have ended, or be near its last chance, so no circuit breaker keeps a worker from it.
    Urgent,
    First,
    Retry,
}

/// A class of the text's size, so that a worker knows what it is in for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bulk {
    Small,
    Medium,
    Large,
}

impl Bulk {
    pub(crate) fn at_most(self) -> usize {
        match self {
            Self::Small => SMALL,
            Self::Medium => MEDIUM,
            Self::Large => crate::outbox::row::MAX_SIZE,
        }
    }
}

impl Lane {
    /// The column is the scope, stage, bulk, route and audience, with tabs between them.
    pub(crate) fn parse(text: &str) -> Self {
        let mut fields = text.split('\t');
        let [scope, stage, bulk, route, audience] = [(); 5].map(|()| fields.next().unwrap_or(""));
        Self {
            scope: unescape(scope.as_bytes()).into(),
            priority: match stage {
                "urgent" => Priority::Urgent,
                "first" => Priority::First,
                _ => Priority::Retry,
            },
            route: route.into(),
            bulk: match bulk {
                "s" => Bulk::Small,
                "m" => Bulk::Medium,
                _ => Bulk::Large,
            },
            audience: audience.into(),
            text: text.into(),
        }
    }

    /// The lanes of this scope, or of all, lie between these two.
    pub(super) fn bounds(scope: Option<&str>) -> [String; 2] {
        match scope.map(escape) {
            Some(scope) => [format!("{scope}\t"), format!("{scope}\n")],
            None => [String::new(), "\x7f".into()],
        }
    }
}
