"""paint_screenshot.py FILE.jpg: the manual's picture of `paint`, on scikit-image's photographs."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright
from skimage import data

PHOTOGRAPHS = "coffee", "chelsea", "astronaut", "rocket"
STROKES = {
    "coffee": [[(235, 145), (290, 130), (340, 150)]],
    "china": [
        [(120, 230), (150, 310), (240, 350)],
        [(215, 60), (290, 35), (370, 60)],
        [(240, 240), (300, 250)],
    ],
    "table": [[(25, 40), (45, 180), (30, 340)], [(520, 40), (560, 190), (540, 360)]],
    "spoon": [[(340, 305), (360, 275), (375, 250)], [(402, 110), (412, 80)]],
}


def drag(page: Page, points: list[tuple[int, int]]) -> None:
    """Along points of the image."""
    view = page.evaluate("import('./view.js').then((module) => module.view)")
    box = page.evaluate("document.getElementById('canvas').getBoundingClientRect()")
    for number, point in enumerate(points):
        x, y = (box[axis] + view[axis] + at * view["zoom"] for axis, at in zip("xy", point))
        page.mouse.move(x, y)
        if not number:
            page.mouse.down()
    page.mouse.up()


def main(output: str) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        (photos := Path(folder, "photos")).mkdir()
        for name in PHOTOGRAPHS:
            Image.fromarray(getattr(data, name)()).save(photos / f"{name}.png")
        command = sys.executable, "-m", "tmseg", "paint", photos, "--masks", f"{folder}/masks"
        server = subprocess.Popen([*command, "--no-browser"], stdout=subprocess.PIPE, text=True)
        try:
            assert server.stdout
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 700})
            page.goto(server.stdout.readline().strip() + "#coffee")
            page.wait_for_selector("#canvas[data-image]")
            for name, strokes in STROKES.items():
                page.fill("#name", name)
                page.press("#name", "Enter")
                expect(page.locator("#classes [aria-pressed=true]")).to_have_text(name)
                for points in strokes:
                    drag(page, points)
            expect(page.locator("#accept")).to_be_enabled(timeout=120_000)
            page.mouse.move(0, 0)
            page.wait_for_timeout(3000)
            page.screenshot(path=output, quality=85)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main(sys.argv[1])
