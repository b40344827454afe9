-- Step: move the rows
-- Format 1 kept no tombstones, so a row that is older than half of its keep_ms
-- may have been applied, and its record pruned.
INSERT INTO onceward_outbox_jobs (
    id, queued, first_due, valid_from, due, deadline, size, attempts, step, told, unaccounted,
    origin, scope, name, audience, stage, state, reason)
SELECT id, queued, first_due, first_due, due,
       CASE WHEN is_new THEN first_due + valid_for ELSE due END,
       size, greatest(turns, 0), greatest(step, 0), told, coalesce(queued + keep / 2 <= now(), false),
       origin, scope, name, coalesce('key:' || sealed_with, ''),
       CASE WHEN is_new AND due <= now() THEN 'first' ELSE 'scheduled' END,
       CASE WHEN state IN ('queued', 'stuck', 'unheard', 'unreadable') THEN state ELSE 'waiting' END,
       reason
FROM onceward_outbox LEFT JOIN onceward_outbox_requests USING (id),
     LATERAL (SELECT substring(request FROM '"delay_ms":([0-9]{1,13})')::bigint * interval '1 ms' AS delay,
                     substring(request FROM '"valid_ms":([0-9]{1,13})')::bigint * interval '1 ms' AS valid_for,
                     substring(request FROM '"keep_ms":([0-9]{1,13})')::bigint * interval '1 ms' AS keep,
                     substring(request FROM '"sealed_with":"([A-Za-z0-9._-]{1,32})"') AS sealed_with,
                     turns = 0 AND lease = 0 AS is_new OFFSET 0) AS fields,
     least(queued + delay, due, CASE WHEN NOT is_new THEN now() END) AS first_due;

INSERT INTO onceward_outbox_sealed
SELECT now() WHERE EXISTS (SELECT FROM onceward_outbox_jobs WHERE audience <> '');

-- Step: give the new tables the owner and the grants of the old one
-- Outcomes hold content, and so get the grants of the requests.
DO $$
DECLARE
    tables text[] := ARRAY['onceward_outbox_jobs', 'onceward_outcomes', 'onceward_outbox_marks',
        'onceward_outbox_origins', 'onceward_outbox_workers', 'onceward_outbox_sealed'];
    functions text[] := ARRAY['onceward_outbox_insert', 'onceward_outbox_record',
        'onceward_acknowledge', 'onceward_outbox_escape', 'onceward_queue'];
    statement text;
BEGIN
    FOR statement IN
        WITH old AS (SELECT relowner, relacl FROM pg_class WHERE oid = 'onceward_outbox'::regclass),
             grants AS (SELECT relname, privilege_type, grantee::regrole FROM pg_class, aclexplode(relacl)
                        WHERE oid IN ('onceward_outbox'::regclass, 'onceward_outbox_requests'::regclass)
                          AND grantee <> 0)
        SELECT format('ALTER TABLE %I OWNER TO %s', name, relowner::regrole) FROM old, unnest(tables) AS name
        UNION ALL
        SELECT format('ALTER FUNCTION %I OWNER TO %s', name, relowner::regrole) FROM old, unnest(functions) AS name
        UNION ALL
        SELECT format('GRANT %s ON %I TO %s', privilege_type, name, grantee) FROM grants, unnest(tables) AS name
        WHERE (name = 'onceward_outcomes') = (relname = 'onceward_outbox_requests')
        UNION ALL
        SELECT format('GRANT EXECUTE ON FUNCTION onceward_outbox_insert, onceward_outbox_record, '
                      'onceward_acknowledge TO %s', grantee) FROM grants
        UNION ALL
        SELECT format('GRANT SELECT ON onceward_outbox_sealed TO %s', grantee) FROM grants
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

DROP TABLE onceward_outbox;
DELETE FROM onceward_outbox_format;
ALTER TABLE onceward_outbox_format ALTER version SET DEFAULT 2;
INSERT INTO onceward_outbox_format DEFAULT VALUES;
