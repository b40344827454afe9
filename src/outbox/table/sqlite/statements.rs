//! The SQL. Columns are cast as they are read, since SQLite lets any of them hold anything.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde_json::{Value, json};

use crate::operation::RecordId;
use crate::outbox::row::{FORMAT, MAX_SIZE, escape, unescape};
use crate::outbox::table::{
    Amount, Backlog, Lane, Lease, PAGE, Progress, PutBack, RowId, RowState, Stored, Token, millis,
    stored,
};
use crate::types::runtime::Moment;

/// A trigger makes the entry in `onceward_outbox`.
pub(crate) const INSERT: &str = "INSERT INTO onceward_outbox_requests (request) VALUES (?1)";

/// Read once a statement has its lock, however long it waited for it.
const NOW: &str = "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)";
/// In a query by name, `+` keeps the planner from an index that begins with the origin.
const NAMED: &str = "name = ?1 AND +origin = ?2 AND +scope = ?3";

/// What [`read`] takes.
fn columns() -> String {
    let text = "FROM onceward_outbox_requests AS r WHERE r.id = onceward_outbox.id";
    format!(
        "id, CAST(origin AS BLOB), CAST(scope AS BLOB), CAST(name AS BLOB),
         CAST(queued AS INTEGER), CAST(due AS INTEGER), {NOW}, leased_until > {NOW},
         CAST(state AS BLOB), CAST(reason AS BLOB), CAST(turns AS INTEGER), CAST(step AS INTEGER),
         told IS 1, CAST(size AS INTEGER),
         (SELECT CAST(request AS BLOB) {text} AND octet_length(request) <= {MAX_SIZE})"
    )
}

fn read(row: &Row<'_>, as_of: Moment) -> rusqlite::Result<Stored> {
    let bytes = |index| Ok::<_, rusqlite::Error>(row.get_ref(index)?.as_bytes().unwrap_or(b""));
    let count = |index| row.get::<_, i64>(index).map(|count| count.try_into().unwrap_or(0));
    Ok(Stored {
        id: row.get(0)?,
        name: stored::name([bytes(1)?, bytes(2)?, bytes(3)?]),
        queued: stored::time(row.get(4)?),
        due: stored::time(row.get(5)?),
        now: stored::time(row.get(6)?),
        as_of,
        leased: row.get(7)?,
        progress: Progress {
            state: RowState::from_label(bytes(8)?),
            reason: unescape(bytes(9)?).into(),
            turns: count(10)?,
            step: count(11)?,
            told: row.get(12)?,
        },
        text: stored::text(row.get(13)?, row.get(14)?),
    })
}

fn execute(connection: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(values)
}

/// The due rows of the origin `?1` and the scope `?2`.
fn due_rows(lane: &Lane) -> String {
    let (index, scope) = match lane.scope {
        Some(_) => ("onceward_outbox_by_scope", "scope = ?2"),
        None => ("onceward_outbox_by_origin", "?2 IS NULL"),
    };
    format!(
        "FROM onceward_outbox INDEXED BY {index} WHERE origin = ?1 AND {scope}
         AND due <= {NOW} AND leased_until <= {NOW} AND format <= {FORMAT}"
    )
}

pub(super) fn any_due(connection: &Connection, lane: &Lane) -> rusqlite::Result<bool> {
    let sql = format!("SELECT 1 {} LIMIT 1", due_rows(lane));
    let lane = params![escape(&lane.origin), lane.scope.as_deref().map(escape)];
    connection.prepare_cached(&sql)?.exists(lane)
}

pub(super) fn lease(
    connection: &Connection,
    lane: &Lane,
    amount: Amount,
    lease: Lease,
    as_of: Moment,
) -> rusqlite::Result<Vec<Stored>> {
    let sql = format!(
        "UPDATE onceward_outbox SET lease = ?5, leased_until = {NOW} + ?6, hurried = 0
         WHERE id IN (
             SELECT id FROM (
                 SELECT id, total(size) OVER (ORDER BY due, id) - size AS bytes_before
                 FROM (SELECT id, due, size {} ORDER BY due LIMIT ?3))
             WHERE bytes_before < ?4)
         RETURNING {}",
        due_rows(lane),
        columns()
    );
    let values = params![
        escape(&lane.origin),
        lane.scope.as_deref().map(escape),
        amount.rows as i64,
        amount.bytes as i64,
        lease.token.0,
        millis(lease.length)
    ];
    connection.prepare_cached(&sql)?.query_map(values, |row| read(row, as_of))?.collect()
}

pub(super) fn lease_one(
    connection: &Connection,
    row: RowId,
    lease: Lease,
) -> rusqlite::Result<bool> {
    let sql = format!(
        "UPDATE onceward_outbox SET lease = ?2, leased_until = {NOW} + ?3, hurried = 0
         WHERE id = ?1 AND leased_until <= {NOW}"
    );
    Ok(execute(connection, &sql, [row, lease.token.0, millis(lease.length)])? == 1)
}

pub(super) fn renew(connection: &Connection, rows: &[RowId], lease: Lease) -> rusqlite::Result<()> {
    let sql = format!(
        "UPDATE onceward_outbox SET leased_until = {NOW} + ?3
         WHERE id IN (SELECT value FROM json_each(?1)) AND lease = ?2"
    );
    let values = params![json!(rows).to_string(), lease.token.0, millis(lease.length)];
    execute(connection, &sql, values).map(drop)
}

pub(super) fn acknowledge(
    connection: &Connection,
    rows: &[RowId],
    token: Token,
) -> rusqlite::Result<()> {
    let sql =
        "DELETE FROM onceward_outbox WHERE id IN (SELECT value FROM json_each(?1)) AND lease = ?2";
    execute(connection, sql, params![json!(rows).to_string(), token.0]).map(drop)
}

pub(super) fn put_back(
    connection: &Connection,
    rows: &[PutBack],
    token: Token,
) -> rusqlite::Result<()> {
    let sql = format!(
        "UPDATE onceward_outbox
         SET lease = 0, leased_until = 0, due = iif(hurried, due, {NOW} + (value ->> 1)),
             state = value ->> 2, reason = value ->> 3, turns = value ->> 4, step = value ->> 5,
             told = value ->> 6
         FROM json_each(?1) WHERE onceward_outbox.id = value ->> 0 AND lease = ?2"
    );
    let rows = rows.iter().map(|PutBack { id, wait, progress }| {
        let Progress { state, reason, turns, step, told } = progress;
        json!([id, millis(*wait), state.label(), escape(reason), turns, step, told])
    });
    execute(connection, &sql, params![rows.collect::<Value>().to_string(), token.0]).map(drop)
}

pub(super) fn hurry(connection: &Connection, id: &RecordId) -> rusqlite::Result<()> {
    let sql =
        format!("UPDATE onceward_outbox SET due = min(due, {NOW}), hurried = 1 WHERE {NAMED}");
    execute(connection, &sql, [&id.name, &id.origin, &id.scope].map(|it| escape(it))).map(drop)
}

#[cfg(feature = "encryption")]
pub(super) fn rewrite(
    connection: &mut Connection,
    row: &crate::outbox::table::Rewrite,
) -> rusqlite::Result<bool> {
    let both = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    let entry = "UPDATE onceward_outbox SET size = ?2, reason = iif(reason = ?4, ?3, reason)
                 WHERE id = ?1";
    let size = row.text.len() as i64;
    execute(&both, entry, params![row.id, size, escape(&row.reason), escape(&row.old_reason)])?;
    let text = "UPDATE onceward_outbox_requests SET request = ?2 WHERE id = ?1";
    let changed = execute(&both, text, params![row.id, row.text])?;
    both.commit().map(|()| changed == 1)
}

pub(super) fn first(
    connection: &Connection,
    id: &RecordId,
    as_of: Moment,
) -> rusqlite::Result<Option<Stored>> {
    let sql =
        format!("SELECT {} FROM onceward_outbox WHERE {NAMED} ORDER BY id LIMIT 1", columns());
    let name = [&id.name, &id.origin, &id.scope].map(|it| escape(it));
    connection.prepare_cached(&sql)?.query_row(name, |row| read(row, as_of)).optional()
}

pub(super) fn list(
    connection: &Connection,
    name: Option<&str>,
    after: RowId,
    as_of: Moment,
) -> rusqlite::Result<Vec<Stored>> {
    let named = if name.is_some() { "name = ?1" } else { "?1 IS NULL" };
    let sql =
        format!("SELECT {} FROM onceward_outbox WHERE {named} AND id > ?2 ORDER BY id", columns());
    let mut statement = connection.prepare_cached(&sql)?;
    let mut rows = statement.query(params![name.map(escape), after])?;
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE.rows
        && bytes < PAGE.bytes
        && let Some(row) = rows.next()?
    {
        let row = read(row, as_of)?;
        bytes += row.size();
        page.push(row);
    }
    Ok(page)
}

pub(super) fn backlog(connection: &Connection) -> rusqlite::Result<Vec<Backlog>> {
    let due = format!("FILTER (WHERE due <= {NOW} AND leased_until <= {NOW})");
    let sql = format!(
        "SELECT CAST(origin AS BLOB), count(*), count(*) {due},
                count(*) FILTER (WHERE state IN ('stuck', 'unheard', 'unreadable')),
                CAST(coalesce({NOW} - min(due) {due}, 0) AS INTEGER),
                CAST({NOW} - min(queued) AS INTEGER)
         FROM onceward_outbox INDEXED BY onceward_outbox_by_origin GROUP BY origin"
    );
    let read = |row: &Row<'_>| {
        let number = |index| row.get::<_, i64>(index).map(|number| number.max(0).unsigned_abs());
        Ok(Backlog {
            origin: unescape(&row.get::<_, Vec<u8>>(0)?).into(),
            rows: number(1)?,
            due: number(2)?,
            needs_attention: number(3)?,
            lag: Duration::from_millis(number(4)?),
            oldest: Duration::from_millis(number(5)?),
        })
    };
    connection.prepare_cached(&sql)?.query_map([], read)?.collect()
}
