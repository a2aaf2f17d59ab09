"""What a comparison found."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_realism.dataset.spec import condition_name
from pytest_realism.errors import Inconclusive, InputError, did_you_mean
from pytest_realism.evaluation.comparison.lineup import Lineup
from pytest_realism.evaluation.comparison.ranking import Ranking


@dataclass(frozen=True, repr=False)
class Comparison:
    methods: dict[str, Path]
    lineups: list[Lineup]
    rankings: list[Ranking]
    notes: list[str]
    provenance: dict[str, Any]
    base: Path  # the project's folder

    @property
    def conditions(self) -> list[str]:
        return [lineup.condition for lineup in self.lineups]

    def ranking(
        self, metric: str, condition: str | None = None, jury: str | None = None
    ) -> Ranking:
        """Pooled unless a condition is named. `jury` is a label such as "without NAME"."""
        if condition is None and len(self.lineups) == 1:
            condition = self.conditions[0]
        condition = condition and condition_name(condition)
        left = self.rankings
        for field, wanted in {"metric": metric, "condition": condition, "jury": jury}.items():
            known = {getattr(ranking, field) for ranking in left}
            if wanted not in known:
                hint = did_you_mean(str(wanted), map(str, known))
                raise InputError(
                    f"This comparison has no ranking for the {field} '{wanted}'. {hint}"
                )
            left = [ranking for ranking in left if getattr(ranking, field) == wanted]
        if left[0].doubt:
            raise Inconclusive(f"The ranking by {metric} can't be trusted: {left[0].doubt}.")
        return left[0]

    def __repr__(self) -> str:
        return f"<Comparison of {', '.join(self.methods)} in {', '.join(self.conditions)}>"
