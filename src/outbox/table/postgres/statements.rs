//! The SQL, and reading what it gives.

use std::time::Duration;

use tokio_postgres::{Error, Row};

use crate::outbox::row::{FORMAT, MAX_SIZE, unescape};
use crate::outbox::table::{Backlog, PAGE, Progress, RowState, Stored, stored};
use crate::types::runtime::Moment;

/// The parameter is text, which every driver can bind.
pub(crate) const INSERT: &str = "\
WITH request AS (INSERT INTO onceward_outbox_requests (request) VALUES ($1::text) RETURNING id)
INSERT INTO onceward_outbox (id, queued, due, format, size, origin, scope, name)
SELECT id, statement_timestamp(), statement_timestamp() + delay_ms * interval '1 millisecond',
       format, octet_length($1::text), origin, scope, name
FROM request, json_to_record($1::text::json)
     AS fields (format integer, origin text, scope text, name text, delay_ms bigint)";

/// A queue goes from empty to a million rows faster than its statistics follow, and a plan for
/// the one would read all of the other. So the planner is left nothing but the indexes.
pub(super) const BY_INDEX: &str = "SELECT set_config('enable_seqscan', 'off', true),
    set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true)";

pub(super) const LEASE_ONE: &str = "
    UPDATE onceward_outbox
    SET lease = $2, leased_until = now() + $3 * interval '1 millisecond', hurried = false
    WHERE id = $1 AND leased_until <= now() RETURNING id";

pub(super) const RENEW: &str = "
    UPDATE onceward_outbox SET leased_until = now() + $3 * interval '1 millisecond'
    WHERE id = ANY($1) AND lease = $2";

pub(super) const ACKNOWLEDGE: &str = "
    WITH deleted AS (DELETE FROM onceward_outbox WHERE id = ANY($1) AND lease = $2 RETURNING id)
    DELETE FROM onceward_outbox_requests WHERE id = ANY(ARRAY(SELECT id FROM deleted))";

/// The arrays run in step. They are subscripted and not joined, as a join could read every row.
pub(super) const PUT_BACK: &str = "
    UPDATE onceward_outbox
    SET lease = 0, leased_until = '-infinity', (due, state, reason, turns, step, told) = (
        SELECT CASE WHEN hurried THEN due ELSE now() + $3[i] * interval '1 millisecond' END,
               $4[i], $5[i], $6[i], $7[i], $8[i]
        FROM array_position($1, id) AS i)
    WHERE id = ANY($1) AND lease = $2";

/// It locks the entry before the text, as `ACKNOWLEDGE` does, so the two cannot deadlock.
#[cfg(feature = "encryption")]
pub(super) const REWRITE: &str = "
    WITH entry AS (
        UPDATE onceward_outbox
        SET size = octet_length($2), reason = CASE WHEN reason = $4 THEN $3 ELSE reason END
        WHERE id = $1 RETURNING id)
    UPDATE onceward_outbox_requests SET request = $2 WHERE id = (SELECT id FROM entry) RETURNING id";

/// No index fits the second condition, so the name's is used.
const NAMED: &str = "name = $1 AND (origin, scope) IS NOT DISTINCT FROM ($2, $3)";

pub(super) fn hurry() -> String {
    format!("UPDATE onceward_outbox SET due = least(due, now()), hurried = true WHERE {NAMED}")
}

pub(super) fn first() -> String {
    format!("SELECT {} FROM onceward_outbox WHERE {NAMED} ORDER BY id LIMIT 1", columns())
}

/// `$1` is an origin, or an origin and a scope with a space between them.
pub(super) fn lease(one_scope: bool) -> String {
    let lane = if one_scope { "origin || ' ' || scope" } else { "origin" };
    let due = format!(
        "SELECT id, size FROM onceward_outbox
         WHERE {lane} = $1 AND due <= now() AND leased_until <= now() AND format <= {FORMAT}
         ORDER BY due LIMIT $2 FOR UPDATE SKIP LOCKED"
    );
    format!(
        "UPDATE onceward_outbox
         SET lease = $4, leased_until = now() + $5 * interval '1 millisecond', hurried = false
         WHERE {} RETURNING {}",
        among(&due, "$3"),
        columns()
    )
}

pub(super) fn list(named: bool) -> String {
    let named = if named { "name = $1" } else { "$1 IS NULL" };
    let next = format!(
        "SELECT id, size FROM onceward_outbox WHERE {named} AND id > $2 ORDER BY id LIMIT {}",
        PAGE.rows
    );
    let page = among(&next, &PAGE.bytes.to_string());
    format!("SELECT {} FROM onceward_outbox WHERE {page} ORDER BY id", columns())
}

/// Holds for the first of `rows`, up to the one that passes `bytes`.
fn among(rows: &str, bytes: &str) -> String {
    format!(
        "id = ANY(ARRAY(
             SELECT id FROM (
                 SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
                 FROM ({rows}) AS candidates) AS counted
             WHERE bytes_before < {bytes}))"
    )
}

/// What [`read`] takes. Times are floats, which a damaged row's `infinity` does not fail.
fn columns() -> String {
    let text = "FROM onceward_outbox_requests AS r WHERE r.id = onceward_outbox.id";
    format!(
        "id, origin, scope, name,
         date_part('epoch', queued), date_part('epoch', due), date_part('epoch', now()),
         leased_until > now(), state, reason, turns, step, told, size,
         (SELECT request {text} AND octet_length(request) <= {MAX_SIZE})"
    )
}

pub(super) fn read(row: &Row, as_of: Moment) -> Result<Stored, Error> {
    let bytes = |index| row.try_get(index).map(str::as_bytes);
    let time = |index| row.try_get(index).map(|seconds: f64| stored::time((seconds * 1e3) as i64));
    let text = row.try_get::<_, Option<String>>(14)?.map(String::into_bytes);
    Ok(Stored {
        id: row.try_get(0)?,
        name: stored::name([bytes(1)?, bytes(2)?, bytes(3)?]),
        queued: time(4)?,
        due: time(5)?,
        now: time(6)?,
        as_of,
        leased: row.try_get(7)?,
        progress: Progress {
            state: RowState::from_label(bytes(8)?),
            reason: unescape(bytes(9)?).into(),
            turns: row.try_get(10)?,
            step: row.try_get(11)?,
            told: row.try_get(12)?,
        },
        text: stored::text(row.try_get::<_, i32>(13)?.into(), text),
    })
}

pub(super) const BACKLOG: &str = "
    SELECT origin, count(*), count(*) FILTER (WHERE due <= now() AND leased_until <= now()),
           count(*) FILTER (WHERE state IN ('stuck', 'unheard', 'unreadable')),
           date_part('epoch', now())
               - date_part('epoch', min(due) FILTER (WHERE due <= now() AND leased_until <= now())),
           date_part('epoch', now()) - date_part('epoch', min(queued))
    FROM onceward_outbox GROUP BY origin ORDER BY origin";

pub(super) fn read_backlog(row: &Row) -> Result<Backlog, Error> {
    let count = |index| row.try_get(index).map(i64::unsigned_abs);
    let duration = |index| {
        let seconds = row.try_get::<_, Option<f64>>(index)?.unwrap_or(0.0);
        Ok::<_, Error>(Duration::try_from_secs_f64(seconds).unwrap_or_default())
    };
    Ok(Backlog {
        origin: unescape(row.try_get::<_, &str>(0)?.as_bytes()).into(),
        rows: count(1)?,
        due: count(2)?,
        needs_attention: count(3)?,
        lag: duration(4)?,
        oldest: duration(5)?,
    })
}
