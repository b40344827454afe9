-- The tables of an onceward journal, format 1, for PostgreSQL 13 or later.
--
-- PostgresJournal::connect creates them if its role may. If it may not, run this
-- file once, in a schema on that role's search_path, and then:
--
--   GRANT SELECT ON onceward_format TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_operations TO app;

CREATE TABLE onceward_operations (
    id         bytea PRIMARY KEY,    -- a digest of origin, scope and name
    generation bigint NOT NULL,
    revision   bigint NOT NULL,
    created    timestamptz NOT NULL,
    updated    timestamptz NOT NULL, -- no longer moves once settled
    keep       interval NOT NULL,    -- how long it stays once settled
    settled    boolean NOT NULL,
    origin     text NOT NULL,
    scope      text NOT NULL,
    name       text NOT NULL,
    key        text,
    record     text NOT NULL,        -- JSON
    payload    bytea NOT NULL        -- the request's body, then the answer's
);

CREATE INDEX onceward_pending ON onceward_operations (created) WHERE NOT settled;
CREATE INDEX onceward_settled ON onceward_operations (updated) WHERE settled;

-- ANALYZE would copy samples of requests and answers into pg_statistic.
ALTER TABLE onceward_operations
    ALTER record SET STATISTICS 0,
    ALTER payload SET STATISTICS 0;

CREATE TABLE onceward_format (version integer PRIMARY KEY);
INSERT INTO onceward_format VALUES (1);
