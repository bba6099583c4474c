"""The topic-mask paper's experiments. Usage: msrc_study.py MSRC OUT SEED_FOLDER...

Each seed's folder holds words.npz, lda.npz and slda.npz. The report goes to standard output.
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from studies import markdown, score, seeded, stored

# isort: split
import numpy as np
from matplotlib.figure import Figure

from tmseg.core.records import Source
from tmseg.core.settings.cleaning import MaskSettings
from tmseg.core.settings.topics import LdaSettings, SpatialLdaSettings
from tmseg.io.artifacts.archive import open_artifact
from tmseg.io.images.sources import open_images
from tmseg.io.masks.truth import TruthOptions, find_truth
from tmseg.report.panels import thumbnail
from tmseg.report.plots import SWEEP_SCORES, figure_png, sweep_plot
from tmseg.report.sheet import contact_sheet
from tmseg.report.tables import csv_text
from tmseg.stages import cleaning, sweeping, topics

MODELS = {
    "lda": LdaSettings(iterations=300),
    "slda": SpatialLdaSettings(iterations=150, particles=2),
}
TOPIC_COUNTS = 3, 4, 5, 6, 8, 10, 13, 16, 20
SIZES = range(3, 20, 2)
GRID = [MaskSettings("frequency", size, 1, 50) for size in SIZES] + [
    MaskSettings("connection", size, tenths / 10, 50) for size in SIZES for tenths in range(1, 11)
]
PAPERS_SIZE = {"lda": 9, "slda": 11}
# One image of each of the six kinds of object, as in the paper's Figure 10.
SAMPLES = "9_1_s", "7_1_s", "5_1_s", "12_1_s", "8_1_s", "4_1_s"
THIN_OBJECTS = "8_", "12_"
SETTING = "method", "size", "proportion", "iterations"
Row = dict[str, Any]


def mean_rows(runs: list[list[Row]]) -> list[Row]:
    return [
        rows[0]
        | {n: float(np.mean([r[n] for r in rows])) for n in rows[0] if n not in (*SETTING, "match")}
        for rows in zip(*runs)
    ]


def study_masks(model: str, fits: dict[int, Source], truth: Path, out: Path) -> None:
    first = next(iter(fits.values()))
    files = find_truth(truth, first.keys, TruthOptions())
    rows = mean_rows([sweeping.sweep(fit, files, GRID, seeded(s)) for s, fit in fits.items()])
    (out / f"{model}.csv").write_text(csv_text([list(rows[0]), *(list(r.values()) for r in rows)]))
    (out / f"{model}.png").write_bytes(sweep_plot(rows))
    plain, by_setting = rows[0], {tuple(row[n] for n in SETTING): row for row in rows}
    best = max((row for row in rows if row["ari"] >= plain["ari"]), key=lambda r: r["pair_f1"])
    chosen = {
        "no mask": plain | dict.fromkeys(SETTING, ""),
        "the paper's F-mask": by_setting["frequency", 3, "", 1],
        "the same, iterated": by_setting["frequency", 3, "", 50],
        "the widest F-mask": by_setting["frequency", 19, "", 50],
        "the paper's C-mask": by_setting["connection", PAPERS_SIZE[model], 0.3, 50],
        "best F-mask by ari": max(
            (r for r in rows if r["method"] == "frequency"), key=lambda r: r["ari"]
        ),
        "best ari": max(rows, key=lambda row: row["ari"]),
        "best pair_f1 that keeps ari": best,
    }
    automatic = MaskSettings(auto=True)
    autos = {s: stored(cleaning.mask(fit, automatic, seeded(s))) for s, fit in fits.items()}
    auto = mean_rows([[score(labels, truth)] for labels in autos.values()])[0]
    chosen["--auto"] = auto | dict.fromkeys(SETTING, "")
    print(f"\n## Masks on {model} ({model}.png, {model}.csv)\n")
    table = [
        [n, *(str(r[s]) for s in SETTING), *(r[s] for s in SWEEP_SCORES)] for n, r in chosen.items()
    ]
    print(markdown(["", *SETTING, *SWEEP_SCORES], table))
    share = (auto["pair_f1"] - plain["pair_f1"]) / (best["pair_f1"] - plain["pair_f1"])
    print(f"\n--auto wins {share:.0%} of the gain of the best setting that keeps ari.")
    papers = MaskSettings(size=PAPERS_SIZE[model])
    fixed = {s: stored(cleaning.mask(fit, papers, seeded(s))) for s, fit in fits.items()}
    if thin := [key for key in first.keys if key.startswith(THIN_OBJECTS)]:
        plain_ari, fixed_ari, auto_ari = (
            np.mean([score(replace(each, keys=thin), truth)["ari"] for each in labels.values()])
            for labels in (fits, fixed, autos)
        )
        print(
            f"On bicycles and birds, ari is {plain_ari:.3f} unmasked, {fixed_ari:.3f} with the "
            f"paper's C-mask and {auto_ari:.3f} with --auto."
        )


def study_topics(words: dict[int, Source], truth: Path, out: Path) -> None:
    figure = Figure((13, 3.6), 100, layout="constrained")
    panels, table = figure.subplots(1, 3), []
    for model, settings in MODELS.items():
        runs = [
            [
                score(topics.fit(each, replace(settings, topics=t), seeded(s)), truth)
                for t in TOPIC_COUNTS
            ]
            for s, each in words.items()
        ]
        for panel, name in zip(panels, SWEEP_SCORES):
            values = [row[name] for row in mean_rows(runs)]
            panel.plot(TOPIC_COUNTS, values, "o-", label=model)
            panel.set(xlabel="topics T", ylabel=name, xticks=TOPIC_COUNTS)
            table.append([f"{model} {name}", *values])
    panels[0].legend()
    (out / "topics.png").write_bytes(figure_png(figure))
    print("\n## The number of topics (topics.png)\n")
    print(markdown(["T", *TOPIC_COUNTS], table))


def draw_samples(folder: Path, msrc: Path, out: Path) -> None:
    """Figures 3 and 10: both models before and after each mask, and LDA with 20 topics."""
    words, images = open_artifact(folder / "words.npz"), open_images([msrc / "Images"])
    keys = [key for key in SAMPLES if key in words.keys] or words.keys[:6]
    results = {"lda, T = 20": stored(topics.fit(words, LdaSettings(20), seeded(0)))}
    for model, size in PAPERS_SIZE.items():
        results[model] = fit = replace(open_artifact(folder / f"{model}.npz"), keys=keys)
        masks = {
            "F": MaskSettings("frequency"),
            "C": MaskSettings(size=size),
            "auto": MaskSettings(auto=True),
        }
        results |= {
            f"{model} + {n}": stored(cleaning.mask(fit, m, seeded(0))) for n, m in masks.items()
        }
    tiles = [(key, thumbnail(images.load(key))) for key in keys]
    tiles += [(n, thumbnail(images.load(k), r.load(k))) for n, r in results.items() for k in keys]
    entries = [(caption, [picture]) for caption, picture in tiles]
    contact_sheet(entries, len(keys)).save(out / "samples.png")


def main(msrc: Path, out: Path, *folders: Path) -> None:
    def artifacts(name: str) -> dict[int, Source]:
        return {int(folder.name): open_artifact(folder / f"{name}.npz") for folder in folders}

    print(f"# The topic-mask study\n\nMeans of {len(folders)} seeds. Pictures are in {out}.")
    for model in MODELS:
        study_masks(model, artifacts(model), msrc / "GroundTruth", out)
    study_topics(artifacts("words"), msrc / "GroundTruth", out)
    draw_samples(folders[0], msrc, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
