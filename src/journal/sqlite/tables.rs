//! The SQL that reads and writes records.

use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Params, Result, named_params, params};

use super::blocks::Block;
use crate::crypto::Keys;
use crate::journal::Durability;
use crate::journal::row::{self, Encoded, LISTING_STEP, Row};
use crate::journal::store::{
    Cursor, Filter, Order, Prune, Pruned, Replaced, Stage, Swap, Swapped, Tally,
};
use crate::operation::{
    Generation, JournalError, RecordId, Revision, Snapshot, Times, Timestamp, millis,
};

/// Calls wait for the commit of a step.
const PRUNING_STEP: usize = 64;

const LOCATE: &str = "
    SELECT generation, revision, created, updated, id, stage, block, record_length, payload_length
    FROM onceward_records WHERE name = ? AND scope = ? AND origin = ?";
const INSERT: &str = "
    INSERT INTO onceward_records (stage, revision, updated, keep, block, record_length,
        payload_length, key, generation, created, origin, scope, name)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
/// It leaves the indexes of names and keys alone.
const UPDATE: &str = "
    UPDATE onceward_records SET stage = ?, revision = ?, updated = ?, keep = ?, block = ?,
        record_length = ?, payload_length = ?
    WHERE id = ? AND key IS ? AND generation = ?";
const DELETE: &str = "DELETE FROM onceward_records WHERE id = ?";

/// A step of a listing in each order, through `$rows`.
macro_rules! listing {
    ($rows:literal) => {
        [listing!($rows, ">", "ASC"), listing!($rows, "<", "DESC")]
    };
    ($rows:literal, $beyond:literal, $order:literal) => {
        concat!(
            "SELECT generation, revision, created, updated, since, id, origin, scope, name,
                 (SELECT substr(content, 1, record_length) FROM onceward_blocks WHERE id = block)
             FROM onceward_records ",
            $rows,
            " AND stage = :stage AND origin = coalesce(:origin, origin)
                 AND scope = coalesce(:scope, scope) AND (:name IS NULL OR :name IN (name, key))
                 AND (since, id) ",
            $beyond,
            " (:since, :id) ORDER BY since ",
            $order,
            ", id ",
            $order,
            " LIMIT :limit"
        )
    };
}
const BY_STAGE: [&str; 2] = listing!("INDEXED BY onceward_by_stage WHERE true");
const BY_ORIGIN: [&str; 2] =
    listing!("INDEXED BY onceward_by_origin WHERE stage <> 'open' AND origin = :origin");
const BY_SCOPE: [&str; 2] = listing!(
    "INDEXED BY onceward_by_scope WHERE stage <> 'open' AND scope <> '' AND scope = :scope"
);
const BY_NAME_OR_KEY: [&str; 2] = listing!(
    "NOT INDEXED WHERE id IN (
         WITH RECURSIVE runs (run) AS (
             SELECT min(id) >> 10 FROM onceward_records
             UNION ALL SELECT (SELECT min(id) FROM onceward_records WHERE id >= (run + 1) << 10) >> 10
             FROM runs WHERE run NOT NULL)
         SELECT id FROM onceward_records WHERE name = :name
         UNION ALL SELECT id FROM runs CROSS JOIN onceward_records INDEXED BY onceward_by_key
         WHERE id >> 10 = run AND key = :name AND key <> name)"
);

/// As a listing, but gives a record only where it is due. One in 64 of the other rows comes too, by
/// its random generation, so that a step ends even where none is due.
const OLD: &str = "
    SELECT generation, revision, created, updated, since, id, origin, scope, name,
        (SELECT substr(content, 1, record_length) FROM onceward_blocks
         WHERE id = block AND (NOT :honour_keep OR keep <= :now - updated))
    FROM onceward_records
    WHERE stage = 'settled' AND since <= :cutoff AND (since, id) > (:since, :id)
        AND (NOT :honour_keep OR keep <= :now - updated OR generation % 64 = 0)
    ORDER BY since, id LIMIT :limit";
const TALLY: &str = "
    SELECT (SELECT count(*) FROM onceward_records WHERE stage = 'open'),
        (SELECT CAST(min(since) AS INTEGER) FROM onceward_records WHERE stage = 'open')";
/// Changes no row if the writer needs keys.
const STAMP: &str = "
    UPDATE onceward_journal SET stamp = random(), sealed = sealed OR :seals
    WHERE :has_keys OR NOT sealed";
#[cfg(feature = "encryption")]
const UNMARK_SEALED: &str = "UPDATE onceward_journal SET stamp = random(), sealed = 0";
const FACTS: &str = "SELECT fact FROM onceward_facts ORDER BY fact";
const HAS_FACT: &str = "SELECT 1 FROM onceward_facts WHERE fact = ?";
const ADD_FACT: &str = "INSERT INTO onceward_facts VALUES (?)";

/// What a transaction may do. Later ones allow all that earlier ones do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Read,
    Write(Durability),
}

/// What a transaction did.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Effects {
    pub(super) changed: bool,
    /// It told a caller what it found.
    pub(super) reported: bool,
}

/// Why a piece of work on the tables was not done.
pub(super) enum TaskError {
    /// It would write, and the transaction only reads.
    NeedsLock,
    /// It has written nothing, so the work beside it can be committed.
    Refused(JournalError),
    Failed(rusqlite::Error),
}

impl From<rusqlite::Error> for TaskError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error)
    }
}

/// Where a record is, and what is known of it without reading it.
#[derive(Clone, Copy)]
struct Found {
    row: i64,
    head: Replaced,
    block: Block,
}

/// The tables, within one transaction.
pub(super) struct Tables<'a> {
    connection: &'a Connection,
    access: Access,
    pub(super) effects: Effects,
}

impl<'a> Tables<'a> {
    pub(super) fn new(connection: &'a Connection, access: Access) -> Self {
        Self { connection, access, effects: Effects::default() }
    }

    #[cfg(feature = "encryption")]
    pub(super) fn unmark_sealed(&mut self, keys: &Keys) -> Result<(), TaskError> {
        self.begin_write(keys)?;
        Ok(self.execute(UNMARK_SEALED, []).map(drop)?)
    }

    pub(super) fn facts(&mut self) -> Result<Vec<String>, TaskError> {
        self.effects.reported = true;
        let mut select = self.connection.prepare_cached(FACTS)?;
        Ok(select.query_map([], |row| row.get(0))?.collect::<Result<_>>()?)
    }

    pub(super) fn add_fact(&mut self, keys: &Keys, fact: &str) -> Result<(), TaskError> {
        self.effects.reported = true;
        if !self.connection.prepare_cached(HAS_FACT)?.exists([fact])? {
            self.begin_write(keys)?;
            self.execute(ADD_FACT, [fact])?;
        }
        Ok(())
    }

    pub(super) fn read(&mut self, id: &RecordId) -> Result<Option<Row>, TaskError> {
        Ok(self.load(id, self.locate(id, now())?)?)
    }

    /// `encoded` is the new entry.
    pub(super) fn swap(
        &mut self,
        keys: &Keys,
        swap: &Swap,
        encoded: &Encoded,
    ) -> Result<Swapped<Row>, TaskError> {
        let (id, now) = (&swap.id, now());
        let old = self.locate(id, now)?;
        if old.map(|old| old.head.revision) != swap.expected {
            return Ok(Swapped::Lost(self.load(id, old)?));
        }
        self.begin_write(keys)?;
        let new = swap.new.clone().map(|entry| Snapshot {
            times: Times::of_write(&entry.record, old.map(|old| old.head), now),
            entry,
        });
        match (old, &new) {
            (_, Some(new)) => self.put(id, old, new, encoded)?,
            (Some(old), None) => {
                self.execute(DELETE, [old.row])?;
                old.block.free(self.connection)?;
            }
            (None, None) => {}
        }
        Ok(Swapped::Done(new))
    }

    pub(super) fn list(
        &mut self,
        filter: &Filter,
        after: Cursor,
    ) -> Result<Vec<(Cursor, Row)>, TaskError> {
        let Filter { stage, origin, scope, name_or_key, order, .. } = filter;
        let select = match (stage, origin, scope.as_deref()) {
            _ if name_or_key.is_some() => BY_NAME_OR_KEY,
            (Stage::Open, ..) | (_, None, None | Some("")) => BY_STAGE,
            (_, Some(_), None | Some("")) => BY_ORIGIN,
            (_, _, Some(_)) => BY_SCOPE,
        };
        let Cursor(since, id) = after.or_start(*order);
        let values = named_params! {
            ":stage": stage_name(*stage), ":origin": origin, ":scope": scope, ":name": name_or_key,
            ":since": since, ":id": id, ":limit": LISTING_STEP as i64,
        };
        Ok(self.rows(select[usize::from(*order == Order::NewestFirst)], values)?)
    }

    pub(super) fn tally(&mut self) -> Result<Tally, TaskError> {
        self.effects.reported = true;
        let mut select = self.connection.prepare_cached(TALLY)?;
        let (open, created): (i64, Option<i64>) = select.query_row([], |row| row.try_into())?;
        let oldest = created.map(|created| now().since(Timestamp(created)));
        Ok(Tally { open: open.unsigned_abs(), oldest })
    }

    pub(super) fn prune(
        &mut self,
        keys: &Keys,
        prune: Prune,
        after: Cursor,
    ) -> Result<Pruned, TaskError> {
        let (Cursor(since, id), now) = (after.or_start(Order::OldestFirst), now().0);
        let values = named_params! {
            ":cutoff": now.saturating_sub(millis(prune.older_than)), ":now": now,
            ":honour_keep": prune.honour_keep, ":since": since, ":id": id,
            ":limit": PRUNING_STEP as i64,
        };
        let old = self.rows(OLD, values)?;
        let mut pruned = Pruned { removed: 0, next: old.get(PRUNING_STEP - 1).map(|last| last.0) };
        for (_, row) in old.into_iter().filter(|(_, row)| !row.json.is_empty()) {
            self.begin_write(keys)?;
            let Some(swap) = row::pruning(keys, row) else { continue };
            let encoded = row::encode(keys, &swap).map_err(TaskError::Refused)?;
            self.swap(keys, &swap, &encoded)?;
            pruned.removed += 1;
        }
        Ok(pruned)
    }

    /// All the work in a transaction has the same keys.
    fn begin_write(&mut self, keys: &Keys) -> Result<(), TaskError> {
        if self.access == Access::Read {
            return Err(TaskError::NeedsLock);
        }
        let writer =
            named_params! { ":seals": keys.sealing().is_some(), ":has_keys": keys.has_ring() };
        self.effects.changed = self.effects.changed || self.execute(STAMP, writer)? > 0;
        if self.effects.changed { Ok(()) } else { Err(TaskError::Refused(row::needs_keys())) }
    }

    fn locate(&self, id: &RecordId, now: Timestamp) -> Result<Option<Found>> {
        let mut select = self.connection.prepare_cached(LOCATE)?;
        let found = select.query_row([&id.name, &id.scope, &id.origin], |row| {
            let ((revision, times), name) = (head(row, now)?, row.get_ref(5)?.as_str()?);
            let stage = Stage::ALL.into_iter().find(|&stage| stage_name(stage) == name);
            let head = Replaced { revision, times, stage: stage.unwrap_or(Stage::Open) };
            let block =
                Block { id: row.get(6)?, record_length: row.get(7)?, payload_length: row.get(8)? };
            Ok(Found { row: row.get(4)?, head, block })
        });
        found.optional()
    }

    fn load(&mut self, id: &RecordId, found: Option<Found>) -> Result<Option<Row>> {
        self.effects.reported = true;
        let Some(Found { head, block, .. }) = found else { return Ok(None) };
        let (json, payload) = block.read(self.connection)?;
        Ok(Some(Row { id: id.clone(), revision: head.revision, json, payload, times: head.times }))
    }

    fn put(
        &self,
        id: &RecordId,
        old: Option<Found>,
        new: &Snapshot,
        content: &Encoded,
    ) -> Result<()> {
        let (record, Times { created, updated, .. }) = (new.record(), new.times);
        let (stage, keep) = (stage_name(Stage::of(record)), millis(record.keep));
        let Revision { generation: Generation(generation), count } = record.revision;
        let block = Block::write(self.connection, old.map(|old| old.block), content)?;
        let changing = params![
            stage,
            count,
            updated.0,
            keep,
            block.id,
            block.record_length,
            block.payload_length
        ];
        if let Some(old) = old {
            let same = params![old.row, record.key, generation];
            if self.execute(UPDATE, &*[changing, same].concat())? > 0 {
                return Ok(());
            }
            self.execute(DELETE, [old.row])?;
        }
        let lasting = params![record.key, generation, created.0, id.origin, id.scope, id.name];
        self.execute(INSERT, &*[changing, lasting].concat()).map(drop)
    }

    fn rows(&mut self, select: &str, values: impl Params) -> Result<Vec<(Cursor, Row)>> {
        self.effects.reported = true;
        let (mut select, now) = (self.connection.prepare_cached(select)?, now());
        let rows = select.query_map(values, |row| {
            let (revision, times) = head(row, now)?;
            let id = RecordId { origin: row.get(6)?, scope: row.get(7)?, name: row.get(8)? };
            let json = row.get::<_, Option<_>>(9)?.unwrap_or_default();
            let cursor = Cursor(row.get(4)?, row.get(5)?);
            Ok((cursor, Row { id, revision, times, json, payload: Vec::new() }))
        })?;
        rows.collect()
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.connection.prepare_cached(sql)?.execute(values)
    }
}

/// From the first four columns.
fn head(row: &rusqlite::Row<'_>, now: Timestamp) -> Result<(Revision, Times)> {
    let revision = Revision { generation: Generation(row.get(0)?), count: row.get(1)? };
    Ok((revision, Times { created: Timestamp(row.get(2)?), updated: Timestamp(row.get(3)?), now }))
}

fn stage_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Open => "open",
        Stage::Settled => "settled",
        Stage::Tombstone => "tombstone",
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
