"""Statistics of a frame's own pixels, which show the damage that squeezing it to 224 px hides.

Only some rows and columns are read, so the cost grows with a frame's sides and not with its area.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pytest_realism.compute.compiled import vectorised
from pytest_realism.compute.encoders import squeezed_once
from pytest_realism.compute.encoders.pretrained import SIDE
from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core.arrays import Floats, Pixels
from pytest_realism.evidence.regions.tokens import GRID

LINES = 8  # rows, and columns, that are read through each cell of the encoder's grid
MAX_LINE = 2048  # Longer lines are read at every second, fourth or eighth pixel.
JPEG_BLOCK = 8
# Each is a mean over a cell. A bend is the squared second difference over 1, 2, 4, 8 or 16 pixels.
RED, GREEN, BLUE, BLACK, WHITE, MAGENTA, BRIGHT_DOT, DARK_DOT, SPECK, JUMP = range(10)
CHANGED, TERRACE, GRAIN, STEP, COLOUR_STEP, BEND = range(10, 16)
_BENDS = 5
_COUNT = BEND + _BENDS
_MARGIN = 2 ** (_BENDS - 1)
# These are added before the logarithm, from BLACK on. Smaller differences are only rounding.
_FLOORS = np.array([0.02, 0.02, 0.01, *[1e-3] * 4, 0.01, 2e-3, 0.03, 0.03, 0.05, *[0.1] * 5], "f4")
SIGNED = slice(-5, -2)  # where a row of `Cues.cells` has the cell's two hues and its height
_LAGS = np.hypot(*np.ix_(*[np.minimum(np.arange(SIDE), SIDE - np.arange(SIDE))] * 2))
_RINGS = [np.flatnonzero((a <= _LAGS) & (2 * a > _LAGS)) for a in (2, 4, 8, 16, 32)]
_WINDOW = np.sqrt(np.hanning(SIDE)).astype(np.float32)


class Cues(NamedTuple):
    """A frame's pixel statistics, which the damage networks and the plain rules read."""

    cells: Floats  # one row for each cell
    frame: Floats
    magenta: Floats  # the share of each cell that is flat, pure magenta
    levels: Floats  # a histogram of the green channel
    shorter_side: int


@dataclass(frozen=True)
class CueExtractor(Extractor):
    """Computes a frame's pixel cues for the damage extractor. They are too large to cache."""

    key = "cues/3"

    def prepare(self, pixels: Pixels) -> Cues:
        return read_cues(pixels, squeezed_once(pixels, SIDE)[..., 1])


def read_cues(pixels: Pixels, square: Pixels) -> Cues:
    """Compute the cues of a frame. `square` is its green channel, squeezed to SIDE."""
    shorter_side = min(pixels.shape[:2])
    stride = 2 ** max(0, int(np.ceil(np.log2(max(pixels.shape) / MAX_LINE))))
    flat, row = np.ascontiguousarray(pixels).reshape(-1).view(), 3 * stride * pixels.shape[1]
    flat.flags.writeable = False  # numba would compile the loop again for a writeable array.
    levels, green = np.zeros(256, np.float32), pixels[::stride, ::stride, 1]
    height, width = green.shape
    across, cuts_across = _scan(flat, height, row, width, 3 * stride, levels)
    down, cuts_down = _scan(flat, width, 3 * stride, height, row, levels)
    seams_across, tear_across = _seams(cuts_across, green.T)
    seams_down, tear_down = _seams(cuts_down, green)

    both = np.stack([across, down.transpose(1, 0, 2)])
    mean = both.mean(0)
    texture = np.log(mean[..., BLACK:] + _FLOORS)
    lean = np.subtract(*np.log(both[..., CHANGED:] + _FLOORS[CHANGED - BLACK :]))
    cells = [
        texture,
        np.diff(texture[..., -_BENDS:]),
        lean,
        seams_across,
        seams_down.swapaxes(0, 1),
    ]
    cells += _colours(mean)

    # Fireflies are everywhere, and stars or gravel only in a part, so sixteen parts are ranked.
    dots = mean[..., BRIGHT_DOT:JUMP].reshape(4, 4, 4, 4, 3).mean((1, 3)).reshape(16, 3)
    top, left = max(0, height - SIDE) // 2, max(0, width - SIDE) // 2
    frame = [
        np.log([height * width, stride]),
        np.log(mean[..., BLACK:].mean((0, 1)) + _FLOORS / 30),
        np.log(np.sort(dots, 0)[[2, 8]].ravel() + 5e-5),
        np.sort(texture.reshape(GRID**2, -1)[:, CHANGED - BLACK :], 0)[[25, 128, 245]].ravel(),
        np.sort([_blockiness(cuts_across), _blockiness(cuts_down)]),
        tear_down,
        tear_across,
        _tones(levels),
        _echoes(square),
        _echoes(green[top : top + SIDE, left : left + SIDE]),
    ]
    return Cues(
        np.concatenate(cells, 2, dtype=np.float32).reshape(GRID**2, -1),
        np.concatenate(frame, dtype=np.float32),
        mean[..., MAGENTA].ravel(),
        levels,
        shorter_side,
    )


def _colours(cells: Floats) -> list[Floats]:
    """Return each cell's brightness, its two hues, and its place."""
    red, green, blue = np.split(cells[..., :BLACK], 3, 2)
    grey = (red + 2 * green + blue) / 4
    hues = np.arcsinh(20 * np.dstack([red - blue, 2 * green - red - blue]) / (grey + 20))
    place = np.indices((GRID, GRID)).transpose(1, 2, 0) / (GRID - 1) * 2 - 1
    return [grey, np.log(grey + 2), hues, place[..., :1], place**2]


def _seams(cuts: Floats, plane: Pixels) -> tuple[Floats, Floats]:
    """Return features of the sharpest straight seam in each cell, and of the likeliest tear.

    A horizon steps the same way all along. At a tear, the step is now up and now down.
    """
    size, rise = cuts[:2] / LINES
    steps = np.log(np.stack([size, np.maximum(size - np.abs(rise), 0)]) + np.float32(0.7))
    padded = _padded(steps, 3, 3)
    lows = np.minimum(padded[..., :-1], padded[..., 1:])
    before, after = lows[..., :-5], lows[..., 5:]
    excess = np.concatenate([steps - np.maximum(before, after), steps - np.minimum(before, after)])
    quarters = cuts[2:].reshape(2, 4, GRID // 4, -1).mean(2) / LINES
    mismatch = _mismatch(quarters.mean(1, keepdims=True))
    starts, found = np.arange(GRID) * size.shape[1] // GRID, []
    for runs in excess, excess.mean(1, keepdims=True), _mismatch(quarters), mismatch:
        found.append(np.maximum.reduceat(runs, starts, 2).repeat(GRID // runs.shape[1], 1))
    return np.concatenate(found).transpose(1, 2, 0), _tear(plane, mismatch)


def _mismatch(sums: Floats) -> Floats:
    """Return how much worse the detail matches across each place than on both sides of it.

    That is small at a letterbox, where one side has no detail to match.
    """
    agreement, energy = sums[:1], _padded(sums[1:] + 2, 0, 1)
    match = _padded(agreement / np.sqrt(energy[..., 1:] * energy[..., :-1]), 2, 2)
    return np.asarray(np.minimum(match[..., :-4], match[..., 4:]) - match[..., 2:-2])


def _padded(values: Floats, before: int, after: int) -> Floats:
    """Pad the last axis by repeating its end values. `np.pad` takes several times as long."""
    return np.concatenate([values[..., :1]] * before + [values] + [values[..., -1:]] * after, -1)


def _tear(plane: Pixels, mismatch: Floats) -> Floats:
    """Return features of the two rows that match worst. At a tear, a shift restores the match."""
    row, reach = int(mismatch.argmax()), max(1, plane.shape[1] // 200)
    pair = plane[[row, min(row + 1, len(plane) - 1)]].astype(np.float32)
    detail = pair - np.roll(pair, reach, 1)
    above, below = np.copysign(np.sqrt(np.abs(detail)), detail)
    by_shift = np.correlate(above, below, "same") / np.sqrt((above @ above) * (below @ below) + 1)
    # A small shift also fits a slanting edge, and any shift fits a row with only one edge.
    far = np.abs(np.arange(len(above)) - len(above) // 2) > 3 * reach
    shifted, near = by_shift.max(where=far, initial=0), by_shift.max(where=~far, initial=0)
    return np.array([mismatch.max(), shifted, near, (np.abs(detail) > 1).mean(1).min()])


def _blockiness(cuts: Floats) -> float:
    """Measure JPEG blocking: how much larger the steps are at every eighth pixel."""
    steps = np.minimum(cuts[0] / LINES, 6).mean(0)
    if len(steps) < JPEG_BLOCK:
        return 0.0
    places = steps[: len(steps) // JPEG_BLOCK * JPEG_BLOCK].reshape(-1, JPEG_BLOCK).mean(0) + 0.02
    return float(np.log(places.max() / np.median(places)))


def _tones(levels: Floats) -> Floats:
    """Return quantiles of the levels, and how ragged and how full each quarter of them is."""
    shares = levels.cumsum() / levels.sum()
    quantiles = np.searchsorted(shares, [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    ragged = np.abs(np.diff(np.sqrt(levels[1:-1]), 2)).reshape(4, -1).sum(1)
    full = np.sqrt(levels[2:-2]).reshape(4, -1).sum(1)
    parts = quantiles + 2, (ragged + 2) / (full + 20), full / np.sqrt(levels.sum()) + 0.05
    return np.asarray(np.log(np.concatenate(parts)))


def _echoes(plane: Pixels) -> Floats:
    """Return the cepstrum's highest and lowest value in each ring of distances.

    A shifted copy of the picture makes a peak at its shift, and motion blur makes a trough.
    """
    from scipy import fft

    down, across = (_WINDOW[np.arange(side) * SIDE // side] for side in plane.shape)
    centred = plane - plane.mean(dtype=np.float32)
    spectrum = fft.rfft2(centred * down[:, None] * across, (SIDE, SIDE))
    cepstrum = fft.irfft2(np.log(np.abs(spectrum) + np.float32(30))).ravel()
    rings = [cepstrum[ring] for ring in _RINGS]
    return np.asarray(np.log(np.abs([(ring.max(), ring.min()) for ring in rings]) + 0.005).ravel())


@vectorised
def _scan(
    flat: Pixels, lines: int, line_step: int, length: int, step: int, levels: Floats
) -> tuple[Floats, Floats]:
    """Read lines of one direction, and add their levels to the histogram `levels`.

    Return each cell's statistics, and four sums for each band of lines at every place along them:
    the steps without and with their signs, and the agreement and energy of the lines' differences.
    """
    cells = np.zeros((GRID, GRID, _COUNT), np.float32)
    cuts = np.zeros((4, GRID, length), np.float32)
    earlier, detail = np.zeros(length + 1, np.float32), np.zeros(length + 1, np.float32)
    padded = np.zeros((4, length + 2 * _MARGIN), np.float32)
    red, green, blue = padded[0, _MARGIN:], padded[1, _MARGIN:], padded[2, _MARGIN:]
    grey, change = padded[3, _MARGIN:], np.zeros(length + 4, np.float32)
    sums = np.zeros((_COUNT, length), np.float32)
    one, zero, quarter = np.float32(1), np.float32(0), np.float32(0.25)
    for band in range(GRID):
        sums[:] = 0
        rises, agreement, energy = cuts[1, band], cuts[2, band], cuts[3, band]
        for nth in range(LINES):
            line = (2 * (band * LINES + nth) + 1) * lines // (2 * GRID * LINES)
            start = line * line_step
            for x in range(length):
                at = np.uint64(start + x * step)
                red[x], green[x], blue[x] = flat[at], flat[at + np.uint8(1)], flat[at + np.uint8(2)]
            for x in range(length):
                grey[x] = (red[x] + green[x] + green[x] + blue[x]) * quarter
            for plane in range(4):
                for x in range(_MARGIN):
                    padded[plane, x] = padded[plane, _MARGIN]
                    padded[plane, _MARGIN + length + x] = padded[plane, _MARGIN + length - 1]
            for x in range(nth % 2, length, 2):
                levels[int(green[x])] += 1

            for x in range(length):
                r, g, b = red[x], green[x], blue[x]
                dr, dg, db = red[x + 1] - r, green[x + 1] - g, blue[x + 1] - b
                change[x + 2] = max(abs(dr), abs(dg), abs(db))
                sums[COLOUR_STEP, x] += abs(dr - dg) + abs(db - dg)
            for plane in range(3):
                for x in range(length):
                    sums[plane, x] += padded[plane, _MARGIN + x]
            for x in range(length):
                r, g, b = red[x], green[x], blue[x]
                sums[BLACK, x] += one if max(r, g, b) <= 2 else zero
                sums[WHITE, x] += one if min(r, g, b) >= 253 else zero
                magenta = (min(r, b) >= 235) & (g <= 25) & (change[x + 2] <= 6)
                sums[MAGENTA, x] += one if magenta else zero
            for x in range(length):
                sums[CHANGED, x] += one if change[x + 2] > 0 else zero
                sums[JUMP, x] += one if change[x + 2] > 170 else zero
                level = change[x] + change[x + 1] + change[x + 3] + change[x + 4] == 0
                sums[TERRACE, x] += one if level & (change[x + 2] >= 5) else zero
            for x in range(length):
                rise = grey[x + 1] - grey[x]
                sums[STEP, x] += abs(rise)
                sums[GRAIN, x] += min(abs(rise), np.float32(6))
                rises[x] += rise
            # The square root keeps one lamp or pole from deciding for a whole row.
            for x in range(length + 1):
                apart = grey[x] - earlier[x] if band + nth else zero
                detail[x], earlier[x] = np.copysign(np.sqrt(abs(apart)), apart), grey[x]
            for x in range(length):
                agreement[x] += detail[x] * detail[x + 1]
                energy[x] += detail[x] * detail[x]
            for octave in range(_BENDS):
                before, after = padded[3, _MARGIN - 2**octave :], grey[2**octave :]
                total = sums[BEND + octave]
                for x in range(length):
                    bend = before[x] + after[x] - grey[x] - grey[x]
                    total[x] += bend * bend

            # A speck stands out from the pixels two away on all four sides, unlike a thin line.
            # A dot also stands out from its eight neighbours, which no lens allows.
            if 2 <= line < lines - 2:
                before = padded[3, _MARGIN - 2 :]
                for x in range(2, length - 2):
                    if (grey[x] - before[x]) * (grey[x] - grey[x + 2]) < 900:
                        continue
                    sign, here = one if grey[x] > before[x] else -one, start + x * step
                    far = near = np.float32(255)
                    for offset in (-2 * step, 2 * step, -2 * line_step, 2 * line_step):
                        far = min(far, sign * (green[x] - flat[here + offset + 1]))
                    if far < 30:
                        continue
                    sums[SPECK, x] += 1
                    for offset in (step, line_step, line_step + step, line_step - step):
                        for other in (flat[here + offset + 1], flat[here - offset + 1]):
                            near = min(near, sign * (green[x] - other))
                    sums[BRIGHT_DOT if sign > 0 else DARK_DOT, x] += (near > 30) & (
                        near > 0.7 * far
                    )

        for x in range(length):  # Assigning the row at once would double the time to compile.
            cuts[0, band, x] = sums[STEP, x]
        for cell in range(GRID):
            first = cell * length // GRID
            last = max(first + 1, (cell + 1) * length // GRID)
            for cue in range(_COUNT):
                cells[band, cell, cue] = sums[cue, first:last].sum() / (LINES * (last - first))
    return cells, cuts
