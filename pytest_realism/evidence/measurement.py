"""Measure a dataset, computing each family when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from pytest_realism.compute.features.extractor import SURVEY, Extractor
from pytest_realism.core.errors import crashes_as_errors
from pytest_realism.core.files import digest_file, digest_of
from pytest_realism.data.sampling import Sample
from pytest_realism.evidence import IN_EVERY_GATE, Dataset, Evidence, Family, families
from pytest_realism.evidence.family import ScansClips, Screens, options_of
from pytest_realism.evidence.jury import Jury


def as_stored(dataset: Dataset, waived: Sequence[str]) -> Dataset:
    """Use the evenly spaced video frames of version 0.1, if stored verdicts or waivers need them.

    `waived` holds the data digests that the threshold file's waivers name.
    """
    jury = dataset.options.get("jury")
    if not (jury or waived) or not (even := dataset.respaced()):
        return dataset

    def is_stored(candidate: Dataset) -> bool:
        is_waived = any(candidate.digest.startswith(digest) for digest in waived)
        return is_waived or (jury is not None and Jury().is_paid_for(candidate, jury))

    return even if is_stored(even) and not is_stored(dataset) else dataset


class Measurement:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.families = families()
        self._found: dict[str, Evidence] = {}
        self.sizes: dict[str, int] = {}  # how far `resample` has grown each family
        self.sampled: dict[str, Dataset] = {}  # for each family that has a sample of its own

    @property
    def computed(self) -> dict[str, Evidence]:
        return {name: self._found[name] for name in self.families if name in self._found}

    @cached_property
    def groups(self) -> dict[str, Measurement]:
        return {name: Measurement(group) for name, group in self.dataset.groups().items()}

    @crashes_as_errors()
    def evidence(self, name: str) -> Evidence:
        if name not in self._found:
            dataset, family = self.sampled.get(name, self.dataset), self.families[name]
            options = options_of(family, dataset)
            self.prefetch([name])
            if why := family.requires(dataset):
                undefined = {metric.name: why for metric in family.metrics}
                self._found[name] = Evidence(Sample.whole(dataset.scenes), undefined=undefined)
            else:
                inputs = {other: self.evidence(other) for other in family.needs(options)}
                self._found[name] = family.measure(dataset, options, inputs)
        return self._found[name]

    def grow(self, size: int, names: Iterable[str]) -> None:
        """Enlarge the sample to `size`, and drop these families' results so they are remeasured."""
        self.dataset, wanted = self.dataset.in_round(size), self.with_needs(names)
        for name in wanted:
            if name in self._found and self._found[name].sample.order is not None:
                del self._found[name]
        self.prefetch(wanted)

    def screen(self, sampled: Iterable[str], others: Iterable[str]) -> None:
        """Screen every frame for the families that will be sampled, in the others' one pass."""
        able = (self.families[name] for name in sampled)
        self.prefetch(others, [family.screen() for family in able if isinstance(family, Screens)])

    def resample(self, sizes: Mapping[str, int]) -> None:
        """Grow each of these families' random samples to its size, to be measured again."""
        dataset = self.dataset
        for name, size in sizes.items():
            if size > self.sizes.get(name, 0):
                self.sizes[name], family = size, self.families[name]
                self._found.pop(name, None)
                self.sampled.pop(name, None)
                if size < len(dataset.frames):
                    suspects = family.suspects(dataset) if isinstance(family, Screens) else None
                    self.sampled[name] = dataset.sampled(size, suspects)
        self.prefetch(sizes)

    def basics(self) -> list[Evidence]:
        """Compute the cheap families that every gate runs, whatever its limits."""
        return [self.evidence(family.name) for family in self._basic_families]

    @property
    def _basic_families(self) -> list[Family[Any]]:
        cheap = (family for family in self.families.values() if family.name in IN_EVERY_GATE)
        return [family for family in cheap if not family.requires(self.dataset)]

    def digest(self, metric: str | None = None) -> str:
        """Return a digest of the inputs that one metric read, or that all metrics have read."""
        inputs = {
            digest
            for evidence in self._found.values()
            for name, digest in evidence.inputs.items()
            if digest and metric in (None, name)
        }
        if listing := self.dataset.spec.scene_list:
            inputs.add(digest_file(listing))
        frames = self.dataset.digest
        return digest_of("".join([frames, *sorted(inputs)])) if inputs else frames

    def prefetch(self, names: Iterable[str], on_all: Sequence[Extractor] = ()) -> None:
        """Compute the features that these families need in one pass, decoding each frame once."""
        dataset, costly, work = self.dataset, list[Extractor](), []
        for name in (wanted := self.with_needs(names)):
            family = self.families[name]
            if name not in self._found and not family.requires(dataset):
                extractors = family.extractors(dataset, options_of(family, dataset))
                if own := self.sampled.get(name):
                    work.append((own.frames_at(own.sample.frames), extractors))
                else:
                    costly += extractors
        frames, cheap = dataset.frames, [SURVEY, *on_all]
        scanning = {*self._basic_families, *(self.families[name] for name in wanted)}
        able = (family for family in scanning if isinstance(family, ScansClips))
        scanners = [*{s.key: s for family in able for s in family.scanners(dataset)}.values()]
        if dataset.stated_clips:
            dataset.scan(scanners, cheap, [] if dataset.spec.sample else costly)
        # The survey is computed here only if frames are decoded anyway. Otherwise it is lazy.
        if on_all and (dataset.spec.sample is not None or not costly):
            dataset.features.ensure(frames, cheap)
        if costly:
            if dataset.spec.sample is not None:
                frames = dataset.frames_at(dataset.sample.frames)
            work.append((frames, [*cheap, *costly]))
        dataset.features.ensure_each(work)
        if not dataset.stated_clips and dataset.clips:  # Only the survey shows these to be clips.
            dataset.scan(scanners, [], [])

    def with_needs(self, names: Iterable[str]) -> list[str]:
        wanted = list(names)
        for name in wanted:  # It grows by what each family needs.
            needs = self.families[name].needs(options_of(self.families[name], self.dataset))
            wanted += [other for other in needs if other not in wanted]
        return wanted
