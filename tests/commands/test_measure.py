import csv

import numpy as np
import pytest
import tifffile
from skimage.measure import label, regionprops

from helpers import blobs, call, save
from tmseg.maps.measures import class_measures, region_measures


def table(folder, *options):
    call("measure", folder / "masks", *options, "-o", folder / "out.csv")
    with (folder / "out.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path):
    mask = np.zeros((20, 30), np.uint8)
    mask[2:6, 4:10] = mask[10, 10] = mask[11, 11] = 1
    mask[15:] = 255
    save(tmp_path / "masks/=a.png", mask)
    save(tmp_path / "masks/b.png", np.zeros_like(mask))
    (tmp_path / "names.txt").write_text("metal\n@pore")
    return tmp_path


def test_per_image(folder):
    rows = table(folder, "--names", folder / "names.txt")
    assert list(rows[0]) == ["image", "label", "name", "pixels", "fraction", "regions"]
    assert [list(row.values()) for row in rows] == [
        ["'=a", "0", "metal", "424", "0.9422222222", "1"],
        ["'=a", "1", "'@pore", "26", "0.05777777778", "2"],
        ["b", "0", "metal", "600", "1.0", "1"],
        ["b", "1", "'@pore", "0", "0", "0"],
    ]


def test_per_region_in_units_and_the_files_own_values(folder):
    values = np.full((20, 30, 4), [1000, 1010, 1020, 1030], np.uint16)
    values[2:6, 4:10] += 100
    (folder / "images").mkdir()
    for key in "=a", "b":
        tifffile.imwrite(
            folder / f"images/{key}.tif", values, photometric="minisblack", planarconfig="contig"
        )
    options = "--per", "region", "--pixel-size", 0.5, "--images", folder / "images"
    row = table(folder, *options)[1]
    expected = {"pixels": 24, "area": 6, "centroid_x": 3.25, "centroid_y": 1.75, "box_x": 2}
    expected |= {"box_width": 3, "box_height": 2, "perimeter": 8, "touches_edge": 0}
    expected |= {"equivalent_diameter": 2 * (6 / np.pi) ** 0.5}
    expected |= {"mean_intensity": 1115, "mean_band_4": 1130}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected)
    assert table(folder, *options, "--bands", 2)[1]["mean_intensity"] == "1110.0"


def test_random_maps_agree_with_scikit_image_class_by_class():
    rng = np.random.default_rng(0)
    labels, values = blobs(rng, (40, 50), 25) % 4 - 1, rng.random((40, 50))
    regions, classes = (f(labels, None, {1: values}) for f in (region_measures, class_measures))
    for id_ in range(3):
        expected = regionprops(label(labels == id_), values)
        assert classes["regions"][id_] == len(expected)
        assert classes["mean_intensity"][id_] == pytest.approx(values[labels == id_].mean())
        for ours, theirs in ("perimeter", "perimeter"), ("mean_intensity", "intensity_mean"):
            assert np.allclose(
                regions[ours][regions["label"] == id_], [r[theirs] for r in expected]
            )


@pytest.mark.parametrize("measures", [class_measures, region_measures])
def test_an_image_with_no_labels_has_no_rows(measures):
    columns = measures(np.full((4, 4), -1), 2.0, {1: np.ones((4, 4))})
    assert "pixels" in columns and not any(map(len, columns.values()))
