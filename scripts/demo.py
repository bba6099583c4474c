"""Segment photographs that ship with scikit-image. Usage: demo.py FOLDER [--deep]"""

import subprocess
import sys
from pathlib import Path

from PIL import Image
from skimage import data

from tmseg.io.artifact import open_artifact
from tmseg.io.images import open_images
from tmseg.report.panels import thumbnail
from tmseg.report.sheet import contact_sheet

# All are CC0 or in the public domain.
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
RUNS = {
    "topics": ["--topics", "12"],
    "gmm": ["--method", "gmm"],
    "contours": ["--method", "contours"],
}
DEEP_RUNS = {
    "dinov2 topics": ["--features", "dinov2", "--topics", "14"],
    "dinov2 contours": ["--features", "dinov2", "--method", "contours"],
}


def tmseg(*arguments: object) -> None:
    print("tmseg", *arguments, flush=True)
    if status := subprocess.call([sys.executable, "-m", "tmseg", *map(str, arguments)]):
        sys.exit(status)


def main(folder: Path, runs: dict[str, list[str]]) -> None:
    photos = folder / "photos"
    photos.mkdir(parents=True, exist_ok=True)
    for name in PHOTOGRAPHS:
        Image.fromarray(getattr(data, name)()).save(photos / f"{name}.png")
    images = list(open_images([photos]))
    tiles = [(image.key, thumbnail(image)) for image in images]
    for name, options in runs.items():
        labels = folder / f"{name.replace(' ', '-')}.npz"
        tmseg("segment", photos, *options, "-o", labels)
        tmseg("render", labels, "--images", photos, "-o", labels.with_suffix(".html"))
        result = open_artifact(labels)
        tiles += [(name, thumbnail(image, result.load(image.key))) for image in images]
    entries = [(caption, [picture]) for caption, picture in tiles]
    contact_sheet(entries, len(images)).save(folder / "demo.jpg", quality=88)
    print(f"\nThe pictures are in {folder / 'demo.jpg'}, and reports in {folder}/*.html.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), DEEP_RUNS if "--deep" in sys.argv else RUNS)
