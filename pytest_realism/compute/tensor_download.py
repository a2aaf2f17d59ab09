"""Download some of the tensors in a hub model's weights, as a safetensors file of their own."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from pytest_realism.compute.progress import progress_bar
from pytest_realism.core.files import MB, digest_file

RETRY_SECONDS = (1, 2, 4)  # the waits after failures in a row that brought no data
_LENGTH_BYTES = 8  # A safetensors file starts with its header's length.
_MAX_HEADER = MB  # A proxy's error page, read as a length, would ask for far more.


@dataclass(frozen=True)
class Tensors:
    """The tensors whose names start with `prefix`. They must lie side by side in their file."""

    prefix: str
    sha256: str  # of the file that `download_tensors` writes


def download_tensors(url: str, tensors: Tensors, target: Path) -> None:
    """Write `target` whole or not at all, resuming any cut download. Hold a lock to call this."""
    header, start, stop = _plan(url, tensors.prefix)
    aside = target.with_name(f"{target.name}.incomplete")
    with aside.open("ab") as file:
        file.write(header[file.tell() :])
        start += file.tell() - len(header)
        with progress_bar("downloading a model", (stop - start) // MB, "MB") as bar:
            for chunk in _read(url, start, stop):
                file.write(chunk)
                bar.update()
    if digest_file(aside) != tensors.sha256:
        aside.unlink()
        raise OSError("The download does not match its checksum, so it was deleted")
    aside.replace(target)


def _plan(url: str, prefix: str) -> tuple[bytes, int, int]:
    """Return the new file's header, and where its tensors start and stop in the hub's file."""
    length = int.from_bytes(b"".join(_read(url, 0, _LENGTH_BYTES)), "little")
    if length > _MAX_HEADER:
        raise OSError("The server sent something other than its weights")
    data = _LENGTH_BYTES + length
    every = json.loads(b"".join(_read(url, _LENGTH_BYTES, data)))
    kept = {name: entry for name, entry in every.items() if name.startswith(prefix)}
    offsets = [offset for entry in kept.values() for offset in entry["data_offsets"]]
    start, stop = min(offsets), max(offsets)
    for entry in kept.values():
        entry["data_offsets"] = [offset - start for offset in entry["data_offsets"]]
    text = json.dumps({"__metadata__": {"format": "pt"}, **kept}, sort_keys=True).encode()
    # Padding aligns the tensors, which are mapped into memory.
    text += b" " * (-(_LENGTH_BYTES + len(text)) % 64)
    return len(text).to_bytes(_LENGTH_BYTES, "little") + text, data + start, data + stop


def _read(url: str, start: int, stop: int) -> Iterator[bytes]:
    """Yield these bytes of a file on the hub, and ask again for the rest if the line drops."""
    waits = list(RETRY_SECONDS)
    while start < stop:
        try:
            with _request(url, start, stop) as (position, chunks):
                for chunk in chunks:
                    wanted = chunk[max(start - position, 0) : stop - position]
                    position += len(chunk)
                    if wanted:
                        start, waits = start + len(wanted), list(RETRY_SECONDS)
                        yield wanted
                    if start == stop:
                        return
            raise OSError("The download ended early")
        except Exception:  # Each version of the hub's client has its own classes of error.
            if not waits:
                raise
            time.sleep(waits.pop(0))


@contextmanager
def _request(url: str, start: int, stop: int) -> Iterator[tuple[int, Iterator[bytes]]]:
    """Ask for a range of a file. Yield the position where the reply starts, and its chunks."""
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import (  # type: ignore[attr-defined]
        build_hf_headers,
        hf_raise_for_status,
    )

    session: Any = get_session()
    ranged = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    options = {"headers": build_hf_headers() | ranged, "timeout": constants.HF_HUB_DOWNLOAD_TIMEOUT}
    uses_httpx = callable(session.stream)  # Before version 1, the hub's client used requests.
    get = partial(session.stream, "GET") if uses_httpx else partial(session.get, stream=True)
    with get(url, **options) as reply:
        hf_raise_for_status(reply)
        chunks = reply.iter_bytes(MB) if uses_httpx else reply.iter_content(MB)
        # A mirror that ignores the range sends the whole file.
        yield start if reply.status_code == HTTPStatus.PARTIAL_CONTENT else 0, chunks
