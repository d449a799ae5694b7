-- A persistent sandbox has a row here from before its folder is made until after
-- that is removed, so that a crash never leaves files which nothing accounts for.
CREATE TABLE disks (
    sandbox   TEXT PRIMARY KEY,
    caller_id TEXT NOT NULL,
    bytes     BIGINT NOT NULL,
    files     BIGINT NOT NULL,
    record    TEXT NOT NULL
);
CREATE INDEX disks_by_caller ON disks (caller_id);

-- A snapshot's content is a blob, held under its ID.
CREATE TABLE snapshots (
    id        TEXT PRIMARY KEY,
    caller_id TEXT NOT NULL,
    bytes     BIGINT NOT NULL,
    files     BIGINT NOT NULL,
    record    TEXT NOT NULL
);
CREATE INDEX snapshots_by_caller ON snapshots (caller_id, id);

-- A backup asks the server of a home to pack a disk, which answers with a blob's digest or a failure.
CREATE TABLE pack_requests (
    id      TEXT PRIMARY KEY,
    sandbox TEXT NOT NULL,
    home    TEXT NOT NULL,
    digest  TEXT NOT NULL DEFAULT '',
    failure TEXT NOT NULL DEFAULT ''
);

-- The GLOVEBOX_HOME whose disks a server can start.
ALTER TABLE peers ADD COLUMN home TEXT NOT NULL DEFAULT '';
