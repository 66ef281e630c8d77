"""Verdicts on units of work, and the figures that count distinct things, which only cost rows can give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from costmeter.ledger.clauses import Clauses, grouping
from costmeter.ledger.database import Connection
from costmeter.ledger.sums import Reader, groups
from costmeter.reports.figures import AVERAGED, WORK_SUMS
from costmeter.reports.selection import Group, Selection


class Counted(NamedTuple):
    """Distinct things do not add up over groups, so the whole is counted too."""

    parts: list[Group]
    whole: dict[str, Any]


async def judge(conn: Connection, unit_of_work: str, tenant_id: str | None, accepted: bool) -> None:
    await conn.execute(
        """INSERT INTO costmeter.work_verdicts (unit_of_work, tenant_id, accepted, judged_at)
        VALUES ($1, $2, $3, clock_timestamp())
        ON CONFLICT (unit_of_work, tenant_id)
        DO UPDATE SET accepted = excluded.accepted, judged_at = excluded.judged_at""",
        unit_of_work,
        tenant_id,
        accepted,
    )


async def outcomes(reader: Reader, selection: Selection) -> Counted:
    """Units of work and their spend, by their latest verdict.

    The verdict may be on an event outside the selection. An event that has a verdict but names no unit of
    work is a unit by itself.
    """
    rows = _Rows(reader, selection)
    labels, unlabelled = rows.labels, rows.unlabelled
    told = "accepted, least(timestamp, arrived_at) AS told_at, event_id"
    sums = """count(*) FILTER (WHERE accepted), count(*) FILTER (WHERE NOT accepted),
        count(*) FILTER (WHERE accepted IS NULL),
        coalesce(sum(cost_usd) FILTER (WHERE accepted IS NOT NULL), 0),
        coalesce(sum(cost_usd) FILTER (WHERE accepted IS NULL), 0)"""
    statement = f"""
        WITH inside AS MATERIALIZED (
            SELECT unit_of_work, coalesce(tenant_id, '') AS tenant, {told}, {rows.labelled}, cost_usd
            FROM costmeter.costs WHERE unit_of_work IS NOT NULL AND {rows.selected}),
        every_row AS (
            SELECT *, true AS selected FROM inside
            UNION ALL
            SELECT outside.*, {unlabelled}, NULL, false
            FROM (SELECT DISTINCT unit_of_work FROM inside) own, LATERAL (
                SELECT unit_of_work, coalesce(tenant_id, ''), {told} FROM costmeter.costs
                WHERE unit_of_work = own.unit_of_work AND accepted IS NOT NULL AND {rows.left_out}
                OFFSET 0  -- or Postgres would read every verdict that was ever given
            ) outside
            UNION ALL
            SELECT unit_of_work, tenant, verdict.accepted, judged_at, NULL, {unlabelled}, NULL, false
            FROM costmeter.work_verdicts verdict JOIN inside USING (unit_of_work)
            WHERE tenant_id IS NULL OR tenant_id = tenant),
        units AS MATERIALIZED (
            SELECT unit_of_work, tenant, verdict AS accepted, {labels}, sum(cost_usd) AS cost_usd FROM (
                SELECT *, first_value(accepted) OVER (
                    PARTITION BY unit_of_work, tenant ORDER BY accepted IS NULL, told_at DESC, event_id DESC
                    ROWS UNBOUNDED PRECEDING) AS verdict
                FROM every_row
            ) judged WHERE selected GROUP BY unit_of_work, tenant, verdict, {labels}),
        lone AS MATERIALIZED (
            SELECT accepted, {rows.labelled}, cost_usd FROM costmeter.costs
            WHERE unit_of_work IS NULL AND accepted IS NOT NULL AND {rows.selected})
        SELECT false, {labels}, {sums} FROM (
            SELECT accepted, {labels}, cost_usd FROM units UNION ALL SELECT * FROM lone
        ) parts WHERE {rows.wanted()} GROUP BY {labels}
        UNION ALL SELECT true, {unlabelled}, {sums} FROM (
            SELECT accepted, sum(cost_usd) AS cost_usd FROM units GROUP BY unit_of_work, tenant, accepted
            UNION ALL SELECT accepted, cost_usd FROM lone
        ) whole"""
    async with grouping(reader.conn, by_sorting=True):
        return await rows.count(statement, WORK_SUMS)


async def populations(reader: Reader, selection: Selection) -> Counted:
    """For requests, sessions, users and features: how many there are, and the spend that names one."""
    rows = _Rows(reader, selection)
    names = [f"{name}_{part}" for name in AVERAGED for part in ("count", "usd")]
    sums = ", ".join(
        f"count(DISTINCT {name}), coalesce(sum(cost_usd) FILTER (WHERE {name} IS NOT NULL), 0)"
        for name in AVERAGED
    )
    source = f"(SELECT {rows.labelled}, * FROM costmeter.costs WHERE {rows.selected}) inside"
    statement = f"SELECT true, {rows.unlabelled}, {sums} FROM {source}"
    if not selection.dimensions and not selection.edges:
        whole = (await rows.count(statement, names)).whole
        return Counted([Group((), 0, whole)], whole)
    parts = f"SELECT false, {rows.labels}, {sums} FROM {source} WHERE {rows.wanted()} GROUP BY {rows.labels}"
    return await rows.count(f"{parts} UNION ALL {statement}", names)


class _Rows:
    """The clauses of a statement that counts the groups and their whole together."""

    def __init__(self, reader: Reader, selection: Selection) -> None:
        reader.reads_rows(selection.span)
        self._reader, self._selection, self._clauses = reader, selection, (clauses := Clauses())
        labels = {f"key_{at}": f'{key} COLLATE "C"' for at, key in enumerate(clauses.grouped(selection))}
        self._keys = list(labels)
        labels["bucket"] = clauses.bucket(selection.edges, "timestamp")
        self.labels, self.unlabelled = ", ".join(labels), ", ".join(["NULL"] * len(labels))
        self.labelled = ", ".join(f"{value} AS {label}" for label, value in labels.items())
        during, passing = clauses.during(selection.span, "timestamp"), clauses.passing(selection.filters)
        self.selected = f"{during} AND {passing}"
        self.left_out = f"(NOT ({during}) OR ({passing}) IS NOT TRUE)"

    def wanted(self) -> str:
        return self._clauses.among(self._keys, self._selection.keys)

    async def count(self, statement: str, names: Sequence[str]) -> Counted:
        """Its records start with whether they are of the whole."""
        records = await self._reader.conn.fetch(statement, *self._clauses.values)
        parts, [whole] = (
            groups([record[1:] for record in records if record[0] == of_whole], len(self._keys), names)
            for of_whole in (False, True)
        )
        return Counted(parts, whole.sums)
