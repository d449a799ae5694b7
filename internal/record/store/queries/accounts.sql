-- name: add
INSERT INTO accounts (caller_id, waiting, bytes) VALUES ($1, $2, $3)
ON CONFLICT (caller_id) DO UPDATE SET waiting = accounts.waiting + $2, bytes = accounts.bytes + $3;

-- name: get
SELECT waiting, bytes FROM accounts WHERE caller_id = $1;

-- name: total
SELECT CAST(coalesce(sum(waiting), 0) AS BIGINT), CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM accounts;

-- name: waiting
SELECT caller_id FROM accounts WHERE waiting > 0;
