import csv

import numpy as np
import pytest
import tifffile
from scipy import stats
from scipy.spatial.transform import Rotation
from scipy.special import elliprg

import tmseg
from helpers import call, refused, save
from tmseg.core.calibration import Calibration
from tmseg.core.geometry import Geometry
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.planes import Plane
from tmseg.core.records import Record, Source
from tmseg.core.settings.measuring import MeasureSettings
from tmseg.stages.measuring import Measurement
from tmseg.stages.run import Run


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
    assert list(rows[0])[:7] == ["image", "label", "name", "pixels", "fraction", "regions", "unit"]
    assert [list(row.values())[:6] for row in rows] == [
        ["'=a", "0", "metal", "424", "0.9422222222", "1"],
        ["'=a", "1", "'@pore", "26", "0.05777777778", "2"],
        ["b", "0", "metal", "600", "1.0", "1"],
        ["b", "1", "'@pore", "0", "0.0", "0"],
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


def has(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def squares(*sides):
    """A mask with a square of each side, in a row."""
    mask = np.zeros((20, 100), np.uint8)
    for place, side in enumerate(sides):
        mask[2 : 2 + side, 2 + 14 * place : 2 + 14 * place + side] = 1
    return mask


def test_python_gives_the_commands_rows(folder):
    rows = tmseg.measure(folder / "masks", per="region", pixel_size="2.5 \u00b5m")
    written = table(folder, "--per", "region", "--pixel-size", "2.5um")
    assert list(rows[0]) == list(written[0])
    assert [list(map(str, row.values()))[1:] for row in rows] == [
        list(row.values())[1:] for row in written
    ]
    has(rows[1], unit="um", area=150, feret_min=10, feret_max=2.5 * 52**0.5, orientation=0)


def test_filters_say_what_they_left_out_and_keep_the_numbers(folder):
    save(folder / "masks/b.png", np.pad(np.ones((3, 3), np.uint8), ((0, 17), (0, 27))))
    options = "--names", folder / "names.txt", "--keep", "@pore", "--min-area", 3, "--drop-edge"
    message = call("measure", folder / "masks", *options, "-o", folder / "out.csv")
    assert "2 of other classes (--keep), 1 under 3 pixels (--min-area), 1 at the edge" in message
    assert [(row["pixels"], row["regions"]) for row in table(folder, *options)] == [
        ("24", "1"),
        ("0", "0"),
    ]
    assert [row["region"] for row in table(folder, *options, "--per", "region")] == ["2"]


@pytest.mark.parametrize(
    "options, said",
    [
        (["--keep", 7], "no such label"),
        (["--pixel-size", "2,5nm"], "such as 0.65"),
        (["--pixel-size", "2furlongs"], "unknown unit"),
        (["--size", "area"], "needs --per set"),
        (["--per", "set", "--size", "volume"], "needs a stack"),
        (["--plot", "a.jpg"], "must end in"),
    ],
)
def test_options_that_cannot_act_are_refused(folder, options, said):
    assert said in refused("measure", folder / "masks", *options, status=2)


def test_objects_stay_apart_and_their_ground_is_no_region():
    numbers = np.zeros((20, 30), np.uint16)
    numbers[2:6, 2:6], numbers[2:6, 6:12] = 300, 7
    rows = tmseg.measure(numbers, objects=True, per="region")
    assert [(row["region"], row["pixels"]) for row in rows] == [(7, 24), (300, 16)]
    rows = tmseg.measure(numbers, objects=True)
    assert [(row["pixels"], row["regions"]) for row in rows] == [(560, 0), (40, 2)]


def test_named_bands_missing_pixels_and_the_images_oblong_pixels(tmp_path):
    values = np.stack([np.full((20, 100), 5.0), np.tile(np.arange(100.0), (20, 1))]).astype("f4")
    values[1, :, 2] = values[1, :, 16:18] = np.nan
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    metadata |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 2.0}
    tifffile.imwrite(tmp_path / "a.tif", values, ome=True, metadata=metadata)
    mask = save(tmp_path / "a.png", squares(4, 2))
    _, first, second = tmseg.measure(mask, images=tmp_path / "a.tif", per="region")
    has(first, unit="um", area=16, box_width=2, box_height=8, feret_min=2, orientation=90)
    has(first, mean_band_2=4, mean_GFP=4, sum_GFP=48, std_GFP=(2 / 3) ** 0.5, min_GFP=3, max_GFP=5)
    assert (second["mean_DAPI"], second["mean_GFP"], second["sum_GFP"]) == (5, None, None)
    has(tmseg.measure(mask, images=tmp_path / "a.tif", pixel_size=1)[1], unit="px", area=20)


def test_areas_on_a_latitude_longitude_grid_are_true(tmp_path):
    keys = 1, 1, 0, 2, 1024, 0, 1, 2, 2048, 0, 1, 4326
    tags = [
        (33550, "d", 3, (1, 1, 0)),
        (33922, "d", 6, (0, 0, 0, 0, 90, 0)),
        (34735, "H", 12, keys),
    ]
    tifffile.imwrite(tmp_path / "north.tif", np.ones((90, 360), np.uint8), extratags=tags)
    (row,) = tmseg.measure(tmp_path / "north.tif", per="region")
    assert row["area"] == pytest.approx(510.066e12 / 2, rel=1e-4)  # Half the Earth's surface.
    has(row, unit="m", map_x=180, map_y=45)


def stack(path, planes, axes):
    metadata = {"axes": axes, "spacing": 3, "unit": "um", "finterval": 10}
    tifffile.imwrite(path, np.array(planes), imagej=True, resolution=(2, 2), metadata=metadata)
    return path


def test_sections_that_overlap_in_z_are_one_body(tmp_path):
    planes = [squares(), squares(2, 3), squares(4), squares(2, 3)]
    labels = stack(tmp_path / "a.tif", planes, "ZYX")
    values = stack(tmp_path / "v.tif", [np.full((20, 100), z, np.uint8) for z in range(4)], "ZYX")
    body, *others = tmseg.measure(labels, images=values, per="region", keep=1)
    has(body, image="a", pixels=24, volume=18, planes=3, largest_plane=3, area=4, centroid_z=6)
    has(body, mean_intensity=2, std_intensity=3**-0.5, box_width=2, touches_edge=1)
    assert [(row["pixels"], row["touches_edge"]) for row in others] == [(9, 0), (9, 1)]
    rows = tmseg.measure(labels, per="section", keep=1, min_area=10)
    assert [(row["plane"], row["region"]) for row in rows] == [
        (z, body["region"]) for z in (2, 3, 4)
    ]
    assert [row["volume"] for row in tmseg.measure(labels, keep=1)] == [0, 9.75, 12, 9.75]
    has(tmseg.measure(labels, per="set", keep=1)[0], count=3, volume_fraction=42 / 8000)
    assert tmseg.measure(labels, per="region", pixel_size=2)[0]["volume"] is None


def test_an_object_keeps_its_number_over_time(tmp_path):
    labels = stack(
        tmp_path / "a.tif", [squares(2) * np.uint16(9), squares(4) * np.uint16(9)], "TYX"
    )
    rows = tmseg.measure(labels, objects=True, per="region")
    assert [(r["region"], r["plane"], r["seconds"], r["area"]) for r in rows] == [
        (9, 1, 0, 1),
        (9, 2, 10, 4),
    ]


def test_per_set_does_not_take_objects_numbers_for_classes():
    numbered = np.arange(1, 37).reshape(6, 6).repeat(4, 0).repeat(4, 1)
    masks = [np.pad(numbered, 2), np.pad(numbered[:12], 2)]
    with pytest.raises(tmseg.DataError, match="seem to number objects"):
        tmseg.measure(masks, per="set")
    has(tmseg.measure(masks, per="set", objects=True)[0], count=54)


def test_per_set_by_group_with_a_plot(tmp_path):
    for key, sides in {"a": (2, 4), "b": (4, 6, 8, 10), "c": (3,)}.items():
        save(tmp_path / f"masks/{key}.png", squares(*sides))
    groups, plot = tmp_path / "groups.csv", tmp_path / "sizes.svg"
    groups.write_text("\ufeffGroup;note;Image\n$<b>$;;a.tif\n$<b>$;;b.tif\n=1;;c\n")
    options = {"per": "set", "groups": groups, "size": "feret_min", "pixel_size": "1nm", "keep": 1}
    both, alone = tmseg.measure(tmp_path / "masks", plot=plot, **options)
    has(both, group="$<b>$", count=6, count_per_area=6 / 4000, area_fraction=236 / 4000)
    has(
        both,
        mean=34 / 6,
        d10=3,
        d50=5,
        d90=9,
        total_per_image=17,
        count_per_image_high=3 + 12.70620474,
    )
    assert (alone["d50"], alone["d50_low"]) == (3, None)
    drawn = plot.read_text()
    assert "feret min (nm)" in drawn and "$&lt;b&gt;$: n = 6" in drawn
    plot.write_text(drawn := "<svg>mine</svg>")
    assert "replace" in refused("measure", tmp_path / "masks", "--plot", plot)
    groups.write_text("a,control\nb,treated\n")
    assert "no group for c" in refused("measure", tmp_path / "masks", "--groups", groups)


def test_sizes_in_two_units_are_converted_but_not_pooled_with_pixels(tmp_path):
    for key, unit, size in ("a", "nm", 500), ("b", "um", 0.5):
        options = {"resolution": (1 / size,) * 2, "metadata": {"unit": unit}}
        tifffile.imwrite(tmp_path / f"{key}.tif", squares(4), imagej=True, **options)
    has(tmseg.measure(tmp_path, per="set", size="area")[1], unit="nm", d10=4e6, d90=4e6)
    tifffile.imwrite(tmp_path / "c.tif", squares(4))
    assert "cannot be pooled" in refused("measure", tmp_path, "--per", "set")


@pytest.mark.parametrize("per", ["image", "region", "set"])
def test_an_image_with_no_labels_has_no_rows(per, tmp_path):
    options = {"images": np.ones((4, 4), np.uint8), "plot": tmp_path / "sizes.pdf"}
    assert tmseg.measure(np.full((4, 4), -1), per=per, **options) == []


def test_groups_that_differ_only_in_case_are_refused_and_other_slips_forgiven(folder):
    groups = folder / "groups.csv"
    groups.write_text("image,group\n=a,Control\nb,control\n")
    assert "'Control' and 'control'" in refused("measure", folder / "masks", "--groups", groups)
    groups.write_text("Plate 1, May\n\nimage;group;dose\n=a;wild  type;0,5\n;;\nb; wild type ;1\n")
    assert {row["group"] for row in table(folder, "--groups", groups)} == {"wild type"}


def test_a_region_has_its_objects_confidence():
    numbers = np.array([[0, 7, 7, 0, 3]], np.int32)
    arrays = {"labels": np.sign(numbers), "objects": numbers}
    record = Record("a", Kind.LABELS, Geometry.plain(numbers.shape), arrays)
    header = Header(Kind.LABELS, facts=HeaderFacts(objects=True))
    for sure, expected in ({7: 0.25}, [None, 0.25]), ({}, ["no column"] * 2):
        source = Source.of(header, [record.with_confidences(sure)])
        found, _ = Measurement(source, MeasureSettings(per="region"), Run()).results()
        rows = [dict(zip(found.heading, row)) for row in found.rows()]
        assert [row.get("confidence", "no column") for row in rows] == expected


def test_percentiles_by_weight_of_any_size_and_least_sizes_with_a_unit():
    mask, options = squares(2, 2, 2, 4, 6), {"per": "set", "keep": 1, "pixel_size": "500nm"}

    def row(**more):
        return tmseg.measure(mask, **options, **more)[0]

    sides = {"size": "feret_min", "percentiles": "16,40,97.5"}
    has(row(**sides), d16=1000, d40=1000, weight="number", **{"d97.5": 2900})
    # The areas are 12, 16 and 36 of 64, and the volumes 24, 64 and 216 of 304.
    has(row(**sides, weight="area"), d16=1000, d40=2000, mean=500 * 304 / 64)
    has(row(**sides, weight="volume"), d16=2000, d40=3000)
    has(row(size="minor_axis"), d50=1000, size_unit="nm")
    has(row(size="area", area_unit="um2"), d50=1, area=16, area_unit="um2", count_per_area=0.01)
    assert [row(**f)["count"] for f in ({"min_area": "4um2"}, {"min_size": "2.3um"})] == [2, 1]
    has(tmseg.measure(mask, pixel_size="50m", area_unit="ha")[1], area=16, unit="m", area_unit="ha")
    assert tmseg.measure(mask, pixel_size="50m")[1]["area_unit"] == "m2"
    with pytest.raises(tmseg.SettingError, match="needs the size"):
        tmseg.measure(mask, area_unit="ha")


def test_wells_in_folders_are_the_units_of_a_difference(tmp_path):
    wells = {"control/1": 1, "control/2": 2, "control/3": 2, "drug/1": 3, "drug/2": 6, "drug/3": 4}
    lines = ["image,group,replicate"]
    for well, count in wells.items():
        for field in "ab":
            save(tmp_path / f"masks/{well}/{field}.png", squares(*[3] * count))
            lines.append(f"{well}/{field}.png,{well.replace('/', ',')}")
    options = {"per": "set", "keep": 1, "recursive": True, "versus": "control"}
    plot = {"plot": tmp_path / "counts.svg", "plot_of": "count_per_image"}
    rows = tmseg.measure(
        tmp_path / "masks", groups="folders", replicates="folders", **options, **plot
    )
    low, high = stats.ttest_ind([3, 6, 4], [1, 2, 2], equal_var=False).confidence_interval()
    has(rows[1], group="drug", images=6, replicates=3, count_per_image_difference=8 / 3)
    has(rows[1], count_per_image_difference_low=low, count_per_image_difference_high=high)
    assert rows[0]["count_per_image_difference"] is None
    assert "count per image" in plot["plot"].read_text()
    (tmp_path / "groups.csv").write_text("\n".join(lines))
    assert tmseg.measure(tmp_path / "masks", groups=tmp_path / "groups.csv", **options) == rows
    with pytest.raises(tmseg.SettingError, match="did you mean 'control'"):
        tmseg.measure(tmp_path / "masks", groups="folders", **options | {"versus": "Control"})


def test_regions_within_parents():
    cells, spots = np.zeros((2, 20, 60), np.uint16)
    cells[2:12, 2:12], cells[2:12, 12:22], cells[2:12, 30:40] = 7, 3, 9
    # Two in cell 7, one mostly in cell 3, and one mostly outside.
    spots[3:5, 3:5], spots[8:10, 3:6], spots[3:5, 11:15], spots[11:14, 32:34] = 1, 2, 3, 4
    rows = tmseg.measure(spots, within=cells, objects=True, per="region")
    assert [row["parent"] for row in rows] == [7, 7, 3, None]
    image = (5 + 10 * (cells > 0) + 30 * (spots > 0)).astype(np.uint8)
    options = {"within": cells, "objects": True, "per": "parent", "images": image}
    rows = tmseg.measure(spots, **options, pixel_size="2um")
    assert [(r["parent"], r["count"], r["area"]) for r in rows] == [
        (3, 1, 32),
        (7, 2, 40),
        (9, 0, 0),
    ]
    has(rows[1], parent_area=400, mean_intensity=45, rest_mean_intensity=15, ratio_intensity=3)
    has(tmseg.measure(spots, **options, min_area=5)[1], count=1, area=6)
    options["images"] = np.where(cells > 0, image, np.uint8(5))
    has(tmseg.measure(spots, **options, local_background=3)[1], ratio_intensity=4)


def test_spots_in_bodies_from_two_files_with_other_names(tmp_path):
    cells = stack(
        tmp_path / "cells.tif", [squares(10, 10) * np.uint8(on) for on in (0, 1, 1, 1)], "ZYX"
    )
    spots = stack(
        tmp_path / "spots.tif", [squares(2, 3), squares(0, 0, 2), squares(2), squares(3)], "ZYX"
    )
    rows = tmseg.measure(spots, within=cells, per="parent")
    assert [(r["count"], r["volume"], r["parent_volume"]) for r in rows] == [
        (1, 9.75, 225),
        (0, 0, 225),
    ]


def test_intensities_less_the_local_background():
    mask = squares(0, 4, 6, 4)[::-1].copy()
    mask = np.pad(mask, 8)
    image = (3 * np.arange(mask.shape[1]) + 50 * mask).astype(np.uint16)
    rows = tmseg.measure(mask, images=image, per="region", keep=1, local_background=2)
    assert [row["mean_intensity"] for row in rows] == pytest.approx([50] * 3)
    has(rows[0], sum_intensity=50 * 36, max_intensity=57.5)


@pytest.mark.parametrize("degrees", [0, 20, 45])
def test_a_cracks_width_along_its_line(degrees):
    y, x = np.mgrid[-110:110, -110:110] + 0.3
    point = (x - 1j * y) / np.exp(1j * np.radians(degrees))
    # Three quarters of its length are 4 pixels wide, and the rest 10.
    crack = (abs(point.real) < 100) & (abs(point.imag) < np.where(point.real > 50, 5, 2))
    options = {"keep": 1, "pixel_size": "1mm"}
    (row,) = tmseg.measure(crack, per="set", size="local_width", percentiles="40,88", **options)
    assert (row["d40"], row["d88"]) == pytest.approx((4, 10), abs=0.6)
    for per in "image", "region":
        assert tmseg.measure(crack, per=per, **options)[0]["max_width"] == pytest.approx(
            10, abs=0.8
        )


@pytest.mark.parametrize("voxel", [(1, 1, 1), (2, 0.5, 0.5), (1.5, 0.8, 0.6)])
@pytest.mark.parametrize("axes", [(30, 30, 30), (50, 30, 20)])
def test_an_ellipsoids_surface_and_axes(axes, voxel):
    grid = np.stack(np.meshgrid(*(np.arange(-27.3, 28, side) for side in voxel), indexing="ij"), -1)
    a, b, c = np.array(axes) / 2
    area = 4 * np.pi * a * b * c * elliprg(a**-2, b**-2, c**-2)
    for turn in Rotation.random(2, 0).as_matrix():
        body = np.linalg.norm(grid @ turn / (a, b, c), axis=-1) < 1
        size = "x".join(map(str, voxel[::-1])) + "um"
        (row,) = tmseg.measure(
            body.astype(np.uint8), axes="ZYX", per="region", keep=1, pixel_size=size
        )
        found = [row[f"{name}_axis"] for name in ("longest", "middle", "shortest")]
        assert found == pytest.approx(axes, rel=0.015)
        assert row["surface_area"] == pytest.approx(area, rel=0.025)
        assert row["sphericity"] == pytest.approx(
            4 * np.pi * (a * b * c) ** (2 / 3) / area, rel=0.025
        )


@pytest.mark.parametrize(
    "times, speed, unit", [([None] * 4, 14 / 3, "um/frame"), ([0, 1, 2, 7], 2, "um/s")]
)
def test_tracks(times, speed, unit):
    # Object 1 goes right, is missed once, and goes down. Object 2 is its daughter.
    places = [{1: (0, 0)}, {1: (0, 3)}, {}, {1: (4, 3), 2: (7, 7)}]
    records = []
    for frame, (own, time) in enumerate(zip(places, times)):
        numbers, plane = np.zeros((9, 9), np.int32), Plane("film", "T", (4,), (frame,))
        for number, at in own.items():
            numbers[at] = number
        notes = {"plane": plane.to_json(), "mothers": {"2": 1} if 2 in own else {}}
        notes["calibration"] = Calibration((2, 2), "um", time=time).to_json()
        arrays = {"labels": np.sign(numbers), "objects": numbers}
        records.append(Record(plane.key, Kind.LABELS, Geometry.plain((9, 9)), arrays, notes))
    source = Source.of(Header(Kind.LABELS, facts=HeaderFacts(objects=True)), records)
    found, _ = Measurement(source, MeasureSettings(per="track"), Run()).results()
    mother, daughter = (dict(zip(found.heading, row)) for row in found.rows())
    has(mother, region=1, first_frame=1, last_frame=4, frames=3, path_length=14, displacement=10)
    has(mother, speed=speed, speed_unit=unit, mother=None)
    has(daughter, mother=1, first_frame=4, path_length=0, speed=None)
    with pytest.raises(tmseg.SettingError, match="needs objects in a series"):
        tmseg.measure(squares(2), per="track")


def test_frames_that_are_numbered_afresh_are_not_taken_for_tracks(caplog):
    film = np.zeros((3, 8, 60), np.uint8)
    film[:, 2:6, 2:6], film[:, 2:6, 50:54] = 1, 2
    tmseg.measure(film, per="track", objects=True, axes="TYX")
    assert "numbered afresh" not in caplog.text
    film[1] = film[1, :, ::-1]
    tmseg.measure(film, per="track", objects=True, axes="TYX")
    assert "numbered afresh" in caplog.text
    linked = tmseg.objects(film, objects=True, split=False, axes="TYX")
    assert max(row["path_length"] for row in tmseg.measure(linked, per="track")) < 9


def test_the_edge_of_a_crop_is_an_edge():
    mask = squares(4, 10).astype(int)
    mask[9:] = -1
    assert [row["touches_edge"] for row in tmseg.measure(mask, per="region", keep=1)] == [0, 1]
