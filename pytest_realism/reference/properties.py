"""The plain properties of a reference's real frames."""

from __future__ import annotations

from pytest_realism.dataset.examples import Examples
from pytest_realism.features.store import Features
from pytest_realism.parts import Part
from pytest_realism.properties.measures import EXTRACTOR
from pytest_realism.properties.real import RealProperties


def fit_properties_part(real: Examples, features: Features) -> Part:
    return RealProperties.fit(features.rows(real.frames, EXTRACTOR), real.conditions).to_part()
