"""Compute the `regions.*` metrics: each frame's damage and realism."""

from __future__ import annotations

from collections import Counter

import numpy as np

from pytest_realism.compute.features.extractor import Extractor
from pytest_realism.core import stats
from pytest_realism.core.errors import counted
from pytest_realism.core.finding import MAX_FRAMES, Advice, Finding
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import Annotation, Evidence, Flag, HeatMap, ModelRecord
from pytest_realism.evidence.regions import damage_heads, grading, realism
from pytest_realism.evidence.regions.damage import KINDS, WHOLE_FRAME, Damage, DamageExtractor
from pytest_realism.evidence.regions.finish import FinishExtractor
from pytest_realism.evidence.regions.metrics import DAMAGED, REALISM
from pytest_realism.evidence.regions.realism import OddsExtractor, RealismExtractor
from pytest_realism.evidence.regions.tokens import token_encoder

MAX_KINDS_TOLD = 3
MAX_FRAMES_LISTED = 20
_WHEN = "its damage score is over 0.5, and this is the likeliest kind"


def extractors_of(dataset: Dataset) -> list[Extractor]:
    encoder, head = token_encoder(dataset.settings), realism.shipped()
    heads = RealismExtractor(encoder, head), OddsExtractor(encoder, head)
    # With the encoder's own row kept, `embedding` need not run it again if its sample grows.
    return [encoder, DamageExtractor(encoder), *heads, FinishExtractor()]


def measure(dataset: Dataset) -> Evidence:
    head = realism.shipped()
    encoder, sample = token_encoder(dataset.settings), dataset.sample
    frames = dataset.frames_at(sample.frames)
    evidence = Evidence(sample)
    evidence.models = [
        ModelRecord("encoder", encoder.model.name, encoder.model.revision),
        ModelRecord("head", DAMAGED.name, damage_heads.revision()),
        ModelRecord("head", REALISM.name, head.revision),
    ]
    damage = Damage.from_rows(dataset.features.chunks(frames, DamageExtractor(encoder)))
    _add_damage(evidence, damage, [frame.name for frame in frames])
    grades = grading.grade(dataset, head)
    grading.add_realism(evidence, grades)
    grading.add_opinion(evidence, dataset.rows(OddsExtractor(encoder, head)), head)

    def annotate(frame: int) -> Annotation:
        at = int(np.searchsorted(sample.frames, frame))
        if at == len(sample) or sample.frames[at] != frame:
            return Annotation()
        heat = damage.map_of(at)
        broken = [] if heat is None else [HeatMap("Damage", heat.round(2).tolist())]
        return Annotation(maps=[*broken, grades.map_of(at)])

    evidence.annotate = annotate
    return evidence


def _add_damage(evidence: Evidence, damage: Damage, names: list[str]) -> None:
    evidence.add(DAMAGED, damage.damaged, damage.scores)
    flagged, judged = damage_heads.shipped()["real"].astype(int)
    evidence.real[DAMAGED.name] = stats.share(np.arange(judged) < flagged, np.arange(judged))
    found, told, findings = [], [], []
    for kind in sorted(KINDS, key=lambda kind: -damage.of_kind(kind).sum()):
        hits, (label, cause) = damage.of_kind(kind), KINDS[kind]
        if not hits.any():
            break
        evidence.flag(Flag(label, when=_WHEN, cut_off=(f"{DAMAGED.name}.score", 0.5)), hits)
        worst = sorted(np.flatnonzero(hits).tolist(), key=lambda at: -damage.scores[at])
        places = [damage.place_of(at) for at in worst]
        listed = [
            {"name": names[at], "place": place} for at, place in zip(worst, places, strict=True)
        ]
        found.append({"kind": label, "count": len(worst), "frames": listed[:MAX_FRAMES_LISTED]})
        place, count = Counter(places).most_common(1)[0]
        where = place if count == len(places) else f"most often {place}"
        where = "" if place == WHOLE_FRAME else f" ({where})"
        among = f" of the {len(names):,} examined" * (len(names) < evidence.sample.total)
        problem = f"{label} in {counted(len(worst), 'frame')}{among}{where}"
        told.append(f"{problem.capitalize()}: check {cause}.")
        advice = Advice(f"Damage: {problem}.", f"Check {cause}.")
        frames = [names[at] for at in worst[:MAX_FRAMES]]
        findings.append(Finding(kind.replace(" ", "_"), frames, advice))
    evidence.findings[DAMAGED.name] = findings
    evidence.details["damage"] = found
    if told:
        evidence.hints[DAMAGED.name] = "\n".join(told[:MAX_KINDS_TOLD])
