-- name: save
INSERT INTO disks (sandbox, caller_id, bytes, files, record) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (sandbox) DO UPDATE SET bytes = $3, files = $4, record = $5;

-- name: drop
DELETE FROM disks WHERE sandbox = $1;

-- name: usage
SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT), CAST(coalesce(sum(files), 0) AS BIGINT), count(*) FILTER (WHERE is_disk = 1), count(*) FILTER (WHERE is_disk = 0)
FROM (SELECT bytes, files, 1 AS is_disk FROM disks JOIN sandboxes ON sandbox = id WHERE caller_id = $1 AND ended_at = 0
      UNION ALL SELECT bytes, files, 0 FROM snapshots WHERE caller_id = $1) AS stored;

-- name: ask_pack
INSERT INTO pack_requests (id, sandbox, home) VALUES ($1, $2, $3);

-- name: pack_request
SELECT id, sandbox, digest, failure FROM pack_requests WHERE id = $1;

-- name: unanswered_packs
SELECT id, sandbox, digest, failure FROM pack_requests WHERE home = $1 AND digest = '' AND failure = '' ORDER BY id;

-- name: answer_pack
UPDATE pack_requests SET digest = $2, failure = $3 WHERE id = $1;

-- name: drop_pack
DELETE FROM pack_requests WHERE id = $1;

-- name: old_packs
SELECT id FROM pack_requests WHERE id < $1 UNION SELECT holder FROM blob_holders WHERE holder > 'pack_' AND holder < $1;
