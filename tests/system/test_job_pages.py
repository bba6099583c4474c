"""The commands on each job page, run in order as a reader would run them."""

import json
import re
import shlex
import subprocess
from itertools import groupby

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.features import shapes
from scipy import ndimage

import tmseg
from helpers import ROOT, painted, run, save

PAGES = sorted((ROOT / "docs/jobs").glob("*.md"))


@pytest.fixture
def desk(tmp_path):
    """What the pages take a reader to have."""
    for seed, key in enumerate("abcd"):
        image, labels = painted(seed)
        save(tmp_path / f"photos/{key}.png", image)
        save(tmp_path / f"truth/{key}.png", labels)
        save(tmp_path / f"{'labelled' if key in 'ab' else 'new'}/{key}.png", image)
        if key in "ab":
            save(tmp_path / f"masks/{key}.png", labels)
        for shift, folder in enumerate(["maps", "other-maps"]):
            lines = np.roll(tmseg.label_boundaries(labels), shift, axis=0)
            soft = ndimage.gaussian_filter(lines * 500.0, 1.2).clip(0, 255)
            save(tmp_path / f"{folder}/{key}.png", soft.astype(np.uint8))
    (tmp_path / "classes.txt").write_text("sky\ngrass\nroad\n")
    write_stack(tmp_path)
    write_scenes(tmp_path)
    write_plate(tmp_path)
    return tmp_path


def write_plate(folder):
    """Numbered cells and their spots, and the same cells in a folder for each group and well."""
    y, x = np.indices((72, 96))
    for seed, key in enumerate("abcd"):
        distance = np.hypot(y % 24 - 12, x % 24 - 12)
        numbers = ((1 + y // 24 * 4 + x // 24) * (x < 48 + 24 * seed)).astype(np.uint16)
        well = f"plate/{'control' if key in 'ab' else 'treated'}/well-{seed}"
        for name in "found", "cells", well, *["checked"] * (key != "d"):
            save(
                folder / f"{name}/{key}.png", numbers * (distance < 7 + seed + (name == "checked"))
            )
        save(folder / f"spots/{key}.png", numbers * (distance < 3))


def write_stack(folder):
    images, labels = map(np.stack, zip(*map(painted, range(3))))
    labels[1] = 0
    stated = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    stack = images.transpose(0, 3, 1, 2)
    tifffile.imwrite(folder / "stack.tif", stack, imagej=True, resolution=(2, 2), metadata=stated)
    tifffile.imwrite(folder / "drawn.tif", labels, imagej=True, metadata={"axes": "ZYX"})
    y, x = np.indices((32, 96))
    film = np.array([np.hypot(y - 16, x - 12 - 20 * t) < 8 for t in range(3)], np.uint8)
    tifffile.imwrite(folder / "film.tif", film, imagej=True, metadata={"axes": "TYX"})


def write_scenes(folder):
    grid = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    for seed, name in enumerate(["next-year", "scene"]):
        image, labels = painted(seed)
        bands = np.dstack([image, 255 - image]).transpose(2, 0, 1).astype(np.uint16) * 20
        size = {"count": 6, "height": len(image), "width": image.shape[1], "dtype": "uint16"}
        with rasterio.open(folder / f"{name}.tif", "w", **size, **grid) as file:
            file.write(bands)
    features = [
        {"type": "Feature", "geometry": shape, "properties": {"crop": f"crop {label:.0f}"}}
        for shape, label in shapes(labels, transform=grid["transform"])
    ]
    crs = {"type": "name", "properties": {"name": grid["crs"]}}
    fields = {"type": "FeatureCollection", "crs": crs, "features": features}
    (folder / "fields.geojson").write_text(json.dumps(fields))
    (folder / "checked.geojson").write_text(json.dumps(fields))
    points = (f"{x},{y},crop {labels[y, x]}" for x in range(3, 96, 9) for y in range(3, 72, 9))
    (folder / "checked.csv").write_text("\n".join(["x,y,class", *points]))


def run_line(line, folder):
    """One line of a page. tmseg runs in this process, which saves a second for each command."""
    if not line.startswith("tmseg "):
        subprocess.run(["bash", "-ec", line], cwd=folder, check=True)
        return
    # As in a shell, a > that is not quoted becomes a word of its own, which tmseg then refuses.
    words = shlex.shlex(line.partition(" # ")[0], posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters, piped = True, "", b""
    for is_pipe, stage in groupby(words, lambda word: word == "|"):
        if not is_pipe:
            program, *arguments = stage
            assert program == "tmseg", line
            if arguments[0] == "learn":  # Training is tested apart.
                arguments += ["--steps", 5, *([] if "--objects" in line else ["--tokens", 100])]
            piped = run(*arguments, stdin=piped, cwd=folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_run(page, desk, needs_network):
    script = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
    assert script
    if "tmseg sample" not in script:  # The page's text has the reader draw the sample.
        (desk / "to-check.csv").write_text("image\nc\n")
    for line in script.replace("\\\n", "").splitlines():
        run_line(line, desk)


def test_every_link_in_the_docs_leads_somewhere():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            anchors = {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}
            assert not anchor or anchor in anchors, f"{page.name}: {name}#{anchor}"
