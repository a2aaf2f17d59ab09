"""The `realism check` command, which holds a folder of frames to a threshold file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from pytest_realism.compute.features import trim_features
from pytest_realism.core.files import write_atomically
from pytest_realism.core.outputs import previous_file
from pytest_realism.core.settings import Settings, find_settings
from pytest_realism.frontends.cli import arguments
from pytest_realism.frontends.cli.arguments import local_path
from pytest_realism.frontends.project import Project
from pytest_realism.gate.changes import hold_to_previous
from pytest_realism.gate.previous import load_previous
from pytest_realism.report.document import to_document, write_json
from pytest_realism.report.gallery import Gallery
from pytest_realism.report.result import report_on
from pytest_realism.report.run import Gate, Run
from pytest_realism.report.terminal import explain, printable


def add_to(commands: arguments.Commands) -> None:
    parser = commands.add_parser("check", help="hold a folder of frames to a threshold file")
    add_arguments(parser)
    parser.set_defaults(run=run)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="DIR", help="the frames, unless the file has a [dataset]")
    add("--thresholds", metavar="FILE", help="your own limits (default: builtin:photoreal)")
    add("-v", "--verbose", action="store_true", help="show every limit and metric")
    add("--update", action="store_true", help="record this run as the baseline")
    add("--variant", metavar="NAME", help="which baseline, such as a town or a GPU")
    add("--previous", type=local_path, metavar="FILE", help="an earlier report to compare with")
    add("--waive", action="append", metavar="NAME", help="a limit or group of it that may be gone")
    arguments.add_dataset_keys(parser)
    add("--html", type=local_path, metavar="FILE", help="write a report with the worst frames")
    add("--json", type=local_path, metavar="FILE", help="write the result as JSON")
    add("--markdown", type=local_path, metavar="FILE", help="write a summary for a pull request")
    add("--csv", type=local_path, metavar="FILE", help="write each frame's scores and flags")
    add("--real-images", type=local_path, metavar="DIR", help="show the nearest real frames")
    add("--no-images", action="store_true", help="leave images out of the report")
    arguments.add_jury_settings(parser)
    arguments.add_compute_settings(parser)


def run(args: argparse.Namespace, more_json: dict[str, Any] | None = None) -> int:
    settings = find_settings(**arguments.setting_keys(args))
    gallery = Gallery(settings if args.html else Settings(no_images=True))
    previous = load_previous(previous_file(args.previous)) if args.previous else None
    with args.outputs:
        whole = bool(args.csv or previous)  # Both go frame by frame.
        result = Project(Path.cwd(), settings).judge(whole=whole, **arguments.dataset_keys(args))
        if previous:
            hold_to_previous(result, previous)
        for_people = args.html or args.markdown or args.csv
        report = report_on(result, gallery, html=bool(args.html)) if for_people else None
        document = report.document if report else to_document(result, with_frames=bool(args.json))
    arguments.show(explain(document, verbose=args.verbose, flags=True))
    if args.json:
        write_json(args.json, document.to_json() | (more_json or {}))
    if report:
        gate = Gate(document.dataset.path, document.verdict, results=[report])
        _write_reports(args, Run([gate], previous=previous.name if previous else None))
    trim_features(settings)
    return arguments.EXIT_STATUS[document.verdict]


def _write_reports(args: argparse.Namespace, run: Run) -> None:
    from pytest_realism.report.html import write_report
    from pytest_realism.report.markdown import to_markdown
    from pytest_realism.report.tables import to_csv

    if args.markdown:
        write_atomically(args.markdown, to_markdown(run))
    if args.csv:
        write_atomically(args.csv, to_csv(run, args.csv.parent))
    if args.html:
        write_report(args.html, run)
        arguments.show(printable(f"Report: {args.html}"))
