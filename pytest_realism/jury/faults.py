"""What an exception from a judge means: try again, give this question up, or stop the run."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import httpx2

from pytest_realism.jury.protocol import REFUSED, TryAgain
from pytest_realism.jury.transport import ReplyTooLarge

LONGEST_WAIT = 60.0
# Each provider's word for spent money. Most arrive as a 429, which would otherwise be retried.
_SPENT = re.compile(
    r"insufficient_quota|credit.balance|(spend|usage)_limit_(exceeded|reached)|Requests\w*PerDay",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")  # Gemini's is a 400.
_FILTERED = re.compile(r"content.(filter|policy)", re.IGNORECASE)
_CHECK_KEY = "Check the key. With a `base_url`, name the key's variable in `api_key_env`."


@dataclass(frozen=True)
class Fault:
    # "abstain" is the judge's own answer. "fail" may be the set-up's fault, if it keeps happening.
    action: Literal["retry", "abstain", "fail", "stop"]
    cause: str
    said: str = ""  # by the server, so it may hold a key
    advice: str = "Check the server and the judge's settings."
    wait: float | None = None


def diagnose(error: Exception) -> Fault:
    if isinstance(error, TryAgain):
        return _retry("unavailable", str(error), error.wait)
    causes = (error, error.__cause__)  # The SDKs wrap what their HTTP client raises.
    if any(isinstance(cause, ReplyTooLarge) for cause in causes):
        return Fault("abstain", "reply too large")
    response = getattr(error, "response", None)
    if isinstance(getattr(response, "status_code", None), int):
        return _from_status(response, str(error))
    for cause in causes:
        if isinstance(cause, httpx2.TimeoutException | TimeoutError):
            return Fault(
                "retry", "timed out", advice="Raise its `timeout`, or lower `concurrency`."
            )
        if isinstance(cause, httpx2.TransportError | ConnectionError):
            return Fault("retry", "unreachable", str(cause), "Check the URL and the network.")
    return Fault("fail", "unreadable reply", f"{type(error).__name__}: {error}")


def _from_status(response: Any, said: str) -> Fault:
    status = response.status_code
    cause, body = f"HTTP {status}", response.text
    if status == 402 or (status in (400, 403, 429) and _SPENT.search(body)):
        return Fault("stop", f"{cause}, quota spent", said, "Add credit or raise the limit.")
    if status in (401, 403) or _BAD_KEY.search(body):
        return Fault("stop", f"{cause}, key refused", said, _CHECK_KEY)
    if status == 404:
        return Fault(
            "stop", cause, said, "Check the model's id, which may be retired, and the URL."
        )
    if 300 <= status < 400:
        return Fault("stop", f"{cause}, a redirect", "", "Give the final URL as `base_url`.")
    if status in (408, 409, 429) or status >= 500:
        if response.headers.get("x-should-retry") == "false":
            return Fault("fail", cause, said)
        return _retry(cause, said, _asked_wait(response.headers.get("retry-after", ""), body))
    if status == 413:
        return Fault("fail", f"{cause}, request too large", said, "Lower the judge's `max_side`.")
    return Fault("abstain", REFUSED, said) if _FILTERED.search(body) else Fault("fail", cause, said)


def _retry(cause: str, said: str, wait: float | None) -> Fault:
    if wait is not None and wait > LONGEST_WAIT:
        return Fault("stop", f"{cause}, asked to wait {wait:,.0f} s", said, "Run again later.")
    return Fault("retry", cause, said, "Run again later, or lower its `concurrency`.", wait)


def _asked_wait(header: str, body: str) -> float | None:
    """Retry-After is seconds or a date. Gemini gives its delay in the body."""
    seconds = r"(\d{1,9}(?:\.\d+)?)"
    if stated := re.fullmatch(seconds, header) or re.search(rf'"retryDelay": ?"{seconds}s', body):
        return float(stated[1])
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return None
