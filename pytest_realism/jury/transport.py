"""The HTTP client under every SDK: it follows no redirect, and bounds what a server can send."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from pytest_realism.files import MB

MOST_REPLY_BYTES = 2 * MB
_HARMLESS_HEADERS = ("host", "accept", "content-", "user-agent", "anthropic-version")


class ReplyTooLarge(Exception):
    pass


def guarded_client(timeout: float, only_credentials: Mapping[str, str] | None) -> httpx2.Client:
    """With `only_credentials`, no other header that an SDK took from the environment is sent."""

    def before(request: httpx2.Request) -> None:
        if only_credentials is not None:
            for name in list(request.headers):
                if not name.lower().startswith(_HARMLESS_HEADERS):
                    del request.headers[name]
            request.headers.update(only_credentials)
        request.headers["accept-encoding"] = "identity"

    def after(response: httpx2.Response) -> None:
        # Compression was declined. Unpacking it anyway would have no bound.
        response.headers.pop("content-encoding", None)
        response.stream = _Bounded(response.stream, time.monotonic() + timeout)

    return httpx2.Client(
        timeout=timeout,
        follow_redirects=False,
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"request": [before], "response": [after]},
    )


class _Bounded(httpx2.SyncByteStream):
    def __init__(self, stream: Any, deadline: float) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            size += len(chunk)
            if size > MOST_REPLY_BYTES:
                raise ReplyTooLarge
            if time.monotonic() > self._deadline:
                raise httpx2.ReadTimeout("the reply came too slowly")
            yield chunk

    def close(self) -> None:
        self._stream.close()
