"""The real network, on a few images."""

import importlib.util
import json
import os

import numpy as np
import pytest
from skimage import data as samples

import tmseg
from helpers import arrays, as_float, pipe, refused, run, save, scores
from tmseg.features import dinov2

needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("transformers"), reason="the extra 'deep' is not installed"
)


def test_without_the_extra_the_error_says_how_to_install(corpus, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    hidden = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert 'pip install ".[deep]"' in refused(
        "segment", corpus.images, "--features", "dinov2", env=hidden
    )


@needs_torch
def test_segment_is_the_documented_pipe_on_any_threads(tmp_path):
    images, descriptors = tmp_path / "images", tmp_path / "descriptors.npz"
    save(images / "cat.png", samples.chelsea()[::2, ::2])
    save(images / "cup.png", samples.coffee()[::3, ::3])
    save(images / "dot.png", samples.coffee()[:1, :1])
    run("describe", images, "--features", "dinov2", "-o", descriptors)
    regions = pipe(
        ["maxent-predict", images, "--model", "dinov2"], ["regions", "--threshold", 0.06]
    )
    (tmp_path / "regions.npz").write_bytes(regions)
    piped = pipe(
        ["codebook", descriptors],
        ["quantize", descriptors, "--codebook", "-"],
        ["fit-slda", "--init", "adjacency", "--iterations", 100, "--particles", 1, "--samples", 10],
        ["refine", "--regions", tmp_path / "regions.npz"],
    )
    run("segment", images, "--features", "dinov2", "--jobs", 1, "-o", tmp_path / "labels.npz")
    assert (tmp_path / "labels.npz").read_bytes() == piped
    labels = arrays(tmp_path / "labels.npz")
    assert labels["cat"][75, 110] != labels["cup"][60, 100]


@needs_torch
def test_other_weights_are_recorded_and_a_mismatch_is_refused(corpus, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    small = Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2, image_size=56)
    Dinov2Model(small).save_pretrained(tmp_path / "net")
    weights = "--weights", tmp_path / "net"
    run("codebook", corpus.images, "--features", "dinov2", *weights, "-o", tmp_path / "c.npz")
    summary = run("info", tmp_path / "c.npz", "--json").decode()
    assert json.loads(summary)["facts"]["dimensions"] == 32 and str(tmp_path) not in summary
    assert "not the ones" in refused("quantize", corpus.images, "--codebook", tmp_path / "c.npz")
    assert "not the ones" in refused("maxent-predict", corpus.images, "--model", "dinov2", *weights)
    training = "--truth", corpus.truth, "--features", "dinov2", "--sample-size", 8000
    run("maxent-train", corpus.images, *training, *weights, "-o", tmp_path / "m.npz")
    predicted = run("maxent-predict", corpus.images, "--model", tmp_path / "m.npz", *weights)
    found = scores("--truth", corpus.truth, "--tolerance", 0.02, stdin=predicted)
    assert found["scores"]["boundary_ods"] > 0.85


@needs_torch
def test_tiles_put_each_token_in_its_place(monkeypatch):
    image = as_float(samples.chelsea()[:265, :333])
    whole = tmseg.Network().tokens(image, 10)[:, :, 0].astype(float)
    monkeypatch.setattr(dinov2, "TILE", 22)
    tiled = tmseg.Network().tokens(image, 10)[:, :, 0].astype(float)
    assert tiled.shape == (27, 34, 384)
    error = np.abs(tiled - whole).mean()
    assert all(error < 0.7 * np.abs(np.roll(tiled, 1, axis) - whole).mean() for axis in (0, 1))


@needs_torch
def test_the_shipped_model_on_the_benchmarks_samples(data):
    bench = data / "bench/data"
    predicted = run("maxent-predict", bench / "images", "--model", "dinov2")
    run(
        "evaluate",
        "--truth",
        bench / "groundTruth",
        "--require",
        "boundary_ods>=0.8",
        stdin=predicted,
    )
