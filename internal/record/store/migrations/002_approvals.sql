-- The head is an approval's small fields as JSON, and all that a list reads. The
-- four contents are bytes, because a digest covers them exactly.
CREATE TABLE approvals (
    id         TEXT PRIMARY KEY,
    status     TEXT NOT NULL,
    owner_id   TEXT NOT NULL,
    asker_id   TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    head       TEXT NOT NULL,
    edit       BLOB,
    action     BLOB NOT NULL,
    bound      BLOB,
    context    BLOB
);
CREATE INDEX approvals_by_status ON approvals (status, id);
CREATE INDEX approvals_by_expiry ON approvals (status, expires_at);
CREATE INDEX approvals_by_owner ON approvals (owner_id, id);

-- A reviewer's link is kept only as the digest of its key.
CREATE TABLE approval_links (
    digest      TEXT PRIMARY KEY,
    approval_id TEXT NOT NULL,
    recipient   TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX approval_links_by_approval ON approval_links (approval_id);

-- Notifications that the webhook has yet to accept.
CREATE TABLE notices (
    id       TEXT PRIMARY KEY,
    attempts BIGINT NOT NULL,
    due_at   BIGINT NOT NULL,
    content  TEXT NOT NULL
);

CREATE TABLE credentials (
    name       TEXT PRIMARY KEY,
    hosts      TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    key_id     TEXT NOT NULL,
    sealed     BLOB NOT NULL
);
