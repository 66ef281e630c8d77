import asyncio
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from costmeter.errors import InvalidInput
from costmeter.ledger.prices import load_book
from costmeter.operations import prices_fill
from costmeter.operations.explain import explain
from costmeter.operations.prices import apply_prices, import_catalogue, sync_catalogue
from costmeter.operations.prices_read import missing_prices, price_changes
from costmeter.operations.prices_warnings import price_warnings
from costmeter.operations.verify import verify
from costmeter.pricing.catalogue import Catalogue, Shelf
from costmeter.pricing.price_file import parse_prices
from tests.pricing.made_up import card

MILLION_IN = {"input": 10**6}


def apply(ledger, *entries, **options):
    return apply_prices(ledger, parse_prices("\n".join(entries)), actor="test", **options)


async def rows(ledger):
    found = await ledger.pool.fetch("SELECT event_id, status, cost_usd, model FROM costmeter.cost_rows")
    return {event_id: tuple(rest) for event_id, *rest in found}


async def test_applying_fills_in_what_it_covers_and_leaves_priced_rows(ledger, store, event):
    await apply(ledger, card())
    await store(
        [
            event(event_id="priced", units=MILLION_IN),
            event(event_id="provisional", units={"cache_read": 10**6}),
            event(event_id="unpriced", model="M1-Dated", units=MILLION_IN),
            event(event_id="unmeasured", model="m1-dated", usage=None),
            event(event_id="uncovered", model="m2", units=MILLION_IN),
        ]
    )
    applied = await apply(
        ledger, card('aliases = ["m1-dated"]\nper_million = { input = 3, cache_read = 0.5 }')
    )
    assert await rows(ledger) == {
        "priced": ("priced", 2, "m1"),
        "provisional": ("priced", Decimal("0.5"), "m1"),
        "unpriced": ("priced", 3, "m1"),
        "unmeasured": ("unmeasured", None, "m1"),
        "uncovered": ("unpriced", None, "m2"),
    }
    assert (applied.filled.rows, applied.filled.difference_usd) == (3, Decimal("1.5"))
    assert "per_million.input 2 -> 3" in applied.changes[0].detail
    assert await verify(ledger) == []
    # The card that priced a row outlives its revision.
    assert (await explain(ledger, "priced")).cards[0].fields["per_million"] == {"input": "2", "output": "10"}


async def test_dry_run_prune_and_history(ledger, store, event):
    await apply(ledger, card(), card(model="m2"))
    await store([event(event_id="provisional", model="m2", units={"cache_read": 10**6})])
    before = (await ledger.current()).prices
    assert [each.change for each in (await apply(ledger, card(), prune=True, dry_run=True)).changes] == [
        "removed"
    ]
    kept = await apply(ledger, card())
    assert (kept.changes, kept.kept, kept.revision) == ([], ["acme/m2"], None)
    async with ledger.pool.acquire() as conn:
        assert await load_book(conn, before) is before
    await apply(ledger, card(), prune=True)
    after = (await ledger.current()).prices
    assert (len(after.own.cards), after.catalogue is before.catalogue) == (1, True)
    assert (await rows(ledger))["provisional"] == ("provisional", 2, "m2")
    history = [(each.change, each.name) for each in await price_changes(ledger) if each.actor == "test"]
    assert history == [("added", "acme/m1"), ("added", "acme/m2"), ("removed", "acme/m2")]
    assert (
        await ledger.pool.fetchval("SELECT count(*) FROM costmeter.audit WHERE action = 'prices.apply'") == 2
    )


async def test_a_file_that_clashes_or_leads_nowhere_applies_nothing(ledger):
    await apply(ledger, card())
    for entry, words in [
        (card('aliases = ["m1"]\nper_unit = { x = 1 }', "m2"), "same start"),
        (card('same_as = "openai/gpt-unheard-of"', "m2"), "leads to no card"),
        (card('same_as = "acme/m2"', "m2"), "leads to no card"),
        (card('currency = "EUR"\nper_unit = { x = 1 }', "m2"), "exchange_rate"),
    ]:
        with pytest.raises(InvalidInput, match=words):
            await apply(ledger, card(model="m3"), entry)
    assert len((await ledger.current()).prices.own.cards) == 1


async def test_two_writers_lose_nothing(ledger):
    await asyncio.gather(*(apply(ledger, card(model=f"m{number}")) for number in range(3)))
    assert len((await ledger.current()).prices.own.cards) == 3


async def test_an_interrupted_fill_shows_and_the_same_command_finishes_it(ledger, store, event, monkeypatch):
    instant = datetime.now(UTC)
    await store([event(units=MILLION_IN, timestamp=instant) for _ in range(10)])
    correct, chunks = prices_fill.correct, []

    async def die_on_the_second_chunk(*arguments, **options):
        chunks.append(await correct(*arguments, **options))
        if len(chunks) == 2:
            raise ConnectionResetError
        return chunks[-1]

    monkeypatch.setattr(prices_fill, "CHUNK_ROWS", 3)
    monkeypatch.setattr(prices_fill, "correct", die_on_the_second_chunk)
    with pytest.raises(ConnectionResetError):
        await apply(ledger, card())
    assert "repeat `prices apply`" in (await price_warnings(ledger))[0]
    assert (await apply(ledger, card())).filled.rows == 7
    assert set((await rows(ledger)).values()) == {("priced", 2, "m1")}
    assert await price_warnings(ledger) == await verify(ledger) == []


async def test_missing_drafts_cards_that_cure_it(ledger, store, event):
    await store(
        [
            *(event(provider="openai", model="gpt-4p", units={"input": 5, "reasoning": 1}) for _ in range(2)),
            event(provider="openai", model="gpt-4p", units={"input": 5, "web_search": 1}, region="eu"),
            event(
                provider="openai", model="gpt-5.4", units={"input": 300_000, "odd unit": 1}, service_tier="x"
            ),
            event(provider="azure", model="gpt-4-0613", units={"cache_read": 1}),
            event(usage={"prompt_tokens": -1}),
            event(usage=None),
        ]
    )
    first, *others = missing = await missing_prices(ledger)
    assert (first.model, first.events, len(others)) == ("gpt-4p", 3, 3)
    assert "openai/gpt-4o" in first.nearest
    drafts = [each.draft for each in missing if each.draft]
    with pytest.raises(InvalidInput, match="not a number"):
        parse_prices(first.draft)
    await apply(ledger, *(each.replace('"?"', "1") for each in drafts))
    assert [each.draft for each in await missing_prices(ledger)] == [None]


async def test_a_newer_catalogue_changes_nothing_until_it_is_synced(ledger, store, event):
    old = (await ledger.current()).prices.catalogue
    cards = {
        each.model: (replace(each, from_catalogue=True).with_id(),) for each in parse_prices(card()).cards
    }
    shelves = {name: lambda name=name: old.shelf(name) for name in old.providers}
    shelves["acme"] = lambda: Shelf(cards, {"m-one": "m1"}, frozenset(), frozenset(), ())
    newer = Catalogue("newer", date(2020, 1, 1), shelves)
    await store([event(event_id="e1", units=MILLION_IN)])
    await import_catalogue(ledger)
    planned = await sync_catalogue(ledger, actor="test", dry_run=True, catalogue=newer)
    assert [(each.change, each.name) for each in planned.changes] == [
        ("added", "acme/m1"),
        ("added", "acme/m-one"),
    ]
    assert (await ledger.current()).prices.catalogue is old
    assert (await sync_catalogue(ledger, actor="test", catalogue=newer)).filled.rows == 1
    assert "The catalogue (newer) was last checked on 2020-01-01" in (await price_warnings(ledger))[0]


async def test_only_a_used_card_goes_stale_and_checking_it_clears_that(ledger, store, event):
    def checked(days_ago, model="m1"):
        day = (datetime.now(UTC) - timedelta(days=days_ago)).date()
        return card(f"checked_on = {day}\nper_million = {{ input = 1 }}", model)

    await apply(ledger, checked(92), checked(92, "unused"))
    await store([event(units=MILLION_IN)])
    [warning] = await price_warnings(ledger)
    assert "acme/m1" in warning
    await apply(ledger, checked(88))
    assert await price_warnings(ledger) == []


async def test_routes(ledger, store, event, api, api_as):
    await apply(ledger, card())
    await store(
        [event(event_id="a/b", tenant_id="t1", units={"input": 1}), event(model="m2", units=MILLION_IN)]
    )
    explained = (await api.get("/v1/events/a%2Fb")).json()
    [line] = explained["lines"]
    assert line == {
        "unit": "input",
        "quantity": "1",
        "rate": "2",
        "per": 10**6,
        "multiplier": "1",
        "cost_usd": "0.000002",
        "card": explained["cards"][0]["card_id"],
    }
    page = (await api.get("/v1/prices?limit=2")).json()
    following = (await api.get(f"/v1/prices?limit=2&cursor={page['next_cursor']}")).json()
    assert page["prices"][0]["name"] == "acme/m1"
    assert len({each["card_id"] for each in page["prices"] + following["prices"]}) == 4
    assert (await api.get("/v1/prices?model=gpt-4o")).json()["prices"][0]["source"] == "catalogue"
    assert [each["model"] for each in (await api.get("/v1/prices/missing")).json()["missing"]] == ["m2"]
    own, other = await api_as("read", tenant_id="t1"), await api_as("read", tenant_id="t2")
    for client, path, status in [
        (own, "/v1/events/a%2Fb", 200),
        (other, "/v1/events/a%2Fb", 404),
        (own, "/v1/prices", 403),
        (own, "/v1/prices/missing", 403),
        (api, "/v1/events/a%00", 404),
        (api, "/v1/prices?model=nothing%00", 404),
        (api, "/v1/prices?at=soon", 400),
    ]:
        assert (await client.get(path)).status_code == status, path
