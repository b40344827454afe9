//! Deleting or resizing rows of `settled` without leaving copies of them or their neighbours.
//!
//! Either may make SQLite move rows between pages, and a moved row may leave a copy that erasing
//! it later would miss. Overwriting a row with one of the same size moves nothing. So the rows
//! within reach are blanked first, and filled in again afterwards.

use std::ops::RangeInclusive;

use rusqlite::{Connection, Result, params};

/// SQLite rebalances three pages at a time, and fewer than 20 rows fit in one.
const REACH: i64 = 60;
/// Past so many bytes, a payload is in overflow pages, which never move.
const PAGE: i64 = 4096;

/// Runs `change`, which may delete or resize `rows`. It must not read a record or a payload. The
/// content of the row `rewritten` is for it to write.
pub(super) fn without_copies<T>(
    connection: &Connection,
    rows: RangeInclusive<i64>,
    rewritten: Option<i64>,
    change: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let mut select = connection.prepare_cached(
        "SELECT id, CAST(record AS BLOB), coalesce(substr(CAST(payload AS BLOB), 1, ?4), x'')
         FROM settled
         WHERE id >= coalesce(
                 (SELECT id FROM settled WHERE id < ?1 ORDER BY id DESC LIMIT 1 OFFSET ?3), 0)
             AND id <= coalesce(
                 (SELECT id FROM settled WHERE id > ?2 ORDER BY id LIMIT 1 OFFSET ?3),
                 (SELECT max(id) FROM settled))",
    )?;
    let near: Vec<(i64, Vec<u8>, Vec<u8>)> = select
        .query_map([*rows.start(), *rows.end(), REACH, PAGE], |row| row.try_into())?
        .collect::<Result<_>>()?;

    let mut overwrite = connection.prepare_cached(
        "UPDATE settled SET record = CAST(?2 AS TEXT),
             payload = CAST(?3 || coalesce(substr(CAST(payload AS BLOB), ?4 + 1), x'') AS BLOB)
         WHERE id = ?1",
    )?;
    for (id, record, payload) in &near {
        overwrite.execute(params![
            id,
            vec![0_u8; record.len()],
            vec![0_u8; payload.len()],
            PAGE
        ])?;
    }
    let changed = change()?;
    for (id, record, payload) in near.iter().filter(|(id, ..)| Some(*id) != rewritten) {
        overwrite.execute(params![id, record, payload, PAGE])?;
    }
    Ok(changed)
}
