"""A request that succeeds for every route that changes something, for the fuzzers to start from."""

import time
from dataclasses import dataclass, field

from tests.dashboard.world import INVOICE
from tests.support.ledger import event

HOOK = "http://127.0.0.1:9/hook"  # only checked: no notifier runs here


@dataclass(frozen=True)
class Call:
    method: str
    route: str
    path: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    json: object = None
    form: dict | None = None
    files: dict | None = None
    after: tuple = ()  # the calls that it needs to have been made


def shape(method, route):
    """The same for two spellings of a route's parameters."""
    return method, tuple("{" in step or step for step in route.split("/"))


def _attributes(values):
    kinds = {str: "stringValue", int: "intValue"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in values.items()]


_NAME, _USER, _LATER = {"name": "b"}, {"user_id": "u1"}, "2099-01-01"
_ABOUT, _POTS = {"subject": _USER}, "/v1/budgets/{name}/subjects/"
_DAY = {"from": "2025-03-03", "to": "2025-03-04"}
_TERMS = {"window": "month", "timezone": "Asia/Tokyo", "limit_by": "tags.plan", "action": "block"}
_TERMS |= {"cooldown": "1h", "starts_at": "2025-01-01", "on_missing": "deny", "on_stale": "allow"}
_BUDGET = {"per": ["user_id"], "where": {"provider": ["acme", "openai"]}, "limit_usd": 10**9, **_TERMS}
_BUDGET |= {"limits": {"pro": 10**10}, "alert_at": [0.5, 1]}
_BUDGET_FORM = {
    "name": "b",
    "per": "user_id",
    "where": "provider = acme",
    "unit": "usd",
    "limit": "999999999",
}
_BUDGET_FORM |= {"limits": "pro = 50", "alert_at": "80, 100", "days": "7", **_TERMS}
_DETECTOR = {"type": "spike", "per": ["user_id"], "where": {"feature": "chat"}, "window": "15m"}
_DETECTOR |= {"limit_usd": 10**9, "baseline": "7d", "factor": 20, "block_for": "1s", "enabled": True}
_CALL = {"provider": "openai", "model": "gpt-4o", "feature": "chat", "tags": {"plan": "free"}, **_USER}
_CALL |= {"tenant_id": "t1", "session_id": "s1", "service_tier": "flex", "region": "eu"}
_CHECK = _CALL | {"estimate": {"input_tokens": 10, "max_output_tokens": 10}}
_BILL = {"provider": "openai", "total": "", "tolerance": "3", "allow_incomplete": True, **_DAY}
_INVOICE = {"files": INVOICE.format(project="p")}
_GEN_AI = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 5}
_SPAN = {"traceId": "a" * 32, "spanId": "b" * 16, "kind": 3, "endTimeUnixNano": str(time.time_ns())}
_SPAN |= {"attributes": _attributes(_GEN_AI | {"gen_ai.provider.name": "openai"})}

BUDGET = Call("PUT", "/v1/budgets/{name}", _NAME, json=_BUDGET)
CHECK = Call("POST", "/v1/quota/check", json=_CHECK)
_NO_BUDGET = Call("DELETE", "/v1/budgets/{name}", _NAME, after=(BUDGET,))
_CHANNEL = Call("PUT", "/v1/channels/{name}", _NAME, json={"url": HOOK, "kinds": ["abuse"], "budgets": ["b"]})
_WATCH = Call("PATCH", "/v1/detectors/{name}", {"name": "d"}, json=_DETECTOR)
_REOPEN = Call("POST", "/v1/periods/{name}/reopen", _NAME, json={"reason": "a late invoice"})
_CLOSING = {"timezone": "UTC", "by": ["tags.plan"], "allow_incomplete": True, **_NAME, **_DAY}
_CLOSE = Call("POST", "/v1/periods", json=_CLOSING, after=(_REOPEN,))
_GRANT = {"amount": 5, "expires_at": _LATER, "credit_id": "c", **_ABOUT}
_CREDIT = Call("POST", _POTS + "credit", _NAME, json=_GRANT, after=(BUDGET,))
_BLOCK = Call("POST", "/v1/blocks", json={"subject": {"user_id": "u2"}, "duration": "1h", "reason": "abuse"})
_UNBLOCK = Call("DELETE", "/v1/blocks", query={"user_id": "u2"}, after=(_BLOCK,))
_RESERVE = Call(
    "POST", "/v1/reservations", json=_CHECK | {"reservation_id": "r", "ttl_s": 60}, after=(BUDGET,)
)
_RECONCILE = Call("POST", "/v1/reconciliations", json=_BILL | {"total": 5})
_POT_FORM = {"budget": "b", "back": "/budgets"}

EVENT = event(**_CALL, usage={"prompt_tokens": 5, "completion_tokens": 5})
WRITES = [
    BUDGET,
    _NO_BUDGET,
    CHECK,
    _RESERVE,
    Call("DELETE", "/v1/reservations/{id}", {"id": "r"}, {"after_events": 1, "tenant_id": "t1"}),
    Call("POST", _POTS + "limit", _NAME, json={"limit": 10**9, "until": _LATER, **_ABOUT}, after=(BUDGET,)),
    Call("POST", _POTS + "anniversary", _NAME, json={"day": 31, **_ABOUT}, after=(BUDGET,)),
    Call("POST", _POTS + "reset", _NAME, json=_ABOUT, after=(BUDGET,)),
    _CREDIT,
    Call("POST", _POTS + "revoke-credit", _NAME, json={"credit_id": "c", **_ABOUT}, after=(BUDGET, _CREDIT)),
    _BLOCK,
    _UNBLOCK,
    _CHANNEL,
    Call("POST", "/v1/deliveries/resend", query={"alert_id": "a1", "channel": "b"}, after=(_CHANNEL,)),
    Call("DELETE", "/v1/channels/{name}", _NAME, after=(_CHANNEL,)),
    _WATCH,
    Call("DELETE", "/v1/detectors/{name}", {"name": "d"}, after=(_WATCH,)),
    _CLOSE,
    Call(_REOPEN.method, _REOPEN.route, _NAME, json=_REOPEN.json, after=(_CLOSE,)),
    _RECONCILE,
    Call("POST", "/v1/reconciliations", form=_BILL | {"account": "p"}, files=_INVOICE),
    Call("POST", "/v1/events", json=EVENT),
    Call("POST", "/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": [_SPAN]}]}]}),
    Call("PUT", "/v1/work/{unit}", {"unit": "job"}, json={"accepted": True, "tenant_id": "t1"}),
    Call("POST", "/alert/resend", query={"id": "a1"}, form={"channel": "kafka"}),
    Call("POST", "/budget/edit", form=_BUDGET_FORM | {"do": "preview"}),
    Call("POST", "/budget/edit", query=_NAME, form=_BUDGET_FORM | {"do": "save"}, after=(BUDGET,)),
    Call("POST", "/budget/remove", query=_NAME, form={}, after=(BUDGET,)),
    Call("POST", "/reconciliation", form=_BILL | {"exchange_rate": "", "date_order": "dmy"}, files=_INVOICE),
    Call("POST", "/subject/block", query={"user_id": "u2"}, form={"duration": "1h", "reason": "abuse"}),
    Call("POST", "/subject/unblock", query={"user_id": "u2"}, form={"back": "/blocks"}, after=(_BLOCK,)),
    Call(
        "POST",
        "/subject/limit",
        query=_USER,
        form=_POT_FORM | {"limit": "$99999", "until": _LATER},
        after=(BUDGET,),
    ),
    Call("POST", "/subject/reset", query=_USER, form=_POT_FORM, after=(BUDGET,)),
    Call("POST", "/login", form={"key": "", "then": "/budgets"}),
    Call("POST", "/logout", form={}),
]

_SCOPE = {"from": "2025-03-03", "to": "", "timezone": "Asia/Tokyo", "format": "", "cursor": "", **_USER}
_VIEW = _SCOPE | {
    "group_by": "feature",
    "bucket": "",
    "order_by": "",
    "compare": "no",
    "rows": "",
    "period": "",
}
PAGES = [
    *(Call("GET", f"/explore{view}", query=_VIEW) for view in ("", "/meters", "/caching", "/outcomes")),
    Call("GET", "/explore/changes", query={"period": "7d", "previous_from": "", "group_by": "model"}),
    *(
        Call("GET", page, query=_SCOPE | {"order_by": ""})
        for page in ("/explore/calls", "/explore/calls.csv")
    ),
    Call("GET", "/explore/filter", query={"view": "/explore", "dimension": "model", "value": "m"}),
    Call("GET", "/", query={"stack": "model", "timezone": "UTC"}),
    Call("GET", "/call", query={"event_id": EVENT["event_id"]}),
    Call("GET", "/alert", query={"id": "a1", "format": ""}),
    Call("GET", "/alerts", query={"kind": "budget", "budget": "b", "cursor": ""}),
    Call("GET", "/budget", query={"cursor": "", **_NAME, **_USER}, after=(BUDGET,)),
    Call("GET", "/budget/edit", query=_NAME, after=(BUDGET,)),
    Call("GET", "/subject", query=_USER),
    Call("GET", "/dead-letter", query={"id": 1}),
    Call("GET", "/prices/cards", query={"search": "gpt-4o-mini", "cursor": ""}),
    Call("GET", "/reconciliation/run", query={"id": 1}, after=(_RECONCILE,)),
    *(
        Call("GET", page, query={"cursor": "", "format": ""})
        for page in ("/budgets", "/blocks", "/dead-letters", "/prices", "/reconciliation")
    ),
]
