-- Takes an onceward outbox in PostgreSQL from format 1 to 2. Run it in one
-- transaction, as the tables' owner, with their schema on the search_path.

-- Step: create the new tables
LOCK onceward_outbox, onceward_outbox_requests;
SELECT set_config('search_path', relnamespace::regnamespace::text, true),
       set_config('row_security', 'off', true)
FROM pg_class WHERE oid = 'onceward_outbox'::regclass;

