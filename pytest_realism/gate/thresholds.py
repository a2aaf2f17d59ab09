"""One threshold file is one gate."""

from __future__ import annotations

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_realism.dataset.spec import builtin_or_path
from pytest_realism.errors import InputError
from pytest_realism.evaluation.subject import Options
from pytest_realism.files import MB, read_text
from pytest_realism.gate.limits import Limit
from pytest_realism.gate.schema import MEASURING
from pytest_realism.gate.validation import validated
from pytest_realism.gate.waivers import Waiver
from pytest_realism.metrics import FAMILIES, family_of

MOST_BYTES = 1 * MB
DEFAULT_THRESHOLDS = "builtin:photoreal"
PRESETS = {f"builtin:{p.stem}": p for p in (Path(__file__).parent / "presets").glob("*.toml")}


@dataclass(frozen=True)
class Thresholds:
    name: str  # a preset's, or the file's
    path: Path
    text: str
    content: dict[str, Any]
    limits: list[Limit]
    waivers: list[Waiver]

    @property
    def version(self) -> str | None:
        return self.content.get("version")

    @property
    def options(self) -> Options:
        tables = {name: self.content[name] for name in MEASURING if name in self.content}
        return Options(tables, self.path.parent)

    @property
    def families(self) -> list[str]:
        """Those that the limits name, cheapest first."""
        named = {family_of(limit.metric) for limit in self.limits}
        return [family for family in FAMILIES if family in named]


def load_thresholds(source: str | os.PathLike[str], base: Path = Path()) -> Thresholds:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"`thresholds` must be a path or a preset's name, not {source!r}.")
    name = os.fspath(source)
    path = builtin_or_path(base, name, PRESETS, "preset")
    if not os.path.exists(path):  # noqa: PTH110 (Path's version raises on a name too long)
        raise InputError(
            f"The threshold file {path} does not exist. Check the path, write one with "
            f"`realism init`, or leave it out to use {DEFAULT_THRESHOLDS}."
        )
    text = read_text(path, "threshold file", MOST_BYTES)
    return parse_thresholds(text, path, name if name in PRESETS else path.name)


def parse_thresholds(text: str, path: Path, name: str) -> Thresholds:
    try:
        content = validated(_toml(text))
        limits = [
            Limit.from_table(metric, table)
            for metric, tables in content.get("limits", {}).items()
            for table in (tables if isinstance(tables, list) else [tables])
        ]
        if not limits and "baseline" not in content:
            raise InputError(
                "it has no rule, so it would pass anything. Add [limits] or [baseline]."
            )
        waivers = [Waiver.from_table(table, limits) for table in content.get("waiver", [])]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Thresholds(name, path, text, content, limits, waivers)


def _toml(text: str) -> dict[str, Any]:
    # tomllib takes quadratic time on one endless dotted key.
    if any(line.count(".") > 1000 for line in text.split("\n")):
        raise InputError("it has a line with over 1,000 dots. Is it the right file?")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        advice = " Write paths with / or in 'single quotes'." if "\\" in text else ""
        advice += " Use straight quotes." if set("\u201c\u201d\u2018") & set(text) else ""
        raise InputError(f"it is not valid TOML: {str(error)[:200]}.{advice}") from None
