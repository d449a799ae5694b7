-- name: add
INSERT INTO accounts (caller_id, waiting, bytes) VALUES ($1, $2, $3)
ON CONFLICT (caller_id) DO UPDATE SET waiting = accounts.waiting + $2, bytes = accounts.bytes + $3;

-- name: replace_run
-- It adds what a run now counts for, less what its row, if it has one yet, was counted for.
INSERT INTO accounts (caller_id, waiting, bytes)
SELECT $1, $2 - count(*) FILTER (WHERE status IN ('queued', 'pending')), CAST($3 AS BIGINT) - coalesce(sum(size), 0) FROM runs WHERE id = $4
ON CONFLICT (caller_id) DO UPDATE SET waiting = accounts.waiting + excluded.waiting, bytes = accounts.bytes + excluded.bytes;

-- name: get
SELECT waiting, bytes FROM accounts WHERE caller_id = $1;

-- name: total
SELECT CAST(coalesce(sum(waiting), 0) AS BIGINT), CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM accounts;

-- name: waiting
SELECT caller_id FROM accounts WHERE waiting > 0;
