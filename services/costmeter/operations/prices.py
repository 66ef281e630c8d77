"""Changing the prices in force: the user's own, and the catalogue."""

from pydantic import BaseModel

from costmeter.errors import InvalidInput
from costmeter.ledger import prices as stored
from costmeter.ledger.database import Connection
from costmeter.operations.ledger import Ledger
from costmeter.operations.prices_fill import Filled, fill_in
from costmeter.pricing.book import PriceBook
from costmeter.pricing.catalogue import Catalogue
from costmeter.pricing.price_list import PriceList, changes
from costmeter.pricing.views import PriceChange


class Applied(BaseModel):
    changes: list[PriceChange]
    kept: list[str] = []  # stored entries that the file lacks, and that `prune` would remove
    revision: int | None = None  # None when nothing was stored
    filled: Filled | None = None  # None in a dry run


async def import_catalogue(ledger: Ledger) -> None:
    """Give a ledger that has no catalogue the packaged one. Later ones come only by `sync_catalogue`."""
    async with ledger.pool.acquire() as conn:
        if await stored.has_catalogue(conn):
            return
    catalogue = _packaged()
    async with ledger.reconfigure("migrate", "prices.import", {"catalogue": catalogue.source}) as conn:
        if not await stored.has_catalogue(conn):
            await _store_catalogue(conn, "migrate", catalogue)
    await fill_in(ledger, "migrate")


async def apply_prices(
    ledger: Ledger,
    prices: PriceList,
    *,
    actor: str,
    source: str = "prices",
    prune: bool = False,
    dry_run: bool = False,
) -> Applied:
    """Store `prices`, and price the rows that waited for them. Applying again finishes an interrupted one."""
    book = (await ledger.current()).prices
    _, applied = _plan(book, prices, source, prune)
    if dry_run:
        return applied
    if applied.changes:
        detail: dict[str, object] = {"source": source}
        async with ledger.reconfigure(actor, "prices.apply", detail) as conn:
            book = await stored.load_book(conn, book)
            own, applied = _plan(book, prices, source, prune)
            applied.revision = await stored.add_revision(conn, actor, own, book.catalogue.id)
            detail |= applied.model_dump(mode="json", include={"revision", "changes"})
    applied.filled = await fill_in(ledger, actor)
    return applied


async def sync_catalogue(
    ledger: Ledger, *, actor: str, dry_run: bool = False, catalogue: Catalogue | None = None
) -> Applied:
    """Move to `catalogue`, by default the one that this release of costmeter holds."""
    old, new = (await ledger.current()).prices.catalogue, catalogue or _packaged()
    applied = Applied(changes=[*map(PriceChange.of, changes(old.cards(), new.cards())), *_renamed(old, new)])
    if dry_run:
        return applied
    if old.id != Catalogue.id_of(new.encode()):
        detail = {"from": old.source, "to": new.source, "changes": len(applied.changes)}
        async with ledger.reconfigure(actor, "prices.sync", detail) as conn:
            applied.revision = await _store_catalogue(conn, actor, new)
    applied.filled = await fill_in(ledger, actor)
    return applied


def _packaged() -> Catalogue:
    from costmeter.pricing.packaged import packaged_catalogue  # slow and large, and no service needs it

    return packaged_catalogue()


async def _store_catalogue(conn: Connection, actor: str, catalogue: Catalogue) -> int:
    own = (await stored.load_book(conn)).own
    return await stored.add_revision(conn, actor, own, await stored.add_catalogue(conn, catalogue))


def _plan(book: PriceBook, prices: PriceList, source: str, prune: bool) -> tuple[PriceList, Applied]:
    own = prices if prune else book.own.updated(prices)
    own.check_starts(f"{source}, with the prices already stored")
    _check_links(PriceBook(own, book.catalogue), source)
    made = map(PriceChange.of, changes(book.own.entries(), own.entries()))
    kept = (each.after.name for each in changes(prices.entries(), own.entries()) if each.after)
    return own, Applied(changes=list(made), kept=sorted(set(kept)))


def _check_links(book: PriceBook, source: str) -> None:
    currencies = {"USD", *(rate.currency for rate in book.own.exchange_rates)}
    for card in book.own.cards:
        where = f"{source}: [[price]] {card.name!r}"
        provider, _, model = (card.same_as or "").partition("/")
        if card.same_as and not book.lookup.model_id(provider, model):
            raise InvalidInput(f"{where}: same_as: {card.same_as!r} leads to no card with rates", "same_as")
        if card.currency not in currencies:
            raise InvalidInput(f"{where}: currency: add an [[exchange_rate]] for {card.currency}", "currency")


def _renamed(old: Catalogue, new: Catalogue) -> list[PriceChange]:
    """Aliases that come, go or move: these change a price with no change to a card."""
    before, after = (
        {
            f"{each}/{name}": model
            for each in side.providers
            for name, model in side.shelf(each).aliases.items()
        }
        for side in (old, new)
    )
    return [
        PriceChange(
            change="added" if name not in before else "removed" if name not in after else "changed",
            kind="alias",
            name=name,
            effective_from=None,
            detail=f"{before.get(name, 'none')} -> {after.get(name, 'none')}",
        )
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]
