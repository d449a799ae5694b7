-- name: rescue
-- River has no call for this: its retry leaves a running job alone.
UPDATE river_job SET state = 'available', max_attempts = max_attempts + 1
WHERE id = $1 AND attempt = $2 AND state = 'running';
