import base64
import io
import re
import shutil
from dataclasses import replace
from html import escape

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

import tmseg
from helpers import call, painted, refused, save
from tmseg.core.errors import SettingError
from tmseg.io.output.destination import Destination
from tmseg.report.legend import example
from tmseg.report.overlays import OUTCOMES
from tmseg.stages.run import Run
from tmseg.stages.writing import write

HOSTILE = '"><img src=x onerror=alert(1)>'


def report(folder, *arguments):
    call("render", *arguments, "-o", folder / "report.html")
    return (folder / "report.html").read_text()


def keys_of(page):
    return re.findall(r"<h3>(.*?)<small>", page)


def pictures(page, caption):
    found = re.findall(rf'alt="{caption}"[^>]*base64,([^"]*)', page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each))), int) for each in found]


def test_overlays_have_the_full_size_and_the_classes_colours(corpus, tmp_path):
    (tmp_path / "labelmap.txt").write_text("a:0,0,255::\nb:255,0,0::\nc:0,255,0::")
    inputs = "--images", corpus.images, "--names", tmp_path / "labelmap.txt", "--max-side", 32
    call("render", corpus.truth, *inputs, "-o", f"{tmp_path}/overlays/")
    overlay = np.asarray(Image.open(tmp_path / "overlays/b.png"), float)
    truth = np.asarray(Image.open(corpus.truth / "b.png"))
    assert [overlay[truth == label].mean(axis=0).argmax() for label in range(3)] == [2, 0, 1]


def test_a_sheet_has_a_legend(corpus, tmp_path):
    call(
        "render", corpus.topics, "--images", corpus.images, "--columns", 1, "-o", tmp_path / "s.png"
    )
    assert Image.open(tmp_path / "s.png").size == (2 * 326 + 6, 24 + 4 * 264 + 24 + 6)


def test_one_result_under_another_name_gives_its_overlay(corpus, tmp_path):
    regions = shutil.copy(corpus.truth / "b.png", tmp_path / "regions.png")
    call("render", regions, "--images", corpus.images / "b.png", "-o", tmp_path / "overlay.png")
    assert Image.open(tmp_path / "overlay.png").size == (96, 72)


def test_the_report_shows_where_the_errors_are_and_keeps_names_as_text(tmp_path):
    for seed, key in enumerate(["a", HOSTILE, "c"]):
        image, labels = painted(seed)
        save(tmp_path / f"images/{key}.png", image)
        save(tmp_path / f"labels/{key}.png", labels)
        labels[50:, :48] = (labels[50:, :48] + (key == "c")) % 3
        save(tmp_path / f"truth/{key}.png", labels)
    (tmp_path / "names.txt").write_text(f"sky\nroad\nx{HOSTILE}")
    inputs = (f"--{n}={tmp_path / n}" for n in ("images", "truth"))
    page = report(tmp_path, tmp_path / "labels", *inputs, "--names", tmp_path / "names.txt")
    assert HOSTILE not in page and keys_of(page) == ["c", escape(HOSTILE), "a"]
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    worst, right, _ = (each.max(axis=2) < 60 for each in pictures(page, "errors"))
    assert worst[170:, :155].all() and not worst[:160].any() and not right.any()
    share = np.mean([painted(seed)[1] == 0 for seed in range(3)])
    assert f"<b>sky</b><small>{share:.0%}, in 3 images" in page
    assert pictures(page, "sky in a")[0][64, 64].argmax() == 0  # The first class is red.
    assert f'title="{22 * 48:,} pixels"' in page


def test_matched_topics_and_their_truth_have_one_colour(corpus, tmp_path):
    page = report(tmp_path, corpus.topics, "--images", corpus.images, "--truth", corpus.truth)
    assert "<b>topic 2</b>" in page and page.count("matched to ") == 3
    for result, truth in zip(pictures(page, "result"), pictures(page, "truth"), strict=True):
        assert np.median(np.abs(result - truth)) < 5


def test_the_least_sure_images_come_first(corpus, tmp_path):
    sure, topics = {"a": 0.9, "b": 0.7, "c": 0.2, "d": 0.8}, tmseg.open_artifact(corpus.topics)
    noted = topics.derive(topics.header, lambda r: replace(r, notes={"confidence": sure[r.key]}))
    write(noted, Destination(f"{tmp_path}/labels/"), Run())
    page = report(tmp_path, tmp_path / "labels", "--limit", 3)
    assert keys_of(page) == ["c", "b", "d"] and "confidence 0.200" in page
    assert keys_of(report(tmp_path, tmp_path / "labels", "--order", "name")) == list("abcd")
    with pytest.raises(SettingError, match="needs truth"):
        report(tmp_path, tmp_path / "labels", "--order", "worst")


def test_a_learnt_model_is_not_taken_for_a_tagger(corpus, tmp_path):
    image, labels = painted(0, (24, 32))
    tmseg.learn([image], [labels], features="texture", steps=1).save(tmp_path / "model.npz")
    with pytest.raises(SettingError, match="render what tmseg segment makes"):
        report(tmp_path, tmp_path / "model.npz", "--images", corpus.images)


@pytest.fixture
def cells(tmp_path):
    """Two objects that touch and a speck, over a flat photograph."""
    numbers = np.zeros((60, 90), np.uint16)
    numbers[10:30, 10:30], numbers[10:30, 30:55], numbers[40:42, 5:7] = 300, 7, 9
    save(tmp_path / "labels/a.png", numbers)
    save(tmp_path / "photos/a.png", np.full((60, 90, 3), (90, 20, 140), np.uint8))
    return tmp_path


def changed(folder, **options):
    """Where the overlay differs from the photograph."""
    tmseg.render(folder / "labels", folder / "out.png", images=folder / "photos", **options)
    return (np.asarray(Image.open(folder / "out.png")) != (90, 20, 140)).any(axis=2)


def test_objects_are_outlined_apart_and_the_rest_is_the_image(cells):
    lines = changed(cells, objects=True)
    assert np.flatnonzero(lines[20]).tolist() == [10, 29, 30, 54] and lines[40, 5]
    assert not changed(cells, objects=True, min_area=5)[40, 5]
    assert changed(cells, objects=True, outline=False).sum() == 904
    assert not changed(cells, objects=True, outline=False, opacity=0).any()
    assert changed(cells, keep=7).sum() == 500


@pytest.mark.parametrize("objects", [False, True])
def test_numbers_are_those_of_the_table(cells, objects, monkeypatch):
    written, write = {}, ImageDraw.ImageDraw.text

    def spy(draw, place, text, *others, **options):
        written[int(text)] = place
        write(draw, place, text, *others, **options)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", spy)
    options = {"objects": objects, "min_area": 5, "drop_edge": True}
    assert changed(cells, numbers=True, outline=True, **options)[15:25, 15:25].any()
    rows = tmseg.measure(cells / "labels", per="region", **options)
    assert written.keys() == {row["region"] for row in rows} and len(rows) == 2
    for row in rows:
        assert written[row["region"]] == pytest.approx(
            [row["centroid_x"], row["centroid_y"]], abs=4
        )


def test_a_calibrated_image_gets_a_scale_bar_of_a_round_length(cells):
    (cells / "photos/a.png").unlink()
    options = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "um"}}
    tifffile.imwrite(cells / "photos/a.tif", np.full((60, 90, 3), (90, 20, 140), "u1"), **options)
    assert not changed(cells, objects=True, pixel_size=1)[45:].any()
    changed(cells, objects=True)
    assert (np.asarray(Image.open(cells / "out.png"))[53] == 255).all(axis=1).sum() == 20  # 10 um


def test_resume_draws_again_what_would_look_different(cells):
    def drawn(*options):
        inputs = cells / "labels", "--images", cells / "photos", "--objects"
        note = call("render", *inputs, "-o", f"{cells}/out/", *options)
        return "done already" in note, Image.open(cells / "out/a.png").getpixel((80, 50))

    drawn()
    assert drawn("--resume") == (True, (90, 20, 140))
    save(cells / "photos/a.png", np.full((60, 90, 3), 7, np.uint8))
    assert drawn("--resume") == (False, (7, 7, 7))
    assert not drawn("--resume", "--clean", "--numbers")[0]


@pytest.mark.parametrize(
    "options",
    [
        "--limit 3 -o out/",
        "--truth labels -o out/",
        "--columns 2 -o a.html",
        "--resume -o a.png",
        "--opacity 0.2 -o a.png",
        "--match one-to-one -o a.html",
        "--weights x -o a.html",
    ],
)
def test_options_that_cannot_act_are_refused(cells, options):
    assert options.split()[0] in refused("render", "labels", *options.split(), status=2, cwd=cells)


def test_the_report_shows_each_kind_of_object_error_and_the_sizes(tmp_path):
    true, found = np.zeros((2, 120, 160), np.uint16)
    true[10:30, 10:30], found[10:30, 130:150] = 1, 1
    true[50:70, 10:30], true[50:70, 30:50], found[50:70, 10:50] = 2, 3, 2
    true[90:110, 10:50], found[90:110, 10:30], found[90:110, 30:50] = 4, 3, 4
    paths = save(tmp_path / "found/a.png", found), save(tmp_path / "true/a.png", true)
    page = report(tmp_path, paths[0], "--truth", paths[1], "--objects", "--pixel-size", "1mm")
    (errors,) = pictures(page, "errors")
    shown = errors[[40, 40, 120, 200], [40, 280, 40, 40]]
    assert np.abs(shown - list(OUTCOMES.values())).max() < 12
    assert all(said in page for said in ("1 missed", "1 false", "2 merged", "1 split"))
    assert (
        "<td>22.6</td>" in page and "length is mm" in page and pictures(page, "size distributions")
    )


def test_an_example_is_centred_on_its_own_label():
    labels = np.zeros((100, 150), int)
    labels[12:, 12:] = 1  # Grass, along two edges of a cow.
    photograph = Image.fromarray(np.uint8([(0, 200, 0), (90, 50, 0)])[labels])
    assert example(labels, 0, photograph, (255, 0, 0)).getpixel((64, 64)) == (0, 200, 0)
