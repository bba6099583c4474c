"""What each part of `learn` adds: the corrections, the patchwork, and the search for a size.

Usage: ablation.py OWN [--seeds 0 1 2] [--sets cracks nuclei ...]

Each row is the mean of the seeds, and then each seed's score. Corrections and the search are
switched off in the trained model. Without the patchwork, the model is trained again.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from taught import FOLDER_SETS, Figures, landsat_set, masks_of, names_of, pooled, score

# isort: split
import cv2
import numpy as np

import tmseg
from bench.objects import SETS as OBJECT_SETS
from tmseg.supervised.crops import CropSampler

Rows = Iterator[tuple[str, Figures]]


def patchwork_off() -> Any:
    """While this is entered, no head is shown a patchwork or a plain tile."""
    sampler = CropSampler.of
    return mock.patch.object(CropSampler, "of", lambda images, _: sampler(images))


def figures_of(model: Any, folder: Path) -> Figures:
    """The score, and the area and pieces of all classes but the first, found over true."""
    labels, truth = tmseg.segment(folder / "check/images", model=model), masks_of(folder, "check")
    found, true = pooled(labels, truth)
    pieces = [
        sum(cv2.connectedComponents(np.uint8(each > 0))[0] - 1 for each in maps.values())
        for maps in (labels, truth)
    ]
    area = (found > 0).sum() / (true > 0).sum()
    return {"score": score(labels, folder), "area": area, "pieces": pieces[0] / pieces[1]}


def of_classes(folder: Path, seed: int) -> Rows:
    teach, names = (folder / "teach/images", folder / "teach/masks"), names_of(folder)
    with mock.patch.object(CropSampler, "of", wraps=CropSampler.of) as sampler:
        learnt = tmseg.learn(*teach, seed=seed, names=names)
    yield "all parts", (whole := figures_of(learnt, folder))
    for left_out in learnt.model.corrections:
        others = tuple(each for each in learnt.model.corrections if each is not left_out)
        lacking = replace(learnt, model=replace(learnt.model, corrections=others))
        figures = figures_of(lacking, folder) if left_out.values.any() else whole
        yield f"without {type(left_out).__name__}", figures
    if any(call.args[1] for call in sampler.call_args_list):
        with patchwork_off():
            plain = tmseg.learn(*teach, seed=seed, names=names)
        yield "without the patchwork", figures_of(plain, folder)


def of_landsat(folder: Path, seed: int) -> Rows:
    yield "all parts", landsat_set(folder, seed=seed)
    with patchwork_off():
        yield "without the patchwork", landsat_set(folder, seed=seed)


def of_objects(folder: Path, seed: int) -> Rows:
    model = tmseg.learn(folder / "teach/images", folder / "teach/masks", objects=True, seed=seed)
    for name, scale in ("all parts", None), ("without the search for a size", 1):
        found = tmseg.segment(folder / "check/images", model=model, scale=scale)
        scores = tmseg.evaluate(found, folder / "check/masks", objects=True).scores
        yield name, {"object_f1": scores["object_f1"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("own", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sets", nargs="+", default=[*FOLDER_SETS, "landsat", *OBJECT_SETS])
    given = parser.parse_args()
    for name in given.sets:
        rows, folder = of_objects if name in OBJECT_SETS else of_classes, given.own / name
        if name == "landsat":
            rows, folder = of_landsat, given.own / "files/geo"
        runs = dict[str, list[Figures]]()
        for seed in given.seeds:
            for variant, figures in rows(folder, seed):
                runs.setdefault(variant, []).append(figures)
        for variant, each in runs.items():
            means = (f"{key} {np.mean([run[key] for run in each]):.3f}" for key in each[0])
            by_seed = " ".join(f"{next(iter(run.values())):.3f}" for run in each)
            print(f"{name}, {variant}: {'; '.join(means)} ({by_seed})", flush=True)


if __name__ == "__main__":
    main()
