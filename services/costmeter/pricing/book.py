"""The price book: the user's cards over the catalogue, and the pricer."""

from datetime import datetime
from functools import cached_property, lru_cache
from os import PathLike

from msgspec import Struct

from costmeter.money import MAX_AMOUNT, ONE, ZERO, multiply
from costmeter.pricing.card import Card
from costmeter.pricing.catalogue import NO_CATALOGUE, Catalogue
from costmeter.pricing.charge import Units, add_part, charge
from costmeter.pricing.cost import STATED_CHARGE, Cost, Line
from costmeter.pricing.lookup import Lookup, Span, share_paid
from costmeter.pricing.price_list import PriceList
from costmeter.pricing.tariff import Tariff, Terms, compile_tariff
from costmeter.usage.event import Event
from costmeter.usage.providers import provider_id

# Model, tier and region names are users' input, so what is remembered about them is bounded.
_MAX_NAMES = 2048
_MAX_SPANS = 8

# Where a model's name is looked for when no provider is given: makers before resellers.
_MAKERS = ("openai", "anthropic", "google", "xai", "mistral", "deepseek", "cohere", "aws", "groq")

_UNMEASURED = "the event has no usage, units or stated charge: send it again, with its id, once one is known"


class _Resolved(Struct):
    """What a model costs from `start` to just before `end`: a tariff, or the reason that there is none."""

    start: datetime
    end: datetime
    model: str
    tariff: Tariff | None
    reason: str | None = None


class PriceBook:
    """Immutable, and safe to share between threads."""

    def __init__(self, own: PriceList | None = None, catalogue: Catalogue = NO_CATALOGUE) -> None:
        self.own = own or PriceList()
        self.catalogue = catalogue
        self.lookup = Lookup(self.own, catalogue)
        self._resolved: dict[tuple[str, str, str | None, str | None], tuple[_Resolved, ...]] = {}
        self._resolutions = 0
        self.providers_of = lru_cache(_MAX_NAMES)(self._find_providers)
        self._model_ids = lru_cache(_MAX_NAMES)(self._find_model_id)

    @classmethod
    def load(cls, prices: str | PathLike[str] | None = None, *, catalogue: bool = True) -> "PriceBook":
        """A book with no server: the cards in the TOML file `prices`, over the packaged catalogue."""
        from costmeter.pricing.packaged import packaged_catalogue
        from costmeter.pricing.price_file import read_price_file

        own = None if prices is None else read_price_file(prices)
        return cls(own, packaged_catalogue() if catalogue else NO_CATALOGUE)

    def price(self, event: Event) -> Cost:
        """Never raises: what cannot be priced gets a status and a reason."""
        if (
            event.reported_cost_usd is not None
            or event.problem
            or not (event.measured and event.provider_billed)
        ):
            return self._without_rates(event)
        cost = self._charge(event, event.model, event.units)
        if cost.cost_usd is None:
            return cost
        for part in event.parts:
            add_part(cost, self._charge(event, part.model, part.units), part.units)
        if cost.cost_usd > MAX_AMOUNT:
            reason = "the cost is past the limit of $10^15: check the event's quantities and the card's rates"
            return Cost("unpriced", None, cost.model, [], reason)
        return cost

    def model_id(self, provider: str | None, model: str) -> str:
        """The model as a dimension: its card's id, or with no card its name in lower case."""
        return self._model_ids(provider, model)

    def card(self, card_id: str) -> Card | None:
        """A card of this book. The ledger also keeps those of earlier revisions."""
        own = next((card for card in self.own.cards if card.id == card_id), None)
        return own or self._catalogue_cards.get(card_id)

    def card_for(self, provider: str, model: str, moment: datetime) -> Card | None:
        """The card whose rates a call to `model` gets."""
        chain = self.lookup.chain(provider_id(provider), model.strip().lower(), Span(moment))
        return chain[-1] if chain and not chain[-1].same_as else None

    @cached_property
    def _catalogue_cards(self) -> dict[str, Card]:
        return {card.id: card for card in self.catalogue.cards()}

    def _find_providers(self, model: str) -> tuple[str, ...]:
        """The providers that know this name: those with a card of the user's, then the main ones."""
        candidates = dict.fromkeys([*(card.provider for card in self.own.cards), *_MAKERS])
        return tuple(each for each in candidates if self.lookup.model_id(each, model.strip().lower()))

    def _find_model_id(self, provider: str | None, model: str) -> str:
        name = model.strip().lower()
        providers = (provider_id(provider),) if provider else self.providers_of(name)
        return (self.lookup.model_id(providers[0], name) if providers else None) or name

    def _without_rates(self, event: Event) -> Cost:
        model, stated = self._at(event, event.model).model, event.reported_cost_usd
        if not event.provider_billed:
            return Cost("priced", ZERO, model, [])
        if stated is not None and stated >= 0:
            return Cost("priced", stated, model, [Line(STATED_CHARGE, 1, stated, stated)])
        if event.problem or stated is not None:
            reason = event.problem or "the stated charge is negative: send what was charged, not a credit"
            return Cost("unpriced", None, model, [], reason)
        return Cost("unmeasured", None, model, [], _UNMEASURED)

    def _charge(self, event: Event, model: str, units: Units) -> Cost:
        resolved = self._at(event, model)
        tariff = resolved.tariff
        if tariff is None:
            return Cost("unpriced", None, resolved.model, [], resolved.reason)
        return charge(tariff.at(event.timestamp) if tariff.by_hours else tariff, units, event.request_count)

    def _at(self, event: Event, model: str) -> _Resolved:
        key = (event.provider, model, event.service_tier, event.region)
        known = self._resolved.get(key, ())
        for resolved in known:
            if resolved.start <= event.timestamp < resolved.end:
                return resolved
        self._resolutions += 1
        if self._resolutions > _MAX_NAMES:
            self._resolved, self._resolutions = {}, 1
        resolved = self._resolve(event, model.lower())
        self._resolved[key] = (resolved, *known[: _MAX_SPANS - 1])
        return resolved

    def _resolve(self, event: Event, name: str) -> _Resolved:
        span = Span(event.timestamp)
        chain = self.lookup.chain(event.provider, name, span)
        if not chain or chain[-1].same_as:
            reason = self._why_no_card(event.provider, name, chain)
            return _Resolved(span.start, span.end, self.model_id(event.provider, name), None, reason)
        card = chain[-1]
        exchange = self.lookup.exchange_rate(card.currency, span)
        if exchange is None and card.currency != "USD":
            reason = (
                f"the card for {card.name} is in {card.currency}, which has no exchange rate at this time: "
                "add an [[exchange_rate]] that starts earlier"
            )
            return _Resolved(span.start, span.end, card.model, None, reason)
        discount = self.lookup.discount(event.provider, name, chain, span)
        factor = multiply(exchange.usd if exchange else ONE, share_paid(discount))
        checked_on = self.catalogue.checked_on if card.from_catalogue else card.checked_on
        seller = (chain[-2].same_as or "").partition("/")[0] if len(chain) > 1 else event.provider
        reseller = None if seller == card.provider else seller
        terms = Terms(event.service_tier, event.region, factor, checked_on, reseller)
        return _Resolved(span.start, span.end, card.model, compile_tariff(card, terms))

    def _why_no_card(self, provider: str, name: str, chain: list[Card]) -> str:
        if chain:
            target = chain[-1].same_as
            return f"{provider}/{name} is the same as {target}, which has no card at this time: add one"
        if self.lookup.own_cards(provider, name):
            return (
                f"no card for {provider}/{name} is in force at this time: add one whose dates cover the call"
            )
        return (
            f"no card for {provider}/{name}: add one to a price file (`costmeter prices missing` drafts it)"
        )
