import json
import subprocess

import numpy as np
import pytest

from pytest_realism import GateFailed, Inconclusive, RealismError, check, measure
from tests.pictures import folder_of, picture, save, thresholds

NO_DEFECTS = ("[limits]", "frames.defective = { max = 0.2 }")


@pytest.fixture
def data(tmp_path):
    """A quarter of its frames are black."""
    save(tmp_path / "data" / "black.png", np.zeros((64, 96, 3), np.uint8))
    return folder_of(tmp_path / "data", range(3))


def test_a_failure_says_what_to_look_at(data, tmp_path):
    with pytest.raises(GateFailed) as failure:
        check(data, "clear", thresholds=thresholds(tmp_path / "t.toml", *NO_DEFECTS))
    for told in (
        "frames.defective is 0.250 [",
        "max 0.2",
        "near-black",
        "Worst frames: black.png",
        "4 scenes",
    ):
        assert told in str(failure.value)
    assert failure.value.result.verdict == "fail"


@pytest.mark.parametrize(
    ("limit", "status", "verdict"),
    [
        ("max = 0.3", 0, "pass"),
        ("max = 0.2", 1, "fail"),
        ("max = 0.3, confidence = 0.95", 3, "inconclusive"),
    ],
)
def test_exit_status_and_json(cli, data, tmp_path, limit, status, verdict):
    gate = thresholds(
        tmp_path / "t.toml", 'version = "7"', "[limits]", f"frames.defective = {{ {limit} }}"
    )
    assert (
        cli(
            "check",
            data,
            "--condition",
            "Clear",
            "--thresholds",
            gate,
            "--json",
            tmp_path / "o.json",
        )[0]
        == status
    )
    document = json.loads((tmp_path / "o.json").read_text())
    assert (document["format"], document["verdict"]) == (1, verdict)
    assert document["metrics"]["frames.defective"].keys() == {"value", "low", "high", "n"}
    assert [rule["passed"] for rule in document["rules"]] == [status == 0]
    assert {frame["path"]: frame["flags"] for frame in document["frames"]}["black.png"] == [
        "near-black"
    ]
    assert document["provenance"]["thresholds"]["text"] == gate.read_text()


def test_bad_input_gives_a_short_message_and_status_2(cli, data, tmp_path):
    misspelt = thresholds(tmp_path / "t.toml", "[limits]", "frames.defectiv = { max = 0.2 }")
    (tmp_path / "empty").mkdir()
    corrupt = folder_of(tmp_path / "corrupt", range(1))
    (corrupt / "bad.png").write_bytes(b"\x89PNG")
    for arguments, told in [
        ((tmp_path / "empty", "--condition", "fog"), "No images in"),
        ((corrupt, "--condition", "fog"), "bad.png can't be decoded"),
        ((data, "--condition", "fgo"), "no condition 'fgo'. It has clear, fog, night, rain, snow"),
        ((data,), "Give the `condition`"),
        ((data, "--condition", "fog", "--thresholds", misspelt), "Did you mean 'frames.defective'"),
        ((data, "--condition", "fog", "--thresholds", tmp_path / "gone.toml"), "realism init"),
        ((data, "--condition", "fog", "--reference", misspelt), "is not a reference"),
    ]:
        status, printed = cli("check", *arguments)
        assert (status, told in printed, printed.count("\n")) == (2, True, 1), printed


def test_a_limit_that_cannot_be_measured_never_passes(data, tmp_path):
    needs = thresholds(tmp_path / "a.toml", "[limits]", "pairs.preserved = { min = 0.5 }")
    with pytest.raises(RealismError, match="originals"):
        check(data, "fog", thresholds=needs)
    optional = thresholds(
        tmp_path / "b.toml", "[limits]", "pairs.preserved = { min = 0.5, optional = true }"
    )
    with pytest.raises(Inconclusive):
        check(data, "fog", thresholds=optional)


def test_one_bad_camera_of_six_fails_the_gate(tmp_path):
    for camera in range(6):
        for number in range(2):
            save(
                tmp_path / "rig" / f"cam{camera}" / f"{number}.png",
                picture(camera * 2 + number) * (camera != 4),
            )
    gate = thresholds(tmp_path / "t.toml", *NO_DEFECTS)
    assert check(tmp_path / "rig", "clear", thresholds=gate).verdict == "pass"
    with pytest.raises(GateFailed, match="in group cam4 is 1") as failure:
        check(tmp_path / "rig", "clear", thresholds=gate, groups=r"cam\d")
    assert [rule.group for rule in failure.value.result.rules if not rule.passed] == ["cam4"]


def test_paths_in_a_file_start_at_the_file_and_the_caller_wins(data, tmp_path):
    lines = (*NO_DEFECTS, "[dataset]", "path = '..\\data'", 'condition = "FOG"')
    gate = thresholds(tmp_path / "gates" / "t.toml", *lines)
    assert check(thresholds=gate, exclude="black*").frames.count.value == 3


def waived_gate(path, digest, expires="2999-01-01", limit="max = 0.2", relaxed="max = 0.3"):
    return thresholds(
        path,
        f"[limits]\nframes.defective = {{ {limit} }}\n[[waiver]]\nmetric = 'frames.defective'",
        f"{relaxed}\nreason = 'shutter test'\napprover = 'release team'",
        f"expires = {expires}\ndigest = '{digest[:12]}'",
    )


def test_a_waiver_holds_until_the_date_or_the_data_changes(data, tmp_path):
    digest, path = measure(data).measurement.subject.digest, tmp_path / "t.toml"
    result = check(data, "clear", thresholds=waived_gate(path, digest))
    assert result.verdict == "waived"
    assert "release team until 2999-01-01: shutter test" in result.rules[0].message
    with pytest.raises(GateFailed, match="expired on 2020-01-01"):
        check(data, "clear", thresholds=waived_gate(path, digest, expires="2020-01-01"))
    with pytest.raises(GateFailed, match=r"even max 0\.22 is not met"):
        check(data, "clear", thresholds=waived_gate(path, digest, relaxed="max = 0.22"))
    save(data / "0000.png", picture(50))
    with pytest.raises(GateFailed, match="the data has changed"):
        check(data, "clear", thresholds=waived_gate(path, digest))


def test_a_waiver_never_covers_an_inconclusive_result(data, tmp_path):
    digest = measure(data).measurement.subject.digest
    gate = waived_gate(
        tmp_path / "t.toml", digest, limit="max = 0.2, confidence = 0.95", relaxed="max = 0.99"
    )
    with pytest.raises(Inconclusive):
        check(data, "clear", thresholds=gate)


def test_limits_changed_under_the_same_version_are_flagged(data, tmp_path):
    def gate(version, most):
        lines = (f'version = "{version}"', "[limits]", f"frames.defective = {{ max = {most} }}")
        return thresholds(tmp_path / "t.toml", *lines)

    gate(1, 0.3)
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "t.toml"], ["commit", "-qm", "Add limits"]):
        subprocess.run([*git, *command], check=True)
    assert check(data, "clear", thresholds=gate(1, 0.3)).notes == []
    assert (
        "same version: frames.defective" in check(data, "clear", thresholds=gate(1, 0.5)).notes[0]
    )
    assert check(data, "clear", thresholds=gate(2, 0.5)).notes == []
