"""The `realism` command. Each sub-command is a module with `add_to(commands)`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytest_realism.core.errors import Inconclusive, RealismError, crashes_as_errors
from pytest_realism.core.files import Outputs
from pytest_realism.core.outputs import (
    labels_beside,
    previous_file,
    refuse_to_replace,
    remove_reports,
    remove_summaries,
)
from pytest_realism.core.version import __version__
from pytest_realism.frontends.cli import arguments
from pytest_realism.report.terminal import printable

COMMANDS = ("check", "select", "fit", "calibrate", "compare", "init", "cache")


def build_parser(wanted: str = "") -> argparse.ArgumentParser:
    """Build the parser. If `wanted` is a command, the others' modules are not imported."""
    parser = argparse.ArgumentParser(
        prog="realism",
        description="Test whether synthetic images are realistic enough to train and test on.",
        epilog="Exit status: 0 pass, 1 fail, 2 bad input or set-up, 3 inconclusive.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(
        metavar="COMMAND", required=True, parser_class=arguments.CommandParser
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        importlib.import_module(f"{__name__}.{name}").add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe lacks most scripts.
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with crashes_as_errors(), _reports_of(words) as outputs:
            args = build_parser(*words[:1]).parse_args(words)
            args.outputs = outputs
            return int(args.run(args))
    except RealismError as error:
        arguments.show(f"realism: {printable(str(error))}", sys.stderr)
        return 3 if isinstance(error, Inconclusive) else 2
    except KeyboardInterrupt:
        arguments.show("realism: interrupted. Finished work is cached.", sys.stderr)
        return 130


@contextmanager
def _reports_of(words: list[str]) -> Iterator[Outputs]:
    """Remove old reports before the arguments are checked, so a typo leaves no stale pass."""
    parser = argparse.ArgumentParser(prog="realism", add_help=False)
    for kind in ("html", "json", "markdown", "csv", "previous"):
        parser.add_argument(f"--{kind}", type=Path, nargs="?")
    if words[:1] == ["select"]:
        parser.add_argument("--out", type=Path, nargs="?")
    known, others = parser.parse_known_args(
        [] if {"-h", "--help", "--help-all"} & set(words) else words
    )
    previous = vars(known).pop("previous")
    listing = vars(known).get("out")
    outputs = Outputs(filter(None, [*vars(known).values(), listing and labels_beside(listing)]))
    refuse_to_replace(previous and previous_file(previous), outputs.paths)
    remove_summaries(outputs.paths)
    # `select` keeps its list, labels and table until it has a whole new set of them.
    selection = [listing, labels_beside(listing), known.csv] if listing else []
    outputs = Outputs(outputs.paths)  # A new file may get the inode of one that was just removed.
    try:
        yield outputs
    except BaseException:
        kept = [*outputs.read, *selection, *(word.rpartition("=")[2] for word in others)]
        real = {os.path.realpath(path) for path in kept if path}
        remove_reports(path for path in outputs.paths if os.path.realpath(path) not in real)
        raise
