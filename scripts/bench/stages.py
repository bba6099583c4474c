"""Each command's time and peak memory, and what a second core gives it.

Usage: python -m bench.stages MSRC   times only `quantize`, `refine` and `evaluate`, in 90 seconds.
"""

import sys
import tempfile
from pathlib import Path

from bench.measure import TMSEG, describe_run, header, process, row

# Quick stages need many images to stand out from their start-up.
FEW, MANY = 280, 1000
SLOW = "superpixel-gmm", "maxent-predict", "regions"
# What the short run times, and the stages that it runs only to make their inputs.
TIMED, NEEDED = ("quantize", "refine", "evaluate"), ("codebook", "fit-slda")


def commands(images: list[object], truth: Path, work: Path) -> dict[str, list[object]]:
    """Every stage by name, in an order in which each finds its input in `work`."""
    book, words, topics = (work / f"{name}.npz" for name in ("codebook", "quantize", "fit-slda"))
    stages: dict[str, list[object]] = {
        "describe": images,
        "codebook": images,
        "quantize": [*images, "--codebook", book],
        "fit-lda": [words, "--iterations", 100],
        "fit-slda": [words, "--iterations", 20],
        "infer": [words, "--model", topics],
        "mask": [topics, "--auto"],
        "refine": [topics, "--images", images[0]],
        "superpixel-gmm": images,
        "maxent-predict": images,
        "regions": [work / "maxent-predict.npz"],
    }
    written = {n: [TMSEG, n, "-q", *given, "-o", work / f"{n}.npz"] for n, given in stages.items()}
    return written | {"evaluate": [TMSEG, "evaluate", "-q", work / "refine.npz", "--truth", truth]}


def linked(msrc: Path, folder: Path, count: int) -> dict[str, list[object]]:
    """The stages on `count` images: MSRC's, over and over."""
    names = sorted(path.stem for path in (msrc / "Images").glob("*.bmp"))
    for part, source, ending in (("images", "Images", ".bmp"), ("truth", "GroundTruth", "_GT.bmp")):
        (folder / part).mkdir(parents=True)
        for number in range(count):
            target = msrc.resolve() / source / f"{names[number % len(names)]}{ending}"
            (folder / part / f"{number}{ending}").symlink_to(target)
    return commands([folder / "images"], folder / "truth", folder)


def main(msrc: Path, _: Path | None = None, short: bool = False) -> None:
    """Print each stage's times. Its start-up is the time that it takes on a single image."""
    times = "start-up", "one core", "two cores"
    header("stage", "images", *times, "gain", "gain past start-up", "memory")
    with tempfile.TemporaryDirectory() as folder:
        sets = {count: linked(msrc, Path(folder, str(count)), count) for count in (1, FEW, MANY)}
        for name, single in sets[1].items():
            if short and name not in TIMED + NEEDED:
                continue
            count, start = FEW if name in SLOW else MANY, process(*single, repeats=2).seconds
            two = process(*sets[count][name], "--jobs", 2)
            if short and name in NEEDED:
                continue
            one = process(*sets[count][name], "--jobs", 1)
            seconds = (f"{value:.1f} s" for value in (start, one.seconds, two.seconds))
            gains = (f"{(one.seconds - less) / (two.seconds - less):.2f}x" for less in (0, start))
            row(name, count, *seconds, *gains, f"{two.megabytes:.0f} MB")


if __name__ == "__main__":
    describe_run()
    main(Path(sys.argv[1]), short=True)
