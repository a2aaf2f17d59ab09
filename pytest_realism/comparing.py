"""Ranking methods from Python. `realism compare` is a front on this."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_realism.api import PathLike, Project, project_from
from pytest_realism.dataset.spec import condition_name, path_from
from pytest_realism.errors import InputError, RealismError, counted, did_you_mean, listed
from pytest_realism.evaluation.comparison.lineup import Lineup, line_up
from pytest_realism.evaluation.comparison.rankings import RANKED_BY, rank_all
from pytest_realism.evaluation.comparison.result import Comparison
from pytest_realism.evaluation.measurement import Measurement
from pytest_realism.features.store import trim_features
from pytest_realism.gate.provenance import provenance
from pytest_realism.gate.thresholds import Thresholds
from pytest_realism.jury.prompts import GUIDANCE
from pytest_realism.jury.spec import company_name

Methods = Sequence[PathLike] | Mapping[str, PathLike]
Names = str | Iterable[str]  # several may be given as "fog,rain"


def compare(
    methods: Methods,
    condition: Names,
    *,
    evidence: Names | None = None,
    companies: Mapping[str, str] | None = None,
    **keys: Any,
) -> Comparison:
    """Rank folders of frames, one for each method, and give each difference an interval.

    `methods` lists the folders, or maps names to them. With several conditions, each folder has a
    sub-folder for each. `evidence` chooses among jury, embedding, belief and pairs. Also takes
    `originals` and the other dataset keys, `thresholds`, `reference`, and settings such as `live`.
    """
    project, rest = project_from(keys)
    folders, conditions = _folders(methods, project.base), _names(condition, "condition")
    makers, families = _companies(folders, companies or {}), _families(evidence)
    opened = [_open(project, folders, name, len(conditions) > 1, rest) for name in conditions]
    lineups, thresholds = [lineup for lineup, _ in opened], opened[0][1]
    sets = {
        f"{name}, {lineup.condition}": measurement
        for lineup in lineups
        for name, measurement in lineup.measurements.items()
    }
    spec = next(iter(sets.values())).subject.spec
    if spec.groups:
        raise InputError("A comparison takes no `groups`. Compare one at a time, with `include`.")
    if spec.originals is None and "pairs" in families:
        if evidence is not None:
            raise InputError("`pairs` compares edits with their originals. Give `originals`.")
        families.remove("pairs")
    _measure(sets, families)
    rankings = rank_all(lineups, families, makers)
    facts = _provenance(lineups, thresholds, project.base)
    trim_features(project.settings)
    notes = [note for lineup in lineups for note in lineup.notes] + _notes(sets)
    return Comparison(folders, lineups, rankings, notes, facts, project.base)


def _measure(sets: dict[str, Measurement], families: list[str]) -> None:
    """Every set is read before any is judged, so that a bad file stops the run before it pays."""
    for measurement in sets.values():
        measurement.prefetch(families)
    for number, (name, measurement) in enumerate(sets.items(), 1):
        try:
            for family in ("frames", *families):
                measurement.evidence(family)
        except RealismError as error:
            raise type(error)(f"For {name} (set {number} of {len(sets)}): {error}") from None


def _open(
    project: Project, folders: dict[str, Path], condition: str, several: bool, keys: dict[str, Any]
) -> tuple[Lineup, Thresholds | None]:
    results = {
        name: project.measure(_condition_folder(folder, condition, several), condition, **keys)
        for name, folder in folders.items()
    }
    subjects = {name: result.measurement.subject for name, result in results.items()}
    return line_up(condition, subjects), next(iter(results.values())).thresholds


def _folders(methods: Methods, base: Path) -> dict[str, Path]:
    if isinstance(methods, str | os.PathLike) or len(methods) < 2:
        raise InputError("A comparison needs two methods or more. List a folder for each.")
    typed = methods.values() if isinstance(methods, Mapping) else methods
    paths = [Path(os.path.normpath(path_from(base, path))) for path in typed]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{twice[0]} is listed twice. Give each method a folder of its own.")
    names = map(str, methods) if isinstance(methods, Mapping) else _distinct_names(paths)
    return dict(zip(names, paths, strict=True))


def _distinct_names(paths: list[Path]) -> list[str]:
    """What tells the folders apart: `qwen` and `flux`, for `out/qwen/fog` and `out/flux/fog`."""
    parts = [path.parts for path in paths]
    while min(map(len, parts)) > 1 and len({own[-1] for own in parts}) == 1:
        parts = [own[:-1] for own in parts]
    depth = 1
    while len({own[-depth:] for own in parts}) < len(parts):
        depth += 1
    return ["/".join(own[-depth:]) for own in parts]


def _condition_folder(folder: Path, condition: str, required: bool) -> Path:
    """A folder that is split by condition is never taken whole: its rain would count as fog."""
    inside = {condition_name(path.name): path for path in sorted(folder.glob("*/"))}
    split = required or len(inside.keys() & GUIDANCE.keys()) > 1
    if condition not in inside and split and folder.exists():
        raise InputError(
            f"{folder} has no sub-folder '{condition}'. Each method needs one for each condition. "
            "Add it, or leave that condition out."
        )
    return inside.get(condition, folder)


def _names(given: Names | None, what: str) -> list[str]:
    texts = [given] if isinstance(given, str) else list(given or [])
    names = [condition_name(name) for text in texts for name in text.split(",") if name.strip()]
    if not names:
        raise InputError(f"A comparison needs its `{what}`. Name one or more.")
    return list(dict.fromkeys(names))


def _families(evidence: Names | None) -> list[str]:
    names = list(RANKED_BY) if evidence is None else _names(evidence, "evidence")
    for name in names:
        if name not in RANKED_BY:
            raise InputError(f"Unknown evidence '{name}'. {did_you_mean(name, RANKED_BY)}")
    return names


def _companies(methods: Iterable[str], stated: Mapping[str, str]) -> dict[str, str]:
    """Unless stated, a method's company is the first word of its name, as in `gemini-v2`."""
    for name in stated.keys() - set(methods):
        raise InputError(f"There is no method '{name}'. {did_you_mean(name, methods)}")
    return {name: company_name(stated.get(name) or re.split(r"[\W_]", name)[0]) for name in methods}


def _notes(sets: dict[str, Measurement]) -> list[str]:
    """Each once, with the sets that it is about unless it is about them all."""
    about: dict[str, list[str]] = {}
    for name, measurement in sets.items():
        found = measurement.computed
        notes = [note for evidence in found.values() for note in evidence.notes]
        for family, metric in (("frames", "frames.defective"), ("pairs", "pairs.unchanged")):
            if family in found and found[family].metrics[metric].value > 0:
                notes.append(found[family].hints[metric])
        if measurement.subject.pairing and (spare := measurement.subject.pairing.unedited):
            notes.append(f"No edit was found for {counted(len(spare), 'original')}.")
        for note in notes:
            about.setdefault(note, []).append(f"({name})")
    return [
        note if len(names) == len(sets) else f"{listed(names, 3)}: {note}"
        for note, names in about.items()
    ]


def _provenance(lineups: list[Lineup], gate: Thresholds | None, base: Path) -> dict[str, Any]:
    facts = provenance(next(iter(lineups[-1].measurements.values())), gate, base)
    facts["frames_digest"] = {
        lineup.condition: {name: m.subject.digest for name, m in lineup.measurements.items()}
        for lineup in lineups
    }
    return facts
