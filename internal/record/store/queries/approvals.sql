-- name: add
INSERT INTO approvals (id, status, owner_id, asker_id, expires_at, head, action, bound, context)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: update
UPDATE approvals SET status = $2, head = $3, edit = $4 WHERE id = $1;

-- name: get
SELECT head, action, bound, context, edit FROM approvals WHERE id = $1;

-- name: head
SELECT head FROM approvals WHERE id = $1;

-- name: by_status
SELECT head FROM approvals WHERE status = $1 AND id < $2 AND ($3 = '' OR asker_id = $3) ORDER BY id DESC LIMIT $4;

-- name: all
SELECT head FROM approvals WHERE id < $1 AND ($2 = '' OR asker_id = $2) ORDER BY id DESC LIMIT $3;

-- name: by_owner
SELECT head FROM approvals WHERE owner_id = $1 ORDER BY id;

-- name: overdue
SELECT head FROM approvals WHERE status = 'pending' AND expires_at <= $1 ORDER BY expires_at;

-- name: drop
DELETE FROM approvals WHERE owner_id = $1;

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
DELETE FROM approval_links WHERE approval_id IN (SELECT id FROM approvals WHERE owner_id = $1);

-- name: queue_leader
-- The processes that work jobs elect one of themselves, and go by their Owner.
SELECT leader_id FROM river_leader;
