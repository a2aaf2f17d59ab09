"""Writing measured tables into the docs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def filled(text: str, name: str, content: str) -> str:
    """The text with `content` between its `<!-- name -->` and `<!-- /name -->`."""
    block = re.compile(f"(?s)(<!-- {name} -->\n).*?(<!-- /{name} -->)")
    if not block.search(text):
        raise ValueError(f"The page has no block named {name}.")
    return block.sub(lambda match: f"{match[1]}{content}\n{match[2]}", text)


def publish(page: str, name: str, content: str) -> None:
    print(f"\n{name}\n{content}", flush=True)
    path = DOCS / page
    path.write_text(filled(path.read_text("utf-8"), name, content), "utf-8")
