"""Generated requests get no 500 from the real API. For a longer run, set FUZZ_EXAMPLES and FUZZ_SEED."""

import json
import os
from dataclasses import replace

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies
from schemathesis import GenerationMode

from tests.hardening.valid import HOOK, WRITES, shape
from tests.support.ledger import event

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))
SEED = int(os.environ.get("FUZZ_SEED", 1))
VALID = {shape(each.method, each.route): each for each in WRITES if each.json}


@pytest.fixture(scope="module")
def operations(shared_deployment):
    shared_deployment.start("api", env={"COSTMETER_ALERT_NETWORKS": "127.0.0.1/32"})
    assert shared_deployment.run("import", "-", input=_events()).returncode == 0
    schema = schemathesis.openapi.from_url(f"{shared_deployment.url}/openapi.json")
    schema.config.generation.update(with_security_parameters=False)
    return [each.ok() for each in schema.get_all_operations()]


def _events():
    return "\n".join(json.dumps(event(user_id=user, tenant_id="0")) for user in ("0", "u1", None))


def statuses_of(operation, api):
    seen, valid = set(), VALID.get(shape(operation.method.upper(), operation.path))
    cases = strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(cases, strategies.randoms(use_true_random=False))
    def send(case, chance):
        if operation.path == "/v1/channels/{name}" and isinstance(case.body, dict) and "url" in case.body:
            case.body["url"] = HOOK  # a generated one's host would be looked up
        if operation.path != "/v1/channels/{name}" or not isinstance(case.body, bytes | str):
            answer = case.call(headers={"Authorization": api.headers["Authorization"]}, allow_redirects=False)
            seen.add(answer.status_code)
            assert answer.status_code < 500, case.as_curl_command()
        if valid and isinstance(case.body, dict) and case.body:
            name = chance.choice(list(case.body))
            # Few generated bodies pass the rules between fields, so one field goes into a body that does.
            grafted = replace(valid, json=valid.json | {name: case.body[name]})
            seen.add(status := status_of(grafted, api))
            assert status < 500, grafted

    send()
    return seen


def status_of(call, api):
    for earlier in call.after:
        status_of(earlier, api)
    body = json.dumps(call.json, default=str)
    return api.request(
        call.method, call.route.format(**call.path), params=call.query, content=body
    ).status_code


def test_no_generated_request_is_a_server_error(operations, shared_deployment):
    headers = {"Authorization": f"Bearer {shared_deployment.api_key}", "Content-Type": "application/json"}
    with httpx2.Client(base_url=shared_deployment.url, headers=headers, timeout=60) as api:
        for call in VALID.values():
            assert status_of(call, api) < 300, call
        seen = {status for operation in operations for status in statuses_of(operation, api)}
    assert seen >= {200, 202, 400, 404}
    assert 401 not in seen
