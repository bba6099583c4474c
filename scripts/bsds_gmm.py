"""The superpixel-GMM source's four experiments and three open questions.

Usage: bsds_gmm.py IMAGES TRUTH OUT SEED...   The report goes to standard output.
"""

import sys
import time
import tomllib
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from studies import WORKERS, Scores, markdown, mean_table, score

# isort: split
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import linear_sum_assignment
from skimage.segmentation import felzenszwalb

from tmseg import MixtureSettings, superpixel_gmm, vote
from tmseg.core.header import Header, Kind
from tmseg.core.records import Record, Source
from tmseg.io.images.sources import open_images
from tmseg.metrics.region import region_scores
from tmseg.mixtures.segmentation import sample_pixels
from tmseg.mixtures.superpixels import find_superpixels
from tmseg.report.colours import Colours
from tmseg.report.overlays import overlay_labels, to_rgb
from tmseg.report.plots import figure_png

CONFIG = tomllib.loads((Path(__file__).parent.parent / "configs/superpixel-gmm.toml").read_text())
SOURCE = MixtureSettings(**{k.replace("-", "_"): v for k, v in CONFIG["superpixel-gmm"].items()})
SEVEN = replace(SOURCE, classes="7")
SHARES = 0.01, 0.05, *(tenths / 10 for tenths in range(1, 11))
# Comparisons among the source's variants use every fifth image; the headline rows use them all.
FEWER = 5
# Felzenszwalb's scale, sigma and least size.
PEER_GRID = list(product((300, 600, 1000), (0.5, 0.8, 1.2), (300, 1000, 3000)))
REGION_SCORES = "covering", "pri", "vi"


class Outcome(NamedTuple):
    labels: list[np.ndarray]
    scores: Scores
    classes: list[int]


class Study:
    def __init__(self, images: Path, truth: Path, out: Path, seeds: list[int]) -> None:
        self.records = list(open_images([images]))
        self.truth, self.out, self.seeds = truth, out, seeds
        self.superpixels, self.run = cache(self._superpixels), cache(self._run)

    def _superpixels(self, index: int, count: int = SOURCE.superpixels) -> np.ndarray:
        return find_superpixels(self.records[index].arrays["image"], count)

    def scored(self, labels: list[np.ndarray], step: int) -> Scores:
        records = [
            Record(r.key, Kind.LABELS, r.geometry, {"labels": m})
            for r, m in zip(self.records[::step], labels)
        ]
        return score(Source.of(Header(Kind.LABELS), records), self.truth)

    def _run(self, settings: MixtureSettings, seed: int, step: int) -> Outcome:
        def segment(index: int) -> tuple[np.ndarray, int, float]:
            record, superpixels = self.records[index], self.superpixels(index)
            start = time.thread_time()
            result = superpixel_gmm(
                record.arrays["image"], settings, superpixels, seed=seed, key=record.key
            )
            return result.labels, len(result.mixture.weights), time.thread_time() - start

        chosen = range(0, len(self.records), step)
        labels, classes, seconds = map(
            list, zip(*WORKERS.map(segment, chosen, len(chosen), "mixtures"))
        )
        extra = {"classes": float(np.mean(classes)), "seconds": float(np.mean(seconds))}
        return Outcome(labels if step > 1 else [], {**self.scored(labels, step), **extra}, classes)

    def runs(
        self, variants: dict[str, MixtureSettings], step: int = FEWER
    ) -> dict[str, list[Scores]]:
        return {
            n: [self.run(s, seed, step).scores for seed in self.seeds] for n, s in variants.items()
        }

    def table(self, title: str, runs: dict[str, list[Scores]]) -> None:
        print(f"\n## {title}\n\n{mean_table(runs, [*REGION_SCORES, 'classes', 'seconds'])}")


def peer_scores(study: Study, setting: tuple[int, float, int], step: int) -> Scores:
    images = [record.arrays["image"] for record in study.records[::step]]
    labels = WORKERS.map(lambda i: felzenszwalb(i, *setting).astype("i4"), images, len(images), "")
    return study.scored(list(labels), step)


def headline(study: Study, training: Study) -> None:
    """The peer is tuned on the training images, as the default was."""
    variants = {
        "default": MixtureSettings(),
        "source": SOURCE,
        "source, no vote": replace(SOURCE, vote=False),
        "source, every pixel": replace(SOURCE, sample=1),
    }
    best = max(PEER_GRID, key=lambda setting: peer_scores(training, setting, 4)["covering"])
    peer = {f"felzenszwalb {best}": [peer_scores(study, best, 1)]}
    study.table("All images", study.runs(variants, 1) | peer)


def experiments(study: Study) -> None:
    whole = {f"K = {k}": replace(SOURCE, classes=str(k), sample=1) for k in (3, 5, 7)}
    unvoted = {f"{name}, no vote": replace(each, vote=False) for name, each in whole.items()}
    study.table("Experiment 1: the vote, with every pixel", study.runs(whole | unvoted))
    study.table(
        "Experiment 2: a tenth of the pixels, K = 7",
        study.runs({"10%": SEVEN, "100%": whole["K = 7"]}),
    )
    runs = study.runs({"variational, from 5": replace(SOURCE, classes="5", mixture="variational")})
    pruned = round(runs["variational, from 5"][0]["classes"])
    runs |= study.runs({f"EM, K = {pruned}": replace(SOURCE, classes=str(pruned))})
    study.table("Experiment 3: a variational mixture against EM", runs)
    penalties = {f"penalty {p}": replace(SOURCE, classes="2-7", penalty=p) for p in (1, 10, 30)}
    study.table("Experiment 4: BIC over K = 2 to 7", study.runs(penalties))
    for name, settings in penalties.items():
        counts = Counter(study.run(settings, study.seeds[0], FEWER).classes)
        print(f"\nImages by K, {name}: {dict(sorted(counts.items()))}")
    default = MixtureSettings()
    steps = {
        "source": SOURCE,
        "+ connected regions": replace(SOURCE, connected=True, merge=0),
        "+ colour and texture features": replace(default, merge=0, bic_size=0),
        "+ BIC at a fixed size": replace(default, merge=0),
        "+ merging (default)": default,
        "default, 2% sample": replace(default, sample=0.02),
    }
    study.table("From the source's setting to the default", study.runs(steps))


def sampled_share(study: Study) -> None:
    runs = study.runs({f"{share:.0%}": replace(SEVEN, sample=share) for share in SHARES})
    study.table("Question 1: the sampled share, K = 7 (share.png)", runs)
    figure = Figure((10, 3.6), 100, layout="constrained")
    for panel, name, label in zip(
        figure.subplots(1, 2), ("pri", "seconds"), ("Rand index", "seconds an image")
    ):
        panel.plot(
            [100 * s for s in SHARES], [[run[name] for run in each] for each in runs.values()], "o-"
        )
        panel.set(xlabel="sampled share (%), one line a seed", ylabel=label)
    (study.out / "share.png").write_bytes(figure_png(figure))


def sample_size(study: Study) -> None:
    """With the mixture held, how often does a sample's vote equal the whole superpixel's?"""
    per_pixel = study.run(replace(SEVEN, sample=1, vote=False), study.seeds[0], FEWER).labels
    sizes, rng, rows = (1, 2, 3, 5, 10, 20, 40), np.random.default_rng(0), []
    figure = Figure((6, 4), 100, layout="constrained")
    panel = figure.subplots()
    for count in (150, 600, 2400):
        agreement = np.zeros(len(sizes))
        for position, classes in enumerate(per_pixel):
            superpixels = study.superpixels(position * FEWER, count)
            whole, area = vote(classes, superpixels), classes.size / count
            for column, size in enumerate(sizes):
                sampled, votes = (
                    sample_pixels(superpixels, size / area, rng),
                    np.full_like(classes, -1),
                )
                votes.flat[sampled] = classes.flat[sampled]
                agreement[column] += (vote(votes, superpixels) == whole).mean() / len(per_pixel)
        rows.append([round(area), *agreement.tolist()])
        panel.semilogx(sizes, agreement, "o-", label=f"{area:.0f} pixels a superpixel")
    panel.set(xlabel="samples a superpixel", ylabel="agreement with the full vote")
    panel.legend()
    (study.out / "sample-size.png").write_bytes(figure_png(figure))
    print("\n## Question 2: samples that a superpixel needs (sample-size.png)\n")
    print(markdown(["pixels \\ samples", *sizes], rows))


def where_it_changes(study: Study) -> None:
    """Pixels whose class differs between 10% and 100%, by how mixed their superpixel is."""
    seed, edges = study.seeds[0], np.array([0, 0.6, 0.8, 0.95, 1.001])
    whole, sampled, per_pixel = (
        study.run(settings, seed, FEWER).labels
        for settings in (replace(SEVEN, sample=1), SEVEN, replace(SEVEN, sample=1, vote=False))
    )
    changed_in, area_of = np.zeros(4), np.zeros(4)
    figure = Figure((13, 7.5), 90, layout="constrained")
    panels = figure.subplots(3, 4)
    for position, (full, tenth, classes) in enumerate(zip(whole, sampled, per_pixel)):
        overlaps = np.bincount((7 * full + tenth).ravel(), minlength=49).reshape(7, 7)
        renamed = np.argsort(linear_sum_assignment(overlaps, maximize=True)[1])[tenth]
        superpixels = study.superpixels(position * FEWER).ravel()
        purity = (np.bincount(superpixels, (classes == full).ravel()) / np.bincount(superpixels))[
            superpixels
        ]
        bins = np.digitize(purity, edges) - 1
        changed_in += np.bincount(bins, (renamed != full).ravel(), 4)
        area_of += np.bincount(bins, minlength=4)
        image = Image.fromarray(to_rgb(study.records[position * FEWER].arrays["image"]))
        pictures = {
            "100%": overlay_labels(full, image, Colours()),
            "10%": overlay_labels(renamed, image, Colours()),
            "changed (black)": renamed == full,
            "purity (black is mixed)": purity.reshape(full.shape),
        }
        for panel, (title, picture) in zip(
            panels[position] if position < 3 else (), pictures.items()
        ):
            panel.imshow(picture, cmap="gray")
            panel.set(title=title, xticks=[], yticks=[])
    (study.out / "changes.png").write_bytes(figure_png(figure))
    names = "under 60%", "60-80%", "80-95%", "over 95%"
    print("\n## Question 3: where sampling changes the result (changes.png)\n")
    rows = zip(names, (area_of / area_of.sum()).tolist(), (changed_in / area_of).tolist())
    print(markdown(["winning class's share of the superpixel", "area", "changed"], rows))
    reseeded = study.run(replace(SEVEN, sample=1), study.seeds[-1], FEWER).labels
    for name, others in (("a 10% sample", sampled), ("another seed at 100%", reseeded)):
        agreement = np.mean([region_scores(a, [b])["ari"] for a, b in zip(others, whole)])
        print(f"\nari between the 100% result and {name}: {agreement:.3f}")


if __name__ == "__main__":
    folders = map(Path, sys.argv[1:4])
    study = Study(next(folders), next(folders), next(folders), [int(s) for s in sys.argv[4:]])
    print(f"# Sparse samples in superpixels\n\nMeans of {len(study.seeds)} seeds.")
    print("Seconds are per image and core, without SLIC.")
    print(f"After the first table, every fifth image is used. Plots are in {study.out}.")
    images, truth = (Path(folder).with_name("train") for folder in sys.argv[1:3])
    headline(study, Study(images, truth, study.out, study.seeds))
    for part in (experiments, sampled_share, sample_size, where_it_changes):
        part(study)
