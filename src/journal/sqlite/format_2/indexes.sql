
-- Step: index the records by name and key
CREATE UNIQUE INDEX onceward_by_name ON onceward_records (name, scope, origin);
-- Keys are random. In runs of 1,024 records, a commit writes a few pages of this, not one for each.
CREATE INDEX onceward_by_key ON onceward_records (id >> 10, key) WHERE key <> name;

-- Step: index them by time, origin and scope
CREATE INDEX onceward_by_stage ON onceward_records (stage, since);
CREATE INDEX onceward_by_origin ON onceward_records (origin, stage, since) WHERE stage <> 'open';
CREATE INDEX onceward_by_scope ON onceward_records (scope, stage, since)
    WHERE stage <> 'open' AND scope <> '';
CREATE INDEX onceward_free_blocks ON onceward_blocks (size) WHERE free;

PRAGMA application_id = 0x6f6e6365; -- "once"
PRAGMA user_version = 2;
