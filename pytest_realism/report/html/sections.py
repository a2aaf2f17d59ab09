"""What the page shows of each result. All results share one budget, so a page stays small."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_realism.files import MB
from pytest_realism.metrics import METRICS
from pytest_realism.report.document import Document
from pytest_realism.report.exhibit import Exhibit, Pictures
from pytest_realism.report.run import Gate, Run
from pytest_realism.report.terminal import one_line, worst_first
from pytest_realism.report.worst import harmless_flags

PICTURE_BYTES = 6 * MB
ROW_BYTES = 4 * MB
MOST_DETAILED = 40  # results with charts and frames; the others keep their rules and provenance
MOST_RULES = 60
LONGEST_EXPLANATION = 600

T = TypeVar("T")


@dataclass(frozen=True)
class Section:
    document: Document
    pictures: Pictures
    rules: list[Document]
    detailed: bool
    cards: list[dict[str, Any]]
    table: dict[str, Any]  # "columns", and "rows" of [path, scene, flags, *scores]


def of_run(run: Run) -> list[tuple[Gate, list[Section]]]:
    gates = run.worst_first
    exhibits = [exhibit for gate in gates for exhibit in gate.exhibits]
    detailed = exhibits[:MOST_DETAILED]
    cards = _shared([_cards(exhibit) for exhibit in detailed], PICTURE_BYTES)
    tables = [_table(exhibit) for exhibit in detailed]
    rows = _shared([table["rows"] for table in tables], ROW_BYTES)
    made = []
    for number, exhibit in enumerate(exhibits):
        rules = worst_first(exhibit.document["rules"])[:MOST_RULES]
        full = number < MOST_DETAILED
        parts = (cards[number], {**tables[number], "rows": rows[number]}) if full else ([], {})
        made.append(Section(exhibit.document, exhibit.pictures, rules, full, *parts))
    remaining = iter(made)
    return [(gate, [next(remaining) for _ in gate.exhibits]) for gate in gates]


def within(items: Iterable[T], room: float) -> list[T]:
    """The first items that fit in so many bytes."""
    kept = []
    for item in items:
        if (room := room - _size(item)) < 0:
            break
        kept.append(item)
    return kept


def _size(item: object) -> int:
    text = json.dumps(item, separators=(",", ":"))
    return len(text) + 1 + 5 * sum(map(text.count, "<>&'"))  # Escaping lengthens these.


def _shared(lists: list[list[T]], room: float) -> list[list[T]]:
    """An equal share for each list. What a short one leaves goes to the longer ones."""
    sizes = [sum(map(_size, items)) for items in lists]
    kept = list(lists)
    for served, index in enumerate(sorted(range(len(lists)), key=sizes.__getitem__)):
        share = room / (len(lists) - served)
        if sizes[index] > share:
            kept[index] = within(lists[index], share)
        room -= min(sizes[index], share)
    return kept


def _cards(exhibit: Exhibit) -> list[dict[str, Any]]:
    document, details = exhibit.document, exhibit.document["details"]
    pairs, votes = details.get("pairs", {}), details.get("jury", {}).get("votes", {})
    regions = {entry["frame"]: [entry["region"]] for entry in pairs.get("changed", [])}
    lost = {entry["frame"]: entry["boxes"] for entry in pairs.get("lost_objects", [])}
    disputes = {entry["frame"]: [entry["kind"]] for entry in details.get("disagreements", [])}
    findings = details.get("baseline", {}).get("findings", [])
    harmless = harmless_flags(rule["metric"] for rule in document["rules"])
    cards = []
    for card in exhibit.pictures.cards:
        frame = document["frames"][card["index"]]
        name, scores = frame["path"], frame["scores"]
        changes = [finding["cause"] for finding in findings if name in finding["frames"]]
        cards.append(
            {
                **card,
                "flags": [flag for flag in frame["flags"] if flag not in harmless] + changes,
                "remarks": [f for f in frame["flags"] if f in harmless] + disputes.get(name, []),
                "scores": {key: scores[key] for key in _telling(document) if key in scores},
                "boxes": [*regions.get(name, []), *lost.get(name, [])],
                "votes": [
                    {**vote, "explanation": (vote["explanation"] or "")[:LONGEST_EXPLANATION]}
                    for vote in votes.get(name, [])
                ],
            }
        )
    return cards


def _telling(document: Document) -> list[str]:
    """The metrics of the broken rules if there are any, else those of all the rules."""
    rules = document["rules"]
    broken = [rule for rule in rules if rule["status"] != "pass"]
    return list(dict.fromkeys(rule["metric"].partition("[")[0] for rule in broken or rules))


def _table(exhibit: Exhibit) -> dict[str, Any]:
    frames = [exhibit.document["frames"][index] for index in exhibit.pictures.order]
    present = {name for frame in frames for name in frame["scores"]}
    columns = list(
        dict.fromkeys(n for n in (*_telling(exhibit.document), *METRICS) if n in present)
    )
    rows = [
        [
            one_line(frame["path"]),
            frame["scene"],
            [one_line(flag) for flag in frame["flags"]],
            *map(frame["scores"].get, columns),
        ]
        for frame in frames
    ]
    return {"columns": columns, "rows": rows}
