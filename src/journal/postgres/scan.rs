//! The SQL that walks through the table in bounded steps, listing and pruning, and that counts it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_postgres::types::Type;

use super::table::{revision, times};
use crate::crypto::Keys;
use crate::db::postgres::{Database, Parameters, PostgresError};
use crate::journal::row;
use crate::journal::store::{Cursor, Filter, Page, Prune, Pruned, Stage, Tally};
use crate::operation::{RecordId, millis};
use crate::types::runtime::FOREVER;

/// How many rows one step looks at, ties apart.
const STEP: i64 = 512;

/// A row that is locked is being replaced or pruned by someone else.
const PRUNE: &str = "
    WITH step AS (
        SELECT id, updated FROM onceward_operations
        WHERE settled AND updated > $1 AND updated <= now() - $2::bigint * interval '1 ms'
        ORDER BY updated FETCH FIRST ($4::bigint) ROWS WITH TIES
    ), due AS (
        SELECT id FROM onceward_operations
        WHERE id = ANY (ARRAY(SELECT id FROM step))
            AND settled
            AND updated + greatest($2 * interval '1 ms', CASE WHEN $3 THEN keep END) <= now()
        FOR UPDATE SKIP LOCKED
    ), gone AS (
        DELETE FROM onceward_operations WHERE id = ANY (ARRAY(SELECT id FROM due)) RETURNING 1
    )
    SELECT (SELECT count(*) FROM gone), CASE WHEN count(*) >= $4 THEN max(updated) END FROM step";

pub(super) async fn list(
    database: &Database,
    keys: &Keys,
    filter: &Filter,
    after: Cursor,
) -> Result<Page, PostgresError> {
    // A row keeps this time for as long as it stays on the stage.
    let (stage, place) = match filter.stage {
        Stage::Open => ("NOT settled", "created"),
        Stage::Settled => ("settled", "updated"),
    };
    let rest = format!("FROM onceward_operations WHERE {stage} AND {place} > $1");
    let after = time(after);
    let end = format!("SELECT {place} {rest} ORDER BY {place} OFFSET {STEP} LIMIT 1");
    let end = database.read(&end, &[(&after, Type::TIMESTAMPTZ)]).await?.pop();
    let end: Option<SystemTime> = end.map(|row| row.try_get(0)).transpose()?;

    let select = format!(
        "SELECT created, updated, now(), record, origin, scope, name, generation, revision {rest}
             AND {place} <= coalesce($2, timestamptz 'infinity') AND origin = coalesce($3, origin)
             AND scope = coalesce($4, scope) AND ($5::text IS NULL OR $5 IN (name, key))
         ORDER BY {place}"
    );
    let [origin, scope, name_or_key] =
        [&filter.origin, &filter.scope, &filter.name_or_key].map(Option::as_deref);
    let values: Parameters<'_> = &[
        (&after, Type::TIMESTAMPTZ),
        (&end, Type::TIMESTAMPTZ),
        (&origin, Type::TEXT),
        (&scope, Type::TEXT),
        (&name_or_key, Type::TEXT),
    ];
    let rows = database.read(&select, values).await?;
    let mut records = Vec::new();
    for row in &rows {
        let text = |column| row.try_get::<_, &str>(column).map(Arc::from);
        let row = row::Row {
            id: RecordId { origin: text(4)?, scope: text(5)?, name: text(6)? },
            revision: revision(row)?,
            json: row.try_get::<_, String>(3)?.into(),
            payload: Vec::new(),
            times: times(row)?,
        };
        records.extend(row::listed(keys, filter, row));
    }
    Ok(Page { records, next: end.map(cursor) })
}

pub(super) async fn latest_are_sealed(database: &Database) -> Result<bool, PostgresError> {
    let select = "SELECT 1 FROM (
            (SELECT record FROM onceward_operations WHERE NOT settled ORDER BY created DESC LIMIT $1)
            UNION ALL
            (SELECT record FROM onceward_operations WHERE settled ORDER BY updated DESC LIMIT $1)
        ) AS latest WHERE starts_with(record, $2) LIMIT 1";
    let values: Parameters<'_> = &[(&row::SAMPLE, Type::INT8), (&row::SEALED_START, Type::TEXT)];
    Ok(!database.read(select, values).await?.is_empty())
}

/// The index `onceward_pending` has all that this needs.
pub(super) async fn tally(database: &Database) -> Result<Tally, PostgresError> {
    let select = "SELECT count(*), min(created), now() FROM onceward_operations WHERE NOT settled";
    let mut tally = Tally { open: 0, oldest: None };
    if let Some(row) = database.read(select, &[]).await?.first() {
        let (created, now): (Option<SystemTime>, SystemTime) = (row.try_get(1)?, row.try_get(2)?);
        tally.open = row.try_get::<_, i64>(0)?.unsigned_abs();
        tally.oldest = created.map(|created| now.duration_since(created).unwrap_or_default());
    }
    Ok(tally)
}

pub(super) async fn prune(
    database: &Database,
    Prune { older_than, honour_keep }: Prune,
    after: Cursor,
) -> Result<Pruned, PostgresError> {
    let older_than = millis(older_than.min(FOREVER));
    let values: Parameters<'_> = &[
        (&time(after), Type::TIMESTAMPTZ),
        (&older_than, Type::INT8),
        (&honour_keep, Type::BOOL),
        (&STEP, Type::INT8),
    ];
    let rows = database.write(PRUNE, values).await?;
    let mut pruned = Pruned { removed: 0, next: None };
    if let Some(row) = rows.first() {
        pruned.removed = row.try_get::<_, i64>(0)?.unsigned_abs();
        pruned.next = row.try_get::<_, Option<SystemTime>>(1)?.map(cursor);
    }
    Ok(pruned)
}

/// A cursor is a time, in the database's own microseconds.
fn cursor(time: SystemTime) -> Cursor {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Cursor(since.as_micros().try_into().unwrap_or(i64::MAX))
}

fn time(cursor: Cursor) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(cursor.0.unsigned_abs())
}
