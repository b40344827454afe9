-- Takes an onceward journal in SQLite from format 1 to 2.

-- Step: make the new tables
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
    slot           INTEGER NOT NULL,
    record_length  INTEGER NOT NULL,
    payload_length INTEGER NOT NULL CHECK (payload_length = 0 OR stage <> 'tombstone'),
    since          AS (iif(stage = 'open', created, updated))
);

-- A record's JSON, then its payload unless that is over 16 KiB, and then zeros. No row is ever
-- resized or deleted, since SQLite would move its neighbours and leave copies of them behind.
CREATE TABLE onceward_slots (
    id      INTEGER PRIMARY KEY,
    size    INTEGER NOT NULL,
    free    INTEGER NOT NULL DEFAULT 0,
    content BLOB NOT NULL CHECK (length(content) = size)
);

-- The padding puts the whole payload in overflow pages, which never move.
CREATE TABLE onceward_large_payloads (
    slot    INTEGER PRIMARY KEY,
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

CREATE TEMP VIEW former AS
SELECT id AS place, 'settled' AS stage, * FROM settled
UNION ALL
SELECT id + (SELECT coalesce(max(id), 0) FROM settled), 'open', * FROM pending;

-- Step: copy the requests and answers
INSERT INTO onceward_slots (id, size, content)
SELECT place, length(content), content FROM (
    SELECT place, CAST(record || iif(length(CAST(payload AS BLOB)) > 16384, '', payload) AS BLOB) AS content
    FROM former
);
INSERT INTO onceward_large_payloads (slot, payload)
SELECT place, CAST(payload AS BLOB) FROM former WHERE length(CAST(payload AS BLOB)) > 16384;

-- Step: copy the records
INSERT INTO onceward_records
SELECT place, origin, scope, name, key, stage, generation, revision, created, updated, keep, place,
    length(CAST(record AS BLOB)), length(CAST(payload AS BLOB))
FROM former;
INSERT INTO onceward_journal (one_row, sealed)
SELECT 1, EXISTS (SELECT 1 FROM former WHERE substr(record, 1, 15) = '{"sealed_with":');

-- Step: wipe the old tables
DROP VIEW former;
DROP TABLE pending;
DROP TABLE settled;
DROP TABLE settled_index;
DROP TABLE indexed;

-- Step: index the records by name and key
CREATE UNIQUE INDEX onceward_by_name ON onceward_records (name, scope, origin);
CREATE INDEX onceward_by_key ON onceward_records (key) WHERE key <> name;

-- Step: index them by time, origin and scope
CREATE INDEX onceward_by_stage ON onceward_records (stage, since);
CREATE INDEX onceward_by_origin ON onceward_records (origin, stage, since) WHERE stage <> 'open';
CREATE INDEX onceward_by_scope ON onceward_records (scope, stage, since) WHERE stage <> 'open';
CREATE INDEX onceward_free_slots ON onceward_slots (size) WHERE free;
PRAGMA user_version = 2;
