"""Whole frames through a vision encoder."""

from __future__ import annotations

import functools
import json
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from pytest_realism import models
from pytest_realism.arrays import Floats, Pixels
from pytest_realism.errors import SetupError
from pytest_realism.features.extractor import Extractor
from pytest_realism.models import Model

DEFAULT_ENCODERS = ("google/siglip-base-patch16-224", "facebook/dinov2-small")
PREPROCESSING = "squeeze-bicubic/1"
SIDE = 224
# Of a language-aligned model only the vision tower is loaded.
_TOWERS = {"siglip": "SiglipVisionModel", "clip": "CLIPVisionModelWithProjection"}
_PREPROCESSOR = "preprocessor_config.json"
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Encoder(Extractor):
    model: Model
    device: str = "auto"
    precision: str = "auto"

    @property
    def key(self) -> str:
        return f"embedding/{self.model}/{PREPROCESSING}/{self.precision}"

    def prepare(self, pixels: Pixels) -> Pixels:
        return squeeze(pixels, _input_side(self.model))

    def finish(self, prepared: list[Pixels]) -> Floats:
        import torch

        with _LOADING:
            network, mean, deviation = _load(self.model, self.device, self.precision)
        batch = torch.from_numpy(np.stack(prepared)).to(network.device).permute(0, 3, 1, 2)
        with models.loading(self.model), torch.inference_mode():
            output = network(pixel_values=((batch / 255 - mean) / deviation).to(network.dtype))
            pooled = output.get("image_embeds", output.get("pooler_output"))
            if pooled is None:
                pooled = output.last_hidden_state[:, 0]
        vectors = torch.nn.functional.normalize(pooled.flatten(1).float()).cpu().numpy()
        if not np.isfinite(vectors).all():
            raise SetupError(f"{self.model.name} gave NaN. Check its weights, or use float32.")
        return vectors

    def batch_size(self) -> int:
        return models.choose_batch_size(models.choose_device(self.device))


def squeeze(pixels: Pixels, side: int) -> Pixels:
    """The whole frame, antialiased: a centre crop would ignore most of a wide one."""
    image = Image.fromarray(pixels)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3.0))


@functools.cache
def _settings_file(model: Model, name: str) -> dict[str, Any]:
    with models.loading(model):
        return dict(json.loads((models.locate(model) / name).read_bytes()))


def _input_side(model: Model) -> int:
    with _LOADING:
        config = _settings_file(model, "config.json")
    tower = config.get("vision_config", config)
    # DINO takes any size, and its config names the large one that its training ended on.
    return SIDE if "dino" in config.get("model_type", "") else int(tower.get("image_size", SIDE))


@functools.cache
def _load(model: Model, wanted_device: str, precision: str) -> tuple[Any, Any, Any]:
    import torch
    import transformers

    device = models.choose_device(wanted_device)
    config = _settings_file(model, "config.json")
    kind, extra = config.get("model_type", ""), {}
    if kind == "clip" and "projection_dim" in config:  # It is stated beside the tower's config.
        extra["projection_dim"] = config["projection_dim"]
    if kind == "vit":  # Its published weights have no pooler, so its class token is used.
        extra["add_pooling_layer"] = False
    with models.loading(model), models.quiet_transformers():
        network, report = getattr(transformers, _TOWERS.get(kind, "AutoModel")).from_pretrained(
            models.locate(model),
            dtype=models.choose_dtype(precision, device),
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
            **extra,
        )
        if missing := sorted(report["missing_keys"]):
            raise SetupError(
                f"{model.name} has no weights for {missing[0]}, so its embedding would be "
                "random. Use a SigLIP, CLIP, DINO, ViT or ResNet encoder."
            )
        stated = (models.locate(model) / _PREPROCESSOR).exists()
        scaling = _IMAGENET | (_settings_file(model, _PREPROCESSOR) if stated else {})
        mean, deviation = (
            torch.tensor(scaling[key], device=device).view(1, -1, 1, 1)
            for key in ("image_mean", "image_std")
        )
    return network.to(device).eval(), mean, deviation
