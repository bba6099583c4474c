"""Each command's time and peak memory, and what a second core gives it."""

import tempfile
from pathlib import Path

from bench.measure import PAPER_IMAGES, TMSEG, header, process, row

# Quick stages need many images to stand out from their start-up.
FEW, MANY = 280, 1400
SLOW = "superpixel-gmm", "maxent-predict", "regions"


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
    """The stages on `count` images: the paper's, over and over."""
    names = [Path(name).stem for name in PAPER_IMAGES.read_text().split()]
    for part, source, ending in (("images", "Images", ".bmp"), ("truth", "GroundTruth", "_GT.bmp")):
        (folder / part).mkdir(parents=True)
        for number in range(count):
            target = msrc.resolve() / source / f"{names[number % len(names)]}{ending}"
            (folder / part / f"{number}{ending}").symlink_to(target)
    return commands([folder / "images"], folder / "truth", folder)


def main(msrc: Path, _: Path) -> None:
    header("stage", "images", "start-up", "one core", "two cores", "gain past start-up", "memory")
    with tempfile.TemporaryDirectory() as folder:
        sets = {count: linked(msrc, Path(folder, str(count)), count) for count in (1, FEW, MANY)}
        for name, single in sets[1].items():
            count, start = FEW if name in SLOW else MANY, process(*single, repeats=2).seconds
            one, two = (process(*sets[count][name], "--jobs", jobs) for jobs in (1, 2))
            times = (f"{value:.1f} s" for value in (start, one.seconds, two.seconds))
            gain = (one.seconds - start) / (two.seconds - start)
            row(name, count, *times, f"{gain:.2f}x", f"{two.megabytes:.0f} MB")
