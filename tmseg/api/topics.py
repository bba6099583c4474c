"""The stages from images to topics."""

from dataclasses import replace

from tmseg.api import inputs, outputs
from tmseg.api.invocation import Invocation
from tmseg.core.header import Kind
from tmseg.core.settings.topics import (
    CodebookSettings,
    DescriptorSettings,
    InferSettings,
    LdaSettings,
    SpatialLdaSettings,
    TopicSettings,
)
from tmseg.io.artifacts.archive import artifact_bytes, expect, open_artifact
from tmseg.io.images.sources import Images
from tmseg.io.output.destination import KEPT_MODEL
from tmseg.stages.writing import write

# Each job imports its own stage, since these commands start side by side in a pipe.


def describe(given: Invocation) -> None:
    """Run `tmseg describe`: write the descriptors of each image's patches."""
    from tmseg.stages import words

    settings, output = given.settings(DescriptorSettings), outputs.destination(given, maps=False)
    given.refuse_network(settings.features == "dinov2")
    write(words.describe(inputs.images(given), settings, given.run), output, given.run)


def codebook(given: Invocation) -> None:
    """Run `tmseg codebook`: cluster descriptors, or those of images, into visual words."""
    from tmseg.stages import words

    descriptors, settings = given.settings(DescriptorSettings), given.settings(CodebookSettings)
    output, source = outputs.destination(given, maps=False), inputs.images_or_descriptors(given)
    output.check_for(Kind.CODEBOOK)
    if isinstance(source, Images):
        given.refuse_network(descriptors.features == "dinov2")
        source = words.describe(source, descriptors, given.run)
    write(words.codebook(source, settings, given.run), output, given.run)


def quantize(given: Invocation) -> None:
    """Run `tmseg quantize`: turn images or descriptors into grids of visual words."""
    from tmseg.stages import words

    output = outputs.destination(given, maps=False)
    book = inputs.artifact(given, given["codebook"], Kind.CODEBOOK, Kind.TOPICS)
    given.refuse_network(book.header.facts.weights)
    source = inputs.images_or_descriptors(given, book.header.facts)
    write(words.quantize(source, book, given.run), output, given.run)


def fit_lda(given: Invocation) -> None:
    """Run `tmseg fit-lda`: find topics in visual words with LDA."""
    _fit(given, given.settings(LdaSettings))


def fit_slda(given: Invocation) -> None:
    """Run `tmseg fit-slda`: find topics in visual words with Spatial LDA."""
    _fit(given, given.settings(SpatialLdaSettings))


def _fit(given: Invocation, settings: TopicSettings) -> None:
    """Fit a topic model and write its labels.

    An output folder also keeps the model. `--resume` applies that one, and does not fit again.
    """
    from tmseg.stages import topics

    output, run = outputs.destination(given), given.run
    words = inputs.source(given, Kind.WORDS)
    planned = replace(words, header=topics.fit_header(words.header, settings, run.seed))
    recipe = planned.header.recipe()
    if kept := output.check(planned, recipe, KEPT_MODEL):
        model = expect(open_artifact(kept), Kind.TOPICS)
        write(topics.infer(words, model, InferSettings(), run), output, run, recipe)
        return
    fitted = topics.fit(words, settings, run)
    common = {KEPT_MODEL: artifact_bytes(replace(fitted, keys=[]))} if output.folder else {}
    write(fitted, output, run, recipe, common)


def infer(given: Invocation) -> None:
    """Run `tmseg infer`: label new images' words with a saved topic model."""
    from tmseg.stages import topics

    settings, output = given.settings(InferSettings), outputs.destination(given)
    words = inputs.source(given, Kind.WORDS)
    model = inputs.artifact(given, given["model"], Kind.TOPICS)
    write(topics.infer(words, model, settings, given.run), output, given.run)
