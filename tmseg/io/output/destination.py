"""Where a stage's result goes: an artifact, one PNG or TIFF, or a folder of those."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.core.settings.images import MAX_PIXELS
from tmseg.io.output.files import Inputs, check_writable, is_stream
from tmseg.io.output.folder_index import INDEX
from tmseg.io.output.folders import OutputFolder
from tmseg.io.output.replacing import check_keeps_models

# Where a folder keeps the model that was fitted for it.
KEPT_MODEL = "tmseg-model.npz"
_PICTURE_FORMATS = {".png": "png", ".tif": "tiff", ".tiff": "tiff"}
# A picture holds topics' labels without their model, and a hierarchy as its contour map.
_SHOWN_AS = {
    Kind.TOPICS: Kind.LABELS,
    Kind.TOKEN_TOPICS: Kind.LABELS,
    Kind.HIERARCHY: Kind.BOUNDARIES,
}


def shown_kind(kind: Kind) -> Kind:
    return _SHOWN_AS.get(kind, kind)


def folder_named(output: str) -> Path | None:
    """The folder, if the output is one. Its index stands for it, so Make can pass its target."""
    path = Path(output)
    if path.name == INDEX:
        return path.parent
    return path if output != "-" and (output.endswith(("/", "\\")) or path.is_dir()) else None


@dataclass(frozen=True)
class Destination:
    """An `-o` value. `maps` says whether the result can be shown as pictures."""

    output: str
    inputs: Inputs = field(default_factory=Inputs)
    maps: bool = True
    clean: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        as_pictures = bool(self.folder or self.picture_format)
        is_artifact = self.path.suffix.lower() == ".npz" or is_stream(self.path)
        if not (self.maps if as_pictures else is_artifact):
            forms = "FILE.npz, .png, .tif or FOLDER/ (with the slash)" if self.maps else "FILE.npz"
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
    def picture_format(self) -> str | None:
        return None if self.folder else _PICTURE_FORMATS.get(self.path.suffix.lower())

    def output_folder(self, kind: Kind, recipe: str, common: Iterable[str] = ()) -> OutputFolder:
        assert self.folder
        shown = shown_kind(kind)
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
        if self.picture_format and len(planned.stacks()) > 1 and not planned.skip_bad:
            raise self.too_many(len(planned.stacks()))
        if self.picture_format == "png" and any(key in planned.planes for key in planned.keys):
            raise SettingError(f"-o {self.path} cannot hold a stack; name FILE.tif")
        may_skip = planned.skip_bad and len(planned.keys) > 1
        if self.picture_format != "tiff" and kind != Kind.PICTURES and not may_skip:
            for key in filter(planned.too_large.__contains__, planned.keys):
                raise DataError(
                    f"{key}: over {MAX_PIXELS:,} pixels, which only a TIFF can hold; "
                    "give -o FILE.tif or -o FOLDER/"
                )
        # A fit's result may turn out to hold its model, and so to be fit to replace one.
        self.check_for(kind, bool(planned.keys) and not kept)
        return None

    def check_for(self, kind: Kind | None, has_images: bool = False) -> None:
        """Refuse a file that cannot take this kind of result, or with None, any."""
        if not is_stream(self.path):
            check_writable(self.path, self.inputs, shown_kind(kind) if kind else "")
            if kind:
                check_keeps_models(self.path, kind, has_images)

    def too_many(self, count: int) -> SettingError:
        return SettingError(f"-o {self.path} holds one image, not {count}; name a FOLDER/")
