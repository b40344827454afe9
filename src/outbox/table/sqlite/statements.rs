//! The SQL. Times are milliseconds since 1970.

/// A trigger makes the job.
pub(crate) const INSERT: &str = "INSERT INTO onceward_outbox_requests (request) VALUES (?1)";
pub(crate) const ACKNOWLEDGE: &str = "INSERT INTO onceward_acknowledge (receipt) VALUES (?1)";

/// Read once a statement has its lock, however long it waited for it.
macro_rules! now {
    () => {
        "CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)"
    };
}

/// Whether some row with the name of `job` passes this.
macro_rules! any_twin {
    ($($condition:expr),+) => {
        concat!(
            "EXISTS (SELECT 1 FROM onceward_outbox_jobs AS twin INDEXED BY onceward_outbox_jobs_by_name
                     WHERE twin.name = job.name AND twin.scope = job.scope AND twin.origin = job.origin
                       AND (", $($condition),+, "))"
        )
    };
}

macro_rules! job_columns {
    () => {
        concat!(
            "id, (SELECT max(id) FROM onceward_outbox_jobs), origin, scope, name, lane, route,
             audience, order_key, holds_key, leased_until > ", now!(), ",
             queued, first_due, valid_from, due, ", now!(), ",
             state, obstacle, reason, attempts, step, told, ", any_twin!("twin.unaccounted"), ", size,
             (SELECT request FROM onceward_outbox_requests
              WHERE id = job.id AND octet_length(request) <= 8388608)"
        )
    };
}

/// A column of the row that holds the order key of `job`, or else is next to.
macro_rules! of_head {
    ($column:literal) => {
        concat!(
            "(SELECT ", $column, " FROM onceward_outbox_jobs INDEXED BY onceward_outbox_jobs_in_order
              WHERE order_key = job.order_key AND scope = job.scope AND origin = job.origin
              ORDER BY holds_key DESC, id LIMIT 1)"
        )
    };
}

pub(super) const LANES: &str = "
    WITH RECURSIVE lanes (last) AS (
        SELECT ?2
        UNION ALL
        SELECT (SELECT lane FROM onceward_outbox_jobs INDEXED BY onceward_outbox_jobs_by_lane
                WHERE origin = ?1 AND lane > last AND lane < ?3 ORDER BY lane LIMIT 1)
        FROM lanes WHERE last IS NOT NULL)
    SELECT last FROM lanes WHERE last > ?2";

pub(super) const ADMIT_IN: &str = concat!(
    "SELECT wake - ", now!(), " FROM onceward_outbox_jobs INDEXED BY onceward_outbox_jobs_by_wake
     WHERE origin = ?1 AND wake IS NOT NULL ORDER BY wake LIMIT 1"
);

/// It takes the newest too, so that a row is not held up by a flood that fell due just before it.
pub(super) const ADMIT: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job SET (stage, holds_key, valid_from) = (
         SELECT CASE WHEN NOT may_go THEN 'behind' WHEN job.deadline <= now THEN 'urgent'
                     WHEN job.attempts = 0 THEN 'first' ELSE 'retry' END,
                may_go AND job.order_key IS NOT NULL,
                iif(may_go AND job.order_key IS NOT NULL AND NOT job.holds_key, now, job.valid_from)
         FROM (SELECT job.order_key IS NULL OR job.id = ", of_head!("id"), " AS may_go, ", now!(), " AS now))
     WHERE id IN (
         SELECT * FROM (SELECT id FROM onceward_outbox_jobs INDEXED BY onceward_outbox_jobs_by_wake
                        WHERE origin = ?1 AND wake <= ", now!(), " ORDER BY wake LIMIT 1500)
         UNION ALL
         SELECT * FROM (SELECT id FROM onceward_outbox_jobs INDEXED BY onceward_outbox_jobs_by_wake
                        WHERE origin = ?1 AND wake <= ", now!(), " ORDER BY wake DESC LIMIT 500))"
);

pub(super) const READY: &str = concat!(
    "SELECT id FROM onceward_outbox_jobs AS job INDEXED BY onceward_outbox_jobs_by_lane
     WHERE origin = ?1 AND lane = ?3 AND leased_until <= ", now!(), "
       AND ?2 = (SELECT journal FROM onceward_outbox_origins WHERE origin = ?1)
       AND NOT ", any_twin!("twin.leased_until > ", now!(), " OR twin.id < job.id AND twin.lane = job.lane"), "
     ORDER BY due LIMIT ?4"
);

pub(super) const LEASE_ONE: &str = concat!(
    "UPDATE onceward_outbox_jobs AS job SET lease = ?2, leased_until = ", now!(), " + ?3, expedited = 0
     WHERE id = ?1 AND NOT ", any_twin!("twin.leased_until > ", now!())
);

pub(super) const READ: &str =
    concat!("SELECT ", job_columns!(), " FROM onceward_outbox_jobs AS job WHERE id = ?1");

pub(super) const RENEW: &str = concat!(
    "UPDATE onceward_outbox_jobs SET leased_until = ", now!(), " + ?3 WHERE id = ?1 AND lease = ?2"
);

pub(super) const REMOVE: &str =
    "DELETE FROM onceward_outbox_jobs WHERE id = ?1 AND lease = ?2 RETURNING order_key, scope, origin";

pub(super) const DISCARD: &str = concat!(
    "DELETE FROM onceward_outbox_jobs WHERE id = ?1 AND attempts = ?2 AND leased_until <= ", now!(), "
     RETURNING order_key, scope, origin"
);

pub(super) const HAND_ON_KEY: &str = concat!(
    "UPDATE onceward_outbox_jobs SET stage = 'first', holds_key = 1, valid_from = ", now!(), "
     WHERE stage = 'behind'
       AND id = (SELECT ", of_head!("id"), " FROM (SELECT ?1 AS order_key, ?2 AS scope, ?3 AS origin) AS job)"
);

pub(super) const RELEASE: &str = "
    UPDATE onceward_outbox_jobs
    SET lease = 0, leased_until = 0, route = coalesce(?3, route), audience = coalesce(?4, audience)
    WHERE id = ?1 AND lease = ?2";

pub(super) const PUT_BACK: &str = concat!(
    "UPDATE onceward_outbox_jobs
     SET lease = 0, leased_until = 0, stage = iif(expedited, 'urgent', 'scheduled'),
         route = coalesce(?3, route), due = iif(expedited, due, max(first_due, ", now!(), " + ?4)),
         deadline = ", now!(), " + ?5,
         (state, obstacle, reason, attempts, step, told) = (?6, ?7, ?8, ?9, ?10, ?11)
     WHERE id = ?1 AND lease = ?2"
);

pub(super) const MARK: &str =
    "SELECT generation, newest_job, ended FROM onceward_outbox_marks WHERE mark = ?1";

pub(super) const BIND: &str = "INSERT OR IGNORE INTO onceward_outbox_origins VALUES (?1, ?2)";

pub(super) const JOURNAL_OF: &str = "SELECT journal FROM onceward_outbox_origins WHERE origin = ?1";

pub(super) const SEAL_IF_BOUND: &str = "
    INSERT INTO onceward_outbox_sealed SELECT CURRENT_TIMESTAMP FROM onceward_outbox_origins
    WHERE origin = ?1 AND journal = ?2 AND NOT EXISTS (SELECT 1 FROM onceward_outbox_sealed)";

#[cfg(feature = "encryption")]
pub(super) const SEAL: &str = "
    INSERT INTO onceward_outbox_sealed
    SELECT CURRENT_TIMESTAMP WHERE NOT EXISTS (SELECT 1 FROM onceward_outbox_sealed)";

#[cfg(feature = "encryption")]
pub(super) const UNSEAL: &str = "DELETE FROM onceward_outbox_sealed";

/// A worker takes the place of one like it that has stopped.
pub(super) const FORGET_WORKERS: &str = concat!(
    "DELETE FROM onceward_outbox_workers
     WHERE seen < ", now!(), " - 86400000 OR takes = ?1 AND (stopped OR seen < ", now!(), " - 600000)"
);

pub(super) const HEARTBEAT: &str = concat!(
    "REPLACE INTO onceward_outbox_workers (id, takes, breakers, stopped, seen)
     VALUES (?1, ?2, ?3, ?4, ", now!(), ")"
);

pub(super) const WORKERS: &str = concat!(
    "SELECT id, takes, breakers, stopped, seen, ", now!(), " - seen
     FROM onceward_outbox_workers ORDER BY seen DESC"
);

pub(super) const CLEAR_OLD_OUTCOMES: &str = "
    UPDATE onceward_outcomes SET context = NULL, body = NULL, error = NULL, keep_until = NULL
    WHERE id IN (SELECT id FROM onceward_outcomes
                 WHERE keep_until <= strftime('%Y-%m-%d %H:%M:%f', 'now') LIMIT ?1)";

macro_rules! clear_outcomes {
    ($indexed:literal) => {
        concat!(
            "UPDATE onceward_outcomes SET context = NULL, body = NULL, error = NULL, keep_until = NULL
             WHERE ", $indexed, " AND +keep_until IS NOT NULL AND (?1 IS NULL OR origin = ?1)
               AND (?2 IS NULL OR coalesce(scope, '') = ?2)"
        )
    };
}

pub(super) const CLEAR_OUTCOMES: &str = clear_outcomes!("?3 IS NULL");
pub(super) const CLEAR_NAMED_OUTCOMES: &str = clear_outcomes!("name = ?3");

pub(super) const EXPEDITE: &str = concat!(
    "UPDATE onceward_outbox_jobs SET stage = 'urgent', due = min(due, ", now!(), "), expedited = 1 WHERE id = ?1"
);

/// For the name of this row, unless it has lost the token `?2`.
pub(super) const ACCOUNT: &str = "
    UPDATE onceward_outbox_jobs SET unaccounted = 0 WHERE unaccounted AND (name, scope, origin) = (
        SELECT name, scope, origin FROM onceward_outbox_jobs WHERE id = ?1 AND (?2 IS NULL OR lease = ?2))";

pub(super) const RESCHEDULE: &str = concat!(
    "UPDATE onceward_outbox_jobs SET stage = 'scheduled', step = 0,
         (first_due, valid_from, due, deadline) = (SELECT at, at, at, at FROM (SELECT ", now!(), " + ?3 AS at))
     WHERE id = ?1 AND attempts = ?2 AND lease = 0 AND NOT unaccounted"
);

pub(super) const REWRITE_JOB: &str = "
    UPDATE onceward_outbox_jobs SET size = ?2, audience = ?3, reason = iif(reason = ?5, ?4, reason)
    WHERE id = ?1 AND (?6 IS NULL OR size = ?6)";

pub(super) const REWRITE_TEXT: &str = "UPDATE onceward_outbox_requests SET request = ?2 WHERE id = ?1";

pub(super) const REBIND: &str = "REPLACE INTO onceward_outbox_origins VALUES (?1, ?2)";

pub(super) const UNACCOUNT: &str = concat!(
    "UPDATE onceward_outbox_jobs
     SET unaccounted = 1, state = 'stuck', obstacle = 'unaccounted', reason = '',
         stage = 'urgent', due = min(due, ", now!(), "), lease = 0, leased_until = 0
     WHERE origin = ?1 AND (attempts > 0 OR stage = 'urgent'
         OR first_due <= ", now!(), " AND (order_key IS NULL OR holds_key))"
);

/// Its rows come after `?6`, and pass `?1` to `?5` or else `$also`.
macro_rules! list {
    ($index:literal, $indexed:literal, $also:literal) => {
        concat!(
            "SELECT ", job_columns!(), ",
                    iif(order_key IS NULL, NULL, ", of_head!("iif(id = job.id, NULL, name)"), "),
                    iif(holds_key, (
                        SELECT count(*) - 1 FROM onceward_outbox_jobs
                        WHERE order_key = job.order_key AND scope = job.scope AND origin = job.origin), 0)
             FROM onceward_outbox_jobs AS job ", $index, "
             WHERE ", $indexed, " AND id > ?6 AND (
                 (?2 IS NULL OR scope = ?2) AND (?1 IS NULL OR origin = ?1) AND (?4 IS NULL OR state = ?4)
                 AND (NOT ?5 OR state IN ('stuck', 'unheard', 'unreadable')) ", $also, ")
             ORDER BY id"
        )
    };
}

pub(super) const LIST: &str = list!("", "?3 IS NULL", "OR id % 256 = 0");
pub(super) const LIST_NAMED: &str = list!("INDEXED BY onceward_outbox_jobs_by_name", "name = ?3", "");
pub(super) const LIST_NEEDING_ATTENTION: &str = list!(
    "INDEXED BY onceward_outbox_jobs_needing_attention",
    "?3 IS NULL AND state IN ('stuck', 'unheard', 'unreadable')",
    ""
);

/// Each row's part in the backlog. `GROUP BY` would first sort them all, which takes far longer.
pub(super) const BACKLOG: &str = concat!(
    "SELECT origin || char(9) || iif(?1, scope, ''),
            due <= now AND leased_until <= now AND stage <> 'behind',
            state <> 'queued' AND state <> 'waiting', iif(stage = 'behind', 0, now - first_due), now - queued
     FROM (SELECT ", now!(), " AS now LIMIT 1), onceward_outbox_jobs"
);

/// Of all that `triggers.sql` and `queue.sql` make.
pub(super) const HAS_ALL_TRIGGERS: &str = "
    SELECT count(*) >= 14 FROM sqlite_master
    WHERE type <> 'table' AND (name GLOB 'onceward_outbox_jobs_*' OR name IN (
        'onceward_outcomes_by_name', 'onceward_outcomes_to_clear', 'onceward_outbox_insert',
        'onceward_outbox_delete', 'onceward_acknowledge', 'onceward_acknowledge_insert',
        'onceward_queue', 'onceward_queue_insert'))";

/// The requests that came while the trigger was missing.
pub(super) const ORPHANS: &str =
    "SELECT id FROM onceward_outbox_requests WHERE id NOT IN (SELECT id FROM onceward_outbox_jobs) ORDER BY id";

/// Inserts one again, so that the trigger fires for it.
pub(super) const ADOPT: &str =
    "REPLACE INTO onceward_outbox_requests (id, request) SELECT id, request FROM onceward_outbox_requests WHERE id = ?1";

/// For one that the trigger refuses: a job that is listed, and never falls due.
pub(super) const ADOPT_AS_UNREADABLE: &str = concat!(
    "INSERT INTO onceward_outbox_jobs (id, queued, first_due, valid_from, due, size,
                                       origin, scope, name, stage, state, reason)
     SELECT id, ", now!(), ", never, never, never, size, coalesce(fields ->> 'origin', ''),
            coalesce(fields ->> 'scope', ''), coalesce(fields ->> 'name', 'row ' || id),
            'scheduled', 'unreadable', ?2
     FROM (SELECT id, 253370764800000 AS never, length(CAST(request AS BLOB)) AS size,
                  iif(json_valid(request), request, '{}') AS fields
           FROM onceward_outbox_requests WHERE id = ?1)"
);

pub(super) const HAS_BEEN_USED: &str = "
    SELECT EXISTS (SELECT 1 FROM sqlite_sequence) OR EXISTS (
        SELECT 1 FROM sqlite_master WHERE name NOT GLOB 'onceward_*' AND name NOT GLOB 'sqlite_*')";
