-- When each request is due, and who has it. A lease changes no indexed column,
-- and the room that is left in each page lets it touch no index.
CREATE TABLE onceward_outbox_jobs (
    id           bigint PRIMARY KEY,
    queued       timestamptz NOT NULL,
    first_due    timestamptz NOT NULL,           -- when its delay ends
    valid_from   timestamptz NOT NULL,           -- that, or when it reached the head of its key
    due          timestamptz NOT NULL,
    deadline     timestamptz,                    -- when no circuit breaker may hold it any longer
    lease        bigint NOT NULL DEFAULT 0,      -- the token of the worker that has it
    leased_until timestamptz NOT NULL DEFAULT '-infinity',
    size         integer NOT NULL,               -- of its request
    attempts     integer NOT NULL DEFAULT 0 CHECK (attempts >= 0),
    step         integer NOT NULL DEFAULT 0 CHECK (step >= 0), -- its place in the schedule
    told         boolean NOT NULL DEFAULT false, -- the handler has heard "unknown"
    expedited    boolean NOT NULL DEFAULT false, -- made due since it was leased
    unaccounted  boolean NOT NULL DEFAULT false, -- it may have been sent, and have no record
    holds_key    boolean NOT NULL DEFAULT false,
    origin       text COLLATE "C" NOT NULL,      -- these four and reason are percent-encoded
    scope        text COLLATE "C" NOT NULL,
    name         text COLLATE "C" NOT NULL,
    order_key    text COLLATE "C",
    route        text COLLATE "C" NOT NULL DEFAULT '', -- its path without ids, once that is known
    audience     text COLLATE "C" NOT NULL DEFAULT '', -- which workers may take it
    stage        text COLLATE "C" NOT NULL
        CHECK (stage IN ('scheduled', 'behind', 'first', 'retry', 'urgent')),
    state        text NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'waiting', 'stuck', 'unheard', 'unreadable')),
    obstacle     text CHECK (obstacle IS NULL OR state = 'stuck'),
    reason       text NOT NULL DEFAULT '',
    -- Rows that are ready, and alike to a worker, share a lane.
    lane         text COLLATE "C" GENERATED ALWAYS AS (
        CASE WHEN stage IN ('first', 'retry', 'urgent') THEN
            scope || chr(9) || stage || chr(9)
            || CASE WHEN size <= 32768 THEN 's' WHEN size <= 524288 THEN 'm' ELSE 'l' END
            || chr(9) || route || chr(9) || audience END) STORED,
    -- When its stage changes next.
    wake         timestamptz GENERATED ALWAYS AS (
        CASE WHEN stage = 'scheduled' THEN due WHEN stage IN ('first', 'retry') THEN deadline END) STORED,
    CHECK (order_key IS NOT NULL OR NOT holds_key AND stage <> 'behind'),
    CHECK (order_key IS NULL OR holds_key OR stage NOT IN ('first', 'retry'))
) WITH (fillfactor = 50, autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000);

CREATE INDEX onceward_outbox_jobs_by_lane ON onceward_outbox_jobs (origin, lane, due)
    WHERE lane IS NOT NULL;
CREATE INDEX onceward_outbox_jobs_by_wake ON onceward_outbox_jobs (origin, wake)
    WHERE wake IS NOT NULL;
CREATE INDEX onceward_outbox_jobs_by_name ON onceward_outbox_jobs (name, id);
CREATE INDEX onceward_outbox_jobs_in_order
    ON onceward_outbox_jobs (order_key, scope, origin, holds_key DESC, id) WHERE order_key IS NOT NULL;
CREATE UNIQUE INDEX onceward_outbox_jobs_one_holder
    ON onceward_outbox_jobs (order_key, scope, origin) WHERE holds_key;
CREATE INDEX onceward_outbox_jobs_needing_attention ON onceward_outbox_jobs (id)
    WHERE state IN ('stuck', 'unheard', 'unreadable');

-- One row for each ending and each "unknown". It is the app's to read, and to delete.
CREATE TABLE onceward_outcomes (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    origin     text NOT NULL,
    scope      text,
    name       text COLLATE "C" NOT NULL,
    context    text,
    outcome    text NOT NULL CHECK (outcome IN ('applied', 'not_applied', 'unknown')),
    status     integer,
    body       text,
    error      text,
    ended_at   timestamptz NOT NULL DEFAULT now(),
    keep_until timestamptz                       -- when context, body and error are cleared
);

CREATE INDEX onceward_outcomes_by_name ON onceward_outcomes (name);
CREATE INDEX onceward_outcomes_to_clear ON onceward_outcomes (keep_until) WHERE keep_until IS NOT NULL;
ALTER TABLE onceward_outcomes
    ALTER context SET STATISTICS 0, ALTER body SET STATISTICS 0, ALTER error SET STATISTICS 0;

-- What was last heard of each name and context. It stays for good.
CREATE TABLE onceward_outbox_marks (
    mark       uuid PRIMARY KEY,
    generation bigint NOT NULL,                  -- of the journal's record
    job        bigint NOT NULL,
    newest_job bigint NOT NULL,                  -- of all that were queued by then
    ended      boolean NOT NULL
);

-- The id of the journal that knows what was sent to each origin.
CREATE TABLE onceward_outbox_origins (origin text COLLATE "C" PRIMARY KEY, journal text NOT NULL);

CREATE TABLE onceward_outbox_workers (
    id       bigint PRIMARY KEY,
    seen     timestamptz NOT NULL,
    stopped  boolean NOT NULL,
    takes    text NOT NULL,                      -- both are JSON
    breakers text NOT NULL
);

-- It has a row if the outbox is encrypted. With no key, two who add one never wait for each other.
CREATE TABLE onceward_outbox_sealed (since timestamptz NOT NULL DEFAULT now());

CREATE FUNCTION onceward_outbox_insert(encoded text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    job record;
    job_id bigint;
    due_at timestamptz;
BEGIN
    SELECT * INTO job FROM json_to_record(encoded::json) AS fields (
        origin text, scope text, name text, order_key text, route text, audience text,
        delay_ms bigint, valid_ms bigint, sealed_with text, has_keys boolean);
    IF EXISTS (SELECT FROM onceward_outbox_sealed) THEN
        IF job.sealed_with IS NULL AND job.has_keys IS NOT TRUE THEN
            RAISE 'onceward: the outbox is sealed, and this row was made without its keys'
                USING ERRCODE = 'check_violation';
        END IF;
    ELSIF job.sealed_with IS NOT NULL THEN
        INSERT INTO onceward_outbox_sealed DEFAULT VALUES;
    END IF;

    due_at := statement_timestamp() + job.delay_ms * interval '1 millisecond';
    INSERT INTO onceward_outbox_requests (request) VALUES (encoded) RETURNING id INTO job_id;
    INSERT INTO onceward_outbox_jobs (id, queued, first_due, valid_from, due, deadline, size,
                                      origin, scope, name, order_key, route, audience, stage)
    VALUES (job_id, statement_timestamp(), due_at, due_at, due_at,
            due_at + coalesce(job.valid_ms, 259200000) * interval '1 millisecond',
            octet_length(encoded), job.origin, job.scope, job.name, job.order_key,
            coalesce(job.route, ''), coalesce(job.audience, 'key:' || job.sealed_with, ''),
            CASE WHEN job.delay_ms > 0 OR job.order_key IS NOT NULL THEN 'scheduled' ELSE 'first' END);
    RETURN job_id;
END $$;

-- Records those of the receipts that are news, and says how many. Two that race meet at their mark.
CREATE FUNCTION onceward_outbox_record(receipts json) RETURNS bigint LANGUAGE plpgsql
SET row_security = on AS $$
DECLARE
    recorded bigint;
BEGIN
    WITH receipt AS (
        SELECT DISTINCT ON (mark) * FROM json_to_recordset(receipts) AS fields (
            mark uuid, generation bigint, job bigint, newest_job bigint, origin text, scope text,
            name text, context text, outcome text, status integer, body text, error text,
            keep_ms bigint)
        ORDER BY mark, outcome
    ), news AS (
        INSERT INTO onceward_outbox_marks AS heard (mark, generation, job, newest_job, ended)
        SELECT mark, generation, job, newest_job, outcome <> 'unknown' FROM receipt
        ON CONFLICT (mark) DO UPDATE
        SET (generation, job, newest_job, ended) = (excluded.generation, excluded.job,
            greatest(heard.newest_job, excluded.newest_job), excluded.ended)
        WHERE excluded.ended AND NOT heard.ended
            OR excluded.generation <> heard.generation AND excluded.job > heard.newest_job
        RETURNING mark
    )
    INSERT INTO onceward_outcomes (origin, scope, name, context, outcome, status, body, error, keep_until)
    SELECT origin, scope, name, context, outcome, status, body, error,
           now() + keep_ms * interval '1 millisecond'
    FROM receipt WHERE mark IN (SELECT mark FROM news) ORDER BY job;
    GET DIAGNOSTICS recorded = ROW_COUNT;
    RETURN recorded;
END $$;

CREATE FUNCTION onceward_acknowledge(receipt text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF onceward_outbox_record(('[' || receipt || ']')::json) = 0 THEN
        RAISE 'onceward: this outcome has been heard already' USING ERRCODE = 'unique_violation';
    END IF;
    RETURN true;
END $$;

