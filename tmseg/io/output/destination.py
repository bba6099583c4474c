"""Where a stage's result goes: an artifact, one PNG, or a folder of PNGs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tmseg.core.errors import SettingError
from tmseg.core.header import Header, Kind
from tmseg.core.records import Hierarchy, Record, Source, to_strength
from tmseg.io.artifacts.archive import pack, write_artifact
from tmseg.io.output.files import Inputs, check_writable, is_stream, whole_file
from tmseg.io.output.folder_contents import COMMON
from tmseg.io.output.folder_index import INDEX
from tmseg.io.output.folders import OutputFolder
from tmseg.io.output.png_writer import encode_record
from tmseg.io.output.replacing import check_keeps_models

# Where a folder keeps the model that was fitted for it.
KEPT_MODEL = "tmseg-model.npz"


class Writer(NamedTuple):
    """An open output. Workers `encode` each pending record, and `add` takes all the results."""

    pending: Source
    encode: Callable[..., Any]
    add: Callable[[Iterator[Any]], None]
    extras: Sequence[Callable[[str], Any]] = ()  # By key, further arguments of `encode`.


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
        self.check_for(kind, bool(planned.keys))
        return None

    def check_for(self, kind: Kind | None, has_images: bool = False) -> None:
        """Refuse a file that cannot take this kind of result, or with None, any."""
        if not is_stream(self.path):
            check_writable(self.path, self.inputs, _SHOWN_AS.get(kind, kind) if kind else "")
            if kind:
                check_keeps_models(self.path, kind, has_images)

    def open(
        self, source: Source, recipe: str | None, common: Mapping[str, bytes]
    ) -> AbstractContextManager[Writer]:
        """The output appears when the block ends well. A folder also gets the `common` files."""
        if self.folder:
            return self._folder_writer(_as_maps(source), recipe, common)
        return self._file_writer(source)

    @contextmanager
    def _file_writer(self, source: Source) -> Iterator[Writer]:
        self.check(source)
        kind = source.header.kind

        def add_png(pngs: Iterator[bytes]) -> None:
            file.write(next(pngs))
            if next(pngs, None):
                raise self._too_many(len(source.keys))

        with whole_file(self.path, self.inputs, _SHOWN_AS.get(kind, kind)) as file:
            if self._is_png:
                maps = _as_maps(source)
                yield Writer(maps, partial(encode_record, maps.header), add_png)
            else:
                yield Writer(source, pack, lambda packed: write_artifact(source, packed, file))

    def _too_many(self, count: int) -> SettingError:
        return SettingError(f"-o {self.path} holds one image, not {count}; name a FOLDER/")

    @contextmanager
    def _folder_writer(
        self, source: Source, recipe: str | None, common: Mapping[str, bytes]
    ) -> Iterator[Writer]:
        def add(results: Iterator[tuple[str, Any, bytes]]) -> None:
            for key, made, data in results:
                folder.add(key, {f"{key}.png": data}, made)

        header = source.header
        target = self.output_folder(header.kind, recipe or header.recipe(), common)
        with target.open(source) as folder:
            if common:
                folder.add(COMMON, common)
            pending = replace(source, keys=folder.pending, resumed=folder.pending != source.keys)
            made: list[Any] = [lambda key: partial(dict, folder.made(key))]
            yield Writer(pending, partial(_folder_png, header), add, made)
            folder.finish(header)


def _folder_png(header: Header, record: Record, made: dict[str, Any]) -> tuple[str, Any, bytes]:
    return record.key, made, encode_record(header, record, made)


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
