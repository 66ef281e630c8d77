"""A use of every command and JSON route, in an order in which each finds what it needs.

`MONTH` stands for the month that `big_ledger` fills, and `EVENT` for one of its events.
"""

_RANGE = "--from MONTH-10 --to MONTH-11"
_FIRST_HOUR = "--from MONTH-10T00:00:00Z --to MONTH-10T01:00:00Z"

COMMANDS = [
    *("--help", "status", "migrate", "audit"),
    *("price events.jsonl", "import events.jsonl", "emit events.jsonl"),
    "explain EVENT",
    "report --period MONTH --group-by feature",
    "report --period MONTH --group-by user_id",
    "report why --period MONTH",
    "report ledger --period MONTH --user-id u0",
    f"export {_FIRST_HOUR} -o /dev/null",
    "export statement --period MONTH --group-by tenant_id -o /dev/null",
    "reconcile --total 1000 --provider openai --from MONTH-01 --to MONTH-28 --allow-incomplete",
    *("reconcile --list", "reconcile --run 1"),
    *("periods close MONTH --allow-incomplete", "periods list", "periods show MONTH"),
    "periods reopen MONTH --reason timing",
    *("prices list", "prices show gpt-4o", "prices history gpt-4o", "prices missing"),
    "prices apply prices.toml",
    f"reprice {_FIRST_HOUR} --reason timing --yes",
    f"reprice {_RANGE} --model gpt-4o --dry-run",
    "void EVENT --reason timing",
    *("budgets apply budgets.toml", "budgets list", "budgets subjects daily", "budgets recount daily"),
    f"budgets simulate budgets.toml {_RANGE}",
    "budgets limit monthly user_id=u1 --to 9",
    "budgets anniversary monthly user_id=u1 --day 5",
    "budgets credit monthly user_id=u1 --amount 5 --credit-id c1",
    "budgets revoke-credit monthly user_id=u1 --credit-id c1",
    "budgets reset monthly user_id=u1",
    *("budgets block user_id=u1", "budgets blocks", "budgets unblock user_id=u1", "budgets remove monthly"),
    *("detectors list", "detectors set DETECTOR --block-for 1h", "detectors reset DETECTOR"),
    *("alerts list", "alerts channels add hook HOOK", "alerts channels list", "alerts channels test hook"),
    *("alerts deliveries", "alerts resend", "alerts channels remove hook"),
    *("dead-letters list", "dead-letters show 1", "dead-letters export", "dead-letters replay --all"),
    "dead-letters expire --older-than-days 30",
    *("keys create timing --scope read", "keys list", "keys revoke timing"),
    *("retention list", "retention prune", "retention drop --before MONTH --yes"),
    *("erase --user u77", "verify"),
]

_SUBJECT = {"subject": {"user_id": "u2"}}
_CALL = {"user_id": "u2", "estimate": {"cost_usd": "0.001"}}
_POTS = "/v1/budgets/own/subjects"
_SENT = {"event_id": "w", "timestamp": "MONTH-10T00:00:00Z", "provider": "acme", "model": "m"}

# A request, or one with its JSON body.
ROUTES: list[str | tuple[str, object]] = [
    *("GET /healthz", "GET /readyz", "GET /metrics", "GET /openapi.json", "GET /v1/status", "GET /v1/audit"),
    ("POST /v1/events", _SENT),
    ("POST /v1/traces", {"resourceSpans": []}),
    "GET /v1/events/EVENT",
    "GET /v1/earlier-keys/0123456789abcdef",
    "GET /v1/costs?period=MONTH&group_by=feature",
    "GET /v1/costs?period=MONTH&group_by=user_id",
    "GET /v1/costs?period=MONTH&group_by=tags.plan",
    "GET /v1/costs/why?period=MONTH",
    "GET /v1/costs/ledger?period=MONTH",
    "GET /v1/costs/ledger?period=MONTH&user_id=u0",
    "GET /v1/exports/costs?from=MONTH-10&to=MONTH-10T01:00:00Z",
    "GET /v1/exports/statement?period=MONTH&group_by=tenant_id",
    ("PUT /v1/work/w1-1", {"accepted": True}),
    *("GET /v1/prices", "GET /v1/prices/missing"),
    (
        "POST /v1/reconciliations",
        {"total": 1000, "from": "MONTH-01", "to": "MONTH-28", "allow_incomplete": True},
    ),
    *("GET /v1/reconciliations", "GET /v1/reconciliations/1", "GET /v1/reconciliations/1/page"),
    ("POST /v1/periods", {"name": "MONTH", "allow_incomplete": True}),
    *("GET /v1/periods", "GET /v1/periods/MONTH"),
    ("POST /v1/periods/MONTH/reopen", {"reason": "timing"}),
    ("PUT /v1/budgets/own", {"per": ["user_id"], "window": "month", "limit_usd": 10_000}),
    *("GET /v1/budgets", "GET /v1/budgets/own", f"GET {_POTS}"),
    ("POST /v1/quota/check", _CALL),
    "GET /v1/quota/auth",
    ("POST /v1/reservations", _CALL | {"reservation_id": "r1", "user_id": "newcomer"}),
    "DELETE /v1/reservations/r1",
    (f"POST {_POTS}/limit", _SUBJECT | {"limit": 9}),
    (f"POST {_POTS}/anniversary", _SUBJECT | {"day": 5}),
    (f"POST {_POTS}/credit", _SUBJECT | {"amount": 5, "credit_id": "c2"}),
    (f"POST {_POTS}/revoke-credit", _SUBJECT | {"credit_id": "c2"}),
    (f"POST {_POTS}/reset", _SUBJECT),
    *(
        ("POST /v1/blocks", _SUBJECT),
        "GET /v1/blocks",
        "DELETE /v1/blocks?user_id=u2",
        "DELETE /v1/budgets/own",
    ),
    "GET /v1/detectors",
    *(("PATCH /v1/detectors/DETECTOR", {"block_for": "1h"}), "DELETE /v1/detectors/DETECTOR"),
    *("GET /v1/alerts", "GET /v1/alerts/ALERT", "GET /v1/deliveries", "POST /v1/deliveries/resend"),
    *(("PUT /v1/channels/own", {"url": "HOOK"}), "GET /v1/channels", "DELETE /v1/channels/own"),
    *("GET /v1/dead-letters", "GET /v1/dead-letters/1"),
]
