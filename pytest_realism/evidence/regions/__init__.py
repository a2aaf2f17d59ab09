"""The `regions.*` metrics, which judge each part of a frame from DINOv2's patch tokens."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core.arrays import Ints
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import Evidence
from pytest_realism.evidence.family import Family, NoOptions
from pytest_realism.evidence.regions.metrics import DAMAGED, REALISM


class Regions(Family[NoOptions]):
    name = "regions"
    metrics = (REALISM, DAMAGED)
    template = Path(__file__).with_name("report.html")

    def extractors(self, dataset: Dataset, options: NoOptions) -> Sequence[Extractor]:
        from pytest_realism.evidence.regions.measure import extractors_of

        return extractors_of(dataset)

    def screen(self) -> Extractor:
        from pytest_realism.evidence.regions.screen import ScreenExtractor

        return ScreenExtractor()

    def suspects(self, dataset: Dataset) -> Ints:
        from pytest_realism.evidence.regions.screen import suspects

        return suspects(dataset.features.rows(dataset.frames, self.screen())[:, 0], dataset)

    def measure(
        self, dataset: Dataset, options: NoOptions, inputs: Mapping[str, Evidence]
    ) -> Evidence:
        from pytest_realism.evidence.regions.measure import measure

        return measure(dataset)
