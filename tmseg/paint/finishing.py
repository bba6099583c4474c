"""From the masks to the number: train, label the folder, and correct by a random sample.

Each step is the call of an ordinary command, and the page shows that command.
"""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import tmseg
from tmseg.api.invocation import Invocation, call
from tmseg.core.errors import DataError, TmsegError
from tmseg.core.header import json_digest
from tmseg.core.settings.option import flag_of
from tmseg.paint.notes import Notes
from tmseg.paint.store import Store
from tmseg.paint.teaching import Progress, Teacher
from tmseg.segmenters.classes import ClassSegmenter
from tmseg.segmenters.learning_objects import NO_GAIN
from tmseg.stages.sampling import random_images
from tmseg.supervised.object_finding import is_untaught

_FOR_SEGMENT = "recursive", "only", "axes", "weights", "device"
FOR_LEARN = "axes", "weights", "bands", "objects", "features", "steps", "device", "seed"
_FOR_MEASURE = "recursive", "pixel_size"
_FIRST_SAMPLE = 5
_OBJECT_SCORES = {"object_f1": "F1 of the objects", "count_error": "error of the count"}
_DIVERGED = "The original of {} has changed since you edited it; your version was used."


class Finishing:
    """The steps. `results` holds what the page shows of those that are done."""

    def __init__(self, store: Store, given: Invocation, output: str, teacher: Teacher) -> None:
        self._store, self._given, self._output, self._teacher = store, given, output, teacher
        self.results: dict[str, Any] = {}
        self._commands: dict[str, str] = {}
        # These lie apart from the store's notes, which every edit reads, since they can be long.
        self._saved_figures = Notes(store.folder / ".tmseg-figures.json")

    def state(self) -> dict[str, Any]:
        """The results, whether the masks have changed since, and how far the sample is checked."""
        results, store = dict(self.results), self._store
        sample = {key: store.is_complete(key) for key in store.sample()}
        if results.get("checked") != store.stamp(checked=True):
            results.pop("corrected", None)
        outdated = "stamp" in results and results["stamp"] != store.stamp()
        commands = "\n\n".join(self._commands.values())
        return results | {"outdated": outdated, "sample": sample, "commands": commands}

    def restore(self) -> None:
        """Take up the model and the figures of an earlier run, if their files are the same."""
        saved = self._store.notes.read("models").get(self._output, {})
        with suppress(TmsegError, OSError):
            if saved.get("time") == Path(self._output).stat().st_mtime_ns:
                model = tmseg.load(self._output, **self._options("weights", "device"))
                assert isinstance(model, ClassSegmenter)
                is_alike = saved.get("options") == json_digest(self._options(*FOR_LEARN))
                self._teacher.adopt(model, saved["stamp"] if is_alike else "of other options")
                self._report(model)
                saved = self._saved_figures.read(self._output)
                if saved and saved["origin"] == self._origin(saved["results"]):
                    self.results = saved["results"] | self.results
                    self._commands = saved["commands"]

    def train(self, progress: Progress) -> None:
        """Save a model of the masks as they are now."""
        model = self._teacher.teach(progress)
        progress(1)
        model.save(self._output)
        saved = {"stamp": self._teacher.stamp, "time": Path(self._output).stat().st_mtime_ns}
        saved["options"] = json_digest(self._options(*FOR_LEARN))
        with self._store.writing():
            self._store.notes.update("models", {self._output: saved})
        self._report(model)

    def _report(self, model: ClassSegmenter) -> None:
        store, scores = self._store, {f"{name} IoU": iou for name, iou in model.ious.items()}
        scores["calibration error"] = model.scores.get("calibration_error")
        # Among objects, the IoU of the few drawn pixels would only flatter the model.
        if store.objects:
            scores = {title: model.scores.get(name) for name, title in _OBJECT_SCORES.items()}
        problems = store.unfit_originals | store.library.problems
        notes = [f"Left out: {problem}." for problem in problems.values()]
        notes += [f"{NO_GAIN.capitalize()}."] * (store.objects and is_untaught(model.model))
        for key in store.drawn():
            with store.library.noting_problems(key):
                notes += [_DIVERGED.format(key)] * store.open(key).has_diverged
        self.results = {"stamp": self._teacher.stamp, "model": self._output, "notes": notes}
        self.results["scores"] = list(scores.items())
        own = {"truth": store.folder, "skip_bad": True, "output": self._output}
        options, images = self._options("recursive", "only", *FOR_LEARN), self._given["images"]
        self._commands = {
            "learn": _command("learn", images, options | own),
            "segment": _command("segment", images, self._segment_options()),
        }

    def label(self, _: Progress) -> None:
        """Label every image with the saved model, and measure each image and the whole set."""
        options, labels = self._segment_options(), self._labels_folder()
        with self._store.writing():
            self._store.notes.update("labels", {str(labels): True})
        with _warnings_noted() as warnings:
            call("segment", options | self._options("jobs"), images=self._given["images"])
        table = labels.with_name(f"{labels.name}.csv")
        self.results |= {"rows": self._measure("images", output=table), "table": str(table)}
        self.results |= {"labels": str(labels), "set": self._set_figures(), "doubts": warnings}
        self._save_figures(checked=None)  # The file of figures holds uncorrected ones again.

    def draw_sample(self, _: Progress) -> None:
        """Choose the first images to check, or one more. They never teach the model."""
        store, library = self._store, self._store.library
        labelled = {row["image"] for row in self.results["rows"]} & library.files.keys()
        unseen = labelled - {*map(library.file_key, store.drawn()), *store.sample()}
        order = random_images(unseen, len(unseen), self._given["seed"])
        # The page could not lead anyone through every plane of a stack.
        singles = (key for key in order if not library.image(key).plane)
        if not (chosen := list(islice(singles, 1 if store.sample() else _FIRST_SAMPLE))):
            raise DataError("No image is left to check. Stacks, and those that taught, cannot be.")
        with store.writing():
            store.notes.update("sample", dict.fromkeys(chosen, True))

    def correct(self, _: Progress) -> None:
        """Correct the set's figures by the checked images, once all of the sample are done."""
        store, stamp = self._store, self._store.stamp(checked=True)
        if not all(map(store.is_complete, store.sample())):
            raise DataError("Check every image of the sample first.")
        options = self._options("objects") | {"truth": store.checked_folder}
        self._save_figures(corrected=self._set_figures(**options), checked=stamp)

    def _save_figures(self, **more: Any) -> None:
        """Add to the results, and keep them for the next run of `paint`."""
        self.results |= more
        saved = {"results": self.results, "commands": self._commands}
        with self._store.writing():
            self._saved_figures.update(self._output, saved | {"origin": self._origin(self.results)})

    def _origin(self, results: dict[str, Any]) -> str:
        """A value that changes with the options and files that the figures come from."""
        files = (Path(results[name]) for name in ("model", "labels", "table", "figures"))
        options = self._options("images", *_FOR_SEGMENT, *_FOR_MEASURE)
        return json_digest([options, [file.stat().st_mtime_ns for file in files]])

    def _set_figures(self, **options: Any) -> list[dict[str, Any]]:
        """The figures of the whole set, which are also saved beside the table of its images."""
        labels = self._labels_folder()
        self.results["figures"] = str(labels.with_name(f"{labels.name}-figures.csv"))
        return self._measure("set", per="set", **options, output=self.results["figures"])

    def _measure(self, step: str, **options: Any) -> list[dict[str, Any]]:
        options = self._options(*_FOR_MEASURE) | options
        self._commands[step] = _command("measure", [self._labels_folder()], options)
        return tmseg.measure(self._labels_folder(), **options)

    def _options(self, *names: str) -> dict[str, Any]:
        """Those of the options that the user gave to `paint`."""
        return {name: self._given.chosen[name] for name in names if name in self._given.chosen}

    def _segment_options(self) -> dict[str, Any]:
        own = {"model": self._output, "skip_bad": True, "clean": True}
        return self._options(*_FOR_SEGMENT) | own | {"output": f"{self._labels_folder()}/"}

    def _labels_folder(self) -> Path:
        """Beside the masks: the folder that the page labelled before, or else a new one."""
        ours, truth = self._store.notes.read("labels"), Path(self._given["truth"] or "/").resolve()
        names = (self._store.beside(f"labels{f'-{n}' * (n > 1)}") for n in count(1))
        free = (path for path in names if str(path) in ours or not path.exists())
        return next(path for path in free if not truth.is_relative_to(path.resolve()))


@contextmanager
def _warnings_noted() -> Iterator[list[str]]:
    """A list that holds tmseg's warnings once the block ends, so that the page can show them."""
    handler, warnings = BufferingHandler(capacity=10_000), list[str]()
    handler.setLevel(logging.WARNING)
    logging.getLogger("tmseg").addHandler(handler)
    try:
        yield warnings
    finally:
        logging.getLogger("tmseg").removeHandler(handler)
        warnings += [f"{record.getMessage()}." for record in handler.buffer]


def _command(name: str, inputs: list[Path], options: dict[str, Any]) -> str:
    """The command line that does what a call with these options does."""
    words = ["tmseg", name, *inputs]
    for option, value in options.items():
        value = ",".join(map(str, value)) if isinstance(value, tuple) else value
        flag = "-o" if option == "output" else flag_of(option)
        words += [flag] * value if isinstance(value, bool) else [flag, value]
    return shlex.join(map(str, words))
