import re
import shutil

import numpy as np
from PIL import Image

from helpers import run, save, scores


def test_overlays_and_a_sheet(corpus, tmp_path):
    run("render", corpus.truth, "--images", corpus.images, "-o", f"{tmp_path}/overlays/")
    overlay = np.asarray(Image.open(tmp_path / "overlays/b.png"), float)
    truth = np.asarray(Image.open(corpus.truth / "b.png"))
    assert [overlay[truth == label].mean(axis=0).argmax() for label in range(3)] == [0, 1, 2]
    run(
        "render", corpus.topics, "--images", corpus.images, "--columns", 1, "-o", tmp_path / "s.png"
    )
    assert Image.open(tmp_path / "s.png").size == (2 * 326 + 6, 4 * 264 + 6)


def test_the_report_is_self_contained_worst_first_and_keeps_keys_as_text(corpus, tmp_path):
    hostile = '"><img src=x onerror=alert(1)>'
    images, truth = (shutil.copytree(getattr(corpus, n), tmp_path / n) for n in ("images", "truth"))
    shutil.copy(images / "b.png", images / f"{hostile}.png")
    save(truth / f"{hostile}.png", np.asarray(Image.open(truth / "b.png"))[::-1])
    labels = run("segment", images, "--topics", 3)
    run("render", "--images", images, "--truth", truth, "-o", tmp_path / "r.html", stdin=labels)
    page = (tmp_path / "r.html").read_text()
    assert hostile not in page and "&lt;img src=x" in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    assert page.count("<figcaption>") == 5 * 4 and "Topic 2" in page
    shown = [float(value) for value in re.findall(r", ari (-?[\d.]+)", page)]
    expected = sorted(
        row["ari"] for row in scores("--truth", truth, stdin=labels)["images"].values()
    )
    assert np.allclose(shown, expected, atol=1e-3)
