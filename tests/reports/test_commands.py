import asyncio
import json
import shlex

import pytest
from typer.testing import CliRunner

from costmeter.cli import export_command, report_command
from costmeter.errors import InvalidInput
from costmeter.reports.exports import CsvWriter


@pytest.fixture
async def cli(database_url, monkeypatch, store, event):
    monkeypatch.setenv("COSTMETER_DATABASE_URL", database_url)
    await store(
        [
            event(timestamp="2026-04-10T00:00:00Z", feature="chat", user_id="ann", session_id="s"),
            event(
                timestamp="2026-05-10T00:00:00Z",
                feature="chat",
                reported_cost_usd="1234.567",
                tags={"p": "x"},
            ),
            event(timestamp="2026-05-11T00:00:00Z", feature="\x1b[2Jevil", usage=None),
        ]
    )

    async def run(line):
        name, *arguments = shlex.split(line)
        app = {"report": report_command, "export": export_command}[name].app
        return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)

    return run


async def test_commands_answer_as_the_api_does(cli, api):
    for line, path in {
        "report --group-by feature --period 2026-05 --include previous,units,work": "costs?group_by=feature"
        "&period=2026-05&include=previous,units,work",
        "report --tag p=x --user-id ''": "costs?tags.p=x&user_id=",
        "report why --period 2026-05": "costs/why?period=2026-05",
        "report ledger --session-id s": "costs/ledger?session_id=s",
        "export statement --group-by user_id --markup 5": "exports/statement?group_by=user_id&markup=5",
    }.items():
        assert (
            json.loads((await cli(f"{line} --format json")).stdout) == (await api.get(f"/v1/{path}")).json()
        )


async def test_tables_are_rounded_and_safe_and_csv_is_exact(cli):
    table, sheet = await cli("report --group-by feature"), await cli("report --group-by feature --format csv")

    assert table.stdout.splitlines()[-1].split()[:4] == ["total", "$1,235.57", "3", "1"]
    assert "\x1b" not in table.stdout
    assert "Events with no cost" in table.stderr
    assert sheet.stdout.splitlines()[1] == "chat,1235.567,2,0,2,0,0"


async def test_a_group_with_no_known_cost_is_not_shown_as_free(cli):
    table = await cli("report --group-by model --status unpriced --status unmeasured")

    assert table.stdout.splitlines()[-1].split()[:2] == ["total", "unknown"]


async def test_every_table_prints(cli):
    for line, word in {
        "report --include all": "cache_hit_ratio",
        "report --group-by feature --top 1 --bucket month --include all": "(rest)",
        "report --period 2020-01 --group-by model": "$0.00",
        "report why --period 2026-05": "$1,233.57",
        "report why --period 2026-05 --top 1 --format csv": "cause,price,,,1233.567",
        "report why --period 2020-01": "volume",
        "report ledger": "3 events",
        "report ledger --format csv": "stated_charge",
        "export statement --group-by feature": "$1235.57",
    }.items():
        assert word in (await cli(line)).stdout, line


async def test_flags_before_a_subcommand_are_not_ignored(cli):
    with pytest.raises(InvalidInput, match="after `why`"):
        await cli("report --period 2026-05 why")


async def test_the_ending_picks_the_format(cli, tmp_path):
    for name, start in {"a.parquet": b"PAR1", "a.JSONL": b'{"event_id"', "a.focus.csv": b"Billing"}.items():
        assert f"Events written to {tmp_path / name}: " in (await cli(f"export -o {tmp_path / name}")).stderr
        assert (tmp_path / name).read_bytes().startswith(start)


async def test_a_failed_export_leaves_the_old_file(cli, tmp_path, monkeypatch):
    target = tmp_path / "costs.csv"
    target.write_text("last month")
    monkeypatch.setattr(CsvWriter, "finish", lambda _: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        await cli(f"export -o {target}")
    with pytest.raises(FileNotFoundError, match=r"nowhere/costs\.csv"):
        await cli(f"export -o {tmp_path}/nowhere/costs.csv")

    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("costs.csv", "last month")]
