"""The files that `evaluate` writes, and that `compare` reads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tmseg.core.errors import SettingError
from tmseg.io.artifacts.score_files import read_published, read_scores
from tmseg.io.output.files import Inputs, check_writable, write_file
from tmseg.metrics.comparison import Entry, check_comparable
from tmseg.report import tables
from tmseg.report.scores import Scores

log = logging.getLogger(__name__)

PLOT_SUFFIXES = ".png", ".pdf", ".svg"


def check_output(flag: str, path: Path, suffixes: Sequence[str], inputs: Inputs) -> None:
    """Refuse, before the work, an output that has another ending or may not be written."""
    if path.suffix.lower() not in suffixes:
        raise SettingError(f"{flag} {path}: must end in {' or '.join(suffixes)}")
    check_writable(path, inputs)


def write_plot(path: Path, entries: Sequence[Entry], inputs: Inputs) -> None:
    """Write the runs' precision-recall figure, in the format of the file's ending."""
    from tmseg.report.precision_recall import precision_recall_figure

    check_comparable(entries)
    write_file(path, precision_recall_figure(entries, path.suffix.lower()[1:]), inputs)


@dataclass(frozen=True)
class ScoreOutputs:
    """The files that one run of `evaluate` writes. Each is checked when this is created."""

    inputs: Inputs
    output: Path | None = None
    official: Path | None = None
    plot: Path | None = None
    others: Sequence[Entry] = ()  # Further curves for the plot.

    def __post_init__(self) -> None:
        if self.others and not self.plot:
            raise SettingError("--compare needs --plot")
        if self.output:
            check_output("--output", self.output, (".json", ".csv"), self.inputs)
        if self.plot:
            check_output("--plot", self.plot, PLOT_SUFFIXES, self.inputs)
        if self.official:
            for name in tables.OFFICIAL_NAMES:
                check_writable(self.official / name, self.inputs)

    def write(self, name: str, scores: Scores, failed: bool) -> None:
        """Write them all. After a failed gate, `output` gets another name, so make tries again."""
        if self.plot:
            write_plot(self.plot, [Entry(name, scores.document()), *self.others], self.inputs)
        if self.official:
            files = tables.official_files(scores.evaluation, scores.counts)
            for file in tables.OFFICIAL_NAMES:
                if file in files:
                    write_file(self.official / file, files[file], self.inputs)
                elif (self.official / file).exists():
                    log.info("%s is from another run; it does not apply", self.official / file)
        if path := self.output:
            rows = path.suffix.lower() == ".csv" and tables.image_rows(scores.document())
            text = tables.csv_text(rows) if rows else scores.json()
            target = path.with_suffix(".failed" + path.suffix) if failed else path
            write_file(target, text, self.inputs)


def read_entry(path: Path) -> Entry:
    """A score file, or a published curve if the name ends in .txt."""
    if path.suffix.lower() == ".txt":
        return Entry.of_curve(*read_published(path))
    return Entry(str(path), read_scores(path))
