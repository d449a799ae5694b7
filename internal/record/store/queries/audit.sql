-- Nothing here changes or deletes an entry.

-- name: append
INSERT INTO audit (seq, entry, hash) VALUES ($1, $2, $3);

-- name: last
SELECT seq, entry, hash FROM audit ORDER BY seq DESC LIMIT 1;

-- name: after
SELECT seq, entry, hash FROM audit WHERE seq > $1 ORDER BY seq LIMIT $2;

-- name: key
SELECT coalesce(max(public), '') FROM audit_key;

-- name: set_key
INSERT INTO audit_key (id, public) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET public = $1;
