"""One command's options, turned into settings, sources and an output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from tmseg.errors import SettingError
from tmseg.io.artifact import expect, open_artifact
from tmseg.io.destination import Destination
from tmseg.io.images import open_images
from tmseg.io.maps import open_maps, restrict
from tmseg.io.output import Inputs
from tmseg.io.png import MapOptions
from tmseg.io.truth import TruthOptions, TruthSet, find_truth
from tmseg.parallel import Workers
from tmseg.records import Batch, Source
from tmseg.settings import DescriptorSettings, Settings
from tmseg.stages.run import Run

AnySettings = TypeVar("AnySettings", bound=Settings)


class Call:
    """Opens what the options name, and remembers each input so that no output replaces it."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options
        progress = not options["quiet"] and sys.stderr.isatty()
        workers = Workers(options["jobs"], options.get("scheduler"), progress)
        self.run = Run(
            options["seed"], workers, options.get("weights"), options.get("device", "cpu")
        )
        values = [v for each in options.values() for v in (each if type(each) is tuple else [each])]
        paths = [value for value in values if isinstance(value, Path)]
        if paths.count(Path("-")) > 1:
            raise SettingError("standard input can carry only one of the inputs; name a file")
        self.inputs = Inputs(paths)
        self._sources: list[Source] = []
        self._destination: Destination | None = None

    def given(self, name: str) -> bool:
        """Whether a flag or the config file set the option."""
        source = click.get_current_context().get_parameter_source(name)
        return source not in (None, ParameterSource.DEFAULT)

    def flags(self) -> set[str]:
        """The options that the command line itself set."""
        source = click.get_current_context().get_parameter_source
        return {name for name in self.options if source(name) == ParameterSource.COMMANDLINE}

    def settings(self, kind: type[AnySettings]) -> AnySettings:
        return kind(**{field.name: self.options[field.name] for field in fields(kind)})

    def say(self, message: str) -> None:
        if not self.options["quiet"]:
            click.echo(f"tmseg: {message}", err=True)

    def images(self, max_side: int | None = None) -> Source:
        """The command's IMAGES; or the `--images` that its input's keys are looked up in."""
        options, is_main = self.options, "skip_bad" in self.options
        return self._opened(
            open_images(
                options["images"],
                recursive=self._recursive,
                only=options["only"] if is_main else None,
                max_side=options["max_side"] if max_side is None else max_side,
                skip_bad=is_main and options["skip_bad"],
            )
        )

    def images_or_descriptors(self, max_side: int | None = None) -> Source:
        first, *others = self.options["images"]
        if others or not (first.suffix.lower() == ".npz" or str(first) == "-" or first.is_fifo()):
            return self.images(max_side)
        source = restrict(self.artifact(first, "descriptors"), self.options["only"])
        for name in ("max_side", *(field.name for field in fields(DescriptorSettings))):
            stored = source.header.facts[name]
            if self.given(name) and self.options[name] != stored:
                raise SettingError(f"{source.name} was described with {name} {stored}")
        return source

    def artifact(self, path: Path, *kinds: str) -> Source:
        self.inputs.add([path])
        return expect(open_artifact(path), *kinds)

    def source(self, *kinds: str) -> Source:
        """The command's INPUT: an artifact, or maps in files."""
        options = self.options
        png = MapOptions(
            **{f.name: options[f.name] for f in fields(MapOptions) if f.name in options}
        )
        source = open_maps(options["source"], kinds, png, options["only"], options["recursive"])
        return self._opened(source)

    def regions(self) -> Source:
        return self._opened(
            open_maps(self.options["regions"], ("labels",), recursive=self._recursive)
        )

    def truth(self, source: Source, complete: bool = True) -> TruthSet:
        options = self.options
        void = options.get("void") if options["truth_void"] is None else options["truth_void"]
        reading = TruthOptions(options["truth_kind"], void, options["annotator"])
        truth = find_truth(options["truth"], source.keys, reading, complete)
        self.inputs.add(path for paths in truth.files.values() for path in paths)
        return truth

    def _opened(self, source: Source) -> Source:
        self.inputs.add(source.files.values())
        self._sources.append(source)
        if self._destination and len(self._sources) == 1:
            self._destination.check(source.keys, source.skip_bad)
        return source

    @property
    def _recursive(self) -> bool:
        """Keys with folders in them are sought in subfolders of the other inputs too."""
        return self.options["recursive"] or any("/" in k for s in self._sources for k in s.keys)

    @contextmanager
    def output(self, maps: bool = True) -> Iterator[Callable[[Batch], None]]:
        """Check the output first, then give the function that writes it. `maps` allows PNGs."""
        if self.options["output"] is None and sys.stdout.isatty():
            raise SettingError("standard output is a terminal; name an output with -o, or pipe it")
        self._destination = Destination(self.options["output"] or "-", self.inputs, maps)
        with self._destination.writer() as write:
            yield write
        for source in self._sources:
            for key, reason in source.header.skipped.items() if source.skip_bad else ():
                click.echo(f"tmseg: skipped {source.files[key]}: {reason}", err=True)
