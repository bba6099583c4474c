"""`segment --features texture` step by step, beside k-means with the same refining.

Usage: msrc_segment.py MSRC LIST SEED...
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from studies import Scores, markdown, mean_table, score, seeded, stored

# isort: split
import numpy as np

from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.core.settings.boundaries import CutSettings, PredictSettings
from tmseg.core.settings.cleaning import MaskSettings, RefineSettings
from tmseg.core.settings.segmenting import SEGMENT_SAMPLER
from tmseg.core.settings.topics import (
    CodebookSettings,
    DescriptorSettings,
    InferSettings,
    SpatialLdaSettings,
)
from tmseg.io.images.sources import open_images
from tmseg.stages import cleaning, contours, topics, words

TOPIC_COUNTS = 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20


class Study:
    """Descriptors and regions need no seed, so they are computed once."""

    def __init__(self, msrc: Path, only: Path) -> None:
        self.descriptors, self.truth = DescriptorSettings("texture"), msrc / "GroundTruth"
        self.images = open_images([msrc / "Images"], only=only)
        self.sampler = SpatialLdaSettings(**SEGMENT_SAMPLER)
        self.described = stored(words.describe(self.images, self.descriptors, seeded(0)))
        boundaries = contours.maxent_predict(
            self.images, contours.open_tagger("local"), PredictSettings(), seeded(0)
        )
        self.regions = stored(contours.regions(boundaries, CutSettings(0.12)))

    def words(self, seed: int, count: int | None = None, part: int = 1) -> tuple[Source, Source]:
        """A codebook from every `part`-th image, and the words of all."""
        some = replace(self.described, keys=self.described.keys[::part])
        book = words.codebook(some, CodebookSettings(count), seeded(seed))
        return book, stored(words.quantize(self.described, book, seeded(seed)))

    def fit(self, quantized: Source, seed: int, **changes: Any) -> Source:
        return stored(topics.fit(quantized, replace(self.sampler, **changes), seeded(seed)))

    def voted(self, labels: Source) -> Scores:
        return score(cleaning.refine_by_regions(labels, self.regions), self.truth)

    def label(self, model: Source, seed: int) -> Scores:
        quantized = stored(words.quantize(self.described, model, seeded(seed)))
        return self.voted(stored(topics.infer(quantized, model, InferSettings(), seeded(seed))))

    def kmeans(self, seed: int) -> Source:
        clusters = self.words(seed, int(self.sampler.topics))[1]
        records = (
            replace(
                record, kind=Kind.LABELS, arrays={"labels": record.arrays["words"].astype(np.int32)}
            )
            for record in clusters
        )
        return Source.of(replace(clusters.header, kind=Kind.LABELS), list(records))


def main(msrc: Path, only: Path, seeds: list[int]) -> None:
    study = Study(msrc, only)
    runs: dict[str, list[Scores]] = defaultdict(list)
    by_count, chosen = [], []
    for seed in seeds:
        run, quantized, clusters = seeded(seed), study.words(seed)[1], study.kmeans(seed)
        fit = study.fit(quantized, seed)
        masked = stored(cleaning.mask(fit, MaskSettings(auto=True), run))
        steps: dict[str, Source] = {
            "k-means": clusters,
            "Spatial LDA, random start": study.fit(quantized, seed, init="random"),
            "adjacency start alone": study.fit(quantized, seed, iterations=0),
            "Spatial LDA from it, one sample": study.fit(quantized, seed, samples=1),
            "Spatial LDA from it": fit,
            "+ mask --auto": masked,
            "+ mask --auto + refine --images": cleaning.refine_by_images(
                masked, study.images, RefineSettings()
            ),
        }
        for name, labels in steps.items():
            runs[name].append(score(labels, study.truth))
        runs["+ refine --regions (segment)"].append(study.voted(fit))
        runs["k-means + refine --regions"].append(study.voted(clusters))
        fifth = study.words(seed, part=5)[1]
        partial = study.fit(replace(fifth, keys=fifth.keys[::5]), seed)
        runs["segment, fitted on a fifth"].append(study.label(partial, seed))
        auto = study.fit(quantized, seed, topics="auto")
        chosen.append(len(auto.shared["topic_word"]))
        runs["segment --topics auto"].append(study.voted(auto))
        by_count.append(
            [study.voted(study.fit(quantized, seed, topics=t))["ari"] for t in TOPIC_COUNTS]
        )
    print(mean_table(runs, ["pair_f1", "ari", "accuracy", "miou", "class_f1"]))
    print(f"\n--topics auto chose {chosen}.\n")
    print(markdown(["T", *TOPIC_COUNTS], [["ari", *np.mean(by_count, axis=0).tolist()]]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [int(s) for s in sys.argv[3:]])
