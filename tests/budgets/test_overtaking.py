"""What can happen between reading the books for a reservation and storing its hold."""

import pytest

from costmeter.budgets.check import Reservation
from costmeter.ledger import holds
from costmeter.operations import pots, reservations
from costmeter.operations.ledger import Ledger, open_ledger


@pytest.fixture
def meanwhile(monkeypatch):
    """Runs some work just before the next holds are stored. The list gets the outcome of each attempt."""
    make, outcomes, pending = holds.make, [], []

    async def delayed(*arguments):
        if pending:
            await pending.pop()()
            outcomes.clear()
        outcomes.append(await make(*arguments))
        return outcomes[-1]

    def run(work):
        pending.append(work)
        return outcomes

    monkeypatch.setattr(holds, "make", delayed)
    return run


async def on_another_copy(ledger, cost, name="rival", **fields):
    asked = Reservation(reservation_id=name, estimate={"cost_usd": cost}, **{"user_id": "u1"} | fields)
    assert (await reservations.reserve(Ledger(ledger.pool), asked)).allowed


@pytest.mark.parametrize(
    ("limit", "rival", "status", "attempts", "held"),
    [
        pytest.param({"limit_usd": 1}, "0.3", 201, [True], "0.8", id="room for both"),
        pytest.param({"limit_usd": 1}, "0.31", 429, [False], "0.41", id="usd"),
        pytest.param({"limit_requests": 3}, "0.31", 429, [False], "2", id="requests"),
        pytest.param({"limit_usd": 1, "action": "alert"}, "5", 201, [True], "5.5", id="only alerts"),
    ],
)
async def test_a_rival_hold_matters_only_if_it_took_the_room(
    meter, meanwhile, limit, rival, status, attempts, held
):
    await meter.budget(per=[], **limit)
    await meter.reserve("0.1")
    await meter.reserve("0.5", "settled")
    await meter.spend("0.2", reservation_id="settled")
    outcomes = meanwhile(lambda: on_another_copy(meter.ledger, rival, user_id="u2"))

    assert (await meter.reserve("0.4")).status_code == status
    assert (outcomes, (await meter.pot())[1]) == (attempts, held)


async def test_the_tightest_budget_on_a_row_of_pots_decides(meter, meanwhile):
    for name, limit in (("a", 5), ("b", 1), ("c", 5)):
        await meter.budget(name, limit_usd=limit)
    meanwhile(lambda: on_another_copy(meter.ledger, "0.6"))

    assert (await meter.reserve("0.6")).status_code == 429


@pytest.mark.parametrize("cleared_out", [False, True])
async def test_a_rival_that_has_already_spent_still_counts(meter, meanwhile, cleared_out):
    await meter.budget()

    async def rival():
        await on_another_copy(meter.ledger, "0.6")
        await meter.spend("0.6", reservation_id="rival")
        if cleared_out:
            await pots.clear_out(meter.ledger)

    meanwhile(rival)

    assert (await meter.reserve("0.6")).status_code == 429
    assert await meter.pot() == ("0.6", "0")


async def test_a_budget_added_meanwhile_applies(meter, meanwhile):
    meanwhile(meter.budget)

    assert (await meter.reserve("2")).status_code == 429


async def test_an_id_taken_meanwhile_is_one_hold(meter, meanwhile):
    await meter.budget()
    meanwhile(lambda: on_another_copy(meter.ledger, "0.3", "r"))

    assert (await meter.reserve("0.3", "r")).status_code == 201
    assert await meter.pot() == ("0", "0.3")


async def test_holds_are_stored_at_read_committed_whatever_the_default(meter, meanwhile, database_url):
    await meter.budget()
    outcomes = meanwhile(meter.check)

    async with open_ledger(f"{database_url}?default_transaction_isolation=serializable") as ledger:
        await on_another_copy(ledger, "0.3")

    assert (outcomes, await meter.pot()) == ([False, True], ("0", "0.3"))
