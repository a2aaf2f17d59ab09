"""How much of a file is read, here and from a store, and that its index is never stale."""

import os
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pytest_realism.compute.features.extractor import SURVEY, Extractor
from pytest_realism.core.cache import feature_store
from pytest_realism.data.sources import archives, arrays, hdf5, pack, remote, tables
from pytest_realism.data.sources.local import Local
from pytest_realism.data.sources.store import Store
from tests.formats import writers as w
from tests.formats.writers import FRAMES, opened, pixels_of

# Noise does not compress, so every format holds these in about the same number of bytes.
MANY = np.random.default_rng(0).integers(0, 256, (80, 96, 96, 3), np.uint8)


class Costly(Extractor):
    key = "test-costly/1"

    def prepare(self, pixels):
        return pixels.mean()


def in_hdf5(frames, **options):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("rgb", data=frames, **options)
    return Path("a.h5")


def in_parquet(frames):
    pq.write_table(pa.table({"png": list(w.files_of(frames).values())}), "a.parquet", 2)
    return Path("a.parquet")


SEEKABLE = {
    "zip": lambda frames: w.zip_of(Path("a.zip"), w.files_of(frames)),
    "tar": lambda frames: w.tar_of(Path("a.tar"), w.files_of(frames)),
    "shards": w.shards,
    "npy": w.npy,
    "parquet": in_parquet,
    "hdf5": in_hdf5,
    "hdf5 in chunks": lambda frames: in_hdf5(frames, chunks=(1, 50, 50, 3), compression="gzip"),
}
KINDS = SEEKABLE | {
    "npz": w.npz,
    "tar.gz": lambda frames: w.tar_of(Path("a.tgz"), w.files_of(frames)),
}


@pytest.fixture
def counts(monkeypatch, empty_cache):
    """The size of each read. The store is a bucket that fsspec keeps in the working folder."""
    counts, open_file, read = [], Local.open, Store.read

    def counted_open(self, mode):
        file = open_file(self, mode)
        for name, size in ("read", len), ("readinto", int):
            method = getattr(file, name)
            setattr(file, name, lambda *a, m=method, s=size: counts.append(s(r := m(*a))) or r)
        return file

    class Bucket(fsspec.get_filesystem_class("file")):
        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).replace("s3://bucket", str(Path.cwd())))

        def info(self, path, **keys):
            about = super().info(path, **keys)
            return about | {"ETag": str(about["mtime"])}

    monkeypatch.setattr(Local, "open", counted_open)
    monkeypatch.setattr(Store, "_kind", lambda _: Bucket)
    monkeypatch.setattr(Store, "read", lambda *own: counts.append(len(r := read(*own))) or r)
    monkeypatch.setattr(remote, "BLOCK", 200_000)
    monkeypatch.setattr(hdf5, "_BLOCK", 4000)
    return counts


def copies_read(counts):
    copies = sum(counts) / MANY.nbytes
    counts.clear()
    return copies


@pytest.mark.parametrize("store", ["", "s3://bucket/"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_read_no_more_than_it_must_be(kind, store, counts):
    path = f"{store}{KINDS[kind](MANY)}"
    # A file on this machine is hashed on every run. A compressed tar is inflated to be listed.
    hashed, listed = int(not store), kind == "tar.gz" and not store
    first = opened(path).digest
    # A few frames are also read to tell camera frames from maps, and RGB from BGR.
    assert 1 <= copies_read(counts) - hashed - listed < 1.8
    remote._block.cache_clear()
    dataset = opened(path)
    assert dataset.digest == first
    assert copies_read(counts) == pytest.approx(hashed, abs=0.1 * hashed)
    if kind in SEEKABLE:
        means = dataset.features.rows(dataset.frames[3::20], Costly())
        assert means.ravel() == pytest.approx(MANY[3::20].mean((1, 2, 3)))
        assert 4 / 80 <= copies_read(counts) < 0.15


def test_a_pass_over_every_frame_also_serves_the_check_for_bgr(counts, monkeypatch):
    monkeypatch.setattr(pack, "_RECENT_BYTES", 0)
    dataset = opened(w.npz(MANY))
    counts.clear()
    dataset.features.ensure(dataset.frames, [SURVEY, Costly()])
    assert len(dataset.survey.peak) == len(MANY)
    assert copies_read(counts) < 1.1


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"zip"}))
def test_a_repeated_check_takes_the_index_from_the_cache(kind, monkeypatch):
    digest = opened(path := KINDS[kind](FRAMES)).digest
    for reader in archives.Tar, arrays.Npy, arrays.Npz, hdf5.Hdf5, tables.Parquet:
        monkeypatch.setattr(reader, "scan", None)
    assert opened(path).digest == digest


@pytest.mark.parametrize(
    "write",
    [
        lambda late: w.tar_of("a.tar", {f"{late}{n}.png": w.png(FRAMES[n]) for n in range(3)}),
        lambda late: w.tar_of("a.tar", {"0.png": w.png(FRAMES[0]), "0.cls": b"%d" % late}),
        lambda late: w.npy(FRAMES.reshape(3, 128, 96, 3) if late else FRAMES),
        lambda late: in_hdf5(FRAMES[::-1] if late else FRAMES),
    ],
)
def test_a_change_is_seen_though_the_size_and_time_are_the_same(write):
    def seen():
        dataset = opened(path)
        labels = [(frame.name, frame.source.labels()) for frame in dataset.frames]
        return labels, dataset.survey.pixel_digests.tolist()

    path = Path(write(0))
    status, before = path.stat(), seen()
    write(1)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert seen() != before


def test_a_damaged_index_is_made_again(empty_cache):
    opened(path := w.npy(FRAMES))
    store = feature_store(empty_cache)
    [(key, index)] = [row for row in store.items() if row[0].startswith("index/")]
    store.set(key, index.replace(f"{FRAMES[0].nbytes + 128}", "128"))
    assert store.get(key) != index
    assert (pixels_of(path) == FRAMES).all()
