"""Segment photographs that ship with scikit-image. Usage: demo.py FOLDER"""

import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageDraw
from skimage import data

from tmseg.features.backbones.dinov2 import Network, UnreachableWeightsError
from tmseg.io.artifacts.archive import open_artifact
from tmseg.io.images.sources import open_images
from tmseg.io.output.png_writer import palette
from tmseg.report.panels import thumbnail
from tmseg.report.sheet import contact_sheet

# All are CC0 or in the public domain.
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
TAUGHT = "coffee"
# Each class's strokes on that photograph, as x and y.
STROKES = {
    "table": [[30, 40, 60, 200, 30, 360], [470, 30, 570, 120, 560, 350]],
    "saucer": [[110, 200, 130, 290, 220, 350], [440, 150, 455, 230, 420, 310]],
    "cup": [[190, 100, 230, 50, 300, 35, 380, 70], [210, 200, 280, 230], [220, 250, 225, 285]],
    "coffee": [[235, 140, 290, 125, 340, 150]],
    "spoon": [[345, 290, 370, 265]],
}  # fmt: skip


def tmseg(*arguments: object) -> None:
    print("tmseg", *arguments, flush=True)
    if status := subprocess.call([sys.executable, "-m", "tmseg", *map(str, arguments)]):
        sys.exit(status)


def features() -> tuple[list[str], list[str]]:
    """The flags for topics and learning, and for contours."""
    try:
        Network().digest()
    except UnreachableWeightsError:
        print("DINOv2's weights cannot be fetched, so this shows the weaker --features texture.")
        return ["--features", "texture"], ["--features", "local"]
    return [], []


def draw_strokes(photo: Path, folder: Path) -> Image.Image:
    """Write the strokes and their class list, and return them drawn over the photograph."""
    shown = Image.open(photo)
    strokes = Image.new("L", shown.size, 255)
    for number, lines in enumerate(STROKES.values()):
        for line in lines:
            ImageDraw.Draw(strokes).line(line, number, 7)
            ImageDraw.Draw(shown).line(line, tuple(palette()[number].tolist()), 7)
    strokes.save(folder / "strokes.png")
    (folder / "classes.txt").write_text("\n".join(STROKES))
    return shown.resize((320, 213))


def count_coins(folder: Path) -> list[tuple[str, Image.Image]]:
    """Count and measure the objects in a photograph, with no labels."""
    photo, found, drawn = (folder / name for name in ("coins.png", "found.npz", "found.png"))
    Image.fromarray(data.coins()).save(photo)
    tmseg("segment", photo, "--objects", "-o", found)
    tmseg("measure", found, "--images", photo, "--per", "region", "-o", folder / "coins.csv")
    tmseg("render", found, "--images", photo, "--numbers", "-o", drawn)
    pictures = {"coins": photo, "counted with no labels": drawn}
    return [(n, Image.open(path).convert("RGB").resize((320, 252))) for n, path in pictures.items()]


def main(folder: Path) -> None:
    photos, model = folder / "photos", folder / "model.npz"
    photos.mkdir(parents=True, exist_ok=True)
    for name in PHOTOGRAPHS:
        Image.fromarray(getattr(data, name)()).save(photos / f"{name}.png")
    images, photo = open_images([photos]), photos / f"{TAUGHT}.png"
    descriptor, tagger = features()

    def segmented(name: str, source: Path, *options: object) -> list[Image.Image]:
        labels = folder / f"{name}.npz"
        tmseg("segment", source, *options, "-o", labels)
        tmseg("render", labels, "--images", photos, "-o", labels.with_suffix(".html"))
        return [thumbnail(images.load(each.key), each) for each in open_artifact(labels)]

    tiles = [(image.key, thumbnail(image)) for image in images]
    tiles.append(("a few strokes", draw_strokes(photo, folder)))
    tiles += [("topics", p) for p in segmented("topics", photos, "--topics", 14, *descriptor)]
    truth = "--truth", folder / "strokes.png", "--names", folder / "classes.txt"
    tmseg("learn", photo, *truth, *descriptor, "-o", model)
    tiles += [("learnt from them", p) for p in segmented("learnt", photo, "--model", model)]
    contours = segmented("contours", photos, "--method", "contours", *tagger)
    tiles += [("contours", picture) for picture in contours]
    tiles += [("mixtures", p) for p in segmented("mixtures", photo, "--method", "gmm")]
    tiles += count_coins(folder)
    entries = [(caption, [picture]) for caption, picture in tiles]
    contact_sheet(entries, len(PHOTOGRAPHS) + 1).save(folder / "demo.jpg", quality=88)
    print(f"\nThe pictures are in {folder / 'demo.jpg'}, and reports in {folder}/*.html.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
