"""Guarding a renderer. From the repository's root:

pytest examples/simulator                      # green
RENDER_GAMMA=2.4 pytest examples/simulator     # red, with the cause
pytest examples/simulator --realism-update     # after a change that is meant, three times
"""

import os
import random

import pytest

from examples.simulator.renderer import render


@pytest.mark.parametrize("condition", ["clear", "fog", "night"])
def test_the_picture_is_unchanged(realism, tmp_path, condition):
    # No two runs are alike, as with a real renderer. RENDER_RUN repeats one.
    run = int(os.environ.get("RENDER_RUN", random.randrange(10**6)))
    gamma = float(os.environ.get("RENDER_GAMMA", "2.2"))
    render(tmp_path, frames=12, condition=condition, run=run, gamma=gamma)
    realism.check(tmp_path, condition, thresholds="thresholds/simulator.toml", variant=condition)
