"""How near the encoders run to this machine's peak, and what lower precision would buy."""

from __future__ import annotations

import copy
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.corpus import read_corpus
from benchmarks.markdown import table
from pytest_realism import load_reference
from pytest_realism.dataset.decode import read_pixels
from pytest_realism.embedding.encoder import _load, squeeze
from pytest_realism.embedding.model import CONCATENATED, EmbeddingModel
from pytest_realism.embedding.space import DISTANCE, PHOTOGRAPHIC

FRAMES = 16


def encoders() -> str:
    corpus = read_corpus()
    # World-model frames, since some lie near the probe's boundary, where an error shows most.
    frames = corpus.subset((corpus.sources == "vista") & (corpus.conditions == "clear")).frames
    pixels = np.stack([squeeze(read_pixels(frame), 224) for frame in frames[:FRAMES]])
    batch = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    model = load_reference("builtin:roads").model("embedding", EmbeddingModel.from_part)
    loaded = [_load(encoder, "cpu", "float32") for encoder in model.encoders]
    forms = {
        "float32": lambda net: net,
        "bfloat16": lambda net: copy.deepcopy(net).bfloat16(),
        "int8": _int8,
    }
    rows, exact, full_rate = [], None, 0.0
    for name, convert in forms.items():
        networks = [(convert(net), (batch - mean) / deviation) for net, mean, deviation in loaded]
        _embed([(net, inputs[:1]) for net, inputs in networks])
        started = time.perf_counter()
        vectors = _embed(networks)
        rate = FRAMES / (time.perf_counter() - started)
        scores = model.spaces[CONCATENATED].score(vectors, model.conditions.index("clear"))
        exact, full_rate = (scores, rate) if exact is None else (exact, full_rate)
        error = np.abs(scores - exact)
        distance = (error / exact)[:, DISTANCE].max()
        rows.append(
            (
                name,
                f"{rate:.1f}",
                f"{rate / full_rate:.2f}x",
                f"{error[:, PHOTOGRAPHIC].max():.3f}",
                f"{distance:.1%}",
            )
        )
    with FlopCounterMode(display=False) as counter:
        for net, _, _ in loaded:
            net(pixel_values=batch[:1])
    reached, peak = counter.get_total_flops() * full_rate / 1e9, _peak_gflops()
    header = (
        "Precision",
        "Frames a second",
        "Against float32",
        "Largest change in a frame's `photographic`",
        "In its `distance`",
    )
    return (
        f"{table(header, rows)}\n\nIn float32 the encoders do {reached:.0f} GFLOP/s, which is "
        f"{reached / peak:.0%} of the {peak:.0f} that a large matrix product reaches here."
    )


@torch.inference_mode()
def _embed(networks: list) -> np.ndarray:
    pooled = [
        torch.cat([net(pixel_values=part.to(net.dtype)).pooler_output for part in inputs.split(8)])
        for net, inputs in networks
    ]
    return np.hstack([torch.nn.functional.normalize(vectors.float()) for vectors in pooled])


def _int8(network: torch.nn.Module) -> torch.nn.Module:
    with warnings.catch_warnings(action="ignore"):  # torch has deprecated its own quantisation.
        quantization = torch.ao.quantization
        linear = {torch.nn.Linear: quantization.per_channel_dynamic_qconfig}
        return quantization.quantize_dynamic(network, linear, dtype=torch.qint8)


def _peak_gflops(side: int = 3000) -> float:
    matrix, other = torch.randn(2, side, side)
    products: list[Callable[[], object]] = [
        lambda: matrix @ other,
        lambda: matrix.numpy() @ other.numpy(),
    ]
    times = []
    for product in products * 3:
        started = time.perf_counter()
        product()
        times.append(time.perf_counter() - started)
    return 2 * side**3 / 1e9 / min(times)
