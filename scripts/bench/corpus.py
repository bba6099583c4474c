"""The inputs that several parts share."""

from functools import cache
from pathlib import Path

import numpy as np
from studies import seeded

from bench.measure import PAPER_IMAGES
from tmseg.core.records import Source
from tmseg.core.settings.topics import CodebookSettings, DescriptorSettings
from tmseg.io.images.sources import Images, open_images
from tmseg.stages.run import Run
from tmseg.stages.words import codebook, describe, quantize


def paper_images(msrc: Path) -> Images:
    return open_images([msrc / "Images"], only=PAPER_IMAGES)


def make_words(msrc: Path, run: Run) -> Source:
    images = paper_images(msrc)
    book = codebook(describe(images, DescriptorSettings(), run), CodebookSettings(), run)
    return run.stored(quantize(images, book, run))


@cache
def paper_words(msrc: Path) -> Source:
    return make_words(msrc, seeded(0))


def arrays(source: Source, name: str, most: int | None = None) -> list[np.ndarray]:
    return [source.load(key).arrays[name] for key in source.keys[:most]]


def bsds_images(bsds: Path, count: int) -> list[np.ndarray]:
    return arrays(open_images([bsds / "data/images/val"]), "image", count)
