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

use super::metadata::MARK_SEALED;
use crate::crypto::Keys;
use crate::db::postgres::{Commit, Content, Database, PostgresError, Statement, Transaction};
use crate::journal::Durability;
use crate::journal::row::{self, Encoded};
use crate::journal::store::{Stage, Swap};
use crate::operation::{Generation, JournalError, RecordId, Revision, Snapshot, Times, millis};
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

/// `ON CONFLICT` alone would wait for a session that is changing the existing row. This and the
/// next two take the same [`parameters`].
const INSERT: &str = "
    INSERT INTO onceward_records (id, generation, revision, keep, settled, tombstone, key, record,
        payload, origin, scope, name, created, updated)
    SELECT id, generation, revision, keep * interval '1 ms', settled, tombstone, key, record,
        payload, origin, scope, name, now(), now()
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
        AS given (id, generation, revision, keep, settled, tombstone, key, record, payload,
            origin, scope, name)
    WHERE id NOT IN (SELECT id FROM onceward_records WHERE id = ANY ($1))
        AND ($15 OR NOT EXISTS (SELECT FROM onceward_journal WHERE sealed))
    ORDER BY id
    ON CONFLICT (id) DO NOTHING
    RETURNING created, updated, now(), id";

/// Its times follow `Times::of_write`.
const UPDATE: &str = "
    WITH given AS (
        SELECT given.* FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $13, $14)
            AS given (id, generation, revision, keep, settled, tombstone, key, record, payload,
                old_generation, old_revision)
        JOIN onceward_records AS stored USING (id)
        WHERE stored.generation = old_generation AND stored.revision = old_revision
            AND ($15 OR NOT EXISTS (SELECT FROM onceward_journal WHERE sealed))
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
        SELECT id FROM unnest($1, $13, $14) AS given (id, generation, revision)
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
        let mut encoded = row::encode(keys, &swap)?;
        if !encoded.json.is_ascii() {
            encoded.json = escaped(&String::from_utf8_lossy(&encoded.json)).into();
        }
        Ok(Self { row: RowId::of(&swap.id), encoded, swap, keys: keys.clone() })
    }

    pub(super) fn is_large(&self) -> bool {
        let RecordId { origin, scope, name } = &self.swap.id;
        let Encoded { json, payload } = &self.encoded;
        origin.len() + scope.len() + name.len() + json.len() + payload.len() > LARGE
    }
}

/// The same JSON in ASCII, which a database of any encoding can hold.
fn escaped(json: &str) -> String {
    json.encode_utf16().fold(String::new(), |mut ascii, unit| {
        match u8::try_from(unit) {
            Ok(byte @ ..0x80) => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
        ascii
    })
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
    let keys = writes.first().map(|write| write.keys.clone()).unwrap_or_default();
    let kinds = [(INSERT, false, true), (UPDATE, true, true), (DELETE, true, false)];
    let groups = kinds.map(|(sql, has_old, has_new)| {
        let is_of_kind =
            |it: &&Write| (it.swap.expected.is_some(), it.swap.new.is_some()) == (has_old, has_new);
        (sql, writes.iter().map(Arc::as_ref).filter(is_of_kind).collect::<Vec<_>>())
    });
    let owned: Vec<_> = (groups.iter().filter(|(_, writes)| !writes.is_empty()))
        .map(|(sql, writes)| (*sql, parameters(writes, keys.has_ring())))
        .collect();
    let values: Vec<Vec<_>> = (owned.iter())
        .map(|(_, values)| values.iter().map(|(value, of)| (&**value as _, of.clone())).collect())
        .collect();
    let mark = keys.sealing().map(|_| -> Statement<'_> { (MARK_SEALED, &[]) });
    let statements = owned.iter().zip(&values).map(|((sql, _), values)| (*sql, &values[..]));
    let statements: Vec<_> = mark.into_iter().chain(statements).collect();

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

type Parameter<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

/// An array for each column, with an element for each write. Then whether the writer has keys.
fn parameters<'a>(writes: &[&'a Write], has_keys: bool) -> [Parameter<'a>; 15] {
    macro_rules! array {
        ($type:ident, $value:expr) => {
            (Box::new(writes.iter().copied().map($value).collect::<Vec<_>>()), Type::$type)
        };
    }
    let new = |write: &'a Write| write.swap.new.as_ref().map(|entry| &*entry.record);
    let inserted = |write: &'a Write| write.swap.expected.is_none().then_some(&write.swap.id);
    [
        array!(BYTEA_ARRAY, |it| &it.row.0[..]),
        array!(INT8_ARRAY, |it| Some(new(it)?.revision.generation.0)),
        array!(INT8_ARRAY, |it| Some(new(it)?.revision.count)),
        array!(INT8_ARRAY, |it| Some(millis(new(it)?.keep.min(FOREVER)))),
        array!(BOOL_ARRAY, |it| Some(Stage::of(new(it)?) != Stage::Open)),
        array!(BOOL_ARRAY, |it| Some(Stage::of(new(it)?) == Stage::Tombstone)),
        array!(TEXT_ARRAY, |it| new(it)?.key.as_deref()),
        array!(TEXT_ARRAY, |it| Content(&it.encoded.json)),
        array!(BYTEA_ARRAY, |it| Content(&it.encoded.payload)),
        array!(TEXT_ARRAY, |it| Some(&*inserted(it)?.origin)),
        array!(TEXT_ARRAY, |it| Some(&*inserted(it)?.scope)),
        array!(TEXT_ARRAY, |it| Some(&*inserted(it)?.name)),
        array!(INT8_ARRAY, |it| Some(it.swap.expected?.generation.0)),
        array!(INT8_ARRAY, |it| Some(it.swap.expected?.count)),
        (Box::new(has_keys), Type::BOOL),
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
