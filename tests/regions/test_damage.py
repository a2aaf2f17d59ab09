import io

import numpy as np
import pytest
from PIL import Image, ImageFilter
from skimage import data

from examples.simulator.renderer import render
from pytest_realism.compute import models
from pytest_realism.compute.encoders import DINOV2, Encoder
from pytest_realism.core.settings import Settings
from pytest_realism.evidence.regions import cues
from pytest_realism.evidence.regions.damage import Damage, DamageExtractor, decoded_from_srgb
from pytest_realism.frontends.project import Project
from pytest_realism.report.rules import message
from tests.pictures import save, thresholds


def photograph():
    """No fit has seen it."""
    return data.stereo_motorcycle()[0]


def painted(where, colour):
    pixels = photograph().copy()
    pixels[where] = colour
    return pixels


def as_jpeg(pixels, quality):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def blurred():
    return np.asarray(Image.fromarray(photograph()).filter(ImageFilter.GaussianBlur(5)))


def with_noise():
    noise = np.random.default_rng(0).normal(0, 45, photograph().shape)
    return (photograph() + noise).clip(0, 255).astype(np.uint8)


def with_fisheye_corners():
    down, across = np.ogrid[-1:1:500j, -1:1:741j]
    return painted(np.hypot(down, across) > 1.1, 0)


def torn():
    return np.vstack([photograph()[:250], np.roll(photograph()[250:], 60, 1)])


def ghosted():
    trails = [
        share * np.roll(photograph(), 15 * age, 1) for age, share in enumerate([0.55, 0.3, 0.15])
    ]
    return sum(trails).astype(np.uint8)


DAMAGE = {
    "tear": (torn, "middle"),
    "ghosting": (ghosted, "whole frame"),
    "linear light": (lambda: (255 * (photograph() / 255) ** 2.2).astype(np.uint8), "whole frame"),
    "black, white or flat hole": (lambda: painted(np.s_[40:170, 50:220], 0), "top left"),
    "missing texture": (lambda: painted(np.s_[400:416, 600:616], (255, 0, 255)), "bottom right"),
    "blurred or upscaled": (blurred, "whole frame"),
    "heavily compressed": (lambda: as_jpeg(photograph(), 3), "whole frame"),
    "noisy": (with_noise, "whole frame"),
    "upside down or sideways": (lambda: photograph()[::-1], "whole frame"),
    "red and blue swapped": (lambda: data.coffee()[..., ::-1], "whole frame"),
    "too small": (lambda: photograph()[::12, ::12], "whole frame"),
}
QUIRKS = {
    "plain": photograph,
    "letterbox": lambda: painted(np.r_[:50, 450:500], 0),
    "fisheye": with_fisheye_corners,
    "greyscale": lambda: photograph()[..., 1],
    "JPEG 60": lambda: as_jpeg(data.astronaut(), 60),
    "thumbnail": lambda: np.asarray(Image.fromarray(data.chelsea()).reduce(5)),
    "gravel": data.gravel,
    "microscope": data.immunohistochemistry,
    "stars": data.hubble_deep_field,
    "document": data.page,
}


def judge(folder, *lines, update=False):
    file = thresholds(folder / "t.toml", *lines)
    return Project(folder, Settings(update=update)).judge(folder, "clear", thresholds=file)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, shared_cache):
    folder = tmp_path_factory.mktemp("damage")
    for name, make in ({name: make for name, (make, _) in DAMAGE.items()} | QUIRKS).items():
        save(folder / f"{name}.bmp", make())
    return judge(folder, "[limits]", "regions.damaged = { max = 0.1 }")


def test_each_kind_is_named_and_located_and_quirks_pass(mixed):
    details = mixed.measurement.evidence("regions").details["damage"]
    found = {kind["kind"]: kind["frames"] for kind in details}
    assert found == {
        name: [{"name": f"{name}.bmp", "place": place}] for name, (_, place) in DAMAGE.items()
    }
    assert mixed.verdict == "fail"


def test_each_kind_is_a_finding_with_its_frames_and_its_advice(mixed):
    findings = {finding.cause: finding for finding in mixed.rules[0].findings}
    assert len(findings) == len(DAMAGE)
    assert findings["missing_texture"].frames == ["missing texture.bmp"]
    assert findings["tear"].advice.problem == "Damage: tear in 1 frame (middle)."
    assert "sRGB" in findings["linear"].advice.next_step


def test_a_render_is_sound_until_it_has_fireflies(tmp_path):
    (path,) = render(tmp_path, frames=1)
    pixels = np.array(Image.open(path))
    sparks = np.random.default_rng(0).random(pixels.shape[:2]) < 0.001
    save(tmp_path / "fireflies.bmp", np.where(sparks[..., None], np.uint8(255), pixels))
    (finding,) = judge(tmp_path, "[limits]", "regions.damaged = { max = 0 }").rules[0].findings
    assert (finding.cause, finding.frames) == ("speckled", ["fireflies.bmp"])


def test_only_the_levels_that_decoding_skips_prove_linear_light():
    def proves(curve):
        return decoded_from_srgb(np.bincount((255 * curve).astype(int), minlength=256) * 100)

    ramp = np.arange(256) / 255
    assert proves(ramp**2.2)
    assert proves(((ramp + 0.055) / 1.055) ** 2.4 + 0.5 / 255)
    for top in 0.5, 1:
        stretched = [(ramp * gain).clip(0, top) for gain in np.linspace(1, 4, 60)]
        assert not any(map(proves, [*stretched, ramp**0.45 * top, ramp**1.5 * top]))


def test_the_map_covers_the_hole_and_little_else(mixed):
    names = [frame.name for frame in mixed.measurement.dataset.frames]
    annotate = mixed.measurement.evidence("regions").annotate
    heat = np.array(annotate(names.index("black, white or flat hole.bmp")).maps[0].cells) > 0.5
    assert heat[2:5, 2:4].all()  # The cells at its edge are only partly black.
    assert heat.sum() == heat[:7, :6].sum()


def test_a_baseline_fails_on_one_newly_damaged_frame_within_the_limit(tmp_path):
    save(tmp_path / "a.bmp", photograph())
    save(tmp_path / "b.bmp", blurred())
    lines = "[baseline]", 'scores = ["regions.damaged"]'
    assert judge(tmp_path, *lines, update=True).verdict == "recorded"
    assert judge(tmp_path, *lines).verdict == "pass"
    save(tmp_path / "a.bmp", painted(np.s_[40:170, 50:220], 0))
    told = message(judge(tmp_path, *lines).rules[0])
    assert "new damage in 1 frame: a.bmp" in told
    assert "hole in 1 frame (top left)" in told


def test_every_precision_gives_nearly_the_same_scores():
    pixels, rows = painted(np.s_[40:170, 50:220], 0), []
    for precision in "float32", "bfloat16", "int16":
        head = DamageExtractor(Encoder(models.resolve(DINOV2), "cpu", precision))
        rows.append(head.read(*(e.finish([e.prepare(pixels)])[0] for e in head.upstreams)))
    damage = Damage.from_rows([np.stack(rows)])
    assert np.ptp(damage.scores) < 0.02
    assert np.ptp(damage.heat, axis=0).max() < 0.1 * 255


@pytest.mark.parametrize("shape", [(1, 1), (2, 5000), (17, 3), (2160, 3840)])
def test_cues_of_any_size_are_finite_and_see_a_flat_colour(shape):
    found = cues.CueExtractor().prepare(np.full((*shape, 3), (200, 90, 10), np.uint8))
    assert np.isfinite(found.frame).all()
    assert np.isfinite(found.cells).all()
    assert found.levels.nonzero()[0].tolist() == [90]
