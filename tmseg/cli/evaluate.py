import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tmseg.cli import options
from tmseg.errors import DataError, GateError, MissingImagesError, some
from tmseg.settings import ScoreSettings

if TYPE_CHECKING:
    from tmseg.cli.given import Given
    from tmseg.stages.scoring import Scored


@click.command()
@options.maps
@options.truth()
@options.settings(ScoreSettings)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option("--per-class", is_flag=True, help="Add each class to the table.")
@click.option("--per-image", is_flag=True, help="Add each image to the table.")
@options.output("Also write FILE.json, or FILE.csv with a row per image.")
@click.option("--official", type=click.Path(), help="Write the benchmark's eval_*.txt here.")
@click.option("--plot", type=click.Path(), help="Draw the precision-recall curve in FILE.png.")
@click.option(
    "--compare", type=options.PATH, multiple=True, help="Add this JSON's curve to --plot."
)
@click.option("--require", multiple=True, metavar="TEST", help="Exit 3 unless, say, 'ari>=0.3'.")
@click.option("--baseline", type=options.PATH, help="Exit 3 if a score is worse than in this JSON.")
@click.option(
    "--margin", type=click.FloatRange(0), default=0.0, help="Loss that --baseline allows."
)
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Score labels, boundaries or a hierarchy against truth.

    INPUT is an artifact, a PNG, or a folder of PNGs or of .mat files that hold ucm2 or segs.
    When a gate fails, -o NAME.json is written as NAME.failed.json, so that make tries again.

    \b
    Example:
      tmseg evaluate labels.npz --truth groundTruth/val --require 'covering>=0.55'
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.header import Kind
    from tmseg.metrics import gates
    from tmseg.report.tables import score_table
    from tmseg.stages.scoring import evaluate

    given = Given(values)
    settings = given.settings(ScoreSettings)
    requirements = [gates.Requirement.parse(text) for text in given["require"]]
    baseline = _read_scores(given["baseline"]) if given["baseline"] else None
    others = [(path, _read_scores(path)) for path in given["compare"]]
    gated = bool(requirements or baseline)
    _check_outputs(given)
    try:
        source = inputs.source(given, Kind.LABELS, Kind.BOUNDARIES, Kind.HIERARCHY, Kind.BERKELEY)
    except MissingImagesError as error:
        raise GateError(f"gate failed: {error}") if gated else error from None
    scored = evaluate(source, inputs.truth_for(given, source), settings, given.run)
    document = scored.document()
    for warning in scored.warnings:
        click.echo(f"tmseg: {warning}", err=True)
    failures = [failure for each in requirements if (failure := each.failure(document))]
    if gated and source.header.skipped:
        failures.append(f"images were skipped as unreadable: {some(source.header.skipped)}")
    if baseline:
        failures += gates.baseline_failures(document, baseline, given["margin"], given["baseline"])
    _write_outputs(given, scored, others, bool(failures))
    if given["as_json"]:
        click.echo(json.dumps(document, indent=1))
    else:
        click.echo(score_table(document, given["per_class"], given["per_image"]), nl=False)
    if failures:
        raise GateError("gate failed: " + " | ".join(failures))


def _read_scores(path: Path) -> dict[str, Any]:
    from tmseg.metrics.gates import check_baseline_shape

    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"{path}: not valid JSON: {error}") from error
    check_baseline_shape(document, path)
    return document


def _check_outputs(given: "Given") -> None:
    from tmseg.io.output import check_writable

    for name, suffixes in (("output", (".json", ".csv")), ("plot", (".png",))):
        if given[name]:
            if Path(given[name]).suffix.lower() not in suffixes:
                raise click.UsageError(
                    f"--{name} {given[name]}: must end in {' or '.join(suffixes)}"
                )
            check_writable(Path(given[name]), given.inputs)
    if given["official"]:
        check_writable(Path(given["official"], "eval_bdry.txt"), given.inputs)
    for name, needs in (("compare", "plot"), ("margin", "baseline")):
        if name in given.chosen and not given[needs]:
            raise click.UsageError(f"--{name} needs --{needs}")


def _write_outputs(
    given: "Given", scored: "Scored", others: list[tuple[Path, dict[str, Any]]], failed: bool
) -> None:
    from tmseg.io.output import write_file
    from tmseg.report import tables

    document = scored.document()
    if given["plot"]:
        from tmseg.report.plots import precision_recall_plot

        results = [(given["source"], document), *others]
        for path, result in results:
            if "curve" not in result:
                raise DataError(f"{path}: has no boundary scores to plot")
        named = [("tmseg" if str(path) == "-" else path.stem, result) for path, result in results]
        write_file(Path(given["plot"]), precision_recall_plot(named), given.inputs)
    if given["official"]:
        files = tables.official_files(scored.evaluation, scored.images)
        for name in tables.OFFICIAL_NAMES:
            if name in files:
                write_file(Path(given["official"], name), files[name], given.inputs)
            elif Path(given["official"], name).exists():
                logging.getLogger(__name__).info(
                    f"{Path(given['official'], name)} is from another run; it does not apply"
                )
    if given["output"]:
        path = Path(given["output"])
        as_csv = path.suffix.lower() == ".csv"
        text = (
            tables.csv_text(tables.image_rows(document))
            if as_csv
            else json.dumps(document, indent=1)
        )
        write_file(
            path.with_suffix(".failed" + path.suffix) if failed else path, text, given.inputs
        )
