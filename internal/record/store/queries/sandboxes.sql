-- name: save
INSERT INTO sandboxes (id, owner, expires_at, ended_at, record) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (id) DO UPDATE SET owner = $2, expires_at = $3, ended_at = $4, record = $5 WHERE sandboxes.ended_at = 0;

-- name: get
SELECT owner, sandboxes.record, disks.record FROM sandboxes LEFT JOIN disks ON sandbox = id WHERE id = $1;

-- name: open
SELECT owner, sandboxes.record, disks.record FROM sandboxes LEFT JOIN disks ON sandbox = id WHERE ended_at = 0 ORDER BY id;

-- name: disks_due
SELECT owner, sandboxes.record, disks.record FROM disks JOIN sandboxes ON sandbox = id WHERE ended_at <> 0 OR expires_at < $1;

-- name: prune
DELETE FROM sandboxes WHERE expires_at < $1 AND id NOT IN (SELECT sandbox FROM disks);
