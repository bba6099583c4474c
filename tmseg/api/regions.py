"""The stages of mixtures and of boundaries. Each job imports only its own method."""

from dataclasses import replace

from tmseg.api import inputs, outputs
from tmseg.api.invocation import Invocation
from tmseg.core.header import Kind
from tmseg.core.settings.boundaries import CutSettings, MaxentSettings, PredictSettings
from tmseg.core.settings.mixtures import MixtureSettings
from tmseg.stages.shipped import model_path
from tmseg.stages.writing import write


def superpixel_gmm(given: Invocation) -> None:
    """Run `tmseg superpixel-gmm`: label each image by a Gaussian mixture of its own."""
    from tmseg.stages import mixtures

    settings, output = given.settings(MixtureSettings), outputs.destination(given)
    images = inputs.images(given)
    regions = inputs.regions_for(given, images) if given["regions"] else None
    write(mixtures.superpixel_gmm(images, settings, given.run, regions), output, given.run)


def maxent_train(given: Invocation) -> None:
    """Run `tmseg maxent-train`: train a boundary tagger on images and their truth."""
    from tmseg.stages import training

    settings, output = given.settings(MaxentSettings), outputs.destination(given, maps=False)
    given.refuse_network(settings.features == "dinov2")
    images = inputs.images(given)
    truth = inputs.truth_for(given, images, not given["annotator"], expected=Kind.BOUNDARIES)
    output.check_for(Kind.MAXENT)
    write(training.maxent_train(images, truth, settings, given.run), output, given.run)


def maxent_predict(given: Invocation) -> None:
    """Run `tmseg maxent-predict`: write each pixel's probability of being a boundary."""
    from tmseg.stages import contours

    settings, output = given.settings(PredictSettings), outputs.destination(given)
    model = inputs.artifact(given, model_path(given["model"]), Kind.MAXENT)
    given.refuse_network(model.header.facts.weights)
    images = inputs.images(given, replace(model.header.facts, max_side=None))
    write(contours.maxent_predict(images, model, settings, given.run), output, given.run)


def regions(given: Invocation) -> None:
    """Run `tmseg regions`: turn boundaries into closed regions, or into a hierarchy of them."""
    from tmseg.stages import contours

    settings, output = given.settings(CutSettings), outputs.destination(given)
    source = inputs.source(given, Kind.BOUNDARIES, Kind.HIERARCHY)
    write(contours.regions(source, settings), output, given.run)
