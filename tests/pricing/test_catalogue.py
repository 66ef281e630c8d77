import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers

from costmeter.pricing.book import PriceBook
from costmeter.pricing.catalogue import Catalogue
from costmeter.pricing.moving_names import has_moved
from costmeter.pricing.packaged import packaged_catalogue
from costmeter.pricing.price_file import parse_prices
from costmeter.pricing.views import PriceEntry
from costmeter.usage.providers import provider_id
from tests.pricing.made_up import book, call, card

M = 1_000_000
BOOK = PriceBook.load()
SONNET_ON_BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("provider", "sent", "model"),
    [
        ("anthropic", "claude-haiku-4-5-20251001", "claude-haiku-4-5"),
        ("anthropic", "anthropic/claude-haiku-4.5", "claude-haiku-4-5"),
        ("anthropic", "claude-haiku-4-5-ultra", None),
        ("anthropic", "claude-opus-4-5-1", None),
        ("openai", "gpt-4o-2024-08-06", "gpt-4o"),
        ("openai", "gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("openai", "gpt-4o-2026-12-12", None),  # its snapshots differ in price
        ("openai", "gpt-5.2-20251211", "gpt-5.2"),
        ("openai", "gpt-5-nano-pro", None),
        ("openai", "ft:gpt-4o-mini-2024-07-18:acme::x1", "ft:gpt-4o-mini"),
        ("azure", "gpt-5-2025-08-07", "gpt-5"),
        ("google", "models/gemini-2.5-pro-preview-05-06", "gemini-2.5-pro"),
        ("google", "gemini-2.0-flash-001", "gemini-2.0-flash"),
        ("google", "claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("google", "gemini-2.5-pro-deep-think", None),
        ("mistral", "mistral-large-2799", None),
        ("aws", f"eu.{SONNET_ON_BEDROCK}", f"regional.{SONNET_ON_BEDROCK}"),
        (
            "aws",
            f"arn:aws:bedrock:us-east-1:1:inference-profile/global.{SONNET_ON_BEDROCK}",
            f"global.{SONNET_ON_BEDROCK}",
        ),
        ("aws", "us.amazon.nova-pro-v1:0", "amazon.nova-pro-v1:0"),
        ("aws", "eu.amazon.nova-pro-v1:0", None),  # dearer than in the US
        ("aws", "eu.amazon.nova-2-lite-v1:0", None),
        ("aws", f"us-gov.{SONNET_ON_BEDROCK}", None),
        ("azure", "deepseek-r1", None),  # dearer than at DeepSeek
        ("aws", "amazon.nova-pro-v2:0", None),
        ("google", "xai/grok-4.3", "grok-4.3"),
        ("cerebras", "qwen-3-coder-480b", None),  # listed, with no rates
    ],
)
def test_names(provider, sent, model):
    cost = BOOK.price(call({"input": 1}, sent, provider))
    assert (cost.model if cost.status == "priced" else None) == model


@pytest.mark.parametrize(
    ("name", "units", "fields", "status", "cost"),
    [
        (
            "anthropic/claude-haiku-4-5",
            {"input": M, "web_search": 1},
            {"service_tier": "batch"},
            "priced",
            "0.51",
        ),
        ("anthropic/claude-opus-4-6", {"input": 1000}, {"region": "us"}, "priced", "0.0055"),
        ("anthropic/claude-opus-4-6", {"input": M}, {"at": "2026-03-12T23:59Z"}, "priced", "10"),
        ("anthropic/claude-opus-4-6", {"input": M}, {"at": "2026-03-13T00:00Z"}, "priced", "5"),
        ("anthropic/claude-haiku-4-5", {"input_image": M, "web_fetch": 2}, {}, "priced", "1"),
        ("anthropic/claude-haiku-4-5", {"input": M}, {"service_tier": "turbo"}, "provisional", "1"),
        ("google/claude-4-sonnet", {"cache_write_1h": 1000}, {}, "provisional", "0.00375"),
        ("google/gemini-2.5-flash", {"cache_read": M}, {"service_tier": "batch"}, "priced", "0.03"),
        ("google/gemini-2.5-flash", {"cache_read": M}, {"service_tier": "flex"}, "priced", "0.03"),
        ("google/gemini-2.0-flash", {"input": M}, {"service_tier": "batch"}, "priced", "0.05"),
        ("google/gemini-2.0-flash", {"cache_read": M}, {"service_tier": "batch"}, "provisional", "0.05"),
        ("groq/openai/gpt-oss-120b", {"cache_read": M}, {"service_tier": "batch"}, "priced", "0.075"),
        ("openai/gpt-3.5-turbo-1106", {"input": M}, {"service_tier": "batch"}, "provisional", "1"),
        ("azure/gpt-5.4", {"input": 100_000}, {"service_tier": "priority"}, "provisional", "0.5"),
        ("azure/gpt-4o", {"input": M}, {"region": "eu"}, "provisional", "2.5"),
        ("xai/grok-4.3", {"input": 200_000}, {"service_tier": "batch"}, "priced", "0.4"),
        ("azure/gpt-5.4", {"input": 100_000}, {"service_tier": "flex"}, "priced", "0.125"),
        ("openai/gpt-5.4", {"input": 100_000}, {"region": "eu"}, "priced", "0.275"),
        ("openai/gpt-4o", {"cache_write": M}, {"region": "eu"}, "priced", "2.5"),
        ("openai/gpt-4", {"cache_read": M}, {}, "provisional", "30"),
        ("openai/gpt-6.3-astra", {"cache_write_12h": 100_000}, {}, "priced", "1.6"),
        ("openai/whisper-1", {"audio_seconds": 60}, {}, "priced", "0.006"),
        ("openai/omni-moderation-latest", {"input": M}, {}, "priced", "0"),
        ("mistral/mistral-large-2411", {"cache_read": M}, {}, "priced", "0.2"),
        ("perplexity/sonar", {"input": M}, {}, "priced", "1.012"),
        ("deepseek/deepseek-v4-pro", {"input": M}, {"at": "2026-06-01T02:00Z"}, "priced", "0.435"),
        ("deepseek/deepseek-v4-pro", {"input": M}, {"at": "2026-08-22T02:00Z"}, "priced", "1.32"),
        ("deepseek/deepseek-v4-pro", {"input": M}, {"at": "2026-08-29T02:00Z"}, "priced", "0.66"),
        ("deepseek/deepseek-v4-pro", {"input": M}, {"at": "2026-08-31T02:00Z"}, "priced", "1.32"),
        ("deepseek/deepseek-chat", {"input": M}, {"at": "2025-09-05T15:59Z"}, "priced", "0.27"),
        ("deepseek/deepseek-chat", {"input": M}, {"at": "2025-09-05T16:00Z"}, "priced", "0.56"),
    ],
)
def test_published_rules(name, units, fields, status, cost):
    provider, model = name.split("/", 1)
    result = BOOK.price(call(units, model, provider, **fields))
    assert (result.status, result.cost_usd) == (status, Decimal(cost))


def test_own_card_wins_while_it_is_in_force_under_any_name_of_the_model():
    own = card("effective_until = 2026-06-30\nper_million = { input = 1 }", "gpt-4o", "openai")
    prices = book(own, card('same_as = "azure/gpt-4o"', "prod", "azure"), catalogue=packaged_catalogue())
    assert prices.price(call({"input": M}, "gpt-4o-2024-08-06", "openai")).cost_usd == 1
    assert prices.price(call({"input": M}, "gpt-4o", "openai", "2026-07-01T00:00Z")).cost_usd == Decimal(
        "2.5"
    )
    assert prices.price(call({"input": M}, "prod", "azure")).cost_usd == Decimal("2.5")


def test_it_is_stored_whole_dated_and_free_of_float_noise():
    packaged = packaged_catalogue()
    cards = list(Catalogue.decode(packaged.encode()).cards())
    assert {each.id: each for each in cards} == {each.id: each for each in packaged.cards()}
    assert len({each.id for each in cards}) == len(cards)
    assert packaged.checked_on
    assert (
        max(len(rate.normalize().as_tuple().digits) for each in cards for rate in each.per_million.values())
        <= 12
    )
    assert all(not any(each.per_million.values()) for each in cards if each.model.endswith(":free"))


def test_any_card_can_be_copied_into_a_price_file():
    for each in random.Random(1).sample(list(packaged_catalogue().cards()), 300):
        [copy] = parse_prices(PriceEntry.of(each).toml).cards
        assert (copy.per_million, copy.service_tiers) == (each.per_million, each.service_tiers)


def test_every_model_agrees_with_genai_prices():
    """Left out are only the kinds of difference that docs/prices.md lists."""
    chance, compared = random.Random(7), 0
    for provider in providers:
        for model in provider.models:
            at = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(minutes=chance.randrange(800 * 24 * 60))
            batch = next((each for each in model.price_variants or () if "processing" in each.when), None)
            batch = batch if batch and (not batch.constraint or batch.constraint.active(at)) else None
            fresh, read, written, output = (chance.randrange(1, 10 ** chance.randint(2, 6)) for _ in range(4))
            theirs = model.calc_price(
                genai_prices.Usage(
                    input_tokens=fresh + read + written,
                    cache_read_tokens=read,
                    cache_write_tokens=written,
                    output_tokens=output,
                ),
                provider,
                genai_request_timestamp=at,
                price_context={"processing": "batch"} if batch else None,
            )
            units = {"input": fresh, "cache_read": read, "cache_write": written, "output": output}
            event = call(
                units, model.id, provider_id(provider.id), at.isoformat(), service_tier=batch and "batch"
            )
            ours = BOOK.price(event)
            if _differs_on_purpose(provider, model, theirs.model_price) or ours.model != model.id.lower():
                continue
            assert (ours.cost_usd or 0) == theirs.total_price, (provider.id, model.id, at)
            compared += 1
    assert compared > 2500


def _differs_on_purpose(provider, model, price):
    noisy = any(
        isinstance(rate, Decimal) and len(rate.as_tuple().digits) > 12 for rate in vars(price).values()
    )
    return (
        noisy
        or has_moved(provider_id(provider.id), model.id)
        or (model.id.startswith(("deepseek-v4-", "deepseek-flash")) and provider.id == "deepseek")
        or (provider.id == "mistral" and not price.cache_read_mtok)
    )
