-- The tables of an onceward journal, format 2, for PostgreSQL 13 or later.
--
-- PostgresJournal::connect creates them if its role may. If it may not, run this
-- once, in a schema on that role's search_path, and then:
--
--   GRANT SELECT ON onceward_format TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_records, onceward_journal, onceward_facts TO app;

CREATE TABLE onceward_records (
    id         bytea PRIMARY KEY,    -- a digest of origin, scope and name
    generation bigint NOT NULL,
    revision   bigint NOT NULL,
    created    timestamptz NOT NULL,
    updated    timestamptz NOT NULL, -- no longer moves once settled
    keep       interval NOT NULL,    -- how long after that it is pruned
    settled    boolean NOT NULL,
    origin     text NOT NULL,
    scope      text NOT NULL,
    name       text NOT NULL,
    key        text,
    record     text NOT NULL,        -- JSON
    payload    bytea NOT NULL,       -- the request's body, then the answer's
    tombstone  boolean NOT NULL DEFAULT false,
    CONSTRAINT onceward_records_valid
        CHECK (revision >= 0 AND (NOT tombstone OR settled AND payload = ''))
);

CREATE INDEX onceward_records_open ON onceward_records (created) WHERE NOT settled;
CREATE INDEX onceward_records_ended ON onceward_records (tombstone, updated) WHERE settled;
-- These serve operators. They leave out open records, which are few, so that a claim pays for none.
-- An entry of an index has a limit on its size, which names and keys do not have.
CREATE INDEX onceward_records_by_name ON onceward_records (left(name, 100) COLLATE "C")
    WHERE settled;
CREATE INDEX onceward_records_by_key ON onceward_records (left(key, 100) COLLATE "C")
    WHERE settled AND key <> name;
CREATE INDEX onceward_records_by_origin
    ON onceward_records (left(origin, 100) COLLATE "C", tombstone, updated) WHERE settled;
CREATE INDEX onceward_records_by_scope
    ON onceward_records (left(scope, 100) COLLATE "C", tombstone, updated)
    WHERE settled AND scope <> '';

-- ANALYZE would copy samples of requests and answers into pg_statistic.
ALTER TABLE onceward_records
    ALTER record SET STATISTICS 0,
    ALTER payload SET STATISTICS 0;

CREATE TABLE onceward_journal (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    id      uuid NOT NULL DEFAULT gen_random_uuid(),
    sealed  boolean NOT NULL DEFAULT false -- a writer must have keys
);
INSERT INTO onceward_journal DEFAULT VALUES;

CREATE TABLE onceward_facts (fact text PRIMARY KEY);

CREATE TABLE onceward_format (version integer PRIMARY KEY DEFAULT 2);
INSERT INTO onceward_format DEFAULT VALUES;
