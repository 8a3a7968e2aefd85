-- Root keys that are primary or once were. The keys themselves are in the keyring.
CREATE TABLE replaystate.root_keys (
    id text PRIMARY KEY,
    is_primary boolean NOT NULL
);
CREATE UNIQUE INDEX root_keys_one_primary ON replaystate.root_keys (is_primary) WHERE is_primary;

-- Which root keys each running replica holds, so that none is promoted too early.
CREATE TABLE replaystate.replicas (
    id uuid PRIMARY KEY,
    host text NOT NULL,
    root_key_ids text[] NOT NULL,
    seen_at timestamptz NOT NULL
);

CREATE TABLE replaystate.tenants (
    id uuid PRIMARY KEY,
    name text NOT NULL UNIQUE,
    root_key_id text NOT NULL REFERENCES replaystate.root_keys,
    wrapped_secret bytea NOT NULL,
    mode text NOT NULL CHECK (mode IN ('enforce', 'observe')),
    retention interval CHECK (retention > '0'),
    max_calls_in_flight bigint,
    max_bytes_in_flight bigint,
    max_stored_bytes bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Tenants whose key is gone, and whose threads may still await removal.
CREATE TABLE replaystate.deleted_tenants (
    id uuid PRIMARY KEY,
    deleted_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE replaystate.tokens (
    id text PRIMARY KEY,
    tenant_id uuid NOT NULL REFERENCES replaystate.tenants ON DELETE CASCADE,
    hash bytea NOT NULL UNIQUE,
    proof bytea NOT NULL,
    label text NOT NULL,
    permissions text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    lifetime interval,
    expires_at timestamptz,
    revoked_at timestamptz
);
CREATE INDEX tokens_by_tenant ON replaystate.tokens (tenant_id);

-- Thread data has no foreign keys: each would lock its parent row on every write.
-- A row with no key is a tombstone.
CREATE TABLE replaystate.threads (
    tenant_id uuid NOT NULL,
    thread bytea NOT NULL,
    version bigint NOT NULL,
    wrapped_key bytea,
    record_count integer NOT NULL,
    stored_bytes bigint NOT NULL,
    used_at timestamptz NOT NULL,
    -- The last delete, or the time before which a delete may have been forgotten.
    refuse_before timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, thread)
) WITH (fillfactor = 80);
CREATE INDEX threads_by_use ON replaystate.threads (tenant_id, used_at)
    WHERE wrapped_key IS NOT NULL;
CREATE INDEX tombstones_by_age ON replaystate.threads (refuse_before) WHERE wrapped_key IS NULL;

CREATE TABLE replaystate.records (
    tenant_id uuid NOT NULL,
    thread bytea NOT NULL,
    -- The version that this record gave its thread.
    version bigint NOT NULL,
    stored_at timestamptz NOT NULL,
    sequence integer NOT NULL,
    identity bytea NOT NULL,
    lookup bytea NOT NULL,
    blob bytea NOT NULL,
    PRIMARY KEY (tenant_id, thread, sequence)
);
-- The condition is always true. It hides the index from look-ups by sequence, for which a plan
-- made while the table was small would use it to read the whole thread.
CREATE UNIQUE INDEX records_by_identity ON replaystate.records (tenant_id, thread, identity)
    WHERE identity IS NOT NULL;
-- Ciphertext does not compress, and a blob that fits in its page is read fastest from there.
ALTER TABLE replaystate.records ALTER blob SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

-- A tenant's stored bytes are the sum of its stripes. One row would serialise all its writes.
CREATE TABLE replaystate.usage (
    tenant_id uuid NOT NULL,
    stripe integer NOT NULL,
    stored_bytes bigint NOT NULL,
    PRIMARY KEY (tenant_id, stripe)
) WITH (fillfactor = 50);

CREATE TABLE replaystate.audit_log (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    database_role text NOT NULL DEFAULT session_user,
    actor text NOT NULL,
    action text NOT NULL,
    tenant text,
    detail text NOT NULL
);
CREATE INDEX audit_log_by_tenant ON replaystate.audit_log (tenant, id);

-- A double holds every microsecond until 2106, and is much faster than the numeric of `extract`.
CREATE FUNCTION replaystate.micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
    RETURN (date_part('epoch', moment) * 1000000)::bigint;

-- A transaction keeps to one stripe, and those that run beside it have others.
CREATE FUNCTION replaystate.stripe() RETURNS integer LANGUAGE sql STABLE
    RETURN pg_current_xact_id()::text::bigint % 64;

CREATE VIEW replaystate.tenants_with_usage AS
SELECT tenants.*, (
    SELECT coalesce(sum(stored_bytes), 0)::bigint FROM replaystate.usage WHERE tenant_id = id
) AS stored_bytes
FROM replaystate.tenants;
