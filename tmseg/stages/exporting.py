"""`export`: labels in the formats of annotation tools and trainers."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tmseg.core import registry
from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import Header, Kind, LabelClass, json_digest
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations.writing import Contents, FolderWriter, Labelled
from tmseg.io.images.sources import Images
from tmseg.io.output.destination import folder_named
from tmseg.io.output.files import Inputs, is_stream, whole_file
from tmseg.io.output.folder_contents import COMMON, Holdings
from tmseg.io.output.folders import OutputFolder
from tmseg.report.colours import Colours
from tmseg.report.overlays import full_size
from tmseg.stages.run import Run, check_same_size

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
    if images is not None:
        images = images.read_with(replace(images.settings, full=writer.needs_pixels))
    job, path, folder = _Job(source, images, run), Path(output), folder_named(output)
    if isinstance(writer, FolderWriter):
        if not folder and (path.suffix or is_stream(path)):
            raise SettingError(f"-o {output}: --format {settings.format} writes a FOLDER/")
        header = source.header.after("export", asdict(settings), Kind.LABELS)
        header = replace(header, classes=contents.classes)
        kind, recipe = f"{settings.format} annotations", [header.recipe(), header.classes]
        target = OutputFolder(folder or path, kind, json_digest(recipe), inputs, clean, resume)
        _write_folder(writer, job, target, header)
    elif resume or (clean and not folder):
        raise SettingError(f"{settings.format} is one file, so --clean and --resume do not apply")
    else:
        path = folder / writer.name_in_folder if folder else path
        _write_file(writer, job, path, inputs, keeps_all=bool(folder) and not clean)


@dataclass(frozen=True)
class _Job:
    """The labels, and their images if the user named them."""

    source: Source
    images: Images | None
    run: Run

    def image_file(self, key: str) -> Path | None:
        files = self.images.files if self.images else {}
        # One image goes with one result, whatever their names.
        return files.get(key) or next(iter(files.values()), None)

    def each(self, write: Callable[[Labelled], Any], keys: list[str]) -> Iterator[Any]:
        def suffix(key: str) -> Callable[[], str]:
            file = self.image_file(key)
            return partial(str, file.suffix if file else "")

        others = [self.images.paired_with(self.source).fetch] if self.images else []
        source = replace(self.source, keys=keys)
        return self.run.each(partial(_written, write), source, "export", suffix, *others)


def _written(
    write: Callable[[Labelled], Any], record: Record, suffix: str, image: Record | None = None
) -> Any:
    if image:
        check_same_size(record, image, "image")
    labels = record.geometry.expand(record.arrays["labels"])
    return write(Labelled(record.key, labels, suffix, full_size(image) if image else None))


def _write_folder(writer: FolderWriter, job: _Job, target: OutputFolder, header: Header) -> None:
    ours = {name for result in Holdings.of(target.path).results.values() for name in result.files}

    def copies(key: str) -> dict[str, Path]:
        """An image of the user's that already lies where its copy would go is left alone."""
        image = job.image_file(key)
        if image is None or writer.image_folder is None:
            return {}
        name = f"{writer.image_folder}{key}{image.suffix}"
        is_there = name not in ours and (target.path / name).resolve() == image.resolve()
        return {} if is_there else {name: image}

    common = list(writer.common_files([]))
    target = replace(target, names=lambda key: [*writer.names(key), *copies(key)], common=common)
    with target.open(job.source) as held:
        for files, key in zip(job.each(writer.image_files, held.pending), held.pending):
            held.add(key, files | {name: file.read_bytes() for name, file in copies(key).items()})
        if common:
            held.add(COMMON, writer.common_files(held.keys))
        held.finish(header)


def _write_file(writer: Any, job: _Job, path: Path, inputs: Inputs, keeps_all: bool) -> None:
    """With `keeps_all`, as in any output folder, no image of an earlier run may be dropped."""

    def check() -> None:
        if not is_stream(path) and path.is_file() and path.stat().st_size:
            writer.check_unedited(path)

    if not is_stream(path) and path.suffix.lower() != ".json":
        raise SettingError(f"-o {path}: the output must be FILE.json")
    with whole_file(path, inputs, "annotations") as file:
        check()
        earlier = writer.keys_in(path) if keeps_all and path.is_file() else set()
        if dropped := earlier - set(job.source.keys):
            raise DataError(
                f"{path} holds other images ({some(sorted(dropped), 3)}); export them all "
                "together, or drop those with --clean"
            )
        if job.images is None:
            log.info("the images are taken to be KEY.jpg; --images gives their real names")
        file.write(writer.document(job.each(writer.image_entries, job.source.keys)))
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
