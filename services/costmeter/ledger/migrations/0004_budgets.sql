-- Budgets, their pots, holds and blocks
-- depends: 0001_ledger 0002_progress

-- migrate: apply

-- A change to what a budget counts makes a second row. The first stays in effect until that one is ready.
-- `conditions` is the budget's `where` as cost rows spelled it when the counting began.
CREATE TABLE costmeter.budgets (
    budget_id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('budget', 'abuse')),
    name text COLLATE "C" NOT NULL,
    ready boolean NOT NULL,
    definition jsonb NOT NULL,
    conditions jsonb NOT NULL,
    UNIQUE (kind, name, ready)
);

-- One row holds a subject's pots for all budgets that share `per` and `where`, as JSON by budget_id.
-- Nothing that changes is indexed and pages have room to spare, so an update stays on its page.
CREATE TABLE costmeter.pots (
    version bigint NOT NULL,
    touched_at timestamptz NOT NULL DEFAULT now(),
    key text COLLATE "C" PRIMARY KEY,
    state text NOT NULL
) WITH (fillfactor = 75, toast_tuple_target = 8160);

-- What is held against a row of pots is `reserved` less `released`. Making a hold adds to the first, its
-- gate; whoever ends a hold adds to the second, and so never waits for the API.
CREATE TABLE costmeter.reserved (
    key text COLLATE "C" PRIMARY KEY,
    usd numeric NOT NULL DEFAULT 0,
    tokens numeric NOT NULL DEFAULT 0,
    requests numeric NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

CREATE TABLE costmeter.released (LIKE costmeter.reserved INCLUDING ALL) WITH (fillfactor = 50);

-- Both totals only grow while this number stays the same. Whoever deletes some of them advances it.
CREATE TABLE costmeter.gate_era (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    era bigint NOT NULL DEFAULT 0
);
INSERT INTO costmeter.gate_era DEFAULT VALUES;

-- `usd`, `tokens` and `requests` are what is left of the hold, against each of `keys` while it is live.
-- An ended hold stays for a day, so that a late request cannot revive it. No tenant is ''.
CREATE TABLE costmeter.holds (
    expires_at timestamptz NOT NULL,
    reservation_id text COLLATE "C" NOT NULL,
    tenant_id text COLLATE "C" NOT NULL,
    state text NOT NULL CHECK (state IN ('live', 'settled', 'released', 'lapsed')),
    estimate_usd numeric NOT NULL,
    estimate_tokens numeric NOT NULL,
    usd numeric NOT NULL CHECK (usd >= 0),
    tokens numeric NOT NULL CHECK (tokens >= 0),
    requests numeric NOT NULL CHECK (requests >= 0),
    dimensions json NOT NULL,
    keys text[] NOT NULL,
    PRIMARY KEY (reservation_id, tenant_id)
);
CREATE INDEX holds_expiry ON costmeter.holds (state, expires_at);

-- A block stops every call that has all of its subject's values. `anchor` is one of them, to find it by.
CREATE TABLE costmeter.blocks (
    anchor text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    subject jsonb NOT NULL,
    until timestamptz,
    reason text,
    blocked_by text NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (anchor, digest)
);

-- All that verdicts depend on, at one instant. It is a function so that its plan can be held to the indexes:
-- one made while the tables were small would go on scanning them as they grow.
CREATE FUNCTION costmeter.look(keys text[], anchors text[], reservation_ids text[])
RETURNS TABLE (
    revision integer, changed_at timestamptz, era bigint, now timestamptz, as_of timestamptz,
    pots text[], held text, released text, blocks text[], taken text[]
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT c.revision, c.changed_at, (SELECT e.era FROM costmeter.gate_era e),
        clock_timestamp(), (SELECT w.as_of FROM costmeter.watermark w),
        ARRAY(SELECT ARRAY[p.key, p.state] FROM costmeter.pots p WHERE p.key = ANY(keys)),
        coalesce(totals.held::text, '{}'), coalesce(totals.released::text, '{}'),
        ARRAY(
            SELECT ARRAY[b.anchor, to_json(b)::text] FROM costmeter.blocks b
            WHERE b.anchor = ANY(anchors) AND (b.until IS NULL OR b.until > statement_timestamp())
        ),
        ARRAY(SELECT h.reservation_id FROM costmeter.holds h WHERE h.reservation_id = ANY(reservation_ids))
    FROM costmeter.configuration c, (
        SELECT
            json_object_agg(gate.key, ARRAY[
                gate.usd - coalesce(freed.usd, 0), gate.tokens - coalesce(freed.tokens, 0),
                gate.requests - coalesce(freed.requests, 0)
            ]) AS held,
            json_object_agg(freed.key, ARRAY[freed.usd, freed.tokens, freed.requests])
                FILTER (WHERE freed.key IS NOT NULL) AS released
        FROM costmeter.reserved gate
        LEFT JOIN LATERAL (SELECT * FROM costmeter.released r WHERE r.key = gate.key LIMIT 1) freed ON true
        WHERE gate.key = ANY(keys)
    ) totals;
END
$$;

-- Stores holds that were granted on what `look` saw, if that decision still stands; otherwise stores nothing.
-- What reserved calls have spent since then only took the place of their holds, so it stands if no gate, with
-- all that others have added to it meanwhile, passes its ceiling.
CREATE FUNCTION costmeter.make_holds(
    granted json, seen_revision integer, seen_changed_at timestamptz, seen_era bigint,
    ceiling_keys text[], ceiling_units text[], ceilings numeric[]
) RETURNS boolean LANGUAGE plpgsql VOLATILE
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    made costmeter.holds[] := ARRAY(SELECT h FROM json_populate_recordset(NULL::costmeter.holds, granted) h);
BEGIN
    -- At any other level, a statement does not see what was committed while the one before it waited.
    IF current_setting('transaction_isolation') <> 'read committed' OR NOT EXISTS (
        SELECT FROM costmeter.enter_fence() f WHERE (f.revision, f.changed_at) = (seen_revision, seen_changed_at)
    ) THEN
        RETURN false;
    END IF;

    INSERT INTO costmeter.reserved AS gate
    SELECT key COLLATE "C", sum(usd), sum(tokens), sum(requests)
    FROM (SELECT unnest(keys) AS key, usd, tokens, requests FROM unnest(made)) shares GROUP BY 1 ORDER BY 1
    ON CONFLICT (key) DO UPDATE SET usd = gate.usd + excluded.usd,
        tokens = gate.tokens + excluded.tokens, requests = gate.requests + excluded.requests;

    IF seen_era <> (SELECT era FROM costmeter.gate_era) OR EXISTS (
        SELECT FROM unnest(ceiling_keys, ceiling_units, ceilings) AS c (key, unit, most) WHERE most < (
            SELECT CASE unit WHEN 'usd' THEN usd WHEN 'tokens' THEN tokens ELSE requests END
            FROM costmeter.reserved gate WHERE gate.key = c.key
        )
    ) THEN
        RAISE EXCEPTION 'overtaken';
    END IF;

    INSERT INTO costmeter.holds SELECT * FROM unnest(made);
    RETURN true;
EXCEPTION WHEN raise_exception OR unique_violation THEN
    RETURN false;
END
$$;

-- migrate: rollback

DROP FUNCTION costmeter.make_holds;
DROP FUNCTION costmeter.look;
DROP TABLE costmeter.blocks;
DROP TABLE costmeter.holds;
DROP TABLE costmeter.gate_era;
DROP TABLE costmeter.released;
DROP TABLE costmeter.reserved;
DROP TABLE costmeter.pots;
DROP TABLE costmeter.budgets;
