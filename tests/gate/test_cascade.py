"""By default the encoders see only the frames that the limits need, and the verdict is the same."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from pytest_realism import GateFailed, Inconclusive, check, measure
from pytest_realism.data.sampling import draw_beside
from pytest_realism.evidence import Evidence, all_metrics
from pytest_realism.evidence.measurement import Measurement
from pytest_realism.gate import cascade
from pytest_realism.gate.rules import Limit
from pytest_realism.gate.thresholds import load_thresholds
from tests.pictures import folder_of, picture, save, thresholds

COUNT = 120
SYNTHETIC = "embedding.synthetic = { max = 0.17 }"


def tinted(pixels):
    return pixels * np.uint8([1, 0, 1])


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return folder_of(tmp_path_factory.mktemp("good"), range(100, 100 + COUNT))


@pytest.fixture
def gate(tmp_path, tiny):
    def run(data, *limits, **keys):
        file = thresholds(tmp_path / "t.toml", "[limits]", *limits)
        return check(data, "day", reference=tiny.path, thresholds=file, **keys)

    return run


def small_photographs(corpus):
    paths = sorted((corpus / "real/idd-lite/clear").iterdir())
    return {path.name: np.array(Image.open(path).convert("RGB")) for path in paths}


def embedded(result):
    computed = result.measurement.dataset.features.computed
    return max(count for key, count in computed.items() if key.startswith("embedding/"))


@pytest.mark.parametrize("suspects", [0, 25])
@pytest.mark.parametrize(("bad", "wrong"), [(21, "pass"), (20, "fail")])
def test_a_set_just_beside_its_limit_is_seldom_misjudged(bad, wrong, suspects):
    limit, scenes, chance = (
        Limit("regions.damaged", max=0.1),
        np.arange(200),
        np.random.default_rng(0),
    )
    misjudged = 0
    for _ in range(400):
        order, chosen = chance.permutation(200), np.arange(15, 15 + suspects)
        for size in (42, 68, 105):
            evidence = Evidence(draw_beside(chosen, scenes, order, size))
            evidence.add(all_metrics()[limit.metric], evidence.sample.frames < bad)
            if status := cascade.decide(limit, evidence, cascade.RISK):
                break
        misjudged += status == wrong
    assert misjudged <= 6


def test_a_plain_pass_embeds_few_frames_and_says_how_many(cli, good, tiny, tmp_path, empty_cache):
    file = thresholds(tmp_path / "t.toml", "[limits]", SYNTHETIC)
    command = "check", good, "--condition=day", "--reference", tiny.path, "--thresholds", file
    status, printed = cli(*command, "--json", tmp_path / "r.json")
    result = json.loads((tmp_path / "r.json").read_text())
    took = result["questions"]["realistic"]["examined"]
    assert status == 0
    assert 24 <= took < 60
    assert f"from {took} of {COUNT} frames" in printed
    assert sum(frame["examined"] for frame in result["frames"]) == took
    assert result["metrics"]["frames.defective"]["n"] == COUNT

    cli(*command, "--csv", tmp_path / "r.csv")
    with (tmp_path / "r.csv").open() as table:
        assert all(row["rejected"] for row in csv.DictReader(table))


def test_a_tests_own_assertion_reads_every_frame(gate, good, empty_cache):
    result = gate(good, SYNTHETIC)
    took = embedded(result)
    assert took < 60
    assert result.embedding.distance.n == COUNT
    assert result.metrics["embedding.synthetic"].n == took


@pytest.mark.parametrize(
    ("limit", "keys"),
    [
        (SYNTHETIC, {"sample": "all"}),
        ("embedding.synthetic = { max = 0.17, confidence = 0.9 }", {}),
        ("embedding.distance = { max = 1e6 }", {}),
        ("embedding.photographic = { min = 0.1 }\nembedding.synthetic = { max = 0.02 }", {}),
    ],
)
def test_what_a_sample_cannot_decide_gets_every_frame(gate, good, limit, keys):
    assert gate(good, limit, **keys).metrics["embedding.synthetic"].n == COUNT


@pytest.mark.parametrize(
    "needs_all", ["embedding.distance = { max = 1e6 }", "regions.realism = { min = -9 }"]
)
def test_belief_does_not_sample_a_source_that_another_limit_needs_whole(good, tmp_path, needs_all):
    file = thresholds(
        tmp_path / "t.toml", "[limits]", "belief.faithful = { min = 0.35 }", needs_all
    )
    dataset = measure(good).measurement.dataset
    assert cascade._families(Measurement(dataset), load_thresholds(file)) == []


def test_a_report_has_every_frame(pytester, good, tiny, tmp_path):
    file = thresholds(tmp_path / "t.toml", "[limits]", SYNTHETIC)
    keys = {"thresholds": str(file), "reference": str(tiny.path)}
    pytester.makepyfile(f"def test_it(realism): realism.check({str(good)!r}, 'day', **{keys})")
    pytester.runpytest("--realism-report=out", "--realism-no-images").assert_outcomes(passed=1)
    with (pytester.path / "out" / "frames.csv").open() as table:
        assert sum(bool(row["rejected"]) for row in csv.DictReader(table)) == COUNT


def test_coverage_is_not_told_from_a_sample(gate, good):
    assert "embedding.coverage" not in gate(good, SYNTHETIC).metrics


def test_coverage_gets_every_frame(gate, good):
    result = gate(good, SYNTHETIC, "embedding.coverage = { min = 0.01 }")
    assert result.metrics["embedding.synthetic"].n == COUNT


@pytest.mark.parametrize("bad", [21, 30, 60, 120])
def test_a_share_of_bad_frames_past_the_limit_fails(gate, tmp_path, bad):
    data = folder_of(folder_of(tmp_path / "d", range(100, 220 - bad)), range(bad), tinted)
    with pytest.raises(GateFailed, match=r"embedding\.synthetic"):
        gate(data, SYNTHETIC)


def test_a_bad_group_fails_although_the_whole_set_passes(gate, tmp_path):
    folder_of(tmp_path / "rig" / "front", range(100, 220))
    folder_of(tmp_path / "rig" / "rear", range(3), tinted)
    with pytest.raises(GateFailed, match="in group rear"):
        gate(tmp_path / "rig", SYNTHETIC, groups="folders")


def test_a_sample_does_not_clear_frames_that_the_reference_cannot_speak_for(gate, tmp_path):
    data = folder_of(tmp_path / "d", range(100, 198))
    folder_of(data, range(22), lambda pixels: pixels * np.uint8([0, 1, 0]))
    with pytest.raises(Inconclusive, match="18% of the frames are unlike any"):
        gate(data, "embedding.condition = { min = 0.05 }")


def test_names_and_order_do_not_change_the_sample(gate, good, tmp_path):
    for seed in range(100, 100 + COUNT):
        save(tmp_path / "renamed" / f"x{1000 - seed}.bmp", picture(seed))
    ours, theirs = (gate(data, SYNTHETIC).metrics for data in (good, tmp_path / "renamed"))
    assert [own.summary() for own in ours.values()] == [own.summary() for own in theirs.values()]


@pytest.mark.slow
def test_the_screen_names_rare_damage_that_a_sample_would_miss(corpus, tmp_path):
    frames = small_photographs(corpus)
    broken, chance = list(frames)[::20], np.random.default_rng(0)
    for name in broken:
        frames[name][40:160, 60:220] = chance.integers(0, 256, (120, 160, 3))
    file = thresholds(tmp_path / "t.toml", "[limits]", "regions.damaged = { max = 0.25 }")
    result = check(frames, thresholds=file, pixels="rgb")
    evidence = result.measurement.evidence("regions")
    assert len(evidence.sample) < len(frames) / 2
    assert {result.measurement.dataset.frames[at].name for at in evidence.flags} == set(broken)
    assert result.metrics["regions.damaged"].value == pytest.approx(len(broken) / len(frames))


@pytest.mark.slow
def test_belief_is_in_doubt_if_the_whole_set_would_put_it_there(corpus, tmp_path):
    frames = small_photographs(corpus)
    for name in list(frames)[:42]:
        frames[name] = frames[name][:40, :40]
    file = thresholds(tmp_path / "t.toml", "[limits]", "belief.faithful = { min = 0.35 }")
    with pytest.raises(Inconclusive, match="52% of the frames are damaged"):
        check(frames, thresholds=file, pixels="rgb")
