"""One run of `segment`: which segmenter the options ask for, and where its results go."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from tmseg.core.errors import SettingError, suggestion
from tmseg.core.header import Facts, Header, Kind
from tmseg.core.records import Source
from tmseg.core.registry import METHODS, MODELS, resolve
from tmseg.core.settings.images import ImageSettings
from tmseg.io.artifacts.archive import artifact_bytes, expect, open_artifact
from tmseg.io.images.sources import Images, PathName, open_images
from tmseg.io.output.destination import KEPT_MODEL, Destination
from tmseg.io.output.files import Inputs
from tmseg.segmenters.base import Fitted, Segmenter, planned_reading
from tmseg.segmenters.plan import COMMON_OPTIONS, FIXED_BY_A_MODEL, Plan
from tmseg.segmenters.relabelled import RelabelledSegmenter
from tmseg.stages.shipped import model_path


def open_model(path: PathName) -> Source:
    """A saved model, or a shipped one by its name."""
    return expect(open_artifact(model_path(path)), *map(Kind, MODELS))


def load_model(saved: Source, plan: Plan) -> Segmenter:
    kind: type[Segmenter] = resolve(MODELS[saved.header.kind])
    _check_options(plan, kind, f"a {saved.header.kind} model")
    return RelabelledSegmenter.from_artifact(saved, plan)


def _check_options(plan: Plan, kind: type[Segmenter], what: str) -> None:
    plan.refuse(plan.flags.keys() - kind.options - COMMON_OPTIONS, f"does not apply to {what}")


@dataclass(frozen=True)
class Job:
    """A model to apply, or else the kind of model to fit."""

    plan: Plan
    kind: type[Segmenter]
    model: Segmenter | None = None

    @classmethod
    def of(cls, plan: Plan, inputs: Inputs | None = None) -> "Job":
        model, method = plan.options.get("model"), plan.options.get("method")
        if not (method is None or (isinstance(method, str) and method in METHODS)):
            raise SettingError(f"--method cannot be '{method}'; {suggestion(str(method), METHODS)}")
        if model is None:
            method = method or next(iter(METHODS))
            kind = resolve(METHODS[method])
            _check_options(plan, kind, f"--method {method}")
            return cls(plan, kind)
        plan.refuse(FIXED_BY_A_MODEL, "does not go with --model, which fixes it")
        if not isinstance(model, Segmenter | str | os.PathLike):
            raise SettingError(f"--model must be a model or its file, not {model!r}")
        if isinstance(model, Segmenter):
            saved = model.artifact()
        else:
            saved = open_model(model)
            (inputs or Inputs()).add([model_path(model)])
        if method and not issubclass(resolve(MODELS[saved.header.kind]), resolve(METHODS[method])):
            raise SettingError(f"{saved.name} holds a {saved.header.kind} model; drop --method")
        as_it_is = isinstance(model, Segmenter) and plan.flags.keys() <= {"model", "jobs"}
        loaded = model if isinstance(model, Segmenter) and as_it_is else load_model(saved, plan)
        return cls(plan, type(loaded), loaded)

    @property
    def reading(self) -> ImageSettings:
        if self.model:
            return self.model.reading
        return planned_reading(self.plan, self.kind.first_stage, Facts())

    def open(self, paths: list[Path]) -> Images:
        only, recursive, skip_bad = (
            self.plan.get(name, self.kind.first_stage) for name in ("only", "recursive", "skip_bad")
        )
        return open_images(
            paths,
            self.reading,
            recursive=bool(recursive),
            only=Path(only) if only else None,
            skip_bad=bool(skip_bad),
        )

    def fit(self, images: Images, inputs: Inputs | None = None) -> Fitted:
        """Fit a model unless there is one, and store it if `save_model` asks for that."""
        path = self.plan.options.get("save_model")
        saving = Destination(os.fspath(path), inputs or Inputs(), maps=False) if path else None
        if saving:
            saving.check_for(None)
        if self.model:
            fitted = Fitted(self.model, self.model.apply(images))
        else:
            fitted = self.kind.fit(images, self.plan)
        if saving:
            saving.write(fitted.saved or fitted.model.artifact(), self.plan.run("segment"))
        return fitted

    def write(self, images: Images, output: Destination) -> None:
        """A folder keeps a model that was fitted, and `--resume` applies it."""
        if (path := self.plan.options.get("save_model")) and (
            Path(path).resolve() == output.path.resolve()
        ):
            raise SettingError("--save-model and -o name the same file")
        recipe = None if self.model else self.kind.fit_recipe(images, self.plan)
        if recipe:
            planned = replace(images, header=Header(Kind.LABELS))
            if kept := output.check(planned, recipe, KEPT_MODEL):
                saved = open_model(kept)
                model = resolve(MODELS[saved.header.kind]).from_artifact(saved, self.plan)
                replace(self, model=model).write(images, output)
                return
        model, labels, _ = self.fit(images, output.inputs)
        common = {KEPT_MODEL: artifact_bytes(model.artifact())} if recipe and output.folder else {}
        output.write(labels, self.plan.run("segment"), recipe or model.recipe, common)
