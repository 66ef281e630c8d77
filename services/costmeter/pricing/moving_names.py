"""Names that a provider has moved from one model to another, where genai-prices knows only one of them."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from costmeter.pricing.card import EARLIEST, LATEST, Card

Cards = dict[str, tuple[Card, ...]]


class _Meaning(NamedTuple):
    """It is confirmed where the provider's own documents say so. Otherwise it is the likeliest."""

    start: datetime
    model: str
    confirmed: bool


def _since(start: str | None, model: str, confirmed: bool = True) -> _Meaning:
    moment = datetime.fromisoformat(start).replace(tzinfo=UTC) if start else EARLIEST
    return _Meaning(moment, model, confirmed)


def _then(first: str, start: str, second: str, confirmed: bool = False) -> list[_Meaning]:
    return [_since(None, first), _since(start, second, confirmed)]


# xAI still takes these retired ids, and bills the model that answers. Other sellers keep the old ones.
_XAI_RETIREMENT = "2026-05-15T19:00"
_XAI_ANNOUNCED = (
    *("grok-3", "grok-4-0709", "grok-4-fast-reasoning", "grok-4-fast-non-reasoning"),
    *("grok-4-1-fast-reasoning", "grok-4-1-fast-non-reasoning"),
)
_HISTORIES: dict[str, dict[str, list[_Meaning]]] = {
    "google": {
        "gemini-flash-latest": [
            *_then("gemini-2.5-flash", "2026-01-21", "gemini-3-flash-preview", confirmed=True),
            _since("2026-05-19", "gemini-3.5-flash"),
            _since("2026-07-21", "gemini-3.6-flash", confirmed=False),
            _since("2026-10-08", "gemini-3.8-flash"),  # from now on, 3.5 to 3.8 all cost the same
        ],
        "gemini-flash-lite-latest": [
            *_then("gemini-2.5-flash-lite", "2026-03-03", "gemini-3.1-flash-lite"),
            _since("2026-07-21", "gemini-3.5-flash-lite", confirmed=False),
        ],
        "gemini-pro-latest": [
            *_then("gemini-2.5-pro", "2026-01-21", "gemini-3-pro-preview", confirmed=True),
            _since("2026-03-09", "gemini-3.1-pro-preview"),
            _since("2026-10-13", "gemini-3.1-pro-preview", confirmed=False),  # Gemini 4 came out
        ],
    },
    "mistral": {
        "mistral-large-latest": [
            *_then("mistral-large", "2025-08-01", "mistral-medium-3-1"),
            _since("2025-12-02", "mistral-large-2512"),
            _since("2026-10-29", "mistral-large-4", confirmed=False),
        ],
        "ministral-3b-latest": _then("ministral-3b", "2025-12-02", "ministral-3b-2512", confirmed=True),
        "ministral-14b-latest": [_since(None, "ministral-14b-2512")],
        "mistral-medium": _then("mistral-medium-3-1", "2026-06-16", "mistral-medium-3-5"),
        # A call that works after its model's retirement was most likely answered by the named successor.
        "codestral-latest": _then("codestral", "2027-01-01", "codestral-2508"),
        "devstral-small-latest": _then("devstral-small", "2026-04-01", "mistral-medium-3-5"),
        "magistral-medium-latest": _then("magistral-medium", "2026-08-01", "mistral-medium-3-5"),
        "magistral-small-latest": _then("magistral-small", "2026-08-01", "mistral-small-2603"),
        "mistral-saba-latest": _then("mistral-saba", "2025-10-01", "mistral-small-latest"),
        "pixtral-12b-latest": _then("pixtral-12b", "2026-01-01", "ministral-14b-2512"),
        "pixtral-large-latest": _then("pixtral-large", "2026-06-01", "mistral-medium-3-5"),
    },
    "xai": {
        "grok-latest": [
            _since(None, "grok-4.3", confirmed=False),
            _since("2026-07-09", "grok-4.5", confirmed=False),
        ],
        "grok-code-fast-1": _then("grok-code-fast-1", _XAI_RETIREMENT, "grok-build-0.1"),
        **{
            name: _then(name, _XAI_RETIREMENT, "grok-4.3", confirmed=name in _XAI_ANNOUNCED)
            for name in (*_XAI_ANNOUNCED, "grok-3-fast", "grok-3-mini", "grok-3-mini-fast")
        },
    },
}


def has_moved(provider: str, name: str) -> bool:
    return name in _HISTORIES.get(provider, ())


def cards_of(provider: str, meanings: Mapping[str, str], cards: Cards) -> Cards:
    """Cards of its own for each such name, with the rates of what it meant at each time."""
    histories = _HISTORIES.get(provider, {})
    if provider == "openrouter":  # these follow each release, and the data records few of the moves
        floating = (name for name in meanings if name.startswith("~") and name.endswith("-latest"))
        histories = {name: [_since(None, meanings[name], confirmed=False)] for name in floating}
    return {name: tuple(_joined(name, history, cards)) for name, history in histories.items()}


def _joined(name: str, history: list[_Meaning], cards: Cards) -> Iterator[Card]:
    for meaning, until in zip(history, [*(each.start for each in history[1:]), LATEST], strict=True):
        for card in cards[meaning.model]:
            start, end = max(card.start, meaning.start), min(card.effective_until or LATEST, until)
            if start < end:
                yield replace(
                    card,
                    model=name,
                    effective_from=None if start == EARLIEST else start,
                    effective_until=None if end == LATEST else end,
                    unconfirmed=not meaning.confirmed,
                ).with_id()
