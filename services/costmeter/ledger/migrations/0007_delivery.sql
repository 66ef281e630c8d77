-- Alert channels, and each alert's delivery to each
-- depends: 0001_ledger

-- migrate: apply
CREATE TABLE costmeter.channels (
    name text PRIMARY KEY,
    type text NOT NULL CHECK (type IN ('kafka', 'webhook', 'slack', 'pagerduty', 'mail')),
    url text NOT NULL,
    secret text,
    kinds text[] NOT NULL DEFAULT '{}',
    budgets text[] NOT NULL DEFAULT '{}',
    quiet_until timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO costmeter.channels (name, type, url) VALUES ('kafka', 'kafka', '');

-- `due_at` is also the lease: a notifier that dies mid-delivery loses the delivery to another.
CREATE TABLE costmeter.deliveries (
    position bigint NOT NULL REFERENCES costmeter.alerts ON DELETE CASCADE,
    channel text NOT NULL REFERENCES costmeter.channels ON DELETE CASCADE,
    state text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'delivered', 'failed')),
    attempts integer NOT NULL DEFAULT 0,
    queued_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL,
    delivered_at timestamptz,
    last_error text,
    PRIMARY KEY (position, channel)
);
CREATE INDEX deliveries_due ON costmeter.deliveries (channel, due_at, position) WHERE state = 'pending';
CREATE INDEX deliveries_failed ON costmeter.deliveries (position) WHERE state = 'failed';

CREATE TABLE costmeter.notifier_state (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    seen_at timestamptz,
    stalled_since timestamptz
);
INSERT INTO costmeter.notifier_state DEFAULT VALUES;

-- Whether an alert waits to be routed, as soon as one does. Looking from here saves round trips.
CREATE FUNCTION costmeter.await_alert(patience interval) RETURNS boolean LANGUAGE plpgsql VOLATILE
SET enable_seqscan = off SET jit = off AS $$
BEGIN
    WHILE (SELECT min(position) FROM costmeter.alerts WHERE NOT routed) IS NULL LOOP
        IF clock_timestamp() >= statement_timestamp() + patience THEN
            RETURN false;
        END IF;
        PERFORM pg_sleep(0.001);
    END LOOP;
    RETURN true;
END
$$;

-- migrate: rollback
