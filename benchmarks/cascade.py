"""Does the default gate's sample give the whole set's answers? `make bench-cascade` finds out.

Each set is 200 frames of the sources set aside: real ones, with a share of faulty ones that runs
from nothing to well past the limits, so that many sets are close calls.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.damage import fitting_in
from benchmarks.markdown import publish, table
from benchmarks.unseen_damage import UNSEEN
from benchmarks.wide.sources import Source, set_aside
from pytest_realism.core.settings import Settings
from pytest_realism.frontends.project import Project
from pytest_realism.gate.answers import answers
from pytest_realism.gate.result import Result
from training.corpus import WORK
from training.damage.drawing import resized
from training.damage.examples import chance_of, make
from training.damage.kinds import KINDS

FRAMES, SETS_A_KIND = 200, 100
MOST_FAULTY = {"none": 0, "damaged": 0.3, "rendered": 0.5, "generated": 0.9}
DAMAGED_A_SOURCE = 8


def damaged(sources: list[Source]) -> list[Path]:
    """Spoil frames with kinds of damage that the fit saw, and with kinds that it did not."""
    folder = WORK / "cascade"
    folder.mkdir(parents=True, exist_ok=True)
    for source in (own for own in sources if not any(folder.glob(f"{own.name} *"))):
        chance, frames = chance_of(source.name), [*map(fitting_in, source.paths[:DAMAGED_A_SOURCE])]
        for number, frame in enumerate(frames):
            if number % 3:
                spoilt = make(frame, chance.choice(list(KINDS)), chance)[0]
            else:
                other = resized(frames[number - 1], *frame.shape[1::-1])
                spoilt = UNSEEN[chance.choice(list(UNSEEN))](frame, other, chance)
            Image.fromarray(spoilt).save(folder / f"{source.name} {number}.png", compress_level=1)
    return sorted(folder.iterdir())


def judged(paths: list[Path]) -> tuple[Result, Result]:
    """Judge these frames by default, and then with every one examined."""
    listing, project = WORK / "cascade.txt", Project(WORK, Settings())
    listing.write_text("\n".join(map(str, paths)), "utf-8")
    keys = {"sequence": False, "include": "*"}
    return project.judge(listing, **keys), project.judge(listing, sample="all", **keys)


def flagged(result: Result) -> int:
    return int(np.nansum(result.measurement.evidence("regions").scores["regions.damaged"]))


def main() -> None:
    sources, chance = defaultdict(list), np.random.default_rng(0)
    for source in set_aside():
        sources[source.kind].append(source)
    pools = {kind: [path for own in mine for path in own.paths] for kind, mine in sources.items()}
    pools |= {"damaged": damaged(sources["real"]), "none": []}
    rows = []
    for kind, most in MOST_FAULTY.items():
        pairs, faults = [], []
        for share in np.linspace(0, most, SETS_A_KIND):
            count = min(round(share * FRAMES), len(pools[kind]))
            paths = [*chance.permutation(pools[kind])[:count], *chance.permutation(pools["real"])]
            default, whole = judged(paths[:FRAMES])
            said = [[own.answer for own in answers(r.rules).values()] for r in (default, whole)]
            pairs.append((default.verdict, whole.verdict, said[0] != said[1]))
            seen = [len(default.measurement.evidence(f).sample) for f in ("regions", "embedding")]
            faults.append(
                (*seen, *(flagged(r) * (whole.verdict == "pass") for r in (default, whole)))
            )
        dino, siglip, named, there = np.array(faults).T
        rows.append(
            [
                kind,
                sum(whole != "pass" for _, whole, _ in pairs),
                sum(ours == "pass" != whole for ours, whole, _ in pairs),
                sum(differs for _, _, differs in pairs),
                f"{np.median(dino):.0f}, {np.median(siglip):.0f}",
                f"{named.sum() / there.sum():.0%}",
            ]
        )
    header = [
        f"Faulty frames in {SETS_A_KIND} sets",
        "Sets that should not pass",
        "Wrongly passed",
        "Any answer differs",
        "Median frames for DINOv2, SigLIP",
        "Damaged frames named in sets that pass",
    ]
    publish("accuracy.md", "cascade", table(header, rows))


if __name__ == "__main__":
    main()
