-- name: add
INSERT INTO peers (owner, url) VALUES ($1, $2) ON CONFLICT (owner) DO NOTHING;

-- name: all
SELECT owner, url FROM peers;

-- name: drop
DELETE FROM peers WHERE owner = $1;
