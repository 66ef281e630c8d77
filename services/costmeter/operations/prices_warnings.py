"""What `status` has to say about prices."""

from datetime import UTC, datetime, timedelta

from costmeter.ledger import prices as stored
from costmeter.ledger import reprice, sums
from costmeter.operations.ledger import Ledger
from costmeter.reports.cubes import UNIT_SUMS
from costmeter.reports.selection import Selection, Span

STALE_AFTER = timedelta(days=90)
USED_WITHIN = timedelta(days=30)


async def price_warnings(ledger: Ledger) -> list[str]:
    """Stale cards in recent use, and work on prices that was left half done."""
    now = datetime.now(UTC)
    async with ledger.snapshot() as conn:
        book = (await ledger.configuration_in(conn)).prices
        since = (now - USED_WITHIN).replace(hour=0, minute=0, second=0, microsecond=0)
        groups = await sums.sums(conn, Selection(("card",), UNIT_SUMS, Span(since)))
        used = await stored.find_cards(conn, [group.key[0] for group in groups if group.key[0]])
        filled, runs = await stored.is_filled(conn), await reprice.unfinished(conn)
    # What counts is the card in force now: the one that priced those calls may have been checked since.
    current = (book.card_for(card.provider, card.model, now) for card in used.values())
    cards = {card.name: card for card in current if card}
    oldest = (now - STALE_AFTER).date()
    warnings = [
        f"The card for {name} was last checked on {card.checked_on}: check its rates, and update checked_on."
        for name, card in sorted(cards.items())
        if card.checked_on and card.checked_on < oldest
    ]
    checked_on = book.catalogue.checked_on
    if checked_on and checked_on < oldest and any(card.from_catalogue for card in cards.values()):
        cure = "upgrade costmeter, then run `costmeter prices sync`"
        warnings.append(f"The catalogue ({book.catalogue.source}) was last checked on {checked_on}: {cure}.")
    if not filled:
        warnings.append(
            "Some rows may still wait for the newest prices: repeat `prices apply` or `sync --yes`."
        )
    if runs:
        warnings.append(
            "A re-pricing is unfinished: unless it is still running, run `costmeter reprice --resume`."
        )
    return warnings
