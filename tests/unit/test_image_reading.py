"""One `Image` for every file and array: windows, planes, bands, missing pixels and calibration."""

import pickle
from dataclasses import replace
from itertools import permutations

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image as Pillow

from tmseg.core.errors import DataError, SettingError
from tmseg.core.raster import windows
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images import image as image_module
from tmseg.io.images.opening import open_image
from tmseg.io.images.sources import given_images, open_images
from tmseg.io.images.view import image_record, overview
from tmseg.stages.reading import reading_of, with_fitted_view
from tmseg.stages.run import Run

RANDOM = np.random.default_rng(0)
STACK = RANDOM.integers(0, 4000, (2, 3, 5, 37, 50), dtype=np.uint16)  # TZCYX
BANDS = np.moveaxis(STACK[0, 0], 0, 2)
RGB = (BANDS[..., :3] >> 4).astype(np.uint8)
GREY = {"photometric": "minisblack"}
GREEN = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)


@pytest.fixture
def tiff(tmp_path):
    def write(array, name="x.tif", **options):
        tifffile.imwrite(tmp_path / name, array, **options)
        return tmp_path / name

    return write


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "rowsperstrip": 5},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"tile": (16, 32)},
        {"tile": (16, 16), "compression": "zlib", "bigtiff": True},
    ],
)
def test_any_window_equals_that_part_of_the_array(tiff, planar, options):
    stored = BANDS if planar == "contig" else STACK[0, 0]
    image = open_image(tiff(stored, planarconfig=planar, **GREY, **options))
    assert np.array_equal(image.read().samples, BANDS)
    for _ in range(10):
        window = tuple(slice(*sorted(RANDOM.choice(n + 1, 2, replace=False))) for n in image.size)
        assert np.array_equal(image.read(window, [5, 2]).samples, BANDS[window][..., [4, 1]])


@pytest.mark.parametrize("order", ["".join(each) + "YX" for each in permutations("TZC")])
def test_planes_are_found_in_any_order(tiff, order):
    stored = STACK.transpose(["TZCYX".index(letter) for letter in order])
    ome = tiff(stored, "a.tif", ome=True, metadata={"axes": order}, compression="zlib", **GREY)
    given = [(ome, None), (tiff(stored, "b.tif", **GREY), order), (stored, order.lower())]
    for item, axes in given:
        planes = open_image(item, axes=axes).planes()
        assert [plane.key for plane in planes[:2]] == ["@t1z1", "@t1z2"]
        found = np.stack([pickle.loads(pickle.dumps(p.portable())).read().samples for p in planes])
        assert np.array_equal(np.moveaxis(found, 3, 1).reshape(STACK.shape), STACK)


def test_an_imagej_stack_with_one_directory_and_pages_added_one_by_one(tiff):
    short = tiff(STACK, imagej=True, truncate=True, metadata={"axes": "TZCYX"})
    assert np.array_equal(open_image(short).at((1, 2)).read().samples[..., 4], STACK[1, 2, 4])
    for plane in STACK[0, 0]:
        added = tiff(plane, "added.tif", append=True)
    assert np.array_equal(
        open_image(added, axes="ZYX").at((3,)).read().samples[..., 0], STACK[0, 0, 3]
    )


def test_unstated_axes_are_asked_for(tiff):
    for item in (tiff(STACK[0, 0], **GREY), tiff(BANDS, "last.tif"), STACK[0, 0], STACK[0]):
        with pytest.raises(DataError, match="give axes"):
            open_image(item)
    with pytest.raises(DataError, match="give axes"):
        open_image(tiff(BANDS), pages_are_bands=True)
    assert np.array_equal(open_image(tiff(BANDS), axes="YXC").read().samples, BANDS)
    assert open_image(tiff(STACK[0, :, 0], photometric="rgb"), axes="ZYX").stack == (3,)
    with pytest.raises(SettingError, match="fits none"):
        open_images([tiff(RGB)], ImageSettings(axes="ZYX"))


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_a_stack_that_was_cut_short_is_refused(tiff, options):
    path = tiff(STACK[0, 0], metadata={"axes": "ZYX"}, **GREY, **options)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(DataError, match="cannot read"):
        [plane.read() for plane in open_image(path).planes()]


def test_an_ome_tiff_in_several_files_is_one_image(tiff, tmp_path):
    data = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in range(2)
    )
    for c in range(2):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{c}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" '
            'Type="uint16" SizeX="50" SizeY="37" SizeC="2" SizeZ="1" SizeT="1"><Channel Name="a"/>'
            f'<Channel Name="b"/>{data}</Pixels></Image></OME>'
        )
        tiff(BANDS[..., c], f"{c}.ome.tif", description=xml, metadata=None)
    images = open_images([tmp_path])
    assert images.keys == ["0.ome"] and images.image("0.ome").band_names == ("a", "b")
    assert np.array_equal(images.read("0.ome").read().samples, BANDS[..., :2])
    (tmp_path / "1.ome.tif").unlink()
    with pytest.raises(DataError, match="planes are missing"):
        open_images([tmp_path])


def test_a_display_table_is_never_data(tiff, tmp_path):
    values = RGB[..., :1]
    tinted = Pillow.fromarray(values[..., 0])
    tinted.putpalette((GREEN.T >> 8).astype(np.uint8).tobytes())
    tinted.save(tmp_path / "tinted.png")
    shown = [
        tiff(values, "a.tif", imagej=True, colormap=GREEN),
        tiff(values[..., 0], "b.tif", colormap=GREEN[:, ::-1]),
        tiff(values[..., 0], "c.tif", photometric="miniswhite"),
        tmp_path / "tinted.png",
    ]
    for path in shown:
        assert np.array_equal(open_image(path).values(), values), path.name
    photograph = Pillow.fromarray(RGB).quantize(200)
    photograph.save(tmp_path / "photograph.tif")
    for item in (photograph, tmp_path / "photograph.tif"):
        assert np.array_equal(open_image(item).values(), photograph.convert("RGB"))


def test_missing_values_are_masked_band_by_band(tiff, tmp_path):
    gone = RANDOM.random((37, 50, 2)) < 0.3
    no_data = [(42113, "s", 0, "-9", True)]
    layout = GREY | {"planarconfig": "contig"}
    for item in (
        tiff(np.where(gone, -9, 7).astype("i2"), extratags=no_data, **layout),
        np.where(gone, np.nan, 7),
        np.ma.MaskedArray(np.full(gone.shape, 7), gone),
    ):
        assert np.array_equal(open_image(item).values().mask, gone)
    with tifffile.TiffWriter(tmp_path / "masked.tif") as file:
        file.write(RGB, tile=(16, 16), metadata=None)
        file.write(~gone[..., 0], photometric="mask", subfiletype=4, metadata=None)
    window = np.s_[5:30, 20:45]
    assert np.array_equal(
        open_image(tmp_path / "masked.tif").read(window).opacity == 0, gone[window][..., 0]
    )


def test_a_fourth_band_is_alpha_only_where_that_is_plain(tiff):
    cut_out = np.dstack([RGB, (RGB[..., 0] > 99) * np.uint8(255)])
    for item in (cut_out, tiff(cut_out, photometric="rgb")):
        image = open_image(item)
        assert image.bands == (1, 2, 3) and np.array_equal(image.read().opacity, cut_out[..., 3])
        assert np.array_equal(image.values(bands=[4]).filled(1), cut_out[..., 3:])
    for item in (BANDS[..., :4], tiff(BANDS[..., :4], photometric="rgb"), cut_out[..., 2:]):
        assert open_image(item).read().opacity is None
    half = tiff(np.tile(np.uint8([50, 20, 0, 51]), (4, 4, 1)), photometric="rgb", extrasamples=[1])
    assert open_image(half).values()[0, 0].tolist() == [250, 100, 0]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16", "F"])
def test_a_pillow_image_is_read_as_its_file(tmp_path, mode):
    picture = Pillow.fromarray(RGB).convert("L" if mode == "I;16" else mode).convert(mode)
    path = tmp_path / ("x.tif" if mode in ("CMYK", "F") else "x.png")
    picture.save(path)
    with Pillow.open(path) as unread:
        found = [open_image(each) for each in (path, picture, unread)]
    for image in found:
        samples = image.read().samples
        assert (samples.shape, samples.dtype) == ((*image.size, len(image.bands)), image.dtype)
        assert np.array_equal(samples, found[0].read().samples)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_deep_png_has_the_bands_that_its_header_says(bands):
    image = open_image(imagecodecs.png_encode(np.ascontiguousarray(BANDS[..., :bands]).squeeze()))
    assert np.array_equal(image.read(bands=range(1, bands + 1)).samples, BANDS[..., :bands])
    assert image.alpha == {2: 2, 4: 4}.get(bands)


def test_calibration_comes_from_imagej_and_ome_but_not_from_dots_per_inch(tiff):
    stated = {"axes": "ZYX", "unit": "\\u00B5m", "spacing": 300, "zunit": "nm"}
    imagej = open_image(tiff(STACK[0, 0], imagej=True, resolution=(4, 2), metadata=stated))
    stated = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeZ": 0.3}
    stated |= {"PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    ome = open_image(tiff(STACK[0, 0], ome=True, metadata=stated, **GREY))
    for each in (imagej.calibration, ome.calibration):
        assert each.unit == "um" and (*each.spacing, each.depth) == pytest.approx((0.5, 0.25, 0.3))
    assert open_image(tiff(RGB, resolution=(300, 300))).calibration.spacing is None


@pytest.mark.parametrize(
    ("system", "steps", "point"),
    [
        (4326, (0.01, 0, 10, 0, -0.02, 60), False),
        (3857, (100, 0, 1e6, 0, -100, 8e6), False),
        (32633, (8, 6, 5e5, 6, -8, 6e6), True),
        (2263, (10, 0, 1e6, 0, -10, 2e5), False),
    ],
)
def test_place_and_true_area_agree_with_gdal(tmp_path, system, steps, point):
    rasterio, warp = pytest.importorskip("rasterio"), pytest.importorskip("rasterio.warp")
    from tmseg.io.images.geotiff import crs_of

    place = {"crs": f"EPSG:{system}", "transform": rasterio.Affine(*steps)}
    with rasterio.open(tmp_path / "x.tif", "w", "GTiff", 50, 37, 1, dtype="uint8", **place) as file:
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")
    found = open_image(tmp_path / "x.tif").calibration
    assert (
        found.transform == pytest.approx(steps) and crs_of(found).to_epsg() == found.epsg == system
    )
    corners = np.reshape(steps, (2, 3)) @ np.array([[0, 1, 1, 0], [30, 30, 31, 31], [1, 1, 1, 1]])
    x, y = np.array(warp.transform(place["crs"], "EPSG:6933", *corners))  # An equal-area map.
    area = abs((x - x[0]) @ np.roll(y - y[0], 1) - (y - y[0]) @ np.roll(x - x[0], 1)) / 2
    assert np.prod(found.row_spacing([30])) == pytest.approx(
        area, rel=1e-5 if found.varies else 2e-3
    )


def test_a_stack_has_one_exposure():
    stack = STACK[0, :, 0] // np.uint16([1, 2, 8])[:, None, None]
    records = list(given_images({"a": stack}, ImageSettings(axes="ZYX")))
    assert [record.plane.key for record in records] == ["a@z1", "a@z2", "a@z3"]
    seen = np.stack([record.arrays["image"][..., 0] for record in records])
    assert np.allclose(seen, stack / stack.max(), atol=0.01)


def test_windows_of_a_large_image_are_exposed_as_the_whole(tiff, monkeypatch):
    ramp = np.add.outer(np.arange(64), np.arange(96)).astype(np.uint16) * 9
    path, settings = tiff(ramp, tile=(16, 16)), ImageSettings(max_side=0)
    whole = open_images([path], settings).load("x").arrays["image"]
    monkeypatch.setattr(image_module, "MAX_PIXELS", 1000)
    monkeypatch.setattr("tmseg.io.images.view._OVERVIEW_SIDE", 20)
    images = open_images([path], settings)
    with pytest.raises(DataError, match="window by window"):
        images.load("x")
    for window in windows(ramp.shape, 30):
        part = image_record(images.image("x").crop(window), settings).arrays["image"]
        assert np.array_equal(part, whole[window])
    small = overview(images.image("x"), ImageSettings(max_side=48))
    assert np.allclose(small, whole.reshape(32, 2, 48, 2, 3).mean(axis=(1, 3)), atol=1e-3)


def test_the_view_finds_the_one_band_that_is_not_noise(tiff, caplog):
    disc = np.hypot(*np.mgrid[-18:19, -25:25]) < 12
    scene = np.dstack([BANDS, disc * np.uint16(9) + 100])
    names = {"axes": "CYX", "Channel": {"Name": list("abcdef")}}
    path = tiff(np.moveaxis(scene, 2, 0), ome=True, metadata=names, **GREY)
    open_images([path]).load("x")
    assert "only the first three bands" in caplog.text
    images = with_fitted_view(open_images([path]), Run())
    arrays = images.load("x").arrays
    assert np.corrcoef(arrays["image"].mean(axis=2).ravel(), disc.ravel())[0, 1] > 0.95
    assert np.array_equal(arrays["bands"][..., 5], disc)

    stored = reading_of(images.header.facts)
    assert np.array_equal(
        given_images({"a": scene}, stored).load("a").arrays["image"], arrays["image"]
    )
    with pytest.raises(DataError, match="it has 5 bands, but the model was fitted on 6"):
        given_images({"a": BANDS}, stored).load("a")
    names["Channel"]["Name"].reverse()
    other = tiff(np.moveaxis(scene, 2, 0)[::-1], "y.tif", ome=True, metadata=names, **GREY)
    with pytest.raises(DataError, match=r"\(f, e, d, c, b, a\)"):
        open_images([other], stored).load("y")
    with pytest.raises(DataError, match=r"takes 6 bands .* give that order"):
        open_images([other], reading_of(images.header.facts, bands="1,2,3,4,5,6")).load("y")
    names["Channel"]["Name"] = list("uvwxyz")
    renamed = tiff(np.moveaxis(scene, 2, 0), "z.tif", ome=True, metadata=names, **GREY)
    vouched = open_images([renamed], reading_of(images.header.facts, bands="1,2,3,4,5,6"))
    assert np.array_equal(vouched.load("z").arrays["image"], arrays["image"])
    turned = open_images([other], replace(stored, bands="6,5,4,3,2,1")).load("y")
    assert np.array_equal(turned.arrays["image"], arrays["image"])


def test_grey_and_colour_pictures_share_a_view():
    images = with_fitted_view(given_images({"a": RGB[..., 0], "b": RGB}, ImageSettings()), Run())
    assert [sorted(record.arrays) for record in images] == [["image"], ["image"]]
    with pytest.raises(DataError, match="2 bands"):
        with_fitted_view(given_images({"a": RGB[..., :2], "b": RGB}, ImageSettings()), Run())


def test_axes_of_length_one_need_no_name(tiff):
    for stored in (RGB[None], RGB[..., :1], RGB[None, None, ..., 0]):
        assert np.array_equal(open_image(tiff(stored)).read().samples[..., 0], RGB[..., 0])
    assert open_image(tiff(STACK[:1, :, 0], **GREY), axes="TZYX").axes == "Z"


def test_a_no_data_value_with_too_few_digits_is_still_found(tiff):
    values = np.float32([[np.finfo(np.float32).min, 1]])
    image = open_image(tiff(values, extratags=[(42113, "s", 0, "-3.402823e+38", True)]))
    assert image.values().compressed().tolist() == [1]
