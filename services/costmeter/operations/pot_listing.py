"""Pots for operators: a budget's fullest, and all of one subject's."""

from collections.abc import AsyncIterator, Mapping, Sequence
from decimal import Decimal
from heapq import nlargest
from operator import itemgetter

from pydantic import BaseModel

from costmeter import money
from costmeter.budgets.dimensions import as_in_rows
from costmeter.budgets.holds import NOTHING, Amounts
from costmeter.budgets.judge import Books
from costmeter.budgets.rule import Rule
from costmeter.budgets.scope import Scope
from costmeter.budgets.standing import Position
from costmeter.budgets.subject import PotView, view
from costmeter.budgets.windows import to_ms
from costmeter.errors import InvalidInput
from costmeter.ledger import pot_sums, pots, quota
from costmeter.ledger.database import Connection
from costmeter.operations import paging
from costmeter.operations.budgets import rule_named
from costmeter.operations.ledger import Ledger

_PAST_ANY_SHARE = Decimal("1e100")


class PotPage(BaseModel):
    subjects: list[PotView]
    next_cursor: str | None


async def fullest(
    ledger: Ledger,
    name: str,
    like: Mapping[str, str] | None = None,
    tenant_id: str | None = None,
    limit: int = paging.DEFAULT_LIMIT,
    cursor: str | None = None,
) -> PotPage:
    """A budget's pots that have spend, holds or terms. If `like` is a whole subject, its pot regardless."""
    size, start = paging.check_limit(limit), paging.position(cursor) or 0
    async with ledger.snapshot() as conn:
        ranked = await _fullest(ledger, conn, name, like, tenant_id, start + size + 1)
        found = await views(conn, ranked[start : start + size])
    return PotPage(subjects=found, next_cursor=str(start + size) if len(ranked) > start + size else None)


async def in_batches(
    ledger: Ledger, name: str, like: Mapping[str, str] | None, tenant_id: str | None, most: int
) -> AsyncIterator[list[PotView]]:
    """Every page of `fullest`, ranked once, so that no pot is missed or repeated as spend moves."""
    async with ledger.snapshot() as conn:
        ranked = await _fullest(ledger, conn, name, like, tenant_id, most)
    for start in range(0, len(ranked), paging.MAX_LIMIT):
        async with ledger.snapshot() as conn:
            found = await views(conn, ranked[start : start + paging.MAX_LIMIT])
        yield found


async def pots_of(ledger: Ledger, subject: Mapping[str, str], tenant_id: str | None = None) -> list[PotView]:
    """This subject's pot under each budget whose `per` it fills, whatever the budget's other conditions."""
    async with ledger.snapshot() as conn:
        config = await ledger.configuration_in(conn)
        known = as_in_rows(subject, config.prices) | ({"tenant_id": tenant_id} if tenant_id else {})
        return await views(
            conn,
            [
                (scope, rule, scope.key(known))
                for scope in config.budgets.scopes.values()
                if scope.per and known.keys() >= set(scope.per) and not scope.contradicts(known)
                if tenant_id is None or scope.belongs_to(tenant_id)
                for rule in scope.in_effect
            ],
        )


async def views(conn: Connection, wanted: Sequence[tuple[Scope, Rule, str]]) -> list[PotView]:
    _, books = await quota.look(conn, {key for _, _, key in wanted}, [])
    with money.exact():
        return [
            view(scope.subject(key), *_position(books, scope, rule, key), to_ms(books.now))
            for scope, rule, key in wanted
        ]


def _position(books: Books, scope: Scope, rule: Rule, key: str) -> tuple[Position, Amounts]:
    pot = books.pots.get(key, {}).get(rule.budget_id)
    plan = scope.subject(key).get(rule.budget.limit_by or "") or (pot.plan if pot else None)
    return Position(rule, pot, plan, to_ms(books.now)), books.held.get(key, NOTHING)


async def _fullest(
    ledger: Ledger,
    conn: Connection,
    name: str,
    like: Mapping[str, str] | None,
    tenant_id: str | None,
    count: int,
) -> list[tuple[Scope, Rule, str]]:
    config = await ledger.configuration_in(conn)
    rule = rule_named(config.budgets, name, tenant_id)
    scope, like = config.budgets.scope_of(rule), as_in_rows(like or {}, config.prices)
    if stray := sorted(like.keys() - set(rule.per)):
        raise InvalidInput(f"{stray[0]}: budget {name} does not have a pot for each of these", stray[0])
    if tenant_id is not None and "tenant_id" in rule.per:
        like["tenant_id"] = tenant_id
    whole = like.keys() == set(rule.per)
    keys = [scope.key(like)] if whole else await _ranked(conn, scope, rule, like, count)
    return [(scope, rule, key) for key in keys]


async def _ranked(
    conn: Connection, scope: Scope, rule: Rule, like: Mapping[str, str], count: int
) -> list[str]:
    """Pots are opened in order of their ceilings, until none that is left can be among the fullest."""
    shares: dict[str, Decimal] = {}

    async def weigh(keys: Sequence[str]) -> None:
        keys = [key for key in keys if key not in shares and like.items() <= scope.subject(key).items()]
        _, books = await quota.look(conn, keys, [])
        with money.exact():
            for key in keys:
                position, holds = _position(books, scope, rule, key)
                held = getattr(holds, rule.unit)
                if position.spent or held or position.cooling_until or position.account.notes.terms:
                    shares[key] = _share(position.spent + held, position.limit)

    await weigh(await quota.keys_with_holds(conn, scope))
    start = rule.window.bounds(to_ms(await pot_sums.clock(conn)) - rule.cooldown_ms)[0]
    lowest_limit = min([rule.limit, *rule.limits.values()])
    async for page in pots.highest_first(conn, scope, rule.budget_id, start, list(like.values())):
        await weigh([key for key, _ in page])
        ceiling = page[-1][1]
        enough = ceiling is not None and len(shares) >= count
        if enough and _share(ceiling or money.ZERO, lowest_limit) <= nlargest(count, shares.values())[-1]:
            break
    return [key for key, _ in nlargest(count, shares.items(), key=itemgetter(1))]


def _share(used: Decimal, limit: Decimal) -> Decimal:
    share = money.ratio(used, limit, 20)
    return money.add(_PAST_ANY_SHARE, used) if share is None else share
