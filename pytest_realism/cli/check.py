"""`realism check`."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_realism.api import Project
from pytest_realism.cli import arguments
from pytest_realism.features.store import trim_features
from pytest_realism.report.document import to_document, write_json
from pytest_realism.report.terminal import explain
from pytest_realism.settings import Settings


def add_to(commands: arguments.Commands) -> None:
    parser = commands.add_parser("check", help="hold a folder of frames to a threshold file")
    add = parser.add_argument
    add("path", nargs="?", metavar="DIR", help="the frames, unless the file has a [dataset]")
    add("--thresholds", metavar="FILE", help="default: builtin:photoreal")
    add("--update", action="store_true", help="record this run as the baseline")
    add("--variant", metavar="NAME", help="which baseline, such as a town or a GPU")
    add("--json", type=Path, metavar="FILE", help="write the result as JSON")
    arguments.add_dataset_keys(parser)
    arguments.add_jury_settings(parser)
    arguments.add_compute_settings(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    settings = Settings(**arguments.setting_keys(args))
    result = Project(Path.cwd(), settings).judge(**arguments.dataset_keys(args))
    document = to_document(result, with_frames=bool(args.json))
    print(explain(document))
    if args.json:
        write_json(args.json, document)
    trim_features(settings)
    return arguments.EXIT_STATUS[document["verdict"]]
