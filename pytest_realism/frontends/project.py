"""Open a dataset with its threshold file and reference, and measure or judge it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_realism.compute.features import Features
from pytest_realism.core.errors import crashes_as_errors
from pytest_realism.core.files import PathLike, path_from
from pytest_realism.core.settings import Settings
from pytest_realism.data.find import Found
from pytest_realism.data.reach import Reach
from pytest_realism.data.spec import DatasetSpec
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.measurement import Measurement, as_stored
from pytest_realism.evidence.reference import ReferenceLike, default_reference, load_reference
from pytest_realism.gate.result import Result, run_gate
from pytest_realism.gate.thresholds import DEFAULT_THRESHOLDS, Thresholds, load_thresholds


class Project:
    """Runs gates with one base folder for relative paths, and one set of settings."""

    def __init__(self, base: Path, settings: Settings) -> None:
        self.base = base
        self.settings = settings

    @crashes_as_errors()
    def measure(
        self,
        path: PathLike | None = None,
        condition: str | None = None,
        *,
        thresholds: PathLike | None = None,
        reference: ReferenceLike | None = None,
        **keys: Any,
    ) -> Result:
        """Open the frames for measuring. A threshold file gives options here, and no limits."""
        gate = None if thresholds is None else load_thresholds(thresholds, self.base)
        spec = self._dataset({"path": path, "condition": condition, **keys}, gate)
        dataset = self.open(spec, gate, reference)
        return Result(Measurement(dataset), gate and gate.for_dataset(dataset), self.base)

    def open(
        self,
        spec: DatasetSpec,
        gate: Thresholds | None,
        reference: ReferenceLike | None,
        found: Found | None = None,
    ) -> Dataset:
        options, home = (gate.options, gate.path.parent) if gate else ({}, self.base)
        reach = Reach(home, self.settings)
        reach.options(options)
        if reference is None and gate and gate.reference:
            reach.options(path_from(home, gate.reference))
            real = load_reference(gate.reference, home)
        else:
            stated = default_reference(spec.condition) if reference is None else reference
            real = load_reference(stated, self.base)
        dataset = Dataset.open(spec, real, Features(self.settings), options, home, found)
        waived = [waiver.digest for waiver in gate.waivers] if gate else []
        return dataset if found else as_stored(dataset, waived)

    @crashes_as_errors()
    def judge(
        self,
        path: PathLike | None = None,
        condition: str | None = None,
        *,
        thresholds: PathLike | None = None,
        variant: str | None = None,
        whole: bool = False,
        **keys: Any,
    ) -> Result:
        """Run the gate and return its result, whatever the verdict.

        With `whole`, the encoders see every frame unless a `sample` is stated.
        """
        stated = DEFAULT_THRESHOLDS if thresholds is None else thresholds
        opened = self.measure(path, condition, thresholds=stated, **keys)
        assert opened.thresholds is not None
        variant = None if variant is None else str(variant)
        dataset = opened.measurement.dataset
        measurement = Measurement(replace(dataset, whole=True)) if whole else opened.measurement
        return run_gate(measurement, opened.thresholds, self.base, variant)

    def _dataset(self, keys: Mapping[str, Any], gate: Thresholds | None) -> DatasetSpec:
        """Merge the caller's dataset keys with the file's `[dataset]`, preferring the caller's."""
        given = {key: value for key, value in keys.items() if value is not None}
        if gate and gate.calibration and "condition" not in (gate.dataset or {}):
            given.setdefault("condition", gate.calibration.condition)
        if gate is None or gate.dataset is None:
            return DatasetSpec.from_keys(given, self.base)
        stated = DatasetSpec.from_keys(gate.dataset, gate.path.parent.absolute())
        own = {key: value for key, value in vars(stated).items() if key not in given}
        Reach(gate.path.parent, self.settings).dataset(own)
        return DatasetSpec.from_keys({**vars(stated), **given}, self.base)
