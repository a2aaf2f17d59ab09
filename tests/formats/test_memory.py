import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from pytest_realism import GateFailed, check, measure
from pytest_realism.core.errors import InputError
from pytest_realism.data.decode import read_pixels
from pytest_realism.data.sources import memory
from tests.formats.writers import FRAMES, folder, hugging_face, opened, pixels_of
from tests.pictures import thresholds

TENSOR = torch.from_numpy(FRAMES).permute(0, 3, 1, 2) / 255
MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
KINDS = {
    "batch": lambda: FRAMES,
    "arrays": lambda: list(FRAMES),
    "by name": lambda: {f"take.{number}": frame for number, frame in enumerate(FRAMES)},
    "with alpha": lambda: np.pad(FRAMES, [(0, 0)] * 3 + [(0, 1)]),
    "wide integers": lambda: FRAMES.astype(np.int64),
    "16 bits": lambda: FRAMES.astype(np.uint16) * 257,
    "floats to 255": lambda: FRAMES + np.float32(0.25),
    "PIL": lambda: [Image.fromarray(frame) for frame in FRAMES],
    "PIL with alpha": lambda: [Image.fromarray(frame).convert("RGBA") for frame in FRAMES],
    "tensor": lambda: TENSOR.clone().requires_grad_(),
    "torch dataset": lambda: torch.utils.data.TensorDataset(TENSOR, torch.zeros(6).long()),
    "dicts": lambda: [{"pixel_values": frame, "pose": np.ones(7)} for frame in TENSOR],
    "hugging face": lambda: hugging_face(FRAMES),
    "hugging face with a transform": lambda: hugging_face(FRAMES[:, ::-1]).with_transform(
        lambda batch: {"image": [np.asarray(image)[::-1] for image in batch["image"]]}
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_pixels_give_the_same_metrics_and_digest(kind):
    ours, theirs = measure(path=KINDS[kind]()), measure(folder(FRAMES))
    assert ours.measurement.dataset.digest == theirs.measurement.dataset.digest
    assert (
        ours.measurement.evidence("frames").metrics == theirs.measurement.evidence("frames").metrics
    )


def test_one_frame_or_grey_frames_need_no_more_axes():
    assert len(opened(FRAMES[0]).frames) == len(opened(TENSOR[0]).frames) == 1
    assert (pixels_of(FRAMES[..., 0]) == FRAMES[..., :1]).all()


def test_the_cache_is_keyed_on_the_pixels(empty_cache):
    def computed(frames):
        dataset = opened(frames, pixels="rgb")
        return len(dataset.survey.peak), dataset.features.computed.total()

    assert computed(FRAMES) == (6, 6)
    assert computed([*FRAMES[::-1].copy(), FRAMES[0] // 2]) == (7, 1)


def test_a_buffer_that_is_overwritten_before_it_is_measured_is_an_error(empty_cache):
    result = measure(buffer := FRAMES.copy())
    buffer[3] = 0
    with pytest.raises(InputError, match="<memory>/000003 changed during the run"):
        _ = result.measurement.dataset.digest


def test_a_random_dataset_is_read_once_for_its_pixels_and_its_labels(monkeypatch):
    monkeypatch.setattr(memory, "_SPOOL_BYTES", 30_000)
    given = []

    class Shifting(torch.utils.data.Dataset):
        def __len__(self):
            return len(FRAMES)

        def __getitem__(self, number):
            given.append(np.roll(FRAMES[number], len(given), 1))
            return given[-1], {"boxes": torch.tensor([[len(given), 0, 48, 32]])}

    dataset = opened(Shifting())
    assert dataset.digest == opened(list(given)).digest
    assert dataset.objects(5)[0].box == (6 / 96, 0, 0.5, 0.5)
    assert len(given) == len(FRAMES)


@pytest.mark.parametrize(
    ("frames", "cause", "setting"),
    [
        ((FRAMES / 255 - MEAN) / SPREAD, "look normalised", "imagenet"),
        (TENSOR * 2 - 1, "look normalised", "-1..1"),
    ],
)
def test_normalised_frames_need_a_setting(frames, cause, setting):
    with pytest.raises(InputError, match=f'{cause}. Set `pixels` to .*"{setting}"'):
        pixels_of(frames)
    assert (pixels_of(frames, pixels=setting) == FRAMES).all()


def test_floats_with_highlights_are_not_taken_for_dark_frames():
    with pytest.raises(InputError, match="linear light"):
        pixels_of(FRAMES / 100)


def test_plain_bgr_needs_a_setting_and_files_are_never_swapped():
    outdoors = FRAMES.copy()
    outdoors[:, :20] = 110, 160, 230
    swapped, digest = outdoors[..., ::-1], opened(folder(outdoors)).digest
    assert opened(outdoors).digest == digest
    with pytest.raises(InputError, match=r'look like BGR.*orange skies.*`pixels` to "bgr"'):
        _ = opened(swapped).digest
    assert opened(swapped, pixels="BGR").digest == digest
    assert opened(swapped, pixels="rgb").digest != digest
    assert opened([Image.fromarray(frame) for frame in outdoors], pixels="bgr").digest == digest
    assert opened("frames", pixels="bgr").digest == digest


@pytest.mark.parametrize(
    ("frames", "keys", "message"),
    [
        ((frame for frame in FRAMES), {}, "not generator"),
        (torch.utils.data.DataLoader(TENSOR), {}, "DataLoader's `dataset`"),
        ([FRAMES], {}, r"Item 0 .* of shape \(6, 64, 96, 3\)"),
        ([FRAMES[0], None], {}, "Item 1 .* NoneType"),
        (["a.png"], {}, "a path"),
        ([], {}, "No images in <memory>"),
        (FRAMES.astype(int) * 2, {}, "not 8-bit data"),
        (FRAMES, {"pixels": "rgb bgr"}, "`pixels` takes"),
        ([{"left": frame, "right": frame} for frame in FRAMES], {}, 'include="left"'),
    ],
)
def test_what_is_not_frames_is_named(frames, keys, message):
    with pytest.raises(InputError, match=message):
        pixels_of(frames, **keys)


def test_originals_pair_by_position_or_by_name():
    edits = FRAMES // 2 + 100
    for frames, originals in (
        (edits, list(FRAMES)),
        (edits, folder(FRAMES)),
        (folder(edits, Path("frames")), FRAMES),
    ):
        pairing = opened(frames, originals=originals, exclude="frames").pairing
        assert (np.stack(list(map(read_pixels, pairing.originals))) == FRAMES).all()


def test_real_frames_may_be_in_memory_and_need_no_classes():
    labelled = [(frame // 2, number % 2) for number, frame in enumerate(FRAMES)]
    for real in FRAMES, folder(FRAMES):
        theirs = opened(labelled, real=real).real
        assert (theirs.digest, theirs.spec.classes) == (opened(FRAMES).digest, None)


def test_a_worker_is_sent_only_its_own_frame():
    sent = pickle.dumps(opened(FRAMES).frames[2])
    assert len(sent) < 1.1 * FRAMES[2].nbytes
    assert (read_pixels(pickle.loads(sent)) == FRAMES[2]).all()


@pytest.mark.parametrize(
    "target",
    [
        {"boxes": torch.tensor([[24.0, 16, 72, 32]]), "labels": torch.tensor([3])},
        [{"bbox": [24, 16, 48, 16], "category_id": 3}],
        {"objects": {"bbox": [[24, 16, 48, 16]], "category": [3]}},
    ],
)
def test_boxes_come_with_the_frames(target):
    [label] = opened([(frame, target) for frame in FRAMES]).objects(4)
    assert (label.name, label.box) == ("3", (0.25, 0.25, 0.75, 0.5))


def test_label_maps_come_with_the_frames():
    from pytest_realism.data.labels import masks

    maps = torch.zeros(6, 1, 64, 96, dtype=torch.int64)
    maps[4, :, 16:32, 24:72] = 300
    dataset = opened(torch.utils.data.TensorDataset(TENSOR, maps))
    assert len(dataset.frames) == 6
    _, files = masks.find_maps(dataset.spec.masks, dict.fromkeys(dataset.labelled, (96, 64)))
    found = {label.name: label.box for label, _ in masks.read_map(files["image/000004"], (96, 64))}
    assert found["300"] == (0.25, 0.25, 0.75, 0.5)


def test_classes_come_with_the_frames_unless_all_are_the_same():
    assert opened([(frame, 0) for frame in FRAMES]).spec.classes is None
    result = measure([(frame, "ab"[number % 2]) for number, frame in enumerate(FRAMES)])
    evidence = result.measurement.evidence("labels")
    assert evidence.details["classes"]["classes"] == {"a": 3, "b": 3}
    # Nobody asked about these labels, so too few of them are "not checked" and not a doubt.
    assert "can't be told apart" in evidence.skipped
    assert not evidence.doubts


def test_nan_and_infinity_are_damage():
    frames = FRAMES / 255
    frames[1, 5, 5, 0], frames[4, 9, 9] = np.nan, np.inf
    gate = thresholds(Path("gate.toml"), "[limits]", '"frames.defective" = { max = 0.1 }')
    check(FRAMES / 255, thresholds=gate)
    with pytest.raises(GateFailed, match="2 frames with NaN"):
        check(frames, thresholds=gate)


def test_the_fixture_records_a_baseline_and_reports_the_frames(pytester, monkeypatch):
    thresholds(pytester.path / "gate.toml", "[baseline]", "runs = 1", "scores = []")
    pytester.makepyfile("""
        import os
        from tests.formats.writers import FRAMES
        def test_it(realism):
            realism.check(FRAMES // int(os.environ["DIMMING"]), thresholds="gate.toml")
    """)
    monkeypatch.setenv("DIMMING", "1")
    assert pytester.runpytest_inprocess("--realism-update").ret == 0
    pytester.runpytest_inprocess("--realism-report=before").assert_outcomes(passed=1)
    monkeypatch.setenv("DIMMING", "2")
    run = pytester.runpytest_inprocess("--realism-report=out", "--realism-previous=before")
    run.assert_outcomes(failed=1)
    assert "data:image/jpeg" in (pytester.path / "out/report.html").read_text()
    assert '"<memory>"' in json.dumps(json.loads((pytester.path / "out/report.json").read_text()))


def test_a_dark_frame_is_not_brightened_by_guessing_its_scale_alone():
    frames = FRAMES.astype(np.float32)
    frames[0], frames[4] = 0, frames[4] / 255
    with pytest.raises(InputError, match=r"000004 seems to be on the scale 0\.\.1, and the first"):
        pixels_of(frames)
    assert measure(frames, pixels="0..255").frames.defective.value == pytest.approx(2 / 6)
    assert (pixels_of(frames[:4])[1:] == FRAMES[1:4]).all()


def test_a_stored_hugging_face_dataset_is_not_copied_to_a_temporary_file():
    dataset = opened(hugging_face(FRAMES).select([4, 1]))
    assert (np.stack(list(map(read_pixels, dataset.frames))) == FRAMES[[1, 4]]).all()
    assert dataset.frames[0].source.pack._spool.tell() == 0
