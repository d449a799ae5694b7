-- name: add
INSERT INTO sessions (digest, token_id, expires_at) VALUES ($1, $2, $3);

-- name: token
SELECT t.id, t.name, t.role, t.profiles, t.created_at, t.revoked_at, t.expires_at, t.digest
FROM sessions s JOIN tokens t ON t.id = s.token_id
WHERE s.digest = $1 AND s.expires_at > $2 AND t.revoked_at = 0 AND (t.expires_at = 0 OR t.expires_at > $2);

-- name: drop
DELETE FROM sessions WHERE digest = $1;

-- name: prune
DELETE FROM sessions WHERE expires_at < $1;

-- name: add_link
INSERT INTO sign_in_links (digest, token_id, expires_at) VALUES ($1, $2, $3);

-- name: link
SELECT token_id, expires_at, used_at FROM sign_in_links WHERE digest = $1;

-- name: use_link
UPDATE sign_in_links SET used_at = $3 WHERE used_at = 0 AND (digest = $1 OR (token_id = '' AND token_id = $2));

-- name: prune_links
DELETE FROM sign_in_links WHERE expires_at < $1;
