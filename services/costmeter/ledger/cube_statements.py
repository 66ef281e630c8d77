"""The statements that add to cubes and check them. Each reads its source once, for several cubes."""

from collections.abc import Sequence

from costmeter.ledger import rollup_sources as sources
from costmeter.ledger.retention import DROPPED
from costmeter.reports.cubes import MAX_TAG_NAMES, MAX_TAG_ROWS, TAGS, Cube, Family, Grain, dimensions_of

_MISMATCHES_SHOWN = 10

_EACH_TAG = """LATERAL (
    SELECT key COLLATE "C", value COLLATE "C" FROM json_each_text(tags::json) UNION ALL SELECT '', ''
    ) each (tag, value)"""
# Tags that were given up are dropped first, or each of their values would make a group.
_GAPS_OF_THE_DAY = f"""LEFT JOIN (
    SELECT start, array_agg(tag) FROM costmeter.tag_gaps GROUP BY start
    ) gaps (day, names) ON day = {sources.start_of("day")}"""
_KEPT_TAGS = """CASE WHEN names IS NULL THEN tags::text
    WHEN '' <> ALL(names) THEN (tags::jsonb - names)::text END"""
_OUTSIDE = """(start, tag) NOT IN (SELECT start, tag FROM {0})
    AND start NOT IN (SELECT start FROM {0} WHERE tag = '')""".format


def adding(family: Family, cubes: Sequence[Cube], source: str) -> str:
    """It returns, for each cube, the places of the rows that it has left with nothing in them."""
    additions = ", ".join(f"{name} = cube.{name} + excluded.{name}" for name in family.sums)
    steps = [f"summed AS MATERIALIZED ({_summed(family, cubes, source)})"]
    for cube in cubes:
        key, kept = ", ".join(("start", *cube.dimensions)), "true"
        # Rows that are read together are stored together. A fold seldom spans two months.
        order = ", ".join(cube.dimensions) if cube.grain == "month" else key
        steps.append(f"new_{cube.table} AS ({_regrouped(family, cube)})")
        if cube is TAGS:
            steps.append(_giving_up_tags())
            kept = _OUTSIDE("given_up")
        steps.append(
            f"""{cube.table} AS (
                INSERT INTO costmeter.{cube.table} AS cube ({key}, {", ".join(family.sums)})
                SELECT * FROM new_{cube.table} WHERE {kept} ORDER BY {order}
                ON CONFLICT ({key}) DO UPDATE SET {additions}
                RETURNING CASE WHEN {family.sums[0]} = 0 THEN ctid END AS emptied)"""
        )
    places = (f"ARRAY(SELECT emptied FROM {cube.table} WHERE emptied IS NOT NULL)" for cube in cubes)
    return f"WITH {', '.join(steps)} SELECT {', '.join(places)}"


def _giving_up_tags() -> str:
    """What the new rows would make too varied is given up before any of them is written."""
    key = ", ".join(("start", *TAGS.dimensions))
    return f"""
        tag_sizes AS (
            SELECT start, tag, count(*) AS size FROM (
                SELECT {key} FROM new_{TAGS.table}
                UNION SELECT {key} FROM costmeter.{TAGS.table}
                WHERE start = ANY(ARRAY(SELECT DISTINCT start FROM new_{TAGS.table}))
            ) keys GROUP BY start, tag),
        given_up AS (
            INSERT INTO costmeter.tag_gaps (start, tag)
            SELECT start, tag FROM tag_sizes WHERE size > {MAX_TAG_ROWS}
            UNION SELECT start, '' FROM (
                SELECT start, tag FROM tag_sizes UNION SELECT start, tag FROM costmeter.tag_gaps
            ) names WHERE tag <> '' AND start IN (SELECT start FROM tag_sizes)
            GROUP BY start HAVING count(*) > {MAX_TAG_NAMES}
            RETURNING start, tag),
        forgotten AS (
            DELETE FROM costmeter.{TAGS.table}
            WHERE start = ANY(ARRAY(SELECT start FROM given_up)) AND NOT ({_OUTSIDE("given_up")}))"""


def comparing(family: Family, cubes: Sequence[Cube], pending: str) -> str:
    """It returns, for each cube, the first keys at which it and the deltas exceed the rows, as JSON."""
    labels = ", ".join(("start", *dimensions_of(cubes)))
    recounted = _summed(family, cubes, sources.whole_quarters(family))
    less = ", ".join(f"-{name}" for name in family.sums)
    return f"""
        WITH summed AS MATERIALIZED (
            {_summed(family, cubes, pending)}
            UNION ALL SELECT {labels}, {less} FROM ({recounted}) recounted)
        SELECT {", ".join(f"(SELECT json_agg(gaps) FROM ({_gaps(family, cube)}) gaps)" for cube in cubes)}"""


def _gaps(family: Family, cube: Cube) -> str:
    key = ", ".join(("start", *cube.dimensions))
    return f"""
        SELECT {key}, {_sums(family)} FROM (
            SELECT {key}, {", ".join(family.sums)} FROM costmeter.{cube.table}
            UNION ALL {_regrouped(family, cube)}
        ) sides
        GROUP BY {key}
        HAVING ({" OR ".join(f"sum({name}) <> 0" for name in family.sums)})
            AND NOT {DROPPED.format("start")}
        ORDER BY {key} LIMIT {_MISMATCHES_SHOWN}"""


def _summed(family: Family, cubes: Sequence[Cube], source: str) -> str:
    """Cost rows or deltas' entries, summed as far as all of these cubes allow."""
    grain: Grain = "quarter" if any(cube.grain == "quarter" for cube in cubes) else "day"
    keys = {name: name for name in dimensions_of(cubes)}
    gaps = ""
    if TAGS in cubes:
        keys["tags"], gaps = _KEPT_TAGS, _GAPS_OF_THE_DAY
    labels = [f'({value}) COLLATE "C" AS {name}' for name, value in keys.items()]
    columns = (f"{sources.start_of(grain)} AS start", *labels, *sources.summed(family.sums))
    places = ", ".join(map(str, (*range(2, len(keys) + 2), 1)))
    return f"SELECT {', '.join(columns)} FROM {source} source {gaps} GROUP BY {places}"


def _regrouped(family: Family, cube: Cube) -> str:
    """The cube's rows, from `summed`."""
    source = f"summed, {_EACH_TAG} WHERE {_OUTSIDE('costmeter.tag_gaps')}" if cube is TAGS else "summed"
    columns = (f"{sources.start_of(cube.grain)} AS start", *cube.dimensions, _sums(family))
    return f"SELECT {', '.join(columns)} FROM {source} GROUP BY {', '.join((*cube.dimensions, '1'))}"


def _sums(family: Family) -> str:
    return ", ".join(f"sum({name}) AS {name}" for name in family.sums)
