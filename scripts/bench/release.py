"""Whole commands beside those of release 0.3.0, and beside themselves with a warm cache.

Usage: python -m bench.release OWN MSRC [JOB]...   Give a word of a job's name to run only that.
Set RELEASE to compare with another commit, such as 55d6dcd for 0.2.0.
"""

import os
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

from PIL import Image
from skimage import data

from bench.measure import CONFIGS, PAPER_IMAGES, describe_run, header, process, versus

RELEASE = os.environ.get("RELEASE", "7b4226f")
LEARN = "$TMSEG learn $OWN/{0}/teach/images --truth $OWN/{0}/teach/masks -o {0}.npz"
LABEL = "$TMSEG segment $OWN/{0}/check/images --model {0}.npz -o labels.npz"
PAPER = f"$MSRC/Images --only {PAPER_IMAGES}"
# By name, a script and how often it is repeated. A job may use what an earlier one wrote.
JOBS = {
    "segment, one small photograph": ("$TMSEG segment $PHOTO", 3),
    "segment, 140 MSRC images": (f"$TMSEG segment {PAPER} --topics 21", 1),
    "segment, 41 street scenes": ("$TMSEG segment $OWN/street/check/images --topics 11", 1),
    "segment, 1,000 MSRC images": ("$TMSEG segment ../many --topics 21 -o many.npz", 1),
    "segment, 24 megapixels": ("$TMSEG segment large.jpg -o large.png", 2),
    "the paper's pipe": (
        f"$TMSEG codebook {PAPER} | $TMSEG quantize {PAPER} --codebook - | $TMSEG fit-lda"
        " | $TMSEG mask | $TMSEG evaluate --truth $MSRC/GroundTruth",
        3,
    ),
    "learn and label street": (
        f"{LEARN} --names $OWN/street/classes.txt; {LABEL}".format("street"),
        1,
    ),
    "learn and label vessels": (f"{LEARN}; {LABEL}".format("vessels"), 1),
    "segment --model, 15 images of vessels": (LABEL.format("vessels"), 1),
    "learn and label cracks": (f"{LEARN}; {LABEL}".format("cracks"), 1),
    "segment --model, 20 images of cracks": (LABEL.format("cracks"), 1),
    "segment --model, one image of cracks": (
        "$TMSEG segment $OWN/cracks/check/images/001.jpg --model cracks.npz -o one.png",
        3,
    ),
    "learn objects from worms": (LEARN.format("worms") + " --objects", 1),
    "label 100 images of objects, worms": ("$TMSEG segment ../worms --model worms.npz -o w/", 1),
    "learn objects from nuclei": (LEARN.format("nuclei") + " --objects", 1),
    "label 100 images of objects, nuclei": ("$TMSEG segment ../nuclei --model nuclei.npz -o n/", 1),
    "learn bodies from embryos": (LEARN.format("embryos") + " --objects", 1),
    "label bodies in 9 embryos": (LABEL.format("embryos"), 1),
}
# As a command, and as the same call in Python.
STACK = "$OWN/files/stack/volume.tif"
CALLS = {
    "segment, a stack of 20 planes": (
        f"$TMSEG segment {STACK} -o stack.tif",
        f"tmseg.segment('{STACK}')",
    ),
    "segment --model, that stack": (
        f"$TMSEG segment {STACK} --model cracks.npz --scale 1 -o stack.tif",
        f"tmseg.segment('{STACK}', model='cracks.npz', scale=1)",
    ),
    "segment, one small photograph": ("$TMSEG segment $PHOTO", "tmseg.segment('$PHOTO')"),
    "measure, 20 planes": (
        "$TMSEG measure $OWN/files/stack/labels.tif --per region",
        "tmseg.measure('$OWN/files/stack/labels.tif', per='region')",
    ),
}
REPEATS = {
    "segment again, other --topics": "$TMSEG segment $OWN/street/check/images --topics 7",
    "learn again from strokes": "$TMSEG learn $OWN/strokes/images --truth $OWN/strokes/few"
    " --only five.txt -o strokes.npz",
}


def timed(work: Path, script: str, repeats: int = 1, **variables: object) -> float:
    settings = (f"{name}={value}" for name, value in variables.items())
    shell = "bash", "-e", "-o", "pipefail", "-c", f"cd {work}; {script}"
    return process("env", *settings, *shell, repeats=repeats).seconds


def main(own: Path, msrc: Path, words: list[str], scratch: Path) -> None:
    os.environ.update(OWN=str(own), MSRC=str(msrc), TMSEG=f"{sys.executable} -P -m tmseg")
    os.environ["PHOTO"] = str(min((msrc / "Images").glob("*.bmp")))
    old, new = scratch / "old", scratch / "new"
    photograph = Image.fromarray(data.coffee()).resize((6000, 4000))
    for folder in old, new:
        folder.mkdir()
        photograph.save(folder / "large.jpg", quality=95)
    for name, count, folder, pattern in (
        ("many", 1000, msrc / "Images", "*.bmp"),
        *((each, 100, own / each / "check/images", "*.png") for each in ("worms", "nuclei")),
    ):
        (scratch / name).mkdir()
        for number, path in zip(range(count), cycle(sorted(folder.glob(pattern)))):
            (scratch / name / f"{number}{path.suffix}").symlink_to(path)
    stems = sorted(path.stem for path in (own / "strokes/images").iterdir())
    (new / "five.txt").write_text("\n".join(stems[:5]))
    release = subprocess.check_output(["git", "archive", RELEASE], cwd=CONFIGS.parent)
    subprocess.run(["tar", "-x", "-C", old], input=release, check=True)
    describe_run()
    header("work", "tmseg", "beside", "its time", "speed-up", "note")
    for name, (script, repeats) in JOBS.items():
        if any(word in name for word in words):
            before = timed(old, script, repeats, PYTHONPATH=old)
            versus(name, timed(new, script, repeats), RELEASE, before)
    for name, (script, call) in CALLS.items():
        if any(word in name for word in words):
            in_python = timed(new, f'{sys.executable} -P -c "import tmseg; {call}"')
            versus(name, timed(new, script), "Python", in_python)
    for name, script in REPEATS.items():
        if any(word in name for word in words):
            cold, warm = (timed(new, script, TMSEG_CACHE=scratch / "cache") for _ in range(2))
            versus(name, warm, "the first run", cold, note="warm cache")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(
            Path(sys.argv[1]).resolve(),
            Path(sys.argv[2]).resolve(),
            sys.argv[3:] or [""],
            Path(work),
        )
