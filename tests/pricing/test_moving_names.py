import re
from decimal import Decimal

import pytest

from costmeter.pricing.book import PriceBook
from costmeter.pricing.moving_names import has_moved
from costmeter.pricing.packaged import packaged_catalogue
from tests.pricing.made_up import book, call, card

BOOK = PriceBook.load()
UNITS = {"input": 100_000}


@pytest.mark.parametrize(
    ("name", "at", "status", "cost"),
    [
        ("mistral/mistral-large-latest", "2025-06-01T00:00Z", "priced", "0.2"),
        ("mistral/mistral-large-latest", "2025-12-02T00:00Z", "priced", "0.05"),
        ("mistral/mistral-large-latest", "2026-10-28T23:59Z", "priced", "0.05"),
        ("mistral/mistral-large-latest", "2026-10-29T00:00Z", "provisional", "0.07"),
        ("mistral/mistral-large-2411", "2026-12-01T00:00Z", "priced", "0.2"),
        ("mistral/magistral-small-latest", "2026-07-31T00:00Z", "priced", "0.05"),
        ("mistral/magistral-small-latest", "2026-08-01T00:00Z", "provisional", "0.015"),
        ("mistral/ministral-3b-latest", "2026-08-01T00:00Z", "priced", "0.01"),
        ("google/models/gemini-flash-latest", "2026-02-01T00:00Z", "priced", "0.05"),
        ("google/gemini-flash-latest", "2026-06-01T00:00Z", "priced", "0.15"),
        ("google/gemini-flash-latest", "2026-08-01T00:00Z", "provisional", "0.075"),
        ("google/gemini-flash-latest", "2027-01-01T00:00Z", "priced", "0.15"),
        ("google/gemini-pro-latest", "2025-12-01T00:00Z", "priced", "0.125"),
        ("xai/grok-4-latest", "2026-05-15T18:59Z", "priced", "0.3"),
        ("xai/grok-4-latest", "2026-05-15T19:00Z", "priced", "0.125"),
        ("xai/grok-4-fast", "2026-06-01T00:00Z", "priced", "0.125"),
        ("azure/grok-4", "2026-06-01T00:00Z", "priced", "0.3"),
        ("xai/grok-3-mini-latest", "2026-06-01T00:00Z", "provisional", "0.125"),
        ("xai/grok-latest", "2026-12-01T00:00Z", "provisional", "0.2"),
        ("openrouter/~openai/gpt-latest", "2026-12-01T00:00Z", "provisional", "0.5"),
    ],
)
def test_a_name_costs_what_it_meant_then_or_is_provisional(name, at, status, cost):
    provider, model = name.split("/", 1)
    result = BOOK.price(call(UNITS, model, provider, at))
    assert (result.status, result.cost_usd) == (status, Decimal(cost))
    assert (status == "provisional") == ("moves this name" in (result.reason or ""))


def test_a_card_of_ones_own_settles_the_doubt():
    own = card('same_as = "mistral/mistral-large-4"', "mistral-large-latest", "mistral")
    event = call(UNITS, "mistral-large-latest", "mistral", "2026-12-01T00:00Z")
    result = book(own, catalogue=packaged_catalogue()).price(event)
    assert (result.status, result.cost_usd) == ("priced", Decimal("0.07"))


def test_every_latest_name_without_a_version_has_been_checked():
    """A new one in the data needs a history, or a place here if all that it has meant cost the same."""
    catalogue = packaged_catalogue()
    unchecked = {
        name.rpartition("/")[2].removesuffix("-latest")
        for provider in catalogue.providers
        for name, model in catalogue.shelf(provider).aliases.items()
        if re.fullmatch(r"\D+-latest", name) and not (has_moved(provider, model) or model.endswith("-latest"))
    }
    assert unchecked == {
        *("codex-mini", "omni-moderation", "text-moderation", "voxtral-mini", "voxtral-small"),
        *("guardian-decider", "jev", "pplx-decider", "pplx-decider-flash"),
    }
