"""Measuring `labels.wrong`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from pytest_realism.compute import models
from pytest_realism.compute.encoders import DINOV2
from pytest_realism.core import stats
from pytest_realism.core.arrays import Floats, Ints
from pytest_realism.core.errors import InputError, counted
from pytest_realism.core.files import digest_of
from pytest_realism.core.finding import MAX_FRAMES, Finding
from pytest_realism.data.sampling import Sample
from pytest_realism.data.spec import AUTO
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import Annotation, Evidence, Flag, ModelRecord
from pytest_realism.evidence.labels.alignment import Fault
from pytest_realism.evidence.labels.given import given_labels
from pytest_realism.evidence.labels.judging import (
    Judged,
    Mark,
    Pictures,
    judge_classes,
    judge_shapes,
)
from pytest_realism.evidence.labels.metrics import ADVICE, LIMIT, WRONG

SAMPLE, AUTO_SAMPLE = 1000, 256  # frames. The tokens of each take 0.3 MB of the cache.
MAX_DRAWN, MAX_CLASSES = 100, 1000
MOSTLY = 1 / 3  # A frame with this share of wrong labels is dropped even from a set that passes.
_FLAGS = {"empty": "label on nothing", "missing": "object with no label", "confused": "wrong class"}


def measure(dataset: Dataset) -> Evidence:
    stated = dataset.spec.sample
    most = AUTO_SAMPLE if stated == AUTO else stated or SAMPLE
    # The heads learn from the sample, so it does not grow in rounds.
    sample = dataset.in_round(0).pick(len(dataset.frames) if dataset.every_frame else int(most))
    evidence, name = Evidence(sample), WRONG.name
    pictures, places = _pictures(dataset, sample)
    kinds = [judge_classes(pictures, dataset.classes)] if dataset.spec.classes else []
    for labels in given_labels(dataset.spec, pictures.sizes):
        evidence.notes += labels.notes
        kinds.append(judge_shapes(labels, pictures))
    marks = [_by_frame(kind, places) for kind in kinds]
    estimates = [_estimate(sample, own) for own in marks]
    shares = [np.nan_to_num(estimate.value) for estimate in estimates]
    worst = int(np.argmax(shares))
    evidence.metrics[name], evidence.details = (
        estimates[worst],
        {k.kind: _details(k) for k in kinds},
    )
    evidence.inputs[name] = digest_of("".join(kind.digest for kind in kinds))
    evidence.models = [ModelRecord("encoder", DINOV2, models.resolve(DINOV2).revision)]
    _add_frames(evidence, marks)
    size = np.median([pictures.sizes[frame.name] for frame in pictures.frames], 0)
    names = [frame.name for frame in dataset.frames_at(sample.frames)]
    evidence.findings[name] = [
        finding
        for at in np.argsort(np.negative(shares), kind="stable")
        if at == worst or shares[at] > LIMIT
        for finding in _findings(kinds[at], marks[at], names, size)
    ]
    skipped = [kind.skipped for kind in kinds if kind.skipped]
    for kind, own in zip(kinds, evidence.details.values(), strict=True):
        if own["not_checked"] and not kind.doubt:
            total = own["checked"] + own["not_checked"]
            skipped.append(
                f"{own['not_checked']:,} of {total:,} {kind.kind} (too small or too rare)"
            )
    doubt = next((kind.doubt for kind in kinds if kind.doubt and not kind.fault), "")
    is_unasked = dataset.own_classes is not None  # The labels merely came with the frames.
    if doubt and (dataset.part_of or dataset.pairing or is_unasked or shares[worst] > LIMIT):
        # The whole set, the originals or the plain flaws still give the question an answer.
        skipped.append(f"whether the labels fit the pictures ({doubt})")
        if shares[worst] <= LIMIT:
            evidence.metrics, evidence.findings, evidence.undefined[name] = {}, {}, doubt
    elif doubt:
        evidence.doubts[name], evidence.metrics[name] = doubt, stats.exact(np.nan, 0)
        evidence.scores[name][evidence.scores[name] < 0.5] = np.nan
    evidence.skipped = ", ".join(skipped)
    if len(sample) < sample.total and not isinstance(stated, int):
        evidence.notes.append(
            f"Labels were checked on {len(sample):,} of {sample.total:,} frames. See `sample`."
        )
    return evidence


def _pictures(dataset: Dataset, sample: Sample) -> tuple[Pictures, list[Ints]]:
    """Return the sample's distinct labelled frames, and the positions of each in the sample.

    Labels belong to the originals, if there are any. What an edit does to them is for `pairs.*`.
    """
    frames = dataset.pairing.originals if dataset.pairing else dataset.frames
    survey = dataset.originals_survey or dataset.survey
    if (dataset.spec.boxes or dataset.spec.masks) and (
        video := next((f for f in frames if f.time is not None), None)
    ):
        raise InputError(
            f"{video.file_name} is a video, whose frames take no labels. Save its frames as "
            "images, or leave it out with `exclude`."
        )
    places = defaultdict(list)
    for at, index in enumerate(sample.frames.tolist()):
        places[frames[index].name].append(at)
    groups = sorted(places.values(), key=lambda own: survey.pixel_digests[sample.frames[own[0]]])
    chosen = sample.frames[[own[0] for own in groups]]
    sizes = {frame.name: size for frame, size in zip(frames, survey.sizes.tolist(), strict=True)}
    pixels = survey.pixel_digests[chosen].tolist()
    pictures = Pictures(
        dataset.features, [frames[i] for i in chosen], pixels, dataset.scenes[chosen], sizes
    )
    return pictures, list(map(np.array, groups))


def _by_frame(judged: Judged, places: list[Ints]) -> list[list[Mark]]:
    """Return the marks of each sampled frame. Under a fault of the whole set, all are wrong."""
    marks: list[list[Mark]] = [[] for _ in range(sum(map(len, places)))]
    for mark in judged.marks:
        if judged.fault:
            mark = mark._replace(suspicion=1.0, cause=judged.fault.cause)
        elif judged.doubt and np.isnan(mark.suspicion):
            mark = mark._replace(suspicion=0.0)  # What is left is the least share that is wrong.
        for at in places[mark.frame].tolist():
            marks[at].append(mark)
    return marks


def _counts(mark: Mark) -> bool:
    """Whether the mark counts in the metric: it is a checked label, or a missing one."""
    return mark.suspicion >= (0.5 if mark.cause == "missing" else 0)


def _estimate(sample: Sample, marks: list[list[Mark]]) -> stats.Estimate:
    checked = [(at, m.suspicion >= 0.5) for at, own in enumerate(marks) for m in own if _counts(m)]
    frames, is_wrong = np.array(checked, int).reshape(-1, 2).T
    return sample.subset(frames).mean(is_wrong, stats.UNIT)


def _add_frames(evidence: Evidence, kinds: list[list[list[Mark]]]) -> None:
    """Add each frame's score, flags and outlines. Its most suspect label gives the score."""
    sample, worst = evidence.sample, np.full(len(evidence.sample), np.nan)
    for at, frame in enumerate(sample.frames.tolist()):
        for marks in (own[at] for own in kinds):
            worst[at] = np.fmax.reduce([worst[at], *([mark.suspicion for mark in marks] or [0])])
            count = sum(map(_counts, marks))
            causes = [mark.cause for mark in marks if mark.suspicion >= 0.5]
            hints_at = () if len(causes) >= MOSTLY * count else (WRONG.name,)
            for cause in dict.fromkeys(causes):
                flag = Flag(_FLAGS.get(cause, f"labels {cause}"), hints_at=hints_at)
                if flag not in evidence.flags.setdefault(frame, []):
                    evidence.flags[frame].append(flag)
    # The curve keeps the order, and takes frames with no near miss well below any limit.
    evidence.scores[WRONG.name] = sample.spread(worst**4 / (worst**4 + (1 - worst) ** 4))

    def annotate(frame: int) -> Annotation:
        marks = [
            m
            for at in np.flatnonzero(sample.frames == frame)
            for own in kinds
            for m in own[at]
            if m.box
        ]
        wrong = [mark.box for mark in marks if mark.suspicion >= 0.5]
        rest = [m.box for m in marks if not m.suspicion >= 0.5 and m.cause != "missing"]
        return Annotation(wrong[:MAX_DRAWN], labels=rest[:MAX_DRAWN])

    evidence.annotate = annotate


def _findings(
    judged: Judged, marks: list[list[Mark]], names: list[str], size: Floats
) -> list[Finding]:
    """Return a finding for each cause of at least a tenth of the wrong labels, largest first."""
    wrong = [(m, names[at]) for at, own in enumerate(marks) for m in own if m.suspicion >= 0.5]
    wrong.sort(key=lambda pair: -pair[0].suspicion)
    findings = []
    for cause, count in Counter(mark.cause for mark, _ in wrong).most_common():
        if count >= len(wrong) / 10:
            details = Counter(mark.detail for mark, _ in wrong if mark.cause == cause)
            told = "; ".join(f"{n:,} {detail}" for detail, n in details.most_common(3))
            hint = f"Of the {judged.kind.replace('classes', 'frames')}, {told}."
            if cause == "missing":
                hint = f"Found {counted(count, 'object')} that the {judged.kind} leave out."
            hint = f"The {judged.kind} {_in_words(judged.fault, size)}." if judged.fault else hint
            frames = [*dict.fromkeys(name for mark, name in wrong if mark.cause == cause)]
            findings.append(Finding(cause, frames[:MAX_FRAMES], ADVICE[cause], [hint]))
    return findings


def _in_words(fault: Fault, size: Sequence[float] | Floats) -> str:
    """Describe the fault and its size, in words that complete "The boxes ..."."""
    amount = np.array(fault.amount)
    match fault.cause:
        case "shifted":
            by, unit = (
                (amount * size, " px")
                if fault.unit == "frame"
                else (100 * amount, "% of their size")
            )
            ways = zip(by, [("left", "right"), ("up", "down")], strict=True)
            moves = [
                f"{abs(n):.0f}{unit} {way[int(n > 0)]}"
                for n, way in ways
                if abs(n) > abs(by).max() / 3
            ]
            return f"fit when moved {' and '.join(moves)}"
        case "flipped":
            flips = np.array(["left to right", "top to bottom"])[amount > 0]
            return f"fit when flipped {' and '.join(flips)}"
        case "scaled":
            return f"fit when scaled by {amount.mean():.2f} about the frame's {fault.unit}"
        case "loose":
            return f"are about {amount[0]:.1f} times as wide and high as what they mark"
        case "lagging":
            which = "the frame" if abs(amount[0]) == 1 else f"{abs(amount[0])} frames"
            return f"fit {which} {'before' if amount[0] > 0 else 'after'} their own"
    return "fit their frames no better than any others would"


def _details(judged: Judged) -> dict[str, object]:
    wrong = Counter(mark.cause for mark in judged.marks if mark.suspicion >= 0.5)
    labels = [mark.suspicion for mark in judged.marks if mark.cause != "missing"]
    unchecked = 0 if judged.fault else int(np.isnan(labels).sum())
    return {
        "checked": len(labels) - unchecked,
        "not_checked": unchecked,
        "fit": None if judged.fit is None else round(judged.fit, 2),
        "fault": judged.fault and ADVICE[judged.fault.cause].problem,
        "classes": dict(judged.classes.most_common(MAX_CLASSES)),
        **{cause: wrong[cause] for cause in _FLAGS},
    }
