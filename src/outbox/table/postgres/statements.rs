//! The SQL. Times go in and come out as milliseconds.

pub(crate) const INSERT: &str = "SELECT onceward_outbox_insert($1::text)";
pub(crate) const ACKNOWLEDGE: &str = "SELECT onceward_acknowledge($1::text)";

/// A queue goes from empty to a million rows faster than its statistics follow, and a plan for the
/// one would read all of the other. So the planner is left nothing but the indexes. And row-level
/// security is to fail a statement, where it would have hidden rows.
pub(super) const BY_INDEX: &str = "
    SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
           set_config('jit', 'off', true), set_config('row_security', 'off', true)";

pub(super) const BY_SCAN: &str =
    "SELECT set_config('jit', 'off', true), set_config('row_security', 'off', true)";

/// Held by whoever hands on an order key, or a row could be put behind one that is just going. The
/// app's insert never takes it.
pub(super) const LOCK_ORDER_KEYS: &str =
    "SELECT pg_advisory_xact_lock('onceward_outbox_jobs'::regclass::oid::integer, 1)";

pub(super) const HOLDS_UNICODE: &str = "SELECT current_setting('server_encoding') = 'UTF8'";

/// A float, which a damaged row's `infinity` does not fail.
macro_rules! ms {
    ($time:literal) => {
        concat!("date_part('epoch', ", $time, ") * 1000")
    };
}

/// True if some row with the name of `job` passes this, and else null. `EXISTS` could be planned as
/// a scan of every row.
macro_rules! any_twin {
    ($condition:literal) => {
        concat!(
            "(SELECT true FROM onceward_outbox_jobs AS twin
              WHERE twin.name = job.name AND twin.scope = job.scope AND twin.origin = job.origin
                AND (", $condition, ") LIMIT 1)"
        )
    };
}

macro_rules! job_columns {
    () => {
        concat!(
            "id, (SELECT max(id) FROM onceward_outbox_jobs), origin, scope, name, lane, route,
             audience, order_key, holds_key, leased_until > now(), ",
            ms!("queued"), ", ", ms!("first_due"), ", ", ms!("valid_from"), ", ", ms!("due"), ", ",
            ms!("now()"), ", state, obstacle, reason, attempts, step, told, ",
            any_twin!("twin.unaccounted"), " IS NOT NULL, size,
             (SELECT request FROM onceward_outbox_requests
              WHERE id = job.id AND octet_length(request) <= 8388608)"
        )
    };
}

/// A column of the row that holds the order key of `job`, or else is next to.
macro_rules! of_head {
    ($column:literal) => {
        concat!(
            "(SELECT ", $column, " FROM onceward_outbox_jobs
              WHERE order_key = job.order_key AND scope = job.scope AND origin = job.origin
              ORDER BY holds_key DESC, id LIMIT 1)"
        )
    };
}

pub(super) const POLL: &str = concat!(
    "WITH RECURSIVE lanes (last) AS (
         SELECT $2 COLLATE \"C\"
         UNION ALL
         SELECT (SELECT lane FROM onceward_outbox_jobs
                 WHERE origin = $1 AND lane > last AND lane < $3 ORDER BY lane LIMIT 1)
         FROM lanes WHERE last IS NOT NULL)
     SELECT (SELECT journal FROM onceward_outbox_origins WHERE origin = $1),
            (SELECT ceil(", ms!("wake"), " - ", ms!("now()"), ") FROM onceward_outbox_jobs
             WHERE origin = $1 AND wake IS NOT NULL ORDER BY wake LIMIT 1),
            ARRAY(SELECT last FROM lanes WHERE last > $2)"
);

/// It takes the newest too, so that a row is not held up by a flood that fell due just before it.
pub(super) const ADMIT: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job SET (stage, holds_key, valid_from) = (
         SELECT CASE WHEN NOT may_go THEN 'behind' WHEN deadline <= now() THEN 'urgent'
                     WHEN attempts = 0 THEN 'first' ELSE 'retry' END,
                may_go AND order_key IS NOT NULL,
                CASE WHEN may_go AND order_key IS NOT NULL AND NOT holds_key THEN now() ELSE valid_from END
         FROM (SELECT CASE WHEN order_key IS NULL THEN true ELSE id = ", of_head!("id"), " END
                   AS may_go OFFSET 0) AS place)
     WHERE id = ANY(
         ARRAY(SELECT id FROM onceward_outbox_jobs WHERE origin = $1 AND wake <= now()
               ORDER BY wake LIMIT 1500 FOR UPDATE SKIP LOCKED)
         || ARRAY(SELECT id FROM onceward_outbox_jobs WHERE origin = $1 AND wake <= now()
                  ORDER BY wake DESC LIMIT 500 FOR UPDATE SKIP LOCKED))"
    , " RETURNING id"
);

pub(super) const LEASE: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job
     SET lease = $5, leased_until = now() + $6 * interval '1 millisecond', expedited = false
     WHERE id = ANY(ARRAY(
         SELECT ready.id FROM unnest($3, $4) AS pick (lane, rows), LATERAL (
             SELECT id FROM onceward_outbox_jobs AS job
             WHERE origin = $1 AND lane = pick.lane COLLATE \"C\" AND leased_until <= now()
               AND ", any_twin!("twin.leased_until > now() OR twin.id < job.id AND twin.lane = job.lane"), " IS NULL
             ORDER BY due LIMIT pick.rows FOR UPDATE SKIP LOCKED) AS ready
         WHERE $2 = (SELECT journal FROM onceward_outbox_origins WHERE origin = $1)))
     RETURNING ", job_columns!()
);

pub(super) const LEASE_ONE: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job
     SET lease = $2, leased_until = now() + $3 * interval '1 millisecond', expedited = false
     WHERE id = $1 AND leased_until <= now() RETURNING ", job_columns!()
);

/// A lease sees neither itself nor one that has yet to commit. Of two that have committed, at least
/// one sees the other here.
pub(super) const YIELD_TO_TWINS: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job SET lease = 0, leased_until = '-infinity'
     WHERE id = ANY($1) AND lease = $2
       AND ", any_twin!("twin.leased_until > now() AND (twin.id < job.id OR twin.id <> ALL($1))"), "
     RETURNING id"
);

pub(super) const RENEW: &str = "
    UPDATE onceward_outbox_jobs SET leased_until = now() + $3 * interval '1 millisecond'
    WHERE id = ANY($1) AND lease = $2";

/// The app's trigger runs within this, and may hang. It gives up on a lock before the server looks
/// for a deadlock, which by default is after a second, so the app's transaction is not the victim.
pub(super) const LIMIT_TRIGGER: &str =
    "SELECT set_config('lock_timeout', '500ms', true), set_config('statement_timeout', '10s', true)";

/// A batch holds the locks of all its triggers while it waits, and can be tried again row by row.
pub(super) const LIMIT_TRIGGERS: &str =
    "SELECT set_config('lock_timeout', '50ms', true), set_config('statement_timeout', '2s', true)";

pub(super) const FIRE_DEFERRED_TRIGGERS: &str = "SET CONSTRAINTS ALL IMMEDIATE";

/// Or a wait for one of our own locks would count as a receipt that is refused. The worker gives up
/// sooner than this.
pub(super) const LIFT_LIMITS: &str =
    "SELECT set_config('lock_timeout', '0', true), set_config('statement_timeout', '1min', true)";

pub(super) const RECORD: &str = "SELECT onceward_outbox_record($1::json)";

pub(super) const REMOVE: &str = "
    WITH removed AS (
        DELETE FROM onceward_outbox_jobs WHERE id = ANY($1) AND lease = $2 RETURNING id)
    DELETE FROM onceward_outbox_requests WHERE id = ANY(ARRAY(SELECT id FROM removed))";

/// As [`REMOVE`], and hands on the rows' order keys. A statement does not see its own changes, so
/// the rows that go are left out of the search for the next.
macro_rules! remove_in_order {
    ($condition:literal) => {
        concat!(
            "WITH removed AS (
                 DELETE FROM onceward_outbox_jobs WHERE ", $condition, "
                 RETURNING id, order_key, scope, origin
             ), texts AS (
                 DELETE FROM onceward_outbox_requests WHERE id = ANY(ARRAY(SELECT id FROM removed))
             ), next AS (
                 UPDATE onceward_outbox_jobs SET stage = 'first', holds_key = true, valid_from = now()
                 WHERE stage = 'behind' AND id = ANY(ARRAY(
                     SELECT (SELECT id FROM onceward_outbox_jobs
                             WHERE order_key = gone.order_key AND scope = gone.scope AND origin = gone.origin
                               AND id NOT IN (SELECT id FROM removed)
                             ORDER BY holds_key DESC, id LIMIT 1)
                     FROM removed AS gone)))
             SELECT id FROM removed"
        )
    };
}

pub(super) const REMOVE_IN_ORDER: &str = remove_in_order!("id = ANY($1) AND lease = $2");
pub(super) const DISCARD: &str = remove_in_order!("id = $1 AND attempts = $2 AND leased_until <= now()");

/// In these two the arrays run in step. They are subscripted, as a join could read every row.
pub(super) const RELEASE: &str = "
    UPDATE onceward_outbox_jobs SET lease = 0, leased_until = '-infinity', (route, audience) = (
        SELECT coalesce($3[i], route), coalesce($4[i], audience) FROM array_position($1, id) AS i)
    WHERE id = ANY($1) AND lease = $2";

pub(super) const PUT_BACK: &str = "
    UPDATE onceward_outbox_jobs
    SET lease = 0, leased_until = '-infinity', stage = CASE WHEN expedited THEN 'urgent' ELSE 'scheduled' END,
        (route, due, deadline, state, obstacle, reason, attempts, step, told) = (
            SELECT coalesce($3[i], route),
                   CASE WHEN expedited THEN due
                        ELSE greatest(first_due, now() + $4[i] * interval '1 millisecond') END,
                   now() + $5[i] * interval '1 millisecond', $6[i], $7[i], $8[i], $9[i], $10[i], $11[i]
            FROM array_position($1, id) AS i)
    WHERE id = ANY($1) AND lease = $2";

pub(super) const MARK: &str =
    "SELECT generation, newest_job, ended FROM onceward_outbox_marks WHERE mark = $1::uuid";

pub(super) const BIND: &str =
    "INSERT INTO onceward_outbox_origins VALUES ($1, $2) ON CONFLICT DO NOTHING";

pub(super) const JOURNAL_OF: &str = "SELECT journal FROM onceward_outbox_origins WHERE origin = $1";

pub(super) const SEAL_IF_BOUND: &str = "
    INSERT INTO onceward_outbox_sealed SELECT now() FROM onceward_outbox_origins
    WHERE origin = $1 AND journal = $2 AND NOT EXISTS (SELECT FROM onceward_outbox_sealed)";

#[cfg(feature = "encryption")]
pub(super) const SEAL: &str =
    "INSERT INTO onceward_outbox_sealed SELECT now() WHERE NOT EXISTS (SELECT FROM onceward_outbox_sealed)";

#[cfg(feature = "encryption")]
pub(super) const UNSEAL: &str = "DELETE FROM onceward_outbox_sealed";

/// A worker takes the place of one like it that has stopped.
pub(super) const HEARTBEAT: &str = "
    WITH gone AS (
        DELETE FROM onceward_outbox_workers WHERE id IN (
            SELECT id FROM onceward_outbox_workers
            WHERE id <> $1 AND (seen < now() - interval '1 day'
                OR takes = $2 AND (stopped OR seen < now() - interval '10 minutes'))
            FOR UPDATE SKIP LOCKED))
    INSERT INTO onceward_outbox_workers (id, takes, breakers, stopped, seen) VALUES ($1, $2, $3, $4, now())
    ON CONFLICT (id) DO UPDATE SET (breakers, stopped, seen) = ($3, $4, now())";

pub(super) const WORKERS: &str = concat!(
    "SELECT id, takes, breakers, stopped, ", ms!("seen"), ", ", ms!("now() - seen"),
    " FROM onceward_outbox_workers ORDER BY seen DESC"
);

pub(super) const CLEAR_OLD_OUTCOMES: &str = "
    UPDATE onceward_outcomes SET context = NULL, body = NULL, error = NULL, keep_until = NULL
    WHERE id = ANY(ARRAY(SELECT id FROM onceward_outcomes WHERE keep_until <= now()
                         ORDER BY keep_until LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING id";

pub(super) const CLEAR_OUTCOMES: &str = "
    UPDATE onceward_outcomes SET context = NULL, body = NULL, error = NULL, keep_until = NULL
    WHERE keep_until IS NOT NULL AND ($1 IS NULL OR origin = $1)
      AND ($2 IS NULL OR coalesce(scope, '') = $2) AND ($3 IS NULL OR name = $3)
    RETURNING true";

pub(super) const EXPEDITE: &str = "
    UPDATE onceward_outbox_jobs SET stage = 'urgent', due = least(due, now()), expedited = true
    WHERE id = ANY($1) RETURNING id";

/// For the names of these rows, or of those that still have the token `$2`.
pub(super) const ACCOUNT: &str = "
    UPDATE onceward_outbox_jobs SET unaccounted = false WHERE id = ANY(ARRAY(
        SELECT unnest(ARRAY(
            SELECT id FROM onceward_outbox_jobs
            WHERE name = job.name AND scope = job.scope AND origin = job.origin AND unaccounted))
        FROM onceward_outbox_jobs AS job WHERE id = ANY($1) AND ($2 IS NULL OR lease = $2)))
    RETURNING id";

pub(super) const RESCHEDULE: &str = "
    UPDATE onceward_outbox_jobs SET stage = 'scheduled', step = 0, (first_due, valid_from, due, deadline) = (
        SELECT at, at, at, at FROM (SELECT now() + $3 * interval '1 millisecond' AS at) AS moved)
    WHERE id = $1 AND attempts = $2 AND lease = 0 AND NOT unaccounted RETURNING id";

/// It locks the job before the text, as [`REMOVE`] does, so the two cannot deadlock.
pub(super) const REWRITE: &str = "
    WITH job AS (
        UPDATE onceward_outbox_jobs
        SET size = octet_length($2), audience = $3, reason = CASE WHEN reason = $5 THEN $4 ELSE reason END
        WHERE id = $1 AND ($6 IS NULL OR size = $6) RETURNING id)
    UPDATE onceward_outbox_requests SET request = $2 WHERE id = (SELECT id FROM job) RETURNING id";

pub(super) const REBIND: &str = "
    WITH bound AS (
        INSERT INTO onceward_outbox_origins VALUES ($1, $2) ON CONFLICT (origin) DO UPDATE SET journal = $2)
    UPDATE onceward_outbox_jobs
    SET unaccounted = true, state = 'stuck', obstacle = 'unaccounted', reason = '',
        stage = 'urgent', due = least(due, now()), lease = 0, leased_until = '-infinity'
    WHERE origin = $1 AND (attempts > 0 OR stage = 'urgent' OR first_due <= now() AND (order_key IS NULL OR holds_key))
    RETURNING true";

/// Its rows come after `$6`, and pass `$1` to `$5` or else `$also`. The planner drops what a null
/// leaves out.
macro_rules! list {
    ($indexed:literal, $also:literal) => {
        concat!(
            "SELECT ", job_columns!(), ", ", of_head!("CASE WHEN id <> job.id THEN name END"), ",
                    CASE WHEN holds_key THEN (
                        SELECT count(*) - 1 FROM onceward_outbox_jobs
                        WHERE order_key = job.order_key AND scope = job.scope AND origin = job.origin) END
             FROM onceward_outbox_jobs AS job WHERE id = ANY(ARRAY(
                 SELECT id FROM (
                     SELECT id, sum(size) OVER (ORDER BY id) - size AS bytes_before FROM (
                         SELECT id, size FROM onceward_outbox_jobs
                         WHERE ", $indexed, " AND id > $6 AND (
                             ($1 IS NULL OR origin = $1) AND ($2 IS NULL OR scope = $2)
                             AND ($4 IS NULL OR state = $4)
                             AND (NOT $5 OR state IN ('stuck', 'unheard', 'unreadable')) ", $also, ")
                         ORDER BY id LIMIT $7) AS next) AS counted
                 WHERE bytes_before < $8))
             ORDER BY id"
        )
    };
}

pub(super) const LIST: &str = list!("$3 IS NULL", "OR id % 256 = 0");
pub(super) const LIST_NAMED: &str = list!("name = $3", "");
pub(super) const LIST_NEEDING_ATTENTION: &str =
    list!("$3 IS NULL AND state IN ('stuck', 'unheard', 'unreadable')", "");

pub(super) const BACKLOG: &str = concat!(
    "SELECT origin, CASE WHEN $1 THEN scope END, count(*),
            count(*) FILTER (WHERE due <= now() AND leased_until <= now() AND stage <> 'behind'),
            count(*) FILTER (WHERE state IN ('stuck', 'unheard', 'unreadable')), ",
    ms!("now()"), " - ",
    ms!("min(first_due) FILTER (WHERE state IN ('queued', 'waiting') AND stage <> 'behind')"),
    ", ", ms!("now()"), " - ", ms!("min(queued)"),
    " FROM onceward_outbox_jobs GROUP BY 1, 2 ORDER BY 1, 2"
);
