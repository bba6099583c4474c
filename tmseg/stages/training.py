"""The stage `maxent-train`: training a boundary tagger."""

import logging
import tempfile
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import IO

import numpy as np

from tmseg.boundaries import readout
from tmseg.boundaries.features import FeatureSet, chosen_groups
from tmseg.boundaries.head import BoundaryHead
from tmseg.boundaries.tagger import PixelSample, fit_tagger, sample_pixels, training_target
from tmseg.core.errors import DataError
from tmseg.core.header import HeaderFacts, Kind
from tmseg.core.random_streams import generator
from tmseg.core.records import Record, Source, Truth, digest, unchanged
from tmseg.core.settings.boundaries import MaxentSettings
from tmseg.features.backbones.dinov2 import Network
from tmseg.io.images.sources import Images
from tmseg.io.masks.truth import TruthSet, check_size
from tmseg.metrics.image_scores import true_boundaries
from tmseg.stages.contours import open_tagger
from tmseg.stages.reading import with_common_range
from tmseg.stages.run import Run

log = logging.getLogger(__name__)


class _Examples:
    """The read-out's examples, kept on disk: they take about 10 MB an image."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._offsets: list[int] = []
        self.unflipped: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, key: str, examples: list[readout.Example]) -> None:
        """Store an image's examples. The first must be the image as it is, not mirrored."""
        self.unflipped[key] = len(self)
        for example in examples:
            self._offsets.append(self._file.tell())
            for array in example:
                np.save(self._file, array)

    def read(self, index: int) -> readout.Example:
        """The tokens and the targets of one example."""
        with self._lock:
            self._file.seek(self._offsets[index])
            return np.load(self._file), np.load(self._file)

    def fetch_tokens(self, key: str) -> Callable[[], np.ndarray | None]:
        """A call that gives the image's stored tokens, or None if no examples were stored."""
        return partial(unchanged, self.read(self.unflipped[key])[0] if self.unflipped else None)


def maxent_train(
    images: Images,
    truth: TruthSet,
    settings: MaxentSettings,
    run: Run,
    head: BoundaryHead | None = None,
) -> Source:
    """Train a boundary tagger on the images that have truth, and return its artifact.

    The feature group "head" is a small network that comes with the shipped tagger. A given `head`
    is used in its place.
    """
    features = FeatureSet(settings.features, chosen_groups(settings))
    images = replace(images, keys=[key for key in images.keys if key in truth.files])
    images = with_common_range(images, run)
    # A quick first pass, so that bad truth is found before the long work.
    if not any(list(run.each(_has_boundary, images, "truth", truth.fetch))):
        folder = truth.files[images.keys[0]][0].parent
        raise DataError(f"{folder}: the truth has no boundary pixels to learn from")
    if "head" in features.groups:
        features = (
            replace(features, head=head) if head else _with_shipped_head(features, settings, run)
        )
    facts = HeaderFacts(features=settings.features, groups=tuple(features.groups))
    with tempfile.TemporaryFile() as file:
        examples = _Examples(file)
        network = run.network() if {"dinov2", "head"} & set(features.groups) else None
        facts |= network.facts() if network else HeaderFacts()
        if network and "dinov2" in features.groups:
            for key, pair in run.each(partial(_examples, network), images, "tokens", truth.fetch):
                examples.add(key, pair)
            rng = generator(run.seed, "read-out")
            weights = readout.fit_readout(examples.read, len(examples), rng, run.workers)
            features = replace(features, readout=weights)
        count = max(settings.sample_size // len(images.keys), 1)
        sample = partial(_sample, features, network, count, run.seed)
        samples = list(run.each(sample, images, "features", truth.fetch, examples.fetch_tokens))
    tagger = fit_tagger(features, samples, settings.regularization, run.workers)
    arrays = asdict(tagger.model) | {"readout": features.readout, "names": np.array(tagger.names)}
    shared = {name: array for name, array in arrays.items() if array is not None}
    shared |= features.head.stored() if features.head else {}
    resolved = asdict(settings) | images.header.facts.to_json()
    resolved |= {"images": len(samples), "annotator": truth.options.annotator, "seed": run.seed}
    header = images.header.after(
        "maxent-train", resolved, Kind.MAXENT, facts | HeaderFacts(model=digest(*shared.values()))
    )
    return replace(images, header=header, keys=[], shared=shared)


def _with_shipped_head(features: FeatureSet, settings: MaxentSettings, run: Run) -> FeatureSet:
    """The features with the shipped head, or without any if it was made for other weights."""
    shipped = open_tagger("dinov2")
    if run.network().digest() == shipped.header.facts.weights:
        log.info("the shipped head was trained on BSDS500; --without head leaves it out")
        return replace(features, head=BoundaryHead.among(shipped.shared))
    log.info("the shipped head reads only %s, so it is left out", shipped.header.facts.network)
    without = replace(settings, without=f"{settings.without},head")
    return replace(features, groups=chosen_groups(without))


def _target(image: Record, truth: Truth) -> np.ndarray:
    check_size(truth, image.geometry.size, image.key)
    return training_target(*true_boundaries(truth), image.geometry.work)


def _has_boundary(image: Record, truth: Truth) -> bool:
    return bool((_target(image, truth) > 0).any())


def _examples(network: Network, image: Record, truth: Truth) -> tuple[str, list[readout.Example]]:
    """The image's key, and the read-out's examples: the image and its mirror image."""
    pixels, target = image.arrays["image"], _target(image, truth)
    return image.key, [
        (network.tokens(pixels[:, ::way], readout.PATCH), readout.cell_targets(target[:, ::way]))
        for way in (1, -1)
    ]


def _sample(
    features: FeatureSet,
    network: Network | None,
    count: int,
    seed: int,
    image: Record,
    truth: Truth,
    tokens: np.ndarray | None,
) -> PixelSample:
    """The features and targets of `count` random pixels of one image."""
    pixels, rng = image.arrays["image"], generator(seed, "pixels", image.key)
    if network and tokens is None:
        tokens = network.tokens(pixels, readout.PATCH)
    return sample_pixels(features, pixels, _target(image, truth), count, rng, tokens)
