-- For PostgreSQL alone. Locks with two keys never collide with an owner's, which has one.

-- name: lock_writes
-- The timeout frees the lock when the machine that holds it drops off the network.
SELECT set_config('idle_in_transaction_session_timeout', '30s', true), pg_advisory_xact_lock(1735159650, 1);

-- name: lock_migrations
SELECT pg_advisory_xact_lock(1735159650, 2);

-- name: lock_owner
SELECT set_config('idle_session_timeout', '30s', false), pg_advisory_lock($1);

-- name: owner_alive
-- A restart of the database drops every lock, so owners get time to take theirs again.
-- Nor can the asker, $2, judge while it lacks its own.
SELECT NOT pg_try_advisory_xact_lock_shared($1) OR pg_try_advisory_xact_lock_shared($2)
OR now() < pg_postmaster_start_time() + interval '10 seconds';
