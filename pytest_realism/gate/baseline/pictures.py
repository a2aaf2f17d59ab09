"""Pictures of a recorded run. The baseline's file holds only numbers, so the cache keeps them."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from pytest_realism.compute.features.running import on_every_core
from pytest_realism.core.arrays import Pixels
from pytest_realism.core.cache import picture_store
from pytest_realism.core.errors import counted
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.decode.preview import Preview
from pytest_realism.evidence import Dataset
from pytest_realism.gate.baseline.file import Baseline, match_frames
from pytest_realism.gate.baseline.options import BaselineConfig

MAX_KEPT = 300


@dataclass(frozen=True)
class RecordedPictures:
    dataset: Dataset
    runs: list[str]  # the digests of the recorded runs
    names: dict[int, str]  # each frame's partner in the baseline
    is_this_run: bool  # the frames are those of a recorded run, and under the same names

    @classmethod
    def of(
        cls, dataset: Dataset, old: Baseline, new: Baseline, config: BaselineConfig, differs: bool
    ) -> RecordedPictures:
        found = match_frames(old.table.names, new.table.names, config.compare)
        names = dict(zip(found.new.tolist(), old.table.names[found.old], strict=True))
        # A run's digest covers its pixels alone, so it stays the same when frames change places.
        own = [run for run in old.run_digests if run in new.run_digests and not differs]
        return cls(dataset, own or old.run_digests, names if config.paired else {}, bool(own))

    def keep(self) -> None:
        """Cache previews of the frames if they are a recorded run, and tell the user in a note."""
        settings = self.dataset.settings
        if not self.is_this_run or settings.no_images or not self.names:
            return
        store, lacking = picture_store(settings.cache_dir), {}
        for index in list(self.names)[:: -(-len(self.names) // MAX_KEPT)]:
            key = _key(self.runs[0], self.names[index])
            if settings.update or not store.get_many([key], used_since=settings.started)[0]:
                lacking[key] = self.dataset.frames[index]
        previews = on_every_core(lambda frame: Preview.of(read_pixels(frame)), lacking.values())
        for key, preview in zip(lacking, previews, strict=True):
            store.set(key, preview.jpeg)
        count = len(lacking)
        note = (
            f"Copied {counted(count, 'picture')} into the cache, so that later reports can show "
            "the baseline. Only you can read them. `no_images` keeps none, and `realism cache "
            "prune` drops them."
        )
        if count and note not in self.dataset.found.notes:
            self.dataset.found.notes.append(note)

    def find(self, index: int) -> Pixels | None:
        """Return the recorded picture of this frame, or None if the cache does not have it."""
        store, name = picture_store(self.dataset.settings.cache_dir), self.names.get(index)
        found = store.get_many(_key(run, name) for run in self.runs) if name else []
        for jpeg in filter(None, found):
            return np.asarray(Image.open(io.BytesIO(base64.b64decode(jpeg)), formats=["JPEG"]))
        return None


def _key(run: str, name: str) -> str:
    return f"recorded-picture|{run}|{name!a}"
