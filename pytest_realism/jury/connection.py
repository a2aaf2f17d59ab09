"""Reaching a judge: which host may be called, and which key it may see."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from pytest_realism.errors import SetupError, import_extra, listed
from pytest_realism.jury.protocol import Judge, registered_judge
from pytest_realism.jury.providers.anthropic import AnthropicJudge
from pytest_realism.jury.providers.gemini import GeminiJudge
from pytest_realism.jury.providers.openai import OpenAIJudge
from pytest_realism.jury.spec import CUSTOM, PROVIDERS, JudgeSpec
from pytest_realism.jury.transport import guarded_client

TIMEOUT = 180.0
_NO_KEY = "no-key"  # Given none, an SDK would look for one in the environment.
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_KEY_OWNERS = {name: home for home in PROVIDERS.values() for name in home.key_variables}
_SHORTEST_SECRET = 6


@contextmanager
def connect(spec: JudgeSpec, allowed_hosts: tuple[str, ...]) -> Iterator[Judge]:
    """Nothing is sent yet, so every judge can be checked before any is paid."""
    if spec.provider == CUSTOM:
        judge = registered_judge(spec.model)
        if allowed_hosts:
            _require_allowed(spec, getattr(judge, "host", ""), allowed_hosts)
        yield judge
        return
    if allowed_hosts:
        _require_allowed(spec, urlsplit(spec.endpoint).netloc, allowed_hosts)
    variable = _key_variable(spec, allowed_hosts)
    with ExitStack() as stack:
        yield _sdk_judge(spec, variable, stack)


def redacted(text: str, spec: JudgeSpec, judge: Judge) -> str:
    """Servers echo keys in their errors."""
    client = getattr(judge, "client", None)
    held = [getattr(owner, "api_key", None) for owner in (judge, client)]
    secrets = [*held, *map(_value, [*_KEY_OWNERS, spec.table.get("api_key_env")])]
    known = [s for s in secrets if isinstance(s, str) and len(s) >= _SHORTEST_SECRET]
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(secret, "[key]")
    return text


def _require_allowed(spec: JudgeSpec, host: str, allowed_hosts: tuple[str, ...]) -> None:
    if not _among(host, allowed_hosts):
        where = f"is at {host}, which is not" if host else "states no `host`, so it is not"
        raise SetupError(
            f"The judge {spec.name} {where} among the allowed hosts ({listed(allowed_hosts)}). "
            "No judge was called. Add its host to realism_allowed_hosts, or use another judge."
        )


def _among(host: str, hosts: tuple[str, ...]) -> bool:
    """An entry with no port allows every port."""
    return bool({host.lower(), urlsplit(f"//{host}").hostname} & {one.lower() for one in hosts})


def _key_variable(spec: JudgeSpec, allowed_hosts: tuple[str, ...]) -> str | None:
    """A `base_url` in a threshold file gets no key but the one that the file names."""
    url, home = urlsplit(spec.endpoint), PROVIDERS[spec.provider]
    if "api_key_env" in spec.table:
        names: tuple[str, ...] = (spec.table["api_key_env"],)
        owner = _KEY_OWNERS.get(names[0].upper())
        if owner and not (owner is home and "base_url" not in spec.table):
            at_home = url[:2] == urlsplit(owner.url)[:2]
            vouched = "base_url" in spec.table and _among(url.netloc, _LOOPBACK + allowed_hosts)
            if not at_home and not vouched:
                raise SetupError(
                    f"The judge {spec.name} would send {names[0]} to {url.netloc}, which is not "
                    "its provider. Use another key. If that host is your own gateway, list it in "
                    "realism_allowed_hosts."
                )
    elif "base_url" in spec.table and url[:2] != urlsplit(home.url)[:2]:
        return None
    else:
        names = home.key_variables
    name = next((name for name in names if _value(name)), None)
    if name is None:
        raise SetupError(f"The judge {spec.name} needs a key. Set {' or '.join(names)}.")
    if not (_value(name).isascii() and _value(name).isprintable()):
        raise SetupError(f"{name} holds a character that no key has. Copy the key again.")
    return name


def _value(variable: str | None) -> str:
    return os.environ.get(variable, "").strip() if variable and variable.isprintable() else ""


def _sdk_judge(spec: JudgeSpec, variable: str | None, stack: ExitStack) -> Judge:
    __tracebackhide__ = True  # Its locals hold the key.
    key, own_server = _value(variable), "base_url" in spec.table
    timeout = float(spec.table.get("timeout", TIMEOUT))
    header = (
        {"x-goog-api-key": key} if spec.provider == "gemini" else {"authorization": f"Bearer {key}"}
    )
    http = guarded_client(timeout, (header if key else {}) if own_server else None)
    stack.callback(http.close)
    options: dict[str, Any] = {
        name: spec.table[name] for name in PROVIDERS[spec.provider].options if name in spec.table
    }
    reach: dict[str, Any] = {"base_url": spec.endpoint, "timeout": timeout, "http_client": http}
    if spec.provider == "anthropic":
        import anthropic

        claude = anthropic.Anthropic(api_key=key or _NO_KEY, **reach)
        return AnthropicJudge(claude, spec.model, **options)
    if spec.provider == "openai":
        import openai

        client = openai.OpenAI(api_key=key or _NO_KEY, **reach)
        return OpenAIJudge(client, spec.model, compatible=own_server, **options)
    genai = import_extra("google.genai", "gemini", f"The judge {spec.name}")
    reach = {"base_url": spec.endpoint, "timeout": int(timeout * 1000), "httpx_client": http}
    gemini = genai.Client(vertexai=False, api_key=key or _NO_KEY, http_options=reach)
    return GeminiJudge(gemini, spec.model, **options)
