"""`objects`, and the object scores in `evaluate`, gates and `compare`."""

import csv
import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.segmentation import expand_labels

import tmseg
from helpers import arrays, pipe, refused, run, save, scores
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, Kind
from tmseg.core.raster import Raster
from tmseg.core.records import Record, Source
from tmseg.core.settings.objects import ObjectSettings
from tmseg.report.overlays import OUTCOMES
from tmseg.stages.objects import find_objects
from tmseg.stages.run import Run


def cells(count=3, gap=0):
    """Numbered discs in a row, each overlapping the next unless there is a `gap`."""
    y, x = np.indices((40, 150))
    distances = np.array([np.hypot(y - 20, x - 15 - (19 + gap) * n) for n in range(count)])
    return ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 11)).astype(np.uint16)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for count in range(2, 7):
        save(tmp_path / f"truth/{count}.png", cells(count))
        save(tmp_path / f"labels/{count}.png", (cells(count) > 0) * np.uint8(255))
    return tmp_path


def coco(path, classes):
    shapes = [
        {"id": n, "image_id": 1, "category_id": id_}
        | {"segmentation": [[10 * n, 5, 10 * n + 10, 5, 10 * n + 10, 15, 10 * n, 15]]}
        for n, id_ in enumerate(classes, 1)
    ]
    image = {"id": 1, "file_name": "a.png", "height": 20, "width": 60}
    names = [{"id": 1, "name": "live"}, {"id": 2, "name": "dead"}]
    path.write_text(json.dumps({"images": [image], "annotations": shapes, "categories": names}))
    return path


def test_objects_pipe_into_evaluate(here):
    scoring = "evaluate", "--truth", "truth", "--objects", "--json"
    found = json.loads(pipe(["objects", "labels"], scoring))
    assert found["scores"]["object_f1_75"] == found["scores"]["miou"] == 1
    assert found["objects"]["matched"] == 20
    run("objects", "labels", "--no-split", "-o", "whole/")
    whole = scores("whole", "--truth", "truth", "--objects")
    assert whole["objects"]["found"] == 5 and whole["images"]["4"]["count_error"] == 0.75
    run("mask", "labels", "-o", "classes.npz")
    assert "tmseg objects" in refused("evaluate", "classes.npz", "--truth", "truth", "--objects")


def test_the_options_and_the_python_call(here):
    labels = np.array([0, 1, 1, 2])[cells()].astype(np.uint8)
    labels[0, -2:] = 1
    save(here / "a.png", labels)
    (here / "classes.txt").write_text("background\nlive\ndead\n")
    for flags, options, count in (
        ([], {}, 4),
        (["--no-split"], {"split": False}, 3),
        (["--min-area", 3], {"min_area": 3}, 3),
        (["--keep", "dead"], {"keep": "dead"}, 1),
    ):
        run("objects", "a.png", "--names", "classes.txt", *flags, "-o", "out.png")
        written = np.array(Image.open("out.png"))
        assert written.max() == count and written.dtype.itemsize > 1
        assert np.array_equal(tmseg.objects(labels, names="classes.txt", **options), written)
    assert "'dead'" in refused(
        "objects", "a.png", "--names", "classes.txt", "--keep", "ded", status=2
    )


@pytest.mark.parametrize("output", ["found.npz", "found.tif", "found.png"])
@pytest.mark.parametrize("first", ["background", "soil"])
def test_what_is_in_no_object_is_not_exported(here, output, first):
    labels = np.array([0, 1, 1, 2])[cells(gap=5)].astype(np.uint8)
    labels[0, -2:] = 1
    save(here / "a.png", labels)
    (here / "classes.txt").write_text(f"{first}\nlive\ndead\n")
    flags = "--names", "classes.txt", "--keep", "live", "--min-area", 9
    run("objects", "a.png", *flags, "-o", output)
    run("export", output, "--format", "geojson", "-o", "a.geojson")
    features = json.loads((here / "a.geojson").read_text())["features"]
    assert [each["properties"]["name"] for each in features] == ["live", "live"]


def test_annotated_objects_stay_apart(here):
    run("objects", coco(here / "a.json", [1, 1, 1]), "-o", "a.npz")
    assert arrays("a.npz", "objects")["a"].max() == 3


def test_a_match_needs_the_right_class(here):
    truth, found = coco(here / "t.json", [1, 1, 2, 2]), coco(here / "f.json", [1, 1, 1, 2])
    result = scores(found, "--truth", truth, "--objects")
    assert result["scores"]["object_f1"] == 0.75 and result["objects"]["wrong_class"] == 1
    live, dead = (result["classes"][name] for name in ("live", "dead"))
    assert (live["object_f1"], dead["found"], dead["count_error"]) == (0.8, 1, 0.5)
    assert b"object_f1_75  object_ap" in run("evaluate", found, "--truth", truth, "--per-class")


def test_gates_and_intervals(here):
    truth = "--truth", "truth", "--objects"
    for name, flags in ("split", []), ("whole", ["--no-split"]):
        run("objects", "labels", *flags, "-o", f"{name}.npz")
        run("evaluate", f"{name}.npz", *truth, "-o", f"{name}.json")
    run("evaluate", "split.npz", *truth, "--baseline", "whole.json", "--require", "count_error<0.1")
    lines = refused("evaluate", "whole.npz", *truth, "--baseline", "split.json", status=3)
    assert "count_error<=0.0000" in lines and max(map(len, lines.splitlines())) < 100
    with pytest.raises(tmseg.GateError) as failure:
        tmseg.evaluate("whole.npz", "truth", objects=True, require="object_f1>0.9")
    assert failure.value.scores.scores["object_f1"] < 0.1
    compared = json.loads(run("compare", "split.json", "whole.json", "--json"))
    error = compared["differences"]["whole.json"]["count_error"]
    assert 0.5 <= error["low"] < error["difference"] < error["high"] <= 5 / 6
    save(here / "truth/3.png", np.minimum(cells(3), 2))
    assert "other truth for 3" in refused(
        "evaluate", "split.npz", *truth, "--baseline", "split.json"
    )


@pytest.mark.parametrize(("axes", "true"), [("ZYX", 3), ("TYX", 11)])
def test_stacks_are_linked_and_scored(here, axes, true):
    numbers = np.array([cells(3), cells(3), np.roll(cells(3), 2, 1), cells(2)])
    for name, values in ("t.tif", numbers), ("l.tif", (numbers > 0).astype(np.uint8)):
        tifffile.imwrite(name, values, imagej=True, metadata={"axes": axes})
    run("objects", "l.tif", "-o", "o.tif")
    assert (tifffile.imread("o.tif") == numbers).mean() > 0.995
    result = scores("o.tif", "--truth", "t.tif", "--objects", "-o", "s.json")
    assert result["objects"]["true"] == result["objects"]["matched"] == true
    assert result["scores"]["miou"] == 1 and result["coverage"]["scored"] == 4
    assert b"object_f1" in run("compare", "s.json", "s.json")


@pytest.mark.parametrize(
    "flags",
    [["--nms"], ["--thresholds", 5], ["--per-class"],
     ["--tolerance", 0.01, "--boundary-scores", "no"],
     ["--boundary-scores", "no", "--require", "boundary_ods>0"]],
)  # fmt: skip
def test_an_option_that_would_do_nothing_is_refused(here, flags):
    assert flags[0] in refused("evaluate", "labels", "--truth", "labels", *flags, status=2)


def test_compare_shows_only_scores_that_there_are(here):
    run("evaluate", "labels", "--truth", "labels", "-o", "s.json")
    assert "miou" in refused("compare", "s.json", "--scores", "ari,miou", status=2)
    shown = json.loads(run("compare", "s.json", "--scores", "ari", "--json"))
    assert shown["runs"]["s.json"]["scores"] == {"ari": 1}


def balls(*centres, radius=10, shape=(24, 32, 64), step=2):
    """Numbered balls, on planes that are `step` pixels apart."""
    places = np.moveaxis(np.indices(shape), 0, -1) * (step, 1, 1)
    distances = np.array([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    return ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < radius)).astype(np.uint16)


def calibrated(name, values, axes="ZYX", step=1.0):
    """With pixels of half a micron."""
    metadata = {"axes": axes, "spacing": step, "unit": "um"}
    tifffile.imwrite(name, values, imagej=True, resolution=(2, 2), metadata=metadata)
    return name


@pytest.mark.parametrize(
    "ground, cell, flags",
    [(1, 2, []), (2, 1, []), (255, 0, []), (1, 2, ["--names", "classes.txt"])],
)
def test_the_ground_is_never_cut_into_objects(here, ground, cell, flags):
    (here / "classes.txt").write_text("void\nLabel 1\nLabel 2\n")
    save(here / "a.tif", np.where(cells(), cell, ground).astype(np.uint8))
    assert "--keep" in refused("objects", "a.tif", *flags, "-o", "o.tif")
    run("objects", "a.tif", *flags, "--keep", cell, "-o", "o.tif")
    assert (tifffile.imread("o.tif") == cells()).mean() > 0.995


def test_touching_bodies_are_cut_in_3d_where_planes_are_close(here, caplog):
    true = balls((13, 16, 16), (31, 16, 16), (22, 16, 45))
    mask = np.sign(true).astype(np.uint8)
    caplog.set_level("INFO", "tmseg")
    found = tmseg.objects(calibrated("close.tif", mask))
    assert "in 3-D" in caplog.text and "linked" not in caplog.text
    assert tmseg.evaluate(found, calibrated("t.tif", true), objects=True).scores["object_f1"] == 1
    assert tmseg.objects(calibrated("far.tif", mask, step=9)).max() == 2
    assert tmseg.objects(mask, axes="ZYX").max() == 2 and "--pixel-size" in caplog.text
    assert np.array_equal(tmseg.objects(mask, axes="ZYX", pixel_size="1x1x2"), found)


def test_numbered_planes_become_bodies_and_bodies_stay(here):
    true = balls((13, 16, 16), (31, 16, 16), (22, 16, 45))
    assert tmseg.objects(calibrated("t.tif", true), objects=True, split=False).max() == 3
    true = balls((22, 16, 16), (22, 16, 35))
    afresh = np.array([np.array([0, 1 + z % 2, 2 - z % 2])[p] for z, p in enumerate(true)], "u2")
    with pytest.raises(tmseg.DataError, match="numbered afresh"):
        tmseg.objects(calibrated("a.tif", afresh), objects=True, split=False)
    found = tmseg.objects("a.tif", objects=True, split=False, numbering="plane")
    assert found.max() == 2 and len(set(zip(found.ravel(), true.ravel()))) == 3


@pytest.mark.parametrize("grow", [4, "2um", "2000 nm"])
def test_objects_grow_until_they_meet_and_keep_their_numbers(here, grow):
    nuclei = cells(gap=8) * np.uint16(7)
    run("objects", calibrated("n.tif", nuclei, "YX"), "--objects", "--grow", grow, "-o", "c.tif")
    assert np.array_equal(tifffile.imread("c.tif"), expand_labels(nuclei, 4))
    bodies = balls((13, 16, 16), (31, 16, 24), radius=7)
    found = tmseg.objects(calibrated("b.tif", np.sign(bodies)), grow=grow)
    assert np.array_equal(found, expand_labels(bodies, 4, spacing=(2, 1, 1)))


def test_a_least_size_may_have_a_unit(here):
    mask = np.zeros((3, 20, 20), np.uint8)
    mask[:2, 2:6, 2:6] = mask[:2, 10:13, 10:15] = 1
    plane, stack = calibrated("p.tif", mask[0], "YX"), calibrated("s.tif", mask)
    assert [tmseg.objects(plane, min_area=a).max() for a in ("3.75um2", "4 µm²", "5um^2")] == [
        2,
        1,
        0,
    ]
    assert [tmseg.objects(stack, min_area=a).max() for a in ("7.5um3", "8um3", 33)] == [2, 1, 0]
    for name, flags, said in (
        (stack, ["--min-area", "4um2"], "um3"),
        (plane, ["--min-area", "4um"], "5um2"),
        (plane, ["--grow", "-1"], "5um"),
        ("labels", ["--grow", "2um"], "--pixel-size"),
    ):
        assert said in refused("objects", name, *flags, "-o", "o.npz", status=2)


def test_keep_is_refused_where_ids_differ_between_images(here):
    rng = np.random.default_rng(0)
    for name in "ab":
        blocks = rng.integers(0, 255, (2, 2, 3), np.uint8)
        save(here / f"photos/{name}.png", blocks.repeat(24, 0).repeat(24, 1))
    run("segment", "photos", "--method", "contours", "-o", "regions/")
    shutil.copytree(
        "regions", "loose", ignore=lambda _, names: [n for n in names if ".png" not in n]
    )
    for folder in "regions", "loose", "truth":
        assert "--shared-ids" in refused("objects", folder, "--keep", 1, "-o", "o.npz", status=2)
    run("objects", "truth", "--keep", 1, "--shared-ids", "-o", "o.npz")
    run("mask", "labels", "-o", "clean/")
    for flags in [], ["--keep", 1]:
        run("objects", "clean", *flags, "-o", "o.npz")
        assert arrays("o.npz", "objects")["3"].max() == 3


@pytest.mark.parametrize(
    "undrawn, flags", [(0, ["--truth-void", "empty-planes"]), (255, ["--truth-void", 255])]
)
def test_a_few_drawn_planes_are_truth_enough(here, undrawn, flags):
    found = balls((22, 16, 16), (22, 16, 45))
    drawn = np.full_like(found, undrawn)
    drawn[9], drawn[13] = found[9], found[13] == 2
    paths = calibrated("f.tif", found), "--truth", calibrated("t.tif", drawn)
    result = scores(*paths, "--objects", *flags)
    assert (result["objects"]["matched"], result["objects"]["false"]) == (3, 1)
    assert result["coverage"]["scored"] == 2


def test_the_table_suits_a_count_and_the_json_keeps_every_key(here):
    run("objects", "labels", "--no-split", "-o", "whole/")
    arguments = "whole", "--truth", "truth", "--objects"
    table, document = run("evaluate", *arguments).decode(), scores(*arguments)
    assert "found over true: count 0.25 (-75%)" in table and document["bias"]["count_bias"] == -0.75
    for name in "pri", "vi", "dice", "mean_accuracy":
        assert name in document["scores"] and name not in table.split()
    run("evaluate", *arguments, "--require", "mean_recall>0.9")


def test_a_sheet_marks_missed_and_false_objects(here):
    found = cells(3, gap=9)
    save(here / "f.png", found * (found != 1))
    save(here / "t.png", found * (found != 3))
    run("render", "f.png", "--truth", "t.png", "--objects", "-o", "sheet.png")
    sheet = np.array(Image.open("sheet.png").convert("RGB"))
    for outcome, colour in OUTCOMES.items():
        pixels = (sheet == colour).all(axis=2).sum()
        assert pixels > (1000 if outcome.name in ("MISSED", "FALSE") else 100)


def test_a_film_is_tracked_and_its_paths_are_drawn(here):
    y, x = np.indices((48, 150))
    film = [np.hypot(y - 24, x - 12 - 20 * t) < 8 for t in range(4)]
    film += [np.hypot(abs(y - 24) - 9, x - 12 - 20 * t) < 5.7 for t in (4, 5)]
    run("objects", calibrated("f.tif", np.array(film, np.uint8), "TYX"), "-o", "tracks.tif")
    rows = csv.DictReader(run("measure", "tracks.tif", "--per", "track").decode().splitlines())
    assert [(row["frames"], row["mother"]) for row in rows] == [("4", ""), ("2", "1"), ("2", "1")]
    run("render", "tracks.tif", "--pixel-size", 1, "-o", "frames/")
    first, fourth = (np.array(Image.open(f"frames/f@t{t}.png").convert("RGB")) for t in (1, 4))
    assert fourth[24, 14:60].any(axis=1).all() and not fourth[24, 85:].any()
    assert not first[24, 25:].any()


def test_a_large_map_gives_the_objects_of_a_whole_one(monkeypatch):
    monkeypatch.setattr("tmseg.stages.objects._WINDOW", 32)
    labels = np.sign(cells(6)).astype(np.int32)
    large = Raster("a", labels.shape, labels.dtype, labels.__getitem__)
    record = Record("a", Kind.LABELS, Geometry.plain(labels.shape), {"labels": large})
    found = find_objects(Source.of(Header(Kind.LABELS), [record]), ObjectSettings(grow=3), Run())
    assert np.array_equal(found.load("a").arrays["objects"][:, :], tmseg.objects(labels, grow=3))


@pytest.mark.parametrize("name, depth", [("a.png", "u1"), ("a.tif", "u2"), ("a.jpg", "u1")])
def test_photographs_are_sent_to_segment(here, name, depth):
    noise = np.random.default_rng(0).normal(0, 6, (40, 150))
    save(here / name, (30 + 120 * (cells() > 0) + noise).astype(depth))
    assert "segment --objects" in refused("objects", name, "-o", "o.npz")
