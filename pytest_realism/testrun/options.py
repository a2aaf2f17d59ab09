"""Settings from pytest's command line and ini file, the same in every xdist worker."""

from __future__ import annotations

import os
import tempfile
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_realism.report.gallery import ImageOptions
    from pytest_realism.settings import Settings

_RUN: pytest.StashKey[dict[str, Any]] = pytest.StashKey()
_TYPES = {
    "max_calls": int,
    "scheduler": str,
    "device": str,
    "precision": str,
    "batch_size": int,
    "cache_limit_gb": float,
}


def share_run(config: pytest.Config, workerinput: dict[str, Any]) -> None:
    """Tell a worker which run it is part of. This runs whether or not the plugin is used."""
    workerinput["realism_run"] = _run(config)


def settings_of(config: pytest.Config) -> Settings:
    from pytest_realism.errors import InputError
    from pytest_realism.settings import Settings

    chosen: dict[str, Any] = {}
    for name, kind in _TYPES.items():
        if typed := config.getoption(f"realism_{name}") or config.getini(f"realism_{name}"):
            try:
                chosen[name] = kind(typed)
            except ValueError:
                raise InputError(f"realism_{name} must be a number, not '{typed}'.") from None
    if (folder := config.getini("realism_cache_dir")) and not os.environ.get("REALISM_CACHE_DIR"):
        chosen["cache_dir"] = config.rootpath / Path(folder).expanduser()
    run = _run(config)
    return Settings(
        update=config.getoption("realism_update"),
        live=config.getoption("realism_live"),
        allowed_hosts=tuple(host.strip(",") for host in config.getini("realism_allowed_hosts")),
        started=run["started"],
        shared_dir=Path(tempfile.gettempdir()) / f"pytest-realism-{run['id']}",
        **chosen,
    )


def report_folder(config: pytest.Config) -> Path | None:
    return _folder(config, "realism_report")


def image_options(config: pytest.Config) -> ImageOptions:
    from pytest_realism.report.gallery import ImageOptions

    hidden = config.getoption("realism_no_images") or config.getini("realism_no_images")
    return ImageOptions(not hidden, _folder(config, "realism_real_images"))


def rejoined_arguments(config: pytest.Config) -> list[str] | None:
    """The command line with `--realism-report=DIR` in one word, if two words misled pytest.

    pytest chooses its rootdir before it knows our options, so it takes their values for paths of
    tests. A folder outside the project would lose it the ini file, and move every relative path.
    """
    start, words = config.invocation_params.dir, list[str]()
    for word in map(str, config.invocation_params.args):
        ours = words[-1:] in (["--realism-report"], ["--realism-real-images"])
        folder = Path(os.path.normpath(start / word))
        if ours and not folder.is_relative_to(start) and folder.exists():
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words if len(words) < len(config.invocation_params.args) else None


def _folder(config: pytest.Config, name: str) -> Path | None:
    """A flag's path starts where pytest was run, and the ini file's at the rootdir."""
    flag = config.getoption(name)
    start, typed = (
        (config.invocation_params.dir, flag) if flag else (config.rootpath, config.getini(name))
    )
    return start / Path(typed).expanduser() if typed else None


def _run(config: pytest.Config) -> dict[str, Any]:
    given = getattr(config, "workerinput", {}).get("realism_run")
    return config.stash.setdefault(_RUN, given or {"id": uuid.uuid4().hex, "started": time.time()})
