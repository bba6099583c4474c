"""`describe`, `codebook` and `quantize`."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from tmseg.errors import DataError
from tmseg.features.descriptors import describe_image, dimensions, emphasis
from tmseg.features.dinov2 import Network
from tmseg.random_streams import generator
from tmseg.records import Batch, Record, Source, digest
from tmseg.settings import CodebookSettings, DescriptorSettings
from tmseg.stages.run import Run
from tmseg.topics.codebook import DEFAULT_WORDS, Codebook, fit_codebook

_DESCRIPTOR_FACTS = ("features", "patch", "max_side", "dimensions", "weights", "network")
_TOKEN_WORDS = 400
Describer = Callable[[Record], Record]


def _describer(
    source: Source, settings: DescriptorSettings, run: Run, weights: str | None = None
) -> tuple[Describer, dict[str, Any]]:
    """What turns the source's records into descriptors, and the facts about those."""
    if source.header.kind == "descriptors":
        facts = source.header.facts
        return _stored, {name: facts[name] for name in _DESCRIPTOR_FACTS if name in facts}
    network = run.network(weights) if settings.features == "dinov2" else None
    facts = {
        "features": settings.features,
        "patch": settings.side,
        "max_side": source.header.facts["max_side"],
        "dimensions": dimensions(settings.features, network),
    }
    if network:
        network = run.network(network.digest())
        facts |= {"weights": network.expected, "network": network.name()}
    return partial(_describe, settings, network), facts


def _stored(record: Record) -> Record:
    return record


def _describe(settings: DescriptorSettings, network: Network | None, image: Record) -> Record:
    descriptors = describe_image(image.arrays["image"], settings, network)
    return descriptor_record(image, descriptors, settings.side)


def descriptor_record(image: Record, descriptors: np.ndarray, patch: int) -> Record:
    return Record(image.key, replace(image.geometry, patch=patch), {"descriptors": descriptors})


def describe(
    images: Source, settings: DescriptorSettings, run: Run, weights: str | None = None
) -> Batch:
    """`weights` is the digest that the DINOv2 network must have."""
    function, facts = _describer(images, settings, run, weights)
    header = images.header.after("describe", facts, "descriptors", **facts)
    return Batch(header, run.each(function, images, "describe"))


def codebook(
    source: Source, descriptors: DescriptorSettings, settings: CodebookSettings, run: Run
) -> Batch:
    """Cluster a sample of the patches of images, or of stored descriptors."""
    function, facts = _describer(source, descriptors, run)
    size = max(settings.sample_size, settings.words or 0)
    usual = _TOKEN_WORDS if facts["features"] == "dinov2" else DEFAULT_WORDS
    priorities, points = np.empty(0), np.empty((0, facts["dimensions"]), np.float16)
    waiting: list[tuple[np.ndarray, np.ndarray]] = []
    cutoff = 1.0
    # Each patch draws a priority and the lowest are kept: a uniform sample in bounded memory.
    for record in run.each(function, source, "codebook"):
        patches = record.arrays["descriptors"].reshape(-1, facts["dimensions"])
        drawn = generator(run.seed, "sample", record.key).random(len(patches))
        waiting.append((drawn[drawn < cutoff], patches[drawn < cutoff]))
        if sum(len(part) for part, _ in waiting) > size:
            priorities, points = _lowest([(priorities, points), *waiting], size)
            waiting, cutoff = [], priorities[-1]
    points = _lowest([(priorities, points), *waiting], size)[1]
    try:
        fitted = fit_codebook(
            points,
            settings.words or min(usual, len(points)),
            emphasis=emphasis(facts["features"]),
            seed=run.seed,
            workers=run.workers,
        )
    except DataError as error:
        raise DataError(f"{source.name}: {error}") from error
    arrays = asdict(fitted)
    resolved = facts | asdict(settings) | {"words": len(fitted.centres), "seed": run.seed}
    header = replace(source.header, stages=[]).after(
        "codebook", resolved, "codebook", codebook=digest(*arrays.values()), **facts
    )
    return Batch(header, shared=arrays)


def _lowest(parts: list[tuple[np.ndarray, np.ndarray]], size: int) -> tuple[np.ndarray, np.ndarray]:
    priorities, points = (np.concatenate(column) for column in zip(*parts))
    kept = priorities.argsort(kind="stable")[:size]
    return priorities[kept], points[kept]


def descriptor_settings(book: Source) -> DescriptorSettings:
    return DescriptorSettings(book.header.facts["features"], book.header.facts["patch"])


def quantize(source: Source, book: Source, run: Run) -> Batch:
    """Images or descriptors to words. `book` is a codebook, or topics, which carry theirs."""
    wanted = book.header.facts
    function, facts = _describer(source, descriptor_settings(book), run, wanted.get("weights"))
    for name in sorted(set(facts) - {"max_side", "network"}):
        if facts[name] != wanted.get(name):
            raise DataError(
                f"{source.name} has {name} {facts[name]}, "
                f"but the codebook {book.name} has {wanted.get(name)}"
            )
    arrays = {name: book.shared[name] for name in ("centres", "mean", "scale")}
    made = [stage for stage in book.header.stages if stage["stage"] == "codebook"]
    header = replace(source.header, stages=made).after(
        "quantize",
        {"max_side": facts["max_side"]},
        "words",
        True,
        **facts,
        codebook=wanted["codebook"],
    )
    records = run.each(partial(_quantize, function, Codebook(**arrays)), source, "quantize")
    return Batch(header, records, arrays)


def _quantize(function: Describer, book: Codebook, record: Record) -> Record:
    described = function(record)
    return replace(described, arrays={"words": book.quantize(described.arrays["descriptors"])})
