"""The usual way to build the worker, to compare with: a stock Faust agent, genai-prices and asyncpg.

It drops repeated ids, writes cost rows to costmeter's own tables, and adds to the sums of three budgets, in
one transaction a batch. It has no alerts, detectors, holds, rollups or dead letters, which all favours it.
"""

import os
from collections import defaultdict
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import asyncpg
import faust
import genai_prices
import msgspec
import uvloop

BATCH = 2000
TABLES = (
    """CREATE TABLE budget_spend (
        budget text COLLATE "C", subject text COLLATE "C", start timestamptz, spent_usd numeric NOT NULL,
        PRIMARY KEY (budget, subject, start)
    ) WITH (fillfactor = 70)""",
    'CREATE TABLE seen_ids (event_id text COLLATE "C" PRIMARY KEY, timestamp timestamptz NOT NULL)',
    "CREATE TABLE batches (rows integer NOT NULL)",
    "SELECT costmeter.ensure_month(date_trunc('month', now(), 'UTC'))",
)
_CLAIM = """
INSERT INTO seen_ids SELECT * FROM unnest($1::text[], $2::timestamptz[])
ON CONFLICT DO NOTHING RETURNING event_id
"""
# In one order, so that two workers cannot deadlock, and with the shared sum last, so that it is held briefly.
_SPEND = """
INSERT INTO budget_spend AS b
SELECT * FROM unnest($1::text[], $2::text[], $3::timestamptz[], $4::numeric[]) ORDER BY 2 DESC, 1, 3
ON CONFLICT (budget, subject, start) DO UPDATE SET spent_usd = b.spent_usd + excluded.spent_usd
"""
_CONSTANT = {
    **dict.fromkeys(("is_estimated", "was_cached", "keep_reservation", "long_context"), False),
    "provider_billed": True,
    "request_count": 1,
    "reasoning_tokens": 0,
    "outcome": "success",
    "status": "priced",
    "lines": "[]",
}


def priced(event: dict[str, Any], now: datetime) -> dict[str, Any]:
    provider, model, usage = event["provider"], event["model"], event["usage"]
    timestamp = datetime.fromisoformat(event["timestamp"])
    if provider == "groq":  # already plain counts
        counts = genai_prices.Usage(**usage)
    else:
        flavor = ("chat" if "prompt_tokens" in usage else "responses") if provider == "openai" else "default"
        body = {"usageMetadata" if provider == "google" else "usage": usage}
        counts = genai_prices.extract_usage(body, provider_id=provider, api_flavor=flavor).usage
    price = genai_prices.calc_price(counts, model, provider_id=provider, genai_request_timestamp=timestamp)
    return {
        "event_id": event["event_id"],
        "timestamp": timestamp,
        "arrived_at": now,
        "provider": provider,
        "model": price.model.id,
        "model_sent": model,
        "feature": event["feature"],
        "user_id": event["user_id"],
        "session_id": event["session_id"],
        "tenant_id": event["tenant_id"],
        "latency_ms": event["latency_ms"],
        "tags": msgspec.json.encode(event["tags"]).decode(),
        "input_tokens": counts.input_tokens or 0,
        "cached_input_tokens": counts.cache_read_tokens or 0,
        "cache_write_tokens": counts.cache_write_tokens or 0,
        "output_tokens": counts.output_tokens or 0,
        "input_cost_usd": price.input_price,
        "output_cost_usd": price.output_price,
        "cost_usd": price.total_price,
        **_CONSTANT,
    }


def spend_of(rows: list[dict[str, Any]]) -> list[tuple[str, str, datetime, Decimal]]:
    """The rolling budget is kept by the minute."""
    sums: dict[tuple[str, str, datetime], Decimal] = defaultdict(Decimal)
    for row in rows:
        minute = row["timestamp"].replace(second=0, microsecond=0)
        day = minute.replace(hour=0, minute=0)
        sums["burst", row["user_id"], minute] += row["cost_usd"]
        sums["daily", row["user_id"], day] += row["cost_usd"]
        sums["company", "", day.replace(day=1)] += row["cost_usd"]
    return [(*key, amount) for key, amount in sums.items()]


async def store(conn: asyncpg.Connection, rows: dict[str, dict[str, Any]]) -> None:
    async with conn.transaction():
        claimed = await conn.fetch(_CLAIM, list(rows), [row["timestamp"] for row in rows.values()])
        if new := [rows[event_id] for (event_id,) in claimed]:
            records = [tuple(row.values()) for row in new]
            await conn.copy_records_to_table(
                "costs", schema_name="costmeter", columns=list(new[0]), records=records
            )
            await conn.execute("INSERT INTO batches VALUES ($1)", len(new))
            await conn.execute(_SPEND, *zip(*spend_of(new), strict=True))


def main() -> None:
    uvloop.install()
    topic = os.environ["USAGE_TOPIC"]
    app = faust.App(
        f"{topic}.usual",
        broker=f"kafka://{os.environ['COSTMETER_KAFKA_BOOTSTRAP']}",
        value_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        stream_buffer_maxsize=4 * BATCH,
        broker_max_poll_records=BATCH,
        broker_check_crcs=False,
    )

    @app.on_partitions_assigned.connect
    async def announce(_app: faust.App, assigned: set[faust.types.TP], **_: object) -> None:
        os.write(1, f"partitions: {[each.partition for each in assigned]}\n".encode())

    @app.agent(app.topic(topic))
    async def meter(stream: faust.Stream) -> None:
        conn = await asyncpg.connect(os.environ["COSTMETER_DATABASE_URL"])
        async for values in stream.take(BATCH, within=0.5):
            now = datetime.now(UTC)
            rows = (priced(msgspec.json.decode(value), now) for value in values)
            await store(conn, {row["event_id"]: row for row in rows})

    faust.Worker(app, loglevel="warning").execute_from_commandline()


if __name__ == "__main__":
    main()
