-- name: save
INSERT INTO runs (id, status, caller_id, entrance, profile, parent, idempotency_key, owner, audit_seq, size, summary, record)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
ON CONFLICT (id) DO UPDATE SET status = $2, idempotency_key = $7, owner = $8, audit_seq = $9, size = $10, summary = $11, record = $12;

-- name: get
SELECT record FROM runs WHERE id = $1;

-- name: get_small
SELECT record FROM runs WHERE id = $1 AND octet_length(record) <= $2;

-- name: size
SELECT octet_length(record) FROM runs WHERE id = $1;

-- name: by_key
SELECT record FROM runs WHERE caller_id = $1 AND idempotency_key = $2 AND idempotency_key <> '';

-- name: state
SELECT id, status, owner, cancel_asked FROM runs WHERE id = $1;

-- name: running
SELECT id, status, owner, cancel_asked FROM runs WHERE status = 'running';

-- name: ask_cancel
UPDATE runs SET cancel_asked = TRUE WHERE id = $1;

-- name: queued
SELECT id FROM runs WHERE status = 'queued' AND caller_id = $1 AND id > $2 ORDER BY id LIMIT $3;

-- name: list
SELECT summary FROM runs WHERE id < $1 AND id >= $3

-- name: oldest_finished
SELECT id, caller_id, size FROM runs WHERE status NOT IN ('queued', 'pending', 'running') ORDER BY id LIMIT $1;

-- name: stray_holders
SELECT DISTINCT holder FROM blob_holders WHERE holder > 'run_' AND holder < $1
AND NOT EXISTS (SELECT 1 FROM runs WHERE id = replace(holder, '/outputs', ''));

-- name: delete
DELETE FROM runs WHERE id = $1;

-- name: sealed
SELECT id, status, caller_id, entrance, profile, parent, summary, record, coalesce(entry, '')
FROM runs LEFT JOIN audit ON seq = audit_seq WHERE id > $1 ORDER BY id LIMIT $2;

-- name: audit_seq
SELECT audit_seq FROM runs WHERE id = $1;

-- name: add_probe
INSERT INTO probes (policy, id, ok, time, report) VALUES ($1, $2, $3, $4, $5);

-- name: latest_probe
SELECT id, ok, time FROM probes WHERE policy = $1 ORDER BY id DESC LIMIT 1;

-- name: probe_report
SELECT report FROM probes WHERE id = $1;

-- name: prune_probes
DELETE FROM probes WHERE time < $1 AND id NOT IN (SELECT max(id) FROM probes GROUP BY policy);
