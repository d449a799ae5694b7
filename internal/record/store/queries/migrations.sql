-- name: create
CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY);

-- name: applied
SELECT version FROM migrations ORDER BY version DESC;

-- name: add
INSERT INTO migrations (version) VALUES ($1);
