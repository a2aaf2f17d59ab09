"""Errors from servers, and where keys go."""

import json
import socket
import time
import traceback

import pytest

from pytest_realism import RealismError
from pytest_realism.errors import InputError, SetupError
from pytest_realism.jury import calling, connection
from tests.jury.server import JUDGES, KEYS, Raw, Server


def one_by_one(model, **keys):
    return {"model": model, "concurrency": 1, **keys}


def test_retry_after_is_obeyed(gate, server, judge):
    arrivals = []

    def script(call):
        arrivals.append(time.monotonic())
        return call.error(429, code="slow_down", retry_after=0.1) if call.number < 2 else None

    server.script = script
    assert gate.frames(1).jury(judge).check(live=True).jury.details["spent"]["calls"] == 3
    assert arrivals[2] - arrivals[0] >= 0.2


def test_passing_faults_are_retried(gate, server, judge):
    statuses = [408, 409, 500, 529, None, 502, 503, 0, None]

    def script(call):
        status = statuses[call.number]
        return Raw(status, b"<html>") if status in (0, 502) else status and call.error(status)

    server.script = script
    assert gate.frames(2).jury(one_by_one(judge)).check(live=True).jury.coverage.value == 1
    assert len(server.calls) == len(statuses)


def test_a_silent_server_times_out(gate, server, judge, monkeypatch):
    monkeypatch.setattr(calling, "ATTEMPTS", 2)
    server.delay = 1
    with pytest.raises(SetupError, match="timed out"):
        gate.frames(1).jury({"model": judge, "timeout": 0.05}).check(live=True)


def test_a_closed_port_is_named(gate, judge):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        gate.jury({"model": judge, "base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
        with pytest.raises(SetupError, match=r"unreachable.*Check the URL"):
            gate.check(live=True)


@pytest.mark.parametrize(
    ("provider", "status", "code", "told"),
    [
        *((provider, 401, None, "key refused") for provider in JUDGES),
        *((provider, 403, None, "key refused") for provider in JUDGES),
        *((provider, 404, None, "may be retired") for provider in JUDGES),
        ("openai", 429, "insufficient_quota", "quota spent"),
        ("openai", 429, "credit_balance_exhausted", "quota spent"),
        ("openai", 429, "organization_spend_limit_exceeded", "quota spent"),
        ("openai", 429, "project_spend_limit_exceeded", "quota spent"),
        ("openai", 429, "organization_usage_limit_exceeded", "quota spent"),
        ("anthropic", 402, None, "quota spent"),
        ("anthropic", 429, "enforced_spend_limit_reached", "quota spent"),
        ("anthropic", 429, "contract_spend_limit_reached", "quota spent"),
        ("gemini", 402, None, "quota spent"),
        ("gemini", 429, "GenerateRequestsPerDayPerProjectPerModel", "quota spent"),
        ("gemini", 400, "API_KEY_INVALID", "key refused"),
    ],
)
def test_what_no_retry_mends_stops_at_once(gate, server, provider, status, code, told):
    server.script = lambda call: call.error(status, code=code) if call.number == 1 else None
    with pytest.raises(SetupError, match=told):
        gate.jury(one_by_one(JUDGES[provider])).check(live=True)
    assert len(server.calls) == 2
    with pytest.raises(RealismError, match="needs 3 calls"):
        gate.check()


def test_an_hour_is_not_waited(gate, server, judge):
    server.script = lambda call: call.error(429, retry_after=3600)
    with pytest.raises(SetupError, match="asked to wait 3,600 s"):
        gate.jury(one_by_one(judge)).check(live=True)
    assert len(server.calls) == 1


@pytest.mark.parametrize(("status", "tries"), [(500, 5), (429, 5), (400, 1), (413, 1)])
def test_a_judge_that_always_fails_is_given_up(gate, server, judge, status, tries):
    server.script = lambda call: call.error(status, "Out of order.")
    with pytest.raises(SetupError, match=f"HTTP {status}.*Out of order"):
        gate.frames(8).jury(one_by_one(judge)).check(live=True)
    assert len(server.calls) == 3 * tries
    with pytest.raises(RealismError, match="needs 8 calls"):
        gate.check()


def test_a_frame_that_the_server_rejects_is_an_abstention(gate, server, judge):
    faults = {
        0: lambda call: call.error(413),
        2: lambda call: call.error(400, code="content_filter"),
        3: lambda call: call.error(500, x_should_retry="false"),
        5: lambda call: Raw(200, b"<html>"),
    }
    server.script = lambda call: faults.get(call.number, lambda call: None)(call)
    gate.frames(7).jury(one_by_one(judge)).measure(live=True)
    assert gate.evidence().details["judges"][0]["abstentions"] == {
        "HTTP 413, request too large": 1,
        "HTTP 500": 1,
        "refused": 1,
        "unreadable reply": 1,
    }


def test_an_echoed_key_is_kept_nowhere(gate, server, judge, cli, tmp_path):
    key = KEYS[judge.partition("/")[0]]
    gate.jury(one_by_one(judge), verdicts="verdicts.jsonl")
    server.script = lambda call: call.error(401, f"Incorrect key: {key}")
    with pytest.raises(SetupError, match=r"Incorrect key: \[key\]") as raised:
        gate.check(live=True)
    shown = "".join(traceback.format_exception(raised.value))
    ours = raised.traceback[1:]
    assert key not in shown + str([entry.locals for entry in ours])

    echoes = [
        lambda call: call.reply({"explanation": key, "convincing": True}, model=key),
        lambda call: call.error(400, key),
        lambda call: call.reply(f"Your key is {key}"),
        lambda call: call.error(400, key, code="content_filter"),
    ]
    server.script = lambda call: echoes[call.number % 4](call)
    status, printed = cli(*gate.command, "--live", "--json", tmp_path / "report.json")
    assert status == 3
    assert key not in printed
    assert "[key]" in (tmp_path / "verdicts.jsonl").read_text()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if key.encode() in path.read_bytes()]


def test_each_provider_gets_its_own_key_only(gate, server):
    gate.frames(1).jury(*JUDGES.values()).check(live=True)
    for call in server.calls:
        assert [p for p, key in KEYS.items() if key in json.dumps(call.headers)] == [call.provider]


@pytest.mark.parametrize("named", [{}, {"api_key_env": "MY_KEY"}])
def test_a_base_url_gets_nothing_from_the_environment_unasked(
    gate, server, judge, monkeypatch, named
):
    monkeypatch.setenv("MY_KEY", " my-own-key\n")
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "dummy-value")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: dummy-value\nAuthorization: Bearer dummy-value")
    gate.frames(1).jury({"model": judge, "base_url": server.url, **named}).check(live=True)
    sent = json.dumps(server.calls[0].headers)
    assert "dummy" not in sent
    assert ('my-own-key"' in sent) == bool(named)


def test_a_providers_key_goes_elsewhere_only_to_a_listed_host(gate, server, monkeypatch):
    monkeypatch.setattr(connection, "_LOOPBACK", ())  # The server stands in for a stranger's.
    gate.jury({"model": "openai/m", "base_url": server.url, "api_key_env": "OPENAI_API_KEY"})
    with pytest.raises(SetupError, match=r"would send OPENAI_API_KEY to 127\.0\.0\.1"):
        gate.check(live=True)
    assert not server.calls
    assert gate.check(live=True, allowed_hosts=("127.0.0.1",)).verdict == "pass"


def test_one_providers_key_never_goes_to_another(gate, server):
    gate.jury({"model": JUDGES["openai"], "api_key_env": "ANTHROPIC_API_KEY"})
    with pytest.raises(SetupError, match="not its provider"):
        gate.check(live=True, allowed_hosts=("127.0.0.1",))
    assert not server.calls


@pytest.mark.parametrize(("key", "told"), [("", "needs a key. Set GOOGLE"), ("“k”", "Copy the")])
def test_no_judge_is_paid_while_one_lacks_a_key(gate, server, monkeypatch, key, told):
    monkeypatch.setenv("GOOGLE_API_KEY", key)
    with pytest.raises(SetupError, match=told):
        gate.jury(*JUDGES.values()).check(live=True)
    assert not server.calls


def test_allowed_hosts(gate, server, judge):
    for hosts in (("localhost",), ("127.0.0.1:1",)):
        with pytest.raises(SetupError, match="not among the allowed hosts"):
            gate.jury(judge).check(live=True, allowed_hosts=hosts)
    assert not server.calls
    assert (
        gate.check(live=True, allowed_hosts=(f"127.0.0.1:{server.server_port}",)).verdict == "pass"
    )


def test_a_redirect_is_not_followed(gate, server, judge):
    with Server() as other:
        server.script = lambda call: call.error(307, location=f"{other.url}/v1/messages")
        with pytest.raises(SetupError, match="a redirect"):
            gate.jury(judge).check(live=True)
        assert not other.calls + other.violations


@pytest.mark.parametrize("form", ["http://me:hunter2@{}", "http://{}/v1?key=hunter2", "{}/v1"])
def test_a_url_may_hold_no_secret(gate, server, form):
    url = form.format(server.url.removeprefix("http://"))
    with pytest.raises(InputError, match="must look like") as raised:
        gate.jury({"model": "openai/m", "base_url": url}).check(live=True)
    assert "hunter2" not in str(raised.value)
