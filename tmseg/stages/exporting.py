"""`export`: labels in the formats of annotation tools and trainers."""

import logging
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tmseg import registry
from tmseg.errors import SettingError
from tmseg.header import Kind, LabelClass, json_digest
from tmseg.io.annotations.writing import Contents, FolderWriter, Labelled
from tmseg.io.destination import folder_named
from tmseg.io.folders import OutputFolder
from tmseg.io.holdings import COMMON
from tmseg.io.images import Images
from tmseg.io.output import Inputs, is_stream, whole_file
from tmseg.records import VOID, Record, Source
from tmseg.report.colours import Colours
from tmseg.report.overlays import full_size
from tmseg.settings import ExportSettings
from tmseg.stages.run import Fetch, Run, check_same_size

log = logging.getLogger(__name__)


def export(
    source: Source,
    images: Images | None,
    settings: ExportSettings,
    output: str,
    run: Run,
    inputs: Inputs,
    clean: bool = False,
    resume: bool = False,
) -> None:
    """Write a file or a folder, whichever the format is. An edited file is never replaced."""
    contents = _contents(source, run)
    module = registry.resolve(registry.ANNOTATION_FORMATS[settings.format])
    writer = module.Writer(contents, settings)
    if writer.needs_images and images is None:
        raise SettingError(f"--format {settings.format} needs --images")
    photographs = _Photographs(source, images, writer.needs_pixels)
    if not isinstance(writer, FolderWriter):
        if clean or resume:
            raise SettingError(
                f"{settings.format} is one file, so --clean and --resume do not apply"
            )
        folder = folder_named(output)
        path = folder / "annotations.json" if folder else Path(output)
        _write_file(writer, source, photographs, path, run, inputs)
        return
    if not folder_named(output) and (Path(output).suffix or is_stream(Path(output))):
        raise SettingError(f"-o {output}: --format {settings.format} writes a FOLDER/")
    header = source.header.after("export", asdict(settings), Kind.LABELS)
    header = replace(header, classes=contents.classes)
    target = OutputFolder(
        folder_named(output) or Path(output),
        f"{settings.format} annotations",
        json_digest([header.recipe(), contents.classes]),
        inputs,
        clean,
        resume,
        names=lambda key: writer.names(key, photographs.suffix(key)),
        common=list(writer.common_files([])),
    )
    with target.open(source) as held:
        pending = replace(source, keys=held.pending)
        task = partial(_written, writer.image_files)
        for files, key in zip(run.each(task, pending, "export", photographs.fetch), pending.keys):
            held.add(key, files)
        if target.common:
            held.add(COMMON, writer.common_files(held.keys))
        held.finish(header)


def _write_file(
    writer: Any, source: Source, photographs: "_Photographs", path: Path, run: Run, inputs: Inputs
) -> None:
    def check() -> None:
        if not is_stream(path) and path.is_file() and path.stat().st_size:
            writer.check_unedited(path)

    if not is_stream(path) and path.suffix.lower() != ".json":
        raise SettingError(f"-o {path}: the output must be FILE.json")
    with whole_file(path, inputs) as file:
        check()
        if photographs.images is None:
            log.info("the images are taken to be KEY.jpg; --images gives their real names")
        task = partial(_written, writer.image_entries)
        file.write(writer.document(run.each(task, source, "export", photographs.fetch)))
        check()  # It may have been edited during the run.


def _contents(source: Source, run: Run) -> Contents:
    """A label without a name is called by its id."""
    present = set().union(*run.each(_ids, source, "reading"))
    classes = {id_: LabelClass(id_, str(id_)) for id_ in present - {VOID}}
    classes |= {each.id: each for each in source.header.classes or ()}
    colours = Colours(source.header.classes)
    coloured = (each._replace(colour=colours[each.id]) for each in sorted(classes.values()))
    return Contents(tuple(coloured), VOID in present)


def _ids(record: Record) -> list[int]:
    return np.unique(record.arrays["labels"]).tolist()


class _Photographs:
    """Fetches each key's image, both as its file and as a record, if there are images."""

    def __init__(self, source: Source, images: Images | None, full: bool) -> None:
        if images is not None:
            images = images.read_with(replace(images.settings, full=full))
        self.files = dict(images.files) if images else {}
        self.images = images and images.paired_with(source)

    def suffix(self, key: str) -> str | None:
        # One image goes with one result, whatever their names.
        file = self.files.get(key) or next(iter(self.files.values()), None)
        return file.suffix if file else None

    @property
    def fetch(self) -> Fetch:
        return self._fetch if self.images else lambda _: type(None)

    def _fetch(self, key: str) -> Callable[[], Any]:
        assert self.images
        return partial(_photograph, self.images.decode, self.images.read(key), self.suffix(key))


def _photograph(
    decode: Callable[[Any], Record], stored: Any, suffix: str | None
) -> tuple[Any, ...]:
    return decode(stored), suffix, stored.content


def _written(
    write: Callable[[Labelled], Any], record: Record, photograph: tuple[Record, str, bytes] | None
) -> Any:
    labels = record.geometry.expand(record.arrays["labels"])
    if photograph is None:
        return write(Labelled(record.key, labels))
    image, suffix, content = photograph
    check_same_size(record, image, "image")
    return write(Labelled(record.key, labels, suffix, content, full_size(image)))
