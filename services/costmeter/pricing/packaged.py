"""The catalogue, built from the data of the installed genai-prices."""

from collections.abc import Iterator
from datetime import date
from functools import cache, partial

from genai_prices import __version__, data
from genai_prices import types as source

from costmeter.pricing import moving_names, names, published
from costmeter.pricing.card import Card, newest
from costmeter.pricing.catalogue import Catalogue, Shelf
from costmeter.pricing.packaged_cards import cards_of
from costmeter.usage.providers import provider_id

# The data dates no price check, so this is the last one that a version's notes mention.
CHECKED_ON = {"0.4.2": date(2026, 12, 21)}


@cache
def packaged_catalogue() -> Catalogue:
    loaders = {provider_id(provider.id): partial(_shelf, provider) for provider in data.providers}
    return Catalogue(f"genai-prices {__version__}", CHECKED_ON.get(__version__), loaders)


def _shelf(provider: source.Provider) -> Shelf:
    seller = provider_id(provider.id)
    models: dict[str, source.ModelInfo] = {}
    for model in (*provider.models, *_resold_unmoved(provider)):
        models.setdefault(model.id.lower(), model)
    literals = [(model_id, *each) for model_id, model in models.items() for each in _literals(model.match)]
    # A whole name outranks an id, and an id the stem of a pattern. Within each, the first model wins.
    ranked = [(name, model_id) for model_id, name, whole in literals if whole]
    ranked += [(model_id, model_id) for model_id in models]
    ranked += [(name, model_id) for model_id, name, whole in literals if not whole]
    ranked += [(name, model_id) for model_id in models for name in published.other_names(seller, model_id)]
    meanings = {name: each for name, each in reversed(ranked) if not published.costs_more_there(seller, name)}
    makers = map(provider_id, provider.fallback_model_providers or ())
    cards = {model_id: cards_of(seller, model) for model_id, model in models.items()}
    moved = moving_names.cards_of(seller, meanings, cards)
    meanings |= {name: name for name in moved}
    cards |= moved
    return Shelf(
        cards=cards,
        aliases={name: model_id for name, model_id in meanings.items() if name != model_id},
        open_names=frozenset(name for _, name, whole in literals if not whole),
        dated_apart=_dated_apart(meanings, cards),
        resells=tuple(maker for maker in makers if published.resells_at_list_price(seller, maker)),
    )


def _resold_unmoved(provider: source.Provider) -> Iterator[source.ModelInfo]:
    """A reseller goes on serving a model after its maker has given the id to another."""
    for maker in data.providers:
        if maker.id in (provider.fallback_model_providers or ()):
            yield from (
                each for each in maker.models if moving_names.has_moved(provider_id(maker.id), each.id)
            )


def _literals(clause: source.MatchLogic) -> Iterator[tuple[str, bool]]:
    """The names in a match rule, and whether each is whole or the stem of a pattern."""
    match clause:
        case source.ClauseOr(inner) | source.ClauseAnd(inner):
            for each in inner:
                yield from _literals(each)
        case source.ClauseEquals(name) | source.ClauseEndsWith(name):
            yield name.lower().lstrip("/"), True
        case source.ClauseStartsWith(stem) | source.ClauseContains(stem):
            yield stem.lower().rstrip("-@:."), False


def _dated_apart(meanings: dict[str, str], cards: dict[str, tuple[Card, ...]]) -> frozenset[str]:
    def rates(model_id: str) -> object:
        card = newest(cards[model_id])
        return card and (card.per_million.get("input"), card.per_million.get("output"))

    dated = ((names.undated(name), model_id) for name, model_id in meanings.items())
    return frozenset(
        stem for stem, model_id in dated if stem in meanings and rates(meanings[stem]) != rates(model_id)
    )
