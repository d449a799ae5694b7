-- Times are Unix microseconds, and 0 is "never".

CREATE TABLE blobs (
    digest TEXT PRIMARY KEY,
    size   BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE blob_chunks (
    digest  TEXT NOT NULL,
    n       BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (digest, n)
);

CREATE TABLE blob_holders (
    holder TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (holder, digest)
) WITHOUT ROWID;
CREATE INDEX blob_holders_by_digest ON blob_holders (digest);

CREATE TABLE audit (
    seq   BIGINT PRIMARY KEY,
    entry TEXT NOT NULL,
    hash  TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    profiles   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL DEFAULT 0,
    digest     TEXT NOT NULL UNIQUE
);
