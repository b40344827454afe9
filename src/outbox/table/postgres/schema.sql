-- An onceward outbox, format 2, for PostgreSQL 13 or later.
--
-- Outbox::postgres creates it if its role may. If it may not, run this file
-- once, in a schema on that role's search_path, and then:
--
--   GRANT SELECT ON onceward_outbox_format TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_outbox_jobs, onceward_outbox_requests TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_outcomes, onceward_outbox_marks TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_outbox_origins, onceward_outbox_workers TO app;
--   GRANT SELECT, INSERT, UPDATE, DELETE ON onceward_outbox_sealed TO app;
--   GRANT EXECUTE ON FUNCTION onceward_outbox_insert, onceward_outbox_record, onceward_acknowledge TO app;
--
-- A role that queues from SQL needs only: GRANT EXECUTE ON FUNCTION onceward_queue TO app;

CREATE TABLE onceward_outbox_format (version integer PRIMARY KEY DEFAULT 2);
INSERT INTO onceward_outbox_format DEFAULT VALUES;

-- The text that the app inserted. No lease or retry rewrites it.
CREATE TABLE onceward_outbox_requests (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    request text NOT NULL
);

-- ANALYZE would copy samples of requests into pg_statistic.
ALTER TABLE onceward_outbox_requests ALTER request SET STATISTICS 0;

