"""`paint` as a user meets it: a real server, and a real browser with pointer events."""

import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from painting import discs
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
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def user(browser, tmp_path):
    """With two images that are red on the left and blue on the right."""
    for seed, key in enumerate(["a", "<img src=x onerror=alert(1)>"]):
        halves = np.where(np.arange(SIZE[1])[:, None] < 80, (200, 60, 40), (40, 90, 200))
        noise = np.random.default_rng(seed).integers(0, 20, (*SIZE, 3))
        save(tmp_path / f"photos/{'z' * seed}{key}.png", (halves + noise).astype(np.uint8))
    context = browser.new_context(viewport={"width": 1366, "height": 700}, has_touch=True)
    servers, faults = [], []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("request", lambda request: "127.0.0.1" in request.url or faults.append(request.url))

    def start(*options, images="photos", port=0):
        flags = ["--masks", "masks", "--features", "texture", "--no-browser", "--port", str(port)]
        command = [*COMMAND, "paint", images, *flags, *options]
        servers.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        return visit(servers[-1].stdout.readline().strip())

    def visit(address, other_browser=False):
        page = (browser if other_browser else context).new_page()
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


def imported(name):
    """By the address that the page was loaded from, which a restarted server changes."""
    return f"import(new URL('{name}.js', performance.getEntriesByType('navigation')[0].name))"


def on_screen(page, point):
    place = page.evaluate(f"{imported('view')}.then((module) => module.view)")
    box = page.locator("#canvas").bounding_box()
    return {axis: box[axis] + place[axis] + at * place["zoom"] for axis, at in zip("xy", point)}


def move_to(page, point, **options):
    page.mouse.move(**on_screen(page, point), **options)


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


def expect_shown(page, path):
    """The page's layer comes to hold just what the file does."""
    saved = read(path).astype(int)
    is_of_objects = read(path).dtype != np.uint8
    saved[saved == (65535 if is_of_objects else 255)] = -1
    page.evaluate(f"{imported('layers')}.then((module) => void (window.shown = module))")
    page.wait_for_function(
        """([saved, unit]) => saved.every((value, at) =>
            value === Math.max(Math.floor(shown.layers.mask?.values[at] / unit), -1))""",
        arg=[saved.ravel().tolist(), 256 if is_of_objects else 1],
    )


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
    expect(page.locator("#failure")).to_contain_text("Cancelled")
    assert not (tmp_path / "model.npz").exists()


def test_no_stroke_is_lost(user, tmp_path):
    first = user.start()
    add_class(first, "red")
    second = user.visit(first.url, other_browser=True)
    expect(second.locator("#canvas[data-image]")).to_be_visible()
    drag(first, LEFT)
    drag(second, RIGHT, ends="Not saved")
    expect(second.locator("#reason")).to_contain_text("changed elsewhere")
    assert read(user.masks / "a.png")[60, 135] == 255
    second.click("#retry")
    expect(second.locator("#saved")).to_have_text("Saved")

    second.close()
    first.reload()
    expect_shown(first, user.masks / "a.png")

    user.kill()
    drag(first, [(80, 20), (80, 100)], ends="Not saved")
    port = first.evaluate("location.port")
    first.close()
    third = user.start(port=port)
    expect(third.locator("#saved")).to_have_text("Saved")
    assert read(user.masks / "a.png")[60, [25, 80, 135, 100]].tolist() == [0, 0, 0, 255]
    expect_shown(third, user.masks / "a.png")


def test_two_tabs_undo_their_own_and_outlast_a_restart(user):
    first, path = user.start(), user.masks / "a.png"
    add_class(first, "red")
    second = user.visit(first.url)
    drag(first, LEFT)
    expect_shown(second, path)
    drag(second, RIGHT)
    first.reload()
    expect_shown(first, path)
    press(first, "z")
    assert read(path)[60, [25, 135]].tolist() == [255, 0]
    expect_shown(second, path)

    user.kill()
    drag(second, [(80, 20), (80, 100)], ends="Not saved")
    second.fill("#name", "blue")
    second.press("#name", "Enter")
    third = user.start(port=second.evaluate("location.port"))
    expect(second.locator("#saved")).to_have_text("Saved")
    expect(third.locator("#classes")).to_contain_text("blue")
    assert read(path)[60, 80] == 0
    expect_shown(third, path)
    press(third, "e")
    drag(third, [(70, 60), (90, 60)])
    third.reload()
    expect(third.locator("#saved")).to_have_text("Saved")
    assert read(path)[[30, 60], 80].tolist() == [0, 255]
    for page in (first, second, third):
        expect_shown(page, path)


def test_names_are_typed_refused_and_merged(user):
    page, path = user.start(), user.masks / "a.png"
    page.click("#name")
    page.keyboard.type("ice\nwater\n")
    expect(page.locator("#classes [aria-pressed=true]")).to_have_text("water")
    drag(page, RIGHT)
    press(page, "1")
    drag(page, LEFT)
    expect(page.locator("#accept")).to_be_enabled()
    strokes = read(path)
    page.click("#name")
    page.keyboard.type("sand\nwater\n")
    expect(page.locator("#refusal")).to_contain_text("already")
    expect(page.locator("#name")).to_have_value("water")
    assert np.array_equal(read(path), strokes)

    page.get_by_role("button", name="Edit").nth(1).click()
    page.select_option("#into", "0")
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#hint")).to_contain_text("Deleted water")
    assert np.array_equal(read(path), np.where(strokes == 1, 0, strokes))
    expect_shown(page, path)
    press(page, "z")
    assert np.array_equal(read(path), strokes)
    expect(page.locator("#classes")).to_contain_text("water")


def test_a_polygon_closes_only_when_it_is_told_to(user):
    page = user.start()
    add_class(page, "first"), add_class(page, "second")
    press(page, "Escape", "p", "1", "-", "-")
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    for number, corner in enumerate(np.c_[50 + 5 * np.cos(turn), 50 + 5 * np.sin(turn)]):
        drag(page, [corner, corner + np.array([0, 5 * (number % 5 == 0)])])  # Some clicks slip.
    drag(page, [(100, 100)])
    press(page, "Control+z", "m", "p", "2")
    assert not (user.masks / "a.png").exists()
    press(page, "Enter")
    mask = read(user.masks / "a.png")
    assert 68 <= (mask[44:56, 44:56] == 1).sum() == (mask != 255).sum() <= 82


def test_fingers_and_a_pen(user):
    page = user.start()
    add_class(page, "red")
    expect(page.locator("#canvas[data-image]")).to_be_visible()
    send = page.context.new_cdp_session(page).send

    def touch(kind, *points):
        fingers = [on_screen(page, point) | {"id": n} for n, point in enumerate(points)]
        send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    def pen(kind, point):
        pressed = {"pointerType": "pen", "button": "left", "buttons": 1, "clickCount": 1}
        send("Input.dispatchMouseEvent", {"type": kind} | pressed | on_screen(page, point))

    touch("touchStart", LEFT[0]), touch("touchMove", LEFT[1]), touch("touchEnd")
    touch("touchStart", (80, 100))  # A hand comes to rest before the pen does.
    pen("mousePressed", RIGHT[0]), pen("mouseMoved", RIGHT[1]), pen("mouseReleased", RIGHT[1])
    touch("touchEnd")
    before = on_screen(page, (0, 0))
    touch("touchStart", (70, 60)), touch("touchStart", (70, 60), (90, 60))
    touch("touchMove", (60, 60), (100, 60)), touch("touchEnd")
    press(page)
    mask = read(user.masks / "a.png")
    assert mask[60, [25, 135]].tolist() == [0, 0] and (mask[:, 45:115] == 255).all()
    assert on_screen(page, (0, 0))["y"] < before["y"] - 50


def test_the_list_and_a_narrow_window(user, tmp_path):
    for number in range(1, 41):
        shutil.copy(tmp_path / "photos/a.png", tmp_path / f"photos/A{number}.png")
    page = user.start()
    expect(page.locator("#rows button").nth(2)).to_have_text("A2")
    page.evaluate("document.getElementById('images').scrollTop = 700")
    place = (row := page.get_by_title("A20")).bounding_box()
    row.click()
    expect(page.locator("#canvas")).to_have_attribute("data-image", "A20")
    assert row.bounding_box() == place
    shutil.copy(tmp_path / "photos/a.png", tmp_path / "photos/new.png")
    expect(page.locator("#count")).to_contain_text("of 43")
    page.set_viewport_size({"width": 683, "height": 700})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    box, corner = page.locator("#canvas").bounding_box(), on_screen(page, SIZE[::-1])
    assert box["width"] == 683 and 0 < box["y"] + box["height"] - corner["y"] < 20


def test_objects_on_the_planes_of_a_stack(user, tmp_path):
    stack = np.random.default_rng(0).integers(0, 4000, (3, 4, *SIZE), np.uint16)
    tifffile.imwrite(tmp_path / "cells.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    page = user.start("--objects", images="cells.tif")
    expect(page.locator("#channels > div")).to_have_count(4)
    page.get_by_label("Band 4: shown").check()
    page.keyboard.press(".")
    expect(page.locator("#canvas")).to_have_attribute("data-image", "cells@z2")
    press(page, "+", "p")
    for left in (40, 60, 80):
        drag(page, [(left, 40), (left + 20, 40), (left + 20, 70), (left, 70)])
    press(page, "x")
    drag(page, [(90, 50)])
    press(page, "b")
    drag(page, [(40, 85), (100, 85)])
    numbers = read(user.masks / "cells@z2.png")
    assert numbers[50, [50, 70, 90]].tolist() == [1, 2, 0] and numbers[85, 70] == 0
    assert (numbers == 1).sum() == 600

    user.kill()
    page = user.start("--objects", images="cells.tif", port=page.evaluate("location.port"))
    expect(page.locator("#canvas")).to_have_attribute("data-image", "cells@z2")
    expect(page.get_by_title("Drawn on: cells@z2")).to_be_visible()
    expect(page.get_by_label("Band 4: shown")).to_be_checked()
    expect_shown(page, user.masks / "cells@z2.png")


def test_objects_are_corrected_with_the_mouse(user, tmp_path):
    save(tmp_path / "discs/a.png", discs(0))
    page = user.start("--objects", images="discs")

    def expect_counts(kept, proposed):
        expect(page.locator("#tally")).to_contain_text(f"{kept} kept {proposed} proposed")

    expect_counts(0, 12)
    drag(page, [(12, 12)])
    expect_counts(1, 11)
    page.mouse.click(**on_screen(page, (36, 12)), button="right")
    expect_counts(1, 10)
    drag(page, [(60, 1), (60, 23)])
    expect_counts(3, 9)
    drag(page, [(56, 12), (64, 12)])
    expect_counts(2, 9)
    press(page, "c")
    drag(page, [(1, 25), (48, 71)])
    expect_counts(6, 5)
    press(page, "z", "n")
    expect_counts(2, 9)
    expect(page.locator("#hint")).to_contain_text("confidence")
    press(page, "a")
    expect_counts(11, 0)
    expect_shown(page, user.masks / "a.png")


def test_the_page_leads_to_a_corrected_count(user, tmp_path):
    for seed, count in enumerate((8, 5, 9, 10)):
        save(tmp_path / f"discs/{seed}.png", discs(seed, count))
    page = user.start("--objects", "--steps", "1", images="discs")

    def accept(key):
        expect(page.locator("#where")).to_contain_text(f"{key}, ")
        expect(page.locator("#kept")).to_have_text("0")
        expect(page.locator("#proposed")).not_to_have_text("0")
        page.click("#correct")
        expect(page.locator("#saved")).to_have_text("Saved")

    accept("0")
    for step in "train", "label", "draw_sample":
        page.click(f"#{step}")
    expect(page.locator("#left-out")).to_contain_text("keeps the shipped network")
    expect(page.locator("#sample button")).to_have_count(3)
    for button in page.locator("#sample button").all():
        accept(button.get_attribute("title"))
    expect(page.locator("#figures")).to_contain_text("the model alone: 8.00")
    expect(page.locator("#rows .checked")).to_have_count(3)
    expect(page.locator("#to-check")).to_be_hidden()
    expect(page.locator("#draw_sample")).to_be_disabled()
    expect(page.locator("#total")).to_be_in_viewport()
