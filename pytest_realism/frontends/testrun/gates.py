"""A test's gates: its markers, its `realism` fixture or its checklist file, and their reports."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_realism.core.errors import GateFailed, Inconclusive, InputError, RealismError
from pytest_realism.core.files import PathLike
from pytest_realism.core.typed import to_text
from pytest_realism.data.sources import source_at
from pytest_realism.evidence.reference import Reference, load_reference
from pytest_realism.frontends.checker import Checker
from pytest_realism.frontends.project import Project
from pytest_realism.frontends.testrun.options import previous_of, report_folder, settings_of
from pytest_realism.gate.changes import hold_to_previous
from pytest_realism.gate.result import Result
from pytest_realism.gate.thresholds import load_thresholds
from pytest_realism.report.document import to_document
from pytest_realism.report.gallery import Gallery
from pytest_realism.report.result import ResultReport, find_worst, report_on
from pytest_realism.report.tables import junit_properties
from pytest_realism.report.terminal import printable


class Realism(Checker):
    """The `realism` fixture. Relative paths start at pytest's rootdir."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._unreported: list[Result] = []
        self._reported = 0
        self._continued: set[int] = set()  # the places of the earlier report's results
        self._gallery = Gallery(settings_of(item.config)) if report_folder(item.config) else None

    def _project(self, settings: dict[str, Any]) -> Project:
        return Project(self._item.config.rootpath, settings_of(self._item.config, **settings))

    def _checked(self, project: Project, keys: dict[str, Any]) -> Result:
        with self._showing_progress():
            # The report's table, and a comparison with an earlier one, go frame by frame.
            whole = bool(self._gallery or previous_of(self._item.config))
            result = project.judge(whole=whole, **keys)
            self._compare(result)
            if self._gallery:  # Now, before the test can overwrite or remove the frames.
                find_worst(result, self._gallery)
        return self._follow(result)

    def _measured(self, project: Project, keys: dict[str, Any]) -> Result:
        result = project.measure(**keys)
        self._compare(result)
        return self._follow(result)

    def reference(self, path: PathLike) -> Reference:
        """Load a reference, to pass as `reference=`."""
        return load_reference(path, self._item.config.rootpath)

    def enforce_markers(self) -> Result:
        """Run the `realism` markers of the test, class and module. Return the closest's result."""
        return self._marker_results[0]

    def marker_result(self) -> Any:
        if not self._item.get_closest_marker("realism"):
            raise InputError("`realism_result` needs @pytest.mark.realism(...) on the test.")
        return _MarkerResult(self)

    def amend(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        error = call.excinfo.value if call.excinfo else None
        if _did_not_run(error):  # That is no expected failure.
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
        if isinstance(error, RealismError | GateFailed) and report.failed:
            report.longrepr = printable(str(error))
        if error is not None:
            self._explain(report, error)
        measured = [result for result in self._unreported if result.measurement.computed]
        self._unreported = [result for result in self._unreported if result not in measured]
        documents = [to_document(result, with_frames=False) for result in measured]
        # As text, which crosses from an xdist worker far more quickly than nested values do.
        vars(report)["realism"] = [to_text(document) for document in documents]
        vars(report)["realism_verdicts"] = [document.verdict for document in documents]
        vars(report)["realism_continued"] = sorted(self._continued)
        for document in documents:
            self._reported += 1
            # JUnit reads the last report of a test, which copies the item's properties.
            for owner in (self._item, report):
                owner.user_properties += junit_properties(document, self._reported)
        if self._gallery:
            reports = (self._report_on(result, self._gallery) for result in measured)
            vars(report)["realism_reports"] = list(map(to_text, reports))

    def _explain(self, report: pytest.TestReport, error: BaseException) -> None:
        result = error.result if isinstance(error, GateFailed | Inconclusive) else None
        result = result if isinstance(result, Result) else None  # A refused calibration is none.
        if result is not None and result not in self._unreported:  # from `pytest_realism.check`
            self._unreported.append(result)
        vars(report).update(realism_status=_status_of(error), realism_explained=result is not None)

    def _report_on(self, result: Result, gallery: Gallery) -> ResultReport:
        with self._showing_progress():
            report = report_on(result, gallery)
        if tmp_path := getattr(self._item, "funcargs", {}).get("tmp_path"):
            return _with_tmp_path_named(report, source_at(tmp_path).shown(result.base))
        return report

    def _compare(self, result: Result) -> None:
        if previous := previous_of(self._item.config):
            history = hold_to_previous(result, previous, self._item.nodeid, self._continued)
            if history.earlier:
                self._continued.add(history.earlier.place)

    def _follow(self, result: Result) -> Result:
        """Queue the result for the report, and show progress if the test computes more of it."""
        self._unreported.append(result)
        compute = result.measurement.evidence
        result.measurement.evidence = self._showing_progress()(compute)  # type: ignore[method-assign]
        return result

    @cached_property
    def _marker_results(self) -> list[Result]:
        results = []
        for marker in self._item.iter_markers("realism"):
            if len(marker.args) > 2:
                raise InputError("The marker takes a path and a condition; name the other keys.")
            results.append(self.check(*marker.args, **marker.kwargs))
        return results

    @contextmanager
    def _showing_progress(self) -> Iterator[None]:
        capture = self._item.config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            yield


def _did_not_run(error: BaseException | None) -> bool:
    if isinstance(error, GateFailed) and error.result is not None:
        rules = error.result.rules
        return any(r.status == "inconclusive" or r.did_not_run for r in rules)
    return isinstance(error, RealismError)


def _status_of(error: BaseException) -> str:
    if isinstance(error, RealismError):
        return "inconclusive" if isinstance(error, Inconclusive) else "bad input"
    return "fail" if isinstance(error, AssertionError | pytest.fail.Exception) else "error"


def _with_tmp_path_named(report: ResultReport, tmp_path: str) -> ResultReport:
    """Write "tmp_path" in place of that folder's real path, which changes with each run."""

    def named(path: str) -> str:
        inside = f"{path}/".startswith(f"{tmp_path}/")
        return "tmp_path" + path.removeprefix(tmp_path) if inside else path

    dataset, worst = report.document.dataset, report.worst
    originals = dataset.originals and named(dataset.originals)
    dataset = replace(dataset, path=named(dataset.path), originals=originals)
    worst = replace(
        worst, files=list(map(named, worst.files)), originals=list(map(named, worst.originals))
    )
    return replace(report, document=replace(report.document, dataset=dataset), worst=worst)


class _MarkerResult:
    """A lazy proxy for the marker's result, which does not exist yet while fixtures are set up."""

    def __init__(self, gates: Realism) -> None:
        self._gates = gates

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._gates.enforce_markers(), name)

    def __repr__(self) -> str:
        return "<realism_result>"


class Checklist(pytest.File):
    """A `*.realism.toml` file with a `[dataset]` is a test of its own."""

    def collect(self) -> Iterator[pytest.Item]:
        name = self.path.name.rsplit(".", 2)[0]
        if not _holds_limits_only(self.path):
            gate = ChecklistGate.from_parent(self, name=name)
            gate.add_marker(pytest.mark.realism(thresholds=self.path))
            yield gate
        elif self.session.isinitpath(self.path):  # Named on the command line, it was meant to run.
            yield ChecklistGate.from_parent(self, name=name)


class ChecklistGate(pytest.Item):
    def runtest(self) -> None:
        """Fail if the file names no frames. Otherwise its marker has already run the gate."""
        if not any(marker.name == "realism" for marker in self.own_markers):
            raise InputError(
                f"{self.path.name} has no [dataset], so it names no frames. Add one with a "
                "`path`, or give the file to a test as `thresholds`."
            )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name


def _holds_limits_only(path: Path) -> bool:
    """Whether the file is valid and has no `[dataset]`. A broken file counts as a gate."""
    try:
        return load_thresholds(path).dataset is None
    except InputError:
        return False
