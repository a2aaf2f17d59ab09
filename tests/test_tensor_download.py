"""Downloading only a model's vision tower, with the hub's real client and a loopback server."""

import hashlib
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants, file_download, scan_cache_dir, try_to_load_from_cache
from safetensors.numpy import load_file, save

from pytest_realism import RealismError
from pytest_realism.compute import models, tensor_download
from pytest_realism.compute.encoders import SIGLIP

MODEL = models.Model(SIGLIP, models.PINNED[SIGLIP])
NUMBERS = np.arange(20_000, dtype=np.float32)
VISION = {"vision_model.a": NUMBERS[:5000], "vision_model.b": NUMBERS[5000:9000].reshape(2, -1)}
WEIGHTS = save({"text_model.a": -NUMBERS, **VISION, "warmth": NUMBERS[:7]})
VISION_BYTES = 4 * 9000
SHA256 = "66e7a255ceea16ed4e95389a7f391d850dc30dbfaaa2c35679c0d7dafebe09e5"


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(200, self.content())

    def do_GET(self):
        if "/resolve/" not in self.path:  # The client would store any answer to its other calls.
            return self.send_error(404)
        hub, body, status = self.server, self.content(), 200
        hub.tokens.add(self.headers["Authorization"])
        if hub.honours_range and (span := re.findall(r"\d+", self.headers["Range"] or "")):
            body, status = body[int(span[0]) : int(span[1]) + 1], 206
        self.answer(status, body)
        body = body[: min(hub.most_in_a_reply, hub.most_in_all - hub.sent)]
        hub.sent += len(body)
        return self.wfile.write(body)

    def content(self):
        return self.server.weights if self.path.endswith(".safetensors") else b'{"a": 1}'

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        self.send_header("X-Repo-Commit", MODEL.revision)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.weights, hub.honours_range, hub.sent, hub.tokens = WEIGHTS, True, 0, set()
        hub.most_in_a_reply = hub.most_in_all = 10**9
        url = f"http://127.0.0.1:{hub.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        for module in (constants, file_download):  # Old versions of the client read the second.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", url, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(tensor_download, "RETRY_SECONDS", (0,))
        monkeypatch.setattr(tensor_download, "MB", 1000)
        monkeypatch.setitem(
            models._USED_TENSORS, SIGLIP, tensor_download.Tensors("vision_model.", SHA256)
        )
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.delenv("REALISM_MODELS_DIR", raising=False)
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.shutdown()


def assert_is_the_tower(folder):
    names = {file.name for file in folder.iterdir()}
    assert names == {"config.json", "preprocessor_config.json", "model.safetensors"}
    np.testing.assert_equal(load_file(folder / "model.safetensors"), VISION)


def test_workers_that_start_together_download_the_tower_once(hub):
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(models.locate, [MODEL] * 3))
    assert_is_the_tower(folder)
    assert VISION_BYTES < hub.sent < VISION_BYTES + 1000
    assert hub.tokens == {"Bearer made-up"}


def test_other_programs_do_not_take_the_tower_for_the_whole_model(hub):
    assert models.locate(MODEL).is_relative_to(constants.HF_HUB_CACHE)
    assert try_to_load_from_cache(SIGLIP, "model.safetensors", revision=MODEL.revision) is None
    assert not scan_cache_dir(constants.HF_HUB_CACHE).warnings


def test_a_whole_model_in_the_cache_is_used(hub, tmp_path):
    whole = tmp_path / "hub/models--google--siglip-base-patch16-224/snapshots" / MODEL.revision
    whole.mkdir(parents=True)
    (whole / "model.safetensors").write_bytes(WEIGHTS)
    for name in ("config.json", "preprocessor_config.json"):
        (whole / name).write_text("{}")
    assert (models.locate(MODEL), hub.sent) == (whole, 0)


def test_a_line_that_keeps_dropping_still_brings_the_tower(hub):
    hub.most_in_a_reply = 5500
    assert_is_the_tower(models.locate(MODEL))


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_cut_download_is_an_error_and_then_resumes(hub, honours_range):
    hub.most_in_all = 30_000
    with pytest.raises(RealismError, match="can't be loaded"):
        models.locate(MODEL)
    hub.most_in_all, hub.honours_range = 10**9, honours_range
    assert_is_the_tower(models.locate(MODEL))
    assert (hub.sent < VISION_BYTES + 3000) == honours_range


@pytest.mark.parametrize(
    ("served", "told"),
    [(WEIGHTS[:-100] + b"?" * 100, "checksum"), (b"<html>Sign in</html>", "something other")],
    ids=["changed", "page"],
)
def test_wrong_bytes_are_never_kept(hub, served, told):
    hub.weights = served
    with pytest.raises(RealismError, match=told):
        models.locate(MODEL)
    hub.weights = WEIGHTS
    assert_is_the_tower(models.locate(MODEL))


def test_a_tower_cut_short_mends_itself_and_can_be_fetched(hub, tmp_path):
    weights = models.locate(MODEL) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-5])
    assert_is_the_tower(models.fetch(MODEL, tmp_path / "models"))
