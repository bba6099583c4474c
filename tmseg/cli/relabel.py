from typing import Any

import click

from tmseg.cli import options


@click.command()
@options.artifact
@click.option(
    "--map",
    metavar="OLD=NEW,...",
    multiple=True,
    help="OLD is an id or a name; NEW may also be void.",
)
@options.truth(required=False)
@click.option(
    "--images",
    type=options.PATH,
    multiple=True,
    help="With a model: the images that --truth masks.",
)
@options.label_pngs
@options.network
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Name, merge and drop the labels in INPUT: labels, or a model of topics or classes.

    Give --map, or --truth to turn each label into the class that covers most of it in a few
    masks. A model keeps the change, so later batches get the same ids and names.

    \b
    Example:
      tmseg relabel labels/ --map 0=sky,3=sky,2=void -o named/
      tmseg relabel topics.npz --truth masks/ --names classes.txt -o named.npz
    """
    from tmseg.cli import inputs, outputs
    from tmseg.cli.given import Given
    from tmseg.core.header import Kind
    from tmseg.segmenters.relabelled import labels_to_vote
    from tmseg.stages import relabelling

    given = Given(values, [({"map"}, {"truth"})])
    given["map"] = ",".join(given["map"]) if given["map"] else None
    if (given["map"] is None) == (given["truth"] is None):
        raise click.UsageError("give either --map or --truth")
    source = inputs.source(given, Kind.LABELS, *relabelling.MODEL_KINDS)
    output = outputs.destination(given, maps=bool(source.keys))
    known = relabelling.known_classes(source, given.run)
    if given["map"] is not None:
        is_model = source.header.kind in relabelling.MODEL_KINDS
        change = relabelling.by_map(given["map"], known, given["names"], is_model)
    else:
        images = inputs.all_images(given) if given["images"] else None
        labels = labels_to_vote(source, images, given.run)
        truth = inputs.truth_for(given, labels, False, expected=Kind.LABELS, strokes=True)
        change = relabelling.by_majority(labels, known, truth, given.run)
    output.write(relabelling.relabel(source, change), given.run)
