"""How a set's texture differs from that of real frames, and what to change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_realism.arrays import Floats
from pytest_realism.texture.traits import TRAITS

PERCENTILES = np.linspace(0, 100, 41)
# Real cameras leave under a twentieth of their levels empty.
DISCONTINUOUS = 0.1
LEAST_RATIO = 1.2
STANDARD_ERRORS = 3
LEAST_AND_MOST_REACH = (20, 45)  # of a set's mean rank from the middle, in percentiles


@dataclass(frozen=True)
class Fault:
    name: str
    advice: str


@dataclass(frozen=True)
class Wording:
    measure: str  # a template for the set's value, then real frames'
    floor: float  # Added to both sides of a ratio, so that small values can't make a large one.
    lower: Fault | None
    higher: Fault | None


# In the order of TRAITS, which puts causes first: banding and blur both change the noise too.
WORDING = {
    "missing_levels": Wording(
        "{:.0%} of levels are empty, against {:.0%}",
        DISCONTINUOUS / (LEAST_RATIO - 1),
        None,
        Fault("missing grey levels", "To end the banding, render at more bits and dither"),
    ),
    "edge_width": Wording(
        "edges are {:.1f} px wide, against {:.1f}",
        0.0,
        Fault("too sharp", "Add anti-aliasing or a lens model, or sharpen less"),
        Fault("too smooth", "Look for blur, upscaling or temporal anti-aliasing"),
    ),
    "noise": Wording(
        "fine grain is {:.2f} grey levels, against {:.2f}",
        0.02,
        Fault("too little sensor noise", "Add a sensor model, or denoise less"),
        Fault("too much noise", "Add less grain, or take more samples a pixel"),
    ),
    "contrast": Wording(
        "brightness varies by {:.0f} grey levels, against {:.0f}",
        1.0,
        Fault("low contrast", "Check exposure, tone mapping and shadows"),
        Fault("high contrast", "Check tone mapping, haze and ambient light"),
    ),
    "hue_range": Wording(
        "hues cover {:.0f} degrees, against {:.0f}",
        5.0,
        Fault("narrow hues", "Vary materials and lights, or remove a colour cast"),
        Fault("wide hues", "Check materials and colour noise"),
    ),
}


def diagnose(traits: Floats, scenes: int, real: Floats, real_scenes: int) -> list[dict[str, Any]]:
    """One entry for each trait. `real` holds PERCENTILES of real frames, a column for each trait.

    A trait is at fault when the set's frames rank far from the middle of real ones, further still
    when there are few scenes, and the two medians differ by enough to matter.
    """
    error = 100 * np.sqrt((1 / scenes + 1 / real_scenes) / 12)  # as in Mann and Whitney's test
    reach = float(np.clip(STANDARD_ERRORS * error, *LEAST_AND_MOST_REACH))
    entries = []
    for trait, values, column in zip(TRAITS, traits.T, real.T, strict=True):
        value, rank = float(np.median(values)), np.interp(values, column, PERCENTILES).mean()
        low, middle, high = np.interp([25, 50, 75], PERCENTILES, column).tolist()
        wording = WORDING[trait]
        ours, theirs = value + wording.floor, middle + wording.floor
        fault = None
        if rank < 50 - reach and ours * LEAST_RATIO < theirs:
            fault = wording.lower
        elif rank > 50 + reach and ours > theirs * LEAST_RATIO:
            fault = wording.higher
        numbers = {"value": value, "real": middle, "real_low": low, "real_high": high}
        entries.append(
            {
                "trait": trait,
                **{key: round(number, 4) for key, number in numbers.items()},
                "direction": "higher" if value > middle else "lower",
                "fault": fault.name if fault else None,
                "message": _message(wording, fault, value, middle) if fault else None,
            }
        )
    return entries


def diagonal(traits: Floats) -> str:
    """The paper's two kinds of co-occurrence matrix."""
    missing = np.median(traits[:, TRAITS.index("missing_levels")])
    return "discontinuous" if missing > DISCONTINUOUS else "continuous"


def _message(wording: Wording, fault: Fault, value: float, real: float) -> str:
    return f"{fault.name}: {wording.measure.format(value, real)} in real frames. {fault.advice}."
