"""`paint` as a user meets it: a real server, and a real browser with pointer events."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image

from helpers import COMMAND, save

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect
SIZE = 120, 160
LEFT, RIGHT = [(20, 20), (30, 100)], [(130, 20), (140, 100)]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if not path:
        pytest.skip("the page's tests need chromium on the PATH")
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def user(browser, tmp_path):
    """With two images that are red on the left and blue on the right."""
    for seed, key in enumerate(["a", "<img src=x onerror=alert(1)>"]):
        halves = np.where(np.arange(SIZE[1])[:, None] < 80, (200, 60, 40), (40, 90, 200))
        noise = np.random.default_rng(seed).integers(0, 20, (*SIZE, 3))
        save(tmp_path / f"photos/{'z' * seed}{key}.png", (halves + noise).astype(np.uint8))
    context, servers, faults = browser.new_context(viewport={"width": 1366, "height": 700}), [], []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda request: "127.0.0.1" in request.url or faults.append(request.url))

    def start(*options, images="photos", port=0):
        flags = ["--masks", "masks", "--features", "texture", "--no-browser", "--port", str(port)]
        command = [*COMMAND, "paint", images, *flags, *options]
        servers.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        return visit(servers[-1].stdout.readline().strip())

    def visit(address):
        page = context.new_page()
        page.goto(address)
        return page

    def kill():
        for server in servers:
            server.kill()
            server.wait()

    yield SimpleNamespace(start=start, visit=visit, kill=kill, masks=tmp_path / "masks")
    context.close()
    kill()
    assert not faults


def move_to(page, point, **options):
    place = page.evaluate("import('./view.js').then((module) => module.view)")
    box = page.locator("#canvas").bounding_box()
    x, y = (box[axis] + place[axis] + at * place["zoom"] for axis, at in zip("xy", point))
    page.mouse.move(x, y, **options)


def drag(page, points, ends="Saved"):
    expect(page.locator("#canvas[data-image]")).to_be_visible()
    move_to(page, points[0])
    page.mouse.down()
    for point in points[1:]:
        move_to(page, point, steps=2)
    page.mouse.up()
    expect(page.locator("#saved")).to_have_text(ends)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("#saved")).to_have_text("Saved")


def add_class(page, name):
    page.fill("#name", name)
    page.press("#name", "Enter")
    expect(page.locator("#classes [aria-pressed=true]")).to_have_text(name)


def read(path):
    return np.asarray(Image.open(path))


def test_from_nothing_to_a_model(user, tmp_path):
    page = user.start("-o", "model.npz")
    expect(page.locator("#hint")).to_contain_text("Add a class")
    add_class(page, "<b>red</b>")
    drag(page, LEFT)
    expect(page.locator("#hint")).to_contain_text("second class")
    add_class(page, "blue")
    drag(page, RIGHT)
    strokes = read(user.masks / "a.png")
    assert (strokes[60, 25], strokes[60, 135], strokes[60, 80]) == (0, 1, 255)

    press(page, "e")
    drag(page, [(10, 60), (40, 60)])
    assert read(user.masks / "a.png")[60, 25] == 255
    press(page, "Control+z", "y", "z")
    assert np.array_equal(read(user.masks / "a.png"), strokes)

    press(page, "p", "1")
    for corner in [(40, 30), (60, 30), (60, 50), (40, 50), (40, 30)]:
        drag(page, [corner])
    added = read(user.masks / "a.png") != strokes
    assert added.sum() == added[30:50, 40:60].sum() == 400

    press(page, "ArrowDown")
    expect(page.locator("#where")).to_contain_text("z<img src=x")
    page.click("#accept")
    expect(page.locator("#count")).to_have_text("2 of 2 drawn on")
    (accepted,) = map(read, user.masks.glob("z*.png"))
    assert (accepted == (np.arange(160) >= 80)).mean() > 0.95

    page.click("#train")
    page.click("#cancel")
    expect(page.locator("#outcome")).to_contain_text("Cancelled")
    assert not (tmp_path / "model.npz").exists()


def test_no_stroke_is_lost(user, tmp_path):
    first = user.start()
    add_class(first, "red")
    second = user.visit(first.url)
    expect(second.locator("#canvas[data-image]")).to_be_visible()
    drag(first, LEFT)
    drag(second, RIGHT, ends="Not saved")
    expect(second.locator("#reason")).to_contain_text("changed elsewhere")
    assert read(user.masks / "a.png")[60, 135] == 255
    second.click("#retry")
    expect(second.locator("#saved")).to_have_text("Saved")

    user.kill()
    drag(second, [(80, 20), (80, 100)], ends="Not saved")
    port = second.evaluate("location.port")
    second.close()
    expect(user.start(port=port).locator("#saved")).to_have_text("Saved")
    assert read(user.masks / "a.png")[60, [25, 80, 135, 100]].tolist() == [0, 0, 0, 255]


def test_objects_on_the_planes_of_a_stack(user, tmp_path):
    stack = np.random.default_rng(0).integers(0, 4000, (3, 4, *SIZE), np.uint16)
    tifffile.imwrite(tmp_path / "cells.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    page = user.start("--objects", images="cells.tif")
    expect(page.locator("#bands option")).to_have_count(12)
    page.keyboard.press(".")
    expect(page.locator("#canvas")).to_have_attribute("data-image", "cells@z2")
    page.keyboard.press("+")
    for left in (40, 60, 80):
        drag(page, [(left, 40), (left + 20, 40), (left + 20, 70), (left, 70)])
    press(page, "x")
    drag(page, [(90, 50)])
    press(page, "b")
    drag(page, [(40, 85), (100, 85)])
    numbers = read(user.masks / "cells@z2.png")
    assert numbers[50, [50, 70, 90]].tolist() == [1, 2, 65535] and numbers[85, 70] == 0
    assert (numbers == 1).sum() == 600
