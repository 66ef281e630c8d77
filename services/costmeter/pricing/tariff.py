"""A card made ready for one tier, region and stretch of time, so that a unit takes one multiplication."""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal

from msgspec import Struct

from costmeter.money import EXACT, ONE, multiply, subtract
from costmeter.pricing.card import ANY_REGION, REQUESTS, Card, Hours, Rates, Tier
from costmeter.usage.units import CACHE_READ_UNITS, CACHE_WRITE_UNITS, MODALITIES, PARENTS, TOKEN_UNITS

_BASE_TIER = Tier()
_SAME_WHEN_RESOLD = (None, "batch", "flex")


class Rate(Struct, gc=False):
    usd: Decimal  # for one unit, with every multiplier
    listed: Decimal  # for a million tokens, or for one of any other unit
    multiplier: Decimal | None
    saving_usd: Decimal | None = None  # for one cached token, against a fresh one
    gap: str | None = None  # what the card lacks, where this is a stand-in


Table = dict[str, Rate]


class Step(Struct):
    above_input_tokens: int
    whole_request: bool
    table: Table
    gap: str | None = None


class Tariff(Struct):
    card: Card
    checked_on: date | None
    table: Table
    steps: tuple[Step, ...]  # lowest first
    gaps: tuple[str, ...]  # the multipliers that the card lacks
    adjusts_units: bool  # the card has a fee per request, or a minimum
    by_hours: tuple[tuple[Hours, "Tariff"], ...] = ()

    def at(self, moment: datetime) -> "Tariff":
        return next((tariff for hours, tariff in self.by_hours if hours.cover(moment)), self)


class Terms(Struct, frozen=True):
    """What a card is read under."""

    service_tier: str | None
    region: str | None
    factor: Decimal  # the discount and the exchange rate, which scale every rate
    checked_on: date | None
    reseller: str | None  # who bills, where the card is the maker's


def compile_tariff(card: Card, terms: Terms) -> Tariff:
    tariff = _compile(card, terms, card.per_million, ONE)
    tariff.by_hours = tuple(
        (hours, _compile(card, terms, hours.per_million or card.per_million, hours.multiplier))
        for hours in card.time_of_day
    )
    return tariff


def _compile(card: Card, terms: Terms, per_million: Rates, multiplier: Decimal) -> Tariff:
    tier = card.service_tiers.get(terms.service_tier) if terms.service_tier else _BASE_TIER
    region = card.regions.get(terms.region, card.regions.get(ANY_REGION)) if terms.region else ONE
    gaps = ["no confirmed price (the provider moves this name between models)"] if card.unconfirmed else []
    if tier is None:
        gaps.append(f"no multiplier for service tier {terms.service_tier!r} (counted as 1)")
        tier = _BASE_TIER
    elif terms.reseller and terms.service_tier not in _SAME_WHEN_RESOLD:
        gaps.append(
            f"no rates for service tier {terms.service_tier!r} at {terms.reseller} (the maker's are used)"
        )
    if region is None:
        gaps.append(f"no multiplier for region {terms.region!r} (counted as 1)")
        region = ONE
    elif terms.reseller and terms.region:
        gaps.append(f"no multiplier for region {terms.region!r} at {terms.reseller} (the maker's is used)")
    for factor in (tier.multiplier, region, terms.factor):
        multiplier = multiply(multiplier, factor)
    fees = _rates(card.per_unit | tier.per_unit, 0, terms.factor)

    def table(rates: Rates, where: str = "") -> Table:
        return _with_stand_ins(fees | _rates(rates, 6, multiplier), card.from_catalogue, where)

    base = (
        table(tier.per_million, f" at tier {terms.service_tier!r}")
        if tier.per_million
        else table(per_million)
    )
    steps = []
    for step in tier.long_context or card.long_context:
        above = f" above {step.above_input_tokens} input tokens"
        if tier.per_million and not tier.long_context:
            gap = f"no rates for service tier {terms.service_tier!r}{above} (charged as below that)"
            steps.append(Step(step.above_input_tokens, True, base, gap))
        else:
            whole_request = step.applies_to == "request"
            steps.append(Step(step.above_input_tokens, whole_request, table(step.per_million, above)))
    adjusts_units = REQUESTS in base or bool(card.minimum)
    return Tariff(card, terms.checked_on, base, tuple(steps), tuple(gaps), adjusts_units)


def _rates(rates: Rates, digits: int, multiplier: Decimal) -> Table:
    """`rates` are for 10^`digits` of each unit."""
    table = {}
    for unit, rate in rates.items():
        each = EXACT.scaleb(rate, -digits)
        listed = EXACT.scaleb(each, 6) if unit in TOKEN_UNITS else each
        table[unit] = Rate(multiply(each, multiplier), listed, None if multiplier == ONE else multiplier)
    return table


def _with_stand_ins(listed: Table, from_catalogue: bool, where: str) -> Table:
    table = dict(listed)
    for unit in PARENTS.keys() - listed.keys():
        parent, sure = unit, True
        while parent not in listed and parent in PARENTS:
            sure = sure and _costs_as_parent(parent, listed, from_catalogue)
            parent = PARENTS[parent]
        if rate := listed.get(parent):
            gap = None if sure else f"no rate for {unit}{where} (charged as {parent})"
            table[unit] = Rate(rate.usd, rate.listed, rate.multiplier, gap=gap)
    for unit in (CACHE_READ_UNITS | CACHE_WRITE_UNITS) & table.keys():
        fresh = table.get(unit.replace("cache_read", "input") if unit in CACHE_READ_UNITS else "input")
        if fresh:
            rate = table[unit]
            saving = subtract(fresh.usd, rate.usd) or None
            table[unit] = Rate(rate.usd, rate.listed, rate.multiplier, saving, rate.gap)
    return table


def _costs_as_parent(unit: str, listed: Mapping[str, Rate], from_catalogue: bool) -> bool:
    """The catalogue lists what a provider prices apart, so there some silences are answers."""
    if unit == "reasoning":
        return True
    if unit in CACHE_WRITE_UNITS:
        return from_catalogue and "cache_write" not in listed
    return from_catalogue and unit.endswith(MODALITIES)
