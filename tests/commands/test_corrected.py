"""`sample`, and `measure --per set --truth`."""

import csv

import numpy as np
import pytest
import tifffile

import tmseg
from helpers import blobs, call, refused, run, save
from tmseg.core.header import Header
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.io.masks.map_planes import NamedArray
from tmseg.io.masks.options import TruthOptions
from tmseg.io.masks.truth import truth_for
from tmseg.stages.measuring import Measurement
from tmseg.stages.run import Run
from tmseg.stages.sampling import untaught

OBJECTS = {"per": "set", "objects": True}


def grains(count, small=True):
    """As many numbered squares of side 6 and, unless they were missed, of side 2."""
    mask = np.zeros((20, 120), np.uint16)
    for at in range(count):
        mask[1:7, 8 * at + 1 : 8 * at + 7] = at + 1
        mask[10:12, 8 * at + 1 : 8 * at + 3] = (at + 101) * small
    return mask


@pytest.fixture
def sets():
    """A model that misses every small grain, and the truth."""
    return [{f"i{n}": grains(n + 2, small) for n in range(10)} for small in (False, True)]


def some_of(masks, *numbers):
    return {f"i{n}": masks[f"i{n}"] for n in numbers}


def test_a_few_masks_correct_every_figure(sets, tmp_path):
    found, true = sets
    images = {key: (mask > 100).astype(np.uint8) * 40 + 10 for key, mask in true.items()}
    options = OBJECTS | {"images": images, "size": "area", "percentiles": [25, 75]}
    (plain,), (right,) = (tmseg.measure(each, **options) for each in sets)
    (row,) = tmseg.measure(found, truth=some_of(true, 0, 1, 2, 4), **options)
    for name in "count count_per_image area area_fraction mean d25 d75 mean_intensity".split():  # noqa: SIM905
        assert row[name] == pytest.approx(right[name]), name
        assert row[f"{name}_low"] <= right[name] <= row[f"{name}_high"]
        assert row[f"{name}_plain"] == plain[name]
    assert (plain["d25"], row["d25"], row["checked"], row["images"]) == (36, 4, 4, 10)
    assert row["count_per_image_specimen_low"] < row["count_per_image_low"] < 13
    assert (
        "leaves out the model's own error" in plain["interval"] and "leaves" not in row["interval"]
    )


def test_the_command_says_what_to_do_next(sets, tmp_path):
    for key in sets[0]:
        save(tmp_path / f"found/{key}.png", sets[0][key])
    command = "measure", tmp_path / "found", "--objects", "--per", "set", "-o", tmp_path / "a.csv"
    assert "leaves out the model's own error" in call(*command)
    run("sample", "found", "--objects", "--count", 4, "-o", "check.csv", cwd=tmp_path)
    drawn = (tmp_path / "check.csv").read_text().split()[1:]
    for key in drawn:
        save(tmp_path / f"truth/{key}_mask.png", sets[1][key])
    assert "about 3 more to check would halve" in call(*command, "--truth", tmp_path / "truth")
    assert len(tmseg.measure(tmp_path / "found", only=tmp_path / "check.csv", objects=True)) == 8
    more = [row["image"] for row in tmseg.sample(sets[0], objects=True, count=7)]
    assert more[:4] == drawn and more[:5] != [
        r["image"] for r in tmseg.sample(sets[0], objects=True, seed=1)
    ]


def test_each_group_is_corrected_by_its_own_checks(sets):
    found, true = sets
    groups = {key: "abc"[min(n // 4, 2)] for n, key in enumerate(found)}
    found |= some_of(true, 0, 1, 2, 3)  # The model is right on group a.
    checked = some_of(true, 0, 1, 3, 4, 5, 7)
    a, b, c = tmseg.measure(found, truth=checked, groups=groups, versus="a", **OBJECTS)
    assert [row["count_per_image"] for row in (a, b, c)] == [7, 15, None]
    assert (c["checked"], c["count_per_image_plain"]) == (0, 10.5)
    assert b["count_per_image_difference_low"] < b["count_per_image_difference"] == 8
    drawn = tmseg.sample(found, objects=True, groups=groups, count=2)
    assert sorted(groups[row["image"]] for row in drawn) == list("aabbcc")


def test_taught_images_are_no_checks(sets, caplog):
    found, true = sets
    found |= some_of(true, 0, 1)  # The model knows these by heart.
    records = [
        tmseg.Record(
            key,
            tmseg.Kind.LABELS,
            tmseg.Geometry.plain(mask.shape),
            {"labels": np.sign(mask).astype(int)},
            {"taught": key < "i2"},
        )
        for key, mask in found.items()
    ]
    source = tmseg.Source.of(Header(tmseg.Kind.LABELS), records)
    assert untaught(source, Run()) == list(found)[2:]

    def table(*numbers):
        masks = {
            key: [NamedArray(key, np.sign(mask))] for key, mask in some_of(true, *numbers).items()
        }
        truth = truth_for(source, masks, TruthOptions(), complete=False)
        return list(
            Measurement(source, MeasureSettings(per="set", keep=("1",)), Run(), truth=truth)
            .results()[0]
            .rows()
        )

    assert table(0, 1, 3, 5, 6) == table(3, 5, 6)
    assert "learnt from them: i0, i1" in caplog.text
    with pytest.raises(tmseg.DataError, match="cannot check it"):
        table(0, 1)


def test_classes_meet_by_name_and_a_missed_class_gets_a_row(tmp_path):
    masks = {
        key: np.repeat([0, 1, 2], [10 - n, 6 + n, 4])[None].repeat(8, 0).astype(np.uint8)
        for n, key in enumerate("abc")
    }
    for key, mask in masks.items():
        save(tmp_path / f"truth/{key}.png", mask)
        save(tmp_path / f"found/{key}.png", (mask == 0).astype(np.uint8))
    (tmp_path / "truth/labelmap.txt").write_text("sea\nland\nice\n")
    (tmp_path / "found/labelmap.txt").write_text("land\nsea\n")
    rows = tmseg.measure(tmp_path / "found", truth=tmp_path / "truth", per="set")
    found = {row["name"]: (row["area_fraction_plain"], row["area_fraction"]) for row in rows}
    assert found == {"land": (0.55, 0.35), "sea": (0.45, 0.45), "ice": (0, 0.2)}


def test_strokes_are_refused_as_checks():
    labels = {key: blobs(np.random.default_rng(0), (20, 20), 3) for key in "abc"}
    strokes = {key: np.where(np.arange(20) < 3, labels[key], -1) for key in "ab"}
    with pytest.raises(tmseg.DataError, match="mostly void"):
        tmseg.measure(labels, truth=strokes, per="set")


@pytest.fixture
def scene(tmp_path):
    """A map in metres that takes a third of the true class 1 for class 0, and the truth."""
    true = (blobs(np.random.default_rng(0), (256, 256), 150) % 3).astype(np.uint8)
    found = np.where((true == 1) & (np.arange(256) % 12 < 4), 0, true)
    keys = 1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633
    tags = [
        (33550, "d", 3, (10, 10, 0)),
        (33922, "d", 6, (0, 0, 0, 5e5, 5e6, 0)),
        (34735, "H", 12, keys),
    ]
    tifffile.imwrite(tmp_path / "map.tif", found, extratags=tags)
    return tmp_path / "map.tif", true


def check_map(row, true):
    assert row["area_plain"] < row["area_low"] < (true == 1).sum() / 100 < row["area_high"]
    assert (row["area_unit"], row["users_accuracy"]) == ("ha", 1)
    assert row["producers_accuracy_low"] < 2 / 3 < row["producers_accuracy_high"] < 0.9


def test_points_on_a_map(scene, tmp_path):
    (path, true), file = scene, tmp_path / "points.csv"
    points = tmseg.sample(path, of="points", count=100, output=file)
    mapped = tifffile.imread(path)
    assert np.bincount([mapped[p["y"], p["x"]] for p in points]).tolist() == [100] * 3
    assert all(p["map_x"] == 5e5 + 10 * p["x"] + 5 and p["class"] is None for p in points)
    assert "has the class ''" in refused("measure", path, "--per", "set", "--truth", file)
    with file.open("w") as filled:
        rows = ([p["x"], p["y"], true[p["y"], p["x"]]] for p in points)
        csv.writer(filled, delimiter=";").writerows([["X", "Y", "Class"], *rows, [0, 0, "void"]])
    rows = tmseg.measure(path, per="set", truth=file, area_unit="ha")
    check_map(rows[1], true)
    assert sum(row["area"] for row in rows) == pytest.approx(256**2 / 100)
    assert "edited" in refused("sample", path, "--of", "points", "-o", file)
    sparse = np.full(true.shape, -1)
    for p in points:
        sparse[p["y"], p["x"]] = true[p["y"], p["x"]]
    assert tmseg.measure(path, per="set", truth=sparse, area_unit="ha") == rows


def test_windows_on_a_map(scene, tmp_path):
    (path, true), file = scene, tmp_path / "windows.csv"
    sparse, outside_wrong = np.full(true.shape, -1), np.zeros_like(true)
    for row in tmseg.sample(path, of="windows", side=32, count=14, output=file):
        at = np.s_[row["y"] : row["y"] + 32, row["x"] : row["x"] + 32]
        sparse[at] = outside_wrong[at] = true[at]
        assert row["wkt"].startswith(f"POLYGON(({5e5 + 10 * row['x']} {5e6 - 10 * row['y']},")
    options = {"per": "set", "area_unit": "ha", "keep": 1, "images": {"map": true * np.uint8(50)}}
    for given in {"truth": sparse}, {"truth": outside_wrong, "windows": file}:
        (row,) = tmseg.measure(path, **options, **given)
        check_map(row, true)
        assert row["mean_intensity"] == 50
    assert row["checked"] == 14


def test_the_windows_edges_do_not_inflate_a_count(tmp_path):
    rng, true = np.random.default_rng(0), np.zeros((390, 390), np.uint16)
    for number, (y, x) in enumerate(np.argwhere(rng.random((30, 30)) < 0.8) * 13, 1):
        true[y : y + 11, x : x + 11] = number
    found = true * (true % 2)
    tmseg.sample(found, objects=True, of="windows", side=32, count=40, output=tmp_path / "w.csv")
    (row,) = tmseg.measure(found, truth=true, windows=tmp_path / "w.csv", **OBJECTS)
    assert (
        row["count_plain"] < 0.7 * row["count_low"]
        and row["count_low"] < true.max() < row["count_high"] < 1.25 * true.max()
    )
