import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.pictures import folder_of, picture, save, thresholds

pytestmark = pytest.mark.slow  # They drive a real browser.
PAGE = Path("r.html")


def column(page, number):
    return page.locator(f".frames tbody tr > :nth-child({number})").all_inner_texts()


def open_table(page):
    page.get_by_text("All frames").click()
    page.locator(".frames tbody tr").first.wait_for()


def test_frames_are_sorted_filtered_and_paged(check, visit):
    folder_of(Path("frames"), range(60))
    check()
    page = visit(PAGE)
    open_table(page)
    assert column(page, 1)[:2] == ["black0.png", "black1.png"]
    assert page.locator(".frames output").inner_text() == "1 to 50 of 62"
    page.get_by_role("button", name="Next").click()
    assert len(column(page, 1)) == 12

    by_name = page.locator("thead").get_by_role("button", name="Frame")
    by_name.click()
    assert column(page, 1)[:2] == ["0000.png", "0001.png"]
    by_name.click()
    assert column(page, 1)[:3] == ["black1.png", "black0.png", "0059.png"]
    assert page.locator("[aria-sort=descending]").inner_text() == "Frame"

    page.get_by_label("Show").select_option("Flagged: near-black")
    assert column(page, 1) == ["black1.png", "black0.png"]
    page.get_by_label("Show").select_option("Frames with no flag")
    page.get_by_label("Name").fill("005")
    assert column(page, 1) == [f"{n:04}.png" for n in (*range(59, 49, -1), 5)]
    page.get_by_label("Name").fill("no such frame")
    assert page.locator(".frames output").inner_text() == "No frame matches"


def test_scores_sort_as_numbers_with_the_unscored_last(check, visit):
    thresholds(Path("gate.toml"), "[limits]", "pairs.preserved = { min = 0.9 }")
    folder_of(Path("originals"), range(6))
    for level in (0, 1):
        save(Path(f"originals/black{level}.png"), picture(20 + level))
    check("--originals", "originals", "--sample", 6)
    frames = json.loads(Path("r.json").read_text())["frames"]
    scores = sorted(f["scores"]["pairs.preserved"] for f in frames if f["scores"])
    assert scores[0] < scores[-1]
    page = visit(PAGE)
    open_table(page)
    for expected in (scores, scores[::-1]):
        page.get_by_role("button", name="Are the labels right?").click()
        shown = column(page, 6)
        assert list(map(float, shown[:6])) == pytest.approx(expected, abs=0.001)
        assert shown[6:] == ["", ""]


def test_it_fits_a_phone_with_every_part_open(check, visit):
    save(Path("frames", "long" * 40 + ".png"), np.full((64, 96, 3), 2, np.uint8))
    check()
    page = visit(PAGE, width=390)
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    page.locator(".frames tbody tr").first.wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (
        page.evaluate("[...document.querySelectorAll('.shot img')].map(i => i.naturalWidth)")
        == [96] * 7
    )


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_says_which_frames_it_had_no_room_for(check, visit, monkeypatch, width):
    monkeypatch.setattr("pytest_realism.report.gallery.OTHER_BYTES", 0)
    check()
    Path("elsewhere").mkdir()
    for path, told in (
        (PAGE, "Loaded from frames/"),
        (Path(shutil.copy(PAGE, "elsewhere")), "The dataset is not at hand"),
    ):
        page = visit(path, width)
        open_table(page)
        assert page.get_by_text("room for pictures of 7 of 8 frames").is_visible()
        page.locator(".frames tbody tr", has_text="no picture").get_by_role("button").click()
        page.locator(".viewer").get_by_text(told).wait_for()


def test_the_policy_stops_a_script_that_is_not_ours(check, visit):
    check()
    foreign = "<script>document.title = 'ran'</script></main>"
    PAGE.write_text(PAGE.read_text("utf-8").replace("</main>", foreign), "utf-8")
    assert visit(PAGE).title() == "Realism: FAIL"
    assert "Content Security Policy" in visit.complaints.pop()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_comparison_calls_only_a_clear_lead_clear(cli, tmp_path, monkeypatch, visit, width):
    monkeypatch.chdir(tmp_path)
    folder_of(Path("originals"), range(8))
    folder_of(Path("dim"), range(8), lambda pixels: pixels // 2 + 30)
    folder_of(Path("pale"), range(8), lambda pixels: pixels // 2 + 90)
    folder_of(Path("turned"), range(8), lambda pixels: pixels[::-1, ::-1])
    options = ["--condition", "fog", "--originals", "originals", "--evidence", "pairs"]
    assert cli("compare", "dim", "pale", "turned", *options, "--html", PAGE)[0] == 0
    page = visit(PAGE, width)
    assert "dim can't be told from pale" in page.locator(".measures").inner_text()
    leads = page.locator("#ranking-1 [data-label=Lead]").all_inner_texts()
    assert [lead.partition(") ")[2] for lead in leads] == ["not clear", "clear", ""]
    captions = page.locator(".lineup").first.locator("figcaption")
    assert captions.locator("b").all_inner_texts() == ["Original", "dim", "pale", "turned"]
    assert len(set(captions.locator("code").all_inner_texts())) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.locator(".shot button").first.click()
    page.keyboard.press("f")
    page.locator(".viewer").get_by_alt_text("dim: ").wait_for()

    assert "only one scene" not in page.locator(".measures").inner_text()
    printed = cli("compare", "dim", "turned", *options, "--scenes", "(png)", "--html", PAGE)[1]
    for text in (printed, visit(PAGE, width).locator(".measures").inner_text()):
        assert "uncertain because there is only one scene" in text


@pytest.mark.parametrize("width", [1280, 390])
def test_a_failure_and_its_next_step_are_on_the_first_screen(check, visit, width):
    printed = check()[1].splitlines()
    assert printed[1].split()[:4] == ["Is", "anything", "broken?", "YES"]
    assert printed[2].strip().startswith("Some frames are blank, black or blown out")
    assert printed[5].strip().startswith("Next: Check exposure")
    page = visit(PAGE, width)
    box = page.get_by_text("Next: Check exposure").bounding_box()
    assert box["y"] + box["height"] < 600
    page.get_by_role("button", name="Open the worst frame").click()
    page.locator(".viewer").get_by_alt_text("black0.png").wait_for()


def test_ten_thousand_frames_stay_small_and_usable(check, visit):
    folder_of(Path("frames"), range(9998), size=(48, 32))
    check()
    assert PAGE.stat().st_size < 15e6
    assert Path("r.csv").read_text().count("\n") == 10_001
    for width in (1280, 390):
        page = visit(PAGE, width)
        open_table(page)
        assert page.locator(".frames output").inner_text() == "1 to 50 of 10,000"
        page.locator("thead").get_by_role("button", name="Frame").click()
        page.get_by_label("Name").fill("5000")
        assert column(page, 1) == ["5000.png no picture"]
        page.get_by_role("button", name="5000.png").press("Enter")
        page.get_by_text("Loaded from frames/5000.png").wait_for()
