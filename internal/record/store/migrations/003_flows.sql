-- Each version of each saved workflow. source is the digest of a blob.
CREATE TABLE flows (
    name       TEXT NOT NULL,
    version    BIGINT NOT NULL,
    alias      TEXT NOT NULL,
    profile    TEXT NOT NULL,
    source     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    PRIMARY KEY (name, version)
) WITHOUT ROWID;

-- The next tick of each cron node of a workflow's latest version.
CREATE TABLE flow_schedules (
    flow TEXT NOT NULL,
    node BIGINT NOT NULL,
    due  BIGINT NOT NULL,
    PRIMARY KEY (flow, node)
) WITHOUT ROWID;

-- Ticks that started no run.
CREATE TABLE flow_lapses (
    id       TEXT PRIMARY KEY,
    flow     TEXT NOT NULL,
    reason   TEXT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at  BIGINT NOT NULL,
    ticks    BIGINT NOT NULL
) WITHOUT ROWID;
CREATE INDEX flow_lapses_by_flow ON flow_lapses (flow, id);

-- Only what a checkpoint reads or changes is here; source and start are
-- digests of blobs. owner is the process that drives the run, if one does.
CREATE TABLE flow_runs (
    id          TEXT PRIMARY KEY,
    flow        TEXT NOT NULL,
    version     BIGINT NOT NULL,
    caller_id   TEXT NOT NULL,
    caller      TEXT NOT NULL,
    parent      TEXT NOT NULL,
    source      TEXT NOT NULL,
    start       TEXT NOT NULL,
    repeat_key  TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    status      TEXT NOT NULL,
    owner       TEXT NOT NULL DEFAULT '',
    woken       BOOLEAN NOT NULL DEFAULT FALSE,
    answered    BOOLEAN NOT NULL DEFAULT FALSE,
    wake_at     BIGINT NOT NULL DEFAULT 0,
    ended_at    BIGINT NOT NULL DEFAULT 0,
    checkpoints BIGINT NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX flow_runs_by_end ON flow_runs (ended_at);
CREATE UNIQUE INDEX flow_runs_by_repeat_key ON flow_runs (repeat_key) WHERE repeat_key <> '';
CREATE INDEX flow_runs_by_flow ON flow_runs (flow, id);

CREATE TABLE flow_checkpoints (
    run_id TEXT NOT NULL REFERENCES flow_runs (id) ON DELETE CASCADE,
    n      BIGINT NOT NULL,
    events BLOB NOT NULL,
    PRIMARY KEY (run_id, n)
);

CREATE TABLE flow_globals (
    name  BLOB PRIMARY KEY,
    value BLOB NOT NULL
);
