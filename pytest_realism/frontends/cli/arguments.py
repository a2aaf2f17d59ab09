"""Arguments that several sub-commands share."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Any, TextIO

from pytest_realism.core.files import path_from
from pytest_realism.core.settings import PRECISIONS, SETTING_NAMES
from pytest_realism.data.spec import ALL, AUTO, DATASET_KEYS

Commands = Any  # argparse keeps the type of its sub-parsers private.
_ALLOW_ROOT = "a folder or bucket outside the project that a threshold file may read"
EXIT_STATUS = {"pass": 0, "recorded": 0, "waived": 0, "fail": 1, "inconclusive": 3}


# `--help` leaves these out, and `--help-all` lists them.
_RARE = {
    *("classes", "real_boxes", "real_masks", "include", "exclude", "scenes", "groups"),
    *("bit_depth", "pixels", "clip_frames", "sequence", "variant"),
    *("markdown", "csv", "real_images", "no_images", "waive", "live", "max_calls", "allowed_hosts"),
    *("allowed_roots", "device", "precision", "batch_size", "scheduler", "cache_limit_gb", "help"),
}


class CommandParser(argparse.ArgumentParser):
    """The parser of a sub-command, whose `--help` fits on a screen."""

    def __init__(self, **keys: Any) -> None:
        epilog = "--help-all lists the rare options too."
        super().__init__(formatter_class=_CommonOptions, epilog=epilog, **keys)
        self.add_argument("--help-all", action=_AllOptions, nargs=0, help=argparse.SUPPRESS)


class _CommonOptions(argparse.HelpFormatter):
    def add_usage(self, usage: Any, actions: Any, groups: Any, prefix: str | None = None) -> None:
        needed = [action for action in actions if action.required or not action.option_strings]
        super().add_usage(usage, needed, [], prefix)

    def add_argument(self, action: argparse.Action) -> None:
        if action.dest not in _RARE:
            super().add_argument(action)


class _AllOptions(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        parser.formatter_class, parser.epilog = argparse.HelpFormatter, None
        parser.print_help()
        parser.exit()


def show(text: str, stream: TextIO | None = None) -> None:
    """Print the text, and ignore a closed pipe, as when the output goes to `head`."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def local_path(typed: str) -> Path:
    path_from(Path(), typed)  # It refuses an address, which would be taken for a folder "s3:".
    return Path(typed)


def sample_size(typed: str) -> int | str:
    return typed if typed in (AUTO, ALL) else int(typed)


def add_file_keys(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say which files are frames, and how to read them."""
    add = parser.add_argument_group("files").add_argument
    add("--include", action="append", metavar="GLOB", help="use only these files")
    add("--exclude", action="append", metavar="GLOB", help="leave these files out")
    add("--scenes", metavar="RULE", help="a pattern, a CSV file or 'folders' (default: content)")
    add("--bit-depth", "--bit_depth", type=int, metavar="N", help="bits used in 16-bit files")
    add("--pixels", metavar="WORDS", help="how arrays are meant, such as bgr or imagenet")
    add("--clip-frames", type=int, metavar="N", help="for costly checks (default: 16 a clip)")
    told = "whether a folder's numbered frames are a clip (default: if they plainly are)"
    add("--sequence", action=argparse.BooleanOptionalAction, help=told)


def add_training_keys(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--masks", metavar="DIR", help="label maps, as PNG files")
    add("--classes", choices=["folders"], help="each sub-folder is a class")
    add("--real", metavar="DIR", help="your real frames, for coverage and training")
    add("--real-boxes", metavar="LABELS", help="their boxes (default: found beside them)")
    add("--real-masks", metavar="DIR", help="their label maps (default: found beside them)")


def add_dataset_keys(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--condition", metavar="NAME", help="what the frames claim to show, such as fog")
    add("--originals", metavar="DIR", help="the unedited frames")
    add("--boxes", metavar="LABELS", help="COCO, YOLO, VOC or KITTI labels")
    add_training_keys(parser)
    add("--groups", metavar="PATTERN", help="limits must hold in each group, such as a camera")
    add("--sample", type=sample_size, metavar="N", help="frames for the models, auto or all")
    add("--reference", metavar="FILE", help="from `realism fit` (default: a built-in one)")
    add_file_keys(parser)


def add_compute_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("computing").add_argument
    add("--device", help="auto, cpu, mps, cuda or cuda:N")
    add("--precision", choices=PRECISIONS, help="auto uses 16 bits where that is quicker")
    add("--batch-size", type=int, metavar="N", help="default: sized to the device")
    add("--scheduler", metavar="ADDRESS", help="run per-frame work on this Dask cluster")
    add("--allow-root", action="append", dest="allowed_roots", metavar="DIR", help=_ALLOW_ROOT)
    add("--cache-limit-gb", type=float, metavar="GB", help="for cached features (default: 10)")


def add_jury_settings(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("judges over HTTP").add_argument
    add("--live", action="store_true", help="allow calls for verdicts that are not stored")
    add("--max-calls", type=int, metavar="N", help="the run's budget of calls (default: 500)")
    add("--allow-host", action="append", dest="allowed_hosts", metavar="HOST", help="and no other")


def dataset_keys(args: argparse.Namespace) -> dict[str, Any]:
    stills = {"sequence": False} if vars(args).get("sequence") is False else {}
    return _given(args, (*DATASET_KEYS, "reference", "thresholds", "variant")) | stills


def setting_keys(args: argparse.Namespace) -> dict[str, Any]:
    return _given(args, SETTING_NAMES)


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    """Return those of the named options that the user typed, so the others keep their defaults."""
    given = {n: v for n, v in vars(args).items() if n in names and v is not None and v is not False}
    return {name: tuple(v) if isinstance(v, list) else v for name, v in given.items()}
