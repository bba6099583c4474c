"""The inputs that several parts share."""

from functools import cache
from pathlib import Path

import numpy as np
from studies import seeded, stored

from bench.measure import PAPER_IMAGES
from tmseg.io.images import Images, open_images
from tmseg.records import Source
from tmseg.settings import CodebookSettings, DescriptorSettings
from tmseg.stages.words import codebook, describe, quantize


def paper_images(msrc: Path) -> Images:
    return open_images([msrc / "Images"], only=PAPER_IMAGES)


def make_words(msrc: Path) -> Source:
    images = paper_images(msrc)
    book = codebook(
        describe(images, DescriptorSettings(), seeded(0)), CodebookSettings(), seeded(0)
    )
    return stored(quantize(images, book, seeded(0)))


paper_words = cache(make_words)


def arrays(source: Source, name: str, most: int | None = None) -> list[np.ndarray]:
    return [source.load(key).arrays[name] for key in source.keys[:most]]


def bsds_images(bsds: Path, count: int) -> list[np.ndarray]:
    return arrays(open_images([bsds / "data/images/val"]), "image", count)
