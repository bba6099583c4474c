import base64
import io
import re
import shutil
from dataclasses import replace
from html import escape

import numpy as np
import pytest
from PIL import Image

import tmseg
from helpers import call, painted, save
from tmseg.core.errors import SettingError
from tmseg.io.output.destination import Destination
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
    assert Image.open(tmp_path / "s.png").size == (2 * 326 + 6, 4 * 264 + 24 + 6)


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
    worst, right, _ = (each[..., 0] - each[..., 1] > 100 for each in pictures(page, "errors"))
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
    tmseg.learn([image], [labels], features="texture").save(tmp_path / "model.npz")
    with pytest.raises(SettingError, match="render what tmseg segment makes"):
        report(tmp_path, tmp_path / "model.npz", "--images", corpus.images)
