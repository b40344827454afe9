//! The SQL that walks through the table in bounded steps, listing and pruning, and that counts it.
//!
//! The server plans each statement with its values. So conditions on them alone drop out, and what
//! remains is the order of one index.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;

use super::metadata;
use super::table::{self, Write, revision, times};
use crate::crypto::Keys;
use crate::db::postgres::{Database, Parameters, PostgresError};
use crate::journal::row::{self, LISTING_STEP, Row};
use crate::journal::store::{Cursor, Filter, Order, Page, Prune, Pruned, Stage, Tally};
use crate::operation::{JournalError, RecordId, millis};
use crate::types::runtime::FOREVER;

const PRUNING_STEP: usize = 256;

/// `$3` says whether the newest comes first, and `$4` and `$5` are the cursor. A scope narrows the
/// search more than an origin, so where both are given only its index is offered.
const LIST: &str = r#"
    SELECT created, updated, now(), record, origin, scope, name, generation, revision, since
    FROM onceward_records, LATERAL (SELECT CASE WHEN $1 THEN updated ELSE created END) AS _ (since)
    WHERE settled = $1 AND (NOT $1 OR tombstone = $2)
        AND CASE WHEN $3 THEN since <= $4 AND (since < $4 OR generation < $5)
            ELSE since >= $4 AND (since > $4 OR generation > $5) END
        AND ($6 IS NULL OR origin || '' = $6
            AND (coalesce($7, '') <> '' OR left(origin, 100) COLLATE "C" = left($6, 100)))
        AND ($7 IS NULL OR left(scope, 100) COLLATE "C" = left($7, 100) AND scope || '' = $7
            AND ($7 = '' OR scope <> ''))
        AND ($8 IS NULL OR left(name, 100) COLLATE "C" = left($8, 100) AND name = $8
            OR left(key, 100) COLLATE "C" = left($8, 100) AND key = $8 AND key <> name)
    ORDER BY CASE WHEN $3 THEN since END DESC, CASE WHEN $3 THEN generation END DESC,
        since, generation
    LIMIT $9"#;

/// Gives a record only where it is due. One in 64 of the other rows comes too, by its random
/// generation, so that a step ends even where none is due.
const OLD: &str = "
    SELECT created, updated, now(), CASE WHEN NOT $4 OR updated + keep <= now() THEN record END,
        origin, scope, name, generation, revision, updated AS since
    FROM onceward_records
    WHERE settled AND NOT tombstone AND updated <= now() - $3 * interval '1 ms'
        AND updated >= $1 AND (updated > $1 OR generation > $2)
        AND (NOT $4 OR updated + keep <= now() OR generation % 64 = 0)
    ORDER BY updated, generation LIMIT $5";

const TALLY: &str = "SELECT count(*), min(created), now() FROM onceward_records WHERE NOT settled";

pub(super) async fn list(
    database: &Database,
    keys: &Keys,
    filter: &Filter,
    after: Cursor,
) -> Result<Page, PostgresError> {
    let after = after.or_start(filter.order);
    let [origin, scope, name_or_key] =
        [&filter.origin, &filter.scope, &filter.name_or_key].map(Option::as_deref);
    let values: Parameters<'_> = &[
        (&(filter.stage != Stage::Open), Type::BOOL),
        (&(filter.stage == Stage::Tombstone), Type::BOOL),
        (&(filter.order == Order::NewestFirst), Type::BOOL),
        (&time(after), Type::TIMESTAMPTZ),
        (&after.1, Type::INT8),
        (&origin, Type::TEXT),
        (&scope, Type::TEXT),
        (&name_or_key, Type::TEXT),
        (&(LISTING_STEP as i64), Type::INT8),
    ];
    Ok(row::page(keys, filter, rows(database, LIST, values).await?))
}

pub(super) async fn tally(database: &Database) -> Result<Tally, PostgresError> {
    let mut tally = Tally { open: 0, oldest: None };
    if let Some(row) = database.read(TALLY, &[]).await?.first() {
        let (created, now): (Option<SystemTime>, SystemTime) = (row.try_get(1)?, row.try_get(2)?);
        tally.open = row.try_get::<_, i64>(0)?.unsigned_abs();
        tally.oldest = created.map(|created| now.duration_since(created).unwrap_or_default());
    }
    Ok(tally)
}

/// A row that is locked or has changed is skipped: someone else is replacing or pruning it.
pub(super) async fn prune(
    database: &Database,
    keys: &Keys,
    Prune { older_than, honour_keep }: Prune,
    after: Cursor,
) -> Result<Pruned, JournalError> {
    let after = after.or_start(Order::OldestFirst);
    let values: Parameters<'_> = &[
        (&time(after), Type::TIMESTAMPTZ),
        (&after.1, Type::INT8),
        (&millis(older_than.min(FOREVER)), Type::INT8),
        (&honour_keep, Type::BOOL),
        (&(PRUNING_STEP as i64), Type::INT8),
    ];
    let mut old = rows(database, OLD, values).await?;
    let next = old.get(PRUNING_STEP - 1).map(|(cursor, _)| *cursor);
    old.retain(|(_, row)| !row.json.is_empty());
    if old.is_empty() {
        return Ok(Pruned { removed: 0, next });
    }
    if !keys.has_ring() && metadata::read(database).await?.sealed {
        return Err(row::needs_keys());
    }
    let swaps = old.into_iter().filter_map(|(_, row)| row::pruning(keys, row));
    let writes = swaps.map(|swap| Write::new(keys, swap).map(Arc::new));
    let written = table::write(database, &writes.collect::<Result<Vec<_>, _>>()?).await?;
    Ok(Pruned { removed: written.iter().flatten().count() as u64, next })
}

async fn rows(
    database: &Database,
    select: &str,
    values: Parameters<'_>,
) -> Result<Vec<(Cursor, Row)>, PostgresError> {
    let parse = |row: &tokio_postgres::Row| {
        let text = |column| row.try_get::<_, &str>(column).map(Arc::from);
        let id = RecordId { origin: text("origin")?, scope: text("scope")?, name: text("name")? };
        let json = row.try_get::<_, Option<String>>(3)?.unwrap_or_default().into();
        let (revision, times) = (revision(row)?, times(row)?);
        let cursor = Cursor(micros(row.try_get("since")?), revision.generation.0);
        Ok((cursor, Row { id, revision, json, payload: Vec::new(), times }))
    };
    database.read(select, values).await?.iter().map(parse).collect()
}

/// A cursor's time is in the database's own unit.
fn micros(time: SystemTime) -> i64 {
    let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(SystemTime::UNIX_EPOCH)
        .map_or_else(|early| -micros(early.duration()), micros)
}

fn time(Cursor(micros, _): Cursor) -> SystemTime {
    let (epoch, span) = (SystemTime::UNIX_EPOCH, Duration::from_micros(micros.unsigned_abs()));
    let time = if micros < 0 { epoch.checked_sub(span) } else { epoch.checked_add(span) };
    time.unwrap_or(epoch)
}
