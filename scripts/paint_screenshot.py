"""paint_screenshot.py FILE.jpg: the manual's picture of `paint`, on scikit-image's samples."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright
from skimage import data

SAMPLES = "coins", "cell", "gravel"


def drag(page: Page, points: list[tuple[int, int]]) -> None:
    """Drag the mouse along points of the image."""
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
        for name in SAMPLES:
            Image.fromarray(getattr(data, name)()).save(photos / f"{name}.png")
        command = [sys.executable, "-m", "tmseg", "paint", str(photos), "--objects", "--no-browser"]
        command += ["--masks", f"{folder}/masks"]
        server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        try:
            assert server.stdout
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1366, "height": 700})
            page.goto(server.stdout.readline().strip() + "#coins")
            expect(page.locator("#correct")).to_be_enabled(timeout=60_000)
            page.keyboard.press("c")
            drag(page, [(2, 2), (180, 160)])
            page.keyboard.press("k")
            expect(page.locator("#kept")).not_to_have_text("0")
            page.mouse.move(0, 0)
            page.wait_for_timeout(300)
            page.screenshot(path=output, quality=85)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main(sys.argv[1])
