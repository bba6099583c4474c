"""The topic stages as commands: pipes, PNGs, configs, saved models and bad input."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import ROOT, arrays, pipe, refused, run, save, scores
from tmseg.core.commands import COMMANDS

PAPER = ROOT / "configs/topic-masks.toml"


def test_segment_with_the_papers_config_is_the_papers_pipe(corpus):
    piped = pipe(
        ["codebook", corpus.images],
        ["quantize", corpus.images, "--codebook", "-"],
        ["fit-slda", "--topics", 5],
        ["mask", "--method", "connection", "--size", 11, "--proportion", 0.3],
    )
    assert run("segment", corpus.images, "--config", PAPER) == piped


def test_segment_by_texture_is_the_documented_pipe(corpus, tmp_path):
    regions = pipe(["maxent-predict", corpus.images], ["regions", "--threshold", 0.12])
    (tmp_path / "regions.npz").write_bytes(regions)
    piped = pipe(
        ["codebook", corpus.images, "--features", "texture"],
        ["quantize", corpus.images, "--codebook", "-"],
        ["fit-slda", "--init", "adjacency", "--iterations", 100, "--particles", 1, "--samples", 10],
        ["refine", "--regions", tmp_path / "regions.npz"],
    )
    assert run("segment", corpus.images, "--features", "texture") == piped


def test_a_saved_model_labels_new_images_with_the_same_ids(corpus, tmp_path):
    model, fitted = tmp_path / "model.npz", [corpus.images / f"{key}.png" for key in "abc"]
    run(
        "segment",
        *fitted,
        "--features=texture",
        "--topics",
        3,
        "--words",
        20,
        "--save-model",
        model,
        "-o",
        tmp_path / "fit.npz",
    )
    run("segment", corpus.images / "d.png", "--model", model, "-o", tmp_path / "new.npz")
    labels = arrays(tmp_path / "fit.npz") | arrays(tmp_path / "new.npz")
    truths = [np.asarray(Image.open(corpus.truth / f"{key}.png")) for key in labels]
    assert tmseg.match_classes(labels.values(), truths).accuracy > 0.93


@pytest.mark.parametrize("stage", [["fit-lda"], ["fit-slda"], ["fit-lda", "--engine", "gensim"]])
def test_the_same_seed_gives_the_same_bytes(corpus, tmp_path, stage):
    sweeps = [] if "gensim" in stage else ["--iterations", 30]
    fit, path = [*stage, corpus.words, *sweeps], tmp_path / "topics.npz"
    run(*fit, "--jobs", 1, "-o", path)
    assert run(*fit, "--jobs", 3) == path.read_bytes() != run(*fit, "--seed", 1)
    with np.load(path) as plain:
        assert json.loads(plain["manifest"].item())["kind"] == "topics"
        assert plain["images/a/probabilities"].shape == (14, 12, 5)
        assert plain["topic_word"].shape == (5, 12) and plain["trace"][-1, 1] > plain["trace"][0, 1]
    assert str(corpus.images.parent).encode() not in path.read_bytes()
    inferred = run("infer", corpus.words, "--model", path, "--jobs", 3)
    assert inferred == run("infer", corpus.words, "--model", path, "--jobs", 1)


def test_stored_descriptors_give_the_same_words(corpus, tmp_path):
    run("describe", corpus.images, "-o", tmp_path / "d.npz")
    assert (
        run("codebook", tmp_path / "d.npz", "--words", 12, "-j", 1) == corpus.codebook.read_bytes()
    )
    assert (
        run("quantize", tmp_path / "d.npz", "--codebook", corpus.codebook)
        == corpus.words.read_bytes()
    )
    other = run("describe", corpus.images, "--patch", 4)
    assert "patch 4" in refused("quantize", "-", "--codebook", corpus.codebook, stdin=other)


@pytest.mark.parametrize("max_side", [512, 50])
def test_a_chain_through_pngs_equals_one_through_npz(corpus, tmp_path, max_side):
    words = run("quantize", corpus.images, "--codebook", corpus.codebook, "--max-side", max_side)
    for output in ("topics.npz", "topics/"):
        run("fit-lda", "-o", f"{tmp_path}/{output}", stdin=words)
    run("mask", tmp_path / "topics.npz", "--size", 5, "-o", tmp_path / "direct.npz")
    run("mask", tmp_path / "topics", "--size", 5, "-o", f"{tmp_path}/masked/")
    assert Image.open(tmp_path / "masked/a.png").size == (70, 80)
    direct, through = (
        scores(tmp_path / n, "--truth", corpus.truth) for n in ("direct.npz", "masked")
    )
    assert direct["images"] == through["images"] and direct["scores"] == through["scores"]


def test_another_tools_png_is_masked_on_its_patches(tmp_path):
    grid = np.random.default_rng(0).integers(0, 4, (9, 11)).astype(np.uint8)
    path = save(tmp_path / "theirs.png", grid.repeat(4, axis=0).repeat(4, axis=1)[:-1])
    run("mask", path, "--patch", 4, "--void", 3, "--method", "frequency", "-o", tmp_path / "m.npz")
    expected = tmseg.frequency_mask(np.where(grid == 3, -1, grid.astype(int)), key="theirs")
    assert np.array_equal(arrays(tmp_path / "m.npz")["theirs"], expected)
    assert "vary inside" in refused("mask", path, "--patch", 5)


def test_automatic_choices_are_recorded(corpus):
    summary = json.loads(
        pipe(["fit-lda", corpus.words, "--topics", "auto"], ["mask", "--auto"], ["info", "--json"])
    )
    assert summary["stages"][2]["settings"]["topics"] == 3
    assert {"size", "proportion", "iterations"} <= set(summary["images"]["a"]["notes"]["mask"])


def test_sweep_agrees_with_mask_and_evaluate(corpus, tmp_path):
    noisy = run("fit-lda", corpus.words)
    grid = "--size", "3,5", "--proportion", "0.2,0.4", "--iterations", 4
    run("sweep", "--truth", corpus.truth, *grid, "-o", tmp_path / "s.csv", stdin=noisy)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "s.csv").read_text())))
    assert len(rows) == 6 * 5 and Image.open(tmp_path / "s.png").width > 1000
    for row in (rows[2], rows[-1]):
        flags = [
            f"--{n}={row[n]}" for n in ("method", "size", "proportion", "iterations") if row[n]
        ]
        direct = scores("--truth", corpus.truth, stdin=run("mask", *flags, stdin=noisy))["scores"]
        for name in ("pair_f1", "ari", "class_f1"):
            assert float(row[name]) == pytest.approx(direct[name])


def test_refine_by_images_improves_the_staircase(corpus):
    refined = run("refine", corpus.topics, "--images", corpus.images)
    before = scores(corpus.topics, "--truth", corpus.truth)["scores"]["accuracy"]
    assert scores("--truth", corpus.truth, stdin=refined)["scores"]["accuracy"] > before + 0.02


def test_a_flag_beats_the_config_as_windows_saves_it(corpus, tmp_path):
    config = tmp_path / "c.toml"
    config.write_bytes(b"\xef\xbb\xbf\r\n[mask]  \r\nsize = 5 \r\n\r\niterations = 2\r\n")
    direct = run("mask", corpus.topics, "--size", 5, "--iterations", 1)
    assert run("mask", corpus.topics, "--config", config, "--iterations", 1) == direct


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("[mask]\nsise = 5", "did you mean 'size'"),
        ("[masks]\nsize = 5", "did you mean 'mask'"),
        ("[fit-lda]\ntopic = 5", "did you mean 'topics'"),
        ("[mask]\nsize = 5.5", "must be an integer"),
        ("size = 5", "under a command's table"),
        ("[mask", "not valid TOML"),
    ],
)
def test_a_faulty_config_is_named(corpus, tmp_path, text, hint):
    (tmp_path / "c.toml").write_text(text)
    message = refused("mask", corpus.topics, "--config", tmp_path / "c.toml", status=2)
    assert hint in message and "c.toml" in message


def test_bad_input_gets_one_line_and_no_output(corpus, tmp_path):
    out = "-o", tmp_path / "out.npz"
    assert "gone.png: no such file" in refused("codebook", tmp_path / "gone.png", *out)
    assert "does not go with" in refused(
        "mask", corpus.topics, "--auto", "--size", 5, *out, status=2
    )
    assert "must be odd" in refused("mask", corpus.topics, "--size", 4, *out, status=2)
    assert "patches for 5000 words" in refused("codebook", corpus.images, "--words", 5000, *out)
    assert "tmseg quantize" in refused("fit-lda", corpus.codebook, *out)
    assert "tmseg quantize" in refused("fit-lda", corpus.images, *out)
    assert "stage before" in refused("fit-lda", *out)
    assert "to 10000" in refused("codebook", corpus.images, "--words", 10**6, *out, status=2)
    assert "to 255" in refused("fit-lda", corpus.words, "--topics", 256, *out, status=2)
    assert "--alpha" in refused("fit-lda", corpus.words, "--alpha", "nan", *out, status=2)
    assert "does not apply" in refused("segment", corpus.images, "--classes", 3, *out, status=2)
    assert "holds one image" in refused("mask", corpus.topics, "-o", tmp_path / "x.png", status=2)
    assert "FOLDER/" in refused("mask", corpus.topics, "-o", tmp_path / "x.jpg", status=2)
    assert "did you mean 'segment'" in refused("segmnet", status=2)
    foreign = pipe(
        ["codebook", corpus.images, "--words", 12, "--seed", 1],
        ["quantize", corpus.images, "--codebook", "-"],
    )
    assert "another codebook" in refused("infer", "--model", corpus.topics, *out, stdin=foreign)
    assert not list(tmp_path.iterdir())


def test_help_has_examples_and_defaults_and_loads_no_numpy():
    script = f"""
import sys
from click.testing import CliRunner
from tmseg.cli.main import cli
for name in {list(COMMANDS)}:
    text = CliRunner().invoke(cli, [name, "--help"]).output
    assert "Example:" in text and "tmseg " + name in text and "[default:" in text, name
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_scoring_regions_loads_no_compiler():
    script = """
import sys, numpy as np, tmseg
labels = np.arange(64).reshape(8, 8) // 32
assert tmseg.evaluate(labels, labels, boundary_scores="no").scores["ari"] == 1
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_shell_completion():
    words = {
        "_TMSEG_COMPLETE": "bash_complete",
        "COMP_WORDS": "tmseg mask --method c",
        "COMP_CWORD": "3",
    }
    assert run(env=words).split() == [b"plain,connection"]


def test_every_public_name_loads_and_the_core_has_no_torch():
    script = "import sys, tmseg; [getattr(tmseg, n) for n in tmseg.__all__]"
    subprocess.run(
        [sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True
    )


def test_void_for_the_truth_leaves_our_own_pngs_alone(corpus, tmp_path):
    run("mask", corpus.topics, "--iterations", 0, "-o", f"{tmp_path}/")
    options = "--truth", corpus.truth, "--void", 0
    assert scores(tmp_path, *options)["scores"] == scores(corpus.topics, *options)["scores"]


@pytest.mark.parametrize(
    "image", [np.full((9, 9, 3), 200), np.full((9, 9, 3), np.nan), np.zeros((9, 9, 2))]
)
def test_the_api_refuses_what_is_not_an_image(image):
    for method in (tmseg.filterbank_descriptors, tmseg.superpixel_gmm, tmseg.load_tagger().predict):
        with pytest.raises(tmseg.DataError, match="an image"):
            method(image)
