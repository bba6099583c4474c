"""Sizes, times and values are what instruments and GIS tools state in their files."""

import json
import math
import struct

import numpy as np
import pytest
import tifffile

import tmseg
from helpers import refused, run, save
from tmseg.core.errors import DataError
from tmseg.io.images.grids import check_same_grid
from tmseg.io.images.opening import open_image
from tmseg.io.images.sources import open_images

rasterio = pytest.importorskip("rasterio")
SIZE = 24, 32
RAMP = np.arange(24 * 32, dtype="u2").reshape(SIZE)


def ome_xml(images, root=""):
    """Each image is a list of (file, page), one for each channel."""
    listed = ""
    for number, planes in enumerate(images):
        listed += (
            f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="32" '
            f'SizeY="24" SizeC="{len(planes)}" SizeZ="1" SizeT="1" PhysicalSizeX="{number + 1}" '
            f'PhysicalSizeY="{number + 1}">'
        )
        for channel, (file, page) in enumerate(planes):
            listed += f'<TiffData FirstC="{channel}" IFD="{page}" PlaneCount="1">'
            listed += f'<UUID FileName="{file}">urn:uuid:{file}</UUID></TiffData>'
        listed += "</Pixels></Image>"
    return f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" {root}>{listed}</OME>'


def micro_manager(path, position, xml, per_cm=20_000):
    """One position of two channels, with the header, index and tags of a Micro-Manager stack."""
    summary = {"MicroManagerVersion": "2.0", "Prefix": "a", "ChNames": ["DAPI", "GFP"]}
    summary = json.dumps(summary | {"Positions": 2, "Frames": 1, "Slices": 1, "Channels": 2})
    more = [
        (271, "s", 0, "ImageJ=1.53\nunit=um\nspacing=-2\n", True),
        (51123, "s", 0, summary, False),
    ]
    with tifffile.TiffWriter(path) as writer:
        writer.filehandle.write(bytes(512))  # Room for the header.
        stated = {"resolution": [(per_cm, 1)] * 2, "resolutionunit": "centimeter"}
        for plane in RAMP + 1000 * position, RAMP:
            writer.write(plane, description=xml, metadata=None, extratags=more, **stated)
        writer.filehandle.write(bytes(2048))  # Its display settings would come last.
    with tifffile.TiffFile(path, is_micromanager=False) as file:
        index = [(n, 0, 0, position, page.offset) for n, page in enumerate(file.pages)]
        second_description = file.pages.first.tags[271].offset  # tifffile will not write two.
    with open(path, "r+b") as file:
        file.seek(second_description)
        file.write(struct.pack("<H", 270))
        file.seek(8)
        file.write(struct.pack("<2I16x2I", 54773648, 40 + len(summary), 2355492, len(summary)))
        file.write(summary.encode() + struct.pack("<12I", 3453623, 2, *index[0], *index[1]))


def test_micro_managers_positions_are_images_of_their_own(tmp_path):
    names = [f"a_MMStack_Pos{n}.ome.tif" for n in range(2)]
    for position, name in enumerate(names):
        micro_manager(tmp_path / name, position, ome_xml([[(n, 0), (n, 1)] for n in names]))
    images = open_images([tmp_path]).headers()
    assert [image.values()[0, 1].tolist() for image in images] == [[1, 1], [1001, 1]]
    assert [image.calibration.spacing for image in images] == [(1, 1), (2, 2)]
    assert {(image.band_names, image.other_files) for image in images} == {(("DAPI", "GFP"), ())}
    # Under another name, only its index and ImageJ's description still apply.
    renamed = open_image((tmp_path / names[1]).rename(tmp_path / "treated.tif"))
    assert renamed.values()[0, 1, 0] == 1001 and renamed.band_names == ("DAPI", "GFP")
    assert (*renamed.calibration.spacing, renamed.calibration.depth) == pytest.approx((0.5, 0.5, 2))


@pytest.mark.parametrize(
    ("unit", "per", "pixels", "side"),
    [
        ("um", "centimeter", 20_000, 0.5),
        ("nm", "centimeter", 20_000, 500),
        ("cm", "centimeter", 4, 0.25),
        ("micron", "none", 4, 0.25),
        ("micron", "inch", 4, 0.25),  # As ImageJ reads it.
        ("um", "centimeter", 2**32 - 1, None),
    ],
)
def test_the_resolution_unit_beside_imagejs_unit(tmp_path, unit, per, pixels, side):
    stated = {"resolution": [(pixels, 1)] * 2, "resolutionunit": per, "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", RAMP, description=f"ImageJ=1.54\nunit={unit}\n", **stated)
    spacing = open_image(tmp_path / "a.tif").calibration.spacing
    assert spacing == (side and pytest.approx((side, side)))


@pytest.mark.parametrize("told_by", ["name", "uuid", "companion"])
def test_a_file_of_an_ome_set_is_its_own_image(tmp_path, told_by):
    names = ["a.tif", "b.tif"]
    listed = [[(name, 0)] for name in names]
    for number, name in enumerate(names):
        xml = ome_xml(listed, f'UUID="urn:uuid:{name}"' * (told_by != "name"))
        if number and told_by == "companion":
            xml = ome_xml([]).replace("</OME>", '<BinaryOnly MetadataFile="a.tif"/></OME>')
        path = tmp_path / (f"renamed {name}" if told_by == "uuid" else name)
        tifffile.imwrite(path, RAMP + number, description=xml, metadata=None)
    found = [
        (i.values()[0, 0, 0], i.calibration.spacing) for i in open_images([tmp_path]).headers()
    ]
    assert found == [(0, (1, 1)), (1, (2, 2))]


def test_a_file_that_its_ome_set_does_not_list_is_refused(tmp_path):
    xml = ome_xml([[("a.tif", 0)], [("b.tif", 0)]])
    for name in "a.tif", "copy.tif":
        tifffile.imwrite(tmp_path / name, RAMP, description=xml, metadata=None)
    with pytest.raises(DataError, match="old name"):
        open_image(tmp_path / "copy.tif")


@pytest.mark.parametrize(
    ("tag", "text", "spacing"),
    [
        (34682, "[Scan]\r\nPixelWidth=4e-009\r\nPixelHeight=5e-009\r\n", (0.005, 0.004)),
        (34680, "[Scan]\r\nPixelWidth=1e-006\r\nPixelHeight=1e-006\r\n", (1, 1)),
        (34682, "[Scan]\r\nPixelWidth=\r\nPixelHeight=\r\n", None),
        (34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 1.5 \u00b5m\r\n", (1.5, 1.5)),
        (34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 800.0 pm\r\n", (8e-4, 8e-4)),
        (34118, "0\r\n0\r\n0\r\n1e-009\r\nAP_PIXEL_SIZE\r\nPixel Size = 1 nm\r\n", (0.032, 0.032)),
    ],
)
def test_an_electron_microscopes_pixel_size(tmp_path, tag, text, spacing):
    private = tag, "s", 0, text.encode("cp1252"), True
    tifffile.imwrite(tmp_path / "a.tif", RAMP, metadata=None, extratags=[private])
    found = open_image(tmp_path / "a.tif").calibration
    assert (found.spacing, found.unit) == (spacing and pytest.approx(spacing), spacing and "um")


def timed_series(path):
    planes = {"DeltaT": [0, 40, 1500, 1540, 60_000, 60_040], "DeltaTUnit": ["ms"] * 6}
    stack = np.broadcast_to(RAMP, (3, 2, *SIZE))
    tifffile.imwrite(path, stack, ome=True, metadata={"axes": "TCYX", "Plane": planes})
    return path


def test_each_frame_has_the_time_that_ome_states(tmp_path):
    planes = open_image(timed_series(tmp_path / "a.tif")).planes()
    assert [plane.calibration.time for plane in planes] == [0, 1.5, 60]


@pytest.mark.parametrize("output", ["labels.tif", "labels.npz"])
def test_the_times_travel_with_the_labels(tmp_path, output):
    series = timed_series(tmp_path / "a.tif")
    tmseg.segment(series, method="contours", features="local", count=2, output=tmp_path / output)
    rows = tmseg.measure(tmp_path / output)
    assert {row["frame"]: row["seconds"] for row in rows} == {1: 0, 2: 1.5, 3: 60}


def calibrated(path, stored, lines):
    description = "ImageJ=1.54\nvunit=HU\n" + lines.replace(" ", "\n") + "\n"
    tifffile.imwrite(path, stored, description=description, metadata=None)
    return path


# The values are those that ImageJ 1.53 gives for a stored 100.
@pytest.mark.parametrize(
    ("dtype", "lines", "value"),
    [
        ("u2", "cf=0 c0=-32768.0 c1=1.0", -32668),
        ("i2", "cf=0 c0=-32768.0 c1=1.0", 100),
        ("u1", "cf=1 c0=1.0 c1=0.5 c2=1.0E-2", 151),
        ("u2", "cf=3 c0=0.0 c1=0.0 c2=0.0 c3=0.0 c4=1.0E-6", 100),
        ("u1", "cf=0 c0=-200.0 c1=1.0 zeroclip=true", 0),
        ("f4", "cf=0 c0=5.0 c1=2.0", 100),
    ],
)
def test_imagejs_calibration_is_measured_but_changes_no_view(tmp_path, dtype, lines, value):
    stored = (RAMP % 200).astype(dtype)
    path = calibrated(tmp_path / "a.tif", stored, lines)
    table = tmseg.measure((stored == 100).astype("u1"), images=path, keep=1)
    assert table[0]["mean_intensity"] == pytest.approx(value)
    assert np.array_equal(tmseg.read_image(path), tmseg.read_image(stored))


def test_other_imagej_functions_are_refused_only_for_measuring(tmp_path):
    path = calibrated(tmp_path / "a.tif", RAMP, "cf=7 c0=1.0 c1=2.0 c2=3.0 c3=4.0")
    assert tmseg.read_image(path).shape == (*SIZE, 3)
    with pytest.raises(DataError, match=r"a\.tif.*32-bit"):
        tmseg.measure(np.ones(SIZE, "u1"), images=path, keep=1)


def test_a_signed_mask_saved_by_imagej_has_its_own_ids(tmp_path):
    path = calibrated(tmp_path / "a.tif", RAMP % 2 + 32768, "cf=0 c0=-32768.0 c1=1.0")
    assert tmseg.measure(path, keep=1)[0]["pixels"] == RAMP.size // 2


def by_gdal(path, bands, crs="EPSG:32633", corner=(4e5, 6e6), step=10, **options):
    bands = bands.reshape(-1, *SIZE)
    place = rasterio.Affine(step, 0, corner[0], 0, -step, corner[1])
    layout = {"width": 32, "height": 24, "count": len(bands), "dtype": bands.dtype}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=place, **layout, **options) as file:
        file.write(bands)
    return path


def test_gdals_scale_and_offset_of_each_band(tmp_path):
    with rasterio.open(by_gdal(tmp_path / "a.tif", np.stack([RAMP] * 3), nodata=0), "r+") as file:
        file.scales, file.offsets = (0.5, 1, 2), (-10, 0, 0)
    values = open_image(tmp_path / "a.tif").values(bands=[3, 1])
    assert values[0, :2].tolist() == [[None, None], [2, -9.5]]


def holed(bands, holes, dtype="f4", fill=np.nan):
    values = np.stack([RAMP % 199 + band for band in range(bands)]).astype(dtype)
    values[holes, 3:20, 5:] = fill
    return values


def with_alpha(dtype):
    alpha = np.where(RAMP % 32 < 9, 0, 255)[None]
    return np.concatenate([holed(3, [], dtype, 0), alpha.astype(dtype)])


ALPHA, TILES = {"photometric": "rgb", "alpha": "yes"}, {"tiled": True, "blockxsize": 16}
AS_GDAL_READS = {
    "lerc": (holed(1, 0), {"compress": "lerc"}),
    "lerc, rows": (holed(3, 1), {"compress": "lerc", "blockysize": 1}),
    "lerc, tiles": (holed(3, np.s_[:]), TILES | {"compress": "lerc_zstd", "blockysize": 16}),
    "lerc, one band missing": (holed(3, 1, "f8"), {"compress": "lerc_deflate"}),
    "lerc, bands": (holed(3, 1), {"compress": "lerc", "interleave": "band"}),
    "lerc, integers": (holed(2, 1, "i2", -9), {"compress": "lerc", "nodata": -9}),
    "lerc, alpha": (with_alpha("u1"), ALPHA | {"compress": "lerc", "blockysize": 5}),
    "alpha of 255": (with_alpha("u2"), ALPHA),
    "jpeg": (holed(3, 1, "u1", 0), {"compress": "jpeg", "interleave": "band", "blockysize": 16}),
    "jpeg, five": (holed(5, 1, "u1", 0), {"compress": "jpeg", "interleave": "band"}),
    "jpeg, four": (holed(4, 1, "u1", 0), {"compress": "jpeg", "photometric": "minisblack"}),
}


@pytest.mark.parametrize("name", AS_GDAL_READS)
def test_values_are_those_that_gdal_reads(tmp_path, name):
    bands, options = AS_GDAL_READS[name]
    image = open_image(by_gdal(tmp_path / "a.tif", bands, **options))
    assert len(image.bands) == len(bands) - ("alpha" in name)
    with rasterio.open(tmp_path / "a.tif") as file:
        right = np.moveaxis(file.read(image.bands, masked=True), 0, 2).astype(float).filled(np.nan)
    for window in np.s_[:, :], np.s_[2:19, 4:30]:
        found = image.values(window).astype(float).filled(np.nan)
        np.testing.assert_allclose(found, right[window], atol=2 * ("jpeg" in name))


@pytest.mark.parametrize("flavour", ["STANDARD", "ESRI_PE"])
@pytest.mark.parametrize(
    "crs",
    [
        *("EPSG:3857", "ESRI:102100", "ESRI:102113", "EPSG:900913", "EPSG:3395", "ESRI:54004"),
        "+proj=merc +a=6378137 +b=6378137",
        "+proj=merc +lat_ts=41 +y_0=-300000 +datum=WGS84",
        "+proj=merc +k=0.997 +datum=WGS84",
    ],
)
def test_mercator_has_its_true_size_under_any_name(tmp_path, crs, flavour):
    path = by_gdal(tmp_path / "a.tif", RAMP, crs, (0, 8e6), geotiff_keys_flavor=flavour)
    from rasterio.warp import transform

    _, (latitude,) = transform(crs, "EPSG:4326", [0], [8e6 - 120])
    ground = f"+proj=tmerc +lat_0={latitude} +datum=WGS84"  # True to scale at its origin.
    x, y = transform(crs, ground, [0, 0, 10], [8e6 - 115, 8e6 - 125, 8e6 - 115])
    true = y[0] - y[1], math.hypot(x[2] - x[0], y[2] - y[0])
    assert open_image(path).calibration.spacing == pytest.approx(true, rel=1e-4)


UTM, DEGREES = ("EPSG:32633", (4e5, 6e6), 10), ("EPSG:4326", (-156, 20), 0.001)


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        (UTM, ("EPSG:32633", (4e5 + 1, 6e6), 10.0001), True),
        (UTM, ("+proj=tmerc +lon_0=15 +k=0.9996 +x_0=100000 +datum=WGS84", (0, 6e6), 10), True),
        (UTM, (None, (4e5, 6e6), 10), True),
        (DEGREES, ("EPSG:4326", (204, 20), 0.001), True),
        (("EPSG:3857", (0, 8e6), 10), ("ESRI:102100", (0, 8e6), 10), True),
        (UTM, ("EPSG:32633", (4e5, 6e6 + 10), 10), False),
        (UTM, ("EPSG:32633", (4e5, 6e6), 20), False),
        (UTM, ("EPSG:32634", (4e5, 6e6), 10), False),
        (DEGREES, UTM, False),
    ],
)
def test_grids_are_compared_on_the_ground(tmp_path, first, second, fits):
    one, other = (
        open_image(by_gdal(tmp_path / "a.tif", RAMP, *grid)).calibration for grid in (first, second)
    )
    if fits:
        check_same_grid(SIZE, "a", one, "b", other)
    else:
        with pytest.raises(DataError, match="grid"):
            check_same_grid(SIZE, "a", one, "b", other)


@pytest.mark.parametrize(
    "command",
    [
        "measure here.tif --images there.tif",
        "measure here.tif --within there.tif --per parent",
        "evaluate here.tif --truth there.tif",
        "evaluate here.npz --truth there.tif",
        "evaluate moved/here.tif --truth here.npz",
        "render here.tif --images there.tif -o out.png",
        "render here.tif --truth there.tif -o out.png",
        "export here.tif --images there.tif --format geojson -o out.geojson",
        "refine here.tif --images there.tif -o out.tif",
        "refine here.tif --regions there.tif -o out.tif",
        "learn here.tif --truth there.tif --features texture -o model.npz",
        "learn here.tif --truth there.tif --features texture --crop 1,1,20,20 -o model.npz",
    ],
)
def test_files_from_two_places_never_meet(tmp_path, command):
    halves = (RAMP % 32 < 16).astype("u1")
    by_gdal(tmp_path / "here.tif", halves)
    by_gdal(tmp_path / "there.tif", halves, corner=(4e5 + 300, 6e6))
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/here.tif").write_bytes((tmp_path / "there.tif").read_bytes())
    run("objects", "here.tif", "-o", "here.npz", cwd=tmp_path)
    assert "elsewhere on the map" in refused(*command.split(), "-q", cwd=tmp_path)


@pytest.mark.parametrize("rows", [24, 30])
@pytest.mark.parametrize("command", [["measure"], ["render", "-o", "out.png"]])
def test_a_display_page_is_never_taken_for_the_data(tmp_path, rows, command):
    save(tmp_path / "mask.png", np.ones(SIZE, "u1"))
    for name, marked in ("a.tif", 0), ("marked.tif", 1):
        with tifffile.TiffWriter(tmp_path / name) as file:
            file.write(np.zeros((rows, 32, 3), "u1"), metadata=None, subfiletype=marked)
            file.write(RAMP, metadata=None)
    assert "several images" in refused(*command, "mask.png", "--images", "a.tif", cwd=tmp_path)
    assert np.array_equal(open_image(tmp_path / "marked.tif").values()[..., 0], RAMP)


@pytest.mark.parametrize("tag", ["TileWidth", "TileLength", "ImageWidth", "ImageLength"])
def test_a_damaged_size_is_refused_before_anything_is_unpacked(tmp_path, tag):
    tifffile.imwrite(tmp_path / "a.tif", RAMP, tile=(32, 32), compression="zlib", metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        file.pages.first.tags[tag].overwrite(2**30)
    with pytest.raises(DataError, match=r"a\.tif.*damaged"):
        open_image(tmp_path / "a.tif")


def test_equal_names_in_two_folders_are_pointed_to_recursive(tmp_path):
    for folder in "treated", "control":
        save(tmp_path / folder / "1.png", RAMP)
    assert "--recursive" in refused("segment", "treated", "control", "-o", "out/", cwd=tmp_path)
