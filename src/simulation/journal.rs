//! A store on the virtual clock, whose unsynced writes can be lost.

use super::trace::Glimpse;
use crate::journal::Durability;
use crate::journal::store::{Listed, Page, Stage, Swap, Swapped};
use crate::operation::{RecordId, Snapshot, State, Times, Timestamp};

#[derive(Clone)]
struct Stored {
    id: RecordId,
    found: Snapshot,
    creator: usize,
    born: usize,
}

#[derive(Clone, Default)]
pub(super) struct Journal {
    pub(super) facts: Vec<String>,
    rows: Vec<Stored>,
    /// What is on disk, if that is behind.
    synced: Option<Vec<Stored>>,
}

impl Journal {
    fn row(&self, id: &RecordId) -> Option<&Stored> {
        self.rows.iter().find(|row| row.id.name == id.name)
    }

    pub(super) fn read(&self, id: &RecordId, now: Timestamp) -> Option<Snapshot> {
        let Snapshot { entry, times } = &self.row(id)?.found;
        Some(Snapshot { entry: entry.clone(), times: Times { now, ..*times } })
    }

    pub(super) fn list_pending(&self, now: Timestamp) -> Page {
        let pending = self.rows.iter().filter(|row| row.found.record().is_pending());
        let listed = pending.map(|Stored { id, found, .. }| Listed {
            cursor: Default::default(),
            id: id.clone(),
            record: Ok(found.entry.record.clone()),
            times: Times { now, ..found.times },
        });
        Page { records: listed.collect(), next: None }
    }

    pub(super) fn would_take(&self, swap: &Swap) -> bool {
        self.row(&swap.id).map(|row| row.found.record().revision) == swap.expected
    }

    /// `place` is where the trace will have this write.
    pub(super) fn swap(
        &mut self,
        swap: Swap,
        now: Timestamp,
        actor: usize,
        place: usize,
    ) -> Swapped {
        if !self.would_take(&swap) {
            return Swapped::Lost(self.read(&swap.id, now));
        }
        let Swap { id, new, durability, .. } = swap;
        let old = self.row(&id).map(|row| (row.found.replaced(), row.creator, row.born));
        // As in a write-ahead log, a sync takes every earlier write with it.
        self.synced = match durability {
            Durability::Synced => None,
            Durability::Relaxed => self.synced.take().or_else(|| Some(self.rows.clone())),
        };
        self.rows.retain(|row| row.id.name != id.name);
        let Some(entry) = new else { return Swapped::Done(None) };
        let generation = entry.record.revision.generation;
        let (creator, born) = old
            .filter(|(old, ..)| old.revision.generation == generation)
            .map_or((actor, place), |(_, creator, born)| (creator, born));
        let times = Times::of_write(&entry.record, old.map(|(old, ..)| old), now);
        let found = Snapshot { entry, times };
        self.rows.push(Stored { id, found: found.clone(), creator, born });
        Swapped::Done(Some(found))
    }

    /// Prunes every settled record, however young.
    pub(super) fn prune(&mut self, leaves_tombstones: bool) {
        self.rows.retain_mut(|Stored { found, .. }| {
            if Stage::of(found.record()) != Stage::Settled {
                return true;
            }
            let tombstone = found.entry.pruned().filter(|_| leaves_tombstones);
            tombstone.map(|tombstone| found.entry = tombstone).is_some()
        });
        self.synced = None;
    }

    pub(super) fn can_be_pruned(&self) -> bool {
        self.rows.iter().any(|row| Stage::of(row.found.record()) == Stage::Settled)
    }

    pub(super) fn has_unsynced_writes(&self) -> bool {
        self.synced.is_some()
    }

    pub(super) fn lose_unsynced_writes(&mut self) {
        if let Some(synced) = self.synced.take() {
            self.rows = synced;
        }
    }

    /// `None` if the name is free.
    pub(super) fn glimpse(&self, id: &RecordId) -> Option<Glimpse> {
        let Stored { found, creator, born, .. } =
            self.row(id).filter(|row| !row.found.record().is_free())?;
        let (record, pending) = (found.record(), found.record().open());
        Some(Glimpse {
            creator: *creator,
            born: *born,
            outcome: record.outcome(),
            is_closed: matches!(record.state, State::Closed(_)),
            is_paused: record.is_paused(),
            stuck: pending.and_then(|open| open.stuck),
            holders: pending.map_or(0, |pending| pending.holders.len()),
            has_content: pending.is_some_and(|pending| pending.request.is_some())
                || record.settled().is_some_and(|settled| settled.answer.is_some()),
        })
    }
}
