"""The real network, on a few images."""

import json

import pytest
from skimage import data as samples

from helpers import arrays, pipe, refused, run, same, save, scores

pytestmark = pytest.mark.usefixtures("needs_network")


def test_segment_by_words_is_the_documented_pipe_on_any_threads(tmp_path):
    images, descriptors = tmp_path / "images", tmp_path / "descriptors.npz"
    save(images / "cat.png", samples.chelsea()[::2, ::2])
    save(images / "cup.png", samples.coffee()[::3, ::3])
    save(images / "dot.png", samples.coffee()[:1, :1])
    run("describe", images, "--features", "dinov2", "-o", descriptors)
    piped = pipe(
        ["codebook", descriptors],
        ["quantize", descriptors, "--codebook", "-"],
        ["fit-slda", "--init", "adjacency", "--iterations", 100, "--particles", 1, "--samples", 10],
    )
    (tmp_path / "piped.npz").write_bytes(piped)
    (config := tmp_path / "words.toml").write_text("[segment]\ntopics-of = 'words'")
    options = "--config", config, "--refine", "none", "--jobs", 1
    run("segment", images, *options, "-o", tmp_path / "labels.npz")
    labels = arrays(tmp_path / "labels.npz")
    assert same(labels, arrays(tmp_path / "piped.npz"))
    assert labels["cat"][7, 11] != labels["cup"][6, 10]


def test_other_weights_are_recorded_and_a_mismatch_is_refused(corpus, tmp_path):
    transformers = pytest.importorskip("transformers")

    small = transformers.Dinov2Config(
        hidden_size=32, num_hidden_layers=4, num_attention_heads=2, image_size=56
    )
    transformers.Dinov2Model(small).save_pretrained(tmp_path / "net")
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
