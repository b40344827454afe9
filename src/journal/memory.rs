//! A journal that lasts as long as its process.

use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::future::ready;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::store::{
    Cursor, Filter, Listed, Order, Page, Prune, Pruned, Stage, StoreFuture, Swap, Swapped, Tally,
};
use crate::journal::sealed::Sealed;
use crate::journal::{Journal, JournalId, SharedStore, Store};
use crate::operation::{Entry, RecordId, Revision, Snapshot, Times, Timestamp};
use crate::types::runtime::{Moment, Runtime, Tokio};

/// How many records one step of a listing or a pruning looks at.
const STEP: usize = 512;

/// The explicit way to do without a disk. Retries within a process are as safe as with any
/// journal, but **a restart forgets every name and key**, so the same call may then be applied
/// again.
///
/// Named operations stay until they are [pruned](crate::ClientBuilder::keep_settled), answers
/// included. An unnamed one goes as soon as it is settled.
#[derive(Clone)]
pub struct MemoryJournal(Arc<Memory>);

impl MemoryJournal {
    /// An empty journal.
    pub fn new() -> Self {
        let (id, opened) = (JournalId::random(), Tokio.now());
        Self(Arc::new(Memory { id, opened, records: Mutex::default() }))
    }
}

impl Default for MemoryJournal {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryJournal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryJournal").finish_non_exhaustive()
    }
}

impl Journal for MemoryJournal {}

impl Sealed for MemoryJournal {
    fn store(&self) -> SharedStore {
        SharedStore::new(self.0.clone())
    }
}

struct Memory {
    id: JournalId,
    opened: Moment,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    by_id: HashMap<RecordId, (Cursor, Snapshot)>,
    stages: Stages,
    facts: BTreeSet<String>,
}

#[derive(Default)]
struct Stages {
    /// Each in order of arrival.
    ids: [BTreeMap<Cursor, RecordId>; Stage::ALL.len()],
    last: Cursor,
}

impl Memory {
    fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Records, Timestamp) -> T,
    ) -> StoreFuture<T> {
        let now = (self.opened.wall + Tokio.now().since(self.opened)).into();
        let mut records = self.records.lock().unwrap_or_else(PoisonError::into_inner);
        Box::pin(ready(Ok(work(&mut records, now))))
    }
}

impl Store for Memory {
    fn id(&self) -> JournalId {
        self.id
    }

    fn facts(&self) -> StoreFuture<Vec<String>> {
        self.with(|records, _| records.facts.iter().cloned().collect())
    }

    fn add_fact(&self, fact: String) -> StoreFuture<()> {
        self.with(|records, _| records.facts.extend([fact]))
    }

    fn read(&self, id: &RecordId) -> StoreFuture<Option<Snapshot>> {
        self.with(|records, now| records.get(id, now))
    }

    fn swap(&self, Swap { id, expected, new, .. }: Swap) -> StoreFuture<Swapped> {
        // A body may be a slice of a connection's far larger buffer, which it would keep alive.
        let new = new.map(|entry| match Stage::of(&entry.record) {
            Stage::Open => entry,
            _ => Entry { payload: Bytes::copy_from_slice(&entry.payload), ..entry },
        });
        self.with(|records, now| records.swap(id, expected, new, now))
    }

    fn list(&self, filter: &Filter, after: Cursor) -> StoreFuture<Page> {
        let allows =
            |wanted: &Option<Arc<str>>, value: &str| wanted.as_deref().is_none_or(|w| w == value);
        self.with(|records, now| {
            let (step, next) = records.step(filter.stage, filter.order, after, now);
            let matching = step.iter().filter(|(_, id, found)| {
                allows(&filter.origin, &id.origin)
                    && allows(&filter.scope, &id.scope)
                    && (allows(&filter.name_or_key, &id.name)
                        || filter.name_or_key == found.record().key)
            });
            let listed = matching.map(|(cursor, id, Snapshot { entry, times })| Listed {
                id: id.clone(),
                record: Ok(Arc::clone(&entry.record)),
                times: *times,
                cursor: *cursor,
            });
            Page { records: listed.collect(), next }
        })
    }

    fn tally(&self) -> StoreFuture<Tally> {
        self.with(|records, now| {
            let open = &records.stages.ids[Stage::Open as usize];
            let oldest = open.values().next().and_then(|id| records.get(id, now));
            Tally { open: open.len() as u64, oldest: oldest.map(|found| found.times.age()) }
        })
    }

    fn prune(&self, prune: Prune, after: Cursor) -> StoreFuture<Pruned> {
        self.with(|records, now| {
            let mut pruned = Pruned { removed: 0, next: None };
            for stage in [Stage::Settled, Stage::Tombstone] {
                let (mut old, next) = records.step(stage, Order::OldestFirst, after, now);
                old.retain(|(.., found)| found.times.idle() >= prune.older_than);
                // The stage is in order of settling, so after a young step there is nothing older.
                pruned.next = next.filter(|_| !old.is_empty()).into_iter().chain(pruned.next).min();
                for (_, id, found) in old {
                    if !prune.honour_keep || found.times.idle() >= found.record().keep {
                        records.swap(id, Some(found.record().revision), None, now);
                        pruned.removed += u64::from(stage == Stage::Settled);
                    }
                }
            }
            pruned
        })
    }

    fn is_durable(&self) -> bool {
        false
    }
}

impl Records {
    fn get(&self, id: &RecordId, now: Timestamp) -> Option<Snapshot> {
        self.by_id.get(id).map(|(_, found)| as_of(found, now))
    }

    fn swap(
        &mut self,
        id: RecordId,
        expected: Option<Revision>,
        new: Option<Entry>,
        now: Timestamp,
    ) -> Swapped {
        let entry = self.by_id.entry(id);
        let old = if let Occupied(entry) = &entry { Some(entry.get()) } else { None };
        if old.map(|(_, old)| old.record().revision) != expected {
            return Swapped::Lost(old.map(|(_, old)| as_of(old, now)));
        }
        let (place, old) = old.map(|(place, old)| (*place, old.replaced())).unzip();
        let new =
            new.map(|entry| Snapshot { times: Times::of_write(&entry.record, old, now), entry });
        let kept = new.clone().filter(|new| new.record().named || new.record().is_pending());

        let from = old.map(|old| old.stage).zip(place);
        let to = kept.as_ref().map(|kept| Stage::of(kept.record()));
        match (self.stages.shift(entry.key(), from, to).zip(kept), entry) {
            (Some(kept), entry) => drop(entry.insert_entry(kept)),
            (None, Occupied(entry)) => drop(entry.remove()),
            (None, Vacant(_)) => {}
        }
        Swapped::Done(new)
    }

    fn step(
        &self,
        stage: Stage,
        order: Order,
        after: Cursor,
        now: Timestamp,
    ) -> (Vec<(Cursor, RecordId, Snapshot)>, Option<Cursor>) {
        let (ids, after) = (&self.stages.ids[stage as usize], after.or_start(order));
        let step: Vec<_> = match order {
            Order::OldestFirst => ids.range((Excluded(after), Unbounded)).take(STEP).collect(),
            Order::NewestFirst => ids.range(..after).rev().take(STEP).collect(),
        };
        let next = step.get(STEP - 1).map(|&(&place, _)| place);
        let found = |(&place, id): (_, &RecordId)| Some((place, id.clone(), self.get(id, now)?));
        (step.into_iter().filter_map(found).collect(), next)
    }
}

impl Stages {
    /// Gives the record's place afterwards. It keeps its place while it keeps its stage.
    fn shift(
        &mut self,
        id: &RecordId,
        from: Option<(Stage, Cursor)>,
        to: Option<Stage>,
    ) -> Option<Cursor> {
        let moved = match from {
            Some((stage, place)) if Some(stage) == to => return Some(place),
            Some((stage, place)) => self.ids[stage as usize].remove(&place),
            None => None,
        };
        self.last.0 += 1;
        self.ids[to? as usize].insert(self.last, moved.unwrap_or_else(|| id.clone()));
        Some(self.last)
    }
}

fn as_of(found: &Snapshot, now: Timestamp) -> Snapshot {
    Snapshot { entry: found.entry.clone(), times: Times { now, ..found.times } }
}
