-- A kept sandbox lives in the process that owner names. Its row tells every
-- other process where that is and, afterwards, why it ended.
CREATE TABLE sandboxes (
    id         TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    record     TEXT NOT NULL
);
CREATE INDEX sandboxes_open ON sandboxes (id) WHERE ended_at = 0;
