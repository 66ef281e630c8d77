"""All that verdicts depend on, read in one statement and so at one instant."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from costmeter.budgets.blocks import Block
from costmeter.budgets.holds import Amounts, Totals
from costmeter.budgets.judge import Books
from costmeter.budgets.pot import decode_pots
from costmeter.budgets.scope import Scope
from costmeter.ledger.arrays import array_literal
from costmeter.ledger.database import Connection
from costmeter.ledger.fence import Stamp

_LOOK = "SELECT * FROM costmeter.look($1::text::text[], $2::text::text[], $3::text::text[])"
_decode_totals = msgspec.json.Decoder(dict[str, Amounts]).decode


class Sight(NamedTuple):
    """What a later write needs, to tell whether a decision made on the books still stands."""

    stamp: Stamp
    era: int
    released: dict[str, Amounts]
    taken: list[str]  # the reservation ids that some tenant has used


async def look(
    conn: Connection, keys: Collection[str], anchors: Collection[str], reservation_ids: Collection[str] = ()
) -> tuple[Sight, Books]:
    """These rows of pots, what is held against them, and the blocks filed under these anchors."""
    found = await conn.fetch(_LOOK, *(array_literal(list(each)) for each in (keys, anchors, reservation_ids)))
    [(revision, changed_at, era, now, as_of, pots, held, released, blocks, taken)] = found
    books = Books(
        now, as_of, {key: decode_pots(state) for key, state in pots}, Totals(_decode_totals(held)), {}
    )
    for anchor, block in blocks:
        books.blocks.setdefault(anchor, []).append(Block.model_validate_json(block))
    return Sight((revision, changed_at), era, _decode_totals(released), taken), books


async def keys_with_holds(conn: Connection, scope: Scope) -> list[str]:
    query = """
        SELECT key FROM costmeter.reserved AS gate LEFT JOIN costmeter.released AS freed USING (key)
        WHERE key >= $1 AND key < $2 AND (gate.usd, gate.tokens, gate.requests)
            <> (coalesce(freed.usd, 0), coalesce(freed.tokens, 0), coalesce(freed.requests, 0))
        ORDER BY key
    """
    return [key for (key,) in await conn.fetch(query, scope.prefix, scope.key_after)]
