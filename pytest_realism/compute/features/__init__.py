"""Computing each row of features once, here or on a cluster, and caching it."""

from __future__ import annotations

import base64
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from pytest_realism.compute.features import running
from pytest_realism.compute.features.extractor import HUES, SURVEY, Extractor, Job
from pytest_realism.compute.features.scanning import Footage, Scan, Scanner
from pytest_realism.compute.hardware import Machine
from pytest_realism.compute.progress import progress_bar
from pytest_realism.core.arrays import Floats, Ints
from pytest_realism.core.cache import feature_store, prunable_stores
from pytest_realism.core.errors import SetupError
from pytest_realism.core.files import digest_of
from pytest_realism.core.settings import Settings
from pytest_realism.data import survey as surveys
from pytest_realism.data.decode import has_deep_samples
from pytest_realism.data.frame import Frame
from pytest_realism.data.sources import reading_order
from pytest_realism.data.survey import Survey

CHUNK = 512
Request = tuple[tuple[Frame, ...], Extractor]


class Features:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.computed: Counter[str] = Counter()  # rows that were not cached, by extractor key
        self._store = feature_store(settings.cache_dir)
        self._machine = Machine(self._store, on_cluster=bool(settings.scheduler))

    def ensure(self, frames: Sequence[Frame], extractors: Sequence[Extractor]) -> None:
        """Compute and cache any missing rows, decoding each frame once for all the extractors."""
        self.ensure_each([(frames, extractors)])

    def ensure_each(self, work: Sequence[tuple[Sequence[Frame], Sequence[Extractor]]]) -> None:
        """Do the same for several sets of frames, each with extractors of its own."""
        # The check for BGR joins the survey, as some files can only be read from their start.
        hues = [(surveys.unordered_arrays(frames), [HUES]) for frames, own in work if SURVEY in own]
        work = [*work, *hues]
        self._ensure(lambda: (((f,), e) for frames, own in work for f in frames for e in own))

    def chunks(self, frames: Sequence[Frame], extractor: Extractor) -> Iterator[Floats]:
        """Yield the frames' rows a few hundred at a time, so that memory stays flat."""
        for start in range(0, len(frames), CHUNK):
            requests = [((frame,), extractor) for frame in frames[start : start + CHUNK]]
            rows = self._get(self._keys(requests))
            if any(row is None for row in rows):
                self.ensure(frames[start:], [extractor])
                rows = self._get(self._keys(requests))
            yield np.stack(_whole(rows))

    def rows(self, frames: Sequence[Frame], extractor: Extractor) -> Floats:
        return np.concatenate(list(self.chunks(frames, extractor)))

    def each(self, requests: Sequence[Request]) -> Iterator[Floats]:
        """Yield a row for each request: a tuple of frames, and the extractor that reads them."""
        self._ensure(lambda: iter(requests))
        for start in range(0, len(requests), CHUNK):
            yield from _whole(self._get(self._keys(requests[start : start + CHUNK])))

    def keep(self, requests: Sequence[Request], rows: Iterable[Floats]) -> None:
        self._set(self._keys(requests), rows)

    def survey(self, frames: list[Frame]) -> Survey:
        def is_deep(frame: Frame) -> bool:
            """Whether the file has 16 bits. It is cached, to spare a download from a store."""
            return bool(
                self._cached(f"deep/2|{frame.key}", 1, lambda: [has_deep_samples(frame)])[0]
            )

        if arrays := surveys.unordered_arrays(frames):
            if arrays[0].source.place and any(self._missing(((f,), HUES) for f in arrays)):
                self.ensure(frames, [SURVEY])
            surveys.refuse_unstated_order(arrays, self.rows(arrays, HUES))
        survey = Survey.from_rows(self.chunks(frames, SURVEY))
        surveys.refuse_unstated_depth(frames, survey, is_deep)
        return survey

    def scenes(self, survey: Survey, joined: Ints) -> Ints:
        key = _set_key("scenes", survey.pixel_digests.tobytes() + joined.tobytes())
        return self._cached(key, len(survey.sizes), lambda: surveys.find_scenes(survey, joined))

    def repeats(self, survey: Survey) -> Ints:
        key = _set_key("repeats", survey.pixel_digests.tobytes())
        return self._cached(key, len(survey.sizes), lambda: surveys.find_repeats(survey))

    def scan(self, scans: Sequence[Scan]) -> None:
        """Read once each clip that lacks a scanner's rows, and run its frames' jobs as well."""
        if not any(map(self._lacking, scans)):
            return
        with self._turn():
            todo = []
            for scan in filter(self._lacking, scans):
                jobs = {n: self._jobs(job.requests) for n, job in scan.riders.items()}
                riders = {number: own[0] for number, own in jobs.items() if own}
                todo.append(replace(scan, scanners=self._lacking(scan), riders=riders))
            with progress_bar("reading clips", len(todo), "clip") as bar:
                for scan, rows in running.scan(todo, self.settings):
                    self._keep_batch(list(scan.riders.values()), rows[len(scan.scanners) :])
                    self._set(map(scan.footage.key, scan.scanners), rows[: len(scan.scanners)])
                    self.computed.update(scanner.key for scanner in scan.scanners)
                    bar.update(1)

    def table(self, footage: Footage, scanner: Scanner) -> Floats:
        """Return the scanner's row for every frame of the clip."""
        self.scan([Scan(footage, [scanner])])
        return _whole(self._get([footage.key(scanner)]))[0].reshape(-1, scanner.width)

    def _turn(self) -> AbstractContextManager[object]:
        """Return the lock for computing. Workers take turns, so each reuses the others' rows."""
        self._machine.confirm()
        return self.settings.lock("features")

    def _ensure(self, requests: Callable[[], Iterator[Request]]) -> None:
        if next(self._missing(requests()), None) is None:
            return
        with self._turn():
            if not (jobs := reading_order(self._jobs(requests()), Job.whole_files)):
                return
            with progress_bar("measuring", len(jobs)) as bar:
                # Each batch is stored at once, so that an interrupted run keeps its work.
                for batch, rows in running.run(jobs, self.settings):
                    self._keep_batch(batch, rows)
                    bar.update(len(batch))

    def _jobs(self, requests: Iterable[Request]) -> list[Job]:
        """Return one job for each tuple of frames that lacks a row."""
        lacking: dict[str, tuple[tuple[Frame, ...], dict[str, Extractor]]] = {}
        settled: dict[int, Extractor] = {}
        for frames, asked in self._missing(iter(requests)):
            if id(asked) not in settled:
                settled[id(asked)] = asked.settled(self._machine.hardware)
            extractor = settled[id(asked)]
            lacking.setdefault(_key(frames), (frames, {}))[1][extractor.key] = extractor
        return [Job(frames, [*own.values()]) for frames, own in lacking.values()]

    def _lacking(self, scan: Scan) -> list[Scanner]:
        return [s for s in scan.scanners if self._get([scan.footage.key(s)])[0] is None]

    def _missing(self, requests: Iterator[Request]) -> Iterator[Request]:
        while chunk := list(islice(requests, CHUNK)):
            stored = zip(chunk, self._get(self._keys(chunk)), strict=True)
            yield from (request for request, row in stored if row is None)

    def _keys(self, requests: Sequence[Request]) -> list[str]:
        distinct = {id(extractor): extractor for _, extractor in requests}
        keys = {at: e.settled(self._machine.hardware).key for at, e in distinct.items()}
        return [f"{keys[id(extractor)]}|{_key(frames)}" for frames, extractor in requests]

    def _keep_batch(self, batch: list[Job], rows: Iterable[Floats]) -> None:
        self.keep(requests := [request for job in batch for request in job.requests], rows)
        self.computed.update(extractor.key for _, extractor in requests)

    def _cached(self, key: str, count: int, find: Callable[[], ArrayLike]) -> Ints:
        """Return `count` integers from the cache, or else call `find` and cache its result."""
        if (row := self._get([key])[0]) is None or len(row) != count:
            self._set([key], [row := np.asarray(find(), "<i4").view("<f4")])
        return row.view("<i4").astype(np.intp)

    def _get(self, keys: Iterable[str]) -> list[Floats | None]:
        return list(map(_decoded, self._store.get_many(keys, used_since=self.settings.started)))

    def _set(self, keys: Iterable[str], rows: Iterable[Floats]) -> None:
        self._store.set_many(zip(keys, map(_encoded, rows), strict=True))


def _key(frames: tuple[Frame, ...]) -> str:
    return "|".join([frame.key for frame in frames])


def _set_key(name: str, content: bytes) -> str:
    return f"{name}/{surveys.GROUPING}/{SURVEY.key}|{digest_of(content)}"


def _whole(rows: list[Floats | None]) -> list[Floats]:
    if len(found := [row for row in rows if row is not None]) < len(rows):
        raise SetupError("The feature cache was pruned during this run. Run it again.")
    return found


def trim_features(settings: Settings) -> None:
    """Trim the cache to its size limit at the end of a run, keeping all that the run used."""
    stores = prunable_stores(settings.cache_dir)
    for store in stores:
        others = sum(other.size() for other in stores if other is not store)
        store.trim(settings.cache_limit_gb * 1e9 - others, unused_since=settings.started)


def _encoded(row: Floats) -> str:
    numbers = np.asarray(row, "<f4").tobytes()
    return base64.b64encode(zlib.crc32(numbers).to_bytes(4) + numbers).decode()


def _decoded(text: str | None) -> Floats | None:
    """Decode a cached row. Return None if it is missing or damaged, so it is computed again."""
    try:
        stored = base64.b64decode(text or "")
        whole = stored[:4] == zlib.crc32(stored[4:]).to_bytes(4)
        return np.frombuffer(stored, "<f4", offset=4) if whole else None
    except ValueError:
        return None
