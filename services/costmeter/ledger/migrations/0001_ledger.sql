-- Cost rows, ids, corrections, dead letters, the alert outbox, keys and the configuration fence
-- depends:

-- migrate: apply
CREATE SCHEMA IF NOT EXISTS costmeter;

CREATE TABLE costmeter.configuration (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    revision integer NOT NULL,
    changed_at timestamptz NOT NULL
);
INSERT INTO costmeter.configuration (revision, changed_at) VALUES (1, clock_timestamp());

-- Holds the current revision until the transaction ends. A writer drains a revision by locking its number.
CREATE FUNCTION costmeter.enter_fence(OUT revision integer, OUT changed_at timestamptz, OUT now timestamptz)
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    held integer;
BEGIN
    LOOP
        SELECT c.revision, c.changed_at INTO revision, changed_at FROM costmeter.configuration c;
        EXIT WHEN revision = held;
        held := revision;
        PERFORM pg_advisory_xact_lock_shared(1668248436, held);
    END LOOP;
    -- A frozen client must let go of its locks, and a plan made while a table was small must not scan it.
    PERFORM set_config('idle_in_transaction_session_timeout', '30s', true),
            set_config('enable_seqscan', 'off', true),
            set_config('jit', 'off', true);
    now := clock_timestamp();
END
$$;

CREATE TABLE costmeter.audit (
    audit_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    actor text NOT NULL,
    action text NOT NULL,
    detail jsonb NOT NULL
);

-- An event id as bytes. A UUID in lower case takes 17 of them: no text starts with the first.
CREATE FUNCTION costmeter.id_key(id text) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN id LIKE '________-____-____-____-____________' AND id COLLATE "C" !~ '[^0-9a-f-]'
        AND octet_length(replace(id, '-', '')) = 32
    THEN decode('ff' || replace(id, '-', ''), 'hex')
    ELSE textsend(id)
END;

-- Every id ever taken. `timestamp` leads to its row, which is absent once voided or merged.
CREATE TABLE costmeter.event_ids (
    timestamp timestamptz NOT NULL,
    id_key bytea PRIMARY KEY
);

-- Which ways in have seen the calls that share a response id and token counts.
CREATE TABLE costmeter.sightings (
    call uuid PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    seen json NOT NULL
);
CREATE INDEX sightings_age ON costmeter.sightings (created_at);

CREATE TABLE costmeter.costs (
    timestamp timestamptz NOT NULL,
    arrived_at timestamptz NOT NULL,
    input_tokens bigint NOT NULL,
    cached_input_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    request_count integer NOT NULL,
    latency_ms integer,
    provider_billed boolean NOT NULL,
    is_estimated boolean NOT NULL,
    was_cached boolean NOT NULL,
    keep_reservation boolean NOT NULL,
    long_context boolean NOT NULL,
    accepted boolean,
    event_id text COLLATE "C" NOT NULL,
    provider text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    model_sent text COLLATE "C" NOT NULL,
    feature text COLLATE "C" NOT NULL,
    user_id text COLLATE "C",
    session_id text COLLATE "C",
    tenant_id text COLLATE "C",
    request_id text COLLATE "C",
    unit_of_work text COLLATE "C",
    provider_account text COLLATE "C",
    provider_request_id text COLLATE "C",
    response_id text COLLATE "C",
    source text COLLATE "C",
    reservation_id text COLLATE "C",
    service_tier text COLLATE "C",
    region text COLLATE "C",
    meter text COLLATE "C",
    outcome text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    reason text,
    card text COLLATE "C",
    cost_usd numeric,
    reported_cost_usd numeric,
    input_cost_usd numeric,
    output_cost_usd numeric,
    reasoning_cost_usd numeric,
    prefix_usd numeric,
    payload_usd numeric,
    growth_usd numeric,
    cache_saving_usd numeric,
    flags text[],
    tags jsonb,
    input_parts json,
    units json,  -- null where `lines` has the same quantities
    lines json NOT NULL,  -- read it with `price_lines`
    rare json
) PARTITION BY RANGE (timestamp);

-- The hash finds one event among many of the same instant, in a third of the space of its id.
CREATE INDEX costs_time ON costmeter.costs (timestamp, hashtext(event_id));
CREATE INDEX costs_user ON costmeter.costs (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX costs_session ON costmeter.costs (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX costs_request ON costmeter.costs (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX costs_work ON costmeter.costs (unit_of_work) WHERE unit_of_work IS NOT NULL;
CREATE INDEX costs_not_priced ON costmeter.costs (timestamp) WHERE status <> 'priced';
CREATE INDEX costs_doubtful ON costmeter.costs (timestamp) WHERE outcome <> 'success' OR is_estimated;

-- A row's `lines` is an array of [unit, quantity, cost, rate, multiplier, card]. Where the quantities are just
-- the row's token counts, it is an object of each unit's rate for a million.
CREATE FUNCTION costmeter.price_lines(
    lines json, input bigint, cached bigint, written bigint, output bigint, reasoning bigint
) RETURNS TABLE (unit text, quantity numeric, cost_usd numeric, card text) LANGUAGE sql IMMUTABLE PARALLEL SAFE
ROWS 3 AS $$
    SELECT item ->> 0, (item ->> 1)::numeric, (item ->> 2)::numeric, item ->> 5
    FROM jsonb_array_elements(CASE WHEN lines::text ^@ '[' THEN lines::jsonb END) item
    UNION ALL
    SELECT key, tokens, tokens * value::numeric * 0.000001, NULL
    FROM json_each_text(CASE WHEN lines::text ^@ '{' THEN lines END), LATERAL (
        SELECT CASE key
            WHEN 'input' THEN input - cached - written WHEN 'output' THEN output - reasoning
            WHEN 'cache_read' THEN cached WHEN 'cache_write' THEN written ELSE reasoning
        END
    ) AS counted (tokens)
$$;

CREATE VIEW costmeter.cost_rows AS
SELECT event_id, timestamp, arrived_at, provider, model, model_sent, feature, user_id, session_id, tenant_id,
       request_id, unit_of_work, provider_account, provider_request_id, response_id, source,
       coalesce(tags, '{}') AS tags, meter, input_parts::jsonb, outcome, accepted, is_estimated, was_cached,
       latency_ms, reservation_id, keep_reservation, request_count, service_tier, region, reported_cost_usd,
       provider_billed,
       coalesce(units::jsonb, (
           SELECT jsonb_object_agg(unit, quantity) FROM costmeter.price_lines(
               lines, input_tokens, cached_input_tokens, cache_write_tokens, output_tokens, reasoning_tokens)
       ), '{}') AS units,
       input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
       reasoning_tokens, trim_scale(cost_usd) AS cost_usd, status, reason, coalesce(flags, '{}') AS flags, card
FROM costmeter.costs;

CREATE TABLE costmeter.dropped_months (month timestamptz PRIMARY KEY);

-- Attaching, unlike CREATE TABLE ... PARTITION OF, makes no insert or report wait.
CREATE FUNCTION costmeter.ensure_month(start timestamptz) RETURNS void LANGUAGE plpgsql
SET timezone = 'UTC' AS $$
DECLARE
    part text := 'costs_' || to_char(start, 'YYYY_MM');
BEGIN
    PERFORM pg_advisory_xact_lock(1668248437, 2);
    IF EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'costmeter' AND tablename = part)
       OR EXISTS (SELECT FROM costmeter.dropped_months WHERE month = start) THEN
        RETURN;
    END IF;
    EXECUTE format('CREATE TABLE costmeter.%I (LIKE costmeter.costs)', part);
    EXECUTE format('ALTER TABLE costmeter.costs ATTACH PARTITION costmeter.%I FOR VALUES FROM (%L) TO (%L)',
                   part, start, start + interval '1 month');
END
$$;

CREATE TABLE costmeter.closed_periods (
    name text PRIMARY KEY,
    during tstzrange NOT NULL,
    closed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    closed_by text NOT NULL,
    frozen jsonb NOT NULL,
    EXCLUDE USING gist (during WITH &&)
);

-- `before` and `after` hold the fields that changed; a removed row is whole in `before`.
CREATE TABLE costmeter.corrections (
    correction_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    timestamp timestamptz NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    reason text NOT NULL,
    actor text NOT NULL,
    before_usd numeric,
    after_usd numeric,
    before json NOT NULL,
    after json
);
CREATE INDEX corrections_event ON costmeter.corrections (event_id);

CREATE TABLE costmeter.dead_letters (
    dead_letter_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest uuid NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    arrived_at timestamptz NOT NULL,
    expired_at timestamptz,
    origin text NOT NULL,
    kind text NOT NULL,
    reason text NOT NULL,
    event_id text,
    key bytea,
    headers bytea,
    value bytea
);
CREATE INDEX dead_letters_unexpired ON costmeter.dead_letters (created_at) WHERE expired_at IS NULL;

-- A row for each shard, so that workers seldom wait for one another.
CREATE TABLE costmeter.duplicates (shard smallint PRIMARY KEY, count bigint NOT NULL);

CREATE TABLE costmeter.alerts (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alert_id text COLLATE "C" NOT NULL UNIQUE,
    created_at timestamptz NOT NULL,
    routed boolean NOT NULL DEFAULT false,
    body jsonb NOT NULL
);
CREATE INDEX alerts_unrouted ON costmeter.alerts (position) WHERE NOT routed;

CREATE TABLE costmeter.api_keys (
    key_id text PRIMARY KEY,
    secret_hash bytea NOT NULL UNIQUE,
    name text NOT NULL,
    scopes text[] NOT NULL,
    tenant_id text,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- Tokens that stand in for a key in a browser: one-time sign-in links, and sessions.
CREATE TABLE costmeter.tokens (
    secret_hash bytea PRIMARY KEY,
    key_id text NOT NULL REFERENCES costmeter.api_keys,
    purpose text NOT NULL CHECK (purpose IN ('sign_in', 'session')),
    expires_at timestamptz NOT NULL
);

-- migrate: rollback
