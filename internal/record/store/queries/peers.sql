-- name: add
INSERT INTO peers (owner, url, home) VALUES ($1, $2, $3) ON CONFLICT (owner) DO NOTHING;

-- name: all
SELECT owner, url, home FROM peers;

-- name: drop
DELETE FROM peers WHERE owner = $1;
