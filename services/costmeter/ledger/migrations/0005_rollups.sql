-- Report totals, and verdicts on units of work
-- depends: 0001_ledger

-- migrate: apply

-- A batch appends one row of parallel arrays to each delta table, which locks nothing. Deltas are later
-- folded into the cubes below. A cube and its deltas, read in one snapshot, equal the cost rows.
-- `quarter` counts quarter hours since 1970.

CREATE TABLE costmeter.totals_deltas (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    added_at timestamptz NOT NULL DEFAULT now(),
    entries integer GENERATED ALWAYS AS (cardinality(quarter)) STORED,
    quarter integer[],
    feature text[],
    provider text[],
    provider_account text[],
    model text[],
    service_tier text[],
    meter text[],
    outcome text[],
    status text[],
    is_estimated boolean[],
    long_context boolean[],
    events integer[],
    cost_usd numeric[],
    request_count numeric[],
    input_tokens numeric[],
    cached_input_tokens numeric[],
    cache_write_tokens numeric[],
    output_tokens numeric[],
    reasoning_tokens numeric[],
    input_cost_usd numeric[],
    output_cost_usd numeric[],
    reasoning_cost_usd numeric[],
    prefix_usd numeric[],
    payload_usd numeric[],
    growth_usd numeric[],
    cache_saving_usd numeric[]
);

CREATE TABLE costmeter.units_deltas (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    added_at timestamptz NOT NULL DEFAULT now(),
    entries integer GENERATED ALWAYS AS (cardinality(quarter)) STORED,
    quarter integer[],
    feature text[],
    provider text[],
    provider_account text[],
    model text[],
    service_tier text[],
    status text[],
    card text[],
    unit text[],
    lines integer[],
    quantity numeric[],
    cost_usd numeric[]
);

CREATE TABLE costmeter.subjects_deltas (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    added_at timestamptz NOT NULL DEFAULT now(),
    entries integer GENERATED ALWAYS AS (cardinality(quarter)) STORED,
    quarter integer[],
    feature text[],
    provider text[],
    model text[],
    tenant_id text[],
    user_id text[],
    tags text,  -- a JSON array
    events integer[],
    cost_usd numeric[],
    request_count integer[],
    input_tokens bigint[],
    output_tokens bigint[]
);

-- Deltas live for seconds: compressing them would cost more than it saves.
DO $$
DECLARE
    array_column record;
BEGIN
    FOR array_column IN
        SELECT attrelid::regclass AS owner, attname FROM pg_attribute
        WHERE attstorage = 'x' AND attrelid = ANY (
            '{costmeter.totals_deltas, costmeter.units_deltas, costmeter.subjects_deltas}'::regclass[])
    LOOP
        EXECUTE format('ALTER TABLE %s ALTER %I SET STORAGE EXTERNAL', array_column.owner, array_column.attname);
    END LOOP;
END $$;

CREATE TYPE costmeter.basic_sums AS (
    events bigint,
    events_without_cost bigint,
    cost_usd numeric,
    requests numeric,
    input_tokens numeric,
    output_tokens numeric
);

CREATE TYPE costmeter.detailed_sums AS (
    cached_input_tokens numeric,
    cache_write_tokens numeric,
    reasoning_tokens numeric,
    input_cost_usd numeric,
    output_cost_usd numeric,
    reasoning_usd numeric,
    cache_saving_usd numeric,
    prefix_usd numeric,
    payload_usd numeric,
    growth_usd numeric,
    output_usd numeric,
    retry_usd numeric,
    offline_usd numeric,
    failed_usd numeric,
    truncated_usd numeric,
    cancelled_usd numeric,
    long_context_usd numeric,
    estimated_usd numeric,
    provisional_usd numeric
);

CREATE TYPE costmeter.unit_sums AS (lines bigint, quantity numeric, cost_usd numeric);

-- In every cube `start` begins a quarter hour, a UTC day or a UTC month.

CREATE TABLE costmeter.quarter_totals (
    start timestamptz PRIMARY KEY,
    LIKE costmeter.basic_sums,
    LIKE costmeter.detailed_sums
);

CREATE TABLE costmeter.quarter_features (
    start timestamptz,
    LIKE costmeter.basic_sums,
    LIKE costmeter.detailed_sums,
    feature text COLLATE "C",
    PRIMARY KEY (start, feature)
);

CREATE TABLE costmeter.quarter_models (
    start timestamptz,
    LIKE costmeter.basic_sums,
    LIKE costmeter.detailed_sums,
    provider text COLLATE "C",
    model text COLLATE "C",
    PRIMARY KEY (start, provider, model)
);

CREATE TABLE costmeter.quarter_feature_models (
    start timestamptz,
    LIKE costmeter.basic_sums,
    LIKE costmeter.detailed_sums,
    feature text COLLATE "C",
    provider text COLLATE "C",
    model text COLLATE "C",
    PRIMARY KEY (start, feature, provider, model)
);

CREATE TABLE costmeter.day_feature_models (LIKE costmeter.quarter_feature_models INCLUDING INDEXES);

CREATE TABLE costmeter.day_details (
    LIKE costmeter.quarter_feature_models,
    provider_account text COLLATE "C",
    service_tier text COLLATE "C",
    meter text COLLATE "C",
    outcome text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    CONSTRAINT day_details_key UNIQUE NULLS NOT DISTINCT
        (start, feature, provider, model, provider_account, service_tier, meter, outcome, status)
);

CREATE TABLE costmeter.quarter_units (
    start timestamptz,
    LIKE costmeter.unit_sums,
    feature text COLLATE "C",
    provider text COLLATE "C",
    model text COLLATE "C",
    unit text COLLATE "C",
    PRIMARY KEY (start, feature, provider, model, unit)
);

CREATE TABLE costmeter.day_units (
    start timestamptz NOT NULL,
    LIKE costmeter.unit_sums,
    feature text COLLATE "C" NOT NULL,
    provider text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    provider_account text COLLATE "C",
    service_tier text COLLATE "C",
    status text COLLATE "C" NOT NULL,
    card text COLLATE "C",
    unit text COLLATE "C" NOT NULL,
    CONSTRAINT day_units_key UNIQUE NULLS NOT DISTINCT
        (start, feature, provider, model, provider_account, service_tier, status, card, unit)
);

-- These rows are updated again and again: free space in the page spares the index.
CREATE TABLE costmeter.day_tenants (
    start timestamptz NOT NULL,
    LIKE costmeter.basic_sums,
    tenant_id text COLLATE "C",
    feature text COLLATE "C" NOT NULL,
    provider text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    UNIQUE NULLS NOT DISTINCT (start, tenant_id, feature, provider, model)
) WITH (fillfactor = 70);

-- A cost row counts once for each of its tags, and once where `tag` and `value` are empty.
CREATE TABLE costmeter.day_tags (
    start timestamptz,
    LIKE costmeter.basic_sums,
    tag text COLLATE "C",
    value text COLLATE "C",
    feature text COLLATE "C",
    provider text COLLATE "C",
    model text COLLATE "C",
    PRIMARY KEY (start, tag, value, feature, provider, model)
) WITH (fillfactor = 70);

-- Days on which a tag was too varied for `day_tags` to hold. The empty tag stands for all of them.
CREATE TABLE costmeter.tag_gaps (start timestamptz, tag text COLLATE "C", PRIMARY KEY (start, tag));

CREATE TABLE costmeter.month_users (
    start timestamptz NOT NULL,
    LIKE costmeter.basic_sums,
    user_id text COLLATE "C",
    tenant_id text COLLATE "C",
    UNIQUE NULLS NOT DISTINCT (start, user_id, tenant_id)
) WITH (fillfactor = 50);

CREATE TABLE costmeter.day_users (LIKE costmeter.month_users INCLUDING INDEXES) WITH (fillfactor = 80);

CREATE TABLE costmeter.month_feature_users (
    LIKE costmeter.month_users,
    feature text COLLATE "C" NOT NULL,
    UNIQUE NULLS NOT DISTINCT (feature, start, user_id, tenant_id)
) WITH (fillfactor = 60);

-- A tenant's key reads what no cube holds from its own rows.
CREATE INDEX costs_tenant ON costmeter.costs (tenant_id) WHERE tenant_id IS NOT NULL;
-- An event with a verdict and no unit of work is a unit by itself.
CREATE INDEX costs_lone_verdicts ON costmeter.costs (timestamp) WHERE accepted IS NOT NULL AND unit_of_work IS NULL;

-- A verdict with no tenant is an operator's, and holds for that unit of work in every tenant.
CREATE TABLE costmeter.work_verdicts (
    unit_of_work text COLLATE "C" NOT NULL,
    tenant_id text COLLATE "C",
    accepted boolean NOT NULL,
    judged_at timestamptz NOT NULL,
    UNIQUE NULLS NOT DISTINCT (unit_of_work, tenant_id)
);

-- migrate: rollback

DROP TABLE costmeter.work_verdicts, costmeter.month_feature_users, costmeter.month_users,
    costmeter.day_users, costmeter.tag_gaps, costmeter.day_tags, costmeter.day_tenants, costmeter.day_units,
    costmeter.quarter_units, costmeter.day_details,
    costmeter.day_feature_models, costmeter.quarter_feature_models, costmeter.quarter_models,
    costmeter.quarter_features, costmeter.quarter_totals,
    costmeter.subjects_deltas, costmeter.units_deltas, costmeter.totals_deltas;
DROP INDEX costmeter.costs_tenant, costmeter.costs_lone_verdicts;
DROP TYPE costmeter.unit_sums, costmeter.detailed_sums, costmeter.basic_sums;
