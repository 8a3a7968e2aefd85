-- name: find_tenant
SELECT * FROM replaystate.tenants_with_usage WHERE name = $1;

-- name: list_tenants
SELECT * FROM replaystate.tenants_with_usage ORDER BY name;

-- name: create_tenant
INSERT INTO replaystate.tenants (
    id, mode, retention, max_calls_in_flight, max_bytes_in_flight, max_stored_bytes,
    name, root_key_id, wrapped_secret
)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: update_tenant
UPDATE replaystate.tenants
SET mode = $2, retention = $3,
    max_calls_in_flight = $4, max_bytes_in_flight = $5, max_stored_bytes = $6
WHERE id = $1;

-- name: delete_tenant
WITH deleted AS (DELETE FROM replaystate.tenants WHERE id = $1 RETURNING id)
INSERT INTO replaystate.deleted_tenants (id) TABLE deleted;

-- name: count_threads
SELECT count(*) FROM replaystate.threads
WHERE ($1::uuid IS NULL OR tenant_id = $1) AND wrapped_key IS NOT NULL;

-- name: create_token
INSERT INTO replaystate.tokens (
    id, tenant_id, hash, proof, label, permissions, lifetime, expires_at
)
VALUES ($1, $2, $3, $4, $5, $6, $7, now() + $7::interval);

-- name: list_tokens
-- Of tenant $1, or with id $2, or all.
SELECT token.*, tenant.name AS tenant,
    CASE WHEN revoked_at IS NOT NULL THEN 'revoked'
        WHEN expires_at <= now() THEN 'expired'
        ELSE 'active'
    END AS status
FROM replaystate.tokens token JOIN replaystate.tenants tenant ON tenant.id = token.tenant_id
WHERE ($1::text IS NULL OR tenant.name = $1) AND ($2::text IS NULL OR token.id = $2)
ORDER BY tenant.name, token.created_at;

-- name: revoke_token
UPDATE replaystate.tokens SET revoked_at = coalesce(revoked_at, now()) WHERE id = $1;

-- name: expire_token
UPDATE replaystate.tokens SET expires_at = least(expires_at, now() + $2::interval) WHERE id = $1;

-- name: read_primary_key
SELECT id FROM replaystate.root_keys WHERE is_primary;

-- name: demote_primary_key
UPDATE replaystate.root_keys SET is_primary = false WHERE is_primary;

-- name: set_primary_key
INSERT INTO replaystate.root_keys (id, is_primary) VALUES ($1, true)
ON CONFLICT (id) DO UPDATE SET is_primary = true;

-- name: delete_root_key
DELETE FROM replaystate.root_keys WHERE id = $1;

-- name: list_replicas_without_key
SELECT host FROM replaystate.replicas
WHERE seen_at > now() - $2::interval AND $1 <> ALL (root_key_ids) ORDER BY host;

-- name: list_tenants_to_rewrap
SELECT name FROM replaystate.tenants JOIN replaystate.root_keys ON root_keys.id = root_key_id
WHERE NOT is_primary ORDER BY name;

-- name: rewrap_tenant
UPDATE replaystate.tenants SET root_key_id = $2, wrapped_secret = $3 WHERE id = $1;

-- name: read_audit_log
SELECT id, at, actor, database_role, action, tenant, detail FROM replaystate.audit_log
WHERE ($1::text IS NULL OR tenant = $1) AND ($2::bigint IS NULL OR id < $2)
ORDER BY id DESC LIMIT $3;
