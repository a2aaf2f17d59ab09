"""A result with its worst frames and its families' sections, ready for any report.

It is plain dataclasses, so it can travel from an xdist worker to the controller.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

import numpy as np

from pytest_realism.actions.comparison.ranking import ranked_metrics
from pytest_realism.core.arrays import Ints
from pytest_realism.core.errors import RealismError
from pytest_realism.data import kept
from pytest_realism.data.frame import Frame
from pytest_realism.evidence.evidence import Flag, Quote
from pytest_realism.evidence.family import Remarks
from pytest_realism.evidence.metric import Metric
from pytest_realism.gate.baseline.pictures import MAX_KEPT
from pytest_realism.gate.judging import worst_frames
from pytest_realism.gate.result import Result
from pytest_realism.report.causes import change_name
from pytest_realism.report.charts import contour
from pytest_realism.report.document import GRADE_SUFFIX, Document, to_document
from pytest_realism.report.fixes import Crops, crops_of
from pytest_realism.report.gallery import Gallery, Picture, heat_png
from pytest_realism.report.most_changed import most_changed
from pytest_realism.report.rendering import TEMPLATES, render_section

MAX_CARDS = 12
MIN_CARDS = 4  # A set with nothing wrong still shows what it looks like.
MAX_BEST = 3
MAX_ANNOTATED = 300
MAX_ROWS = 20_000
NEAREST_REAL = "Nearest real"
_NO_RECORDED_PICTURES = (
    "Some frames have no picture from the baseline. Its file holds only numbers, and the cache "
    f"keeps up to {MAX_KEPT} pictures where it was recorded, or where it passed with a report."
)


@dataclass(frozen=True)
class Card:
    """What the page shows on and beside one frame."""

    row: int  # its place in `WorstFrames.order`
    frame: Picture
    flags: list[str]  # what counts against it
    remarks: list[str]  # what does not
    scores: dict[str, float]
    boxes: list[list[float]]
    labels: list[list[float]]
    maps: dict[str, str]  # PNGs in base64, by label
    contour: str  # of the first map. A tint would hide the fault in a small picture.
    quotes: list[Quote]
    beside: dict[str, Picture] = field(default_factory=dict)  # such as its original, by label


@dataclass(frozen=True)
class WorstFrames:
    cards: list[Card]
    best: list[Card]
    annotated: list[Card]  # the next worst, with no pictures
    suspects: int  # frames that are flagged, or that a broken rule points at
    order: list[int]  # up to MAX_ROWS frames, worst first, and then any of the best
    files: list[str]  # their paths from the project's folder
    originals: list[str]  # and those of their originals, if they have any
    images_shown: bool
    notes: list[str]
    lacks_real: bool  # no folder of real images was named
    others: list[list[Picture]]  # by row, the frame and its original, or nothing if it has a card
    changed: list[list[Picture]]  # before and after, of those that changed most
    crops: list[Crops]  # of each of the foremost things to fix


@dataclass(frozen=True)
class ResultReport:
    document: Document
    worst: WorstFrames
    rejected: list[bool]  # for each frame, whether a flag counts against it
    flags: list[Flag]  # those that some frame has, each with whether it counts in this gate
    metrics: dict[str, Metric]  # by every name under which a value or a score is reported
    real_scores: dict[str, list[float]]  # of held-out real frames
    sections: list[str]  # HTML: the baseline's, then each family's
    base: str | None  # the project's folder, or None if a browser would misread the frames' files
    lacking: dict[str, list[Picture]]  # real frames that show what the set lacks, by a title
    start: str  # the folder at which the frames' names start
    odd_names: dict[str, str]  # where the disk spells a name otherwise, its bytes in hex


def report_on(result: Result, gallery: Gallery, *, html: bool = True) -> ResultReport:
    worst = find_worst(result, gallery)  # It may add a note.
    document, found = to_document(result), result.measurement.computed
    families = [result.measurement.families[name] for name in found]
    declared = {metric.name: metric for family in families for metric in family.metrics}
    graded = {name: name + GRADE_SUFFIX * metric.graded for name, metric in declared.items()}
    metrics = {name: declared.get(name.partition("[")[0]) for name in document.metrics}
    templates = {"baseline": TEMPLATES / "baseline.html"} | {
        f.name: f.template for f in reversed(families)
    }
    flags = (flag for e in found.values() for own in e.flags.values() for flag in own)
    pictures = gallery.small([frame for e in found.values() for frame in e.pictures if html])
    frames = result.measurement.dataset.frames
    start = kept.start_of(frames)
    on_disk = ((frame.name, kept.name_on_disk(frame, start)) for frame in frames)
    lacking = {}
    with suppress(RealismError):  # The worst frames have a note on a folder that can't be read.
        lacking = gallery.lacking(result.measurement)
    return ResultReport(
        document,
        worst,
        (_flag_counts(result) > 0).tolist(),
        [replace(flag, counts=flag.counts_in(_limited(result))) for flag in dict.fromkeys(flags)],
        declared
        | {graded[name]: metric for name, metric in declared.items()}
        | {name: metric for name, metric in metrics.items() if metric},
        {graded[name]: s.tolist() for e in found.values() for name, s in e.real_scores.items()},
        [
            render_section(template, document.details[name], document.metrics, pictures=pictures)
            for name, template in templates.items()
            if html and template and name in document.details
        ],
        None if result.measurement.dataset.spec.bit_depth else str(result.base.absolute()),
        lacking,
        str(start.absolute()),
        {name: os.fsencode(own).hex() for name, own in on_disk if own != name},
    )


def _telling_metrics(result: Result) -> list[str]:
    """List the metrics of the broken rules or, if none is broken, of all the rules."""
    rules = result.rules
    broken = [rule for rule in rules if rule.status != "pass"]
    return list(dict.fromkeys(rule.limit.metric for rule in broken or rules if rule.limit))


def find_worst(result: Result, gallery: Gallery) -> WorstFrames:
    dataset, found = result.measurement.dataset, result.measurement.computed
    families = (result.measurement.families[name] for name in found)
    remarks = [family.remarks(dataset, found) for family in families if isinstance(family, Remarks)]
    order, suspects = _ranked(result, [list(frames) for frames in remarks])
    worst = range(min(MAX_CARDS, max(MIN_CARDS, suspects), len(order)))
    # Frames outside the sample come last, but only one that was examined is among the best.
    examined = np.all([evidence.examined for evidence in found.values()], axis=0)
    last = [index for index in order[len(worst) :] if examined[index]][-MAX_BEST:]
    order = list(dict.fromkeys(order[:MAX_ROWS] + last))
    best = [order.index(index) for index in reversed(last)] if suspects else []
    rows = dict.fromkeys([*worst, *best, *range(min(MAX_ANNOTATED, len(order)))])
    cards = _cards(result, {row: order[row] for row in rows}, remarks)
    count = len(worst) + len(best)
    shown, notes = _with_pictures(result, cards[:count], order, gallery)
    originals = [dataset.pairing.originals[index] for index in order] if dataset.pairing else []
    carded = {card.row for card in shown}
    sides = enumerate(
        zip(dataset.frames_at(np.array(order)), *[originals] * bool(originals), strict=True)
    )
    return WorstFrames(
        shown[: len(worst)],
        shown[len(worst) :],
        [card for card in cards[count:] if card.boxes or card.maps or card.quotes or card.flags],
        suspects,
        order,
        [_file(dataset.frames[index], result) for index in order],
        [_file(original, result) for original in originals],
        gallery.shown,
        notes,
        gallery.real_images is None,
        gallery.others([[] if row in carded else [*own] for row, own in sides], dataset.features),
        most_changed(result, gallery),
        crops_of(result, gallery),
    )


def _cards(result: Result, frames: dict[int, int], remarks: list[dict[int, str]]) -> list[Card]:
    """Make a card without pictures for each frame. `frames` maps table rows to frames."""
    dataset, found = result.measurement.dataset, result.measurement.computed.values()
    scores = {name: column for evidence in found for name, column in evidence.scores.items()}
    telling = {name: scores[name] for name in _telling_metrics(result) if name in scores}
    findings = result.baseline.findings if result.baseline else []
    changes = [(change_name(finding), set(finding.frames)) for finding in findings]
    limited, cards = _limited(result), []
    for row, index in frames.items():
        name = dataset.frames[index].name
        flags = [flag for evidence in found for flag in evidence.flags.get(index, ())]
        notes = [evidence.annotate(index) for evidence in found if evidence.annotate]
        maps = [own for annotation in notes for own in annotation.maps]
        card = Card(
            row,
            Picture(name),
            [flag.label for flag in flags if flag.counts_in(limited)]
            + [cause for cause, names in changes if name in names],
            [flag.label for flag in flags if not flag.counts_in(limited)]
            + [own[index] for own in remarks if index in own],
            {name: float(own[index]) for name, own in telling.items() if np.isfinite(own[index])},
            [box for annotation in notes for box in annotation.boxes],
            [box for annotation in notes for box in annotation.labels],
            {own.label: heat_png(own.cells) for own in maps},
            contour(maps[0].cells) if maps else "",
            [quote for annotation in notes for quote in annotation.quotes],
        )
        cards.append(card)
    return cards


def _with_pictures(
    result: Result, cards: list[Card], order: list[int], gallery: Gallery
) -> tuple[list[Card], list[str]]:
    """Add pictures to the cards. Also return notes on any that are missing."""
    dataset, indices = result.measurement.dataset, [order[card.row] for card in cards]
    frames, notes = [dataset.frames[index] for index in indices], []
    beside: list[dict[str, Picture]] = [{} for _ in cards]
    if dataset.pairing:
        for own, index in zip(beside, indices, strict=True):
            own["Original"] = gallery.picture(dataset.pairing.originals[index])
    recorded = result.baseline.pictures if result.baseline and gallery.shown else None
    if recorded and recorded.is_this_run:
        with suppress(RealismError):  # The verdict does not rest on these pictures.
            recorded.keep()
    elif recorded:
        for own, index in zip(beside, indices, strict=True):
            if (pixels := recorded.find(index)) is not None:
                own["Baseline"] = Picture.of(recorded.names[index], pixels)
            elif index in recorded.names:
                notes = [_NO_RECORDED_PICTURES]
    try:
        for own, real in zip(beside, gallery.nearest_real(dataset, frames), strict=False):
            own[NEAREST_REAL] = gallery.picture(real)
    except RealismError as error:
        notes.append(f"No real frames are shown. {error}")
    shown = zip(cards, gallery.pictures(frames), beside, strict=True)
    return [replace(card, frame=made, beside=own) for card, made, own in shown], notes


def _file(frame: Frame, result: Result) -> str:
    """Return the frame's path from the project's folder, with its time if it is in a clip."""
    return frame.source.shown(result.base) + frame.name.removeprefix(frame.file_name)


def _ranked(result: Result, remarked: list[list[int]]) -> tuple[list[int], int]:
    """Order every frame worst first, and count the suspect ones.

    The baseline's findings and the broken rules take turns, so that each is shown by some frames.
    """
    measurement = result.measurement
    place = {frame.name: index for index, frame in enumerate(measurement.dataset.frames)}
    changes = result.baseline.findings if result.baseline else []
    # A fault in a few frames comes before a change in them all, which any frame shows.
    named = [change.frames[:MAX_CARDS] for change in sorted(changes, key=lambda c: len(c.frames))]
    for rule in result.rules:
        part = measurement.groups.get(rule.group) if rule.group else measurement
        if part and rule.limit and rule.estimate and rule.status != "pass":
            worst = worst_frames(rule.limit, part.evidence(rule.limit.family), part.dataset)
            named.append([frame.name for frame in part.dataset.frames_at(worst[:MAX_CARDS])])
    lists = [[place[name] for name in names if name in place] for names in named] + remarked
    turns = (index for index in chain.from_iterable(zip_longest(*lists)) if index is not None)

    flags = _flag_counts(result)
    # The last family's ranked metric is the most general, such as the fusion of the others.
    goodness = [
        metric.goodness(evidence.scores[metric.name])
        for name, evidence in measurement.computed.items()
        for metric in ranked_metrics(measurement.families[name], evidence)
        if metric.name in evidence.scores
    ]
    usual = np.lexsort((*goodness, -flags)).tolist()
    suspects = dict.fromkeys([*turns, *usual[: np.count_nonzero(flags)]])
    return [*suspects, *(index for index in usual if index not in suspects)], len(suspects)


def _limited(result: Result) -> list[str]:
    return [rule.limit.metric if rule.limit else rule.metric for rule in result.rules]


def _flag_counts(result: Result) -> Ints:
    """Count, for each frame, the flags that reject it in this gate."""
    counts, limited = np.zeros(len(result.measurement.dataset.frames), int), _limited(result)
    for evidence in result.measurement.computed.values():
        for index, flags in evidence.flags.items():
            counts[index] += sum(flag.counts_in(limited) for flag in flags)
    return counts
