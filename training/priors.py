"""Heads for the road conditions from SigLIP's text tower, which only this recipe loads."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import safetensors.numpy
from huggingface_hub import snapshot_download

from pytest_realism.compute import models
from pytest_realism.compute.encoders import SIGLIP
from pytest_realism.core.arrays import Floats
from pytest_realism.core.files import digest_of, write_atomically
from training.corpus import WORK

CAPTIONS = {
    "clear": [
        "a road on a clear day",
        "a street on a dry sunny day",
        "a dry road on a cloudy day",
        "daytime traffic in good weather",
    ],
    "fog": [
        "a road in thick fog",
        "a foggy street",
        "traffic in mist with low visibility",
        "a hazy grey road fading into fog",
    ],
    "night": [
        "a road at night",
        "a dark street lit by street lamps",
        "night traffic with headlights",
        "driving after dark",
    ],
    "rain": [
        "a road in the rain",
        "a wet street on a rainy day",
        "traffic on a wet road with reflections",
        "raindrops on a windshield",
    ],
    "snow": [
        "a road in the snow",
        "a snowy street in winter",
        "a street with piles of snow at the side",
        "traffic in falling snow",
    ],
}


def heads_from_words(conditions: list[str]) -> Floats:
    """Return a row of weights on SigLIP's vector for each condition."""
    path = WORK / f"priors-{digest_of(repr(CAPTIONS))[:12]}.safetensors"
    if not path.exists():
        write_atomically(path, safetensors.numpy.save(_embed(CAPTIONS)))
    heads = safetensors.numpy.load_file(path)
    return np.stack([heads[name] for name in conditions])


def _embed(captions: dict[str, list[str]]) -> dict[str, Floats]:
    import torch
    import transformers

    # The package itself downloads only the vision tower.
    files = ["*.json", "*.safetensors"]
    folder = Path(snapshot_download(SIGLIP, revision=models.PINNED[SIGLIP], allow_patterns=files))
    with models.quiet_transformers():
        model = transformers.SiglipModel.from_pretrained(folder)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="</s>"
    )
    heads = {}
    with torch.inference_mode():
        for name, texts in captions.items():
            tokens = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt")
            vectors = torch.nn.functional.normalize(
                model.text_model(tokens.input_ids).pooler_output
            )
            heads[name] = np.asarray(vectors.mean(0) * model.logit_scale.exp())
    return heads
