-- name: save
INSERT INTO sandboxes (id, owner, expires_at, ended_at, record) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (id) DO UPDATE SET ended_at = $4, record = $5 WHERE sandboxes.ended_at = 0;

-- name: get
SELECT owner, record FROM sandboxes WHERE id = $1;

-- name: open
SELECT owner, record FROM sandboxes WHERE ended_at = 0 ORDER BY id;

-- name: prune
DELETE FROM sandboxes WHERE expires_at < $1;
