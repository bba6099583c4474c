"""Default `segment` beside k-means, which gets the same features, read-out and ending.

Usage: topic_study.py msrc MSRC SEED...    fit on the training list, and score on it
       topic_study.py own FOLDER SEED...   each set in the folder: fit on teach/ and check/, and
                                           score on check/

Settings were chosen by the scores on teach/ and on every other image of a set, from the first on.
The rest are "held out".
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean

from studies import WORKERS, markdown, seeded, stored

# isort: split
import numpy as np
from sklearn.cluster import KMeans

import tmseg
from tmseg.core.commands.request import Request
from tmseg.core.settings.boundaries import CutSettings, PredictSettings
from tmseg.core.settings.segmenting import TOKEN_SAMPLE_SIZE
from tmseg.io.images.sources import Images, open_images
from tmseg.io.masks.class_lists import read_class_list, real_classes
from tmseg.io.masks.truth import TruthOptions, find_truth
from tmseg.segmenters.topics_content import sample_content
from tmseg.segmenters.topics_tokens import TokenTopicSegmenter, describe_for_fit
from tmseg.stages import cleaning, contours
from tmseg.stages.writing import label_arrays
from tmseg.topics.tokens.model import read_out

CONFIGS = Path(__file__).parent.parent / "configs"
Maps = dict[str, np.ndarray]


@dataclass
class Corpus:
    name: str
    images: Images
    classes: int
    truth: Maps  # Of the images that are scored.
    held_out: list[str]
    validation: "Corpus | None" = None  # Images that the fit does not see either.


def read_truth(folder: Path, keys: list[str], options: TruthOptions) -> Maps:
    files = find_truth(folder, keys, options)
    return {key: files.fetch(key)().segmentations[0] for key in keys}


def msrc(folder: Path, split: str = "train") -> Corpus:
    listing = CONFIGS / f"msrc-{split}.txt"
    images = open_images([folder / "Images"], only=listing)
    truth = read_truth(folder / "GroundTruth", images.keys, TruthOptions())
    held_out = [Path(name).stem for name in listing.read_text().split()[1::2]]
    unseen = msrc(folder, "validation") if split == "train" else None
    return Corpus("MSRC", images, 21, truth, held_out, unseen)


def own(folder: Path) -> Corpus:
    teach, check = (sorted((folder / part / "images").iterdir()) for part in ("teach", "check"))
    names = read_class_list(next(folder.glob("*.txt")))
    keys = [path.stem for path in check]
    truth = read_truth(folder / "check/masks", keys, TruthOptions(names=names))
    held_out = [path.stem for path in (teach + check)[1::2] if path in check]
    return Corpus(
        folder.name, open_images(teach + check), len(real_classes(names)), truth, held_out
    )


def miou(labels: Maps, truth: Maps, keys: list[str] | None = None) -> float:
    keys = keys or list(truth)
    return tmseg.match_classes([labels[k] for k in keys], [truth[k] for k in keys]).miou


def agreement(first: Maps, second: Maps) -> tuple[float, float]:
    """The share of pixels with the same topic after matching the ids, and with the same id."""
    a, b = (np.concatenate([m[key][::4, ::4].ravel() for key in first]) for m in (first, second))
    return tmseg.match_classes([a[None]], [b[None]]).accuracy, float((a == b).mean())


def study(corpus: Corpus, seeds: list[int]) -> dict[str, list[float]]:
    """The network sees each image once, whatever the number of seeds."""
    setup = TokenTopicSegmenter.setup(Request.of("segment", {}), WORKERS)
    images, described, step = describe_for_fit(corpus.images, setup)
    scored, rows = replace(images, keys=list(corpus.truth)), defaultdict(list)

    def fit(seed: int, topics: int | str, keys: list[str] = described.keys) -> TokenTopicSegmenter:
        setup = TokenTopicSegmenter.setup(
            Request.of("segment", {"topics": topics, "seed": seed}), WORKERS
        )
        return TokenTopicSegmenter.fit_described(replace(described, keys=keys), step, setup)

    def maps(labels: tmseg.Source) -> Maps:
        return dict(label_arrays(labels, seeded(0)))

    def add(row: str, model: TokenTopicSegmenter) -> Maps:
        labels = maps(model.apply_reusing(scored, described))
        rows[row].append(miou(labels, corpus.truth))
        if row in ("segment", "k-means"):
            rows[f"{row}, held out"].append(miou(labels, corpus.truth, corpus.held_out))
        return labels

    if unseen := corpus.validation:
        new = stored(unseen.images.derive(step.header(unseen.images.header), step))
        tagger = contours.open_tagger("dinov2-linear")
        boundaries = contours.maxent_predict(images, tagger, PredictSettings(), seeded(0))
        regions = stored(contours.regions(boundaries, CutSettings(0.06)))
    runs = []
    for seed in seeds:
        model = fit(seed, corpus.classes)
        points = model.topics.space(sample_content(described, TOKEN_SAMPLE_SIZE, seed)[0].patches)
        found = KMeans(corpus.classes, n_init=5, random_state=seed).fit_predict(points)
        weights = read_out(points, np.eye(corpus.classes, dtype=np.float32)[found])
        peer = replace(model, topics=replace(model.topics, weights=weights))
        runs.append(add("segment", model))
        add("k-means", peer)
        add("--iterations 5", replace(model, sampler=replace(model.sampler, iterations=5)))
        bare = replace(model, ending=replace(model.ending, snapping=None))
        add("--refine none", bare)
        add("--topics auto", auto := fit(seed, "auto"))
        rows["topics that auto chose"].append(int(auto.sampler.topics))
        fewer = fit(seed, corpus.classes, [k for i, k in enumerate(described.keys) if i % 10])
        labels = maps(fewer.apply_reusing(scored, described))
        rows["agreement with a tenth fewer images"].append(agreement(runs[-1], labels)[0])
        if unseen:
            voted = cleaning.refine_by_regions(bare.apply_reusing(scored, described), regions)
            rows["vote in regions"].append(miou(maps(voted), corpus.truth))
            for name, each in ("segment", model), ("k-means", peer):
                labels = maps(each.apply_reusing(unseen.images, new))
                rows[f"{name}, new images"].append(miou(labels, unseen.truth))
    for first, second in combinations(runs, 2):
        matched, same = agreement(first, second)
        rows["agreement between seeds"].append(matched)
        rows["the same id between seeds"].append(same)
    rows["segment, lowest seed"] = [min(rows["segment"])]
    return rows


def main(kind: str, folder: Path, seeds: list[int]) -> None:
    sets = sorted(path.parent for path in folder.glob("*/check")) or [folder]
    corpora = [msrc(folder)] if kind == "msrc" else map(own, sets)
    columns = {corpus.name: study(corpus, seeds) for corpus in corpora}
    names = next(iter(columns.values()))
    rows = [[name, *(fmean(column[name]) for column in columns.values())] for name in names]
    print(markdown(["", *columns], rows))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), [int(seed) for seed in sys.argv[3:]])
