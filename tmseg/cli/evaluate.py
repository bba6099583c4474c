from functools import partial
from pathlib import Path
from typing import Any

import click

from tmseg.cli import options
from tmseg.core.settings.scoring import ScoreSettings


@click.command()
@options.maps
@options.truth()
@options.settings(ScoreSettings)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@click.option("--per-class", is_flag=True, help="Add each class to the table.")
@click.option("--per-image", is_flag=True, help="Add each image to the table.")
@options.output("Also write FILE.json, or FILE.csv with a row per image.")
@click.option("--official", type=click.Path(), help="Write the benchmark's eval_*.txt here.")
@click.option(
    "--plot", type=click.Path(), help="Draw precision and recall: FILE.png, .pdf or .svg."
)
@click.option(
    "--compare", type=options.PATH, multiple=True, help="Add this file's curve to --plot."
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

    INPUT is an artifact, one map, or a folder of maps: PNG, TIFF, .npy or .mat. When a gate fails,
    -o NAME.json is written as NAME.failed.json, so that make tries again.

    \b
    Example:
      tmseg evaluate labels/ --truth masks/ --names classes.txt --per-class
      tmseg evaluate labels.npz --truth groundTruth/val --require 'covering>=0.55'
    """
    from tmseg.cli import inputs
    from tmseg.cli.given import Given
    from tmseg.report.score_outputs import ScoreOutputs, read_entry
    from tmseg.report.tables import score_table
    from tmseg.stages.gating import SCORED_KINDS, gates_of, judged

    given = Given(values)
    settings = given.settings(ScoreSettings)
    gates = gates_of(given["require"], given["baseline"], given.if_chosen("margin"))
    paths = {name: given[name] and Path(given[name]) for name in ("output", "official", "plot")}
    outputs = ScoreOutputs(given.inputs, **paths, others=list(map(read_entry, given["compare"])))
    opening = partial(inputs.source, given, *SCORED_KINDS)
    truth_for = partial(inputs.truth_for, given, announce=False)
    scores, failure = judged(opening, truth_for, settings, gates, given.run)
    name = given["source"].resolve().stem if str(given["source"]) != "-" else "tmseg"
    outputs.write(name, scores, bool(failure))
    if given["as_json"]:
        click.echo(scores.json())
    else:
        click.echo(score_table(scores.document(), given["per_class"], given["per_image"]), nl=False)
    if failure:
        raise failure
