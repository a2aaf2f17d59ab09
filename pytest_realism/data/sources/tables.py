"""Frames in the rows of a Parquet file, and the labels in the other columns of any table."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_realism.core.errors import InputError, first_line, import_extra
from pytest_realism.core.files import MB
from pytest_realism.data.sources.pack import Entry, Member, Pack
from pytest_realism.data.sources.remote import BLOCK
from pytest_realism.data.sources.source import OwnLabels

MASK = re.compile(r"(\w+_)?(mask|label|annotation|seg|segmentation)(_?map)?s?", re.IGNORECASE)
_CLASS = ("label", "labels", "category", "categories", "category_id", "class", "cls")
LABEL_COLUMNS = {*_CLASS, "objects", "boxes"}


class Table(Pack):
    """Rows with one or more pictures each. An item is named `column/row`."""

    features: Mapping[str, Any]  # Hugging Face's description of the columns, with class names
    columns: Sequence[str]  # those that hold pictures
    numbers: dict[str, int]  # each row's number, by its name

    def labelled(self, number: int) -> Mapping[str, Any]:
        """Return a row's label columns."""
        raise NotImplementedError

    def name_rows(self, paths: Iterable[str | None]) -> list[str]:
        """Name the rows by their files if each has its own, and otherwise by their numbers."""
        names = [re.split(r"[/\\]", path or "")[-1] for path in paths]
        if not all(names) or len(set(names)) < len(names):
            names = [f"{number:06}" for number in range(len(names))]
        self.numbers = {name: number for number, name in enumerate(names)}
        return names

    def labels(self, name: str) -> OwnLabels:
        column = self.entries[name].column or ""
        name = name.removeprefix(f"{column}/")
        row = self.labelled(self.numbers[name])
        masks = [own for own in self.columns if own != column and MASK.fullmatch(own)]
        mask = Member(self, f"{masks[0]}/{name}") if len(masks) == 1 else None
        try:
            return OwnLabels(_class_of(row, self.features), _boxes(row, self.features), mask)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The labels of {name} in {self.file} can't be read: {first_line(error)} Each box "
                "needs four numbers and one class."
            ) from None


def _class_of(row: Mapping[str, Any], features: Any) -> str | None:
    key = next((key for key in _CLASS if key in row), "")
    value = _plain(row.get(key))
    # Hugging Face marks a row that has no label with -1.
    if not isinstance(value, int | str) or value == -1:
        return None
    names = _feature(features, key).get("names", ())
    return str(names[value] if isinstance(value, int) and 0 <= value < len(names) else value)


def _boxes(row: Mapping[str, Any], features: Any) -> list[tuple[str, list[float]]] | None:
    """Read torchvision's `boxes`, which are corners, or `objects` with COCO's `bbox`."""
    key = "boxes" if "boxes" in row else "bbox"
    stated = row if key == "boxes" else row.get("objects")
    if isinstance(stated, Mapping) and key in stated:  # a list for each field
        lists = {k: _plain(stated[k]) for k in (key, *_CLASS) if k in stated}
        lists = {k: own for k, own in lists.items() if isinstance(own, list)}
        stated = [dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)]
    if not isinstance(stated, list) or not all(isinstance(o, Mapping) and key in o for o in stated):
        return None
    # torchvision's own tensors say how they are laid out.
    layout = getattr(getattr(row.get("boxes"), "format", None), "name", "XYXY")
    boxes, features = [], _feature(features, "objects") if key == "bbox" else features
    for one in stated:
        x, y, width, height = map(float, one[key])
        if key == "boxes" and layout == "XYXY":
            width, height = width - x, height - y
        elif layout == "CXCYWH":
            x, y = x - width / 2, y - height / 2
        boxes.append((_class_of(one, features) or "object", [x, y, width, height]))
    return boxes


def _feature(features: Any, key: str) -> Any:
    """Return the description of a column, or of the items of the list that it holds."""
    found = features.get(key, {})
    found = found[0] if isinstance(found, list) else found
    return found.get("feature", found)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


class Parquet(Table):
    """A Parquet file whose pictures are encoded bytes, bare or in Hugging Face's struct."""

    remembered = "unread", "features", "columns", "numbers", "_labels"

    def scan(self) -> Iterator[tuple[str, Entry]]:
        metadata, file = self._metadata, self._open()
        self.check_count(metadata.num_rows)
        about = json.loads((metadata.metadata or {}).get(b"huggingface", "{}"))
        self.features = about.get("info", {}).get("features") or {}
        leaves = {leaf.path: leaf for leaf in metadata.schema}
        pictures = {
            column: path
            for path, leaf in leaves.items()
            if leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"
            if not leaf.max_repetition_level and (column := path.removesuffix(".bytes"))
            if _feature(self.features, column).get("_type", "Image") in ("Image", "Value")
        }
        self.columns = list(pictures)
        keys = LABEL_COLUMNS.intersection(file.schema_arrow.names).difference(self.columns)
        self.unread = sorted(set(file.schema_arrow.names) - keys - set(self.columns))
        labels = file.read(sorted(keys), use_threads=False).to_pydict()
        self._labels = json.loads(json.dumps(labels, default=str))  # as the cache will give them
        paths = [None] * metadata.num_rows
        if self.columns and (leaf := f"{self.columns[0]}.path") in leaves:
            paths = file.read([leaf], use_threads=False).flatten()[0].to_pylist()
        names = iter(self.name_rows(paths))
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            for row, name in zip(range(group.num_rows), names, strict=False):
                size = group.total_byte_size // group.num_rows  # The file states no row's own.
                for column in self.columns:
                    yield f"{column}/{name}", Entry(size, (number, pictures[column]), row, column)

    def play(self, run: tuple[int, str]) -> Iterator[bytes]:
        for batch in self._open().iter_batches(8, run[:1], run[1:], False):
            for cell in batch[0].to_pylist():
                if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
                    raise InputError(
                        f"A row of {self.file} has no bytes under `{run[1]}`. Paths in it are not "
                        "followed: embed the images, as Hugging Face's `push_to_hub` does."
                    )
                yield content

    def labelled(self, number: int) -> Mapping[str, Any]:
        return {key: values[number] for key, values in self._labels.items()}

    @cached_property
    def _parquet(self) -> Any:
        return import_extra("pyarrow.parquet", "parquet", f"Reading {self.file.name}")

    @cached_property
    def _metadata(self) -> Any:
        return self._parquet.read_metadata(self.stream(block=0))

    def _open(self) -> Any:
        """Open the file so that a row group is read page by page, and not whole."""
        size = MB if isinstance(self.file, Path) else BLOCK
        return self._parquet.ParquetFile(
            self.stream(block=0), metadata=self._metadata, buffer_size=size, pre_buffer=False
        )
