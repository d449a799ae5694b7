-- name: add
INSERT INTO peers (owner, url, home, seen_at) VALUES ($1, $2, $3, $4) ON CONFLICT (owner) DO UPDATE SET seen_at = $4;

-- name: all
SELECT owner, url, home FROM peers;

-- name: drop
DELETE FROM peers WHERE owner = $1;
