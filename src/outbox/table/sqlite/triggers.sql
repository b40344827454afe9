-- A schema tool that rebuilds a table may drop what follows. Workers then make it again.
CREATE INDEX IF NOT EXISTS onceward_outbox_jobs_by_lane ON onceward_outbox_jobs (origin, lane, due)
    WHERE lane IS NOT NULL;
CREATE INDEX IF NOT EXISTS onceward_outbox_jobs_by_wake ON onceward_outbox_jobs (origin, wake)
    WHERE wake IS NOT NULL;
CREATE INDEX IF NOT EXISTS onceward_outbox_jobs_by_name ON onceward_outbox_jobs (name);
CREATE INDEX IF NOT EXISTS onceward_outbox_jobs_in_order
    ON onceward_outbox_jobs (order_key, scope, origin, holds_key DESC, id) WHERE order_key IS NOT NULL;
CREATE UNIQUE INDEX IF NOT EXISTS onceward_outbox_jobs_one_holder
    ON onceward_outbox_jobs (order_key, scope, origin) WHERE holds_key;
CREATE INDEX IF NOT EXISTS onceward_outbox_jobs_needing_attention ON onceward_outbox_jobs (id)
    WHERE state IN ('stuck', 'unheard', 'unreadable');
CREATE INDEX IF NOT EXISTS onceward_outcomes_by_name ON onceward_outcomes (name);
CREATE INDEX IF NOT EXISTS onceward_outcomes_to_clear ON onceward_outcomes (keep_until)
    WHERE keep_until IS NOT NULL;

CREATE TRIGGER IF NOT EXISTS onceward_outbox_insert AFTER INSERT ON onceward_outbox_requests BEGIN
    SELECT RAISE(ABORT, 'onceward: the outbox is sealed, and this row was made without its keys')
    FROM onceward_outbox_sealed
    WHERE NEW.request ->> 'sealed_with' IS NULL AND NEW.request ->> 'has_keys' IS NOT 1;
    INSERT INTO onceward_outbox_sealed (since) SELECT CURRENT_TIMESTAMP
    WHERE NEW.request ->> 'sealed_with' IS NOT NULL AND NOT EXISTS (SELECT 1 FROM onceward_outbox_sealed);

    INSERT INTO onceward_outbox_jobs (id, queued, first_due, valid_from, due, deadline, size,
                                      origin, scope, name, order_key, route, audience, stage)
    SELECT NEW.id, now, now + delay, now + delay, now + delay,
           now + delay + coalesce(NEW.request ->> 'valid_ms', 259200000),
           length(CAST(NEW.request AS BLOB)),
           NEW.request ->> 'origin', NEW.request ->> 'scope', NEW.request ->> 'name', order_key,
           coalesce(NEW.request ->> 'route', ''),
           coalesce(NEW.request ->> 'audience', 'key:' || (NEW.request ->> 'sealed_with'), ''),
           iif(delay > 0 OR order_key IS NOT NULL, 'scheduled', 'first')
    FROM (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now,
                 NEW.request ->> 'delay_ms' AS delay, NEW.request ->> 'order_key' AS order_key);
END;

CREATE TRIGGER IF NOT EXISTS onceward_outbox_delete AFTER DELETE ON onceward_outbox_jobs BEGIN
    DELETE FROM onceward_outbox_requests WHERE id = OLD.id;
END;

CREATE VIEW IF NOT EXISTS onceward_acknowledge (receipt) AS SELECT NULL WHERE 0;

CREATE TRIGGER IF NOT EXISTS onceward_acknowledge_insert INSTEAD OF INSERT ON onceward_acknowledge BEGIN
    SELECT RAISE(ABORT, 'onceward: this outcome has been heard already')
    FROM onceward_outbox_marks WHERE mark = NEW.receipt ->> 'mark' AND NOT (
        NEW.receipt ->> 'outcome' <> 'unknown' AND NOT ended
        OR NEW.receipt ->> 'generation' <> generation AND NEW.receipt ->> 'job' > newest_job);
    INSERT INTO onceward_outbox_marks (mark, generation, job, newest_job, ended)
    VALUES (NEW.receipt ->> 'mark', NEW.receipt ->> 'generation', NEW.receipt ->> 'job',
            NEW.receipt ->> 'newest_job', NEW.receipt ->> 'outcome' <> 'unknown')
    ON CONFLICT (mark) DO UPDATE
    SET (generation, job, newest_job, ended) = (excluded.generation, excluded.job,
        max(newest_job, excluded.newest_job), excluded.ended);
    INSERT INTO onceward_outcomes (origin, scope, name, context, outcome, status, body, error, keep_until)
    VALUES (NEW.receipt ->> 'origin', NEW.receipt ->> 'scope', NEW.receipt ->> 'name',
            NEW.receipt ->> 'context', NEW.receipt ->> 'outcome', NEW.receipt ->> 'status',
            NEW.receipt ->> 'body', NEW.receipt ->> 'error',
            strftime('%Y-%m-%d %H:%M:%f', julianday('now') + (NEW.receipt ->> 'keep_ms') / 86400000.0));
END;

