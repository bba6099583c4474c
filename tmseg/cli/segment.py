from typing import Any

import click

from tmseg.cli import config, options
from tmseg.core.registry import DESCRIPTORS, METHODS
from tmseg.core.settings.boundaries import CutSettings
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.core.settings.segmenting import SEGMENT_SAMPLER, TOKEN_SAMPLER, PipelineSettings
from tmseg.core.settings.topics import CodebookSettings, DescriptorSettings, SpatialLdaSettings


@click.command()
@options.images
@click.option(
    "--method", type=click.Choice(list(METHODS)), default=next(iter(METHODS)), help="The pipeline."
)
@click.option(
    "--model", metavar="FILE", help="Apply a saved model: topics, learnt classes or a tagger."
)
@click.option("--save-model", type=click.Path(), help="Keep the model in FILE.npz.")
@click.option(
    "--features",
    type=click.Choice([*DESCRIPTORS, "source", "local"]),
    show_default="dinov2; texture for gmm",
    help="topics: dinov2, texture, filterbank; gmm: texture, source; contours: dinov2, local.",
)
@options.settings(SpatialLdaSettings, "topics")
@click.option(
    "--iterations",
    type=int,
    show_default=f"{TOKEN_SAMPLER['iterations']}; {SEGMENT_SAMPLER['iterations']} without dinov2",
    help="Sweeps of the topic model.",
)
@options.settings(PipelineSettings)
@options.settings(CodebookSettings, "words")
@options.settings(DescriptorSettings, "patch")
@options.settings(MixtureSettings, "classes", "sample")
@options.settings(CutSettings)
@options.network
@options.map_output
@options.cluster
@options.common
def command(**values: Any) -> None:
    """Segment IMAGES by topics, Gaussian mixtures, closed contours or a saved model.

    Other settings come from the tables of the stages that it runs, in --config.

    \b
    Example:
      tmseg segment photos/ --topics 8 -o labels/
      tmseg segment new/ --model model.npz -o labels/
      tmseg segment photo.jpg --method contours --count 12 -o regions.png
    """
    from tmseg.cli import outputs
    from tmseg.cli.given import Given
    from tmseg.segmenters.job import Job
    from tmseg.segmenters.plan import Plan

    given, tables = Given(values), click.get_current_context().meta.get(config.TABLES, {})
    flags = {name: given[name] for name in given.flags - {"images"}}
    output = outputs.destination(given)
    job = Job.of(Plan(flags, tables, given.run.workers), given.inputs)
    images = job.open(list(given["images"]))
    given.inputs.add(images.files.values())
    job.write(images, output)
