import sys
import tarfile
import zipfile
from pathlib import Path

import datasets
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

from pytest_realism import measure
from pytest_realism.core.errors import InputError, SetupError
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.sources import archives, hdf5, pack
from tests.formats import writers as w
from tests.formats.writers import FRAMES, opened, pixels_of
from tests.pictures import thresholds

FILES = w.files_of(FRAMES)


def each_in_npy(frames):
    Path("arrays").mkdir()
    for number, frame in enumerate(frames):
        np.save(f"arrays/rgb_{number}.npy", np.asfortranarray(frame))
        np.save(f"arrays/depth_{number}.npy", np.ones(frame.shape[:2]))
    return Path("arrays")


def plain_parquet(frames):
    table = pa.table({"jpg": list(FILES.values()), "caption": ["a street"] * 6})
    pq.write_table(table, "plain.parquet", row_group_size=4)
    return "plain.parquet"


KINDS = {
    "zip": lambda _: w.zip_of("a.zip", {**FILES, "__MACOSX/._0.png": b"", "notes.txt": b"hi"}),
    "folder in a zip": lambda _: w.zip_of("a.zip", {f"d/{n}": c for n, c in FILES.items()}) + "/d",
    "tar": lambda _: w.tar_of("a.tar", {f"./{name}": own for name, own in FILES.items()}),
    "tar.gz": lambda _: w.tar_of("a.tar.gz", dict(reversed(FILES.items()))),
    "shards": w.shards,
    "shards by number": lambda frames: w.shards(frames) / "shard-{000..001}.tar",
    "npy": w.npy,
    "npy, channels first": lambda frames: w.npy(np.moveaxis(frames, 3, 1).copy() / 255),
    "a npy for each": each_in_npy,
    "npy in a zip": lambda frames: w.zip_of("a.zip", {"a.npy": w.npy(frames).read_bytes()}),
    "npz": w.npz,
    "hugging face's parquet": w.parquet,
    "plain parquet": plain_parquet,
    "robomimic": w.robomimic,
    "robomimic, compressed": lambda frames: w.robomimic(frames, compression="gzip"),
    "blenderproc": w.blenderproc,
    "exr": w.exr_folder,
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_pixels_give_the_same_metrics_and_digest(kind):
    ours, theirs = measure(KINDS[kind](FRAMES)), measure(w.folder(FRAMES))
    assert ours.measurement.dataset.digest == theirs.measurement.dataset.digest
    assert (
        ours.measurement.evidence("frames").metrics == theirs.measurement.evidence("frames").metrics
    )
    assert (pixels_of(ours.measurement.dataset.spec.path) == FRAMES).all()


@pytest.mark.parametrize(
    "kind", ["zip", "tar", "tar.gz", "npy", "npz", "plain parquet", "robomimic"]
)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_file_is_an_error(kind, share):
    path = Path(KINDS[kind](FRAMES))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name} can't be read.*cut short"):
        measure(path)


def test_a_tar_that_is_cut_between_two_members_is_an_error():
    with tarfile.open(w.tar_of("a.tar", FILES)) as archive:
        place = archive.getmembers()[3].offset
    Path("a.tar").write_bytes(Path("a.tar").read_bytes()[:place])
    with pytest.raises(InputError, match="does not end as a whole tar"):
        measure("a.tar")


def test_a_missing_shard_and_a_git_lfs_pointer_are_named():
    with pytest.raises(InputError, match=r"shard-002\.tar does not exist"):
        measure(w.shards(FRAMES) / "shard-{000..002}.tar")
    Path("a.zip").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match="git lfs pull"):
        measure("a.zip")


@pytest.mark.parametrize("name", ["../a.png", "/a.png", "b/../../a.png", "..\\a.png", "C:/a.png"])
@pytest.mark.parametrize(("write", "path"), [(w.zip_of, "a.zip"), (w.tar_of, "a.tar")])
def test_a_member_that_climbs_out_is_an_error(name, write, path):
    with pytest.raises(InputError, match="climbs out"):
        measure(write(path, {**FILES, name: FILES["000000.png"]}))


def test_links_and_repeated_names_are_errors():
    with tarfile.open(w.tar_of("a.tar", FILES), "a") as archive:
        link = tarfile.TarInfo("b.png")
        link.type, link.linkname = tarfile.SYMTYPE, "../b.png"
        archive.addfile(link)
    with pytest.raises(InputError, match=r"b\.png in .* is a link"):
        measure("a.tar")
    with pytest.raises(InputError, match=r"000000\.png twice"):
        measure(w.tar_of("a.tar", {**FILES, "./000000.png": b""}))


def test_hdf5_reads_no_other_file():
    Path("other").write_bytes(FRAMES.tobytes())
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("rgb", FRAMES.shape, "u1", external="other")
    with pytest.raises(InputError, match="kept in other files"):
        measure("a.h5")


def test_what_is_past_a_limit_is_refused_unread(monkeypatch):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.png", b"")
        archive.filelist[0].file_size = 2 * 10**9
    with pytest.raises(InputError, match="over the limit of 1000 MB"):
        measure("a.zip")
    for shape, limit in ((10**9, 64, 64, 3), "2,000,000 items"), ((2, 10**5, 10**5, 3), "1000 MB"):
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("rgb", shape, "u1", chunks=True)
        with pytest.raises(InputError, match=f"over the limit of {limit}"):
            measure("a.h5")
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        measure(w.tar_of("a.tgz", FILES))


def test_nothing_is_unpickled():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    np.save("a.npy", np.array([Marker()]))
    with pytest.raises(InputError, match="pickled objects"):
        measure("a.npy")
    np.savez("a.npz", images=FRAMES, about=np.array([Marker()]))
    assert (pixels_of("a.npz") == FRAMES).all()
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("kind", ["npy", "npz", "robomimic"])
def test_a_replaced_file_is_read_afresh_and_never_mixed_with_the_old(kind, empty_cache):
    earlier = opened(KINDS[kind](FRAMES))
    assert opened(KINDS[kind](FRAMES[:5] // 2)).digest == opened(FRAMES[:5] // 2).digest
    pack._reel.cache_clear()
    with pytest.raises(InputError, match="changed during the run"):
        _ = earlier.digest


@pytest.mark.parametrize("kind", ["npz", "hugging face's parquet", "robomimic", "tar.gz"])
def test_a_warm_run_reads_no_frame(kind, monkeypatch):
    digest = opened(path := KINDS[kind](FRAMES)).digest
    monkeypatch.setattr(pack.Member, "read_bytes", None)
    assert opened(path).digest == digest


def test_a_file_that_is_read_forwards_is_read_once_in_any_order(monkeypatch, empty_cache):
    frames = [np.roll(FRAMES[0], number, 1) for number in range(60)]
    path, plays = w.tar_of("a.tgz", dict(reversed(w.files_of(frames).items()))), []
    monkeypatch.setattr(pack, "_RECENT_BYTES", 0)
    monkeypatch.setattr("pytest_realism.compute.features.running._threads", lambda: 1)
    play = archives.Tar.play
    monkeypatch.setattr(archives.Tar, "play", lambda *own: plays.append(1) or play(*own))
    dataset = opened(path)
    assert (dataset.digest, len(plays)) == (opened(frames).digest, 1)
    assert (read_pixels(dataset.frames[-1]) == frames[-1]).all()


def test_several_cameras_need_include():
    path = w.robomimic(FRAMES, cameras=("agentview_image", "robot0_eye_in_hand_image"))
    with pytest.raises(InputError, match=r'several columns.*include="data/demo_\*/obs/agentview_'):
        measure(path)
    for glob in "data/demo_*/obs/agentview_image", "robot0_eye_in_hand_image":
        assert (pixels_of(path, include=glob) == FRAMES).all()
    both = opened(path, include="*")
    assert len(both.frames) == 12
    assert "next_obs" in both.found.notes[0]


def test_one_column_can_be_the_originals_of_another():
    cells = [{"bytes": w.png(frame // 2), "path": "same.png"} for frame in FRAMES]
    w.hugging_face(FRAMES, {"edit": datasets.Image()}, edit=cells).to_parquet("a.parquet")
    with pytest.raises(InputError, match="several columns of images: edit, image"):
        measure("a.parquet")
    dataset = opened("a.parquet/edit", originals="a.parquet/image")
    assert dataset.digest == opened(FRAMES // 2, originals=FRAMES).digest


def test_parquet_follows_no_path():
    pq.write_table(pa.table({"image": [{"bytes": b"", "path": "frames/000000.png"}]}), "a.parquet")
    w.folder(FRAMES)
    with pytest.raises(InputError, match="Paths in it are not followed"):
        pixels_of("a.parquet")


def test_labels_come_with_hugging_face_datasets_and_their_parquet_files():
    names = datasets.ClassLabel(names=["car", "bus"])
    kinds = {
        "label": names,
        "objects": {"bbox": [[datasets.Value("float32")]], "category": datasets.List(names)},
    }
    objects = [{"bbox": [[24, 16, 48, 16]], "category": [1]}] * 6
    table = w.hugging_face(FRAMES, kinds, label=[0, 1] * 3, objects=objects)
    Path("data").mkdir()
    for number in range(2):
        table.shard(2, number).to_parquet(f"data/train-{number}.parquet")
    for dataset in opened(table), opened("data"):
        assert [dataset.own_classes[name] for name in dataset.labelled] == ["car", "bus"] * 3
        assert dataset.objects(5)[0][:2] == ("bus", (0.25, 0.25, 0.75, 0.5))


@pytest.mark.parametrize("write", [w.shards, w.parquet, w.robomimic])
def test_a_shard_or_a_column_is_not_taken_for_a_class_or_a_condition(write):
    with pytest.raises(InputError, match="is in no sub-folder"):
        _ = opened(write(FRAMES), classes="folders").classes
    Path("sorted/fog").mkdir(parents=True)
    write(FRAMES, Path("sorted/fog"))
    assert {frame.folder for frame in opened("sorted").frames} == {"fog"}


def test_arrays_in_a_shard_keep_their_classes():
    with webdataset.TarWriter("a.tar") as writer:
        for number, frame in enumerate(FRAMES):
            writer.write({"__key__": str(number), "npy": frame, "cls": number // 3})
    assert list(opened("a.tar").classes.values()) == list("000111")


def test_labels_come_with_shards_or_are_named_inside_an_archive():
    dataset = opened(w.shards(FRAMES, cls=[4, 7] * 3))
    assert [dataset.own_classes[name] for name in dataset.labelled] == ["4", "7"] * 3
    labels = {"labels/000002.txt": b"1 0.5 0.5 0.5 0.5", "classes.txt": b"car\nbus"}
    w.zip_of("a.zip", {f"images/{name}": content for name, content in FILES.items()} | labels)
    dataset = opened("a.zip/images", boxes="a.zip/labels")
    assert dataset.objects(2)[0][:2] == ("bus", (0.25, 0.25, 0.75, 0.75))


@pytest.mark.parametrize("kind", ["zip", "npz", "shards", "a npy for each", "blenderproc"])
def test_the_list_of_kept_frames_names_them_inside_the_file(kind, cli):
    frames = np.array([*FRAMES, FRAMES[0] * 0])
    path = w.zip_of("a.zip", w.files_of(frames)) if kind == "zip" else KINDS[kind](frames)
    gate = thresholds(Path("gate.toml"), "[limits]", '"frames.defective" = { max = 0 }')
    status, printed = cli("select", path, "--thresholds", gate, "--out", "kept.txt")
    assert status == 0, printed
    assert (pixels_of("kept.txt") == FRAMES).all()


def test_packed_frames_are_read_beside_previews_and_by_request_beside_images():
    home = w.blenderproc(FRAMES)
    (home / "preview.png").write_bytes(w.png(FRAMES[0] // 2))
    assert (pixels_of(home) == FRAMES).all()
    (home / "preview.png").rename(home / "example.png")
    with pytest.raises(InputError, match=r'set `include` to "\*\.hdf5"'):
        measure(home)
    assert (pixels_of(home, include="*.hdf5") == FRAMES).all()


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("plain parquet", "pyarrow.parquet", "parquet"),
        ("robomimic", "h5py", "hdf5"),
        ("exr", "OpenEXR", "exr"),
    ],
)
def test_a_missing_extra_gives_the_command(kind, module, extra, monkeypatch):
    path = KINDS[kind](FRAMES)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf"pip install .*\[{extra}\]"):
        pixels_of(path)


def test_exr_gives_the_finished_layer_clipped_to_srgb():
    light = np.resize([0, 0.002, 0.18, 1, 50, -1], (18, 18))
    layers = {
        f"ViewLayer.{name}.{c}": light * k
        for c in "RGB"
        for name, k in (("Combined", 1), ("AO", 2))
    }
    assert pixels_of(w.exr("a.exr", layers))[0, 0, :6, 1].tolist() == [0, 7, 118, 255, 255, 0]


def test_exr_is_cut_to_its_display_window():
    window = np.array([2, -3], np.int32), np.array([49, 40], np.int32)
    w.exr("a.exr", {"RGB": w.linear(FRAMES[0])}, displayWindow=window)
    assert (pixels_of("a.exr")[0] == np.pad(FRAMES[0, :41, 2:50], [(3, 0), (0, 0), (0, 0)])).all()


def test_an_exr_that_has_no_plain_picture_is_an_error():
    light = w.linear(FRAMES[0])
    aces = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)
    with pytest.raises(InputError, match="ACES"):
        pixels_of(w.exr("a.exr", {"RGB": light}, chromaticities=aces))
    with pytest.raises(InputError, match="one RGB or Combined layer, and has Z"):
        pixels_of(w.exr("a.exr", {"Z": light[..., 0]}))
    content = Path(w.exr("a.exr", {"RGB": light})).read_bytes()
    Path("a.exr").write_bytes(content[:-500])
    with pytest.raises(InputError, match="truncated"):
        pixels_of("a.exr")


def test_one_nan_pixel_makes_an_exr_frame_defective():
    home, light = w.exr_folder(FRAMES[:3]), w.linear(FRAMES[3])
    light[7, 7, 1] = np.nan
    w.exr(home / "000003.exr", {"RGB": light})
    for _ in "cold", "warm":
        assert (
            measure(home).measurement.evidence("frames").metrics["frames.defective"].value == 0.25
        )


def test_radiance_is_read_to_its_own_precision():
    import cv2

    cv2.imwrite("a.hdr", w.linear(FRAMES[0])[..., ::-1])
    assert np.abs(pixels_of("a.hdr")[0] - FRAMES[0].astype(int)).mean() < 1
    Path("a.hdr").write_bytes(
        Path("a.hdr").read_bytes().replace(b"-Y 64 +X 96", b"-Y 99999 +X 9999")
    )
    with pytest.raises(InputError, match="over the limit"):
        pixels_of("a.hdr")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": ">u2"},
        {"chunks": (2, 1, 30, 50, 2)},
        {"chunks": (2, 1, 30, 50, 2), "compression": "gzip"},
        {"compression": "gzip", "shuffle": True, "fletcher32": True},
        {"compression": "lzf"},
    ],
)
def test_clips_in_hdf5_are_read_however_they_are_stored(options, monkeypatch):
    monkeypatch.setattr(hdf5, "_BLOCK", 1)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("rgb", data=FRAMES.reshape(3, 2, 64, 96, 3), **options)
    with h5py.File("a.h5"):  # The caller may have it open too.
        assert (pixels_of("a.h5", bit_depth=8) == FRAMES).all()


def test_frames_that_were_never_written_to_hdf5_are_black():
    with h5py.File("a.h5", "w") as file:
        array = file.create_dataset("rgb", FRAMES.shape, "u1", chunks=(1, 64, 96, 3), compression=4)
        array[:3] = FRAMES[:3]
    assert measure("a.h5").frames.defective.value == 0.5


def test_a_stack_of_clips_is_not_passed_over_for_a_single_picture():
    np.savez("a.npz", videos=FRAMES.reshape(2, 3, 64, 96, 3), background=FRAMES[0])
    with pytest.raises(InputError, match="several columns of images: background, videos"):
        measure("a.npz")
    assert (pixels_of("a.npz/videos") == FRAMES).all()


def test_arrays_and_columns_that_are_not_read_are_named():
    np.savez("a.npz", images=FRAMES, y=np.arange(6))
    w.hugging_face(FRAMES, {"bboxes": datasets.Value("int8")}, bboxes=[0] * 6).to_parquet(
        "a.parquet"
    )
    rows = [{"image": frame, "bboxes": [[0, 0, 9, 9]]} for frame in FRAMES]
    for frames, name in (
        ("a.npz", "y"),
        (w.robomimic(FRAMES), "data/demo_*/states"),
        ("a.parquet", "bboxes"),
        (rows, "bboxes"),
    ):
        for _ in "cold", "warm":
            assert f"Not read as frames or as labels: {name}." in opened(frames).found.notes


def test_a_damaged_zip_member_is_an_error():
    content = bytearray(w.zip_of(Path("a.zip"), FILES).read_bytes())
    content[2000] ^= 1
    Path("a.zip").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.zip can't be read"):
        pixels_of("a.zip")


def test_the_encoders_give_the_same_metrics_from_every_source(tiny):
    def metrics(frames):
        result = measure(frames, condition="day", reference=tiny.path)
        return {
            name: own.value
            for name, own in result.measurement.evidence("embedding").metrics.items()
        }

    theirs = metrics(w.folder(FRAMES))
    assert theirs != metrics(FRAMES[:, ::-1])
    for frames in FRAMES / 255, *(KINDS[kind](FRAMES) for kind in ("tar.gz", "blenderproc", "exr")):
        assert metrics(frames) == pytest.approx(theirs, abs=1e-5, nan_ok=True)
