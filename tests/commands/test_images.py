"""Deep, scientific and transparent images."""

import os
import threading

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from skimage import data

import tmseg
from helpers import arrays, call, painted, refused, run, save

COLOUR = painted(0, (80, 70))[0]
COLOUR[0, :2] = [[0], [255]]
GREY = data.camera()[::6, ::6]
GREY = np.rint((GREY - GREY.min()) / np.ptp(GREY) * 255).astype(np.uint8)
PLANES = np.moveaxis(COLOUR, 2, 0)
RGB, BANDS = {"photometric": "rgb"}, {"photometric": "minisblack", "planarconfig": "contig"}


def hot(pixels):
    pixels[10::30, 10::30] = 65535
    return pixels


TIFFS = {
    "12 bits": (GREY, GREY.astype("u2") * 16, {}),
    "10 bits, big-endian": (GREY, GREY.astype("u2") * 4, {"byteorder": ">"}),
    "a narrow band": (GREY, GREY.astype("u2") + 30000, {}),
    "hot pixels": (GREY, hot(GREY.astype("u2") * 3 + 900), {}),
    "32 bits": (GREY, GREY.astype("u4") + 2_000_000_000, {}),
    "signed": (GREY, GREY.astype("i2") * 8 - 1000, {}),
    "floats past 1": (GREY, GREY * np.float32(3.7) - 40, {}),
    "tiny floats": (GREY, GREY * 1e-9, {}),
    "white is zero": (GREY, 255 - GREY, {"photometric": "miniswhite"}),
    "white is zero, deep": (GREY, ~(GREY * np.uint16(257)), {"photometric": "miniswhite"}),
    "a dim copy in 16 bits": (GREY // 4, GREY // 4 * np.uint16(257), {}),
    "a dim copy in floats": (GREY // 4, np.float32(GREY // 4 / 255), {}),
    "planar": (COLOUR, PLANES, RGB | {"planarconfig": "separate", "compression": "lzw"}),
    "channels": (COLOUR, PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "infrared": (COLOUR, np.dstack([COLOUR, COLOUR[..., 0] * 0]), BANDS),
    "cmyk": (COLOUR, np.dstack([~COLOUR, COLOUR[..., 0] * 0]), {"photometric": "separated"}),
    "palette": (
        255 - GREY,
        GREY,
        {"colormap": np.tile(np.arange(255, -1, -1, "u2") * 257, (3, 1))},
    ),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_gives_the_clean_picture(tmp_path, name):
    clean, stored, options = TIFFS[name]
    tifffile.imwrite(tmp_path / "x.tif", stored, **options)
    error = np.abs(tmseg.read_image(tmp_path / "x.tif") * 255 - np.atleast_3d(clean))
    assert np.quantile(error, 0.995) < 0.01


@pytest.mark.parametrize(("fill", "dtype"), [(0, "u2"), (65535, "u2"), (-9999, "f4")])
def test_a_border_of_no_data_does_not_flatten_the_rest(tmp_path, fill, dtype):
    tifffile.imwrite(
        tmp_path / "x.tif", np.pad(GREY.astype(dtype) + 30000, 5, constant_values=fill)
    )
    image = tmseg.read_image(tmp_path / "x.tif")[..., 0]
    assert np.ptp(image[5:-5, 5:-5]) > 0.75 and image[0, 0] == (fill > 0)


def test_pyramids_stacks_and_bands(tmp_path):
    path = tmp_path / "x.tif"
    with tifffile.TiffWriter(path) as file:
        for level in range(3):
            file.write(COLOUR[:: 2**level, :: 2**level], subfiletype=min(level, 1), metadata=None)
    assert np.allclose(tmseg.read_image(path) * 255, COLOUR)
    tifffile.imwrite(path, np.concatenate([PLANES * 0, PLANES[::-1]]), photometric="minisblack")
    assert np.allclose(tmseg.read_image(path, bands="6,5,4") * 255, COLOUR)
    with pytest.raises(tmseg.DataError, match="give axes"):
        tmseg.read_image(path)
    with pytest.raises(tmseg.DataError, match="no band 7"):
        tmseg.read_image(path, bands=[7])


def test_a_48_bit_png_keeps_its_low_bits(tmp_path):
    (tmp_path / "x.png").write_bytes(imagecodecs.png_encode(COLOUR + np.uint16(5120)))
    assert np.allclose(tmseg.read_image(tmp_path / "x.png") * 255, COLOUR, atol=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_agrees_with_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    upright = ImageOps.exif_transpose(Image.open(save(tmp_path / "x.png", COLOUR, exif=exif)))
    tifffile.imwrite(tmp_path / "x.tif", COLOUR, extratags=[(274, "H", 1, orientation)])
    for name in ("x.png", "x.tif"):
        assert np.allclose(tmseg.read_image(tmp_path / name) * 255, upright)


@pytest.mark.parametrize("exif", [b"Exif\0\0II*\0\xff\xff\xff\xff", b"Exif\0\0junk", b"Exif\0\0MM"])
def test_damaged_exif_is_passed_over(tmp_path, exif):
    with pytest.warns() if b"II" in exif else np.errstate():
        image = tmseg.read_image(save(tmp_path / "x.png", COLOUR, exif=exif))
    assert np.allclose(image * 255, COLOUR)


def test_a_fit_takes_one_range_and_its_model_keeps_it(tmp_path):
    noise = np.random.default_rng(0).integers(0, 40, (2, 48, 48))
    dark, light = (noise + np.array([1000, 1900])[:, None, None]).astype(np.uint16)
    options = {"features": "filterbank", "topics": 2, "words": 2, "refine": "none"}
    tmseg.fit([dark, light], **options).save(tmp_path / "model.npz")
    model = tmseg.load(tmp_path / "model.npz")
    assert model.reading.value_range[:2] == (1000, 1939)
    assert {*model.predict(dark).flat}.isdisjoint(model.predict(light).flat)


@pytest.mark.parametrize(("gain", "offset"), [(2, 0), (1, 3000), (1, -3000)])
def test_a_models_range_does_not_clip_a_later_image(gain, offset):
    taught = GREY.astype(np.int32) * 4 + 5000
    options = {"features": "filterbank", "topics": 3, "words": 9, "refine": "none"}
    model = tmseg.fit(taught.astype("u2"), **options)
    later = model.predict((taught * gain + offset).astype("u2"))
    assert (later == model.predict(taught.astype("u2"))).mean() > 0.98


@pytest.mark.parametrize("max_side", [512, 40])
def test_transparent_pixels_get_no_label_in_any_chain(tmp_path, monkeypatch, max_side):
    monkeypatch.chdir(tmp_path)
    hidden = np.hypot(*np.mgrid[-40:40, -35:35]) > 31
    save(tmp_path / "in/png.png", np.dstack([COLOUR, ~hidden * np.uint8(255)]))
    tifffile.imwrite("in/nan.tif", np.where(hidden[..., None], np.nan, COLOUR / 300), **RGB)
    images = "in", "--max-side", max_side
    call("codebook", *images, "--words", 9, "-o", "book.npz")
    call("quantize", *images, "--codebook", "book.npz", "-o", "words.npz")
    call("fit-lda", "words.npz", "--iterations", 9, "-o", "topics.npz")
    call("mask", "topics.npz", "--size", 3, "-o", "masked.npz")
    call("maxent-predict", *images, "-o", "edges.npz")
    call("regions", "edges.npz", "--count", 4, "-o", "regions.npz")
    call("segment", *images, "--method", "gmm", "-o", "gmm.npz")
    call("segment", *images, "--features", "texture", "-o", "segment.npz")
    for name in ("topics", "masked", "regions", "gmm", "segment"):
        for labels in arrays(f"{name}.npz").values():
            assert np.array_equal(labels == tmseg.VOID, hidden), name


def test_grey_and_tinted_photographs_keep_their_regions():
    grey = data.camera()[::2, ::2]
    for image in (grey, np.uint8(grey[..., None] * [1, 0.9, 0.75])):
        assert 3 <= len(np.unique(tmseg.segment(image, method="gmm"))) < 60


def test_a_collapse_is_reported_unless_the_image_is_flat(tmp_path):
    save(tmp_path / "in/textured.png", GREY)
    save(tmp_path / "in/flat.png", GREY * 0)
    said = call("superpixel-gmm", tmp_path / "in", "--merge", 1, "-q", "-o", tmp_path / "x.npz")
    assert said.endswith("1 of 2 images came out as a single region: textured\n")


def test_pipes_and_odd_names(tmp_path):
    png = save(tmp_path / "in/good.png", COLOUR).read_bytes()
    os.mkfifo(tmp_path / "in/fifo.png")
    (tmp_path / "in/two\nlines.png").write_bytes(png)
    run("describe", tmp_path / "in", "--skip-bad", "-o", tmp_path / "x.npz")
    found = tmseg.open_artifact(tmp_path / "x.npz")
    assert found.keys == ["good"] and len(found.header.skipped) == 2
    threading.Thread(target=(tmp_path / "in/fifo.png").write_bytes, args=[png], daemon=True).start()
    run("describe", tmp_path / "in/fifo.png", "-o", tmp_path / "y.npz")
    piped = arrays(tmp_path / "y.npz", "descriptors")["fifo"]
    assert np.array_equal(piped, found.load("good").arrays["descriptors"])


def test_every_header_is_checked_before_any_work(tmp_path):
    save(tmp_path / "in/a.png", COLOUR)
    (tmp_path / "in/z.png").write_bytes(b"junk")
    assert "z.png" in refused("superpixel-gmm", tmp_path / "in", "-o", f"{tmp_path}/out/")
    assert not (tmp_path / "out").exists()


def test_large_images_lose_their_staircase():
    y, x = np.indices((400, 600))
    disc = np.hypot(y - 200, x - 300) < 150
    image = np.uint8(np.array([(30, 60, 200), (230, 200, 40)])[disc.astype(int)])
    for options in ({"method": "gmm"}, {"method": "contours", "features": "local", "count": 2}):
        labels = tmseg.segment(image, max_side=100, **options)
        stairs = labels[3::6, 3::6].repeat(6, axis=0).repeat(6, axis=1)[:400]
        smooth, coarse = ((tmseg.vote(disc, each) != disc).sum() for each in (labels, stairs))
        assert smooth < coarse / 2
