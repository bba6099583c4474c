"""The list of images from least to most sure, to choose what to label next."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tmseg.core.columns import LEAST_SURE
from tmseg.core.errors import SettingError
from tmseg.core.records import Record, Source
from tmseg.io.output.files import Inputs, whole_file
from tmseg.io.output.writers import Writer
from tmseg.report.tables import csv_text


@contextmanager
def least_sure_writer(path: Path, labels: Source, inputs: Inputs) -> Iterator[Writer]:
    if path.suffix.lower() != ".csv":
        raise SettingError(f"--least-sure {path}: must end in .csv")
    found: dict[str, float] = {}
    with whole_file(path, inputs) as file:
        yield Writer(labels.keys, lambda _: _confidence, found.__setitem__)
        rows = sorted(found.items(), key=lambda row: row[1])
        file.write(csv_text([LEAST_SURE, *rows]).encode())


def _confidence(record: Record) -> float:
    return record.notes["confidence"]
