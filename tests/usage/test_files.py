import gzip
import io
import json
import tracemalloc
from decimal import Decimal

import pytest

from costmeter.errors import InvalidInput
from costmeter.usage.files import open_file, read_entries
from costmeter.usage.read import read_event
from costmeter.usage.split import split_events
from tests.usage.reading import NOW, REQUIRED, example, read

EVENTS = [REQUIRED | {"event_id": f'é{n} "}}],', "usage": {"input_tokens": n}} for n in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in EVENTS]
HEADINGS = "event_id,timestamp,provider,model"
CELLS = "e1,2026-06-15T12:00:00Z,acme,m1"


class Trickle(io.BytesIO):
    def read1(self, size=-1):
        return super().read1(2)


@pytest.mark.parametrize("stream", [io.BytesIO, Trickle])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\r".join(LINES),
        "".join(LINES),
        ",\n".join(LINES),
        json.dumps(EVENTS),
        "\ufeff " + json.dumps(EVENTS, indent=2),
        json.dumps(EVENTS[:1]) + "\n[]\n" + json.dumps(EVENTS[1:]),
        "\n".join(json.dumps(each, indent=2) for each in EVENTS),
    ],
    ids=range(9),
)
def test_every_layout_gives_the_same_events(text, stream):
    assert [json.loads(event) for _, event in split_events(stream(text.encode()))] == EVENTS


def test_a_broken_line_takes_no_other_with_it():
    lines = [LINES[0][:20], LINES[0], "junk", "", '{"usage":', LINES[1], "[1]", "{" * 5000, LINES[2]]
    pieces = list(split_events(io.BytesIO("\n".join(lines).encode())))
    assert pieces == [(number, line.encode()) for number, line in enumerate(lines, 1) if line]


def test_a_huge_line_is_one_piece_of_bounded_size():
    pieces = list(split_events(io.BytesIO(b"x" * 40_000_000 + b"\n{}")))
    assert [line for line, _ in pieces] == [1, 2] and len(pieces[0][1]) < 34_000_000


def read_events_file(path):
    with open_file(path) as file:
        yield from read_entries(file, path, {})


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.json", b'[{},\n{"a":', "line 2: this element"),
        ("a.json", b"[{}\n{}]", "line 2: the array needs a comma"),
        ("a.json", LINES[0].encode("utf-16"), "UTF-16"),
        ("a.jsonl.gz", gzip.compress(LINES[0].encode())[:-9], "ended"),
        ("a.csv", HEADINGS.encode(), "no column says what was used"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_names_itself_and_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=f"{name}: .*{cause}"):
        list(read_events_file(tmp_path / name))


@pytest.mark.parametrize("layout", ["{}", "[{}]"])
def test_memory_does_not_grow_with_the_file(tmp_path, layout):
    path, event = tmp_path / "events.json.gz", json.dumps({"pad": "x" * 2000})
    path.write_bytes(
        gzip.compress(layout.format((",\n" if "[" in layout else "\n").join([event] * 3000)).encode())
    )
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_events_file(path)) == 3000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def separated(separator, counts, cells):
    start = f"{HEADINGS},{counts},units.gpu,tags.plan\n{CELLS},".replace(",", separator)
    return f"{start}{cells}{separator}free"


def entries(text, suffix="", **defaults):
    data = text if isinstance(text, bytes) else text.encode()
    found = read_entries(io.BufferedReader(io.BytesIO(data)), f"file{suffix}", defaults)
    return [each.problem or (each.value and read_event(each.value, NOW)) for each in found]


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADINGS},input_tokens,output_tokens,units.gpu,tags.plan\n{CELLS},1200,5,2.5,free\n",
        f"\ufeffUsage, June\r\n\r\n{HEADINGS},Prompt Tokens,completionTokens,units.gpu,tags.plan,"
        f'\r\n,,,\r\n{CELLS},"1,200",5.0,2.5, free,\r\n',
        "sep=;\n" + separated(";", "input_tokens,output_tokens", "1.200;5;2,5"),
        separated("\t", "usage.inputTokens,usage.outputTokens", "1 200\t5\t2.5"),
        f'{HEADINGS},input_tokens,units,tags\n{CELLS},1200,"{{""input"":1200,""output"":5,""gpu"":2.5}}","{{""plan"":""free""}}"',
    ],
    ids=["plain", "spreadsheet", "semicolons", "tabs", "export"],
)
def test_csv_as_people_save_it(text):
    assert entries(text) == [read(units={"input": 1200, "output": 5, "gpu": "2.5"}, tags={"plan": "free"})]


@pytest.mark.parametrize(
    ("cell", "charge"), [("$0.25", "0.25"), ("1.234", "1.234"), ('"1,234.5"', "1234.5"), ("1E-07", "1e-7")]
)
def test_csv_charges(cell, charge):
    (event,) = entries(f"{HEADINGS},reported_cost_usd\n{CELLS},{cell}")
    assert event.reported_cost_usd == Decimal(charge)


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("reported_cost_usd", '"1,234"', "two readings"),
        ("input_tokens", "12.000", "two readings"),
        ("input_tokens", "many", "not a number"),
        ("input_tokens", "1,200", "more cells"),
        ("input_tokens,output_tokens", "n/a,35", "input_tokens has no number"),
        ("prompt_tokens,output_tokens", ",35", "input_tokens has no number"),
        ("usage", "12", "not a JSON object"),
        ("user_id,input_tokens", "1.23457E+11,1", "rounded by a spreadsheet"),
    ],
)
def test_a_csv_row_with_no_single_reading_is_refused(column, cell, cause):
    (problem,) = entries(f"{HEADINGS},{column}\n{CELLS},{cell}")
    assert cause in problem


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "event_id"),
        ("event_id,timestamp,model,input_tokens\n", "no column is named provider"),
        (f"{HEADINGS},tokens_in\n", "no column says what was used"),
        (f"{HEADINGS},input_tokens,Prompt Tokens\n", "two columns"),
        (f'{HEADINGS},input_tokens\n{CELLS},"1\n{CELLS},2', "line 3: this is not CSV"),
        (f"{HEADINGS},input_tokens\né".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_csv_file_that_cannot_be_read(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        entries(text)


def test_a_units_heading_may_be_written_in_words():
    assert entries(f"{HEADINGS},Units.GPU Seconds\n{CELLS},2")[0].units == {"gpu_seconds": 2}


def test_defaults_fill_only_what_is_missing():
    lines = "\n".join(json.dumps(REQUIRED | more) for more in ({}, {"userId": "own", "tags": {"a": "own"}}))
    events = entries(lines, user_id="given", tags={"a": "given", "b": "given"})
    assert [(each.user_id, each.tags["a"], each.tags["b"]) for each in events] == [
        ("given", "given", "given"),
        ("own", "own", "given"),
    ]


def test_batch_results():
    chat = {"id": "c1", "created": 1781524800, "model": "gpt", "service_tier": "default"}
    chat |= {"choices": [{"message": {"content": "SECRET"}}], "usage": {"prompt_tokens": 9}}
    message = {"id": "m1", "type": "message", "model": "claude"}
    message |= {"usage": {"input_tokens": 7, "service_tier": "standard"}}
    lines = [
        {"id": "b1", "custom_id": "a", "response": {"status_code": 200, "body": chat}, "error": None},
        {"id": "b2", "custom_id": "a", "response": {"status_code": 200, "body": chat}, "error": None},
        {"custom_id": "a", "result": {"type": "succeeded", "message": message}},
        {"id": "b3", "custom_id": "b", "response": {"status_code": 400, "body": {"error": {}}}},
        {"id": "b4", "custom_id": "c", "response": None, "error": {"code": "batch_expired"}},
        {"custom_id": "d", "result": {"type": "expired"}},
    ]
    text = "\n".join(map(json.dumps, lines))
    *events, failed, expired, lapsed = entries(text, timestamp="2026-06-01T00:00:00Z")
    assert [(e.provider, e.units, e.service_tier, e.timestamp.day, e.source) for e in events] == [
        *[("openai", {"input": 9}, "batch", 15, "batch")] * 2,
        ("anthropic", {"input": 7}, "batch", 1, "batch"),
    ]
    assert len({each.event_id for each in events}) == 3 and (failed, expired, lapsed) == (None, None, None)
    with pytest.raises(InvalidInput, match=r"line 3: .*--at"):
        entries(text)


def test_the_examples_in_the_docs():
    (event,), (row,) = entries(example("events.md", "json")), entries(example("ways-in.md", "csv"))
    assert (event.units, event.flags) == ({"input": 120, "cache_read": 9000, "output": 310}, ())
    assert (row.units, row.flags) == ({"input": 1200, "output": 35, "web_search": 1}, ())
