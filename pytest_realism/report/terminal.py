"""A result as text for a terminal."""

from __future__ import annotations

import re

from pytest_realism.errors import counted
from pytest_realism.gate.waivers import DIGEST_DIGITS
from pytest_realism.report.document import Document

# Control characters, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FIRST = ("fail", "inconclusive", "waived", "recorded", "pass")


def printable(text: str) -> str:
    """File names and judges' words can't move the cursor, or act as commands to a CI runner."""
    shown = _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)
    return re.sub(r"(?m)^(\s*):(?=:)|#(?=#\[|#vso\[)", lambda match: match.group() + " ", shown)


def headline(document: Document) -> str:
    dataset = document["dataset"]
    frames = counted(dataset["frames"], "frame")
    if dataset["sampled"] < dataset["frames"]:
        frames = f"{dataset['sampled']:,} of {frames}"
    claim = f" as {dataset['condition']}" if dataset["condition"] else ""
    return printable(
        f"{document['verdict'].upper()}: {dataset['path']}{claim} ({frames}, "
        f"{counted(dataset['scenes'], 'scene')} {dataset['scene_rule']})"
    )


def explain(document: Document, *, passes: bool = True) -> str:
    """The verdict, then each rule with what went wrong first."""
    lines = []
    for rule in sorted(document["rules"], key=lambda rule: _FIRST.index(rule["status"])):
        if rule["status"] == "pass" and (not passes or rule["group"]):
            continue
        first, *rest = rule["message"].split("\n")
        lines += [f"  {rule['status']:<4}  {first}", *(f"        {line}" for line in rest)]
    lines += [f"  note  {note}" for note in document["notes"]]
    facts = document["provenance"]
    if gate := facts["thresholds"]:
        version = f" version {gate['version']}" if gate["version"] else ""
        lines.append(
            f"  limits {gate['name']}{version}, reference {facts['reference']['name']}, "
            f"data digest {facts['frames_digest'][:DIGEST_DIGITS]}"
        )
    return "\n".join([headline(document), *map(printable, lines)])
