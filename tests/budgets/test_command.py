import json

import pytest
from typer.testing import CliRunner

from costmeter.budgets.budget_file import parse_budgets, read_budget_file
from costmeter.cli.budgets_command import app
from costmeter.errors import InvalidInput

DAILY = """
[[budget]]
name = "daily"
per = ["user_id"]
where = { feature = "chat", tags.env = ["prod", 7] }
window = "day"
timezone = "America/New_York"
starts_at = 2026-08-01
limit_usd = 0.1000000000000000000001
limit_by = "tags.plan"
limits = { pro = 50 }
"""
MONTHLY = '[[budget]]\nname = "monthly"\nper = "user_id"\nwindow = "Month"\nlimit_usd = 5\n'


@pytest.fixture
def budgets(database_url, tmp_path):
    def run(*arguments, file=None):
        if file is not None:
            (tmp_path / "budgets.toml").write_text(file)
            arguments = (*arguments, str(tmp_path / "budgets.toml"))
        env = {"COSTMETER_DATABASE_URL": database_url}
        output = CliRunner().invoke(app, arguments, env=env, catch_exceptions=False).stdout
        return json.loads(output) if "json" in arguments else output

    return run


def test_apply_shows_the_difference_and_removes_only_when_told(budgets):
    def names():
        return [each["name"] for each in budgets("list", "--format", "json")]

    assert "added" in budgets("apply", "--dry-run", file=DAILY)
    assert names() == []
    budgets("apply", file=DAILY + MONTHLY)
    assert budgets("apply", file=DAILY + MONTHLY).count("unchanged") == 2
    assert "limit_usd: 5 -> 6" in budgets("apply", file=MONTHLY.replace("5", "6"))
    assert names() == ["daily", "monthly"]
    assert "removed" in budgets("apply", "--prune", file=MONTHLY)
    assert names() == ["monthly"]
    budgets("remove", "monthly")
    assert names() == []


def test_one_subject_is_managed_from_the_command_line(budgets):
    budgets("apply", file=MONTHLY)
    subject = ("monthly", "user_id=a=b")

    budgets("limit", *subject, "--to", "7", "--until", "2099-01-01")
    budgets("anniversary", *subject, "--day", "9")
    budgets("credit", *subject, "--amount", "2.5")
    budgets("credit", *subject, "--amount", "1", "--credit-id", "c")
    budgets("revoke-credit", *subject, "--credit-id", "c")
    budgets("reset", *subject)
    [pot] = budgets("subjects", "monthly", "--format", "json")["subjects"]
    assert (pot["subject"], pot["remaining"], pot["anniversary"]) == ({"user_id": "a=b"}, "9.5", 9)

    budgets("block", "user_id=u1", "--for", "1h", "--reason", "abuse")
    assert "abuse" in budgets("blocks")
    assert budgets("unblock", "user_id=u1") == "Unblocked user_id u1.\n"
    assert budgets("blocks") == "Nobody is blocked.\n"


def test_a_file_is_read_exactly_however_it_was_saved(tmp_path):
    (tmp_path / "saved.toml").write_bytes(DAILY.replace("\n", "\r\n").encode("utf-8-sig"))

    [budget] = read_budget_file(tmp_path / "saved.toml")

    assert str(budget.limit) == "0.1000000000000000000001"
    assert budget.where == {"feature": ["chat"], "tags.env": ["prod", "7"]}
    assert budget.starts_at.isoformat() == "2026-08-01T04:00:00+00:00"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MONTHLY + "limit_tokens = 1", "exactly one of"),
        (MONTHLY + "limit = 1", "limit: Extra inputs"),
        (MONTHLY + "alert_at = [80]", "80% is 0.8"),
        (MONTHLY + 'timezone = "Mars"', "not a time zone"),
        (MONTHLY + 'limit_by = "tags.plan"', "go together"),
        (MONTHLY + 'cooldown = "soon"', "not a length of time"),
        (MONTHLY + "where = { feature = [] }", "where.feature"),
        (MONTHLY + "starts_at = 5", "must be a date"),
        (MONTHLY.replace("monthly", "per month"), "name: write up to 100 letters"),
        (MONTHLY.replace("user_id", "userid"), "did you mean `user_id`"),
        (MONTHLY.replace("Month", "daily"), "use hour, day"),
        (MONTHLY.replace("5", "nan"), "not a number"),
        (MONTHLY.replace("5", "-5"), "must not be negative"),
        (MONTHLY.replace("[[budget]]", "[budget]"), "start each budget with"),
        (MONTHLY * 2, "two budgets are named monthly"),
        ("name = ", "not valid TOML"),
        ("\n", "the file is empty"),
    ],
)
def test_a_wrong_file_names_its_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_budgets(text)


async def test_a_budget_is_put_read_back_and_deleted_over_http(api):
    put = await api.put("/v1/budgets/b", content='{"window": "day", "limit_usd": 0.1000000000000000000001}')
    assert put.json()["limit_usd"] == "0.1000000000000000000001"
    assert (await api.put("/v1/budgets/b", json=put.json())).json() == put.json()
    assert (await api.get("/v1/budgets/b")).json() == put.json()
    assert (await api.put("/v1/budgets/other", json=put.json())).json()["field"] == "name"

    assert [(await api.delete("/v1/budgets/b")).status_code for _ in range(2)] == [204, 404]
    assert (await api.get("/v1/budgets")).json() == {"budgets": [], "next_cursor": None}
