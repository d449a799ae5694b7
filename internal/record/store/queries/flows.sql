-- name: columns
name, version, alias, profile, source, created_at, created_by

-- name: add
INSERT INTO flows (name, version, alias, profile, source, created_at, created_by) VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: find
SELECT {columns} FROM flows
WHERE (name = $1 OR (alias = $1 AND alias <> '')) AND (version = $2 OR $2 = 0)
ORDER BY name = $1 DESC, version DESC LIMIT 1;

-- name: latest
SELECT {columns} FROM flows f
WHERE version = (SELECT MAX(version) FROM flows WHERE name = f.name) ORDER BY name;

-- name: versions
SELECT {columns} FROM flows WHERE name = $1 ORDER BY version DESC LIMIT $2;

-- name: remove
DELETE FROM flows WHERE name = $1;

-- name: schedule
INSERT INTO flow_schedules (flow, node, due) VALUES ($1, $2, $3)
ON CONFLICT (flow, node) DO UPDATE SET due = excluded.due;

-- name: unschedule
DELETE FROM flow_schedules WHERE flow = $1;

-- name: schedules
SELECT flow, node, due FROM flow_schedules WHERE flow = $1 OR $1 = '' ORDER BY due;

-- name: add_lapse
INSERT INTO flow_lapses (id, flow, reason, first_at, last_at, ticks) VALUES ($1, $2, $3, $4, $5, $6);

-- name: trim_lapses
DELETE FROM flow_lapses WHERE flow = $1 AND id NOT IN (SELECT id FROM flow_lapses WHERE flow = $1 ORDER BY id DESC LIMIT $2);

-- name: lapses
SELECT reason, first_at, last_at, ticks FROM flow_lapses WHERE flow = $1 ORDER BY id DESC;

-- name: set_global
INSERT INTO flow_globals (name, value) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value;

-- name: globals
SELECT name, value FROM flow_globals ORDER BY name;
