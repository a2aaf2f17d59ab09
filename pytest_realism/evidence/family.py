"""Define the base class of a family of metrics, and the optional protocols for one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

from pytest_realism.compute.features import Features
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.compute.features.scanning import Scanner
from pytest_realism.core.arrays import Ints
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import Evidence
from pytest_realism.evidence.fitting import FitOptions, Fitted, RatedSet, TrainingSet
from pytest_realism.evidence.metric import Metric

Options = TypeVar("Options")


@dataclass(frozen=True)
class NoOptions:
    pass


class Family(ABC, Generic[Options]):
    """A group of related metrics. A subclass needs only `name`, `metrics` and `measure`.

    Reading a threshold file imports every family's class, so its module must load no model.
    """

    name: ClassVar[str]
    metrics: ClassVar[Sequence[Metric]]
    # A dataclass for its table in a threshold file, which gives the defaults and the schema.
    options: ClassVar[type[Any]] = NoOptions
    # Its section of the HTML report: Jinja text or a file of it, given `details` and `metrics`.
    template: ClassVar[str | Path] = ""

    def requires(self, dataset: Dataset) -> str | None:
        """Say which input the dataset lacks and how to give it, or return None if it has all."""
        return None

    @abstractmethod
    def measure(
        self, dataset: Dataset, options: Options, inputs: Mapping[str, Evidence]
    ) -> Evidence:
        """Compute the metrics. `inputs` holds the evidence of the families that `needs` names."""

    def needs(self, options: Options) -> Sequence[str]:
        """Name the families that must be measured before this one."""
        return ()

    def extractors(self, dataset: Dataset, options: Options) -> Sequence[Extractor]:
        """List the extractors that it uses, so that all families share one decoding of a frame."""
        return ()


def options_of(family: Family[Options], dataset: Dataset) -> Options:
    """Return the family's table of the threshold file, or else its defaults."""
    options: Options = dataset.options.get(family.name) or family.options()
    return options


@runtime_checkable
class Fits(Protocol):
    def fit(self, training: TrainingSet, features: Features, options: FitOptions) -> Fitted:
        """Learn the family's part of a reference from real frames."""


@runtime_checkable
class FitsRatings(Protocol):
    def fit_ratings(self, rated: RatedSet, features: Features, options: FitOptions) -> Fitted:
        """Learn a further part of a reference from people's ratings."""


@runtime_checkable
class ScansClips(Protocol):
    def scanners(self, dataset: Dataset) -> Sequence[Scanner]:
        """List the scanners that see every frame of a clip, in a pass that all families share."""


@runtime_checkable
class Screens(Protocol):
    def screen(self) -> Extractor:
        """Return a cheap extractor, which sees every frame when the family sees only a sample."""

    def suspects(self, dataset: Dataset) -> Ints:
        """Return the frames that the screen found suspect, which join every sample."""


@runtime_checkable
class Diagnoses(Protocol):
    def diagnose(self, dataset: Dataset, found: Mapping[str, Evidence]) -> str | None:
        """Explain what makes these frames look rendered, after a limit has failed on that."""


@runtime_checkable
class Remarks(Protocol):
    def remarks(self, dataset: Dataset, found: Mapping[str, Evidence]) -> dict[int, str]:
        """Return remarks on frames that the report should show, by their place in the set."""
