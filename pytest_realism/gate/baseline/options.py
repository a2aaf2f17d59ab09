"""What a threshold file's `[baseline]` asks for."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from pytest_realism.errors import InputError
from pytest_realism.gate.thresholds import Thresholds
from pytest_realism.metrics import family_of


@dataclass(frozen=True)
class BaselineOptions:
    path: Path
    variant: str | None = None
    compare: str = "names"
    runs: int = 1
    scores: tuple[str, ...] = ()
    scores_stated: bool = False  # or else they are those of the file's limits
    allow_towards_real: bool = False
    tolerance: float = 1.0
    false_alarm_rate: float = 0.01

    @classmethod
    def of(cls, thresholds: Thresholds, variant: str | None) -> BaselineOptions:
        """A variant that the caller gives wins over the file's."""
        table = dict(thresholds.content["baseline"])
        if variant is not None:
            table["variant"] = variant
        limited = (limit.metric for limit in thresholds.limits)
        scores = table.get("scores", [name for name in limited if family_of(name) != "frames"])
        table |= {
            "scores": tuple(sorted(set(scores))),
            "scores_stated": "scores" in table,
            "runs": int(table.get("runs", 1)),
        }
        options = cls(_path(thresholds.path, table.get("variant")), **table)
        if options.runs > 1 and not options.paired:
            raise InputError(
                f'{thresholds.path}: `runs` has no use with compare = "distributions", where the '
                "spread between scenes is the noise floor. Remove it."
            )
        return options

    @property
    def paired(self) -> bool:
        return self.compare != "distributions"

    @property
    def families(self) -> list[str]:
        return sorted({family_of(name) for name in self.scores})


def _path(thresholds: Path, variant: str | None) -> Path:
    if variant is None:
        return thresholds.with_name(f"{thresholds.stem}.baseline.json")
    # In one case and one Unicode form, so that every file system agrees on which names are equal.
    name = unicodedata.normalize("NFC", variant.strip().lower())
    if not re.fullmatch(r"\w[\w .+-]{0,59}", name):
        raise InputError(
            f"The variant {variant[:80]!r} can't be part of a file's name. Use up to 60 letters, "
            "digits, spaces and . + - _, starting with a letter or a digit."
        )
    return thresholds.with_name(f"{thresholds.stem}.{name}.baseline.json")
