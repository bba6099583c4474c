"""`evaluate` and `compare`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tmseg.api import inputs
from tmseg.api.given_images import with_keys
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.core.commands.scores import TABLE_FORMATS
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.images.sources import PathName
from tmseg.io.output.files import write_file
from tmseg.metrics import comparison
from tmseg.metrics.gates import score_names
from tmseg.report.comparison import comparison_table
from tmseg.report.score_outputs import (
    PLOT_SUFFIXES,
    ScoreOutputs,
    check_output,
    read_entry,
    write_plot,
)
from tmseg.report.scores import Scores
from tmseg.report.tables import score_table
from tmseg.stages.gating import SCORED_KINDS, gates_of, judged

Scored = Scores | PathName


def evaluate(labels: Maps, truth: Maps, **options: Any) -> Scores:
    """Score labels or boundary maps as `tmseg evaluate` does.

    Each side is an array, a file, a folder, or a list or mapping of arrays or files. Arrays in a
    list have the keys "0", "1" and so on. Class scores need `shared_ids`, `names` or `match`,
    unless tmseg made the labels. A gate that fails raises `GateError`.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.evaluate(labels, truth=labels).scores["ari"]
        1.0
    """
    return call("evaluate", options, source=labels, truth=truth)


def compare(files: Sequence[Scored] | Mapping[str, Scored], **options: Any) -> dict[str, Any]:
    """Score files, or results of `evaluate`, side by side: what `compare --json` prints.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> ours, flipped = (tmseg.evaluate(each, labels) for each in (labels, labels[:, ::-1]))
        >>> compared = tmseg.compare({"ours": ours, "flipped": flipped}, output="table.md")
    """
    return call("compare", options, files=files)


def run_evaluate(given: Invocation) -> Scores:
    """The job behind `evaluate`: score, write and print, and only then raise a failed gate."""
    settings = given.settings(ScoreSettings)
    gates = gates_of(given["require"], given["baseline"], given.chosen.get("margin"))
    paths = {name: given[name] and Path(given[name]) for name in ("output", "official", "plot")}
    outputs = ScoreOutputs(given.inputs, **paths, others=list(map(read_entry, given["compare"])))
    opening = partial(inputs.source, given, *SCORED_KINDS)
    truth_for = partial(inputs.truth_for, given, announce=False)
    scores, failure = judged(opening, truth_for, settings, gates, given.run, given.refuse)
    if given["per_class"] and not (scores.classes or failure):
        given.refuse(["per_class"], "needs class scores; add --shared-ids or --names")
    is_named = isinstance(source := given["source"], Path) and str(source) != "-"
    outputs.write(source.resolve().stem if is_named else "tmseg", scores, bool(failure))
    if given.shell and given["json"]:
        given.shell.show(scores.json() + "\n")
    elif given.shell:
        given.shell.show(score_table(scores.document(), given["per_class"], given["per_image"]))
    if failure:
        raise failure
    return scores


def run_compare(given: Invocation) -> dict[str, Any]:
    """The job behind `compare`: read the runs, compare them, and write or print the table."""
    output, plot = (given[name] and Path(given[name]) for name in ("output", "plot"))
    if output:
        check_output("--output", output, list(TABLE_FORMATS), given.inputs)
    if plot:
        check_output("--plot", plot, PLOT_SUFFIXES, given.inputs)
    scores = score_names(given["scores"]) if given["scores"] else []
    entries = [
        comparison.Entry(name, run.document()) if isinstance(run, Scores) else read_entry(Path(run))
        for name, run in with_keys(given["files"])
    ]
    compared = comparison.compare(entries, given.run.seed)
    if plot:
        write_plot(plot, entries, given.inputs)
    by_ending = TABLE_FORMATS[output.suffix.lower()] if output else "text"
    form = "json" if given["json"] else given["format"] or by_ending
    table = comparison_table(compared, form, scores)
    if output:
        write_file(output, table, given.inputs)
    elif given.shell:
        given.shell.show(table)
    return compared
