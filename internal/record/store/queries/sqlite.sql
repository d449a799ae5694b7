-- For SQLite alone.

-- name: set_up
-- Both stay with the file. The first lets retention give space back.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;

-- name: sync_full
PRAGMA synchronous = FULL;

-- name: sync_normal
PRAGMA synchronous = NORMAL;

-- name: shrink
PRAGMA incremental_vacuum(512);

-- name: free_pages
PRAGMA freelist_count;

-- name: checkpoint
PRAGMA wal_checkpoint(PASSIVE);

-- name: empty_log
PRAGMA wal_checkpoint(TRUNCATE);

-- name: overwrite_deleted
PRAGMA secure_delete = ON;

-- name: leave_deleted
PRAGMA secure_delete = FAST;

-- name: tables
-- Ours, in the order of their making, so that a row comes after those it refers to.
SELECT name FROM sqlite_schema
WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'river_*' AND name <> 'migrations' ORDER BY rowid;
