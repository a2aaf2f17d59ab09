"""`labels.wrong`, through the real encoder. All tests share one set of frames and its tokens."""

import json
import shutil

import numpy as np
import pytest

import pytest_realism
from pytest_realism.core.errors import Inconclusive, InputError
from pytest_realism.evidence.labels import judging
from pytest_realism.evidence.labels.metrics import LIMIT
from pytest_realism.gate.thresholds import PRESETS, standing_limits
from tests.labels import yard
from tests.pictures import picture, save, thresholds

RIGHT = [yard.objects_of(seed) for seed in range(yard.COUNT)]
SPOILED = range(0, yard.COUNT, 2)


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return yard.write_frames(tmp_path_factory.mktemp("yard"))


@pytest.fixture
def gate(tmp_path):
    return thresholds(tmp_path / "gate.toml", "[limits]", f"labels.wrong = {{ max = {LIMIT} }}")


@pytest.fixture
def ask(frames, gate, tmp_path, cli):
    """Check the frames, and return the answer on their labels and all that was printed."""

    def run(*arguments, path=frames):
        out = tmp_path / "result.json"
        _, printed = cli("check", path, "--thresholds", gate, "--json", out, *arguments)
        return json.loads(out.read_text())["questions"]["labels"], " ".join(printed.split())

    return run


def moved(change):
    return [[(kind, change(box)) for kind, box in own] for own in RIGHT]


def spoiled(change):
    return [change(own) if at in SPOILED else own for at, own in enumerate(RIGHT)]


def on_nothing(own):
    places = (np.array([x, y, x + 22, y + 22]) for x in range(4, 135, 8) for y in (10, 90))
    is_apart = lambda a, b: (a[:2] > b[2:]).any() or (b[:2] > a[2:]).any()  # noqa: E731
    return [*own, (0, next(p for p in places if all(is_apart(p, box) for _, box in own)))]


def test_the_presets_and_calibrated_files_have_the_limit():
    line = f"labels.wrong = {{ max = {LIMIT}, optional = true }}"
    assert all(line in preset.read_text() for preset in PRESETS.values())
    assert "labels.wrong" in [limit.metric for limit in standing_limits()]


def test_right_labels_pass_and_are_drawn(ask, tmp_path):
    boxes = yard.write_coco(tmp_path / "boxes.json", RIGHT)
    answer, _ = ask("--boxes", boxes, "--html", tmp_path / "report.html")
    assert answer == {"answer": "pass", "headline": "labels.wrong", "examined": 20, "findings": []}
    assert 'class="label" d=' in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("labels", "cause", "told"),
    [
        (moved(lambda box: box + np.array([6, 0, 6, 0])), "shifted", " left"),
        (moved(lambda b: np.array([b[0], 120 - b[3], b[2], 120 - b[1]])), "flipped", "to bottom"),
        (moved(lambda box: box * 1.25), "scaled", "scaled by 0."),
        (moved(lambda box: box + np.array([-3, -3, 3, 3])), "loose", "times as wide"),
        (RIGHT[:1] + RIGHT[:-1], "lagging", "the frame before"),
        (RIGHT[7:] + RIGHT[:7], "mismatched", "no better"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_of_the_whole_set_is_named(ask, tmp_path, labels, cause, told):
    answer, printed = ask("--boxes", yard.write_coco(tmp_path / "boxes.json", labels))
    assert (answer["answer"], [own["cause"] for own in answer["findings"]]) == ("fail", [cause])
    assert told in printed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (on_nothing, "empty"),
        (lambda own: own[1:], "missing"),
        (lambda own: [(1 - own[0][0], own[0][1]), *own[1:]], "confused"),
        (lambda own: [*own, own[0]], "empty"),
        (lambda own: [*own, (0, np.array([170, 10, 190, 30]))], "empty"),
        (lambda own: [*own, (0, np.array([70, 10, 70, 30]))], "empty"),
    ],
    ids=["on nothing", "dropped", "confused", "repeated", "outside", "no area"],
)
def test_single_faults_are_found_in_their_frames(ask, tmp_path, change, cause):
    answer, _ = ask("--boxes", yard.write_coco(tmp_path / "boxes.json", spoiled(change)))
    finding = answer["findings"][0]
    assert (answer["answer"], finding["cause"]) == ("fail", cause)
    assert len(set(finding["frames"]) ^ {f"{at}.png" for at in SPOILED}) <= 2


@pytest.mark.parametrize(("mode", "name"), [("L", "{}.png"), ("RGB", "seg_{}.png")])
def test_label_maps(ask, tmp_path, mode, name):
    assert ask("--masks", yard.write_maps(tmp_path / "a", RIGHT, mode, name))[0]["answer"] == "pass"
    late = yard.write_maps(tmp_path / "b", RIGHT[:1] + RIGHT[:-1], mode, name)
    assert ask("--masks", late)[0]["findings"][0]["cause"] == "lagging"


def test_wrong_polygons_fail_although_their_boxes_are_right(ask, tmp_path):
    def polygon(box):
        return {"segmentation": [(box + [0, 7, 0, 7])[[0, 1, 2, 1, 2, 3, 0, 3]].tolist()]}  # noqa: RUF005

    _, printed = ask("--boxes", yard.write_coco(tmp_path / "boxes.json", RIGHT, polygon))
    assert "The outlines fit when moved" in printed


def test_a_fault_in_a_later_block_of_frames_counts(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(judging, "BLOCK", 10)
    boxes = yard.write_coco(tmp_path / "boxes.json", spoiled(on_nothing))
    details = pytest_realism.measure(frames, boxes=boxes).labels.details["boxes"]
    assert (details["checked"], details["empty"]) == (70, pytest.approx(10, abs=1))


def test_select_drops_the_frames_with_wrong_labels(frames, gate, tmp_path, cli):
    boxes = yard.write_coco(tmp_path / "boxes.json", spoiled(lambda own: own[1:]))
    out = tmp_path / "kept.json"
    cli(
        "select",
        frames,
        "--boxes",
        boxes,
        "--thresholds",
        gate,
        "--out",
        tmp_path / "a.txt",
        "--json",
        out,
    )
    dropped = json.loads(out.read_text())["selection"]["dropped"]
    assert len(dropped.keys() ^ {f"{at}.png" for at in SPOILED}) <= 1
    assert dropped["0.png"] == ["object with no label"]


@pytest.mark.parametrize(
    "labels",
    [
        RIGHT[:3] + [[]] * 17,
        moved(lambda box: np.append(box[:2], box[:2] + 1.5)),
        [RIGHT[0]] * yard.COUNT,
    ],
    ids=["few", "small", "still"],
)
def test_labels_that_cannot_be_judged_never_pass(frames, gate, tmp_path, labels):
    boxes = yard.write_coco(tmp_path / "boxes.json", labels)
    with pytest.raises(Inconclusive):
        pytest_realism.check(frames, boxes=boxes, thresholds=gate)


def test_small_labels_are_counted_as_not_checked(ask, tmp_path):
    labels = spoiled(lambda own: [*own, (0, np.array([1, 1, 2.5, 2.5]))])
    answer, printed = ask("--boxes", yard.write_coco(tmp_path / "boxes.json", labels))
    assert answer["answer"] == "pass"
    assert "10 of 70 boxes (too small" in printed


def test_folders_as_classes(ask, gate, tmp_path):
    root = tmp_path / "classes"
    for seed in range(12):
        save(root / "blobs" / f"{seed}.png", picture(seed))
        save(root / "stripes" / f"s{seed}.png", picture(seed + 20)[:1].repeat(64, 0))
    assert ask("--classes", "folders", path=root)[0]["answer"] == "pass"
    astray = ["blobs/s0.png", "blobs/s1.png", "stripes/0.png", "stripes/1.png"]
    for name in astray:
        shutil.move(next(root.glob(f"*/{name.partition('/')[2]}")), root / name)
    (finding,) = ask("--classes", "folders", path=root)[0]["findings"]
    assert (finding["cause"], sorted(finding["frames"])) == ("confused", astray)
    save(root / "loose.png", picture(50))
    with pytest.raises(InputError, match=r"loose\.png is in no sub-folder"):
        pytest_realism.check(root, classes="folders", thresholds=gate)


def test_a_detector_that_fails_on_wrong_labels_is_not_blamed(frames, tmp_path, cli):
    boxes = yard.write_coco(tmp_path / "boxes.json", moved(lambda box: box * 1.25))
    found = yard.write_coco(tmp_path / "found.json", RIGHT, lambda box: {"score": 0.9})
    limits = "labels.wrong = { max = 0.12 }", "detector.recall = { min = 0.9 }"
    table = "[detector]", f'predictions = "{found.name}"'
    gate, out = thresholds(tmp_path / "gate.toml", "[limits]", *limits, *table), tmp_path / "r.json"
    cli("check", frames, "--boxes", boxes, "--thresholds", gate, "--json", out)
    assert json.loads(out.read_text())["questions"]["training"]["findings"][0]["cause"] == "scaled"
