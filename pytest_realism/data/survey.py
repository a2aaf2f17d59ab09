"""Take cheap measures and a thumbnail of every frame, and find scenes and repeats from them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields

import numpy as np
from PIL import Image

from pytest_realism.core.arrays import Flags, Floats, Ints, Labels, Pixels
from pytest_realism.core.errors import InputError
from pytest_realism.data.frame import ORDERS, Frame, NotFinite

THUMBNAIL = (24, 16)
_DIGEST_BYTES = 16
_MEASURES = 6
_TWELVE_BIT_PEAK = 16  # 4095 of 65535, in 8 bits
SAME_SCENE = 0.55  # the least correlation of two thumbnails' detail
SAME_FRAME = 0.8  # the most that two thumbnails differ, as a root mean square in grey levels
SAME_FRAME_ANYWHERE = 3  # and the most that they differ in any one cell
_EXHAUSTIVE = 4096  # up to this many frames, every pair is compared
_BLOCK = 256
_ROUNDS = 6
_HUE_FRAMES = 12
# Scenes and repeats are cached under this key. Raise its number when their code changes.
GROUPING = f"1/{SAME_SCENE}/{SAME_FRAME}/{SAME_FRAME_ANYWHERE}/{_EXHAUSTIVE}/{_BLOCK}/{_ROUNDS}"


@dataclass(frozen=True)
class Survey:
    """Cheap measures of some frames. Each array has one entry for each frame."""

    pixel_digests: Labels  # 32 hex digits, the same for the same pixels in any file format
    thumbnails: Pixels  # grey
    sizes: Ints  # width and height
    highlight: Floats  # the grey level that the brightest 0.5% of the frame exceeds
    spread: Floats  # the standard deviation of grey levels
    white: Floats  # the share of the frame at full white
    peak: Floats  # the highest value of any channel, or NaN if the frame held NaN or infinity

    @classmethod
    def from_rows(cls, chunks: Iterable[Floats]) -> Survey:
        parts = [
            (rows[:, :_MEASURES].copy(), rows[:, _MEASURES:].astype(np.uint8)) for rows in chunks
        ]
        measures, octets = (np.concatenate(column) for column in zip(*parts, strict=True))
        digits = octets[:, :_DIGEST_BYTES].tobytes().hex().encode()
        return cls(
            np.frombuffer(digits, f"S{2 * _DIGEST_BYTES}").astype(str),
            octets[:, _DIGEST_BYTES:].reshape(-1, *THUMBNAIL[::-1]),
            measures[:, :2].astype(np.int32),
            *measures[:, 2:].T,
        )

    def subset(self, chosen: Ints | Flags) -> Survey:
        return Survey(*(getattr(self, field.name)[chosen] for field in fields(self)))


def pixel_digest(pixels: Pixels) -> bytes:
    digest = hashlib.sha256(f"{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest()[:_DIGEST_BYTES]


def survey_row(pixels: Pixels) -> Floats:
    grey = Image.fromarray(pixels).convert("L")
    # Averaging first keeps hot pixels and sensor noise from passing for picture content.
    coarse = np.asarray(grey.resize((192, 128), Image.Resampling.BOX), np.float32)
    thumbnail = coarse.reshape(THUMBNAIL[1], 8, THUMBNAIL[0], 8).mean((1, 3))
    peak = np.nan if isinstance(pixels, NotFinite) else float(pixels.max())
    light = np.array([np.quantile(coarse, 0.995), coarse.std(), (coarse >= 250).mean(), peak])
    digest = np.frombuffer(pixel_digest(pixels), np.uint8)
    return np.concatenate([grey.size, light, digest, np.rint(thumbnail).ravel()], dtype=np.float32)


def refuse_unstated_depth(
    frames: list[Frame], survey: Survey, is_deep: Callable[[Frame], bool]
) -> None:
    """Raise InputError if all 16-bit files stay under 4096, as 10- or 12-bit data does."""
    dim = survey.peak <= _TWELVE_BIT_PEAK
    suspects = (frames[i] for i in np.flatnonzero(dim & (survey.peak > 0)))
    suspect = next((f for f in suspects if f.bit_depth is None and is_deep(f)), None)
    if suspect and not any(is_deep(frames[i]) for i in np.flatnonzero(~dim)):
        raise InputError(
            f"{suspect.source} and the other 16-bit files beside it use only their lowest 12 bits. "
            "If they hold 10- or 12-bit data, set `bit_depth` (--bit-depth) to that. If they are "
            "meant as 16-bit, set it to 16: they are then nearly black."
        )


def unordered_arrays(frames: Iterable[Frame]) -> list[Frame]:
    """Return a few of the frames that are bare arrays, unless their channel order is stated."""
    rows = [frame for frame in frames if frame.source.is_array]
    if not rows or any(order in rows[0].pixels for order in ORDERS):
        return []
    return rows[:: len(rows) // _HUE_FRAMES + 1]


def refuse_unstated_order(rows: list[Frame], shares: Floats) -> None:
    """Raise InputError if these arrays look like BGR, given the `hue_shares` of each."""
    sky_orange, sky_azure, orange, azure = shares.mean(0)
    has_orange_sky = sky_orange > 2.5 * sky_azure and sky_orange - sky_azure > orange - azure + 160
    has_orange_sky &= orange < 500  # A stained slide or a weld is orange all over.
    # Skin, wood and soil are orange. Water and snow are azure, but they fill the frame.
    is_cold = (shares[:, 3] > 2 * shares[:, 2] + 30).mean() >= 0.6 and 8 * orange < azure < 500
    if has_orange_sky or (is_cold and azure > sky_azure - sky_orange):
        raise InputError(
            f"{rows[0].source} and the arrays beside it look like BGR, as OpenCV gives it: they "
            f"have {'orange skies' if has_orange_sky else 'blue in place of warm colours'}. If "
            'they are, set `pixels` to "bgr". If their colours are right, set it to "rgb".'
        )


def find_scenes(survey: Survey, joined: Ints | None = None) -> Ints:
    """Return each frame's scene number. Frames with the same number in `joined` stay together."""

    def alike(thumbnails: Pixels) -> Flags:
        detail = _detail(thumbnails)
        return np.asarray(detail @ detail.T >= SAME_SCENE)

    return _clusters(survey, _detail, alike, joined)


def find_moving_scenes(survey: Survey) -> Ints:
    """Return scene numbers for frames that share a view, by how they differ from the usual one."""
    usual = _detail(survey.thumbnails).mean(0)

    def alike(thumbnails: Pixels) -> Flags:
        detail = _detail_beyond(usual, thumbnails)
        return np.asarray(detail @ detail.T >= SAME_SCENE)

    return _clusters(survey, _detail, alike, find_repeats(survey))


def seen_in(survey: Survey, other: Survey) -> Flags:
    """Mark the frames whose scene `other` also shows. A shared camera view is not enough."""
    usual = _detail(survey.thumbnails).mean(0)
    detail, seen = (
        _detail_beyond(usual, survey.thumbnails),
        np.isin(survey.pixel_digests, other.pixel_digests),
    )
    for start in range(0, len(other.thumbnails), _EXHAUSTIVE):
        theirs = _detail_beyond(usual, other.thumbnails[start : start + _EXHAUSTIVE])
        seen |= (detail @ theirs.T >= SAME_SCENE).any(1)
    return seen


def _detail_beyond(usual: Floats, thumbnails: Pixels) -> Floats:
    detail = _detail(thumbnails) - usual
    return np.asarray(detail / np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), 1e-6))


def find_repeats(survey: Survey, exhaustive: int = _EXHAUSTIVE) -> Ints:
    """Return the position of the first frame that each frame repeats, or else its own position."""

    def alike(thumbnails: Pixels) -> Flags:
        levels = _levels(thumbnails).astype(np.float64)
        power = (levels**2).sum(1)
        close = power[:, None] + power - 2 * levels @ levels.T <= SAME_FRAME**2 * levels.shape[1]
        for row in np.flatnonzero(close.sum(1) > 1):
            near = np.flatnonzero(close[row])
            close[row, near] = np.abs(levels[near] - levels[row]).max(1) <= SAME_FRAME_ANYWHERE
        return np.asarray(close)

    clusters = _clusters(survey, _levels, alike, None, chained=False, exhaustive=exhaustive)
    return np.unique(clusters, return_index=True)[1][clusters]


def _levels(thumbnails: Pixels) -> Floats:
    return thumbnails.reshape(len(thumbnails), -1).astype(np.float32) - 128


def _detail(thumbnails: Pixels) -> Floats:
    """Describe each thumbnail by its sideways steps in brightness, as a unit vector.

    Vertical steps are left out, because every road is dark below a bright sky.
    """
    steps = np.diff(np.log(thumbnails.astype(np.float32) + 16), axis=2).reshape(len(thumbnails), -1)
    # The floor drops the gentle shading that all fog shares. The root keeps one street lamp or
    # bonnet edge from deciding the match.
    steps = np.sign(steps) * np.sqrt(np.maximum(np.abs(steps) - 0.04, 0))
    return np.asarray(steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1e-6))


def _clusters(
    survey: Survey,
    describe: Callable[[Pixels], Floats],
    alike: Callable[[Pixels], Flags],
    joined: Ints | None,
    *,
    chained: bool = True,
    exhaustive: int = _EXHAUSTIVE,
) -> Ints:
    """Cluster alike frames by their pixels alone, and return each frame's cluster number.

    With `chained`, a frame joins any frame that is like it. Otherwise it joins only a group's
    first frame, so that a slow pan is not one frame repeated.
    """
    _, distinct, position = np.unique(survey.pixel_digests, return_index=True, return_inverse=True)
    thumbnails = survey.thumbnails[distinct]
    leader = np.arange(len(distinct))
    links = []
    if joined is not None:
        _, first, clip = np.unique(joined, return_index=True, return_inverse=True)
        links.append(np.stack([position, position[first[clip]]]))
    for block in _neighbourhoods(thumbnails, describe, exhaustive):
        if chained:
            group = _components(len(block), np.stack(np.nonzero(alike(thumbnails[block]))))
            link = np.stack([block, block[np.unique(group, return_index=True)[1][group]]])
            links.append(link[:, link[0] != link[1]])
        else:
            leading = np.sort(block[leader[block] == block])
            _follow_leaders(leader, leading, alike(thumbnails[leading]) if len(leading) else None)
    links.append(np.stack([np.arange(len(distinct)), leader]))
    return _components(len(distinct), np.concatenate(links, axis=1))[position]


def _follow_leaders(leader: Ints, block: Ints, close: Flags | None) -> None:
    if close is None:
        return
    for row in np.flatnonzero(close.sum(1) > 1):
        if leader[block[row]] == block[row]:
            followers = block[close[row]]
            leader[followers[leader[followers] == followers]] = block[row]


def _neighbourhoods(
    thumbnails: Pixels, describe: Callable[[Pixels], Floats], exhaustive: int
) -> list[Ints]:
    """Return blocks of frames to compare within. Random projections put alike frames together."""
    count = len(thumbnails)
    if count <= exhaustive:
        return [np.arange(count)]
    usual = describe(thumbnails[:exhaustive]).mean(0)
    # RandomState's stream is frozen, so that a new numpy finds the same scenes.
    planes = np.random.RandomState(0).standard_normal((len(usual), _ROUNDS * 32)).astype(np.float32)
    sides = [
        np.packbits((describe(thumbnails[start : start + exhaustive]) - usual) @ planes > 0, axis=1)
        for start in range(0, count, exhaustive)
    ]
    orders = np.argsort(np.concatenate(sides).view(">u4").T, axis=1, kind="stable")
    return [order[start : start + _BLOCK] for order in orders for start in range(0, count, _BLOCK)]


def _components(count: int, links: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
