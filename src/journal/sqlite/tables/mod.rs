//! The SQL that reads and writes records.

pub(super) mod index;
mod moving;
pub(super) mod schema;

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Result, params};

use self::index::Found;
use crate::journal::Durability;
use crate::journal::row::{Encoded, Row, SAMPLE, SEALED_START};
use crate::journal::store::{Cursor, Filter, Prune, Pruned, Stage, Swap, Tally};
use crate::operation::{
    Generation, Record, RecordId, Revision, Snapshot, Times, Timestamp, millis,
};

/// How many rows one step of a listing looks at.
const LISTING_STEP: i64 = 256;
/// Each row that is pruned writes a page of the index, and calls wait for the same commit.
const PRUNING_STEP: i64 = 32;

/// A statement, for the table that holds this stage.
macro_rules! on {
    ($stage:expr, $before:literal, $after:literal) => {
        match $stage {
            Stage::Open => concat!($before, " pending ", $after),
            Stage::Settled => concat!($before, " settled ", $after),
        }
    };
}

/// What a transaction may do. Later ones allow all that earlier ones do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Read,
    Write(Durability),
}

/// What a transaction did.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Touched {
    /// It wrote or deleted a record.
    pub(super) changed: bool,
    /// It told a caller what it found.
    pub(super) reported: bool,
}

/// Either way, with the record as it now stands.
pub(super) enum SwappedRow {
    Done(Option<Snapshot>),
    Lost(Option<Row>),
}

/// The tables, within one transaction. A method that may write returns `None` if it would have
/// to, and the transaction only reads.
pub(super) struct Tables<'a> {
    connection: &'a Connection,
    access: Access,
    touched: Touched,
}

impl<'a> Tables<'a> {
    pub(super) fn new(connection: &'a Connection, access: Access) -> Self {
        Self { connection, access, touched: Touched::default() }
    }

    pub(super) fn connection(&self) -> &Connection {
        self.connection
    }

    pub(super) fn touched(&self) -> Touched {
        self.touched
    }

    pub(super) fn read(&mut self, id: &RecordId) -> Result<Option<Row>> {
        let found = index::locate(self.connection, id, index::hash(id), now())?;
        self.load(id, found)
    }

    fn load(&mut self, id: &RecordId, found: Option<Found>) -> Result<Option<Row>> {
        self.touched.reported = true;
        let Some(Found { row, head }) = found else { return Ok(None) };
        let mut select = self.connection.prepare_cached(on!(
            head.stage,
            "SELECT CAST(record AS BLOB), CAST(payload AS BLOB) FROM",
            "WHERE id = ?"
        ))?;
        let (json, payload) = select.query_row([row], |row| row.try_into())?;
        Ok(Some(Row { id: id.clone(), revision: head.revision, json, payload, times: head.times }))
    }

    /// `encoded` is the new entry.
    pub(super) fn swap(&mut self, swap: &Swap, encoded: &Encoded) -> Result<Option<SwappedRow>> {
        let (id, hash, now) = (&swap.id, index::hash(&swap.id), now());
        let old = index::locate(self.connection, id, hash, now)?;
        if old.map(|old| old.head.revision) != swap.expected {
            return Ok(Some(SwappedRow::Lost(self.load(id, old)?)));
        }
        if self.access == Access::Read {
            return Ok(None);
        }
        self.touched.changed = true;
        let new = swap.new.clone().map(|entry| Snapshot {
            times: Times::of_write(&entry.record, old.map(|old| old.head), now),
            entry,
        });
        match (old, &new) {
            (Some(old), Some(new)) if keeps_its_row(old, new) => self.update(old, new, encoded)?,
            _ => {
                if let Some(old) = old {
                    self.delete(old)?;
                }
                if let Some(new) = &new {
                    self.insert(id, hash, new, encoded)?;
                }
            }
        }
        Ok(Some(SwappedRow::Done(new)))
    }

    fn insert(&self, id: &RecordId, hash: i64, new: &Snapshot, encoded: &Encoded) -> Result<()> {
        let (record, times, Encoded { json, payload }) = (new.record(), new.times, encoded);
        let stage = Stage::of(record);
        self.execute(
            on!(stage, "INSERT INTO", "VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
            params![
                hash,
                record.revision.generation.0,
                record.revision.count,
                times.created.0,
                times.updated.0,
                millis(record.keep),
                id.origin,
                id.scope,
                id.name,
                record.key,
                json,
                &payload[..],
            ],
        )?;
        if stage == Stage::Settled { index::note_insert(self.connection) } else { Ok(()) }
    }

    fn update(&self, old: Found, new: &Snapshot, encoded: &Encoded) -> Result<()> {
        let (record, times, Encoded { json, payload }) = (new.record(), new.times, encoded);
        if old.head.stage == Stage::Settled && self.erase_in_place(old, record, encoded)? {
            return Ok(());
        }
        let update = on!(
            old.head.stage,
            "UPDATE",
            "SET revision = ?, updated = ?, keep = ?, key = ?, record = ?, payload = ? WHERE id = ?"
        );
        let (count, keep) = (record.revision.count, millis(record.keep));
        let values = params![count, times.updated.0, keep, record.key, json, &payload[..], old.row];
        self.resize(old, update, values)
    }

    /// Erasing a scope changes many settled rows. Padded to its old size, each needs no neighbour
    /// rewritten. Says whether the entry is an erased one that fits.
    fn erase_in_place(&self, old: Found, record: &Record, encoded: &Encoded) -> Result<bool> {
        let Encoded { json, payload } = encoded;
        // SQLite stores these numbers in one byte.
        let one_byte = |count| (2..128).contains(&count);
        let same_size = one_byte(old.head.revision.count) && one_byte(record.revision.count);
        if record.route.is_some() || !payload.is_empty() || !same_size {
            return Ok(false);
        }
        let changed = self.execute(
            "UPDATE settled SET revision = ?1, payload = zeroblob(length(payload)),
                 record = printf('%-*s', length(CAST(record AS BLOB)), ?2)
             WHERE id = ?3 AND keep = ?4 AND key IS ?5
                 AND length(CAST(record AS BLOB)) >= length(CAST(?2 AS BLOB))",
            params![record.revision.count, json, old.row, millis(record.keep), record.key],
        )?;
        Ok(changed > 0)
    }

    fn delete(&self, old: Found) -> Result<()> {
        self.resize(old, on!(old.head.stage, "DELETE FROM", "WHERE id = ?"), params![old.row])
    }

    /// Runs a statement that deletes a row, or may change its size.
    fn resize(&self, old: Found, sql: &str, values: &[&dyn rusqlite::ToSql]) -> Result<()> {
        let run = || self.execute(sql, values).map(drop);
        match old.head.stage {
            Stage::Open => run(),
            Stage::Settled => {
                moving::without_copies(self.connection, old.row..=old.row, Some(old.row), run)
            }
        }
    }

    pub(super) fn list(
        &mut self,
        filter: &Filter,
        after: Cursor,
    ) -> Result<(Vec<Row>, Option<Cursor>)> {
        self.touched.reported = true;
        let (next, now) = (self.end_of_step(filter.stage, after, LISTING_STEP)?, now());
        let mut select = self.connection.prepare_cached(on!(
            filter.stage,
            "SELECT origin, scope, name, created, updated, CAST(record AS BLOB), generation,
                 revision FROM",
            "WHERE id > ?1 AND id <= ?2 AND origin = coalesce(?3, origin)
                 AND scope = coalesce(?4, scope) AND (?5 IS NULL OR ?5 IN (name, key))
             ORDER BY id"
        ))?;
        let Filter { origin, scope, name_or_key, .. } = filter;
        let rows =
            select.query_map(params![after.0, last(next), origin, scope, name_or_key], |row| {
                let id = RecordId { origin: row.get(0)?, scope: row.get(1)?, name: row.get(2)? };
                let (created, updated) = (Timestamp(row.get(3)?), Timestamp(row.get(4)?));
                let times = Times { created, updated, now };
                let revision = Revision { generation: Generation(row.get(6)?), count: row.get(7)? };
                Ok(Row { id, revision, times, json: row.get(5)?, payload: Vec::new() })
            })?;
        Ok((rows.collect::<Result<_>>()?, next))
    }

    pub(super) fn latest_are_sealed(&self) -> Result<bool> {
        let select = "SELECT 1 FROM (
                SELECT * FROM (SELECT record FROM pending ORDER BY id DESC LIMIT ?1) UNION ALL
                SELECT * FROM (SELECT record FROM settled ORDER BY id DESC LIMIT ?1))
            WHERE substr(record, 1, length(?2)) = ?2";
        self.connection.prepare(select)?.exists(params![SAMPLE, SEALED_START])
    }

    /// SQLite counts in the table's index, so this stays quick however large the bodies are.
    pub(super) fn tally(&mut self) -> Result<Tally> {
        self.touched.reported = true;
        let mut select = self.connection.prepare_cached(
            "SELECT (SELECT count(*) FROM pending),
                 (SELECT CAST(created AS INTEGER) FROM pending ORDER BY id LIMIT 1)",
        )?;
        let (open, created): (i64, Option<i64>) = select.query_row([], |row| row.try_into())?;
        let oldest = created.map(|created| now().since(Timestamp(created)));
        Ok(Tally { open: open.unsigned_abs(), oldest })
    }

    pub(super) fn prune(&mut self, prune: Prune, after: Cursor) -> Result<Option<Pruned>> {
        let next = self.end_of_step(Stage::Settled, after, PRUNING_STEP)?;
        let now = now().0;
        let cutoff = now.saturating_sub(millis(prune.older_than));
        let mut select = self.connection.prepare_cached(
            "SELECT id, NOT ? OR keep <= ? - updated FROM settled
             WHERE id > ? AND id <= ? AND updated <= ? ORDER BY id",
        )?;
        let old: Vec<(i64, bool)> = select
            .query_map(params![prune.honour_keep, now, after.0, last(next), cutoff], |row| {
                row.try_into()
            })?
            .collect::<Result<_>>()?;
        let due: Vec<i64> = old.iter().filter(|(_, due)| *due).map(|(row, _)| *row).collect();
        if let (Some(&first), Some(&last)) = (due.first(), due.last()) {
            if self.access == Access::Read {
                return Ok(None);
            }
            self.touched.changed = true;
            let delete = |row| self.execute("DELETE FROM settled WHERE id = ?", &[row]).map(drop);
            let delete_all = || due.iter().try_for_each(|row| delete(row));
            moving::without_copies(self.connection, first..=last, None, delete_all)?;
        }
        // The table is in order of settling, so after a young step there is nothing older.
        Ok(Some(Pruned { removed: due.len() as u64, next: next.filter(|_| !old.is_empty()) }))
    }

    /// The last row of the step that begins `after`, or `None` if the table ends before it.
    fn end_of_step(&self, stage: Stage, after: Cursor, rows: i64) -> Result<Option<Cursor>> {
        let select = on!(stage, "SELECT id FROM", "WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?");
        let mut select = self.connection.prepare_cached(select)?;
        select.query_row([after.0, rows - 1], |row| row.get(0).map(Cursor)).optional()
    }

    fn execute(&self, sql: &str, values: &[&dyn rusqlite::ToSql]) -> Result<usize> {
        self.connection.prepare_cached(sql)?.execute(values)
    }
}

/// A new generation goes to the end of its table, which listing and pruning take to be in order.
fn keeps_its_row(old: Found, new: &Snapshot) -> bool {
    let record = new.record();
    old.head.stage == Stage::of(record)
        && old.head.revision.generation == record.revision.generation
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

fn last(next: Option<Cursor>) -> i64 {
    next.map_or(i64::MAX, |next| next.0)
}
