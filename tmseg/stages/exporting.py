"""`export`: labels in the formats of annotation tools, trainers and viewers."""

import io
import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tmseg.core import registry
from tmseg.core.errors import DataError, SettingError, some
from tmseg.core.header import ClassList, Header, Kind, LabelClass, json_digest
from tmseg.core.raster import Raster
from tmseg.core.records import VOID, Record, Source
from tmseg.core.settings.exporting import ExportSettings
from tmseg.io.annotations.writing import Contents, FileWriter, FolderWriter, Labelled, Writer
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.images.sources import Images
from tmseg.io.output.destination import Destination, folder_named
from tmseg.io.output.files import Inputs, is_stream, whole_file
from tmseg.io.output.folder_contents import COMMON
from tmseg.io.output.folders import OutputFolder
from tmseg.report.colours import Colours
from tmseg.stages.exported_images import ExportedImages, ImageInput, frames_of, placed
from tmseg.stages.relabelling import ids_in
from tmseg.stages.run import Run
from tmseg.stages.writing import write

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
    """Write the labels in `settings.format`, to a file or a folder. No edited file is replaced."""
    path, folder = Path(output), folder_named(output)
    if settings.format == "tiff":
        return _write_tiffs(source, images, Destination(output, inputs, True, clean, resume), run)
    writer_class = registry.resolve(registry.ANNOTATION_FORMATS[settings.format]).Writer
    if issubclass(writer_class, FolderWriter):
        if not folder and (path.suffix or is_stream(path)):
            raise SettingError(f"-o {output}: --format {settings.format} writes a FOLDER/")
        folder = folder or path
        for key in filter(source.too_large.__contains__, source.keys):
            raise _too_large(key, settings)
    else:
        _check_file(writer_class, source, output, clean, resume)
    writer = writer_class(_contents(source, settings.keep, run), settings)
    if writer.needs_images and images is None:
        raise SettingError(f"--format {settings.format} needs --images")
    job = _Job(source, ExportedImages(source, images, writer, folder), run)
    _note_losses(writer, images)
    if folder is None:
        _write_file(writer, job, path, inputs)
    elif isinstance(writer, FileWriter) and writer.name_in_folder:
        _write_file(writer, job, folder / writer.name_in_folder, inputs, keeps_all=not clean)
    else:
        kind = f"{settings.format} annotations"
        _write_folder(writer, job, OutputFolder(folder, kind, "", inputs, clean, resume))


def _write_tiffs(source: Source, images: Images | None, output: Destination, run: Run) -> None:
    """Label TIFFs, with the images' pixel size and place where the labels have none."""
    if not (output.folder or output.path.suffix.lower() in (".tif", ".tiff")):
        raise SettingError(f"-o {output.output}: the output must be FILE.tif or FOLDER/")
    tiffs = replace(source, in_tiff=frozenset(source.keys))
    if images is not None:
        tiffs = tiffs.derive(source.header, placed, frames_of(images.paired_with(source)))
    write(tiffs, output, run)


def _check_file(
    writer: type[FileWriter], source: Source, output: str, clean: bool, resume: bool
) -> None:
    """Refuse an output, or a folder's option, that a format of single files cannot serve."""
    path, folder = Path(output), folder_named(output)
    if (clean or resume) and not folder:
        raise SettingError("--clean and --resume do not apply to one file")
    if resume and writer.name_in_folder:
        raise SettingError("--resume does not apply to this format, which is one file")
    if not (folder or is_stream(path) or path.suffix.lower() in writer.suffixes):
        raise SettingError(f"-o {path}: the output must be FILE{writer.suffixes[0]} or FOLDER/")
    if not (folder or writer.name_in_folder) and (count := len(source.stacks())) > 1:
        raise SettingError(f"-o {path} holds one image or stack, not {count}; name a FOLDER/")


def _note_losses(writer: Writer, images: Images | None) -> None:
    """Tell the user what the format leaves out or assumes."""
    settings = writer.settings
    if writer.contents.has_void and not writer.holds_void:
        log.info("%s has no void, so unlabelled pixels are uncovered", settings.format)
    if settings.format == "yolo" and not settings.min_area:
        least = settings.least_polygon(writer.contents.has_objects)
        log.info("specks of under %d pixels are left out; --min-area sets that", least)
    if settings.format == "coco" and images is None:
        log.info("the images are taken to be KEY.jpg; --images gives their real names")


@dataclass(frozen=True)
class _Job:
    """The labels to export, their images, and the workers that encode them."""

    source: Source
    images: ExportedImages
    run: Run

    def each(self, encode: Callable[[Labelled], Any], keys: list[str]) -> Iterator[Any]:
        """What `encode` makes of each key's labels and image, in the keys' order."""
        source = replace(self.source, keys=keys)
        return self.run.each(partial(_encoded, encode), source, "export", self.images.fetch)


def _encoded(encode: Callable[[Labelled], Any], record: Record, image: ImageInput) -> Any:
    return encode(image.labelled(record))


def _write_file(
    writer: Any, job: _Job, path: Path, inputs: Inputs, keeps_all: bool = False
) -> None:
    """Write one file for all the labels.

    With `keeps_all`, refuse to replace a file that holds images which this run lacks. That is the
    rule for output folders, and so for COCO's one file in a folder.
    """
    with whole_file(path, inputs, "annotations") as file:
        earlier = writer.keys_in(path) if keeps_all and path.is_file() else set()
        if dropped := earlier - set(map(job.images.image_key, job.source.keys)):
            raise DataError(
                f"{path} holds other images ({some(sorted(dropped), 3)}); export them all "
                "together, or drop those with --clean"
            )
        writer.write(job.each(writer.part, job.source.keys), file)


def _write_folder(writer: FileWriter | FolderWriter, job: _Job, target: OutputFolder) -> None:
    """Write into a folder. The digest of the settings tells `--resume` what it may keep."""
    header = job.source.header.after("export", asdict(writer.settings), Kind.LABELS)
    header = replace(header, classes=writer.contents.classes)
    seed = writer.settings.val_share and job.run.seed
    target = replace(target, recipe=json_digest([header.recipe(), header.classes, seed]))
    if isinstance(writer, FileWriter):
        _write_stacks(writer, job, target, header)
    else:
        _write_planes(writer, job, target, header)


def _write_stacks(writer: FileWriter, job: _Job, target: OutputFolder, header: Header) -> None:
    """Write one file for each image or stack."""
    stacks, suffix = job.source.stacks(), writer.suffixes[0]

    def stamp(stack: str) -> str | None:
        stamps = list(map(job.images.stamp, stacks[stack]))
        return None if None in stamps else json_digest(stamps)

    source = replace(job.source, keys=list(stacks), planes={}, stamp=stamp)
    with replace(target, names=lambda stack: [stack + suffix]).open(source) as held:
        parts = job.each(writer.part, [key for stack in held.pending for key in stacks[stack]])
        for stack in held.pending:
            writer.write(islice(parts, len(stacks[stack])), file := io.BytesIO())
            held.add(stack, {stack + suffix: file.getvalue()})
        held.finish(header)


def _write_planes(writer: FolderWriter, job: _Job, target: OutputFolder, header: Header) -> None:
    """Write the files of each image or plane, and then those for the whole set."""

    def names(key: str) -> list[str]:
        return [*writer.names(key), *filter(None, [job.images.copy_name(key)])]

    target = replace(target, names=names, common=list(writer.common_files([])))
    with target.open(replace(job.source, stamp=job.images.stamp)) as held:
        for files, key in zip(job.each(partial(_files, writer), held.pending), held.pending):
            held.add(key, files | job.images.plain_copies(key))
        if target.common:
            held.add(COMMON, writer.common_files(held.keys))
        held.finish(header)


def _too_large(key: str, settings: ExportSettings) -> DataError:
    return DataError(
        f"{key}: too large for {settings.format}; "
        "geojson, imagej, coco and tiff are written by window"
    )


def _files(writer: FolderWriter, image: Labelled) -> dict[str, bytes]:
    """One image's files by their paths in the folder, with its 8-bit copy if it needs one."""
    if isinstance(image.labels, Raster):
        raise _too_large(image.key, writer.settings)
    files = writer.image_files(image)
    if image.picture and not image.embeds_picture:
        files[f"{writer.image_folder(image.key)}{image.file_name}"] = image.picture
    return files


def _contents(source: Source, keep: tuple[str, ...], run: Run) -> Contents:
    """Read the labels once to list their classes. A label without a name is called by its id."""
    present = ids_in(source, run)
    named = {id_: LabelClass(id_, str(id_)) for id_ in present - {VOID}}
    named |= {each.id: each for each in source.header.classes or ()}
    colours = Colours(source.header.classes)
    classes = tuple(each._replace(colour=colours[each.id]) for each in sorted(named.values()))
    has_objects = bool(source.header.facts.objects)
    kept = _kept(classes, keep)
    return Contents(classes, kept, VOID in present, has_objects, source.stacks(), run.seed)


def _kept(classes: ClassList, keep: tuple[str, ...]) -> ClassList:
    """The classes that get shapes: those that `--keep` names, or else all but the background."""
    known = {each.id for each in classes}
    ids = set(ids_named(keep, classes, "--keep")) or known - set(background_ids(classes))
    if missing := ids - known:
        raise SettingError(f"--keep: there is no class {min(missing)}")
    return tuple(each for each in classes if each.id in ids)
