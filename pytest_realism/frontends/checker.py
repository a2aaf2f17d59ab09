"""Define `check` and `measure`, which the Python API, the fixture and the marker share."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, Unpack

from pytest_realism.compute.features import trim_features
from pytest_realism.core.errors import GateFailed, Inconclusive, InputError, did_you_mean
from pytest_realism.core.files import PathLike
from pytest_realism.core.settings import SETTING_NAMES, SettingKeys, find_settings
from pytest_realism.evidence.reference import ReferenceLike
from pytest_realism.frontends.project import Project
from pytest_realism.gate.result import Result
from pytest_realism.report.document import to_document
from pytest_realism.report.terminal import explain

Names = str | Sequence[str]


class InMemory(Protocol):
    """Frames in memory: a list, a batch, a mapping from names, or a torch or Hugging Face set."""

    def __getitem__(self, key: Any, /) -> Any: ...


Frames = PathLike | InMemory


class Checker:
    def check(
        self,
        path: Frames | None = None,
        condition: str | None = None,
        *,
        originals: Frames | None = None,
        boxes: PathLike | None = None,
        masks: PathLike | None = None,
        classes: Literal["folders"] | None = None,
        real: Frames | None = None,
        real_boxes: PathLike | None = None,
        real_masks: PathLike | None = None,
        thresholds: PathLike | None = None,
        reference: ReferenceLike | None = None,
        sample: int | Literal["auto", "all"] | None = None,
        include: Names | None = None,
        exclude: Names | None = None,
        scenes: PathLike | None = None,
        groups: str | None = None,
        bit_depth: int | None = None,
        pixels: str | None = None,
        clip_frames: int | None = None,
        sequence: bool | None = None,
        variant: str | None = None,
        **settings: Unpack[SettingKeys],
    ) -> Result:
        """Hold frames to a threshold file, and return the result.

        :raises GateFailed: If the frames break a limit.
        :raises RealismError: If there is no verdict, or it is inconclusive.
        :param variant: Which of the file's baselines to use, such as a town or a GPU.
        :param path: A folder, an image, a clip, a list of files, an archive, or a Parquet, HDF5 or
            numpy file. Or frames in memory: arrays, tensors, PIL images or a dataset. It may be
            left out if the threshold file has a `[dataset]`.
        :param condition: What the frames claim to show, such as "fog".
        :param originals: The frames before they were edited.
        :param boxes: COCO, YOLO, Pascal VOC or KITTI labels of the frames or their originals.
        :param masks: A folder of label maps, as indexed or coloured PNGs named like the frames.
        :param classes: "folders" says that each sub-folder of `path` is a class.
        :param real: Your own real frames, for coverage, training and the detector.
        :param real_boxes: The boxes of the real frames, if they are not found beside them.
        :param real_masks: The label maps of the real frames, if they are not found beside them.
        :param thresholds: A threshold file or a preset. `check` uses "builtin:photoreal" if
            there is none.
        :param reference: Real frames to compare with, from `fit`. By default a built-in one.
        :param sample: How many frames the costly checks see. By default the encoders see as many
            as the limits need, and with "all" every one. "auto" stops every check once the
            verdict is known.
        :param include: Use only the files that match these globs.
        :param exclude: Leave out the files that match these globs.
        :param scenes: Which frames show one scene: a regular expression, a CSV file or
            "folders". By default this is found from their content.
        :param groups: A regular expression or "folders". Every limit must hold in each group.
        :param bit_depth: How many bits of a 16-bit file hold data.
        :param pixels: How arrays are meant: "rgb" or "bgr", and for floats "0..1", "0..255",
            "-1..1", "imagenet" or "linear". By default this is read where it is plain.
        :param clip_frames: How many frames of each video the costly checks see. By default 16.
        :param sequence: Whether the numbered images of a folder are one clip. By default they are,
            if they are plainly consecutive.
        :param settings: How the work is run, such as `update=True` or `device="cpu"`.
        """
        __tracebackhide__ = True
        result = self._checked(*self._split(locals()))
        if result.verdict in ("fail", "inconclusive"):
            message = explain(to_document(result, with_frames=False))
            error = GateFailed(message) if result.verdict == "fail" else Inconclusive(message)
            error.result = result
            raise error
        return result

    def measure(
        self,
        path: Frames | None = None,
        condition: str | None = None,
        *,
        originals: Frames | None = None,
        boxes: PathLike | None = None,
        masks: PathLike | None = None,
        classes: Literal["folders"] | None = None,
        real: Frames | None = None,
        real_boxes: PathLike | None = None,
        real_masks: PathLike | None = None,
        thresholds: PathLike | None = None,
        reference: ReferenceLike | None = None,
        sample: int | Literal["auto", "all"] | None = None,
        include: Names | None = None,
        exclude: Names | None = None,
        scenes: PathLike | None = None,
        groups: str | None = None,
        bit_depth: int | None = None,
        pixels: str | None = None,
        clip_frames: int | None = None,
        sequence: bool | None = None,
        **settings: Unpack[SettingKeys],
    ) -> Result:
        """Measure frames and enforce nothing. Each family is computed when it is first read.

        It takes the parameters of `check`, but for `variant`. A threshold file here only says how
        to measure, such as with which judges.

        """
        return self._measured(*self._split(locals()))

    measure.__doc__ = f"{measure.__doc__}{''.join(str(check.__doc__).partition(':param path')[1:])}"

    def _split(self, arguments: dict[str, Any]) -> tuple[Project, dict[str, Any]]:
        """Divide a call's arguments into the project that runs it and the keys of its data."""
        keys = {k: v for k, v in arguments.items() if k not in ("self", "settings") and k[0] != "_"}
        for name in arguments["settings"].keys() - SETTING_NAMES:
            known = [*keys, *SettingKeys.__annotations__]
            raise InputError(f"Unknown argument '{name}'. {did_you_mean(name, known)}")
        return self._project(arguments["settings"]), keys

    def _project(self, settings: dict[str, Any]) -> Project:
        return Project(Path.cwd(), find_settings(**settings))

    def _checked(self, project: Project, keys: dict[str, Any]) -> Result:
        result = project.judge(**keys)
        trim_features(project.settings)
        return result

    def _measured(self, project: Project, keys: dict[str, Any]) -> Result:
        return project.measure(**keys)
