-- name: charged_size
length(action) + coalesce(length(bound), 0) + coalesce(length(context), 0)

-- name: read_size
length(action) + coalesce(length(bound), 0) + coalesce(length(edit), 0)

-- name: add
INSERT INTO approvals (id, status, owner_id, asker_id, expires_at, head, action, bound, context)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: update
UPDATE approvals SET status = $2, head = $3, edit = $4 WHERE id = $1;

-- name: get
SELECT head, action, bound, context, edit FROM approvals WHERE id = $1;

-- name: get_small
SELECT head, action, bound, context, edit FROM approvals WHERE id = $1 AND {read_size} <= $2;

-- name: size
SELECT {read_size} FROM approvals WHERE id = $1;

-- name: head
SELECT head FROM approvals WHERE id = $1;

-- name: list
SELECT head FROM approvals WHERE id < $1

-- name: ids_by_owner
SELECT id FROM approvals WHERE owner_id = $1;

-- name: charged
SELECT asker_id, {charged_size} FROM approvals WHERE id = $1;

-- name: oldest_unsent
-- Those of kept sandboxes that nobody said yes to. A sandbox can make any number, and may last for weeks.
SELECT id, asker_id, {charged_size} FROM approvals
WHERE status IN ('refused', 'expired', 'withdrawn') AND owner_id > 'sbx_' AND owner_id < 'sbx_g' ORDER BY id LIMIT $1;

-- name: ids
SELECT id FROM approvals WHERE id > $1 ORDER BY id LIMIT $2;

-- name: row
SELECT status, owner_id, asker_id, expires_at, head, action, bound, context, edit FROM approvals WHERE id = $1;

-- name: save_request
INSERT INTO approval_requests (approval_id, n, outcome) VALUES ($1, $2, $3) ON CONFLICT (approval_id, n) DO UPDATE SET outcome = $3;

-- name: requests
SELECT n, outcome FROM approval_requests WHERE approval_id = $1 ORDER BY n DESC LIMIT $2;

-- name: count_pending
SELECT count(*) FROM approvals WHERE status = 'pending';

-- name: by_owner
SELECT head FROM approvals WHERE owner_id = $1 ORDER BY id;

-- name: overdue
SELECT head FROM approvals WHERE status = 'pending' AND expires_at <= $1 ORDER BY expires_at;

-- name: drop
DELETE FROM approvals WHERE id = $1;

-- name: closed_changes
SELECT DISTINCT owner_id FROM approvals WHERE owner_id > 'chg_' AND owner_id < $1
AND owner_id NOT IN (SELECT owner_id FROM approvals WHERE status = 'pending');

-- name: of_pruned_sandboxes
SELECT DISTINCT owner_id FROM approvals WHERE owner_id > 'sbx_' AND owner_id < 'sbx_g' AND owner_id NOT IN (SELECT id FROM sandboxes);

-- name: add_link
INSERT INTO approval_links (digest, approval_id, recipient) VALUES ($1, $2, $3);

-- name: link
SELECT recipient FROM approval_links WHERE digest = $1 AND approval_id = $2;

-- name: drop_links
DELETE FROM approval_links WHERE approval_id = $1;

-- name: queue_leader
-- The processes that work jobs elect one of themselves, and go by their Owner.
SELECT leader_id FROM river_leader;
