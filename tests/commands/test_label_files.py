"""What label files mean: every form of a mask gives the clean one's classes, or a clear stop."""

import logging
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

import tmseg
from helpers import save
from tmseg.core.header import Header, Kind, LabelClass
from tmseg.io.masks.class_lists import class_list
from tmseg.io.masks.truth import TruthOptions, find_truth
from tmseg.io.output.png_writer import encode_record

COLOURS = np.uint8([(60, 20, 150), (110, 190, 230), (250, 220, 60)])
GREYS = "a:0,0,0::\nb:128,128,128::\nc:255,255,255::"
LABELMAP = "sky:250,220,60::\ngrass:60,20,150::\nroad:110,190,230::\n"


def stripes(*ids):
    return np.tile(np.repeat(np.array(ids, np.uint8), 60 // len(ids)), (40, 1))


IDS = stripes(0, 1, 2)
HOLED = np.where(IDS == 1, -1, IDS.astype(int))


def paletted(ids, colours):
    picture = Image.fromarray(ids.astype(np.uint8))
    picture.putpalette(np.uint8(colours).tobytes())
    return picture


def read(folder, *maps, names=None, **options):
    """The set of these maps, and of whatever the folder holds already; and each one's ids."""
    for number, pixels in enumerate(maps):
        save(folder / f"{number}.png", pixels)
    if isinstance(names, str):
        (folder / "names.txt").write_text(names)
        names = folder / "names.txt"
    keys = sorted(path.stem for path in folder.iterdir() if path.suffix != ".txt")
    found = find_truth(folder, keys, TruthOptions(names=class_list(names), **options))
    return found, [found.fetch(key)().segmentations[0] for key in keys]


def first_row(ids):
    return list(dict.fromkeys(ids[0].tolist()))


def low_bit_png(path, ids, bits):
    def chunk(name, data):
        return (
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        )

    rows = np.packbits(np.unpackbits(ids[..., None], axis=2)[..., -bits:].reshape(40, -1), axis=1)
    header = chunk(b"IHDR", struct.pack(">2I5B", 60, 40, bits, 0, 0, 0, 0))
    data = chunk(b"IDAT", zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + data + chunk(b"IEND", b""))


def turned_png(path):
    exif = Image.Exif()
    exif[274] = 6
    save(path, np.rot90(IDS), exif=exif)


def sbd(path):
    savemat(path, {"GTcls": {"Segmentation": IDS, "CategoriesPresent": np.array([1, 2])}})


COLORMAP = np.pad(COLOURS.T.astype(np.uint16) * 257, ((0, 0), (0, 253)))
FORMS = {
    "16-bit.png": lambda p: save(p, IDS.astype(np.uint16)),
    "stretched.png": lambda p: save(p, IDS.astype(np.uint16) * 257),
    "48-bit-ids.png": lambda p: p.write_bytes(
        imagecodecs.png_encode(np.dstack([IDS] * 3).astype("u2"))
    ),
    "48-bit-colours.png": lambda p: p.write_bytes(
        imagecodecs.png_encode(COLOURS[IDS].astype("u2") * 257)
    ),
    "4-bit.png": lambda p: low_bit_png(p, IDS, 4),
    "2-bit.png": lambda p: low_bit_png(p, IDS, 2),
    "grey-as-rgb.png": lambda p: save(p, np.dstack([IDS] * 3)),
    "levels.png": lambda p: save(p, np.uint8([0, 128, 255])[IDS]),
    "rgb.png": lambda p: save(p, COLOURS[IDS]),
    "palette.png": lambda p: save(p, paletted(IDS, COLOURS[::-1])),
    "turned.png": turned_png,
    "lossless.webp": lambda p: save(p, COLOURS[IDS], lossless=True),
    "grey.bmp": lambda p: save(p, IDS),
    "float.tif": lambda p: tifffile.imwrite(p, IDS.astype("f4")),
    "int64.tif": lambda p: tifffile.imwrite(p, IDS.astype("i8"), compression="zlib"),
    "white-is-zero.tif": lambda p: tifffile.imwrite(p, IDS, photometric="miniswhite"),
    "palette.tif": lambda p: tifffile.imwrite(p, IDS, photometric="palette", colormap=COLORMAP),
    "planar.tif": lambda p: tifffile.imwrite(p, np.moveaxis(COLOURS[IDS], 2, 0), photometric="rgb"),
    "array.npy": lambda p: np.save(p, IDS[None].astype("i8")),
    "plain.mat": lambda p: savemat(p, {"LabelMap": IDS.astype(float)}),
    "sbd.mat": sbd,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_mask_gives_its_ids(tmp_path, name):
    FORMS[name](tmp_path / name)
    found, (ids,) = read(tmp_path)
    assert np.array_equal(ids, IDS) and ids.dtype == np.int32
    assert found.description == "1 label map, 3 classes, no void"


TRANSPARENT = {
    "palette.png": lambda p: save(p, paletted(IDS, COLOURS), transparency=1),
    "grey.png": lambda p: save(p, IDS, transparency=1),
    "deep.png": lambda p: save(p, IDS.astype(np.uint16), transparency=1),
    "alpha.png": lambda p: save(p, np.dstack([IDS, np.uint8(IDS != 1) * 90])),
    "nan.tif": lambda p: tifffile.imwrite(p, np.where(IDS == 1, np.nan, IDS)),
    "minus-one.npy": lambda p: np.save(p, HOLED),
}


@pytest.mark.parametrize("name", TRANSPARENT)
def test_transparency_is_void(tmp_path, name):
    TRANSPARENT[name](tmp_path / name)
    assert np.array_equal(read(tmp_path)[1][0], HOLED)


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("a.webp", lambda p: save(p, COLOURS[IDS], quality=100), "lossy"),
        ("a.jpg", lambda p: save(p, IDS), "lossy"),
        ("a.tif", lambda p: tifffile.imwrite(p, IDS, compression="jpeg"), "lossy"),
        ("a.tif", lambda p: tifffile.imwrite(p, IDS / 4), "fractions"),
        ("a.npy", lambda p: np.save(p, IDS.astype("i8") << 32), "must lie from 0"),
        ("a.npy", lambda p: np.save(p, np.where(IDS, 1, -100)), "truth_void=-100"),
        ("a.npy", lambda p: np.save(p, np.array([{}])), "cannot read"),
        ("a.mat", lambda p: p.write_bytes(b"MATLAB 7.3".ljust(124) + b"\0\2IM"), "'-v7'"),
        ("a.mat", lambda p: savemat(p, {"x": IDS, "y": IDS}), "several arrays"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, name, write, reason):
    write(tmp_path / name)
    with pytest.raises(tmseg.DataError, match=reason):
        read(tmp_path, kind="labels")


@pytest.mark.parametrize(
    ("stored", "options", "meant"),
    [
        ((0, 1, 255), {}, [0, 1, -1]),
        ((0, 20, 255), {}, [0, 20, -1]),
        ((0, 255), {}, [0, 1]),
        ((0, 85, 170, 255), {}, [0, 1, 2, 3]),
        ((0, 100, 200), {}, [0, 100, 200]),
        ((0, 1, 255), {"void": "none"}, [0, 1, 2]),
        ((0, 1, 255), {"void": "background"}, [-1, 1]),
        ((0, 1, 2), {"void": "2"}, [0, 1, -1]),
        ((0, 1, 2), {"void": [0, "2"]}, [-1, 1]),
        ((0, 1, 255), {"void": ["none", 0]}, [-1, 1, 2]),
        ((0, 1, 2), {"names": LABELMAP, "void": ["sky", "110,190,230"]}, [-1, 1]),
        ((0, 128, 255), {"void": 128}, [0, -1, 1]),
        ((0, 128, 255), {"void": 0}, [-1, 1, 2]),
        ((0, 255), {"void": 255}, [0, -1]),
        ((0, 255), {"names": "ground\ncrack"}, [0, 1]),
        ((0, 255), {"names": "a\nb\nc", "void": 255}, [0, -1]),
        ((0, 128, 255), {"names": "a\nb\nc"}, [0, 1, 2]),
        ((0, 128, 255), {"names": "c:255,255,255::\nb:128,128,128::\na:0,0,0::"}, [2, 1, 0]),
        ((0, 128, 255), {"names": GREYS, "void": "b"}, [0, -1, 2]),
        ((0, 1, 2, 255), {"names": GREYS}, [0, 1, 2, -1]),
        ((0, 1, 2), {"names": "a\nVoid\nc"}, [0, -1, 2]),
        ((0, 1, 2), {"names": "a\nb\na"}, [0, 1]),
        ((0, 1, 2), {"names": "__ignore__\n_background_\nb\nc", "void": "background"}, [-1, 1, 2]),
        ((0, 1, 2), {"names": "a\nb", "void": 2}, [0, 1, -1]),
    ],
)  # fmt: skip
def test_what_grey_values_mean(tmp_path, stored, options, meant):
    found, (ids,) = read(tmp_path, stripes(*stored), **options)
    assert first_row(ids) == meant
    assert set(meant) - {-1} <= {each.id for each in found.classes}


@pytest.mark.parametrize(
    ("pixels", "options", "hint"),
    [
        (stripes(0, 50, 255), {}, "truth_void none"),
        (stripes(0, 1, 2), {"names": "a\nb"}, "truth_void 2"),
        (stripes(0, 255), {"names": "crack"}, "no id 255"),
        (stripes(0, 1, 7), {"names": LABELMAP}, "no id 7"),
        (COLOURS[IDS], {"names": "a\nb\nc"}, "gives no colours"),
        (COLOURS[IDS], {"names": LABELMAP.partition("\n")[2]}, "truth_void 250,220,60"),
        (IDS, {"names": LABELMAP, "void": "gras"}, "did you mean 'grass'"),
        (IDS, {"void": "grass"}, "have no names"),
    ],
)
def test_what_is_left_open_names_the_option(tmp_path, pixels, options, hint):
    with pytest.raises(tmseg.TmsegError, match=hint):
        read(tmp_path, pixels, **options)


def test_one_decision_serves_the_set_and_any_part_of_it(tmp_path):
    found, maps = read(tmp_path, stripes(0, 255), stripes(0, 1, 2, 255))
    assert first_row(maps[0]) == [0, -1]
    assert found.description == "2 label maps, 3 classes, void 255"
    (tmp_path / "broken.png").write_bytes(b"not a picture")
    part = find_truth(tmp_path, ["0"], TruthOptions())
    assert np.array_equal(part.fetch("0")().segmentations[0], maps[0])


def test_palettes_that_differ_go_by_colour(tmp_path):
    other = paletted(np.uint8([1, 2, 0])[IDS], COLOURS[[2, 0, 1]])
    assert all(np.array_equal(m, IDS) for m in read(tmp_path, paletted(IDS, COLOURS), other)[1])
    maps = read(tmp_path, other, other, COLOURS[IDS], names=LABELMAP)[1]
    assert [first_row(m) for m in maps] == [[1, 2, 0]] * 3


def test_a_list_with_colours_overrules_one_palette_but_not_another_tools(tmp_path):
    voc = paletted(stripes(0, 1, 255), np.vstack([COLOURS, np.full((253, 3), (224, 224, 192))]))
    assert first_row(read(tmp_path, voc, names=LABELMAP)[1][0]) == [1, 2, -1]
    assert first_row(read(tmp_path, paletted(IDS, COLOURS // 2), names=LABELMAP)[1][0]) == [0, 1, 2]


@pytest.mark.parametrize("white", [1, 255])
def test_one_bit_files_among_eight_bit_ones(tmp_path, white):
    maps = read(tmp_path, stripes(0, 1) > 0, stripes(0, white))[1]
    assert [first_row(m) for m in maps] == [[0, 1]] * 2


def test_colours_that_the_list_lacks_are_void_and_reported(tmp_path, caplog):
    colours = COLOURS[IDS]
    colours[0, :7] = 1, 2, 3
    found, (ids,) = read(tmp_path, colours, names=LABELMAP + "void:9,9,9::")
    with caplog.at_level(logging.INFO, "tmseg"):
        found.announce()
    assert (ids == -1).sum() == 7 and "(1, 2, 3) on 7 pixels" in caplog.text
    assert "truth: 1 label map, 3 classes" in caplog.text


@pytest.mark.parametrize("sigma", [0.6, 1, 3])
def test_anti_aliased_masks(tmp_path, sigma):
    def smooth(pixels):
        return ndimage.gaussian_filter(pixels * 1.0, sigma, axes=(0, 1)).round().astype(np.uint8)

    radius = np.hypot(*np.mgrid[-60:60, -80:80])
    disc, rings = radius < 45, (radius < 45) + np.uint8(radius < 25)
    assert (read(tmp_path, smooth(disc * 255))[1][0] == disc).mean() > 0.997
    for pixels in (COLOURS[rings], np.uint8([0, 128, 255])[rings]):
        with pytest.raises(tmseg.DataError, match="anti-aliased"):
            read(tmp_path, smooth(pixels))


@pytest.mark.parametrize("quality", [60, 95])
def test_a_two_class_mask_that_was_once_a_jpeg(tmp_path, quality):
    disc = np.hypot(*np.mgrid[-60:60, -80:80]) < 45
    jpeg = imagecodecs.jpeg8_encode(np.uint8(disc) * 255, level=quality)
    assert np.array_equal(read(tmp_path, imagecodecs.jpeg8_decode(jpeg))[1][0], disc)


def test_black_and_white_in_four_bits(tmp_path):
    low_bit_png(tmp_path / "a.png", stripes(0, 15), 4)
    assert first_row(read(tmp_path, names="ground\ncrack")[1][0]) == [0, 1]


def test_thin_masks_are_a_class_where_classes_are_scored(tmp_path):
    line = np.zeros((40, 60), np.uint8)
    line[20] = 255
    assert tmseg.evaluate([line * 0], [line], shared_ids=True).scores["miou"] == 0.975 / 2
    mixed = tmseg.evaluate([IDS, IDS], [line, stripes(0, 255)])
    assert all("ari" in row for row in mixed.images.values())
    assert set(tmseg.evaluate(IDS, line).scores) == {"boundary_ods", "boundary_ois"}


def test_strokes_on_zero(tmp_path):
    strokes = np.zeros((40, 60), np.uint8)
    strokes[5, :30], strokes[30, :30] = 1, 2
    with pytest.raises(tmseg.DataError, match=r"truth_void 0.*truth_void none"):
        read(tmp_path, strokes, strokes=True, kind="labels")
    on_void = np.where(strokes, strokes - 1, 255).astype(np.uint8)
    for pixels, options, ground in [
        (strokes, {"void": 0}, -1),
        (strokes, {"void": "none"}, 0),
        (strokes, {"names": "a\nb\nc"}, 0),
        (strokes.clip(0, 1), {}, 0),
        (on_void, {}, -1),
        (np.dstack([COLOURS[strokes], np.uint8(strokes > 0) * 255]), {}, -1),
        (COLOURS[strokes] * (strokes > 0)[..., None], {"void": 0, "names": LABELMAP}, -1),
    ]:
        assert read(tmp_path, pixels, strokes=True, kind="labels", **options)[1][0][0, 0] == ground


def own_png(path, ids, classes=None):
    record = tmseg.Record(path.stem, Kind.LABELS, tmseg.Geometry.plain(ids.shape), {"labels": ids})
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encode_record(Header(Kind.LABELS, shared_ids=True, classes=classes), record))
    return path


def test_own_results_keep_their_ids_through_an_editor(tmp_path):
    classes = tuple(LabelClass(i, n, tuple(COLOURS[2 - i].tolist())) for i, n in enumerate("xyz"))
    written = Image.open(own_png(tmp_path / "a.png", HOLED, classes))
    save(tmp_path / "b.png", written.convert("RGB"))
    save(tmp_path / "c.png", written.convert("RGB").quantize(3))
    found, maps = read(tmp_path)
    assert found.classes == classes and all(np.array_equal(m, HOLED) for m in maps)


def test_only_unnamed_topics_are_matched_by_default(tmp_path):
    swapped = stripes(0, 2, 1).astype(np.int32)

    def result(labels, **options):
        found = tmseg.evaluate(labels, IDS, **options)
        return round(found.scores["miou"], 2), found.settings["match"]

    topics = own_png(tmp_path / "topics.png", swapped)
    assert result(topics) == result(topics, names=["a", "b", "c"]) == (1, "one-to-one")
    assert result(topics, match="none") == result(swapped, shared_ids=True) == (0.33, "none")
    assert result(swapped, names=["a", "b", "c"]) == (0.33, "none")
    assert result(swapped * 9, match="one-to-one", names=["a", "b", "c"]) == (1, "one-to-one")
    named = own_png(tmp_path / "named.png", swapped, class_list(["_background_", "c", "b"]))
    assert result(named, names=["background", "b", "c"]) == (1, "none")
    assert result(named) == (0.33, "none")
    with pytest.raises(tmseg.DataError, match="match one-to-one"):
        result(named, names=["p", "q", "r"])


@pytest.mark.parametrize("colours", [COLOURS, np.uint8([0, 128, 255])])
@pytest.mark.parametrize("found", [(0, 0, 2), (0, 1, 1), (1, 1, 2)])
def test_a_colour_that_one_side_lacks_shifts_no_class(colours, found):
    for labels, truth in ((stripes(*found), IDS), (IDS, stripes(*found))):
        expected = tmseg.evaluate(labels, truth, shared_ids=True).scores
        assert tmseg.evaluate(colours[labels], colours[truth], shared_ids=True).scores == expected


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("a.txt", "\ufeffsky\r\n tall grass \r\nno\r\n\r\n"),
        ("a.txt", "__ignore__\nsky\ntall grass\nno"),
        ("a.txt", "0 sky\n1 tall grass\n2 no"),
        ("a.txt", "# label:color_rgb:parts:actions\nsky:1,2,3::\n\ntall grass:4, 5, 6::\nno:::"),
        ("a.csv", "name,r,g,b\nsky,1,2,3\ntall grass,4,5,6\nno,7,8,9"),
        ("a.csv", "Pixel Value, Class\n0, sky\n1, tall grass\n2, no\n"),
        ("a.csv", 'Notes;"Name";ID\r\n"a;b";no;2.0\r\n;sky;0\r\n;tall grass;1\r\n;;\r\n'),
        ("a.csv", "sep=,\nMy classes,\n\nlabel,class\n0,sky\n1,tall grass\n2,no"),
        ("a.tsv", "Wert\tKlasse\n0\tsky\n1\ttall grass\n2\tno"),
        ("a.csv", "color,class name,pixels\n#ff0000,sky,70\n#00ff00,tall grass,9\n#0000ff,no,5"),
        ("a.csv", "Class\nsky\ntall grass\nno"),
        ("a.csv", ",name\n0,sky\n1,tall grass\n2,no"),
        ("a.csv", "Farbe,Klasse\n#000000,sky\n#00ff00,tall grass\n#0000ff,no"),
        ("a.txt", "id name\n0 sky\n1 tall grass\n2 no"),
        ("a.txt", "no,2\nsky,0\ntall grass,1"),
        ("a.txt", "sky,1,2,3\ntall grass,4,5,6\nno,7,8,9"),
        ("a.yaml", "path: .\nnames:\n  2: no\n  0: sky\n  1: tall grass"),
        ("a.yml", "nc: 3\nnames: [sky, tall grass, no]"),
    ],
)
def test_class_lists(tmp_path, file, text):
    (tmp_path / file).write_text(text, newline="")
    listed = [each[:2] for each in class_list(tmp_path / file) if each.id >= 0]
    assert listed == [(0, "sky"), (1, "tall grass"), (2, "no")]


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("a.txt", "sky\n\nroad", "line 2 is empty"),
        ("a.txt", "\n", "names no class"),
        ("a.txt", "sky:1,2,3::\nroad:1,2::", "line 2"),
        ("a.txt", "sky:1,2,3::\nroad:1,2,3::", "have one colour"),
        ("a.txt", "My classes\nsky:1,2,3::", "line 1"),
        ("a.txt", "sky:1/2/3::", "line 1"),
        ("a.txt", "sky:1,2,300::", "above 255"),
        ("a.csv", "id,trainId,name\n7,0,road\n8,1,path", "cannot tell"),
        ("a.csv", "kind,group\nsky,far\nroad,near", "cannot tell"),
        ("a.csv", "name,pixels\nsky,70\nroad,9", "cannot tell"),
        ("a.csv", "id,name\n0,sky\n,road", "line 3"),
        ("a.csv", "id,name\n0,sky\n0,road", "have one id"),
        ("a.csv", "name,r,g,b\nsky,1,2,3\nTotal,1,2,4", "is a total"),
        ("a.txt", "name\nsky\nroad", "heading or a class"),
        ("a.csv", "Species\nfox\nhare", "heading or a class"),
        ("a.txt", "1 star\n2 stars", "id or part of the name"),
        ("a.yaml", "train: x", "needs 'names:'"),
        ("a.yaml", "names: [a, [b]]", "needs a name"),
        ("a.yaml", "names: [a", "not valid YAML"),
    ],
)
def test_bad_class_lists(tmp_path, file, text, reason):
    (tmp_path / file).write_text(text)
    with pytest.raises(tmseg.DataError, match=reason):
        class_list(tmp_path / file)


@pytest.mark.parametrize(
    "names", [["1 cent", "2 cent"], ["0 mm", "1 mm"], ["5 cent", "1 euro", "1 cent"], ["a, b", "c"]]
)
def test_names_that_look_like_a_table_stay_names(tmp_path, names):
    (tmp_path / "names.txt").write_text("\n".join(names))
    assert [each[:2] for each in class_list(tmp_path / "names.txt")] == list(enumerate(names))


def test_a_tables_colours_go_by_their_headings(tmp_path):
    (tmp_path / "a.csv").write_text("B;G;R;name\n3;2;1;sky")
    (tmp_path / "b.csv").write_text('name,RGB\nsky,"(1, 2, 3)"')
    for name in ("a.csv", "b.csv"):
        assert class_list(tmp_path / name) == (LabelClass(0, "sky", (1, 2, 3)),)


def test_a_small_third_class_is_not_cut_away_with_the_blends(tmp_path):
    disc = np.hypot(*np.mgrid[-60:60, -80:80]) < 45
    pixels = ndimage.gaussian_filter(disc * 255.0, 1).round().astype(np.uint8)
    pixels[2:8, 2:8] = 100
    with pytest.raises(tmseg.DataError, match="anti-aliased"):
        read(tmp_path, pixels)


def test_colours_never_meet_ids_by_their_order():
    with pytest.raises(tmseg.DataError, match="which colour is which class"):
        tmseg.evaluate(IDS, COLOURS[IDS], shared_ids=True)


def test_a_255_that_could_be_either_stops_the_run(tmp_path):
    with pytest.raises(tmseg.DataError, match="void or a class"):
        read(tmp_path, stripes(0, 255), names="a\nb\nc")
    assert first_row(read(tmp_path, names="a\nb\nc", void=255)[1][0]) == [0, -1]
    with pytest.raises(tmseg.DataError, match="save them alike"):
        read(tmp_path, stripes(0, 255), stripes(0, 1))


@pytest.mark.parametrize("names", ["a\nb", "a\nb\nc"])
def test_a_void_0_leaves_255_void(tmp_path, names):
    assert read(tmp_path, stripes(0, 1, 255), names=names, void=0)[1][0][0, ::20].tolist() == [
        -1,
        1,
        -1,
    ]


@pytest.mark.parametrize("text", ["1 cat\n2 dog\n0 bg", '[\n "bg",\n "cat",\n "dog"\n]'])
def test_lists_out_of_order_or_in_json(tmp_path, text):
    (tmp_path / "names.txt").write_text(text)
    assert [each.name for each in class_list(tmp_path / "names.txt")] == ["bg", "cat", "dog"]


def test_strokes_that_count_from_1_need_a_list_that_does(tmp_path):
    with pytest.raises(tmseg.DataError, match="a line 'void'"):
        read(tmp_path, stripes(0, 1, 2, 3), names="a\nb\nc", void=0)
    found, _ = read(tmp_path, names="void\na\nb\nc")
    assert [(each.id, each.name) for each in found.classes] == [(1, "a"), (2, "b"), (3, "c")]
