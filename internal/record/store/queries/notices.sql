-- name: save
INSERT INTO notices (id, attempts, due_at, content) VALUES ($1, $2, $3, $4)
ON CONFLICT (id) DO UPDATE SET attempts = excluded.attempts, due_at = excluded.due_at;

-- name: get
SELECT id, attempts, due_at, content FROM notices WHERE id = $1;

-- name: due
SELECT id FROM notices WHERE due_at <= $1 ORDER BY due_at LIMIT $2;

-- name: drop
DELETE FROM notices WHERE id = $1;
