-- Step: move the rows
-- Format 1 kept no tombstones, so a row that is older than half of its keep_ms
-- may have been applied, and its record pruned. So may a request that has no
-- row, because its triggers were dropped.
INSERT INTO onceward_outbox (id, format, size, origin, scope, name, queued, due, turns)
SELECT id, 0, length(request), request ->> 'origin', request ->> 'scope', request ->> 'name', now, now, 1
FROM onceward_outbox_requests, (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now)
WHERE id NOT IN (SELECT id FROM onceward_outbox) AND iif(json_valid(request), request ->> 'name', NULL) IS NOT NULL;

INSERT INTO onceward_outbox_jobs (
    id, queued, first_due, valid_from, due, deadline, size, attempts, step, told, unaccounted,
    origin, scope, name, audience, stage, state, reason)
SELECT id, queued, first_due, first_due, due, iif(is_new, first_due + (fields ->> 'valid_ms'), due),
       size, max(turns, 0), max(step, 0), told,
       format = 0 OR coalesce(queued + (fields ->> 'keep_ms') / 2 <= now, 0),
       origin, scope, name, coalesce('key:' || (fields ->> 'sealed_with'), ''),
       iif(is_new AND due <= now, 'first', 'scheduled'),
       iif(state IN ('queued', 'stuck', 'unheard', 'unreadable'), state, 'waiting'), reason
FROM (SELECT *, min(coalesce(queued + (fields ->> 'delay_ms'), due), due, iif(is_new, due, now)) AS first_due
      FROM (SELECT onceward_outbox.*, iif(json_valid(request), request, NULL) AS fields,
                   turns = 0 AND lease = 0 AS is_new,
                   CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now
            FROM onceward_outbox LEFT JOIN onceward_outbox_requests USING (id)));

INSERT INTO onceward_outbox_sealed (since)
SELECT CURRENT_TIMESTAMP WHERE EXISTS (SELECT 1 FROM onceward_outbox_jobs WHERE audience <> '');
DROP TABLE onceward_outbox;

-- Step: index them
