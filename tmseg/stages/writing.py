"""The one loop: each record is computed by a worker, and handed to the writers."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from tmseg.core.errors import some
from tmseg.core.header import Kind
from tmseg.core.label_array import LabelArray
from tmseg.core.raster import in_memory
from tmseg.core.records import VOID, Record, Source
from tmseg.io.output.destination import Destination
from tmseg.io.output.writers import Writer, open_writer
from tmseg.stages.run import Run

log = logging.getLogger(__name__)
Encoders = dict[int, Callable[[Record], Any]]


def write(
    source: Source,
    output: Destination,
    run: Run,
    recipe: str | None = None,
    common: Mapping[str, bytes] | None = None,
    beside: Sequence[Writer] = (),
) -> None:
    """Compute the source's records, and store them in `output`.

    A folder also gets the `common` files, and notes the `recipe`, a digest of the settings that
    `--resume` compares. The writers `beside` get the same records, for further outputs.
    """
    with open_writer(output, source, recipe, common or {}) as writer:
        fill(source, [writer, *beside], run)


def label_arrays(labels: Source, run: Run, beside: Sequence[Writer] = ()) -> dict[str, LabelArray]:
    """Compute the labels, and return them as arrays by key. A stack's planes become one array."""
    stacks: dict[str, list[Record]] = defaultdict(list)

    def add(key: str, record: Record) -> None:
        stacks[labels.file_key(key)].append(record)

    fill(labels, [Writer(labels.keys, lambda _: _labels_alone, add), *beside], run)
    header = replace(labels.header, kind=Kind.LABELS)
    return {key: LabelArray.of(header, records) for key, records in stacks.items()}


def _labels_alone(record: Record) -> Record:
    kept = {name: array for name, array in record.arrays.items() if name in ("labels", "objects")}
    return replace(record, kind=Kind.LABELS, arrays=in_memory(kept))


def fill(source: Source, writers: Sequence[Writer], run: Run) -> None:
    """Compute each record that a writer still lacks, once, and hand it to the writers that do.

    Afterwards, warn of images that were skipped or whose labels are in doubt.
    """
    lacking = [set(writer.keys) for writer in writers]

    def encoders(key: str) -> Callable[[], Encoders]:
        numbers = (number for number, keys in enumerate(lacking) if key in keys)
        return partial(dict, {number: writers[number].encoder(key) for number in numbers})

    keys = [key for key in source.keys if any(key in each for each in lacking)]
    pending, stages = replace(source, keys=keys, resumed=keys != source.keys), source.header.stages
    task, doubted = partial(_encoded, len(writers) > 1), defaultdict(list)
    label = stages[-1]["stage"] if stages else "writing"
    for key, (results, doubt) in run.by_key(task, pending, label, encoders):
        for number, result in results.items():
            writers[number].add(key, result)
        if doubt:
            doubted[doubt].append(key)
    for doubt, own in doubted.items():
        log.warning("%d of %d images %s: %s", len(own), len(keys), doubt, some(own))
    skipped = source.header.skipped if source.skip_bad else {}
    for _name, same_file in groupby(skipped, source.file_key):
        first, *_ = left_out = list(same_file)
        planes = f" ({some(left_out, 3)})" if first in source.planes else ""
        log.warning("skipped %s%s: %s", source.files.get(first, first), planes, skipped[first])


def _encoded(has_beside: bool, record: Record, encoders: Encoders) -> tuple[dict[int, Any], str]:
    """In a worker: the record as each writer stores it, and any doubt about its labels.

    If there are several writers, the probabilities were computed for a later one, such as that of
    `--probabilities`. They are kept out of the first, which is the main output.
    """
    plain = {n: a for n, a in record.arrays.items() if not (has_beside and n == "probabilities")}
    results = {
        number: encode(record if number else replace(record, arrays=plain))
        for number, encode in encoders.items()
    }
    single = "came out as a single region" if _is_one_region(record) else ""
    return results, record.notes.get("doubt", single)


def _is_one_region(record: Record) -> bool:
    """Whether all labelled pixels have one label, which suggests that the method failed.

    An image of one colour and a plane of a stack never count, since there it is no surprise.
    """
    labels = record.arrays.get("labels")
    if not isinstance(labels, np.ndarray) or record.notes.get("flat") or record.plane:
        return False
    if "objects" in record.arrays:  # They may fill the image, and having none is no surprise.
        return False
    highest = labels.max()
    return bool(highest != VOID and not ((labels != highest) & (labels != VOID)).any())
