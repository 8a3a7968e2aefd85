-- In every statement, $1 is the tenant. Locks are taken on threads first, then on one usage stripe.

-- name: check_version
-- Returns a row if the thread still has version $3.
SELECT thread, replaystate.micros(statement_timestamp()) AS now,
    replaystate.micros(used_at) AS used_at
FROM replaystate.threads WHERE tenant_id = $1 AND thread = $2 AND version = $3;

-- name: read_thread
-- The caller holds $3 records, and the last of them gave the thread version $4. Returns the
-- thread's head with each of the next records, up to $5 of them and about $6 bytes. They follow
-- record `after`, which is 0 if what the caller holds is no longer the start of the thread. The
-- caller sorts them, since Postgres would copy every blob to do so.
SELECT page.sequence, page.version AS record_version, page.stored_at,
    page.identity, page.lookup, page.blob, head.*
FROM (
    SELECT replaystate.micros(statement_timestamp()) AS now,
        replaystate.micros(t.used_at) AS used_at, t.version, t.wrapped_key, t.record_count,
        CASE WHEN t.version = $4 OR $4 = (
            SELECT version FROM replaystate.records
            WHERE tenant_id = $1 AND thread = $2 AND sequence = $3 AND sequence <= t.record_count
        ) THEN $3 ELSE 0 END AS after
    FROM (SELECT) AS always_one_row
    LEFT JOIN replaystate.threads t ON t.tenant_id = $1 AND t.thread = $2
    OFFSET 0
) AS head
LEFT JOIN LATERAL (
    SELECT sequence, version, replaystate.micros(stored_at) AS stored_at, identity, lookup, blob,
        sum(octet_length(blob)) OVER (ORDER BY sequence ROWS UNBOUNDED PRECEDING)
            - octet_length(blob) AS bytes_before
    FROM replaystate.records
    WHERE head.after < head.record_count AND tenant_id = $1 AND thread = $2
        AND sequence > head.after AND sequence <= head.record_count
    ORDER BY sequence LIMIT $5
) AS page ON page.bytes_before < $6;

-- name: create_head
-- This or `advance_head`, followed by `store_record`, is one statement. It stores record $5 if the
-- thread still has version $3, and gives it version $4. It returns no row if the thread has moved
-- on, holds the identity $7, or refuses the receipt time $10. Here $11 is a tombstone's lifetime.
WITH head AS (
    INSERT INTO replaystate.threads (
        tenant_id, thread, version, record_count, wrapped_key, stored_bytes, used_at, refuse_before
    )
    SELECT id, $2, $4, $5, $6, octet_length($9::bytea), now(), now() - $11::interval
    FROM replaystate.tenants
    WHERE id = $1 AND $3::bigint IS NULL
        AND ($10::bigint IS NULL OR $10 >= replaystate.micros(now() - $11::interval))
    ON CONFLICT DO NOTHING

-- name: advance_head
-- Here $11 is how precisely a use is noted.
WITH head AS (
    UPDATE replaystate.threads
    SET version = $4, record_count = $5, wrapped_key = $6,
        stored_bytes = stored_bytes + octet_length($9::bytea),
        -- Leaving an indexed column alone keeps the update on its page.
        used_at = CASE WHEN used_at < now() - $11::interval THEN now() ELSE used_at END
    WHERE tenant_id = $1 AND thread = $2 AND version = $3
        AND ($10::bigint IS NULL OR $10 >= replaystate.micros(refuse_before))
        AND EXISTS (SELECT FROM replaystate.tenants WHERE id = $1)
        AND NOT EXISTS (
            SELECT FROM replaystate.records WHERE tenant_id = $1 AND thread = $2 AND identity = $7
        )

-- name: unless_locked
-- May follow `advance_head`, which then returns no row rather than wait for the thread.
        AND EXISTS (
            SELECT FROM replaystate.threads WHERE tenant_id = $1 AND thread = $2
            FOR NO KEY UPDATE SKIP LOCKED
        )

-- name: store_record
    RETURNING 1
), stored AS (
    INSERT INTO replaystate.records (
        tenant_id, thread, version, sequence, identity, lookup, blob, stored_at
    )
    SELECT $1, $2, $4, $5, $7, $8, $9, clock_timestamp() FROM head
    RETURNING stored_at
), counted AS (
    INSERT INTO replaystate.usage (tenant_id, stripe, stored_bytes)
    SELECT $1, replaystate.stripe(), octet_length($9) FROM stored
    ON CONFLICT (tenant_id, stripe)
    DO UPDATE SET stored_bytes = usage.stored_bytes + excluded.stored_bytes
)
SELECT $2 AS thread, replaystate.micros(stored_at) AS stored_at,
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
    END
FROM stored;

-- name: read_append_conditions
-- The thread's head, and whatever could keep a record with identity $3 out. No row: no tenant.
SELECT t.version, t.wrapped_key, t.record_count, tenant.stored_bytes,
    replaystate.micros(coalesce(t.refuse_before, now() - $4::interval)) AS refuse_before,
    EXISTS (
        SELECT FROM replaystate.records WHERE tenant_id = $1 AND thread = $2 AND identity = $3
    ) AS is_duplicate
FROM replaystate.tenants_with_usage tenant
LEFT JOIN replaystate.threads t ON t.tenant_id = $1 AND t.thread = $2
WHERE tenant.id = $1;

-- name: note_use
-- A locked row is being written, which is a use too, or removed.
UPDATE replaystate.threads SET used_at = now()
WHERE tenant_id = $1 AND thread = ANY (ARRAY(
    SELECT thread FROM replaystate.threads WHERE tenant_id = $1 AND thread = ANY ($2::bytea[])
    FOR UPDATE SKIP LOCKED
));

-- name: mark_deleted
-- Also locks the thread, whether or not it had a row.
INSERT INTO replaystate.threads (
    tenant_id, thread, version, record_count, stored_bytes, used_at, refuse_before
)
VALUES ($1, $2, $3, 0, 0, now(), clock_timestamp())
ON CONFLICT (tenant_id, thread) DO UPDATE SET refuse_before = clock_timestamp();

-- name: lock_idle_threads
-- Up to $3 threads last used before $2 (null: any), with about $4 records among them.
SELECT thread FROM (
    SELECT thread, sum(record_count) OVER (ROWS UNBOUNDED PRECEDING) - record_count AS before
    FROM (
        SELECT thread, record_count FROM replaystate.threads
        WHERE tenant_id = $1 AND wrapped_key IS NOT NULL
            AND used_at < coalesce($2::timestamptz, 'infinity')
        ORDER BY used_at LIMIT $3
        FOR UPDATE SKIP LOCKED
    ) AS idle
) AS counted
WHERE before < $4;

-- name: delete_records
DELETE FROM replaystate.records WHERE tenant_id = $1 AND thread = ANY ($2::bytea[]);

-- name: empty_threads
WITH freed AS (
    INSERT INTO replaystate.usage (tenant_id, stripe, stored_bytes)
    SELECT $1, replaystate.stripe(), -sum(stored_bytes)
    FROM replaystate.threads WHERE tenant_id = $1 AND thread = ANY ($2::bytea[])
    ON CONFLICT (tenant_id, stripe)
    DO UPDATE SET stored_bytes = usage.stored_bytes + excluded.stored_bytes
)
UPDATE replaystate.threads SET version = $3, wrapped_key = NULL, record_count = 0, stored_bytes = 0
WHERE tenant_id = $1 AND thread = ANY ($2);

-- name: delete_tenant_tombstones
WITH deleted AS (
    DELETE FROM replaystate.threads WHERE tenant_id = $1 AND thread = ANY (ARRAY(
        SELECT thread FROM replaystate.threads WHERE tenant_id = $1 AND wrapped_key IS NULL
        LIMIT $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT count(*) FROM deleted;

-- name: forget_tenant
-- The tenant stays listed for an hour, so that a write that raced its deletion is purged too.
WITH uncounted AS (
    DELETE FROM replaystate.usage WHERE tenant_id = $1
        AND NOT EXISTS (SELECT FROM replaystate.threads WHERE tenant_id = $1)
)
DELETE FROM replaystate.deleted_tenants
WHERE id = $1 AND deleted_at < now() - interval '1 hour'
    AND NOT EXISTS (SELECT FROM replaystate.threads WHERE tenant_id = $1);

-- name: list_threads
SELECT thread, wrapped_key FROM replaystate.threads
WHERE tenant_id = $1 AND thread > $2 AND record_count > 0
ORDER BY thread LIMIT $3;
