"""`costmeter report`, `report why` and `report ledger`."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import typer

from costmeter import money
from costmeter.cli.connect import run
from costmeter.cli.output import Format, FormatOption, command, show, to_json
from costmeter.cli.query_flags import Flags, query_flags, refuse_before_subcommand
from costmeter.cli.report_tables import note_gaps, period, print_table, shown
from costmeter.operations.entries import entries
from costmeter.operations.report import costs
from costmeter.operations.why import why
from costmeter.reports.entries import LEDGER_PARAMETERS, LedgerQuery
from costmeter.reports.query import COST_PARAMETERS, CostQuery
from costmeter.reports.results import CostReport, Why
from costmeter.reports.why import CAUSES, WHY_PARAMETERS, WhyQuery

app = command()

_LEDGER_COLUMNS = (
    *("timestamp", "event_id", "feature", "model", "input_tokens", "output_tokens"),
    *("outcome", "status", "cost_usd"),
)


@app.callback(invoke_without_command=True)
@query_flags(COST_PARAMETERS)
def report(flags: Flags, context: typer.Context, format: FormatOption = Format.TABLE) -> None:
    """Show spend by any dimensions and period. With no period, all time."""
    if context.invoked_subcommand:
        refuse_before_subcommand(flags, context.invoked_subcommand, format is not Format.TABLE)
        return
    now = datetime.now(UTC)
    query = CostQuery.parse(flags, now)
    if format is not Format.TABLE and "limit" not in dict(flags):
        query = replace(query, limit=None)
    result = run(lambda ledger: costs(ledger, query, now))
    if format is Format.JSON:
        print(result.model_dump_json())
        return
    *rows, total = result.table()
    if format is Format.CSV:
        show(rows if query.group_by or query.bucket else [total], format)
    else:
        _print_report(result, query, rows, total)
    note_gaps(result, result.total["events_without_cost"], result.next_cursor)


def _print_report(
    result: CostReport, query: CostQuery, rows: list[dict[str, Any]], total: dict[str, Any]
) -> None:
    compared = f", against that {period(result.previous_from, result.previous_to, query.zone)}"
    print(f"Spend, {period(result.start, result.end, query.zone)}", end="")
    print(f"{compared if result.previous_from else ''} ({result.timezone})\n")
    labels = (*(("period_start",) if query.bucket else ()), *query.group_by)
    if not labels:
        show(
            [{"figure": name, "value": shown(name, total[name], query.zone)} for name in total], Format.TABLE
        )
        return
    for row in rows:
        if row.pop("rest", False):
            row[query.group_by[0]] = "(rest)"
    print_table([*rows, dict.fromkeys(labels, "") | {labels[0]: "total"} | total], query.zone)


@app.command("why")
@query_flags(WHY_PARAMETERS)
def explain_change(flags: Flags, format: FormatOption = Format.TABLE) -> None:
    """Split a change in spend into its causes. With no period, the last seven days."""
    query = WhyQuery.parse(flags, datetime.now(UTC))
    result = run(lambda ledger: why(ledger, query))
    if format is Format.JSON:
        print(to_json(result))
        return
    tables = _why_tables(result)
    if format is Format.CSV:
        parts = ((kind, row) for kind, rows in tables.items() for row in rows)
        columns = ("previous_cost_usd", "cost_usd", "change_usd", *(f"{cause}_usd" for cause in CAUSES))
        show(
            [{"kind": k, "name": row[k]} | {name: row.get(name) for name in columns} for k, row in parts],
            format,
        )
    else:
        print(f"{money.display(result.cost_usd)} {period(result.start, result.end, query.zone)}, against")
        print(
            money.display(result.previous_cost_usd),
            period(*query.previous, query.zone),
            f"({query.timezone})",
        )
        for rows in tables.values():
            print()
            print_table(rows, query.zone)
    note_gaps(result, result.events_without_cost + result.previous_events_without_cost)


def _why_tables(result: Why) -> dict[str, list[dict[str, Any]]]:
    def table(kind: str, rows: list[dict[str, Any]], rest: Decimal) -> list[dict[str, Any]]:
        named = [{kind: row[kind]} | row for row in rows]
        return [*named, dict.fromkeys(named[0]) | {kind: "(rest)", "change_usd": rest}] if rest else named

    causes = [*result.causes.items(), ("total", result.change_usd)]
    features = [
        feature.model_dump(exclude={"causes"}) | {f"{name}_usd": usd for name, usd in feature.causes.items()}
        for feature in result.features
    ]
    tables = {
        "cause": [{"cause": name, "change_usd": amount} for name, amount in causes],
        "feature": table("feature", features, result.other_features_change_usd),
        "user_id": table(
            "user_id", [user.model_dump() for user in result.users], result.other_users_change_usd
        ),
    }
    return {kind: rows for kind, rows in tables.items() if rows}


@app.command("ledger")
@query_flags(LEDGER_PARAMETERS)
def list_events(flags: Flags, format: FormatOption = Format.TABLE) -> None:
    """List single events, such as those of one request, session or unit of work."""
    query = LedgerQuery.parse(flags, datetime.now(UTC))
    page = run(lambda ledger: entries(ledger, query))
    if format is Format.JSON:
        print(page.model_dump_json())
        return
    rows: list[dict[str, Any]] = [dict(row) for row in page.rows]
    if format is Format.TABLE and rows:
        columns = (*_LEDGER_COLUMNS, *(("reason",) if any(row["reason"] for row in rows) else ()))
        total = {"timestamp": "total", "event_id": f"{page.total['events']:,} events", **page.total}
        print_table([*rows, {name: total.get(name, "") for name in columns}], query.zone)
    else:
        show(rows, format, empty="No events match.")
    note_gaps(page, page.total["events_without_cost"], page.next_cursor)
