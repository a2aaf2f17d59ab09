"""`regions.damaged` on the sources set aside: its false alarms, and the damage that it finds."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.markdown import DOCS, publish, table
from benchmarks.unseen_damage import UNSEEN
from benchmarks.wide.sources import Source, set_aside
from pytest_realism.core.arrays import Pixels
from pytest_realism.core.settings import Settings
from pytest_realism.evidence.regions.damage import KINDS as NAMES
from pytest_realism.evidence.regions.damage import Damage, DamageExtractor
from pytest_realism.evidence.regions.tokens import token_encoder
from training.damage.drawing import encoded, resized
from training.damage.examples import MAX_SIDE, chance_of, make, pixels_of, visible_cells
from training.damage.kinds import KINDS

PAGE = "intact.md"
LIMIT = 0.1  # the presets' limit on the share of damaged frames
FITTED_KINDS_A_SOURCE = 30


def judged(frames: Iterable[Pixels]) -> Damage:
    head = DamageExtractor(token_encoder(Settings()))
    rows = [head.read(*(e.finish([e.prepare(own)])[0] for e in head.upstreams)) for own in frames]
    return Damage.from_rows([np.stack(rows)])


def _halved(pixels: Pixels) -> Pixels:
    size = pixels.shape[1] // 2, pixels.shape[0] // 2
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))


def sound_figures(sources: list[Source]) -> dict[str, float]:
    """Judge each source as it is, saved as JPEG 75, and at half its size."""
    fails, real_frames = [], []
    for source in sources:
        frames = [pixels_of(path) for path in source.paths]
        versions = frames, (encoded(own, 75) for own in frames), map(_halved, frames)
        found = [judged(own) for own in versions]
        fails.append([own.damaged.mean() > LIMIT for own in found])
        real_frames += list(found[0].damaged) * (source.kind == "real")
        if any(own.damaged.any() for own in found):
            kinds = {list(NAMES)[code] for own in found for code in own.codes[own.damaged]}
            counts = [int(own.damaged.sum()) for own in found]
            print(f"{source.name} ({source.kind}): {counts} of {len(frames)}, {sorted(kinds)}")
    failed, real = np.array(fails), np.array([source.kind == "real" for source in sources])
    return {
        "real sources": real.sum(),
        "rendered sources": (~real).sum(),
        "real sources called damaged": failed[real, 0].sum(),
        "rendered sources called damaged": failed[~real, 0].sum(),
        "verdicts changed by JPEG 75": (failed[:, 1] != failed[:, 0]).sum(),
        "verdicts changed by halving": (failed[:, 2] != failed[:, 0]).sum(),
        "real frames flagged": float(np.mean(real_frames)),
    }


def fitting_in(path: Path) -> Pixels:
    pixels = pixels_of(path)
    scale = min(1, MAX_SIDE / max(pixels.shape))
    return resized(pixels, pixels.shape[1] * scale, pixels.shape[0] * scale)


def unseen_found(sources: list[Source]) -> dict[str, float]:
    """Return the share found of each unseen kind, on two frames of every source."""
    hits = defaultdict(list)
    for source in sources:
        frames = [fitting_in(path) for path in source.paths]
        for kind, spoil in UNSEEN.items():
            chance = chance_of(source.name, kind)
            for first, second in chance.permutation(len(frames))[:4].reshape(2, 2):
                other = resized(frames[second], *frames[first].shape[1::-1])
                spoilt = np.ascontiguousarray(spoil(frames[first], other, chance))
                hits[kind].append(judged([spoilt]).damaged[0])
    return {kind: float(np.mean(own)) for kind, own in hits.items()}


def fitted_found(sources: list[Source]) -> dict[str, float]:
    """Return the share found of the kinds that the fit saw, by the name of their damage."""
    hits = defaultdict(list)
    for source in sources:
        chance, frames = chance_of(source.name), [fitting_in(path) for path in source.paths]
        for kind in chance.permutation(list(KINDS))[:FITTED_KINDS_A_SOURCE]:
            spoilt, cover, amount = make(frames[chance.integers(len(frames))], kind, chance)
            if visible_cells(name := KINDS[kind].name, cover, amount).any():
                hits[name].append(judged([spoilt]).damaged[0])
    return {name: float(np.mean(hits[name])) for name in NAMES if name in hits}


def sound_sources() -> list[Source]:
    return [source for source in set_aside() if source.kind in ("real", "rendered")]


def figures() -> dict[str, float]:
    """Print and return the counts of sources and the shares of frames that the manual gives."""
    sources = sound_sources()
    found, unseen = sound_figures(sources), unseen_found(sources)
    found["unseen damage found"] = float(np.mean(list(unseen.values())))
    found |= {f"unseen: {kind}": share for kind, share in unseen.items()}
    found |= {f"fitted: {kind}": share for kind, share in fitted_found(sources).items()}
    print(table(["Figure", "Value"], [(name, f"{value:.3g}") for name, value in found.items()]))
    return {name: float(value) for name, value in found.items()}


def _shares(found: dict[str, float], prefix: str) -> str:
    own = {name.removeprefix(prefix): x for name, x in found.items() if name.startswith(prefix)}
    return ", ".join(f"{name} {own[name]:.0%}" for name in sorted(own, key=lambda n: -own[n]))


def main() -> None:
    found = figures()
    rows = [
        (
            f"{kind.capitalize()} sources called damaged",
            f"{found[f'{kind} sources called damaged']:.0f} of {found[f'{kind} sources']:.0f}",
        )
        for kind in ("real", "rendered")
    ]
    changed = (found[f"verdicts changed by {change}"] for change in ("JPEG 75", "halving"))
    rows += [
        ("Verdicts changed by JPEG 75, and by halving", " and ".join(f"{n:.0f}" for n in changed)),
        ("Real frames flagged", f"{found['real frames flagged']:.1%}"),
        ("Frames with unseen damage found", f"{found['unseen damage found']:.1%}"),
        ("Of each unseen kind", _shares(found, "unseen: ")),
        ("Of each fitted kind", _shares(found, "fitted: ")),
    ]
    measured = table(["On the sources set aside", "Result"], rows)
    held = measured in (DOCS / PAGE).read_text("utf-8")
    publish(PAGE, "damage", measured)
    if not held:
        sys.exit(f"The figures in docs/{PAGE} no longer held, and were replaced.")


if __name__ == "__main__":
    main()
