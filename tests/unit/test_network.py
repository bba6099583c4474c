"""The ONNX graph against transformers, and what can go wrong with its weights."""

import hashlib
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from skimage import data as samples

from helpers import as_float
from tmseg.core.errors import DataError, TmsegError
from tmseg.core.header import HeaderFacts
from tmseg.features import tiling
from tmseg.features.backbones.cache import cached_embedding
from tmseg.features.backbones.dinov2 import (
    Network,
    UnreachableWeightsError,
    checkpoint,
    forward,
    hub,
)
from tmseg.features.backbones.dinov2 import network as tiles
from tmseg.features.backbones.dinov2.compiled import compile_weights
from tmseg.features.backbones.filters import Filters
from tmseg.features.backbones.protocol import LAYERS, unit_layers

CAT = as_float(samples.chelsea())
TINY = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 70}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tmseg.features.backbones.cache.user_cache_path", lambda _: tmp_path / "cache"
    )
    monkeypatch.setenv("TMSEG_CACHE", "off")
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path, cache):
    """A tiny network with random weights."""
    rng, path = np.random.default_rng(0), tmp_path / "net"
    path.mkdir()
    (path / "config.json").write_text(json.dumps(TINY | {"model_type": "dinov2"}))
    shapes = checkpoint.expected_shapes(checkpoint.Config("dinov2", 0, **TINY))
    tensors = {name: rng.normal(0, 0.2, shape).astype("f4") for name, shape in shapes.items()}
    save_file(tensors, path / "model.safetensors")
    return path


def cosines(first, second):
    first, second = first.astype(float), second.astype(float)
    return (first * second).sum(-1) / np.sqrt((first**2).sum(-1) * (second**2).sum(-1))


def oracle(model, image):
    import torch

    normalised = (image - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    rows, columns = image.shape[0] // 14, image.shape[1] // 14
    with torch.inference_mode():
        pixels = torch.from_numpy(normalised).permute(2, 0, 1)[None]
        states = model.eval()(pixels, output_hidden_states=True).hidden_states
        quarters = [states[(len(states) - 1) * q // 4][0, -rows * columns :] for q in (1, 2, 3, 4)]
        return model.layernorm(torch.stack(quarters, 1)).numpy().reshape(rows, columns, 4, -1)


@pytest.mark.parametrize("weights", hub.OFFICIAL)
def test_tokens_are_those_of_transformers(weights, cache):
    transformers = pytest.importorskip("transformers")
    if "base" in weights and not os.environ.get("TMSEG_TEST_BASE"):
        pytest.skip("TMSEG_TEST_BASE=1 also checks the base networks, a download of 700 MB")
    try:
        files = hub.locate(weights)
    except UnreachableWeightsError as error:
        pytest.skip(str(error))
    image = cv2.resize(CAT, (17 * 14, 11 * 14), interpolation=cv2.INTER_AREA).clip(0, 1)
    expected = oracle(transformers.AutoModel.from_pretrained(files.config.parent), image)
    assert cosines(Network(weights, precision="float32").tokens(image, 14), expected).min() > 0.9999
    assert cosines(Network(weights).tokens(image, 14), expected).mean(axis=(0, 1)).min() > 0.98


@pytest.mark.parametrize(
    "variant, options, dtype",
    [
        ("Dinov2", {"use_swiglu_ffn": True}, "float32"),
        ("Dinov2", {"qkv_bias": False, "num_hidden_layers": 3}, "float16"),
        ("Dinov2WithRegisters", {"num_register_tokens": 2}, "bfloat16"),
    ],
)
def test_other_architectures_and_number_formats(variant, options, dtype, tmp_path, cache):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    torch.manual_seed(0)
    config = getattr(transformers, f"{variant}Config")(**TINY | options, patch_size=14)
    model = getattr(transformers, f"{variant}Model")(config)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path)
    image = CAT[
        : 3 * 14, : 8 * 14
    ]  # The 5x5 table of positions shrinks one way and grows the other.
    expected = oracle(model.float(), image)
    assert (
        cosines(Network(tmp_path, precision="float32").tokens(image, 14), expected).min() > 0.9999
    )
    assert cosines(Network(tmp_path).tokens(image, 14), expected).mean() > 0.98


def test_the_digest_is_the_one_that_stored_models_name(needs_network):
    assert needs_network.digest() == "c323e901ac246ecc"
    assert needs_network.name() == "facebook/dinov2-small@ed25f3a"
    with pytest.raises(DataError, match="not the ones"):
        needs_network.as_stored(HeaderFacts(weights="0" * 16)).width()


def test_threads_do_not_change_the_tokens(needs_network):
    image = CAT[:130, :211]
    alone = needs_network.tokens(image, 10)
    assert alone.shape == (13, 22, 4, 384) and alone.dtype == np.float16
    assert np.array_equal(replace(needs_network, threads=3).tokens(image, 10), alone)
    with ThreadPoolExecutor(2) as pool:
        assert all(
            np.array_equal(t, alone) for t in pool.map(needs_network.tokens, [image] * 2, [10] * 2)
        )


def test_tiles_put_each_token_in_its_place_and_leave_no_seam(needs_network, monkeypatch):
    image = CAT[90:210, :425]
    whole = needs_network.tokens(image, 10)[:, :, 0].astype(float)
    for name, value in (("WHOLE", 20), ("TILE", 26), ("OVERLAP", 8)):
        monkeypatch.setattr(tiles, name, value)
    faded, cut = (
        replace(needs_network, blended=blended).tokens(
            image, 10, lambda t: t[:, :, 0].astype(float)
        )
        for blended in (True, False)
    )
    assert 0 < np.abs(faded - whole).mean() < 0.9 * np.abs(np.roll(faded, 2, 1) - whole).mean()

    def steps(tokens):
        return np.linalg.norm(np.diff(tokens, axis=1), axis=2).mean(axis=0)

    assert (steps(faded) / steps(whole)).max() < 1.25 < (steps(cut) / steps(whole)).max()


@pytest.mark.parametrize("blended", [True, False])
def test_tiles_of_any_grid_add_up_to_it(blended):
    rng = np.random.default_rng(0)
    for shape in [(1, 5000), (65, 64), *rng.integers(1, 300, (20, 2)).tolist()]:
        grid, layout = rng.random(shape), Network(blended=blended).tiles(*shape)
        parts = [grid[d.start : d.stop, a.start : a.stop] for d, a in layout]
        assert max(part.size for part in parts) <= tiles.WHOLE**2
        assert np.allclose(tiling.join(layout, parts), grid, atol=1e-6)


def test_a_chosen_grid_covers_the_image(folder):
    network = Network(folder)
    assert np.array_equal(
        network.grid_tokens(CAT[:42, :70], 3, 5), network.tokens(CAT[:42, :70], 14)
    )
    assert network.grid_tokens(CAT[:1, :1], 2, 3).shape == (2, 3, 4, 32)
    assert network.grid_tokens(CAT, 50, 90, lambda t: t[:, :, 0, 0]).shape == (50, 90)
    for call in (
        lambda: network.tokens(CAT, 0),
        lambda: network.tokens(CAT, 2.5),
        lambda: network.tokens(CAT * np.nan, 10),
        lambda: network.grid_tokens(CAT, 0, 4),
        lambda: network.tokens(CAT, 50, lambda tile: tile[0]),
    ):
        with pytest.raises(DataError):
            call()


def test_a_pickle_carries_a_folders_weights_to_another_process(folder):
    sent, expected = pickle.dumps((Network(folder), CAT)), Network(folder).tokens(CAT, 50)
    shutil.rmtree(folder)
    worker = (
        "import pickle, sys; network, image = pickle.load(sys.stdin.buffer);"
        "sys.stdout.buffer.write(network.name().encode() + network.tokens(image, 50).tobytes())"
    )
    done = subprocess.run([sys.executable, "-c", worker], input=sent, capture_output=True)
    assert done.stdout == b"net" + expected.tobytes(), done.stderr
    assert len(pickle.dumps(Network())) < 500


@pytest.mark.parametrize(
    "fault, message",
    [
        (lambda tensors: tensors.pop("layernorm.bias"), "lack layernorm.bias"),
        (lambda tensors: tensors["layernorm.bias"].fill(np.nan), "not all its values are finite"),
        (lambda tensors: tensors.update({"layernorm.bias": np.zeros(3, "f4")}), "has the shape"),
        (lambda tensors: tensors.update({"layernorm.bias": np.zeros(32, "i4")}), "not floats"),
    ],
)
def test_faulty_tensors_are_refused(folder, fault, message):
    compile_weights(str(folder), True)
    tensors = load_file(folder / "model.safetensors")
    fault(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(DataError, match=message):
        compile_weights(str(folder), True)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("model.safetensors", None, "must hold model.safetensors"),
        ("model.safetensors", "<html>", "damaged"),
        ("config.json", "[1]", "not a DINOv2 configuration"),
        ("config.json", '{"model_type": "bert"}', "a 'bert' model"),
        ("config.json", '{"model_type": "dinov2", "patch_size": "14"}', "not a DINOv2 conf"),
    ],
)
def test_faulty_files_are_refused(folder, name, content, message):
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(DataError, match=message):
        Network(folder).digest()


def test_a_missing_folder_or_device_is_named(folder):
    import onnxruntime

    with pytest.raises(DataError, match="neither a folder nor"):
        Network(folder / "absent").digest()
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(TmsegError, match="onnxruntime-gpu"):
            Network(folder, "cuda").digest()


def test_the_graph_is_built_once_and_a_bad_cache_costs_only_time(folder, cache, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        (first,) = set(pool.map(compile_weights, [str(folder)] * 3, [True] * 3))
    (kept,) = cache.iterdir()
    good = kept.read_bytes()
    with monkeypatch.context() as patch:
        patch.delattr(checkpoint, "read")
        assert compile_weights(str(folder), True) == first
    for damaged in (b"", good[:-9], good[:999] + bytes([good[999] ^ 1]) + good[1000:]):
        kept.write_bytes(damaged)
        assert compile_weights(str(folder), True) == first and kept.read_bytes() == good
    shutil.rmtree(cache)
    cache.write_text("A file in its place stops even root from writing there.")
    assert compile_weights(str(folder), True) == first


def test_no_pass_is_made_twice_and_the_cache_changes_no_token(folder, tmp_path, monkeypatch):
    image, other = CAT[:90, :120], CAT[:90, :120].copy()
    other[0, 0, 0] /= 2
    networks = [Network(folder), Network(folder, precision="float32")]
    calls = [partial(network.tokens, image, 10) for network in networks]
    calls += [partial(networks[0].tokens, other, 10), partial(networks[0].tokens, image, 9)]
    expected = [call().tobytes() for call in calls]
    assert len(set(expected)) == len(calls) and not list(tmp_path.rglob("*.embedding"))
    monkeypatch.setenv("TMSEG_CACHE", str(tmp_path / "kept"))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda call: call().tobytes(), calls * 2)) == expected * 2
    with monkeypatch.context() as patch:
        patch.delattr(forward, "_session")
        assert [call().tobytes() for call in calls] == expected
    for kept in (tmp_path / "kept").iterdir():
        kept.write_bytes(kept.read_bytes()[:-2] + b"xx")
    assert [call().tobytes() for call in calls] == expected


def test_the_cache_is_bounded_and_removes_only_its_own_oldest_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMSEG_CACHE", str(tmp_path))
    monkeypatch.setattr("tmseg.features.backbones.cache.EMBEDDING_BYTES", 1_000_000)
    (tmp_path / "mine.embedding").write_bytes(bytes(2_000_000))
    made = []

    def embed(number):
        return made.append(number) or np.full(100_000, number, np.uint8)

    for number in range(1, 30):
        for each in (0, number):
            assert cached_embedding(str(each), [], partial(embed, each))[-1] == each
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 3_000_000
        time.sleep(0.005)  # Files' times are only so fine.
    assert made == list(range(30)) and (tmp_path / "mine.embedding").exists()


def test_both_backbones_give_a_grid_of_layers(folder):
    for backbone in (Network(folder), Filters()):
        tokens = backbone.grid_tokens(CAT, 5, 7)
        assert tokens.shape == (5, 7, LAYERS, backbone.width())
        assert np.allclose(backbone.grid_tokens(CAT, 5, 7, unit_layers), unit_layers(tokens))


def digest_elsewhere(weights, port, home):
    """The hub's library reads its environment once, so this takes a new process."""
    environment = {name: value for name, value in os.environ.items() if name[:3] != "HF_"} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_ETAG_TIMEOUT": "100000",
        "XDG_CACHE_HOME": str(home),
        "no_proxy": "127.0.0.1",
    }
    program = (
        "from tmseg.features.backbones.dinov2 import Network, UnreachableWeightsError, hub\n"
        f"hub.ANSWER_SECONDS = 2\ntry: print(Network({weights!r}).digest())\n"
        "except UnreachableWeightsError as error: print(error.args[0])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_with_no_network_one_line_names_the_ways_out(listens, tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        message = digest_elsewhere(hub.DEFAULT_WEIGHTS, server.getsockname()[1], tmp_path)
    assert "--weights FOLDER" in message and "--features texture" in message
    assert message.count("\n") == 1


def test_the_download_happens_once(folder, tmp_path):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rpartition("/")[2]
            asked.append(self.headers["User-Agent"])
            if not (folder / name).is_file():
                return self.send_error(404)
            body = (folder / name).read_bytes()
            self.send_response(200)
            self.send_header("X-Repo-Commit", "1" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        first = digest_elsewhere("someone/tiny", server.server_port, tmp_path / "home")
        requests = len(asked)
        assert digest_elsewhere("someone/tiny", server.server_port, tmp_path / "home") == first
        server.shutdown()
    assert first.strip() == Network(folder).digest() and len(asked) == requests > 0
    # With its telemetry on, the client would also tell what else is installed.
    assert not any("torch/" in agent or "agent/" in agent for agent in asked)
