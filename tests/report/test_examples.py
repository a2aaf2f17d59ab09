import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import pytest_realism
from examples.simulator.renderer import render

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
def test_the_release_checklist_gives_one_report_on_four_gates(pytester):
    checklist = EXAMPLES / "release_checklist"
    assert not list(checklist.glob("*.py"))
    for gate in checklist.glob("*.realism.toml"):
        shutil.copy(gate, pytester.path)
        condition = gate.name.partition(".")[0]
        render(pytester.path / "data" / condition, frames=10, condition=condition)
    # The waiver would rightly lapse with time, or with another Pillow's pixels.
    digest = pytest_realism.measure("data/night", "night").measurement.subject.digest
    night = pytester.path / "night.realism.toml"
    renewed = re.sub(r'digest = "\w+"', f'digest = "{digest}"', night.read_text())
    night.write_text(re.sub(r"expires = \S+", "expires = 2999-01-01", renewed))

    assert pytester.runpytest_subprocess("--realism-report", "report").ret == 1
    document = json.loads((pytester.path / "report" / "report.json").read_bytes())
    statuses = {gate["name"].partition("::")[2]: gate["status"] for gate in document["gates"]}
    assert statuses == {"rain": "fail", "night": "waived", "clear": "pass", "fog": "pass"}
    assert document["complete"]
    [page] = pytester.path.rglob("*.html")
    assert "due in the next release" in page.read_text("utf-8")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_github_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", EXAMPLES / "ci" / "github.yml"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def test_github_keeps_models_and_verdicts_after_a_red_run():
    workflow = yaml.safe_load((EXAMPLES / "ci" / "github.yml").read_bytes())
    saves = [s for s in workflow["jobs"]["realism"]["steps"] if "cache/save" in s.get("uses", "")]
    kept = {step["with"]["path"] for step in saves if step["if"].startswith("always()")}
    assert kept == {folder.partition("}}/")[2] for folder in workflow["env"].values()}


def test_gitlab_keeps_models_and_verdicts_after_a_red_run():
    job = yaml.safe_load((EXAMPLES / "ci" / "gitlab.yml").read_bytes())["realism"]
    kept = {path for cache in job["cache"] if cache["when"] == "always" for path in cache["paths"]}
    assert kept == {folder.partition("/")[2] for folder in job["variables"].values()}
    assert job["artifacts"]["when"] == "always"
