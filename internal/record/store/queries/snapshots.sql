-- name: add
INSERT INTO snapshots (id, caller_id, bytes, files, record) VALUES ($1, $2, $3, $4, $5);

-- name: get
SELECT record FROM snapshots WHERE id = $1;

-- name: list
SELECT record FROM snapshots WHERE caller_id = $1 OR $1 = '' ORDER BY id DESC;

-- name: drop
DELETE FROM snapshots WHERE id = $1;

-- name: stray_holders
SELECT DISTINCT holder FROM blob_holders WHERE holder > 'snap_' AND holder < $1 AND holder NOT IN (SELECT id FROM snapshots);
