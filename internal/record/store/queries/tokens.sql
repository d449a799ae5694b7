-- name: add
INSERT INTO tokens (id, name, role, profiles, created_at, digest) VALUES ($1, $2, $3, $4, $5, $6);

-- name: revoke
UPDATE tokens SET revoked_at = $2 WHERE id = $1;

-- name: by_digest
SELECT id, name, role, profiles, created_at, revoked_at FROM tokens WHERE digest = $1 AND revoked_at = 0;

-- name: by_name
SELECT id, name, role, profiles, created_at, revoked_at FROM tokens WHERE (name = $1 OR id = $1) AND revoked_at = 0;

-- name: all
SELECT id, name, role, profiles, created_at, revoked_at FROM tokens ORDER BY id;
