"""The `realism` command. Each sub-command is a module with `add_to(commands)`."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence

import pytest_realism
from pytest_realism.cli import cache, check, compare, fit, init, models
from pytest_realism.errors import Inconclusive, RealismError
from pytest_realism.report.terminal import printable

COMMANDS = (check, fit, compare, init, cache, models)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="realism",
        description="Test whether synthetic images are realistic enough to train and test on.",
        epilog="Exit status: 0 pass, 1 fail, 2 bad input or set-up, 3 inconclusive.",
    )
    parser.add_argument("--version", action="version", version=pytest_realism.__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe lacks most scripts.
    args = build_parser().parse_args(argv)
    try:
        return int(args.run(args))
    except RealismError as error:
        print(f"realism: {printable(str(error))}", file=sys.stderr)
        return 3 if isinstance(error, Inconclusive) else 2
    except KeyboardInterrupt:
        print("realism: interrupted. Finished work is cached.", file=sys.stderr)
        return 130
