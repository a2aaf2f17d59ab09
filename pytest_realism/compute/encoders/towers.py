"""The default encoders' vision towers, built from their published weights.

Importing transformers takes longer than embedding fifty frames, so these do without it. Their
layers are written once, over an `Arithmetic`: torch's, or the int16 one. Tests hold both to
transformers' output.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from pytest_realism.compute.encoders.pretrained import TOKEN_BLOCKS, Encoding
from pytest_realism.core.arrays import Floats

HEAD_WIDTH = 64
_BLOCKS = 12
_PARTS = ("weight", "bias")

Layer = Callable[[Any], Any]  # on tokens: frames x tokens x width, in the arithmetic's own arrays
Tower = Callable[[Floats], list[Encoding]]  # from normalised square frames, channels last


class Arithmetic(Protocol):
    def load(self, array: Floats) -> Any: ...
    def unload(self, tokens: Any) -> Floats: ...
    def linear(self, weight: Floats, bias: Floats) -> Layer: ...
    def norm(self, weight: Floats, bias: Floats) -> Layer: ...
    def gelu(self, tokens: Any, tanh_form: bool) -> Any: ...
    def attend(self, queries: Any, keys: Any, values: Any) -> Any: ...


class TorchArithmetic:
    def __init__(self, device: Any, precision: str) -> None:
        import torch

        self._torch, self._device, self._dtype = torch, device, getattr(torch, precision)
        self._functions = torch.nn.functional

    def load(self, array: Floats) -> Any:
        return self._torch.tensor(np.ascontiguousarray(array)).to(self._device, self._dtype)

    def unload(self, tokens: Any) -> Floats:
        return np.asarray(tokens.float().cpu())

    def linear(self, weight: Floats, bias: Floats) -> Layer:
        own = self.load(weight), self.load(bias)
        return lambda tokens: self._functions.linear(tokens, *own)

    def norm(self, weight: Floats, bias: Floats) -> Layer:
        own = self.load(weight), self.load(bias)
        return lambda tokens: self._functions.layer_norm(tokens, weight.shape, *own, eps=1e-6)

    def gelu(self, tokens: Any, tanh_form: bool) -> Any:
        return self._functions.gelu(tokens, approximate="tanh" if tanh_form else "none")

    def attend(self, queries: Any, keys: Any, values: Any) -> Any:
        by_head = (
            x.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for x in (queries, keys, values)
        )
        return self._functions.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)


class _Layers:
    """Makes layers from the weights in a file."""

    def __init__(self, path: Path, arithmetic: Arithmetic, prefix: str = "") -> None:
        self._path, self._arithmetic, self._prefix = path, arithmetic, prefix
        with path.open("rb") as file:
            self._tensors = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._start = file.tell()

    def __getitem__(self, name: str) -> Floats:
        return np.array(self._mapped(name))

    def _mapped(self, name: str) -> Floats:
        """Map a float32 tensor from the file. safetensors would copy it, holding the GIL."""
        tensor = self._tensors[self._prefix + name]
        start, shape = self._start + tensor["data_offsets"][0], tuple(tensor["shape"])
        return np.asarray(np.memmap(self._path, "<f4", "c", start, shape))

    def norm(self, name: str) -> Layer:
        return self._arithmetic.norm(self[f"{name}.weight"], self[f"{name}.bias"])

    def linear(self, name: str, scaled_by: str | None = None) -> Layer:
        weight, bias = self._mapped(f"{name}.weight"), self[f"{name}.bias"]
        if scaled_by:
            weight, bias = weight * self[scaled_by][:, None], bias * self[scaled_by]
        return self._arithmetic.linear(weight.reshape(len(weight), -1), bias)

    def attention(self, norm: str, query_key_value: list[str], output: Layer) -> Layer:
        """Build an attention layer that computes queries, keys and values in one product."""
        tensors = ([self._mapped(f"{name}.{x}") for name in query_key_value] for x in _PARTS)
        normalise, project = self.norm(norm), self._arithmetic.linear(*map(np.concatenate, tensors))

        def layer(tokens: Any) -> Any:
            all_three, width = project(normalise(tokens)), tokens.shape[-1]
            parts = (all_three[..., at : at + width] for at in range(0, 3 * width, width))
            return tokens + output(self._arithmetic.attend(*parts))

        return layer

    def perceptron(
        self, norm: str, at: str, tanh_form: bool, scaled_by: str | None = None
    ) -> Layer:
        normalise, widen = self.norm(norm), self.linear(f"{at}.mlp.fc1")
        narrow, gelu = self.linear(f"{at}.mlp.fc2", scaled_by), self._arithmetic.gelu
        return lambda tokens: tokens + narrow(gelu(widen(normalise(tokens)), tanh_form))


def siglip(path: Path, arithmetic: Arithmetic) -> Tower:
    make = _Layers(path, arithmetic, "vision_model.")

    def block(number: int) -> tuple[Layer, Layer]:
        at = f"encoder.layers.{number}"
        projections = [f"{at}.self_attn.{part}_proj" for part in "qkv"]
        output = make.linear(f"{at}.self_attn.out_proj")
        attention = make.attention(f"{at}.layer_norm1", projections, output)
        return attention, make.perceptron(f"{at}.layer_norm2", at, tanh_form=True)

    layers = [layer for both in _in_threads(block) for layer in both]
    layers.append(make.norm("post_layernorm"))
    embed = make.linear("embeddings.patch_embedding")
    positions = arithmetic.load(make["embeddings.position_embedding.weight"])
    joined = (np.split(make[f"head.attention.in_proj_{x}"], 3) for x in _PARTS)
    query, key, value = map(arithmetic.linear, *joined)
    probe, pooling_output = make["head.probe"], make.linear("head.attention.out_proj")
    head = make.perceptron("head.layernorm", "head", tanh_form=True)

    def tower(frames: Floats) -> list[Encoding]:
        tokens = embed(arithmetic.load(_patches(frames, 16))) + positions
        for layer in layers:
            tokens = layer(tokens)
        queries = query(arithmetic.load(probe.repeat(len(frames), 0)))
        pooled = head(pooling_output(arithmetic.attend(queries, key(tokens), value(tokens))))
        return [Encoding(vector) for vector in arithmetic.unload(pooled)[:, 0]]

    return tower


def dinov2(path: Path, arithmetic: Arithmetic) -> Tower:
    make = _Layers(path, arithmetic)

    def block(number: int) -> tuple[Layer, Layer]:
        at = f"encoder.layer.{number}"
        projections = [f"{at}.attention.attention.{part}" for part in ("query", "key", "value")]
        output = make.linear(f"{at}.attention.output.dense", f"{at}.layer_scale1.lambda1")
        attention = make.attention(f"{at}.norm1", projections, output)
        return attention, make.perceptron(f"{at}.norm2", at, False, f"{at}.layer_scale2.lambda1")

    blocks = _in_threads(block)
    projection, norm = "embeddings.patch_embeddings.projection", make.norm("layernorm")
    embed, trained = make.linear(projection), make["embeddings.position_embeddings"][0]
    # The class token enters as a patch of zeros, which the projection turns into its bias.
    first = make["embeddings.cls_token"][0] + trained[0] - make[f"{projection}.bias"]

    @functools.lru_cache(8)
    def positions(height: int, width: int) -> Any:
        grid = _regridded(trained[1:], 37, (height // 14, width // 14))
        return arithmetic.load(np.vstack([first, grid]))

    def tower(frames: Floats, wanted: tuple[int, ...] = TOKEN_BLOCKS) -> list[Encoding]:
        """Encode normalised frames of any size, and stop after the last block in `wanted`."""
        patches = np.pad(_patches(frames, 14), [(0, 0), (1, 0), (0, 0)])
        tokens, kept = embed(arithmetic.load(patches)) + positions(*frames.shape[1:3]), {}
        for number, (attention, perceptron) in enumerate(blocks[: max(wanted)], 1):
            tokens = perceptron(attention(tokens))
            if number in wanted:
                kept[number] = arithmetic.unload(tokens)[:, 1:]
        return [
            Encoding(vector, {number: own[row] for number, own in kept.items()})
            for row, vector in enumerate(arithmetic.unload(norm(tokens))[:, 0])
        ]

    return tower


def _in_threads(block: Callable[[int], tuple[Layer, Layer]]) -> list[tuple[Layer, Layer]]:
    """Build every block, a few at a time, since reading and rounding weights release the GIL."""
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(block, range(_BLOCKS)))


def _patches(frames: Floats, side: int) -> Floats:
    """Cut frames into a row for each patch, ordered like a convolution's weights."""
    grid = frames.reshape(len(frames), frames.shape[1] // side, side, -1, side, 3)
    return grid.transpose(0, 1, 3, 5, 2, 4).reshape(len(frames), -1, 3 * side * side)


def _regridded(positions: Floats, old_side: int, shape: tuple[int, int]) -> Floats:
    """Resize a grid of position embeddings as torch's bicubic does, with no antialiasing."""
    grid = positions.reshape(old_side, old_side, -1)
    for side in shape:  # Each turn resizes one axis and puts it second.
        centres = (np.arange(side) + 0.5) * old_side / side - 0.5
        taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
        gaps = np.abs(taps - centres[:, None])
        near, far = np.polyval([1.25, -2.25, 0, 1], gaps), np.polyval([-0.75, 3.75, -6, 3], gaps)
        shares, at = np.where(gaps < 1, near, far).astype(np.float32), taps.clip(0, old_side - 1)
        grid = np.einsum("nt,ntoc->onc", shares, grid[at])
    return grid.reshape(-1, grid.shape[-1])
