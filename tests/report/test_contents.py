import base64
import csv
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pytest_realism
from examples.simulator.renderer import draw
from pytest_realism.core.settings import Settings
from pytest_realism.core.stats import Summary
from pytest_realism.evidence.embedding.measure import NOT_PHOTOGRAPHIC
from pytest_realism.report import gallery
from pytest_realism.report.charts import contour
from pytest_realism.report.gallery import Gallery, Picture
from pytest_realism.report.html import write_report
from pytest_realism.report.markdown import to_markdown
from pytest_realism.report.rendering import render_section
from pytest_realism.report.result import MAX_BEST, MAX_CARDS, report_on
from pytest_realism.report.run import Gate, Run
from tests.pictures import folder_of, picture, save, thresholds


def read(name):
    return Path(name).read_text(encoding="utf-8")


def thumbnails():
    """Each picture's pixels by its alternative text, in the page's order."""
    found = re.findall(r'base64,([^"]+)"[^>]*alt="([^"]+)"', read("r.html"))
    return {alt: np.array(Image.open(io.BytesIO(base64.b64decode(data)))) for data, alt in found}


def test_a_failure_shows_its_bad_frames_and_what_it_rests_on(check):
    assert check()[0] == 1
    shown = thumbnails()
    assert list(shown)[:2] == ["Frame: black0.png", "Frame: black1.png"]
    assert shown["Frame: black0.png"].max() == 0
    facts, page = json.loads(read("r.json"))["provenance"], read("r.html")
    for fact in (facts["frames_digest"], facts["reference"]["digest"], facts["thresholds"]["text"]):
        assert fact in page
    assert "| fail | frames.defective | 0.250 |" in read("r.md")
    rows = list(csv.DictReader(io.StringIO(read("r.csv"))))
    assert len(rows) == 8
    assert [row["path"] for row in rows if row["rejected"] == "1"] == ["black0.png", "black1.png"]


def test_images_can_be_left_out(check):
    check("--no-images")
    assert "data:image" not in read("r.html")
    assert "Images were left out" in read("r.html")
    assert "<code>black0.png</code>" in read("r.html")


def test_each_broken_rule_has_an_example_and_no_frame_is_decoded_twice(check, monkeypatch):
    for level in range(2, 2 + MAX_CARDS):
        noise = np.random.default_rng(level).integers(0, 12, (64, 96, 3), np.uint8)
        save(Path(f"frames/black{level}.png"), noise)
    shutil.copy("frames/0001.png", "frames/zz-copy.png")
    limits = ("frames.defective = { max = 0.1 }", "frames.duplicated = { max = 0 }")
    thresholds(Path("gate.toml"), "[limits]", *limits)
    decoded, decode = [], gallery.read_pixels
    monkeypatch.setattr(gallery, "read_pixels", lambda *own: decoded.append(1) or decode(*own))
    check("--exclude", "black1.png")
    assert "Frame: zz-copy.png" in list(thumbnails())[:2]
    assert len(decoded) == len(json.loads(read("r.json"))["frames"])


def test_a_render_is_rejected_only_by_a_gate_that_asks_for_photographs():
    assert not NOT_PHOTOGRAPHIC.counts_in(["embedding.condition", "baseline"])
    for limited in (["embedding.photographic"], ["belief.faithful"], []):
        assert NOT_PHOTOGRAPHIC.counts_in(limited)


def test_an_edit_stands_beside_its_original_with_the_region_outlined(check):
    shutil.rmtree("frames")
    folder_of(Path("originals"), range(3), size=(384, 256))
    folder_of(Path("frames"), range(3), lambda pixels: pixels // 2 + 60, size=(384, 256))
    save(Path("frames/0002.png"), picture(9, (384, 256)))
    thresholds(Path("gate.toml"), "[limits]", "pairs.preserved = { min = 1 }")
    check("--originals", "originals")
    shown = thumbnails()
    assert list(shown)[:2] == ["Frame: 0002.png", "Original: 0002.png"]
    assert np.abs(shown["Original: 0002.png"] - picture(2, (384, 256)).astype(int)).mean() < 5
    left, top, right, bottom = json.loads(read("r.json"))["details"]["pairs"]["changed"][0][
        "region"
    ]
    assert read("r.html").count(f'class="outline" d="M{left} {top}H{right}V{bottom}') == 2


def test_the_change_from_the_baseline_and_its_frames(check):
    thresholds(Path("gate.toml"), "[baseline]", "scores = []")
    assert check("--exclude", "black*", "--update")[0] == 0
    assert "RECORDED" in read("r.md")
    save(Path("frames/0004.png"), picture(4)[::-1])
    assert check("--exclude", "black*")[0] == 1
    assert next(iter(thumbnails())) == "Frame: 0004.png"
    assert "Change from the baseline" in read("r.html")


def test_a_missing_folder_of_real_images_is_refused_before_any_work(check):
    status, printed = check("--real-images", "nowhere")
    assert (status, "nowhere does not exist" in printed) == (2, True)


def test_a_missing_condition_among_the_real_images_leaves_the_verdict(check):
    folder_of(Path("real/night"), [1])
    assert check("--real-images", "real")[0] == 1
    assert "real has no sub-folder &#39;clear&#39;" in read("r.html")


@pytest.mark.slow
def test_the_nearest_real_frame_and_every_chart(check, visit):
    shutil.rmtree("frames")
    for seed in (1, 2):
        save(Path(f"frames/{seed:04}.png"), np.asarray(draw(seed)))
    for name, seed in {"a": 2, "b": 3, "c": 1}.items():
        save(Path(f"real/Clear/{name}.jpg"), np.asarray(draw(seed)), quality=95)
    limits = ("embedding.photographic = { min = 0.99 }", "belief.faithful = { min = 0.99 }")
    thresholds(
        Path("gate.toml"), "[limits]", *limits, "[belief]", 'sources = ["embedding", "texture"]'
    )
    assert check("--real-images", "real")[0] == 1
    page = visit(Path("r.html"))
    names = page.locator(".cards figcaption code").all_inner_texts()
    assert dict(zip(names[::2], names[1::2], strict=True)) == {
        "0001.png": "c.jpg",
        "0002.png": "a.jpg",
    }
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for chart in ("Histogram of embedding.photographic", "(GLCM): Real", "binary", "(DCT): This"):
        assert page.get_by_role("img", name=chart).is_visible()
    sources = page.locator(".masses").first.locator("[scope=row]").all_inner_texts()
    assert sources == ["embedding", "texture", "Fused"]
    page.locator(".shot button").first.click()
    page.keyboard.press("f")
    page.locator(".viewer").get_by_alt_text(f"Nearest real: {names[1]}").wait_for()


def test_many_large_gates_share_one_budget(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    save(tmp_path / "frames" / "noise.png", noise)
    gate = thresholds(tmp_path / "gate.toml", "[limits]", "frames.count = { min = 1 }")
    result = pytest_realism.check(tmp_path / "frames", "clear", thresholds=gate)
    report = report_on(result, Gallery(Settings()))
    document = replace(
        report.document,
        dataset=replace(report.document.dataset, frames=1_000_000),
        frames=[{**report.document.frames[0], "path": "<&>" * 20}] * 2000,
    )
    cards = [replace(report.worst.cards[0], row=row) for row in range(300)]
    annotated = [replace(card, frame=Picture("a"), maps={"A": "a" * 999}) for card in cards]
    worst = replace(
        report.worst,
        cards=cards[:MAX_CARDS],
        annotated=annotated[MAX_CARDS:],
        order=list(range(2000)),
        files=["<&>" * 20] * 2000,
    )
    results = [replace(report, document=document, worst=worst)]
    run = Run([Gate(f"gate {n}", "pass", results=results) for n in range(200)])

    write_report(tmp_path / "r.html", run)
    page = read(tmp_path / "r.html")
    assert len(page.encode()) < 15e6
    assert page.count('<details class="gate"') == 200
    for left_out in ("More pictures are left out", "of 1,000,000 frames are listed", "Charts and"):
        assert left_out in page
    assert len(to_markdown(run)) < 65_536
    assert "left out for length" in to_markdown(run)


def test_the_best_frames_are_shown_even_beyond_the_tables_end(check, monkeypatch):
    for module in ("result", "html"):
        monkeypatch.setattr(f"pytest_realism.report.{module}.MAX_ROWS", 4)
    check()
    assert list(thumbnails())[-MAX_BEST:] == [f"Frame: 000{n}.png" for n in (5, 4, 3)]
    assert "The worst 4 of 8 frames are listed" in read("r.html")


def test_a_baselines_pictures_are_kept_by_a_pass_but_never_by_swapped_frames(check, monkeypatch):
    def swap():
        for old, new in (("0001", "aside"), ("0002", "0001"), ("aside", "0002")):
            Path(f"frames/{old}.png").rename(f"frames/{new}.png")

    thresholds(Path("gate.toml"), "[baseline]", "scores = []")
    check("--exclude", "black*", "--update")
    monkeypatch.setenv("REALISM_CACHE_DIR", str(Path("elsewhere").absolute()))
    swap()
    assert check("--exclude", "black*")[0] == 1
    assert "no picture from the baseline" in read("r.html")
    swap()
    assert check("--exclude", "black*")[0] == 0
    swap()
    check("--exclude", "black*")
    assert np.abs(thumbnails()["Baseline: 0001.png"] - picture(1).astype(int)).mean() < 12


def test_a_value_with_no_interval_is_drawn_without_a_bar():
    template = "{{ ui.gauge(charts.Axis(0, 1), metrics.own) }}"
    drawn = [
        render_section(template, {}, {"own": Summary(0.5, *ends, 1)})
        for ends in ((None, None), (0.2, 0.7))
    ]
    assert ['class="interval"' in html for html in drawn] == [False, True]


def test_a_contour_goes_round_the_hot_cells_only():
    edges = {"M0.5 0h0.5", "M0.5 0.5h0.5", "M0.5 0v0.5", "M1 0v0.5"}
    assert set(re.findall("M[^M]+", contour([[0.2, 0.9], [0, 0.5]]))) == edges
