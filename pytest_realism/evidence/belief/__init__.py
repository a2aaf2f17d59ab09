"""The `belief.*` metrics, which fuse several families into one answer on realism."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pytest_realism.core import belief, stats
from pytest_realism.core.arrays import Floats
from pytest_realism.core.errors import InputError, listed
from pytest_realism.core.typed import Constraint, OpenShare, Share, schema_of
from pytest_realism.data.sampling import Sample
from pytest_realism.evidence.dataset import Dataset
from pytest_realism.evidence.evidence import Evidence
from pytest_realism.evidence.family import Family
from pytest_realism.evidence.metric import Metric, mass_metrics
from pytest_realism.evidence.opinion import GENERATED, RENDERED, UNREAL, advice_for

SOURCES = ["embedding", "regions", "texture", "jury"]  # the families that give masses
DEFAULT_SOURCES = ("embedding", "regions")
Source = Annotated[str, Constraint(enum=SOURCES)]
_BY_SOURCE = Constraint(
    properties=dict.fromkeys(SOURCES, schema_of(Share)), additionalProperties=False
)
# With the default sources, a set is undecided unless it reaches one of these: the belief for it,
# the belief against it, or the share of its frames that are surely unreal. Between them lie most
# of the real and synthetic sources that the fit got wrong when it left them out.
ENOUGH_FOR, ENOUGH_AGAINST, ENOUGH_FRAMES = 0.35, 0.4, 0.17
MAX_DAMAGED = 0.5  # of the frames, for the rest to speak for the set
# With the default options, a set is in no doubt if these are between their least and their most.
NO_DOUBT = {"belief.faithful": (ENOUGH_FOR, None), "regions.damaged": (None, MAX_DAMAGED)}
SURE = 0.7  # the belief against one frame that makes it surely unreal

_NEEDS = "`[belief] sources`"
_MASSES = mass_metrics("belief", "the stated sources", _NEEDS, UNREAL[RENDERED], ranked=True)
FAITHFUL, UNFAITHFUL = _MASSES[:2]
SYNTHETIC = Metric.share(
    "belief.synthetic",
    "lower",
    "share of frames that are surely rendered or painted, which finds a few among many real ones",
    _NEEDS,
    question="realistic",
    selects="always",
    advice=UNREAL[RENDERED],
)


@dataclass(frozen=True)
class BeliefOptions:
    sources: Annotated[tuple[Source, ...], Constraint(minItems=1, uniqueItems=True)] = (
        DEFAULT_SOURCES
    )
    tau: OpenShare = belief.TAU
    reliability: Annotated[Mapping[str, Share], _BY_SOURCE] = field(default_factory=dict)


class Belief(Family[BeliefOptions]):
    name = "belief"
    metrics = (*_MASSES, SYNTHETIC)
    options = BeliefOptions
    template = Path(__file__).with_name("report.html")

    def needs(self, options: BeliefOptions) -> Sequence[str]:
        return options.sources

    def measure(
        self, dataset: Dataset, options: BeliefOptions, inputs: Mapping[str, Evidence]
    ) -> Evidence:
        each, on_real = {}, []
        for name, source in inputs.items():
            opinion = source.opinion
            if opinion.masses is None:
                raise InputError(f"'{name}' is among the belief sources, but {opinion.doubt}.")
            reliability = options.reliability.get(name, opinion.reliability)
            each[name] = belief.discount(opinion.masses, reliability)
            if opinion.real is not None:
                on_real.append(belief.discount(opinion.real, reliability))
        # A jury sees fewer frames than the encoders do. Fusing only those keeps the mix the same.
        seen = min((source.sample for source in inputs.values()), key=len)
        seen = seen.subset(~np.isnan(sum(each.values(), np.zeros(4))[seen.frames, 0]))
        sample, damage = _undamaged(seen, inputs)
        evidence = _fuse({name: own[sample.frames] for name, own in each.items()}, sample, inputs)
        evidence.sample = seen  # Damaged frames were examined, although they have no score.
        if len(on_real) == len(inputs):
            real = belief.combine_each(on_real).tolist()
            evidence.real = {m.name: stats.exact(v, 0) for m, v in zip(_MASSES, real, strict=True)}

        read = sorted({digest for source in inputs.values() for digest in source.inputs.values()})
        evidence.inputs = dict.fromkeys(evidence.metrics, "".join(read))
        # A baseline of fused scores is valid only while the shipped heads stay the same.
        evidence.models = [m for own in inputs.values() for m in own.models if m.role == "head"]
        doubts = [source.opinion.doubt for source in inputs.values() if source.opinion.doubt]
        if not doubts and not evidence.metrics["belief.uncertain"].value <= belief.MAX_UNCERTAINTY:
            doubts.append(
                f"nearly all belief from {listed(inputs)} is uncertainty. Add a source, or give "
                "these a reference or controls that measure their reliability"
            )
        if doubts or damage:
            evidence.doubts = dict.fromkeys(evidence.metrics, "; ".join(doubts) or damage)
        elif why := _close_call(evidence, options):
            evidence.doubts = dict.fromkeys((FAITHFUL.name, UNFAITHFUL.name), why)
        evidence.undecided = bool(evidence.doubts) and not doubts
        return evidence


def _undamaged(sample: Sample, inputs: Mapping[str, Evidence]) -> tuple[Sample, str]:
    """Return the sample without damaged frames or, if most are damaged, a reason for doubt."""
    if "regions" not in inputs or not len(sample):
        return sample, ""
    damaged = inputs["regions"].scores["regions.damaged"][sample.frames] > 0
    if (share := np.average(damaged, weights=sample.weights)) > MAX_DAMAGED:
        return sample, f"{share:.0%} of the frames are damaged. Mend that first"
    return sample.subset(~damaged), ""


def _fuse(each: dict[str, Floats], sample: Sample, inputs: Mapping[str, Evidence]) -> Evidence:
    evidence, fused = Evidence(sample), belief.combine_each(each.values())
    for metric, values in zip(_MASSES, fused.T, strict=True):
        evidence.add(metric, values)
    against, causes = fused[:, 1], np.full(len(sample), float(RENDERED))
    for source in inputs.values():
        if source.opinion.causes is not None:
            causes = source.opinion.causes[sample.frames]
    # One polished photograph looks like one generated picture. Only whole sets can be told apart.
    sure = (against > SURE) & (causes != GENERATED)
    evidence.add(SYNTHETIC, sure, against)
    # If the set is mostly real, the cause comes from its few surely unreal frames.
    is_mixed = sure.any() and evidence.metrics[FAITHFUL.name].value >= ENOUGH_FOR
    advice = advice_for(causes, sample.weights * (sure if is_mixed else against))
    if is_mixed:
        advice = replace(advice, problem=advice.problem.replace("The frames", "Some frames"))
    evidence.advice = dict.fromkeys((FAITHFUL.name, UNFAITHFUL.name, SYNTHETIC.name), advice)

    means = {
        name: np.average(masses, 0, sample.weights).round(6).tolist()
        for name, masses in each.items()
        if len(sample)
    }
    evidence.details["sources"] = {
        name: dict(zip(belief.MASSES, own, strict=True)) for name, own in means.items()
    }
    told = "; ".join(f"{name} {m[0]:.2f} for, {m[1]:.2f} against" for name, m in means.items())
    evidence.hints = dict.fromkeys(evidence.metrics, f"By source: {told}.")
    evidence.hints[SYNTHETIC.name] = f"{sure.sum():,} of {len(sure):,} frames are surely unreal."
    return evidence


def _close_call(evidence: Evidence, options: BeliefOptions) -> str | None:
    """Say why the sources leave the set undecided, or return None if they decide."""
    faithful, unfaithful, _, conflict, sure = (own.value for own in evidence.metrics.values())
    if set(options.sources) == set(DEFAULT_SOURCES) and not options.reliability:
        if faithful < ENOUGH_FOR and unfaithful < ENOUGH_AGAINST and sure <= ENOUGH_FRAMES:
            return (
                f"these frames could be real or not (belief {faithful:.2f} for, {unfaithful:.2f} "
                "against). Give real frames of this subject: run `realism fit REAL --out FILE`, "
                "and check with `--reference FILE --thresholds builtin:same-camera`"
            )
    elif conflict > max(faithful, unfaithful):
        return (
            f"its sources contradict each other. {evidence.hints[FAITHFUL.name]} Look at the "
            f"frames yourself, then leave the source that is wrong about them out of {_NEEDS}"
        )
    return None
