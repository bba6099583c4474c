"""The one loop: each record is computed by a worker, and handed to a writer."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from tmseg.core.errors import some
from tmseg.core.header import Kind
from tmseg.core.label_array import LabelArray
from tmseg.core.records import VOID, Record, Source, unchanged
from tmseg.io.output.destination import Destination
from tmseg.stages.run import Fetch, Run

log = logging.getLogger(__name__)


def write(
    source: Source,
    output: Destination,
    run: Run,
    recipe: str | None = None,
    common: Mapping[str, bytes] | None = None,
) -> None:
    """Compute the records and store them. A folder also gets the `common` files."""
    with output.open(source, recipe, common or {}) as writer:
        writer.add(_computed(writer.encode, writer.pending, run, *writer.extras))
    _name_skipped(source)


def label_arrays(labels: Source, run: Run) -> dict[str, LabelArray]:
    """The results in memory, by key. The planes of a stack become one array."""
    records = _computed(unchanged, labels, run)
    stacks = groupby(records, lambda record: record.plane.stack if record.plane else record.key)
    header = replace(labels.header, kind=Kind.LABELS)
    arrays = {key: LabelArray.of(header, list(map(_labels_alone, each))) for key, each in stacks}
    _name_skipped(labels)
    return arrays


def _labels_alone(record: Record) -> Record:
    kept = {name: array for name, array in record.arrays.items() if name in ("labels", "objects")}
    return replace(record, kind=Kind.LABELS, arrays=kept)


def _computed(
    encode: Callable[..., Any], source: Source, run: Run, *others: Fetch
) -> Iterator[Any]:
    """`encode` of each record. Says which images with any content came out as one region."""
    stages, collapsed = source.header.stages, []
    label = stages[-1]["stage"] if stages else "writing"
    for key, result in run.each(partial(_with_collapse, encode), source, label, *others):
        collapsed += [key] if key is not None else []
        yield result
    if collapsed:
        log.warning(
            "%d of %d images came out as a single region: %s",
            *(len(collapsed), len(source.keys), some(collapsed)),
        )


def _with_collapse(encode: Callable[..., Any], record: Record, *others: Any) -> tuple[Any, Any]:
    collapsed = False
    if record.kind.has_labels and not record.notes.get("flat"):
        labels = record.arrays["labels"]
        highest = labels.max()
        collapsed = highest != VOID and not ((labels != highest) & (labels != VOID)).any()
    return record.key if collapsed else None, encode(record, *others)


def _name_skipped(source: Source) -> None:
    for key, reason in source.header.skipped.items() if source.skip_bad else ():
        log.warning("skipped %s: %s", source.files.get(key, key), reason)
