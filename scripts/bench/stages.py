"""Each command's time and peak memory, and what a second core gives it."""

import tempfile
from pathlib import Path

from bench.measure import PAPER_IMAGES, TMSEG, header, process, row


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


def main(msrc: Path, _: Path) -> None:
    header(
        "stage, 140 images",
        "start-up",
        "one core",
        "two cores",
        "gain past start-up",
        "peak memory",
    )
    with tempfile.TemporaryDirectory() as folder:
        work, truth = Path(folder), msrc / "GroundTruth"
        (work / "one").mkdir()
        (work / "one.txt").write_text(PAPER_IMAGES.read_text().split()[0])
        single = commands([msrc / "Images", "--only", work / "one.txt"], truth, work / "one")
        for name, command in commands(
            [msrc / "Images", "--only", PAPER_IMAGES], truth, work
        ).items():
            start = process(*single[name], repeats=2).seconds
            one, two = (process(*command, "--jobs", jobs, repeats=2) for jobs in (1, 2))
            times = (f"{value:.1f} s" for value in (start, one.seconds, two.seconds))
            alone, shared = one.seconds - start, two.seconds - start
            gain = f"{alone / shared:.2f}x" if min(alone, shared) > start / 2 else "too quick"
            row(name, *times, gain, f"{two.megabytes:.0f} MB")
