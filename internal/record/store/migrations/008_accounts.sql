-- What each caller has in the store, changed in the same transactions as the rows that
-- it counts, so that checking a bound never has to add those up. waiting counts queued
-- and pending runs and open workflow runs; bytes is the size of runs, workflow runs and approvals.
CREATE TABLE accounts (
    caller_id TEXT PRIMARY KEY,
    waiting   BIGINT NOT NULL,
    bytes     BIGINT NOT NULL
) WITHOUT ROWID;

-- size is that of what a workflow run was given and of its checkpoints, and weight about
-- what they take in memory. log is a running digest of the checkpoints, and empty in older runs.
ALTER TABLE flow_runs ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
ALTER TABLE flow_runs ADD COLUMN weight BIGINT NOT NULL DEFAULT 0;
ALTER TABLE flow_runs ADD COLUMN log TEXT NOT NULL DEFAULT '';
UPDATE flow_runs SET size = coalesce((SELECT blobs.size FROM blobs WHERE digest = start), 0)
    + coalesce((SELECT sum(length(events)) FROM flow_checkpoints WHERE run_id = id), 0);
UPDATE flow_runs SET weight = 4 * size;

INSERT INTO accounts (caller_id, waiting, bytes)
SELECT caller_id, sum(waiting), sum(bytes) FROM (
    SELECT caller_id, CASE WHEN status IN ('queued', 'pending') THEN 1 ELSE 0 END AS waiting, size AS bytes FROM runs
    UNION ALL SELECT caller_id, CASE WHEN ended_at = 0 THEN 1 ELSE 0 END, size FROM flow_runs
    UNION ALL SELECT asker_id, 0, length(action) + coalesce(length(bound), 0) + coalesce(length(context), 0) FROM approvals
) AS counted GROUP BY caller_id;

CREATE INDEX runs_queued ON runs (caller_id, id) WHERE status = 'queued';
CREATE INDEX flow_runs_running ON flow_runs (owner, caller_id, id) WHERE status = 'running';
CREATE INDEX flow_runs_by_parent ON flow_runs (parent) WHERE parent <> '';
CREATE INDEX flow_runs_by_status ON flow_runs (status, id);
CREATE INDEX flow_runs_by_caller ON flow_runs (caller_id, id);
CREATE INDEX approvals_by_asker ON approvals (asker_id, id);

-- What came of each request that a workflow sent under an approval. One with no row was not sent.
CREATE TABLE approval_requests (
    approval_id TEXT NOT NULL REFERENCES approvals (id) ON DELETE CASCADE,
    n           BIGINT NOT NULL,
    outcome     TEXT NOT NULL,
    PRIMARY KEY (approval_id, n)
) WITHOUT ROWID;

ALTER TABLE tokens ADD COLUMN expires_at BIGINT NOT NULL DEFAULT 0;

-- A server writes this every few seconds, and so learns whether the store takes writes.
ALTER TABLE peers ADD COLUMN seen_at BIGINT NOT NULL DEFAULT 0;
