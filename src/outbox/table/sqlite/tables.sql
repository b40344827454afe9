CREATE TABLE onceward_outbox_format (version INTEGER PRIMARY KEY DEFAULT 2);
INSERT INTO onceward_outbox_format VALUES (2);

-- When each request is due, and who has it. Times are milliseconds since 1970.
CREATE TABLE onceward_outbox_jobs (
    id           INTEGER PRIMARY KEY,
    queued       INTEGER NOT NULL,
    first_due    INTEGER NOT NULL,           -- when its delay ends
    valid_from   INTEGER NOT NULL,           -- that, or when it reached the head of its key
    due          INTEGER NOT NULL,
    deadline     INTEGER,                    -- when no circuit breaker may hold it any longer
    lease        INTEGER NOT NULL DEFAULT 0, -- the token of the worker that has it
    leased_until INTEGER NOT NULL DEFAULT 0,
    size         INTEGER NOT NULL,           -- of its request
    attempts     INTEGER NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    step         INTEGER NOT NULL DEFAULT 0 CHECK (step >= 0), -- its place in the schedule
    told         INTEGER NOT NULL DEFAULT 0, -- the handler has heard "unknown"
    expedited    INTEGER NOT NULL DEFAULT 0, -- made due since it was leased
    unaccounted  INTEGER NOT NULL DEFAULT 0, -- it may have been sent, and have no record
    holds_key    INTEGER NOT NULL DEFAULT 0,
    origin       TEXT NOT NULL,              -- these four and reason are percent-encoded
    scope        TEXT NOT NULL,
    name         TEXT NOT NULL,
    order_key    TEXT,
    route        TEXT NOT NULL DEFAULT '',   -- its path without ids, once that is known
    audience     TEXT NOT NULL DEFAULT '',   -- which workers may take it
    stage        TEXT NOT NULL CHECK (stage IN ('scheduled', 'behind', 'first', 'retry', 'urgent')),
    state        TEXT NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'waiting', 'stuck', 'unheard', 'unreadable')),
    obstacle     TEXT CHECK (obstacle IS NULL OR state = 'stuck'),
    reason       TEXT NOT NULL DEFAULT '',
    -- Rows that are ready, and alike to a worker, share a lane.
    lane         TEXT GENERATED ALWAYS AS (
        CASE WHEN stage IN ('first', 'retry', 'urgent') THEN
            scope || char(9) || stage || char(9)
            || CASE WHEN size <= 32768 THEN 's' WHEN size <= 524288 THEN 'm' ELSE 'l' END
            || char(9) || route || char(9) || audience END),
    -- When its stage changes next.
    wake         INTEGER GENERATED ALWAYS AS (
        CASE WHEN stage = 'scheduled' THEN due WHEN stage IN ('first', 'retry') THEN deadline END),
    CHECK (order_key IS NOT NULL OR NOT holds_key AND stage <> 'behind'),
    CHECK (order_key IS NULL OR holds_key OR stage NOT IN ('first', 'retry'))
);

-- One row for each ending and each "unknown". It is the app's to read, and to delete.
CREATE TABLE onceward_outcomes (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    origin     TEXT NOT NULL,
    scope      TEXT,
    name       TEXT NOT NULL,
    context    TEXT,
    outcome    TEXT NOT NULL CHECK (outcome IN ('applied', 'not_applied', 'unknown')),
    status     INTEGER,
    body       TEXT,
    error      TEXT,
    ended_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    keep_until TEXT                          -- when context, body and error are cleared
);

-- What was last heard of each name and context. It stays for good.
CREATE TABLE onceward_outbox_marks (
    mark       TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,             -- of the journal's record
    job        INTEGER NOT NULL,
    newest_job INTEGER NOT NULL,             -- of all that were queued by then
    ended      INTEGER NOT NULL
) WITHOUT ROWID;

-- The id of the journal that knows what was sent to each origin.
CREATE TABLE onceward_outbox_origins (origin TEXT PRIMARY KEY, journal TEXT NOT NULL);

CREATE TABLE onceward_outbox_workers (
    id       INTEGER PRIMARY KEY,
    seen     INTEGER NOT NULL,
    stopped  INTEGER NOT NULL,
    takes    TEXT NOT NULL,                  -- both are JSON
    breakers TEXT NOT NULL
);

-- It has a row if the outbox is encrypted.
CREATE TABLE onceward_outbox_sealed (since TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP);

