"""`evaluate` as a command: formats of truth and predictions, outputs and gates."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

import tmseg
from helpers import attempt, blobs, refused, run, save, scores

SHAPE = 120, 160
PERFECT = {"pair_f1": 1, "ari": 1, "covering": 1, "pri": 1, "vi": 0, "boundary_ods": 1}


def regions(seed):
    return blobs(np.random.default_rng(seed), SHAPE, 4).astype(np.uint8)


def lines(labels):
    return tmseg.thin(tmseg.label_boundaries(labels))


def seg_text(labels):
    rows = [
        f"{label} {y} {np.flatnonzero(row == label)[0]} {np.flatnonzero(row == label)[-1]}"
        for y, row in enumerate(labels)
        for label in np.unique(row)
    ]
    return "\n".join(["format ascii cr", f"width {SHAPE[1]}", f"height {SHAPE[0]}", "data", *rows])


@pytest.fixture
def sets(tmp_path):
    for seed, key in enumerate("abc"):
        save(tmp_path / "truth" / f"{key}.png", regions(seed))
        save(tmp_path / "good" / f"{key}.png", regions(seed))
        save(tmp_path / "worse" / f"{key}.png", regions(9 if key == "b" else seed))
    return tmp_path


def test_every_format_of_several_annotators_gives_the_same_scores(tmp_path):
    drawn = [regions(1), regions(2)]
    cells = np.empty((1, 2), object)
    for i, labels in enumerate(drawn):
        cells[0, i] = {"Segmentation": labels + 1, "Boundaries": lines(labels)}
        save(tmp_path / f"png/{i}/x.png", labels)
        save(tmp_path / f"edges/{i}/x.png", lines(labels))
        (tmp_path / f"human/color/{i}").mkdir(parents=True)
        (tmp_path / f"human/color/{i}/x.seg").write_text(seg_text(labels), newline="\r\n")
    (tmp_path / "mat").mkdir()
    savemat(tmp_path / "mat/x.mat", {"groundTruth": cells})
    predicted = save(tmp_path / "predicted/x.png", np.roll(regions(1), 1, axis=0))
    mat, png, seg, edges = (
        scores(predicted, "--truth", tmp_path / name)["scores"]
        for name in ("mat", "png", "human/color", "edges")
    )
    assert mat == png == seg and 0.3 < mat["boundary_ods"] < 0.9
    assert edges == {name: mat[name] for name in ("boundary_ods", "boundary_ois")}
    one = scores(predicted, "--truth", tmp_path / "human/color", "--annotator", 0)["scores"]
    assert one["covering"] > 0.95 > mat["covering"]
    assert "separate sets" in refused("evaluate", predicted, "--truth", tmp_path / "human")


def test_boundary_pngs_of_both_depths_and_thick_ones(sets):
    for seed, key in enumerate("abc"):
        line = lines(regions(seed))
        save(sets / f"8/{key}.png", line * np.uint8(200))
        save(sets / f"16/{key}.png", line * np.uint16(200 * 257))
        save(sets / f"thick/{key}.png", np.uint8(ndimage.gaussian_filter(line * 1.0, 2.5) * 800))
    eight, sixteen = (scores(sets / name, "--truth", sets / "truth") for name in ("8", "16"))
    assert eight["curve"] == sixteen["curve"] and eight["scores"]["boundary_ods"] == 1
    assert eight["curve"]["recall"][77:79] == [1, 0]
    assert (
        scores(sets / "thick", "--truth", sets / "truth", "--nms")["scores"]["boundary_ods"] > 0.93
    )


def test_a_png_that_could_be_either_needs_kind(sets):
    noise = save(sets / "n/a.png", np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8))
    assert "--kind" in refused("evaluate", noise, "--truth", sets / "truth")
    found = scores(noise, "--truth", sets / "truth", "--kind", "boundaries", "--thresholds", 5)
    assert found["coverage"]["truth_without_prediction"] == 2 and "ari" not in found["scores"]


def test_truth_with_void_against_itself_is_perfect_and_all_void_has_no_score(sets):
    save(sets / "truth/void.png", np.full(SHAPE, 2, np.uint8))
    found = scores(sets / "truth", "--truth", sets / "truth", "--void", 2, "--shared-ids")
    expected = PERFECT | {"accuracy": 1, "miou": 1, "class_f1": 1}
    assert {name: found["scores"][name] for name in expected} == expected
    assert found["images"]["void"] == {} and found["coverage"]["all_void"] == ["void"]


def test_msrc_colours_are_matched_exactly(tmp_path):
    colours = np.uint8([(0, 128, 0), (0, 0, 128), (128, 0, 128), (0, 0, 0)])[regions(0)]
    colours[0, :7] = 0, 127, 0
    save(tmp_path / "truth/x_GT.bmp", colours)
    predicted = save(tmp_path / "x.png", np.minimum(regions(0), 1))
    done = attempt(
        "evaluate", predicted, "--truth", tmp_path / "truth", "--match=one-to-one", "--json"
    )
    found = json.loads(done.stdout)
    assert b"(0, 127, 0) on 7 pixels" in done.stderr
    assert set(found["classes"]) == {"grass", "cow"} and found["scores"]["miou"] == 1
    assert "boundary_ods" not in found["scores"]


def test_unusable_truth_is_named(sets):
    command = "evaluate", sets / "good", "--truth", sets / "truth"
    save(sets / "truth/b.png", regions(1).T)
    assert "transposed" in refused(*command)
    save(sets / "truth/b.png", regions(1)[1:])
    assert "b.png: the truth is 160x119" in refused(*command)
    (sets / "truth/b.png").unlink()
    assert "no truth for b" in refused(*command)
    save(sets / "truth/b.jpg", regions(1))
    assert "JPEG is lossy" in refused(*command)


def test_the_table_and_the_files(sets):
    for folder in ("truth", "worse"):
        shutil.copy(sets / folder / "a.png", sets / folder / "=1+1.png")
    command = "evaluate", sets / "worse", "--truth", sets / "truth"
    table = run(*command, "--per-image", "-o", sets / "s.csv", "--official", sets / "official")
    assert b"one region" in table and b"4 images scored" in table
    assert (sets / "s.csv").read_text().splitlines()[1].startswith("'=1+1,1.0,")
    assert np.loadtxt(sets / "official/eval_cover_img.txt")[:, 2].argmin() == 2
    run(*command, "-o", sets / "$old$.json")
    run(*command, "--plot", sets / "pr.png", "--compare", sets / "$old$.json")
    assert Image.open(sets / "pr.png").size == (720, 720)


def test_require(sets):
    command = "evaluate", sets / "worse", "--truth", sets / "truth", "-o", sets / "s.json"
    message = refused(*command, "--require", "ari>0.1", "--require", "covering>=0.99", status=3)
    assert "covering>=0.99" in message and " b (" in message and "ari" not in message
    assert not (sets / "s.json").exists() and (sets / "s.failed.json").exists()
    assert "does not apply" in refused(*command, "--require", "miou>=0", status=3)
    assert "did you mean 'covering'" in refused(*command, "--require", "coverage>=0", status=2)
    assert "in quotes" in refused(*command, "--require", "ari>=nan", status=2)
    (sets / "only.txt").write_text("a\nz\n")
    assert "lacks: z" in refused(
        *command, "--only", sets / "only.txt", "--require", "ari>0", status=3
    )
    run(*command, "--require", " vi <= 5 ")


def test_baseline(sets):
    def against(predicted, baseline):
        return (
            "evaluate",
            sets / predicted,
            "--truth",
            sets / "truth",
            "--baseline",
            sets / baseline,
        )

    for name in ("good", "worse"):
        run("evaluate", sets / name, "--truth", sets / "truth", "-o", sets / f"{name}.json")
    run(*against("good", "worse.json"))
    run(*against("worse", "good.json"), "--margin", 1)
    message = refused(*against("worse", "good.json"), "--margin", 0.01, status=3)
    assert "vi<=0.0100" in message and "  b (+" in message
    refused(*against("worse", "good.json"), "--margin", "nan", status=2)
    assert "tolerance" in refused(*against("good", "good.json"), "--tolerance", 0.01)
    assert "is an input" in refused(*against("good", "good.json"), "-o", sets / "good.json")
    (sets / "worse/c.png").unlink()
    assert "missing: c" in refused(*against("worse", "worse.json"), status=3)
    run("evaluate", sets / "worse", "--truth", sets / "truth", "-o", sets / "fewer.json")
    assert "other images" in refused(*against("good", "fewer.json"))
    save(sets / "truth/a.png", regions(7))
    assert "other truth for a" in refused(*against("good", "good.json"))
    (sets / "empty.json").write_text('{"scores": {}}')
    assert "not the JSON" in refused(*against("good", "empty.json"))


def test_a_gate_fails_on_images_that_went_missing(corpus, tmp_path):
    shutil.copytree(corpus.images, tmp_path / "images")
    (tmp_path / "images/c.png").write_bytes(b"broken")
    gate = "--truth", corpus.truth, "--require", "ari>=0"
    run("superpixel-gmm", tmp_path / "images", "--skip-bad", "-o", f"{tmp_path}/out/")
    assert "skipped as unreadable: c" in refused("evaluate", tmp_path / "out", *gate, status=3)
    (tmp_path / "out/a.png").unlink()
    assert "missing images: a" in refused("evaluate", tmp_path / "out", *gate, status=3)
