"""Clips on a plain install, which has no OpenCV."""

import json
import sys
import tomllib
from pathlib import Path

import pytest

from pytest_realism import measure
from pytest_realism.core.errors import InputError, SetupError
from tests.motion.clips import changed, clip, painted, pan
from tests.motion.test_sequences import numbered
from tests.pictures import thresholds

INTACT = "frames.defective = { max = 0 }"


@pytest.fixture
def remove_opencv(monkeypatch):
    return lambda: monkeypatch.setitem(sys.modules, "cv2", None)


@pytest.fixture
def check(cli, tmp_path, empty_cache):
    folder = numbered(tmp_path / "set", changed(pan(14), [5], painted))

    def run(*lines, options=()):
        return cli(
            "check", folder, "--thresholds", thresholds(tmp_path / "t.toml", *lines), *options
        )

    return run


def test_a_plain_install_has_nothing_that_only_clips_need():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert not [own for own in project["dependencies"] if own.startswith(("opencv", "av>"))]


def test_stated_clips_name_the_extra(tmp_path, remove_opencv):
    (tmp_path / "videos").mkdir()
    clip(tmp_path / "videos" / "a.mp4", pan(8))
    remove_opencv()
    for folder, sequence in ((tmp_path / "videos", None), (numbered(tmp_path / "s", pan(8)), True)):
        with pytest.raises(SetupError, match=r"pip install '\.\[video\]'"):
            _ = measure(folder, sequence=sequence).frames


def test_a_gate_with_no_limit_on_motion_passes_and_says_what_it_left(check, remove_opencv):
    remove_opencv()
    status, printed = check("[limits]", INTACT)
    assert (status, "motion (install the [video] extra)" in printed) == (0, True)


@pytest.mark.parametrize("optional", ["true", "false"])
def test_a_limit_on_motion_is_inconclusive(check, remove_opencv, tmp_path, optional):
    gate = "[limits]", INTACT, f"motion.flickering = {{ max = 0, optional = {optional} }}"
    assert check(*gate)[0] == 1
    remove_opencv()
    status, printed = check(*gate, options=["--json", tmp_path / "out.json"])
    assert status == 3
    assert sum("[video]'" in line and "--no-sequence" in line for line in printed.splitlines()) == 1
    rules = json.loads((tmp_path / "out.json").read_text())["rules"]
    statuses = {rule["metric"]: rule["status"] for rule in rules}
    assert statuses == {"frames.defective": "pass", "motion.flickering": "inconclusive"}


def test_the_frames_can_be_judged_as_stills(check, remove_opencv):
    remove_opencv()
    gate = "[limits]", INTACT, "motion.flickering = { max = 0, optional = true }"
    assert check(*gate, options=["--no-sequence"])[0] == 0


def test_reading_a_motion_metric_names_the_extra(tmp_path, remove_opencv):
    remove_opencv()
    with pytest.raises(InputError, match=r"\[video\]"):
        _ = measure(numbered(tmp_path, pan(14))).motion.flickering


def test_a_baseline_of_motion_is_neither_passed_nor_erased(check, remove_opencv, tmp_path):
    gate = "[baseline]", "scores = []"
    assert check(*gate, options=["--update"])[0] == 0
    (path,) = tmp_path.glob("*baseline*")
    recorded = path.read_bytes()
    remove_opencv()
    for options in ([], ["--update"]):
        status, printed = check(*gate, options=options)
        assert (status, "[video]'" in printed, path.read_bytes()) == (3, True, recorded)


def test_a_baseline_with_no_motion_still_works(check, remove_opencv):
    remove_opencv()
    gate = "[baseline]", "scores = []"
    assert check(*gate, options=["--update"])[0] == 0
    status, printed = check(*gate)
    assert (status, "motion (install" in printed) == (0, True)
