-- name: columns
id, name, role, profiles, created_at, revoked_at, expires_at, digest

-- name: add
INSERT INTO tokens (id, name, role, profiles, created_at, expires_at, digest) VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: revoke
UPDATE tokens SET revoked_at = $2 WHERE id = $1;

-- name: by_digest
SELECT {columns} FROM tokens
WHERE digest = $1 AND revoked_at = 0 AND (expires_at = 0 OR expires_at > $2);

-- name: by_name
SELECT {columns} FROM tokens
WHERE (name = $1 OR id = $1) AND revoked_at = 0 AND (expires_at = 0 OR expires_at > $2);

-- name: by_id
SELECT {columns} FROM tokens WHERE id = $1;

-- name: all
SELECT {columns} FROM tokens ORDER BY id;

-- name: ids
SELECT id FROM tokens WHERE id > $1 ORDER BY id LIMIT $2;
