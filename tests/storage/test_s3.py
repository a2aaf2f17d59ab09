"""Datasets on a real S3 server on loopback, read through s3fs."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

import pytest_realism
from benchmarks.loopback_s3 import KEY, SECRET, TOKEN
from pytest_realism import check, compare, fit, measure, read_frames
from pytest_realism.core.errors import InputError, SetupError
from pytest_realism.data.decode import video
from pytest_realism.data.sources import remote
from pytest_realism.evidence import families, register_family
from pytest_realism.report.document import to_document
from tests.calibration.conftest import Colour
from tests.dataset.clips import write_clip
from tests.detector import made_up
from tests.formats import writers
from tests.pictures import folder_of, picture, save, thresholds

pytestmark = pytest.mark.slow  # They start a real S3 server.
LIMIT = ("[limits]", "frames.defective = { max = 0 }")
CLEAR = "condition = 'clear'"


def gate_file():
    return thresholds(Path("gate.toml"), "[dataset]", "path = 'frames'", CLEAR, *LIMIT)


def found(path, *families, **keys):
    result = measure(path, **keys)
    for family in families:
        result.measurement.evidence(family)
    document = to_document(result).to_json()
    return {key: document[key] for key in ("metrics", "frames", "notes")}


def png(seed, change=lambda pixels: pixels):
    return save(Path("one.png"), change(picture(seed)), compress_level=0).read_bytes()


def names(path, **keys):
    return sorted(name for name, _ in read_frames(path, **keys))


def assert_no_secret(text):
    assert not [word for word in (KEY, SECRET, TOKEN, "Signature", "127.0.0.1") if word in text]


def test_metrics_equal_the_local_ones_and_a_warm_check_downloads_nothing(s3, tiny):
    folder_of(Path("frames"), [20], lambda pixels: pixels // 20)  # It could be of 12 bits.
    address = s3.upload(folder_of(Path("frames"), range(20)), f"{s3.root}/frames")
    keys = {"condition": "day", "reference": tiny.path}
    far = found(address, "embedding", **keys)
    assert set(s3.downloads) == {f"frames/{n:04}.png" for n in range(21)}
    assert far == found("frames", "embedding", **keys)
    s3.reset()
    assert found(f"{address}/", "embedding", **keys) == far
    assert not s3.downloads
    assert s3.requests <= 3


def test_a_listing_is_read_to_its_last_page(s3):
    content = png(0)
    for number in range(2050):
        s3.put(f"{s3.root}/frames/{number % 3}/{number:04}.png", content)
    assert len(measure(f"{s3.root}/frames").measurement.dataset.frames) == 2050
    assert len(s3.downloads) < 50


def test_two_dask_workers_read_over_1000_objects_themselves(s3, tiny, tmp_path, monkeypatch):
    import distributed

    address = s3.upload(folder_of(Path("frames"), range(1100)), f"{s3.root}/frames")
    keys = {"condition": "day", "reference": tiny.path, "precision": "float32", "sample": 48}
    local = found("frames", "embedding", **keys)
    assert found(address, "embedding", **keys) == local
    keys["cache_dir"] = tmp_path / "other"
    measure(address, **keys)  # It looks at a few frames, to tell them from depth maps.
    monkeypatch.setattr(remote.Remote, "_read", lambda *_: pytest.fail("read here"))
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as cluster:
        far = found(address, "embedding", scheduler=cluster.scheduler_address, **keys)
    assert far["metrics"].keys() == local["metrics"].keys()
    for name, metric in local["metrics"].items():
        assert far["metrics"][name]["value"] == pytest.approx(metric["value"], abs=1e-5), name


def test_odd_keys_are_named_as_on_a_disk(s3):
    odd = [
        "a b+c.png",
        "50%20.png",
        "é/ü#1.png",
        "q?x=1.png",
        "[a]*.png",
        "a&b=<c>.png",
        "x::y.png",
    ]
    for seed, name in enumerate([*odd, "two//slashes.png", "../up.png"]):
        s3.put(f"{s3.root}/set 1/{name}", png(seed))
    for name in (
        "set 1",
        "set 1/",
        "set 1/é/",
        "set 1/__MACOSX/a.png",
        "set 1/.old/a.png",
        "set 10/a.png",
    ):
        s3.put(f"{s3.root}/{name}", b"")
    assert names(f"{s3.root}/set 1") == sorted([*odd, "two/slashes.png", "../up.png"])
    assert names(Path(f"{s3.root}/set 1/é")) == ["ü#1.png"]
    assert names(f"{s3.root}/set 1/a b+c.png") == ["a b+c.png"]


def test_an_object_replaced_between_runs_is_the_only_download(s3):
    for seed in range(12):
        s3.put(f"{s3.root}/f/{seed}.png", png(seed))
    gate = gate_file()
    check(f"{s3.root}/f", thresholds=gate)
    s3.put(f"{s3.root}/f/3.png", png(3, np.zeros_like))  # of the same size, in the same second
    s3.put(f"{s3.root}/f/4.png", png(4))
    s3.reset()
    with pytest.raises(pytest_realism.GateFailed, match=r"3\.png"):
        check(f"{s3.root}/f", thresholds=gate)
    assert set(s3.downloads) == {"f/3.png"}


@pytest.mark.parametrize("options", [{}, {"etag": "not-an-md5-2"}])
@pytest.mark.parametrize("replacement", [np.zeros_like, lambda pixels: pixels[:20], None])
def test_an_object_replaced_during_a_run_stops_it(s3, options, replacement):
    for seed in range(6):
        s3.put(f"{s3.root}/f/{seed}.png", png(seed), **options)
    first = found(f"{s3.root}/f", cache_dir="first")
    other = replacement and png(3, replacement)

    def replace(key):
        if key == "f/3.png" and other:
            s3.put(f"{s3.root}/{key}", other)
        elif key == "f/3.png":
            s3.backend.delete_object(s3.root.removeprefix("s3://"), key)

    s3.before_download = replace
    with pytest.raises(SetupError, match=r"f/3\.png was replaced or removed during the run"):
        found(f"{s3.root}/f")
    s3.reset()
    s3.put(f"{s3.root}/f/3.png", png(3), **options)
    assert found(f"{s3.root}/f") == first


def test_a_lost_connection_keeps_finished_work(s3, cli):
    address = s3.upload(folder_of(Path("frames"), range(100)), f"{s3.root}/frames")
    gate = gate_file()
    measure(address)
    s3.downloads_left = 70
    status, printed = cli("check", address, "--thresholds", gate)
    assert status == 2
    assert f"Can't read {address}/00" in printed
    assert "Finished work is cached" in printed
    assert_no_secret(printed)
    s3.reset()
    assert cli("check", address, "--thresholds", gate)[0] == 0
    assert 30 <= len(s3.downloads) < 70


def test_a_missing_bucket_or_folder_is_named(s3):
    with pytest.raises(InputError, match="The bucket s3://absent does not exist"):
        measure("s3://absent/frames")
    with pytest.raises(InputError, match="The bucket s3://absent does not exist"):
        measure("s3://absent")
    with pytest.raises(InputError, match=f"{s3.root}/frames does not exist"):
        measure(f"{s3.root}/frames")


@pytest.mark.parametrize("refused", ["/", "list-type", "GET /BUCKET/frames/0003"])
def test_a_refusal_is_explained_and_not_remembered(s3, cli, refused):
    address = s3.upload(folder_of(Path("frames"), range(5)), f"{s3.root}/frames")
    s3.denies = lambda target: refused.replace("BUCKET", s3.root[5:]) in target
    status, printed = cli("check", address, "--thresholds", gate_file())
    assert status == 2
    assert f"Can't read {address}" in printed
    assert "the store refused access" in printed
    assert_no_secret(printed)
    s3.reset()
    assert found(address) == found("frames")


def test_originals_labels_and_lists_are_read_with_a_key_for_one_folder(s3):
    size = (192, 128)
    folder_of(Path("data/edits"), range(4), lambda pixels: pixels // 2 + 60, size)
    folder_of(Path("data/edits/clear"), range(4), size=size)
    Path("data/labels").mkdir()
    for number in range(4):
        Path(f"data/labels/{number:04}.txt").write_text("0 0.5 0.5 0.3 0.3\n")
    rows = "".join(f"{n:04}.png,{n // 2}\n" for n in range(4))
    Path("data/scenes.csv").write_text(f"path,scene\n{rows}")
    address = s3.upload(Path("data"), f"{s3.root}/data")
    s3.denies = lambda target: "data" not in target

    def pairs(root):
        keys = {"originals": "edits/clear", "boxes": "labels", "scenes": "scenes.csv"}
        return found(f"{root}/edits", "pairs", **{k: f"{root}/{v}" for k, v in keys.items()})

    assert pairs(address) == pairs("data")


def test_a_detector_is_judged_on_labels_and_predictions_in_a_bucket(s3):
    made_up.write_set(Path("set"), made_up.scenes(6))
    address = s3.upload(Path("set"), f"{s3.root}/set")

    def judged(root):
        gate = thresholds(
            Path("a.toml"), *LIMIT, "[detector]", f"predictions = '{root}/found.json'"
        )
        return found(f"{root}/frames", "detector", boxes=f"{root}/labels.json", thresholds=gate)

    assert judged(address) == judged("set")


def test_a_list_may_be_on_either_side(s3):
    address = s3.upload(folder_of(Path("frames"), range(3)), f"{s3.root}/frames")
    s3.put(f"{s3.root}/frames/val.txt", f"./0000.png\n{address}/0001.png\n".encode())
    assert names(f"{address}/val.txt") == ["0000.png", "0001.png"]
    s3.put(f"{s3.root}/lists/val.csv", b"path\n..\\frames\\0002.png\n")
    assert names(f"{s3.root}/lists/val.csv") == [f"{address}/0002.png"]
    Path("val.txt").write_text(f"{address}/0001.png\nframes/0002.png\n")
    assert names("val.txt") == ["frames/0002.png", f"{address}/0001.png"]
    Path("val.txt").write_text(f"{address}/0009.png\n")
    with pytest.raises(InputError, match=r"0009\.png, which is not a file"):
        names("val.txt")


@pytest.mark.parametrize("write", [writers.shards, writers.npz, writers.parquet, writers.robomimic])
def test_a_file_of_many_frames_is_read_where_it_is(s3, write, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK", 50_000)
    (home := Path("data")).mkdir()
    name = write(writers.FRAMES, home).name
    address = f"{s3.upload(home, f'{s3.root}/data')}/{name}"
    digest = writers.opened(writers.FRAMES).digest
    assert writers.opened(address).digest == digest
    sent = s3.bytes_sent
    remote._block.cache_clear()
    assert writers.opened(address).digest == digest
    assert s3.bytes_sent == sent > 0


def test_arrays_beside_a_few_images_are_refused(s3):
    folder_of(Path("frames"), range(2))
    for seed in range(5):
        np.save(f"frames/frame_{seed}.npy", picture(seed))
    with pytest.raises(InputError, match="Most of what looks like frames"):
        measure(s3.upload(Path("frames"), f"{s3.root}/frames"))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_clip_is_read_in_blocks_and_not_again(s3, cli, monkeypatch, suffix):
    monkeypatch.setattr(remote, "BLOCK", 1000)
    clip = write_clip(Path(f"clips/a.{suffix}"))
    address = s3.upload(Path("clips"), f"{s3.root}/clips")
    assert found(address, "motion") == found("clips", "motion")
    assert len(s3.downloads) >= clip.stat().st_size // 1000
    s3.reset()
    gate = gate_file()
    remote._block.cache_clear()
    video._index.cache_clear()
    video._remote_indexes.clear()
    assert cli("check", address, "--thresholds", gate)[0] == 0
    assert not s3.downloads

    s3.put(f"{address}/a.{suffix}", clip.read_bytes()[:-900])
    with pytest.raises(InputError, match="cut short"):
        measure(address)
    s3.put(f"{address}/a.{suffix}", clip.read_bytes(), etag="another")
    s3.downloads_left = 1
    with pytest.raises(SetupError, match="the request failed"):
        found(address)


def test_a_fit_equals_the_local_one(s3, tiny):
    real, synthetic = (s3.upload(tiny.root / n, f"{s3.root}/{n}") for n in ("real", "synthetic"))
    fit(real, "own.safetensors", synthetic=synthetic, encoders=tiny.encoders, builtin=False)
    frames = folder_of(Path("frames"), range(8))
    own, theirs = (
        found(frames, "embedding", condition="day", reference=path)["metrics"]
        for path in ("own.safetensors", tiny.path)
    )
    for name, metric in theirs.items():
        assert own[name]["value"] == pytest.approx(metric["value"], abs=1e-4), name


def test_methods_are_compared_by_their_folders(s3, tiny, cli):
    for method, divisor in (("plain", 1), ("dark", 3)):
        for condition in ("day", "dusk"):
            folder_of(Path("out", method, condition), range(6), lambda p, d=divisor: p // d)
    address = s3.upload(Path("out"), f"{s3.root}/out")
    keys = "--condition", "day,dusk", "--evidence", "embedding", "--reference", tiny.path
    local = cli("compare", "out/plain", "out/dark", *keys)
    assert local[0] != 2, local[1]
    assert cli("compare", f"{address}/plain", f"{address}/dark", *keys, "--html", "a.html") == local
    assert "data:image/" in Path("a.html").read_text("utf-8")
    with pytest.raises(InputError, match="listed twice"):
        compare([f"{address}/dark", f"{address}/dark/"], "day", evidence="embedding")


def test_reports_show_frames_and_nothing_stored_holds_a_secret(s3, cli, tmp_path):
    address = s3.upload(folder_of(Path("frames"), range(5)), f"{s3.root}/frames")
    s3.put(f"{address}/black.png", png(0, np.zeros_like))
    gate = gate_file()
    reports = [f"--{kind}=report.{kind}" for kind in ("html", "json", "markdown", "csv")]
    assert cli("check", address, "--thresholds", gate, *reports)[0] == 1
    assert json.loads(Path("report.json").read_bytes())["dataset"]["path"] == address
    assert "data:image/" in Path("report.html").read_text("utf-8")
    stored = [*tmp_path.glob("report.*"), *(tmp_path / "cache").rglob("cache.db*")]
    assert len(stored) > 4
    assert_no_secret("".join(path.read_text("latin-1") for path in stored))


def test_init_a_checklist_and_a_baseline_recorded_from_a_folder(s3, cli, pytester):
    address = s3.upload(folder_of(Path("frames"), range(12)), f"{s3.root}/frames")
    assert cli("init", address)[0] == 0
    check("frames", thresholds="thresholds/frames.toml", update=True)
    thresholds(Path("tests/a.realism.toml"), "[dataset]", CLEAR, f'path = "{address}"', *LIMIT)
    pytester.runpytest_inprocess("tests").assert_outcomes(passed=2)
    s3.upload(folder_of(Path("frames"), range(12), lambda pixels: pixels // 2), address)
    pytester.runpytest_inprocess("tests").assert_outcomes(passed=1, failed=1)


def test_a_calibrated_file_names_its_dataset_by_address(s3, cli, monkeypatch):
    # Made-up frames are no photographs, so a guard that rests on a model would flag them.
    plain = {name: families()[name] for name in ("frames", "embedding", "jury", "belief")}
    monkeypatch.setattr("pytest_realism.evidence.builtin_families", lambda: plain)
    monkeypatch.setattr("pytest_realism.evidence._registered", {})
    monkeypatch.setattr("pytest_realism.actions.calibration.choice.POPULATIONS", 100)
    register_family(Colour)
    folder_of(Path("sets/good"), range(24))
    folder_of(Path("sets/bad"), range(30, 54), lambda pixels: pixels * np.uint8([1, 0, 1]))
    root = s3.upload(Path("sets"), s3.root)
    sets = f"--good={root}/good", f"--bad={root}/bad", f"--dataset={root}/bad"
    status, printed = cli(
        "calibrate",
        *sets,
        "--evidence=colour",
        "--out=a.realism.toml",
    )
    assert status == 0, printed
    assert f'path = "{root}/bad"' in Path("a.realism.toml").read_text("utf-8")


def test_a_local_folder_imports_no_store(tmp_path):
    code = (
        "import sys, pytest_realism; pytest_realism.measure(sys.argv[1]).measurement.basics();"
        "assert 'fsspec' not in sys.modules"
    )
    frames = folder_of(tmp_path, range(3))
    subprocess.run([sys.executable, "-c", code, os.fspath(frames)], check=True)


def test_the_frames_that_select_keeps_are_read_back_from_the_store(s3, cli):
    folder_of(Path("frames/cam"), range(3))
    folder_of(Path("frames/cam"), [3], lambda pixels: pixels * 0)
    address = s3.upload(Path("frames"), f"{s3.root}/frames")
    gate = thresholds(Path("gate.toml"), "[limits]", "frames.defective = { max = 0 }")
    outputs = ("--out", "out/keep.txt", "--csv", "out/a.csv")
    assert cli("select", address, "--condition", "clear", "--thresholds", gate, *outputs)[0] == 0
    for listing in outputs[1::2]:
        frames = measure(listing).measurement.dataset.frames
        assert [frame.name for frame in frames] == [f"cam/{n:04}.png" for n in range(3)]


@pytest.mark.parametrize("folder", ["frames", "sets/v1.2"])
def test_a_key_that_may_read_only_the_folder_is_enough(s3, folder):
    address = s3.upload(folder_of(Path("frames"), range(3)), f"{s3.root}/{folder}")
    refused = []

    def denies(target):
        if f"{folder}/" not in unquote(target):
            refused.append(target)
        return target in refused

    s3.denies = denies
    assert found(address) == found("frames")
    assert not refused
