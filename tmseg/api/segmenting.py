"""`segment`, and from Python also `fit` and `load`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL.Image import Image as PillowImage

from tmseg.api import inputs, outputs
from tmseg.api.given_images import Picture, Pictures, is_single, listed
from tmseg.api.invocation import Invocation, call, perform, request_of
from tmseg.core.commands.request import Request
from tmseg.core.commands.segment import FIXED_BY_A_MODEL, METHOD_OPTIONS
from tmseg.core.commands.shared import READING
from tmseg.core.errors import SettingError
from tmseg.core.header import Header, HeaderFacts, Kind
from tmseg.core.records import Source
from tmseg.core.registry import METHODS, resolve
from tmseg.core.runtime import one_thread
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.option import is_path
from tmseg.io.artifacts.archive import artifact_bytes
from tmseg.io.images.sources import Images, PathName
from tmseg.io.output.destination import KEPT_MODEL, Destination, folder_named
from tmseg.io.output.writers import Writer, open_writer
from tmseg.segmenters.base import ModelAndLabels, Segmenter, with_key
from tmseg.segmenters.saved import load_model, open_model, segmenter_for
from tmseg.stages.cropping import in_whole_images
from tmseg.stages.shipped import model_path
from tmseg.stages.writing import label_arrays, write

_OUTPUTS = frozenset({"output", "clean", "resume", "probabilities", "least_sure"})
# With none of these, a model in memory is applied as it is.
_CHANGE_A_MODEL = (METHOD_OPTIONS | {"seed", "config", *READING}) - _OUTPUTS
_NOT_FOR_LOAD = _OUTPUTS | {*inputs.LISTING, "save_model", "crop"}
# The options of `segment` that `calls.py` leaves out of the signatures of `fit` and `load`.
NOT_TAKEN = {"fit": _OUTPUTS, "load": _NOT_FOR_LOAD | FIXED_BY_A_MODEL | {"model", "objects"}}


@overload
def segment(
    images: np.ndarray | PillowImage, *, key: str | None = None, **options: Any
) -> np.ndarray: ...
@overload
def segment(images: PathName, *, key: str | None = None, **options: Any) -> Any: ...
@overload
def segment(images: Pictures, **options: Any) -> dict[str, np.ndarray]: ...
def segment(
    images: Picture | Pictures | PillowImage, *, key: str | None = None, **options: Any
) -> Any:
    """Label images as `tmseg segment` does.

    An array or a file gives an int32 array of its height and width, with -1 where the image is
    transparent. A folder, a list or a mapping gives such arrays by key. `key` names a single
    image's random stream: by default a file's stem, or "0". With `output`, they go there.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> tmseg.segment(photo, method="gmm", classes=2).shape
        (90, 160)
    """
    images = listed(images, options.get("axes"))
    if key is not None and not is_single(images):
        raise SettingError("key names one image; for several, pass a mapping from key to image")
    named = images if key is None else with_key(images, key)
    return outputs.like(images, call("segment", options, images=named))


def fit(images: Picture | Pictures, **options: Any) -> Segmenter:
    """The model that `segment` would label these images with, to `predict` with or to `save`.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> model = tmseg.fit([photo], method="gmm", classes=2)
        >>> model.predict(photo).shape
        (90, 160)
    """
    request = request_of("segment", options, images=images)
    request.refuse(_OUTPUTS, "is for segment; fit gives the model")
    return perform(request, job=lambda given: _fitted(given, None)[0].model)


@one_thread()
def load(path: PathName, **options: Any) -> Segmenter:
    """A saved model, or the shipped tagger 'local' or 'dinov2', as `segment --model` applies it.

    Example:
        >>> import skimage.data, tmseg
        >>> photo = skimage.data.coins()[:90, :160]
        >>> int(tmseg.load("local", count=3).predict(photo).max())
        2
    """
    if not is_path(path):
        raise SettingError(f"path must name a model's file, not {path!r}")
    request = request_of("segment", options, model=path)
    request.refuse(_NOT_FOR_LOAD, "is for segment, not for load")
    return _given_model(Invocation(request))


def run_segment(given: Invocation) -> dict[str, Any] | None:
    """Run `segment`: write the labels, or return them by key if a call names no output."""
    output = outputs.wanted(given)
    (model, labels, _), recipe = _fitted(given, output)
    with ExitStack() as opened:
        beside = [opened.enter_context(each) for each in _beside(given, labels, output)]
        if output is None:
            return label_arrays(labels, given.run, beside)
        common = {KEPT_MODEL: artifact_bytes(model.artifact())} if recipe and output.folder else {}
        write(labels, output, given.run, recipe or model.recipe, common, beside)
    return None


def _beside(
    given: Invocation, labels: Source, output: Destination | None
) -> Iterator[AbstractContextManager[Writer]]:
    """The writers of `--least-sure` and `--probabilities`, which only a learnt model has."""
    if not labels.header.stages or labels.header.stages[0]["stage"] != "learn":
        return  # A config file may name them for other runs.
    if path := given["least_sure"]:
        from tmseg.report.least_sure import least_sure_writer

        yield least_sure_writer(Path(path), labels, given.inputs)
    if path := given["probabilities"]:
        if output and output.folder and output.folder.resolve() == Path(path).resolve():
            raise SettingError("--probabilities and -o name the same folder")
        if not folder_named(path) and Path(path).suffix:
            raise SettingError(f"--probabilities {path}: must be a FOLDER/")
        rules = (output.clean, output.resume) if output else (False, False)
        folder = Destination(f"{folder_named(path) or path}/", given.inputs, True, *rules)
        header = replace(labels.header, kind=Kind.PROBABILITIES)
        yield open_writer(folder, replace(labels, header=header), None, {})


def _fitted(given: Invocation, output: Destination | None) -> tuple[ModelAndLabels, str | None]:
    """Load or fit the model, save it if that is asked for, and return it with its labels.

    The second result is the model's recipe if it was fitted to these images just now, else None.
    """
    saving = _saving(given, output)
    request, recipe = _without_rivals(given), None
    if request["model"] is not None or request["objects"]:
        model = _given_model(given)
        images = _images(given, type(model), model.reading)
        wanted = given.has("probabilities") and model.artifact().header.kind == Kind.CLASSES
        fitted = ModelAndLabels(model, model.apply(images, given.run, wanted))
    else:
        method = request["method"]
        kind = resolve(METHODS[method]).chosen_by(request)
        request.refuse(METHOD_OPTIONS - kind.options, f"does not apply to --method {method}")
        setup = kind.setup(request, given.run.workers)
        images = _images(given, kind, setup.reading_of(HeaderFacts()))
        recipe = kind.fit_recipe(images, setup)
        planned = replace(images, header=Header(Kind.LABELS))
        if output and recipe and (kept := output.check(planned, recipe, KEPT_MODEL)):
            # `--resume` applies the model that the folder keeps.
            model, recipe = load_model(open_model(kept), request, given.run.workers), None
            fitted = ModelAndLabels(model, model.apply(images))
        else:
            fitted = kind.fit(images, setup)
    if saving:
        write(fitted.saved or fitted.model.artifact(), saving, given.run)
    return fitted._replace(labels=in_whole_images(fitted.labels, images)), recipe


def _without_rivals(request: Request) -> Request:
    """The request without the config's `features` and `model`, if a flag changes the method."""
    table = request.tables.get("segment", {})
    if request["method"] == table.get("method", request.command.options["method"].default):
        return request
    kept = {name: value for name, value in table.items() if name not in ("features", "model")}
    return request.with_tables(request.tables | {"segment": kept})


def _given_model(given: Invocation) -> Segmenter:
    """The model that `--model` names or is, or else the shipped network for `--objects`.

    Options that it cannot use are refused.
    """
    model = given["model"]
    if model is None:
        from tmseg.segmenters.objects import shipped_model

        given.refuse(["method", "scale"], "does not apply to --objects; see --diameter")
        saved = shipped_model()
    elif isinstance(model, Segmenter):
        saved = model.artifact()
    elif is_path(model):
        saved = open_model(model)
        given.inputs.add([model_path(model)])
    else:
        raise SettingError(f"--model must be a model or its file, not {model!r}")
    if not saved.header.facts.objects:
        given.refuse(["objects"], f"needs a model of objects, or none; {saved.name} is not one")
    kind, method = segmenter_for(saved.header), given.flags.get("method")
    if method and not issubclass(kind, resolve(METHODS[method])):
        raise SettingError(f"{saved.name} holds a {saved.header.kind} model; drop --method")
    unused = METHOD_OPTIONS - (kind.options - FIXED_BY_A_MODEL)
    what = "--objects" if model is None else f"a {saved.header.kind} model"
    given.refuse(unused, f"does not apply to {what}")
    given.refuse_network(saved.header.facts.weights or given.tables.get("maxent-predict"))
    if isinstance(model, Segmenter) and _CHANGE_A_MODEL.isdisjoint(given.flags):
        return model
    return load_model(saved, given, given.run.workers)


def _images(given: Invocation, kind: type[Segmenter], reading: ImageSettings) -> Images:
    """The images, listed as the config table of the method's first stage says."""
    first = given.stage(kind.first_stage, *inputs.LISTING)
    return inputs.images_read_with(given, reading, {name: first[name] for name in inputs.LISTING})


def _saving(given: Invocation, output: Destination | None) -> Destination | None:
    """Where `--save-model` writes, checked before any work is done. None without that option."""
    if not (path := given["save_model"]):
        return None
    if output and Path(path).resolve() == output.path.resolve():
        raise SettingError("--save-model and -o name the same file")
    saving = Destination(path, given.inputs, maps=False)
    saving.check_for(None)
    return saving
