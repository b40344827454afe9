-- Takes an onceward outbox in SQLite from format 1 to 2. Run it in one transaction.

-- Step: create the new tables
DROP TRIGGER IF EXISTS onceward_outbox_queue;
DROP TRIGGER IF EXISTS onceward_outbox_remove;
DROP TABLE onceward_outbox_format;

