-- name: hold
INSERT INTO blob_holders (holder, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING;

-- name: exists
SELECT EXISTS (SELECT 1 FROM blobs WHERE digest = $1);

-- name: add_chunk
INSERT INTO blob_chunks (digest, n, content) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING;

-- name: add
INSERT INTO blobs (digest, size) VALUES ($1, $2) ON CONFLICT DO NOTHING;

-- name: size
SELECT size FROM blobs WHERE digest = $1;

-- name: chunk
SELECT content FROM blob_chunks WHERE digest = $1 AND n = $2;

-- name: drop_chunks
DELETE FROM blob_chunks WHERE digest IN (
    SELECT digest FROM blob_holders mine WHERE holder = $1
    AND NOT EXISTS (SELECT 1 FROM blob_holders WHERE digest = mine.digest AND holder <> $1));

-- name: drop
DELETE FROM blobs WHERE digest IN (
    SELECT digest FROM blob_holders mine WHERE holder = $1
    AND NOT EXISTS (SELECT 1 FROM blob_holders WHERE digest = mine.digest AND holder <> $1));

-- name: release
DELETE FROM blob_holders WHERE holder = $1;
