-- name: authenticate
SELECT tenant.*, token.id AS token_id, token.proof, token.permissions,
    token.expires_at - now() AS time_left
FROM replaystate.tokens token
JOIN replaystate.tenants_with_usage tenant ON tenant.id = token.tenant_id
WHERE token.hash = $1 AND token.revoked_at IS NULL
    AND (token.expires_at IS NULL OR token.expires_at > now());

-- name: read_clock
SELECT replaystate.micros(statement_timestamp()) AS now;

-- name: audit
INSERT INTO replaystate.audit_log (actor, action, tenant, detail) VALUES ($1, $2, $3, $4);

-- name: list_root_keys
SELECT id, is_primary,
    (SELECT count(*) FROM replaystate.tenants WHERE root_key_id = root_keys.id) AS tenants
FROM replaystate.root_keys ORDER BY id;

-- name: announce_replica
INSERT INTO replaystate.replicas (id, host, root_key_ids, seen_at) VALUES ($1, $2, $3, now())
ON CONFLICT (id) DO UPDATE SET root_key_ids = $3, seen_at = now();

-- name: withdraw_replica
DELETE FROM replaystate.replicas WHERE id = $1 OR seen_at < now() - interval '1 hour';

-- name: list_stored_bytes
SELECT name, stored_bytes FROM replaystate.tenants_with_usage;

-- name: list_overdue_tenants
-- Tenants with a thread that has been idle for their retention and the grace $1.
SELECT id, cutoff, cutoff - oldest AS overdue
FROM replaystate.tenants,
    LATERAL (SELECT now() - retention - $1::interval AS cutoff) AS due,
    LATERAL (
        SELECT min(used_at) AS oldest FROM replaystate.threads
        WHERE tenant_id = id AND wrapped_key IS NOT NULL
    ) AS idle
WHERE oldest < cutoff;

-- name: list_deleted_tenants
SELECT id FROM replaystate.deleted_tenants;

-- name: delete_old_tombstones
WITH deleted AS (
    DELETE FROM replaystate.threads WHERE (tenant_id, thread) IN (
        SELECT tenant_id, thread FROM replaystate.threads
        WHERE wrapped_key IS NULL AND refuse_before < now() - $1::interval
        LIMIT $2 FOR UPDATE SKIP LOCKED
    )
    RETURNING 1
)
SELECT count(*) FROM deleted;
