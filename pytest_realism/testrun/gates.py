"""One test's gates: its markers, its `realism` fixture, and what they add to its report."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import pytest

from pytest_realism.api import PathLike, Project, enforce
from pytest_realism.errors import GateFailed, InputError, RealismError
from pytest_realism.gate.result import Result
from pytest_realism.reference.file import Reference, load_reference
from pytest_realism.report.document import to_document
from pytest_realism.report.terminal import printable
from pytest_realism.testrun.options import settings_of


class Realism:
    """The `realism` fixture. Relative paths start at pytest's rootdir."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._unreported: list[Result] = []

    def check(
        self, path: PathLike | None = None, condition: str | None = None, **keys: Any
    ) -> Result:
        """Enforce a threshold file on a folder, and return the result."""
        __tracebackhide__ = True
        with self._showing_progress():
            result = self._project.judge(path, condition, **keys)
        self._unreported.append(result)
        return enforce(result)

    def measure(
        self, path: PathLike | None = None, condition: str | None = None, **keys: Any
    ) -> Result:
        """Measure a folder and enforce nothing. A family is computed on first access."""
        result = self._project.measure(path, condition, **keys)
        self._unreported.append(result)
        return result

    def reference(self, path: PathLike) -> Reference:
        """Load a reference, to pass as `reference=`."""
        return load_reference(path, self._item.config.rootpath)

    def enforce_markers(self) -> Result:
        """Every marker holds: the test's, its class's and its module's. The closest is returned."""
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
        measured = [result for result in self._unreported if result.measurement.computed]
        documents = [to_document(result, with_frames=False) for result in measured]
        self._unreported = [result for result in self._unreported if result not in measured]
        report.realism = documents  # type: ignore[attr-defined]

    @cached_property
    def _project(self) -> Project:
        return Project(self._item.config.rootpath, settings_of(self._item.config))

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
    if isinstance(error, GateFailed):
        rules = error.result.rules
        return any(r.status == "inconclusive" or r.details.get("did_not_run") for r in rules)
    return isinstance(error, RealismError)


class _MarkerResult:
    """Stands for the marker's result, which does not exist yet when fixtures are set up."""

    def __init__(self, gates: Realism) -> None:
        self._gates = gates

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._gates.enforce_markers(), name)

    def __repr__(self) -> str:
        return "<realism_result>"
