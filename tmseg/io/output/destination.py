"""Where a stage's result goes: an artifact, one PNG, or a folder of PNGs."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from tmseg.core.errors import SettingError, some
from tmseg.core.header import Header, Kind
from tmseg.core.records import VOID, Hierarchy, Record, Source, to_strength
from tmseg.io.artifacts.archive import PackedRecord, check_keeps_models, pack, write_artifact
from tmseg.io.output.files import Inputs, check_writable, is_stream, whole_file
from tmseg.io.output.folder_contents import COMMON
from tmseg.io.output.folder_index import INDEX
from tmseg.io.output.folders import OutputFolder
from tmseg.io.output.png_writer import encode_record

log = logging.getLogger(__name__)
# Where a folder keeps the model that was fitted for it.
KEPT_MODEL = "tmseg-model.npz"


class Runner(Protocol):
    """Computes a function of each of a source's records."""

    def each(
        self, function: Callable[..., Any], source: Source, label: str, *others: Any
    ) -> Iterator[Any]: ...


def folder_named(output: str) -> Path | None:
    """The folder, if the output is one. Its index stands for it, so Make can pass its target."""
    path = Path(output)
    if path.name == INDEX:
        return path.parent
    return path if output != "-" and (output.endswith(("/", "\\")) or path.is_dir()) else None


@dataclass(frozen=True)
class Destination:
    """An `-o` value. `maps` says whether the result can be shown as PNGs."""

    output: str
    inputs: Inputs = field(default_factory=Inputs)
    maps: bool = True
    clean: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        as_pngs = bool(self.folder or self._is_png)
        is_artifact = self.path.suffix.lower() == ".npz" or is_stream(self.path)
        if not (self.maps if as_pngs else is_artifact):
            forms = "FILE.npz, FILE.png or FOLDER/ (with the slash)" if self.maps else "FILE.npz"
            raise SettingError(f"{self.output}: the output must be {forms}")
        if (self.clean or self.resume) and not self.folder:
            raise SettingError(f"--{'clean' if self.clean else 'resume'} needs -o FOLDER/")

    @property
    def path(self) -> Path:
        return Path(self.output)

    @property
    def folder(self) -> Path | None:
        return folder_named(self.output)

    @property
    def _is_png(self) -> bool:
        return not self.folder and self.path.suffix.lower() == ".png"

    def output_folder(self, kind: Kind, recipe: str, common: Iterable[str] = ()) -> OutputFolder:
        assert self.folder
        shown = _SHOWN_AS.get(kind, kind)
        return OutputFolder(
            self.folder, shown, recipe, self.inputs, self.clean, self.resume, common=list(common)
        )

    def check(self, planned: Source, recipe: str | None = None, kept: str = "") -> Path | None:
        """Refuse before a long fit what `write` would refuse after it.

        On `--resume`, returns the common file named `kept` if the folder has it.
        """
        kind = planned.header.kind
        if self.folder:
            recipe = recipe or planned.header.recipe()
            with self.output_folder(kind, recipe, filter(None, [kept])).open(planned) as folder:
                return folder.kept(kept)
        if self._is_png and len(planned.keys) > 1 and not planned.skip_bad:
            raise self._too_many(len(planned.keys))
        self.check_for(kind)
        return None

    def check_for(self, kind: Kind | None) -> None:
        """Refuse a file that cannot take this kind of result, or with None, any."""
        if not is_stream(self.path):
            check_writable(self.path, self.inputs, _SHOWN_AS.get(kind, kind) if kind else "")
            if kind:
                check_keeps_models(self.path, kind)

    def write(
        self,
        source: Source,
        run: Runner,
        recipe: str | None = None,
        common: Mapping[str, bytes] | None = None,
    ) -> None:
        """Compute the records and store them. A folder also gets the `common` files."""
        label = source.header.stages[-1]["stage"] if source.header.stages else "writing"
        if self.folder:
            self._write_folder(_as_maps(source), run, label, recipe, common or {})
        else:
            self._write_file(source, run, label)
        for key, reason in source.header.skipped.items() if source.skip_bad else ():
            log.warning("skipped %s: %s", source.files.get(key, key), reason)

    def _write_file(self, source: Source, run: Runner, label: str) -> None:
        self.check(source)
        kind = source.header.kind
        with whole_file(self.path, self.inputs, _SHOWN_AS.get(kind, kind)) as file:
            if not self._is_png:
                packed: Iterable[PackedRecord] = encoded(pack, source, run, label)
                write_artifact(source, packed, file)
                return
            source = _as_maps(source)
            pngs = encoded(partial(encode_record, source.header), source, run, label)
            for number, data in enumerate(pngs):
                if number:
                    raise self._too_many(len(source.keys))
                file.write(data)

    def _too_many(self, count: int) -> SettingError:
        return SettingError(f"-o {self.path} holds one image, not {count}; name a FOLDER/")

    def _write_folder(
        self,
        source: Source,
        run: Runner,
        label: str,
        recipe: str | None,
        common: Mapping[str, bytes],
    ) -> None:
        header = source.header
        with self.output_folder(header.kind, recipe or header.recipe(), common).open(
            source
        ) as folder:
            if common:
                folder.add(COMMON, common)
            pending = replace(source, keys=folder.pending, resumed=folder.pending != source.keys)
            for key, made, data in encoded(
                partial(_folder_png, header),
                pending,
                run,
                label,
                lambda key: partial(dict, folder.made(key)),
            ):
                folder.add(key, {f"{key}.png": data}, made)
            folder.finish(header)


def _folder_png(header: Header, record: Record, made: dict[str, Any]) -> tuple[str, Any, bytes]:
    return record.key, made, encode_record(header, record, made)


def encoded(
    encode: Callable[..., Any], source: Source, run: Runner, label: str, *others: Any
) -> Iterator[Any]:
    """`encode` of each record. Says which images with any content came out as one region."""
    collapsed = []
    for key, result in run.each(partial(_with_collapse, encode), source, label, *others):
        collapsed += [key] if key is not None else []
        yield result
    if collapsed:
        log.warning(
            "%d of %d images came out as a single region: %s",
            *(len(collapsed), len(source.keys), some(collapsed)),
        )


def _with_collapse(encode: Callable[..., Any], record: Record, *others: Any) -> tuple[Any, Any]:
    collapsed = False
    if record.kind.has_labels and not record.notes.get("flat"):
        labels = record.arrays["labels"]
        highest = labels.max()
        collapsed = highest != VOID and not ((labels != highest) & (labels != VOID)).any()
    return record.key if collapsed else None, encode(record, *others)


# A PNG holds topics' labels without their model, and a hierarchy as its contour map.
_SHOWN_AS = {
    Kind.TOPICS: Kind.LABELS,
    Kind.TOKEN_TOPICS: Kind.LABELS,
    Kind.HIERARCHY: Kind.BOUNDARIES,
}


def _as_maps(source: Source) -> Source:
    header = source.header
    shown = replace(header, kind=_SHOWN_AS.get(header.kind, header.kind))
    if header.kind != Kind.HIERARCHY:
        return replace(source, header=shown)
    facts = replace(header.facts, thin=True, of_hierarchy=True)
    return source.derive(replace(shown, facts=facts), _contours)


def _contours(record: Record) -> Record:
    from tmseg.maps.cuts import contour_map

    strength = to_strength(contour_map(Hierarchy.of(record)))
    return replace(record, kind=Kind.BOUNDARIES, arrays={"strength": strength})
