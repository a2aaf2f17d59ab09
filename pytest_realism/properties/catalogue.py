"""The properties, their words, and the smallest change in each that matters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_realism.arrays import Ints

ROWS = ("top", "middle", "bottom")
SIDES = ("left", "centre", "right")
REGIONS = [f"{row}-{side}" for row in ROWS for side in SIDES]
BANDS = {
    **{f"{row} third": [3 * n, 3 * n + 1, 3 * n + 2] for n, row in enumerate(ROWS)},
    **{f"{side} third": [n, n + 3, n + 6] for n, side in enumerate(SIDES)},
}


@dataclass(frozen=True)
class Property:
    name: str
    kind: str  # properties of one kind tend to move together, and are told as one cause
    smallest: float  # in its own units; noise of one grey level stays below it
    label: str
    down: str = "lower"
    up: str = "higher"
    unit: str = "%"  # how a change is told: as a share of the old value, or in this unit
    decimals: int = 1


_REGIONAL = [
    Property("light", "tone", 2.0, "", "darker", "brighter"),
    Property("warmth", "colour", 2.0, "", "bluer", "redder", "levels"),
    Property("tint", "colour", 2.0, "", "more magenta", "greener", "levels"),
    Property("detail", "edges", 0.6, "", "less detailed", "more detailed"),
]
WHOLE_FRAME = [
    Property("width", "size", 0.5, "frames", "narrower", "wider", "pixels", 0),
    Property("height", "size", 0.5, "frames", "shorter", "taller", "pixels", 0),
    Property("midtones", "tone", 1.5, "mid-tones", "darker", "brighter"),
    Property("shadows", "tone", 2.0, "shadows", "darker", "brighter"),
    Property("highlights", "tone", 2.0, "highlights", "darker", "brighter"),
    Property("contrast", "tone", 1.0, "contrast"),
    Property("warmth", "colour", 1.5, "colour balance", "bluer", "redder", "levels"),
    Property("tint", "colour", 1.5, "colour balance", "more magenta", "greener", "levels"),
    Property("saturation", "colour", 1.5, "saturation"),
    Property("sharpness", "edges", 2.0, "edges", "softer", "sharper"),
    Property("aliasing", "edges", 2.0, "aliasing"),
    # Faint noise hides these traces, so they only explain a change in edges and never fail alone.
    Property("upscaling", "edges", 100.0, "traces of upscaling", "weaker", "stronger", "points"),
    Property("noise", "noise", 1.25, "noise", unit="levels", decimals=2),
    Property("banding", "banding", 1.5, "banding", "finer", "coarser", "levels"),
    Property("row_steps", "rows", 4.0, "steps between rows", "weaker", "stronger", "points"),
    Property("slant", "rows", 6.0, "edges", "more slanted left", "more slanted right", "points"),
]
PROPERTIES = WHOLE_FRAME + [
    Property(f"{p.name}:{region}", p.kind, p.smallest, region, p.down, p.up, p.unit)
    for p in _REGIONAL
    for region in REGIONS
]
NAMES = [p.name for p in PROPERTIES]
COLUMN = {name: column for column, name in enumerate(NAMES)}
# The columns of each regional measure, laid out as the picture is.
GRIDS: dict[str, Ints] = {
    p.name: np.reshape([COLUMN[f"{p.name}:{region}"] for region in REGIONS], (3, 3))
    for p in _REGIONAL
}
