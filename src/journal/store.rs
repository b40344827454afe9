//! What a store must do. It knows none of the rules.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::JournalId;
use crate::crypto::Keys;
use crate::operation::{
    Entry, JournalError, Record, RecordId, Revision, Snapshot, Times, Timestamp,
};
#[cfg(feature = "encryption")]
use crate::types::invalid::ConfigError;

/// It borrows nothing, so that background work never keeps a journal from closing.
pub(crate) type StoreFuture<T> = BoxFuture<'static, Result<T, JournalError>>;

pub(crate) trait Store: Send + Sync {
    fn id(&self) -> JournalId;

    /// A small set of short texts, which only grows and means nothing to the store.
    fn facts(&self) -> StoreFuture<Vec<String>>;

    /// It is on disk when this ends. One that is there already costs no write.
    fn add_fact(&self, fact: String) -> StoreFuture<()>;

    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>>;

    /// Atomically, and only if the record is at the expected revision. The write is
    /// under way when this returns, even if the future is never polled.
    fn swap(&self, swap: Swap) -> StoreFuture<Swapped>;

    /// A bounded step through the records that match, without their payloads.
    fn list(&self, filter: &Filter, after: Cursor) -> StoreFuture<Page>;

    /// Counts the open records, without reading one or passing over a settled one.
    fn tally(&self) -> StoreFuture<Tally>;

    /// A bounded step in replacing settled records by what pruning leaves of them. One that cannot
    /// be read stays.
    fn prune(&self, prune: Prune, after: Cursor) -> StoreFuture<Pruned>;

    /// Removes what is left on disk of content that has been dropped.
    fn scrub(&self) -> StoreFuture<()> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Whether its records outlive the process.
    fn is_durable(&self) -> bool {
        true
    }

    /// Those of its records, and of the rows that its clients queue.
    fn keys(&self) -> Keys {
        Keys::default()
    }

    /// Whether it was marked as sealed when it was opened. The first sealed write marks a store,
    /// which from then on refuses a writer that has no key ring.
    fn was_found_sealed(&self) -> bool {
        false
    }

    /// Takes that mark away.
    #[cfg(feature = "encryption")]
    fn unmark_sealed(&self) -> StoreFuture<()> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// As `scrub`, but what another's long read keeps on disk is left for the next scrub.
    fn try_scrub(&self) -> StoreFuture<()> {
        self.scrub()
    }

    /// Ends when every write asked for so far has ended, and those that landed are on disk.
    fn flush(&self) -> StoreFuture<()> {
        Box::pin(std::future::ready(Ok(())))
    }
}

/// The store of a journal that is being given keys. A clone from before would write plain records.
#[cfg(feature = "encryption")]
pub(super) fn unshared<S>(store: &mut Arc<S>) -> Result<&mut S, ConfigError> {
    let why = "give the journal its keys before it is cloned, or given to a client or an Admin";
    Arc::get_mut(store).ok_or_else(|| ConfigError::new(why))
}

pub(crate) struct Swap {
    pub(crate) id: RecordId,
    /// `None` expects no record.
    pub(crate) expected: Option<Revision>,
    /// `None` deletes.
    pub(crate) new: Option<Entry>,
    #[allow(dead_code, reason = "only the stores with a disk read it")]
    pub(crate) durability: Durability,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Durability {
    /// May be lost with the machine's power.
    Relaxed,
    Synced,
}

/// Either way, with the record as it now stands.
pub(crate) enum Swapped<Found = Snapshot> {
    Done(Option<Snapshot>),
    Lost(Option<Found>),
}

impl Snapshot {
    pub(crate) fn replaced(&self) -> Replaced {
        let record = self.record();
        Replaced { revision: record.revision, stage: Stage::of(record), times: self.times }
    }
}

/// What a swap needs to know of the record that it finds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Replaced {
    pub(crate) revision: Revision,
    pub(crate) stage: Stage,
    pub(crate) times: Times,
}

impl Times {
    /// The times of a record written `now`, given what it replaces.
    pub(crate) fn of_write(new: &Record, old: Option<Replaced>, now: Timestamp) -> Self {
        match old.filter(|old| old.revision.generation == new.revision.generation) {
            None => Self { created: now, updated: now, now },
            Some(Replaced { stage, times, .. }) if stage != Stage::Open => Self { now, ..times },
            Some(old) if old.revision == new.revision => Self { now, ..old.times },
            Some(Replaced { times, .. }) => Self { updated: times.updated.max(now), now, ..times },
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Open,
    Settled,
    /// What pruning or a release leaves of a name, for good.
    Tombstone,
}

impl Stage {
    /// A record only moves on to a later one, so a walk in this order misses none.
    pub(crate) const ALL: [Self; 3] = [Self::Open, Self::Settled, Self::Tombstone];

    pub(crate) fn of(record: &Record) -> Self {
        match (record.is_pending(), record.is_tombstone()) {
            (true, _) => Self::Open,
            (false, false) => Self::Settled,
            (false, true) => Self::Tombstone,
        }
    }
}

/// A condition that is `None` holds for every record.
#[derive(Debug, Clone)]
pub(crate) struct Filter {
    pub(crate) stage: Stage,
    pub(crate) origin: Option<Arc<str>>,
    pub(crate) scope: Option<Arc<str>>,
    pub(crate) name_or_key: Option<Arc<str>>,
    pub(crate) sealing: Option<Sealing>,
    pub(crate) order: Order,
}

/// By the first claim for open records, and by the ending for the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

/// Whether a record is stored as it would be written now: with the first key, or else plain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sealing {
    Current,
    Outdated,
}

impl Filter {
    pub(crate) fn all(stage: Stage) -> Self {
        let order = Order::OldestFirst;
        Self { stage, origin: None, scope: None, name_or_key: None, sealing: None, order }
    }
}

/// A place on a stage: a time in the store's own unit, and what breaks a tie. The default is the
/// start, in either order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cursor(pub(crate) i64, pub(crate) i64);

impl Cursor {
    /// With the default made a place that is before all others.
    pub(super) fn or_start(self, order: Order) -> Self {
        // Every database can hold these as times.
        const FAR: i64 = 1 << 57;
        match order {
            _ if self != Self::default() => self,
            Order::OldestFirst => Self(-FAR, 0),
            Order::NewestFirst => Self(FAR, 0),
        }
    }
}

/// It may be empty and yet not the last.
pub(crate) struct Page {
    pub(crate) records: Vec<Listed>,
    pub(crate) next: Option<Cursor>,
}

/// One damaged record hides no other.
pub(crate) struct Listed {
    pub(crate) id: RecordId,
    pub(crate) record: Result<Arc<Record>, JournalError>,
    pub(crate) times: Times,
    /// A listing after this goes on with the next record.
    pub(crate) cursor: Cursor,
}

pub(crate) struct Tally {
    pub(crate) open: u64,
    /// The age of the first that a listing would give.
    pub(crate) oldest: Option<Duration>,
}

/// Which settled records go, by the time since they were settled.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prune {
    pub(crate) older_than: Duration,
    /// Whether a record must also be older than its own `keep`.
    pub(crate) honour_keep: bool,
}

pub(crate) struct Pruned {
    pub(crate) removed: u64,
    pub(crate) next: Option<Cursor>,
}
