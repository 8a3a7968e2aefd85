-- name: begin
-- Settings are local to the transaction, so that they hold behind a pooler. Every value of
-- synchronous_commit but `off` is durable, and a stronger one is left alone.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL idle_in_transaction_session_timeout = '30s';
SELECT set_config('synchronous_commit', 'on', true)
WHERE current_setting('synchronous_commit') = 'off';

-- name: lock_administration
-- Migrations and administrative changes take turns. The number is "replayst" in ASCII.
SELECT pg_advisory_xact_lock(8243118303765689204);

-- name: describe_database
SELECT current_setting('server_version_num')::integer / 10000 AS major_version,
    EXISTS (
        SELECT FROM pg_tables WHERE schemaname = 'replaystate' AND tablename = 'migrations'
    ) AS has_schema,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = 'replaystate') AS has_namespace;

-- name: create_namespace
CREATE SCHEMA replaystate;

-- name: create_migrations_table
CREATE TABLE replaystate.migrations (
    version integer PRIMARY KEY,
    -- A migration that older code cannot work with raises this in its own row.
    oldest_compatible integer NOT NULL DEFAULT 1,
    applied_at timestamptz NOT NULL DEFAULT now()
);

-- name: read_schema_version
SELECT coalesce(max(version), 0) AS version,
    coalesce(max(oldest_compatible), 0) AS oldest_compatible
FROM replaystate.migrations;

-- name: note_migration
INSERT INTO replaystate.migrations (version) VALUES ($1);

-- name: quote_role
SELECT quote_ident(rolname) FROM pg_roles WHERE rolname = $1;

-- name: list_service_roles
-- The roles that hold the grant below, known by its column right on the audit log. Unlike a stored
-- name, this follows a role that is renamed, and forgets one whose rights were taken away.
SELECT DISTINCT rolname
FROM pg_attribute
CROSS JOIN aclexplode(attacl) AS granted
JOIN pg_roles ON pg_roles.oid = granted.grantee
WHERE attrelid = to_regclass('replaystate.audit_log') AND attname = 'actor'
    AND privilege_type = 'INSERT'
    AND has_table_privilege(pg_roles.oid, to_regclass('replaystate.records'), 'DELETE');

-- name: grant_service_rights
-- All that `serve` needs. It cannot change a record, a tenant, a token, a key or the audit log.
GRANT USAGE ON SCHEMA replaystate TO {role};
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA replaystate TO {role};
GRANT SELECT ON replaystate.migrations, replaystate.root_keys, replaystate.tenants,
    replaystate.tenants_with_usage, replaystate.tokens TO {role};
GRANT SELECT, DELETE ON replaystate.deleted_tenants TO {role};
GRANT SELECT, INSERT, DELETE ON replaystate.records TO {role};
GRANT SELECT, INSERT, UPDATE, DELETE ON replaystate.threads, replaystate.usage,
    replaystate.replicas TO {role};
GRANT INSERT (actor, action, tenant, detail) ON replaystate.audit_log TO {role};
