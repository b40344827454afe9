-- Takes an onceward journal in PostgreSQL from format 1 to 2. Run it in one
-- transaction, as the tables' owner, with their schema first on the search_path.

-- Step: rename the table of records
ALTER TABLE onceward_operations RENAME TO onceward_records;
ALTER INDEX onceward_operations_pkey RENAME TO onceward_records_pkey;
ALTER INDEX onceward_pending RENAME TO onceward_records_open;
DROP INDEX onceward_settled;
ALTER TABLE onceward_records
    ADD tombstone boolean NOT NULL DEFAULT false,
    ADD CONSTRAINT onceward_records_valid
        CHECK (revision >= 0 AND (NOT tombstone OR settled AND payload = ''));

-- Step: index the records by time
CREATE INDEX onceward_records_ended ON onceward_records (tombstone, updated) WHERE settled;

-- Step: index them by name and key
CREATE INDEX onceward_records_by_name ON onceward_records (left(name, 100) COLLATE "C")
    WHERE settled;
CREATE INDEX onceward_records_by_key ON onceward_records (left(key, 100) COLLATE "C")
    WHERE settled AND key <> name;

-- Step: index them by origin and scope
CREATE INDEX onceward_records_by_origin
    ON onceward_records (left(origin, 100) COLLATE "C", tombstone, updated) WHERE settled;
CREATE INDEX onceward_records_by_scope
    ON onceward_records (left(scope, 100) COLLATE "C", tombstone, updated)
    WHERE settled AND scope <> '';
ANALYZE onceward_records;

-- Step: give the journal an id
SELECT set_config('search_path', relnamespace::regnamespace::text, true)
FROM pg_class WHERE oid = 'onceward_records'::regclass;

CREATE TABLE onceward_journal (
    one_row boolean PRIMARY KEY DEFAULT true CHECK (one_row),
    id      uuid NOT NULL DEFAULT gen_random_uuid(),
    sealed  boolean NOT NULL DEFAULT false
);
INSERT INTO onceward_journal (sealed)
SELECT EXISTS (SELECT FROM onceward_records WHERE substr(record, 1, 15) = '{"sealed_with":');

CREATE TABLE onceward_facts (fact text PRIMARY KEY);

-- The new tables get the owner and the grants of the old one.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %I OWNER TO %s', name, relowner::regrole)
        FROM pg_class, unnest(ARRAY['onceward_journal', 'onceward_facts']) AS name
        WHERE oid = 'onceward_records'::regclass
        UNION ALL
        SELECT format('GRANT %s ON onceward_journal, onceward_facts TO %s', privilege_type, grantee::regrole)
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'onceward_records'::regclass AND grantee <> 0
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

DELETE FROM onceward_format;
ALTER TABLE onceward_format ALTER version SET DEFAULT 2;
INSERT INTO onceward_format DEFAULT VALUES;
