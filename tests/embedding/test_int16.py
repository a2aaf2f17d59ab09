import platform
import re
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy.special import softmax
from threadpoolctl import threadpool_info

from pytest_realism import RealismError, measure
from pytest_realism.compute import models
from pytest_realism.compute.encoders import DEFAULT_ENCODERS, Encoder, load_tower
from pytest_realism.compute.encoders.int16 import linear
from pytest_realism.compute.encoders.int16.attention import attend
from pytest_realism.compute.encoders.int16.linear import Linear
from tests.pictures import folder_of, picture


def embed(name, precision, frames):
    encoder = Encoder(models.resolve(name), "cpu", precision)
    encodings = encoder.finish([encoder.prepare(frame) for frame in frames])
    return np.stack([encoder.read(encoding) for encoding in encodings])


@pytest.mark.parametrize(
    ("rows", "width", "outputs"), [(1, 1, 1), (4, 64, 16), (197, 3072, 40), (7, 257, 17)]
)
def test_a_product_of_any_shape_is_near_the_exact_one(rows, width, outputs):
    random = np.random.default_rng(0)
    # Rows that differ a millionfold must not drown each other.
    inputs = random.normal(size=(rows, width)) * 10 ** random.uniform(-3, 3, (rows, 1))
    weight = random.normal(size=(outputs, width))
    error = Linear(weight, np.zeros(outputs))(inputs) - inputs @ weight.T
    assert (np.abs(error) < 0.005 * np.linalg.norm(inputs, axis=-1, keepdims=True)).all()


@pytest.mark.parametrize(("count", "tokens"), [(1, 196), (257, 257), (8, 1), (7, 32)])
def test_attention_of_any_shape_is_near_the_exact_one(count, tokens):
    random = np.random.default_rng(0)
    inputs = [random.normal(0, 2, (n, 128)).astype("f4") for n in (count, tokens, tokens)]
    queries, keys, values = (own.reshape(-1, 2, 64).swapaxes(0, 1) for own in inputs)
    exact = softmax(queries @ keys.swapaxes(1, 2) / 8, 2) @ values
    np.testing.assert_allclose(attend(*inputs), np.hstack(exact), atol=1e-3)


def test_no_row_overflows_or_divides_by_zero():
    flat, peaks = np.ones((1, 3072)), np.eye(3072)[[5, 5 + 1536]]  # These two places are added.
    rows = np.vstack([flat, peaks * 1e4, peaks.sum(0), 0 * flat])
    rows, bias = np.vstack([rows, -rows]), np.arange(10.0) / 100
    np.testing.assert_allclose(Linear(rows, bias)(rows), rows @ rows.T + bias, rtol=2e-3)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_llvm_multiplies_the_integers_in_pairs(monkeypatch):
    """If a new LLVM missed the pattern, results would be right and slower than float32."""
    uncached = numba.njit(linear._multiply.__wrapped__)
    monkeypatch.setattr(linear, "_multiply", uncached)
    Linear(np.ones((16, 2)), np.zeros(16))(np.ones((6, 2)))
    assert re.search("pmaddwd|vpdpwssd", uncached.inspect_asm(uncached.signatures[0]))


@pytest.mark.parametrize("shape", [(4, 31), (4, 64), (2, 4, 32)])
def test_inputs_of_another_shape_are_refused(shape):
    with pytest.raises(ValueError, match="can't take"):
        Linear(np.ones((16, 32)), np.zeros(16))(np.ones(shape))


@pytest.mark.parametrize("name", DEFAULT_ENCODERS)
def test_the_towers_agree_with_transformers(name):
    noise = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    frames = [picture(1, (1242, 375)), noise, np.zeros_like(noise), np.full_like(noise, 255)]
    rounded = embed(name, "int16", frames)
    apart = np.linalg.norm(rounded - embed(name, "float32", frames), axis=1)
    assert 0 < apart.min() <= apart.max() < 0.005
    np.testing.assert_array_equal(embed(name, "int16", frames[1:2]), rounded[1:2])


def test_a_damaged_weights_file_is_named(tmp_path, monkeypatch):
    model = models.resolve(DEFAULT_ENCODERS[1])
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    monkeypatch.setattr(models, "locate", lambda _: tmp_path)
    with pytest.raises(RealismError, match="dinov2-small can't be loaded"):
        load_tower.__wrapped__(model, "cpu", "int16")


def test_the_int16_path_imports_neither_torch_nor_transformers(tmp_path, empty_cache):
    script = (
        "import sys; from pytest_realism import measure\n"
        "from pytest_realism.compute import hardware\n"
        "hardware.cpu_precision = lambda: 'int16'\n"
        "assert measure(sys.argv[1], 'clear', device='cpu').embedding.distance.n == 2\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder_of(tmp_path, range(2))], check=True)


def test_numpy_gets_its_threads_back(tmp_path, empty_cache):
    before = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    assert measure(folder_of(tmp_path / "data", range(2))).frames.count.value == 2
    after = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    assert before.items() <= after.items()


@pytest.mark.slow
def test_the_default_encoders_never_import_transformers(tmp_path, empty_cache):
    script = (
        "import sys; from pytest_realism import measure\n"
        "assert measure(sys.argv[1], 'clear', precision='float32').embedding.distance.n == 1\n"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, folder_of(tmp_path, range(1))], check=True)
