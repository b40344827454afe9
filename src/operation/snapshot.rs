//! A record as a store gave it, and what a rule makes of that.

use std::time::{Duration, SystemTime};

use super::{Entry, Record};

/// How far a clock may step back before its account of a record's age is worthless.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) entry: Entry,
    pub(crate) times: Times,
}

impl Snapshot {
    pub(crate) fn record(&self) -> &Record {
        &self.entry.record
    }

    /// The record, unless it leaves its name free.
    pub(crate) fn taken(found: Option<&Self>) -> Option<&Self> {
        found.filter(|found| !found.record().is_free())
    }
}

/// What a rule makes of a record, and what it then concludes.
pub(crate) enum Step<T> {
    Leave(T),
    Write(Entry, T),
    Delete(T),
}

impl<T> Step<T> {
    /// Adds to the history of the record that it writes.
    pub(crate) fn noting(self, events: impl IntoIterator<Item = super::Event>) -> Self {
        match self {
            Self::Write(entry, done) => Self::Write(entry.with(|it| it.note(events)), done),
            other => other,
        }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Step<U> {
        match self {
            Self::Leave(conclusion) => Step::Leave(change(conclusion)),
            Self::Write(entry, conclusion) => Step::Write(entry, change(conclusion)),
            Self::Delete(conclusion) => Step::Delete(change(conclusion)),
        }
    }
}

/// Milliseconds since 1970, by the store's clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timestamp(pub(crate) i64);

impl Timestamp {
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH.checked_add(time.since(Timestamp(0))).unwrap_or(Self::UNIX_EPOCH)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Times {
    /// The generation's first claim.
    pub(crate) created: Timestamp,
    /// Its latest revision, up to the one that settled it. It never goes back.
    pub(crate) updated: Timestamp,
    /// When the store gave this account.
    pub(crate) now: Timestamp,
}

impl Times {
    pub(crate) fn age(&self) -> Duration {
        self.now.since(self.created)
    }

    pub(crate) fn idle(&self) -> Duration {
        self.now.since(self.updated)
    }

    pub(crate) fn clock_went_back(&self) -> bool {
        self.updated.since(self.now) > CLOCK_TOLERANCE
    }
}
