"""Spatial LDA's scores beside the plain collapsed sampler's, at the paper's full setting."""

from dataclasses import replace
from pathlib import Path

from studies import WORKERS, mean_table, score, seeded

from bench.corpus import arrays, paper_words
from bench.plain_slda import PlainSampler
from tmseg import Kind, Source, SpatialLdaSettings
from tmseg.stages.topics import fit

SEEDS = range(4)


def main(msrc: Path, _: Path) -> None:
    words, settings = paper_words(msrc), SpatialLdaSettings()
    grids = arrays(words, "words")

    def collapsed(seed: int) -> Source:
        plain = PlainSampler(grids, seed)
        for _ in range(settings.iterations):
            plain.sweep()
        records = [
            replace(words.load(key), kind=Kind.LABELS, arrays={"labels": labels})
            for key, labels in zip(words.keys, plain.labels())
        ]
        return Source.of(replace(words.header, kind=Kind.LABELS), records)

    fits = {
        "fit-slda": (fit(words, settings, seeded(seed)) for seed in SEEDS),
        "collapsed": list(WORKERS.map(collapsed, SEEDS, len(SEEDS), "seeds")),
    }
    runs = {name: [score(f, msrc / "GroundTruth") for f in each] for name, each in fits.items()}
    print("\n" + mean_table(runs, ["pair_f1", "ari", "miou"]))
    for name, each in runs.items():
        print(f"{name}, ari by seed:", *(f"{scores['ari']:.3f}" for scores in each))
