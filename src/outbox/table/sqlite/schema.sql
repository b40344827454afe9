-- An onceward outbox, format 2, for SQLite 3.38 or later.
--
-- Outbox::sqlite creates it. Or run this file once in the app's database, as a migration.

-- The text that the app inserted. No lease or retry rewrites it.
CREATE TABLE onceward_outbox_requests (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    request TEXT NOT NULL
);

