"""Images, label maps and lists as people really save them."""

import io
import json
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import arrays, attempt, painted, refused, run, save

COLOUR = painted(0)[0] // 64 * 64
GREY = COLOUR[..., 1]
READERS = [
    (["describe"], "descriptors"),
    (["maxent-predict"], "strength"),
    (["superpixel-gmm", "--superpixels", 1], "labels"),
]


@pytest.fixture(scope="module")
def encodings(tmp_path_factory):
    """Files whose names start alike hold the same picture."""
    folder = tmp_path_factory.mktemp("encodings")
    for name in ("colour png.png", "colour é.v1.2.BMP", "colour tiff.TIF"):
        save(folder / name, COLOUR)
    save(folder / "colour webp.webp", COLOUR, lossless=True)
    save(folder / "colour palette.png", Image.fromarray(COLOUR).quantize(64, dither=0))
    save(folder / "colour opaque.png", Image.fromarray(COLOUR).convert("RGBA"))
    for suffix in ("png", "tif"):
        cv2.imwrite(
            str(folder / f"colour 16 {suffix}.{suffix}"), COLOUR[..., ::-1] * np.uint16(257)
        )
        save(folder / f"grey 16 {suffix}.{suffix}", GREY * np.uint16(257))
        exif = Image.Exif()
        exif[0x0112] = 6
        save(folder / f"colour turned {suffix}.{suffix}", np.rot90(COLOUR), exif=exif)
    for mode in ("L", "RGB", "LA", "P"):
        save(folder / f"grey {mode}.png", Image.fromarray(GREY).convert(mode))
    for hidden in (0, 200):
        pixels = np.array(Image.fromarray(COLOUR).convert("RGBA"))
        pixels[:20] = hidden, 9, hidden, 0
        save(folder / f"hidden {hidden}.png", pixels)
    for clutter in ("Thumbs.db", ".DS_Store", "._colour png.png", "notes.txt"):
        (folder / clutter).write_bytes(b"\0")
    return folder


@pytest.mark.parametrize("max_side", [512, 41])
@pytest.mark.parametrize(("command", "array"), READERS[:2])
def test_the_encoding_does_not_matter(encodings, tmp_path, command, array, max_side):
    run(*command, encodings, "--max-side", max_side, "-o", tmp_path / "out.npz")
    results = arrays(tmp_path / "out.npz", array)
    assert len(results) == 18 and "colour é.v1.2" in results
    first = {}
    for key, result in results.items():
        assert np.array_equal(first.setdefault(key.split()[0], result), result), key


@pytest.mark.parametrize("method", ["topics", "gmm", "contours"])
@pytest.mark.usefixtures("needs_network")
def test_a_file_format_does_not_change_a_segmentation(tmp_path, method):
    plain, deep = save(tmp_path / "x.bmp", GREY), save(tmp_path / "x.tif", GREY * np.uint16(257))
    assert run("segment", plain, "--method", method) == run("segment", deep, "--method", method)


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg(tmp_path, mode):
    path = save(
        tmp_path / "x.jpg", Image.fromarray(COLOUR).convert(mode), quality=100, subsampling=0
    )
    assert np.abs(tmseg.read_image(path) * 255 - COLOUR).mean() < 2


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--refine", "images", "--mask", "--topics", "3"],
        ["--method", "gmm"],
        ["--method", "contours"],
    ],
)
@pytest.mark.usefixtures("needs_network")
def test_mixed_and_tiny_sizes_come_back_at_full_size(tmp_path, options):
    shapes = {"dot": (1, 1), "row": (1, 700), "column": (9, 1), "wide": (40, 1100)}
    for key, shape in shapes.items():
        save(
            tmp_path / f"in/{key}.png", np.random.default_rng(0).integers(0, 256, (*shape, 3), "u1")
        )
    run("segment", tmp_path / "in", *options, "-o", f"{tmp_path}/out/")
    assert {key: Image.open(tmp_path / f"out/{key}.png").size[::-1] for key in shapes} == shapes
    run("segment", tmp_path / "in/dot.png", *options, "-o", tmp_path / "dot.png")


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp"])
def test_a_truncated_image_is_an_error(tmp_path, suffix):
    path = save(tmp_path / f"cut.{suffix}", painted(0)[0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert path.name in refused("describe", path)


@pytest.mark.parametrize("command", ["segment", "codebook", "superpixel-gmm", "maxent-predict"])
@pytest.mark.usefixtures("needs_network")
def test_skip_bad_records_and_reports(tmp_path, command):
    save(tmp_path / "good.png", COLOUR)
    (tmp_path / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "link.png").symlink_to("nowhere")
    assert "link.png" in refused(command, tmp_path)
    done = attempt(command, tmp_path, "--skip-bad", "-q")
    assert done.returncode == 0 and b"phone.HEIC" in done.stderr
    skipped = json.loads(np.load(io.BytesIO(done.stdout))["manifest"].item())["skipped"]
    assert set(skipped) == {"link", "phone"} and str(tmp_path) not in str(skipped)
    assert "none of the images" in refused(command, tmp_path / "phone.HEIC", "--skip-bad")


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    data = bytearray(save(tmp_path / "huge.png", GREY).read_bytes())
    data[16:24] = struct.pack(">II", 15000, 15000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    assert "limit of 200,000,000 pixels" in refused("segment", tmp_path / "huge.png")


def test_keys(tmp_path):
    for name in ("x/a.png", "y/a.png", "y/a.jpg"):
        save(tmp_path / "in" / name, COLOUR)
    message = refused("describe", tmp_path / "in/y")
    assert "a.png" in message and "a.jpg" in message
    (tmp_path / "in/y/a.jpg").unlink()
    assert "--recursive" in refused("describe", tmp_path / "in")
    run("superpixel-gmm", tmp_path / "in", "--recursive", "-o", f"{tmp_path}/out/")
    run("refine", tmp_path / "out", "--images", tmp_path / "in", "-o", tmp_path / "refined.npz")
    assert list(arrays(tmp_path / "refined.npz")) == ["x/a", "y/a"]


def test_lists(tmp_path):
    for name in ("scan", "scan.2", "café", "other"):
        save(tmp_path / f"in/{name}.png", COLOUR)
    only = tmp_path / "list.txt"
    only.write_bytes("\ufeffscan.2\r\n\r\n cafe\u0301.PNG \t\r\nscan.2.png".encode())
    run("describe", tmp_path / "in", "--only", only, "-o", tmp_path / "d.npz")
    assert list(arrays(tmp_path / "d.npz", "descriptors")) == ["café", "scan.2"]
    only.write_text("scan.3\n")
    assert "scan.3" in refused("describe", tmp_path / "in", "--only", only)
    only.write_text("scan\n", encoding="utf-16")
    assert "UTF-8" in refused("describe", tmp_path / "in", "--only", only)


@pytest.mark.parametrize(
    ("count", "mode"), [(255, "P"), (256, "I;16"), (65535, "I;16"), (65536, "I;16")]
)
def test_label_ids_survive_a_round_trip(tmp_path, count, mode):
    ids = (np.arange(256 * 257).reshape(256, 257) % count).astype(np.uint16)
    run("mask", save(tmp_path / "x.png", ids), "--iterations", 0, "-o", f"{tmp_path}/out/")
    written = Image.open(tmp_path / "out/x.png")
    assert written.mode == mode and np.array_equal(written, ids)
    run("mask", tmp_path / "x.png", "--void", 7, "--iterations", 0, "-o", f"{tmp_path}/out/")
    run("mask", tmp_path / "out", "--iterations", 0, "-o", tmp_path / "back.npz")
    assert np.array_equal(
        arrays(tmp_path / "back.npz")["x"], np.where(ids == 7, -1, ids.astype(int))
    )
    found = json.loads(
        run(
            "evaluate",
            tmp_path / "x.png",
            "--truth",
            tmp_path / "x.png",
            "--kind",
            "labels",
            "--shared-ids",
            "--json",
        )
    )
    assert found["scores"]["miou"] == found["scores"]["ari"] == 1
