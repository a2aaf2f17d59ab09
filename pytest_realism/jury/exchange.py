"""A question as a request, and a reply as a verdict."""

from __future__ import annotations

import functools
import io
import json
import re
import threading
from collections.abc import Callable
from typing import Any

from PIL import Image

from pytest_realism.dataset.decode import read_pixels
from pytest_realism.files import MB
from pytest_realism.jury.protocol import Reply, Request, token_count
from pytest_realism.jury.verdict import LONGEST_EXPLANATION, Picture, Question, Verdict, plain

MAX_SIDE = 1568
# Base64 makes it 4.7 MB, so a pair is within every provider's limits.
MOST_IMAGE_BYTES = 3.5 * MB
LONGEST_REPLY = 100_000
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Judges that want one picture at once share its encoding, and few 8K frames are open at a time.
_ENCODING = [threading.Lock() for _ in range(4)]


def request_for(question: Question) -> Request:
    side = int(question.judge.table.get("max_side", MAX_SIDE))
    images = []
    for picture in question.pictures:
        with _ENCODING[hash(picture) % len(_ENCODING)]:
            images.append(_fitted(picture, side))
    return Request(question.prompt.text, question.prompt.schema, tuple(images))


def verdict_from(question: Question, reply: Reply, redact: Callable[[str], str]) -> Verdict:
    """Only a complete reply that is one JSON object, with every answer a boolean, is a vote."""
    text, model, abstained = (
        part if isinstance(part, str) else "" for part in (reply.text, reply.model, reply.abstained)
    )
    said = None if abstained else _object_in(text)
    answers = {field: (said or {}).get(field) for field in question.prompt.fields}
    if said and all(isinstance(answer, bool) for answer in answers.values()):
        text = said["explanation"] if isinstance(said.get("explanation"), str) else ""
    else:
        answers, abstained = {}, plain(redact(abstained), 60) or "invalid JSON"
    return Verdict(
        question.asked,
        {field: bool(answer) for field, answer in answers.items()},
        plain(redact(text), LONGEST_EXPLANATION),
        abstained,
        plain(redact(model)),
        token_count(reply, "input_tokens"),
        token_count(reply, "output_tokens"),
    )


@functools.lru_cache(maxsize=128)
def _fitted(picture: Picture, side: int) -> bytes:
    """Made from the pixels, so a judge gets no file name, camera or GPS position."""
    image = Image.fromarray(read_pixels(picture.frame))
    while True:
        image.thumbnail((side, side), Image.Resampling.LANCZOS)
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=95, subsampling=0)
        if encoded.tell() <= MOST_IMAGE_BYTES:
            return encoded.getvalue()
        side = int(max(image.size) * 0.8)


def _object_in(text: str) -> dict[str, Any] | None:
    if len(text) > LONGEST_REPLY:
        return None
    fenced = _FENCED.fullmatch(text.strip())
    try:
        said = json.loads(fenced[1] if fenced else text, object_pairs_hook=_said_once)
    except (ValueError, RecursionError):
        return None
    return said if isinstance(said, dict) else None


def _said_once(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(items)) < len(items):
        raise ValueError("a key is answered twice")
    return dict(items)
