
-- Step: copy the requests and answers
-- A restore under a running process could record a name twice. Only the first was ever found again.
CREATE TEMP TABLE repeated AS SELECT id FROM (
    SELECT id, row_number() OVER (PARTITION BY origin, scope, name ORDER BY id) AS n FROM (
        SELECT 0 AS id, origin, scope, name FROM pending
        UNION ALL SELECT id, origin, scope, name FROM settled)
) WHERE n > 1;
CREATE TEMP VIEW former AS
SELECT id AS place, 'settled' AS stage, * FROM settled WHERE id NOT IN repeated
UNION ALL
SELECT id + (SELECT coalesce(max(id), 0) FROM settled), 'open', * FROM pending;
INSERT INTO onceward_blocks (id, size, content)
SELECT place, length(content), content FROM (
    SELECT place, CAST(record || iif(length(CAST(payload AS BLOB)) > 16384, '', payload) AS BLOB) AS content
    FROM former
);
INSERT INTO onceward_large_payloads (block, payload)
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
DROP TABLE repeated;
DROP TABLE pending;
DROP TABLE settled;
DROP TABLE settled_index;
DROP TABLE indexed;
