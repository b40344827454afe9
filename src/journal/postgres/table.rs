//! The SQL that reads and writes rows by their ids, many in one transaction.
//!
//! Transactions cannot deadlock. Only an insert waits, and only for a row that another session has
//! just inserted. Inserts come first, in the order of their ids. Updates and deletes skip a row
//! that is locked.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::about::MARK_SEALED;
use crate::crypto::Keys;
use crate::db::postgres::{Commit, Content, Database, PostgresError, Statement, Transaction};
use crate::journal::Durability;
use crate::journal::row::{self, Encoded};
use crate::journal::store::{Stage, Swap};
use crate::operation::{
    Entry, Generation, JournalError, RecordId, Revision, Snapshot, Times, millis,
};
use crate::types::digest::Hasher;
use crate::types::runtime::FOREVER;

/// A row of more bytes gets a transaction of its own, so that it holds up no other.
pub(super) const LARGE: usize = 64 * 1024;
/// A write that would wait longer is rolled back, to be tried again apart from its neighbours.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);

/// Gives no content for a row of more than `$2` bytes.
const READ: &str = "
    SELECT created, updated, now(), id,
        CASE WHEN size <= $2 THEN record END, CASE WHEN size <= $2 THEN payload END,
        generation, revision
    FROM onceward_records, LATERAL (SELECT octet_length(record)::bigint + octet_length(payload))
        AS sized (size)
    WHERE id = ANY ($1)";

/// `ON CONFLICT` alone would wait for a session that is changing the existing row. The last
/// parameter, here and in `UPDATE`, says whether the writer has keys.
const INSERT: &str = "
    INSERT INTO onceward_records (id, generation, revision, keep, settled, tombstone, key, record,
        payload, origin, scope, name, created, updated)
    SELECT id, generation, revision, keep * interval '1 ms', settled, tombstone, key, record,
        payload, origin, scope, name, now(), now()
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
        AS given (id, generation, revision, keep, settled, tombstone, key, record, payload,
            origin, scope, name)
    WHERE id NOT IN (SELECT id FROM onceward_records WHERE id = ANY ($1))
        AND ($13 OR NOT EXISTS (SELECT FROM onceward_journal WHERE sealed))
    ORDER BY id
    ON CONFLICT (id) DO NOTHING
    RETURNING created, updated, now(), id";

/// Its times follow `Times::of_write`.
const UPDATE: &str = "
    WITH given AS (
        SELECT given.* FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
            AS given (id, generation, revision, keep, settled, tombstone, key, record, payload,
                old_generation, old_revision)
        JOIN onceward_records AS stored USING (id)
        WHERE stored.generation = old_generation AND stored.revision = old_revision
            AND ($12 OR NOT EXISTS (SELECT FROM onceward_journal WHERE sealed))
        FOR NO KEY UPDATE OF stored SKIP LOCKED
    )
    UPDATE onceward_records AS stored
    SET generation = given.generation, revision = given.revision,
        keep = given.keep * interval '1 ms', settled = given.settled, tombstone = given.tombstone,
        key = given.key, record = given.record, payload = given.payload,
        created = CASE WHEN given.generation <> old_generation THEN now() ELSE created END,
        updated = CASE WHEN given.generation <> old_generation THEN now()
            WHEN stored.settled OR given.revision = old_revision THEN updated
            ELSE greatest(updated, now()) END
    FROM given WHERE stored.id = given.id
    RETURNING created, updated, now(), stored.id";

const DELETE: &str = "
    DELETE FROM onceward_records WHERE id = ANY (ARRAY(
        SELECT id FROM unnest($1, $2, $3) AS given (id, generation, revision)
        JOIN onceward_records AS stored USING (id, generation, revision)
        FOR UPDATE OF stored SKIP LOCKED
    ))
    RETURNING created, updated, now(), id";

/// A commit waits for the disk only if its transaction wrote to the log. This does, and leaves
/// nothing behind. The row's id is shorter than any real one.
const TOUCH_THE_LOG: [&str; 3] = [
    "SAVEPOINT touch",
    "INSERT INTO onceward_records (id, generation, revision, keep, settled, record, payload,
         origin, scope, name, created, updated)
     VALUES (int4send(pg_backend_pid()), 0, 0, '0', true, '', '', '', '', '', now(), now())",
    "ROLLBACK TO touch",
];

/// The primary key. It keeps the index small, however long the names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct RowId([u8; 32]);

impl RowId {
    pub(super) fn of(id: &RecordId) -> Self {
        Self(Hasher::default().field(&*id.origin).field(&*id.scope).field(&*id.name).finish().0)
    }
}

/// A swap, ready to be sent.
pub(super) struct Write {
    pub(super) swap: Swap,
    pub(super) row: RowId,
    encoded: Encoded,
    keys: Keys,
}

impl Write {
    pub(super) fn new(keys: &Keys, swap: Swap) -> Result<Self, JournalError> {
        let encoded = row::encode(keys, &swap)?;
        Ok(Self { row: RowId::of(&swap.id), encoded, swap, keys: keys.clone() })
    }

    pub(super) fn is_large(&self) -> bool {
        let RecordId { origin, scope, name } = &self.swap.id;
        let Encoded { json, payload } = &self.encoded;
        origin.len() + scope.len() + name.len() + json.len() + payload.len() > LARGE
    }
}

pub(super) struct Stored {
    /// The record and the payload, unless they were too large.
    content: Option<(String, Vec<u8>)>,
    revision: Revision,
    times: Times,
}

impl Stored {
    pub(super) fn is_left_out(&self) -> bool {
        self.content.is_none()
    }

    pub(super) fn decode(self, keys: &Keys, id: &RecordId) -> Result<Snapshot, JournalError> {
        let Self { content, revision, times } = self;
        let (json, payload) = content.unwrap_or_default();
        row::decode(keys, row::Row { id: id.clone(), revision, json: json.into(), payload, times })
    }
}

/// For each id, its row if there is one. The content of one over `limit` bytes is left out.
pub(super) async fn read(
    database: &Database,
    ids: &[RowId],
    limit: usize,
) -> Result<Vec<Option<Stored>>, PostgresError> {
    let keys: Vec<_> = ids.iter().map(|id| &id.0[..]).collect();
    let limit = i64::try_from(limit).unwrap_or(i64::MAX);
    let rows = database.read(READ, &[(&keys, Type::BYTEA_ARRAY), (&limit, Type::INT8)]).await?;
    Ok(in_order(ids.iter().copied(), &rows, |row| {
        let content = row.try_get::<_, Option<_>>(4)?.zip(row.try_get(5)?);
        Ok(Stored { content, revision: revision(row)?, times: times(row)? })
    })?)
}

/// For each write, its row's times, or `None` if the row was locked or not as expected, or the
/// writer needs keys. No two may be to one row, and all have the same keys.
pub(super) async fn write(
    database: &Database,
    writes: &[Arc<Write>],
) -> Result<Vec<Option<Times>>, PostgresError> {
    let (mut inserts, mut updates, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
    for write in writes.iter().map(Arc::as_ref) {
        match (&write.swap.new, write.swap.expected) {
            (Some(new), None) => inserts.push((write, new, ())),
            (Some(new), Some(old)) => updates.push((write, new, old)),
            (None, Some(old)) => deletes.push((write, (), old)),
            (None, None) => {}
        }
    }
    let keys = writes.first().map(|write| write.keys.clone()).unwrap_or_default();
    let has_keys = || vec![(Box::new(keys.has_ring()) as _, Type::BOOL)];
    let mut columns = Vec::new();
    if keys.sealing().is_some() {
        columns.push((MARK_SEALED, Default::default()));
    }
    if !inserts.is_empty() {
        columns.push((INSERT, [ids(&inserts), entries(&inserts), names(&inserts), has_keys()]));
    }
    if !updates.is_empty() {
        columns.push((UPDATE, [ids(&updates), entries(&updates), revisions(&updates), has_keys()]));
    }
    if !deletes.is_empty() {
        columns.push((DELETE, [ids(&deletes), revisions(&deletes), Vec::new(), Vec::new()]));
    }
    let values: Vec<Vec<_>> = columns
        .iter()
        .map(|(_, groups)| groups.iter().flatten().map(parameter).collect())
        .collect();
    let statements: Vec<Statement<'_>> =
        columns.iter().zip(&values).map(|((sql, _), values)| (*sql, &values[..])).collect();

    let synced = writes.iter().any(|write| write.swap.durability == Durability::Synced);
    let commit = if synced { Commit::Synced } else { Commit::Relaxed };
    let transaction =
        Transaction { commit, lock_timeout: Some(LOCK_TIMEOUT), statements: &statements };
    let rows = database.run(transaction).await?;
    in_order(writes.iter().map(|write| write.row), rows.iter().flatten(), times)
        .map_err(PostgresError::unacknowledged)
}

/// Ends when all that has been committed is on disk.
pub(super) async fn sync(database: &Database) -> Result<(), PostgresError> {
    let statements = &TOUCH_THE_LOG.map(|sql| -> Statement<'_> { (sql, &[]) });
    database.run(Transaction { commit: Commit::Synced, lock_timeout: None, statements }).await?;
    Ok(())
}

/// An array parameter, with one element for each row.
type Column<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

fn column<'a, R, T: ToSql + Send + Sync + 'a>(
    rows: &'a [R],
    array: Type,
    value: impl Fn(&'a R) -> T,
) -> Column<'a> {
    (Box::new(rows.iter().map(value).collect::<Vec<_>>()), array)
}

fn parameter<'a>((values, array): &'a Column<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    (&**values, array.clone())
}

fn ids<'a, N, O>(rows: &'a [(&Write, N, O)]) -> Vec<Column<'a>> {
    vec![column(rows, Type::BYTEA_ARRAY, |(write, ..)| &write.row.0[..])]
}

fn entries<'a, O>(rows: &'a [(&Write, &Entry, O)]) -> Vec<Column<'a>> {
    vec![
        column(rows, Type::INT8_ARRAY, |(_, new, _)| new.record.revision.generation.0),
        column(rows, Type::INT8_ARRAY, |(_, new, _)| new.record.revision.count),
        column(rows, Type::INT8_ARRAY, |(_, new, _)| millis(new.record.keep.min(FOREVER))),
        column(rows, Type::BOOL_ARRAY, |(_, new, _)| Stage::of(&new.record) != Stage::Open),
        column(rows, Type::BOOL_ARRAY, |(_, new, _)| Stage::of(&new.record) == Stage::Tombstone),
        column(rows, Type::TEXT_ARRAY, |(_, new, _)| new.record.key.as_deref()),
        column(rows, Type::TEXT_ARRAY, |(write, ..)| Content(&write.encoded.json)),
        column(rows, Type::BYTEA_ARRAY, |(write, ..)| Content(&write.encoded.payload)),
    ]
}

fn names<'a, N, O>(rows: &'a [(&Write, N, O)]) -> Vec<Column<'a>> {
    vec![
        column(rows, Type::TEXT_ARRAY, |(write, ..)| &*write.swap.id.origin),
        column(rows, Type::TEXT_ARRAY, |(write, ..)| &*write.swap.id.scope),
        column(rows, Type::TEXT_ARRAY, |(write, ..)| &*write.swap.id.name),
    ]
}

fn revisions<'a, N>(rows: &'a [(&Write, N, Revision)]) -> Vec<Column<'a>> {
    vec![
        column(rows, Type::INT8_ARRAY, |(.., old)| old.generation.0),
        column(rows, Type::INT8_ARRAY, |(.., old)| old.count),
    ]
}

/// Matches rows to `ids` by their fourth column.
fn in_order<'a, T>(
    ids: impl Iterator<Item = RowId>,
    rows: impl IntoIterator<Item = &'a Row>,
    parse: impl Fn(&Row) -> Result<T, tokio_postgres::Error>,
) -> Result<Vec<Option<T>>, tokio_postgres::Error> {
    let parsed = rows.into_iter().map(|row| Ok((row.try_get(3)?, parse(row)?)));
    let mut parsed = parsed.collect::<Result<HashMap<&[u8], T>, _>>()?;
    Ok(ids.map(|id| parsed.remove(&id.0[..])).collect())
}

/// From the first three columns.
pub(super) fn times(row: &Row) -> Result<Times, tokio_postgres::Error> {
    let at = |column| row.try_get::<_, SystemTime>(column).map(Into::into);
    Ok(Times { created: at(0)?, updated: at(1)?, now: at(2)? })
}

/// From the columns `generation` and `revision`.
pub(super) fn revision(row: &Row) -> Result<Revision, tokio_postgres::Error> {
    let generation = Generation(row.try_get("generation")?);
    Ok(Revision { generation, count: row.try_get("revision")? })
}
