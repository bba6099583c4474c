"""`paint` as its page meets it: the wait after a stroke, the first image, and the preview's IoU.

Usage: python -m bench.painting OWN [latency] [objects] [folder] [strokes]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, median

from studies import WORKERS

# isort: split
import numpy as np
from paint_screenshot import drag
from PIL import Image
from playwright.sync_api import Page, sync_playwright
from werkzeug.test import Client

import tmseg
from bench.measure import TMSEG, header, row, seconds
from tmseg.api.invocation import Invocation, request_of
from tmseg.paint.region import Region
from tmseg.paint.start import guarded_application
from tmseg.supervised.scale import Scale

TIMER = """async () => {
  const { on } = await import("./common.js");
  addEventListener("pointerup", () => (window.ended = performance.now()), true);
  on("predicted", () => (window.waited = performance.now() - window.ended));
}"""

# Points of a coarse grid over the image whose value on the page passes a test.
POINTS = """async () => {
  const { layers, valueAt } = await import("./layers.js");
  const { right, bottom } = layers.mask;
  const grid = Array.from({ length: 144 }, (_, n) => [n % 12, Math.floor(n / 12)]);
  const points = grid.map(([x, y]) => [((x + 0.5) * right) / 12, ((y + 0.5) * bottom) / 12]);
  return points.filter((point) => [valueAt(point)].some((value) => TEST));
}"""


@contextmanager
def painting(images: Path, *options: object) -> Iterator[tuple[Page, int]]:
    """The page once it shows the first image, and with --objects theirs; and the server's id."""
    with tempfile.TemporaryDirectory() as masks, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = TMSEG, "paint", images, "--masks", masks, "--no-browser", *options
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(server.stdout.readline().strip() if server.stdout else "")
                page.wait_for_selector("#canvas[data-image]")
                row(
                    f"command to first image, {images.name}", f"{time.perf_counter() - start:.2f} s"
                )
                if "--objects" in options:
                    page.wait_for_selector("#correct:enabled")
                    row("command to first objects", f"{time.perf_counter() - start:.2f} s")
                yield page, server.pid
            finally:
                server.terminate()


def one_pass(path: Path) -> float:
    """The seconds that DINOv2 takes for an image."""
    image, network = tmseg.read_image(path, 0), tmseg.Network(threads=WORKERS.threads)
    grid = Scale.for_size(image.shape).grid(image.shape)
    return seconds(network.grid_tokens, image, *grid, repeats=4)


def objects(own: Path) -> None:
    """A click's end to its result on the page: on proposed objects, and where none was found."""
    for name in ("nuclei", "tissue"):
        one = one_pass(path := min((own / name / "teach/images").iterdir()))
        with painting(path, "--objects") as (page, _):
            page.evaluate(TIMER)
            for place, test in (("a proposal", "value <= -256"), ("no object", "value === -1")):
                waits = []
                for point in page.evaluate(POINTS.replace("TEST", test))[:9]:
                    page.evaluate("delete window.waited")
                    drag(page, [point])
                    waits.append(page.wait_for_function("() => window.waited").json_value() / 1000)
                wait = median(waits)
                row(f"click on {place}, {name}", f"{wait:.3f} s: {wait / one:.2f} of {one:.2f} s")


def latency(own: Path) -> None:
    """Five images have masks. A stroke's end to its prediction, beside one pass over that image."""
    strokes, street = own / "strokes", own / "street"
    for images, masks, names in (
        (strokes / "images", strokes / "few", strokes / "classes.txt"),
        (street / "teach/images", street / "teach/masks", street / "classes.txt"),
    ):
        five = sorted(images.iterdir())[:5]
        one = one_pass(five[0])
        with painting(five[0], *five[1:], "--truth", masks, "--names", names) as (page, _):
            page.evaluate(TIMER)
            page.wait_for_selector("#accept:enabled", timeout=120_000)
            waits = []
            for x in range(20, 240, 20):
                page.evaluate("delete window.waited")
                drag(page, [(x, 20), (x + 5, 60)])
                waits.append(page.wait_for_function("() => window.waited").json_value() / 1000)
        wait = median(waits)
        row(f"stroke to prediction, {masks.name}", f"{wait:.3f} s: {wait / one:.2f} of {one:.2f} s")


def folder(own: Path) -> None:
    """Memory is read from Linux's /proc."""
    with tempfile.TemporaryDirectory() as parent:
        (many := Path(parent, "10000")).mkdir()
        for number in range(10_000):
            (many / f"{number:05}.jpg").symlink_to(
                min((own / "strokes/images").iterdir()).resolve()
            )
        with painting(many) as (page, server):
            for number in range(1, 61):
                with page.expect_response("**/prepare", timeout=120_000):
                    page.keyboard.press("ArrowDown")
                if not number % 30:
                    peak = Path(f"/proc/{server}/status").read_text().split("VmHWM:")[1].split()[0]
                    row(f"peak memory after {number} images", f"{int(peak) >> 10} MB")


def strokes(own: Path) -> None:
    """Each photograph starts from its own few strokes, and its prediction is accepted."""
    ious = []
    for path in sorted((own / "strokes/images").iterdir()):
        true = np.asarray(Image.open(own / f"strokes/masks/{path.stem}.png"))
        with tempfile.TemporaryDirectory() as masks:
            options = {"masks": masks, "truth": own / f"strokes/few/{path.stem}.png"}
            guard = guarded_application(
                Invocation(request_of("paint", options, images=path)), False
            )
            client, at = Client(guard), f"/{guard.token}"
            view = {"key": path.stem} | Region(0, 0, *true.shape)._asdict()
            edit = json.loads(client.get(f"{at}/image", query_string=view).data)
            name = json.loads(client.get(f"{at}/predict", query_string=view).data)["name"]
            client.post(f"{at}/edit", json=edit | {"tool": "accept", "tab": "", "prediction": name})
            found = np.asarray(Image.open(f"{masks}/{path.stem}.png")) == 1
        ious.append((found & (true == 1)).sum() / (found & (true == 0) | (true == 1)).sum())
    row("object IoU from few strokes", f"{fmean(ious):.3f}; every second: {fmean(ious[1::2]):.3f}")


if __name__ == "__main__":
    os.environ["TMSEG_CACHE"] = "off"
    header("paint", "measured")
    for part in sys.argv[2:] or ("latency", "objects", "folder", "strokes"):
        globals()[part](Path(sys.argv[1]))
