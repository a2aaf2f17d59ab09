"""The `[jury]` table as it applies to one dataset."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Floats, Ints
from pytest_realism.errors import InputError
from pytest_realism.evaluation.subject import Subject
from pytest_realism.jury.prompts import Condition
from pytest_realism.jury.spec import DEFAULT_JUDGE, JudgeSpec, read_judges
from pytest_realism.jury.verdict import Picture

SAMPLE = 40
MIN_COVERAGE = 0.9


@dataclass(frozen=True)
class Sitting:
    subject: Subject
    judges: list[JudgeSpec]
    condition: Condition
    sample: int
    min_coverage: float

    @classmethod
    def of(cls, subject: Subject) -> Sitting:
        table = subject.options["jury"]
        condition = Condition.named(subject.spec.condition, table.get("guidance", {}))
        judges = read_judges(table.get("judges", [DEFAULT_JUDGE]), subject.options.base)
        if table.get("reasons") == "jury" and all(judge.is_local for judge in judges):
            raise InputError(
                'reasons = "jury" sorts written explanations, and a local judge writes none. '
                "Add another judge, or remove `reasons`."
            )
        sample = int(table.get("sample", subject.spec.sample or SAMPLE))
        return cls(subject, judges, condition, sample, table.get("min_coverage", MIN_COVERAGE))

    def covers(self, votes: Floats) -> bool:
        cast = ~np.isnan(votes)
        return bool(cast.any() and cast.mean() >= self.min_coverage)


def pictures_of(subject: Subject, chosen: Ints) -> tuple[list[Picture], list[Picture]]:
    """The chosen frames, and their originals if there are any."""
    own = list(
        map(Picture, subject.survey.pixel_digests[chosen].tolist(), subject.frames_at(chosen))
    )
    if subject.originals_survey is None:
        return own, []
    digests = subject.originals_survey.pixel_digests[chosen].tolist()
    return own, list(map(Picture, digests, subject.originals_at(chosen)))
