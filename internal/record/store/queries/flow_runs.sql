-- name: add
INSERT INTO flow_runs (id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, repeat_key)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12);

-- name: update
UPDATE flow_runs SET status = $2, owner = $3, woken = $4, answered = $5, wake_at = $6, ended_at = $7, checkpoints = $8 WHERE id = $1;

-- name: get
SELECT id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, woken, answered, wake_at, ended_at, checkpoints
FROM flow_runs WHERE id = $1;

-- name: repeated
SELECT id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, woken, answered, wake_at, ended_at, checkpoints
FROM flow_runs WHERE repeat_key = $1 AND repeat_key <> '';

-- name: page
SELECT id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, woken, answered, wake_at, ended_at, checkpoints
FROM flow_runs
WHERE id < $1 AND (flow = $2 OR $2 = '') AND (status = $3 OR $3 = '') AND (caller_id = $4 OR $4 = '')
ORDER BY id DESC LIMIT $5;

-- name: open
SELECT id, flow, version, caller_id, caller, parent, source, start, created_at, status, owner, woken, answered, wake_at, ended_at, checkpoints
FROM flow_runs WHERE ended_at = 0 AND (flow = $1 OR $1 = '') AND (parent = $2 OR $2 = '') AND (status = $3 OR $3 = '');

-- name: ended_before
SELECT id FROM flow_runs WHERE ended_at > 0 AND ended_at < $1 LIMIT 100;

-- name: delete
DELETE FROM flow_runs WHERE id = $1;

-- name: add_checkpoint
INSERT INTO flow_checkpoints (run_id, n, events) VALUES ($1, $2, $3);

-- name: checkpoints
SELECT events FROM flow_checkpoints WHERE run_id = $1 AND n < $2 ORDER BY n;
