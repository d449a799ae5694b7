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
    seq   INTEGER PRIMARY KEY,
    entry TEXT NOT NULL,
    hash  TEXT NOT NULL
);

CREATE TABLE tokens (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    profiles   TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL DEFAULT 0,
    digest     TEXT NOT NULL UNIQUE
);

-- The record is the whole run as JSON, and audit_seq is the entry that holds its
-- digest. The other columns find it. It comes last, so that a list never reads it.
CREATE TABLE runs (
    id              TEXT PRIMARY KEY,
    status          TEXT NOT NULL,
    caller_id       TEXT NOT NULL,
    entrance        TEXT NOT NULL,
    profile         TEXT NOT NULL,
    parent          TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    owner           TEXT NOT NULL,
    cancel_asked    BOOLEAN NOT NULL DEFAULT FALSE,
    audit_seq       BIGINT NOT NULL,
    size            BIGINT NOT NULL,
    summary         TEXT NOT NULL,
    record          TEXT NOT NULL
);
CREATE INDEX runs_by_status ON runs (status, id, size); -- with the size, so that retention reads no row
CREATE INDEX runs_by_caller ON runs (caller_id, id);
CREATE INDEX runs_by_entrance ON runs (entrance, id);
CREATE INDEX runs_by_profile ON runs (profile, id);
CREATE INDEX runs_by_parent ON runs (parent, id) WHERE parent <> '';
CREATE UNIQUE INDEX runs_by_key ON runs (caller_id, idempotency_key) WHERE idempotency_key <> '';

CREATE TABLE probes (
    policy TEXT NOT NULL,
    id     TEXT NOT NULL,
    ok     BOOLEAN NOT NULL,
    time   BIGINT NOT NULL,
    report TEXT NOT NULL,
    PRIMARY KEY (policy, id)
);
