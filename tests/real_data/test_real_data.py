"""Short checks on MSRC and BSDS. They skip unless TMSEG_DATA is set."""

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import tmseg
from helpers import ROOT, pipe, run, scores
from tmseg.io.masks.berkeley import read_seg
from tmseg.io.masks.class_lists import class_list


@pytest.mark.parametrize(
    ("expected", "predicted"), [(1, "ucm2"), (2, "png"), (3, "segs"), (4, "segs"), (5, "segs")]
)
def test_the_berkeley_benchmarks_own_results(data, tmp_path, expected, predicted):
    bench = data / "bench/data"
    run(
        "evaluate",
        bench / predicted,
        "--truth",
        bench / "groundTruth",
        "--thresholds",
        5,
        "--official",
        tmp_path,
    )
    files = list((bench / f"test_{expected}").glob("eval_*.txt"))
    assert len(files) >= 3
    for path in files:
        tolerance = 0.00001 if "bdry" not in path.name else 0.003 if "img" in path.name else 0.001
        ours, official = np.loadtxt(tmp_path / path.name), np.loadtxt(path)
        np.testing.assert_allclose(
            ours, official, rtol=0, atol=tolerance + 1e-12, err_msg=path.name
        )


def test_gpb_scores_as_published(data):
    truth = data / "BSDS500/data/groundTruth/val"
    found = scores(data / "BSDS500/ucm2/val", "--truth", truth, "--thresholds", 33)["scores"]
    assert found["boundary_ods"] == pytest.approx(0.711, abs=0.002)
    assert found["covering"] == pytest.approx(0.587, abs=0.002)


def test_seg_files_and_stored_boundaries_agree_with_the_mat(data):
    cells = loadmat(data / "BSDS500/data/groundTruth/val/3096.mat")["groundTruth"].ravel()
    for cell in cells:
        drawn = tmseg.thin(tmseg.label_boundaries(cell["Segmentation"][0, 0]))
        assert np.array_equal(drawn, cell["Boundaries"][0, 0])
    path = next((data / "bsds300/human/color").glob("*/3096.seg"))
    labels = read_seg(path.read_bytes(), path.name)
    assert any(np.array_equal(labels + 1, cell["Segmentation"][0, 0]) for cell in cells)


def test_training_on_one_bsds300_annotator(data):
    model = run(
        *("maxent-train", data / "BSDS500/data/images/train", "--features", "slides"),
        *("--truth", data / "bsds300/human/color", "--annotator", 1105, "--sample-size", 20000),
    )
    assert b"images=1 annotator=1105" in run("info", stdin=model)


def test_the_papers_pipe_passes_its_gate(data):
    images = data / "msrc/Images", "--only", ROOT / "configs/msrc-paper140.txt"
    pipe(
        ["codebook", *images],
        ["quantize", *images, "--codebook", "-"],
        ["fit-slda", "--iterations", 100],
        ["mask"],
        ["evaluate", "--truth", data / "msrc/GroundTruth", "--require", "ari>=0.37"],
    )


@pytest.mark.parametrize("method", ["gmm", "contours"])
def test_no_score_falls_below_the_stored_baseline(data, method):
    bench = data / "bench/data"
    labels = run("segment", bench / "images", "--method", method)
    gate = "--baseline", ROOT / f"tests/baselines/{method}.json", "--margin", 0.03
    run("evaluate", "--truth", bench / "groundTruth", *gate, stdin=labels)


@pytest.mark.parametrize("name", ["street", "objects", "cells", "aerial", "micrographs"])
def test_masks_score_one_against_their_rgb_and_id_copies(data, name):
    folder = data / "own" / name
    if not folder.exists():
        pytest.skip(f"TMSEG_DATA has no own/{name}")
    names = class_list(next(folder.glob("*.txt")))
    paths = sorted((folder / "teach/masks").iterdir())[:5]
    rgb = {path.stem: np.asarray(Image.open(path).convert("RGB")) for path in paths}
    ids = {key: colours[..., 0] for key, colours in rgb.items()}
    if names[0].colour:
        for key, colours in rgb.items():
            is_class = [(colours == each.colour).all(axis=2) for each in names]
            ids[key] = np.select(is_class, [each.id for each in names], 255)
    for copies in (rgb, ids):
        assert tmseg.evaluate(copies, paths, names=names).scores["miou"] == 1


def test_msrcs_classes_are_not_taken_for_numbered_objects(data):
    images = sorted((data / "msrc/Images").iterdir())[::90]
    model = tmseg.learn(images, data / "msrc/GroundTruth", features="texture", steps=1)
    assert "grass" in model.ious


def test_texture_takes_no_micrograph_of_the_taught_size_for_another_magnification(data, tmp_path):
    teach, check = data / "own/micrographs/teach", data / "own/micrographs/check"
    if not teach.exists():
        pytest.skip("TMSEG_DATA has no own/micrographs")
    model = tmseg.learn(teach / "images", teach / "masks", features="texture", steps=1)
    tmseg.segment(check / "images", model=model, output=tmp_path / "labels.npz")
    assert not any("scale" in each.notes for each in tmseg.open_artifact(tmp_path / "labels.npz"))
