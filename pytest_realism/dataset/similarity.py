"""Which frames repeat each other or share a scene, found from thumbnails in near-linear time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pytest_realism.arrays import Flags, Floats, Ints, Pixels
from pytest_realism.dataset.survey import Survey

SAME_SCENE = 0.55  # the least correlation of two thumbnails' detail
SAME_FRAME = 0.8  # the most that two thumbnails differ, as a root mean square in grey levels
SAME_FRAME_ANYWHERE = 3  # and the most that they differ in any one cell
_EXHAUSTIVE = 4096  # up to this many frames, every pair is compared
_BLOCK = 256
_ROUNDS = 6


def find_scenes(survey: Survey, joined: Ints | None = None) -> Ints:
    """A scene number for each frame. Frames with the same number in `joined` stay together."""

    def alike(thumbnails: Pixels) -> Flags:
        detail = _detail(thumbnails)
        return np.asarray(detail @ detail.T >= SAME_SCENE)

    return _clusters(survey, _detail, alike, joined)


def find_repeats(survey: Survey) -> Ints:
    """For each frame, the position of the first frame that it repeats, or else its own."""

    def alike(thumbnails: Pixels) -> Flags:
        levels = _levels(thumbnails).astype(np.float64)
        power = (levels**2).sum(1)
        close = power[:, None] + power - 2 * levels @ levels.T <= SAME_FRAME**2 * levels.shape[1]
        for row in np.flatnonzero(close.sum(1) > 1):
            near = np.flatnonzero(close[row])
            close[row, near] = np.abs(levels[near] - levels[row]).max(1) <= SAME_FRAME_ANYWHERE
        return np.asarray(close)

    clusters = _clusters(survey, _levels, alike, None, chained=False)
    return np.unique(clusters, return_index=True)[1][clusters]


def _levels(thumbnails: Pixels) -> Floats:
    return thumbnails.reshape(len(thumbnails), -1).astype(np.float32) - 128


def _detail(thumbnails: Pixels) -> Floats:
    """Sideways steps in log brightness: every road has a bright top and a dark bottom."""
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
) -> Ints:
    """Number the groups of alike frames, by their pixels alone and not by name or order.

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
    for block in _neighbourhoods(thumbnails, describe):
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


def _neighbourhoods(thumbnails: Pixels, describe: Callable[[Pixels], Floats]) -> list[Ints]:
    """Blocks to compare within. Sorting by random half-spaces puts alike frames in one block."""
    count = len(thumbnails)
    if count <= _EXHAUSTIVE:
        return [np.arange(count)]
    usual = describe(thumbnails[:_EXHAUSTIVE]).mean(0)
    # RandomState's stream is frozen, so that a new numpy finds the same scenes.
    planes = np.random.RandomState(0).standard_normal((len(usual), _ROUNDS * 32)).astype(np.float32)
    sides = [
        np.packbits(
            (describe(thumbnails[start : start + _EXHAUSTIVE]) - usual) @ planes > 0, axis=1
        )
        for start in range(0, count, _EXHAUSTIVE)
    ]
    orders = np.argsort(np.concatenate(sides).view(">u4").T, axis=1, kind="stable")
    return [order[start : start + _BLOCK] for order in orders for start in range(0, count, _BLOCK)]


def _components(count: int, links: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
