import json

import pytest

from pytest_realism.dataset import boxes
from pytest_realism.dataset.boxes import read_boxes
from pytest_realism.errors import InputError

SIZES = {"a.png": (200, 100)}
BOX = (0.1, 0.2, 0.3, 0.6)
IMAGE = {"id": 1, "file_name": "a.png", "width": 200, "height": 100}
ANNOTATION = {"image_id": 1, "bbox": [20, 20, 40, 40], "category_id": 3}


def coco(tmp_path, images=(IMAGE,), annotations=(ANNOTATION,), encoding="utf-8"):
    content = json.dumps({"images": images, "annotations": annotations})
    (tmp_path / "labels.json").write_text(content, encoding=encoding)
    return tmp_path / "labels.json"


def yolo(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ({}, {}),
        ({"file_name": "C:\\data\\train\\A.JPG"}, {}),
        ({"id": "1"}, {"bbox": ["20", "20", "40.0", "40"], "segmentation": [[1, 2, 3, 4]]}),
        ({"width": None, "height": None}, {}),
        ({"width": 400, "height": 200}, {"bbox": [40, 40, 80, 80]}),
    ],
)
def test_coco_as_tools_write_it(tmp_path, image, annotation):
    file = coco(tmp_path, [IMAGE | image], [ANNOTATION | annotation], "utf-8-sig")
    assert read_boxes(file, SIZES) == {"a.png": (BOX,)}


def test_crowds_and_repeats_are_dropped_and_overhangs_clipped(tmp_path):
    extra = [{"iscrowd": 1, "bbox": [0, 0, 9, 9]}, {}, {"bbox": [180, -10, 40, 60]}]
    file = coco(tmp_path, annotations=[ANNOTATION, *(ANNOTATION | change for change in extra)])
    assert read_boxes(file, SIZES) == {"a.png": (BOX, (0.9, 0, 1, 0.5))}


@pytest.mark.parametrize(
    ("images", "annotation", "cause"),
    [
        ([IMAGE], {"bbox": [0.1, 0.2, 0.2, 0.4]}, "all under one pixel"),
        ([IMAGE], {"bbox": [1, 2, 3]}, r"not \[x, y, width, height\]"),
        ([IMAGE], {"bbox": [1, 2, float("nan"), 4]}, "width, height"),
        ([IMAGE], {"bbox": [1, 2, 10**400, 4]}, "width, height"),
        ([IMAGE], {"bbox": None}, "width, height"),
        ([IMAGE], {"bbox": [900, 20, 40, 40]}, "outside the frame"),
        ([IMAGE], {"bbox": [90, 20, -40, 40]}, "negative size"),
        ([IMAGE], {"image_id": 7}, "image_id 7"),
        ([IMAGE | {"width": 100, "height": 200}], {}, "100x200, but the original is 200x100"),
        ([IMAGE | {"file_name": "b.png"}], {}, "labels none of the originals"),
        ([IMAGE | {"file_name": ""}], {}, "labels none of the originals"),
        ([IMAGE, IMAGE | {"file_name": "b.png"}], {}, "repeats an `id`"),
        (["a.png"], {}, "not in COCO's format"),
    ],
)
def test_bad_coco_names_the_cause(tmp_path, images, annotation, cause):
    with pytest.raises(InputError, match=cause):
        read_boxes(coco(tmp_path, images, [ANNOTATION | annotation]), SIZES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not valid JSON"), ("[" * 100_000, "not valid JSON"), ("[{}]", "not in COCO's format")],
    ids=["empty", "deep", "list"],
)
def test_other_files_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_boxes(yolo(tmp_path, {"x.json": text}) / "x.json", SIZES)


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(boxes, "MOST_COCO_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_boxes(coco(tmp_path), SIZES)


@pytest.mark.parametrize(
    "text",
    [
        "0 0.2 0.4 0.2 0.4",
        "\ufeffcar\t0.2  0.4 2e-1 0.4 \r\n\r\n",
        "0 0.2 0.4 0.2 0.4 0.93\n",
        "0 0.1 0.2 0.3 0.2 0.3 0.6 0.1 0.6\n",
    ],
)
def test_yolo_as_tools_write_it(tmp_path, text):
    folder = yolo(tmp_path, {"labels/train/a.TXT": text, "classes.txt": "car", "._a.txt": "\0"})
    assert read_boxes(folder, SIZES) == {"a.png": (BOX,)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 40 40 40 40", "outside 0 to 1"),
        ("0 0.2 nan 0.2 0.4", "outside 0 to 1"),
        ("0 0,2 0,4 0,2 0,4", "points for decimals"),
        ("\n0 0.2 0.4", "Line 2 of"),
    ],
)
def test_bad_yolo_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_boxes(yolo(tmp_path, {"a.txt": text}), SIZES)


def test_one_camera_never_gets_the_labels_of_another(tmp_path):
    rig = dict.fromkeys(["images/left/a.png", "images/right/a.png", "images/rear/a.png"], (9, 9))
    folder = yolo(tmp_path, {"labels/left/a.txt": "0 0.2 0.4 0.2 0.4", "labels/rear/a.txt": ""})
    assert read_boxes(folder, rig) == {"images/left/a.png": (BOX,), "images/rear/a.png": ()}
    with pytest.raises(InputError, match="could be for"):
        read_boxes(folder / "labels" / "left", rig)
    with pytest.raises(InputError, match="several entries"):
        read_boxes(folder, SIZES)


def test_a_folder_with_no_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="no YOLO"):
        read_boxes(tmp_path, SIZES)
