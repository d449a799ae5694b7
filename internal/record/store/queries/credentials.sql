-- name: save
INSERT INTO credentials (name, hosts, updated_at, key_id, sealed) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT (name) DO UPDATE
SET hosts = excluded.hosts, updated_at = excluded.updated_at, key_id = excluded.key_id, sealed = excluded.sealed;

-- name: get
SELECT name, hosts, updated_at, key_id, sealed FROM credentials WHERE name = $1;

-- name: all
SELECT name, hosts, updated_at, key_id, sealed FROM credentials ORDER BY name;

-- name: drop
DELETE FROM credentials WHERE name = $1;
