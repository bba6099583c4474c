"""The inputs that several parts share."""

from functools import cache
from pathlib import Path

import numpy as np
from studies import seeded

from bench.measure import PAPER_IMAGES
from tmseg.io.artifact import spool
from tmseg.io.images import open_images
from tmseg.records import Source
from tmseg.settings import CodebookSettings, DescriptorSettings
from tmseg.stages.words import codebook, quantize


def paper_images(msrc: Path) -> Source:
    return open_images([msrc / "Images"], only=PAPER_IMAGES)


def make_words(msrc: Path) -> Source:
    images = paper_images(msrc)
    book = spool(codebook(images, DescriptorSettings(), CodebookSettings(), seeded(0)))
    return spool(quantize(images, book, seeded(0)))


paper_words = cache(make_words)


def arrays(source: Source, name: str, most: int | None = None) -> list[np.ndarray]:
    return [source.load(key).arrays[name] for key in source.keys[:most]]


def bsds_images(bsds: Path, count: int) -> list[np.ndarray]:
    return arrays(open_images([bsds / "data/images/val"]), "image", count)
