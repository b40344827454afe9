//! Finding a record by the hash of its name.
//!
//! Settled rows enter `settled_index` a batch at a time, and `indexed.up_to` says how far it has
//! got. A lookup scans the few rows after that.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::journal::store::{Replaced, Stage};
use crate::operation::{Generation, RecordId, Revision, Times, Timestamp};
use crate::types::digest::Hasher;

const BATCH: i64 = 32;

const LOCATE: &str = "
    SELECT 0, id, generation, revision, created, updated FROM pending
    WHERE hash = ?1 AND origin = ?2 AND scope = ?3 AND name = ?4
    UNION ALL
    SELECT 1, id, generation, revision, created, updated
    FROM settled_index CROSS JOIN settled USING (id)
    WHERE settled_index.hash = ?1 AND origin = ?2 AND scope = ?3 AND name = ?4
    UNION ALL
    SELECT 1, id, generation, revision, created, updated FROM settled
    WHERE id > (SELECT up_to FROM indexed)
        AND hash = ?1 AND origin = ?2 AND scope = ?3 AND name = ?4";

/// Where a record is, and what is known of it without reading it.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) row: i64,
    pub(super) head: Replaced,
}

/// Keeps the indexes small, however long the names.
pub(super) fn hash(id: &RecordId) -> i64 {
    let digest = Hasher::default().field(&*id.origin).field(&*id.scope).field(&*id.name).finish();
    i64::from_be_bytes(std::array::from_fn(|index| digest.0[index]))
}

pub(super) fn locate(
    connection: &Connection,
    id: &RecordId,
    hash: i64,
    now: Timestamp,
) -> Result<Option<Found>> {
    let mut select = connection.prepare_cached(LOCATE)?;
    let found = select.query_row(params![hash, id.origin, id.scope, id.name], |row| {
        let head = Replaced {
            stage: if row.get(0)? { Stage::Settled } else { Stage::Open },
            revision: Revision { generation: Generation(row.get(2)?), count: row.get(3)? },
            times: Times { created: Timestamp(row.get(4)?), updated: Timestamp(row.get(5)?), now },
        };
        Ok(Found { row: row.get(1)?, head })
    });
    found.optional()
}

/// Follows each insert into `settled`.
pub(super) fn note_insert(connection: &Connection) -> Result<()> {
    if connection.last_insert_rowid() % BATCH == 0 { catch_up(connection) } else { Ok(()) }
}

/// Indexes the rows that wait, if they make a batch. Release 0.1 lets many thousands wait.
pub(crate) fn catch_up(connection: &Connection) -> Result<()> {
    let mut select = connection
        .prepare_cached("SELECT up_to, (SELECT coalesce(max(id), 0) FROM settled) FROM indexed")?;
    let (up_to, last): (i64, i64) = select.query_row([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    if last / BATCH > up_to / BATCH {
        let insert =
            "INSERT OR IGNORE INTO settled_index SELECT hash, id FROM settled WHERE id > ?";
        connection.prepare_cached(insert)?.execute([up_to])?;
        connection.prepare_cached("UPDATE indexed SET up_to = ?")?.execute([last])?;
    }
    Ok(())
}
