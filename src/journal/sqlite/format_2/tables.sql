-- The tables of an onceward journal in SQLite, format 2.

-- Step: make the tables
CREATE TABLE onceward_records (
    id             INTEGER PRIMARY KEY,
    origin         TEXT NOT NULL,
    scope          TEXT NOT NULL,
    name           TEXT NOT NULL,
    key            TEXT,
    stage          TEXT NOT NULL CHECK (stage = 'open' OR stage = 'settled' OR stage = 'tombstone'),
    generation     INTEGER NOT NULL,
    revision       INTEGER NOT NULL CHECK (revision >= 0),
    created        INTEGER NOT NULL, -- milliseconds since 1970
    updated        INTEGER NOT NULL, -- no longer moves once settled
    keep           INTEGER NOT NULL, -- how many milliseconds after that it is pruned
    block           INTEGER NOT NULL,
    record_length  INTEGER NOT NULL,
    payload_length INTEGER NOT NULL CHECK (payload_length = 0 OR stage <> 'tombstone'),
    since          AS (iif(stage = 'open', created, updated))
);

-- A record's JSON, then its payload unless that is over 16 KiB, and then zeros. No row is ever
-- resized or deleted, since SQLite would move its neighbours and leave copies of them behind.
CREATE TABLE onceward_blocks (
    id      INTEGER PRIMARY KEY,
    size    INTEGER NOT NULL,
    free    INTEGER NOT NULL DEFAULT 0,
    content BLOB NOT NULL CHECK (length(content) = size)
);

-- The padding puts the whole payload in overflow pages, which never move.
CREATE TABLE onceward_large_payloads (
    block    INTEGER PRIMARY KEY,
    padding BLOB NOT NULL DEFAULT (zeroblob(4096)),
    payload BLOB NOT NULL
);

CREATE TABLE onceward_journal (
    one_row INTEGER PRIMARY KEY CHECK (one_row = 1),
    id      BLOB NOT NULL DEFAULT (randomblob(16)),
    sealed  INTEGER NOT NULL DEFAULT 0, -- a writer must have keys
    stamp   INTEGER NOT NULL DEFAULT 0  -- drawn anew by each write
);

CREATE TABLE onceward_facts (fact TEXT PRIMARY KEY) WITHOUT ROWID;
