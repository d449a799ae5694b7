-- name: columns
id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, woken, answered, wake_at, ended_at, checkpoints, size, weight, log

-- name: add
INSERT INTO flow_runs (id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, repeat_key, size, weight, log)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15);

-- name: update
UPDATE flow_runs SET status = $2, owner = $3, woken = $4, answered = $5, wake_at = $6, ended_at = $7, checkpoints = $8,
size = $9, weight = $10, log = $11 WHERE id = $1;

-- name: get
SELECT {columns} FROM flow_runs WHERE id = $1;

-- name: repeated
SELECT {columns} FROM flow_runs WHERE repeat_key = $1 AND repeat_key <> '';

-- name: page
SELECT {columns} FROM flow_runs WHERE id < $1

-- name: open_children
-- The sum keeps SQLite from choosing the index that leads through every open run.
SELECT {columns} FROM flow_runs WHERE parent = $1 AND parent <> '' AND ended_at + 0 = 0;

-- name: open
SELECT {columns} FROM flow_runs WHERE ended_at = 0 AND (flow = $1 OR $1 = '') AND (caller_id = $2 OR $2 = '');

-- name: owned
SELECT {columns} FROM flow_runs WHERE status = 'running' AND owner > '';

-- name: queued
SELECT id FROM flow_runs WHERE status = 'running' AND owner = '' AND caller_id = $1 AND id > $2 ORDER BY id LIMIT $3;

-- name: ids
SELECT id FROM flow_runs WHERE id > $1 ORDER BY id LIMIT $2;

-- name: oldest_ended
-- An open parent that missed its child would start it again.
SELECT id, caller_id, size FROM flow_runs child WHERE ended_at > 0 AND ended_at < $2
AND NOT EXISTS (SELECT 1 FROM flow_runs WHERE id = child.parent AND ended_at = 0) ORDER BY ended_at LIMIT $1;

-- name: delete
DELETE FROM flow_runs WHERE id = $1;

-- name: add_checkpoint
INSERT INTO flow_checkpoints (run_id, n, events) VALUES ($1, $2, $3);

-- name: checkpoints
SELECT events FROM flow_checkpoints WHERE run_id = $1 AND n < $2 ORDER BY n;

-- name: checkpoint
SELECT events FROM flow_checkpoints WHERE run_id = $1 AND n = $2;
