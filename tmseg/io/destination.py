"""Where a batch goes: an artifact, one PNG, or a folder of PNGs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from tmseg.errors import SettingError
from tmseg.io.artifact import write_artifact
from tmseg.io.output import Inputs, is_stream, nameless_file, whole_file
from tmseg.io.png import encode_record
from tmseg.io.png_folder import INDEX, check_folder, write_folder
from tmseg.records import Batch, Hierarchy, Record, to_strength


def folder_named(output: str) -> Path | None:
    """The folder, if the output is one. Its index stands for it, so Make can pass its target."""
    path = Path(output)
    if path.name == INDEX:
        return path.parent
    return path if output != "-" and (output.endswith(("/", "\\")) or path.is_dir()) else None


class Destination:
    """An `-o` value. `maps` says whether the batch can be shown as PNGs."""

    def __init__(self, output: str, inputs: Inputs, maps: bool = True) -> None:
        self.path, self.folder, self.inputs = Path(output), folder_named(output), inputs
        suffix = self.path.suffix.lower()
        self.single = not self.folder and suffix == ".png"
        as_pngs = bool(self.folder or self.single)
        if not (maps if as_pngs else suffix == ".npz" or is_stream(self.path)):
            forms = "FILE.npz, FILE.png or FOLDER/ (with the slash)" if maps else "FILE.npz"
            raise SettingError(f"-o {output}: the output must be {forms}")

    def check(self, keys: Sequence[str], some_may_drop: bool = False) -> None:
        """Refuse before the long work what would be refused after it."""
        if self.folder:
            check_folder(self.folder, keys, self.inputs)
        self.inputs.protect(self.path)
        if self.single and len(keys) > 1 and not some_may_drop:
            raise SettingError(f"-o {self.path} holds one image, not {len(keys)}; name a FOLDER/")

    @contextmanager
    def writer(self) -> Iterator[Callable[[Batch], None]]:
        if self.folder:
            nameless_file(self.folder.absolute()).close()
            yield partial(self._write_folder, self.folder)
        else:
            with whole_file(self.path, self.inputs) as file:
                yield partial(self._write_png if self.single else write_artifact, file=file)

    def _write_folder(self, folder: Path, batch: Batch) -> None:
        maps = _as_maps(batch)
        pngs = ((r.key, encode_record(maps.header, r, in_folder=True)) for r in maps.records)
        write_folder(folder, maps.header, pngs, self.inputs)

    def _write_png(self, batch: Batch, file: IO[bytes]) -> None:
        maps, keys = _as_maps(batch), []
        for record in maps.records:
            keys.append(record.key)
            self.check(keys)
            file.write(encode_record(maps.header, record, in_folder=False))


def _as_maps(batch: Batch) -> Batch:
    """A PNG holds topics' labels without their model, and a hierarchy as its contour map."""
    header = batch.header
    if header.kind == "hierarchy":
        header = replace(header, kind="boundaries", facts=header.facts | {"thin": True})
        return Batch(header, map(_contours, batch.records))
    return Batch(
        replace(header, kind="labels") if header.kind == "topics" else header, batch.records
    )


def _contours(record: Record) -> Record:
    from tmseg.maps.cuts import contour_map

    return replace(record, arrays={"strength": to_strength(contour_map(Hierarchy.of(record)))})
