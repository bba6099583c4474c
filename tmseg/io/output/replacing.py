"""The one rule for replacing a file: only an empty one, or tmseg's own unedited output, may go."""

import json
import stat
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from tmseg.core.errors import DataError
from tmseg.core.header import Kind
from tmseg.io.artifacts.schema import TAUGHT_KINDS
from tmseg.io.output.layouts import origin_by_layout
from tmseg.io.output.marks import is_untouched, mark_in
from tmseg.io.output.seals import Origin, sealed_origin

# The kind of a table, page or plot. Labels, boundaries and annotations each have their own.
REPORT = "report"
# The kind of a mask that was drawn in `paint`, and the name of the model that its mark gives.
PAINTED = "painted"
_ZIP64_VERSION = 45


def is_read_only(path: Path) -> bool:
    """Whether the file's mode forbids writing. Trying would not tell, since root always may."""
    return not path.stat().st_mode & stat.S_IWUSR


def check_ours(path: Path, kind: str) -> None:
    """Refuse a file that a result of this `kind` may not replace."""
    if path.is_dir():
        raise DataError(f"{path}: this is a folder, but a file is to be written there")
    if path.is_file() and is_read_only(path):
        raise DataError(f"{path} is read-only; choose another output")
    if not (path.is_file() and path.stat().st_size):
        return
    origin = _origin(path)
    if origin is None:
        raise DataError(f"{path}: tmseg did not write this file and will not replace it")
    if origin.edited:
        raise DataError(f"{path} was edited since tmseg wrote it; move it away")
    if origin.kind not in (None, kind):
        raise DataError(
            f"{path} holds another kind of result ({origin.kind}); choose another output"
        )


def _origin(path: Path) -> Origin | None:
    if path.suffix.lower() == ".npz":
        return _artifact_origin(path)
    if path.suffix.lower() == ".png":
        return _png_origin(path)
    return sealed_origin(path) or origin_by_layout(path)


def _png_origin(path: Path) -> Origin | None:
    if not (mark := mark_in(path)):
        return None
    held = mark.get("shows", mark.get("kind"))
    if mark.get("facts", {}).get("model") == PAINTED:
        held = PAINTED
    if "digest" not in mark and held in (Kind.LABELS, Kind.BOUNDARIES):
        raise DataError(f"{path} is from tmseg 0.1.0 and may have been edited; move it away")
    is_edited = "digest" in mark and not is_untouched(path)
    return Origin(REPORT if held == "picture" else held, is_edited)


def _artifact_origin(path: Path) -> Origin | None:
    if not _manifest(path):
        return None
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    # tmseg writes the manifest last, and NumPy, which would save a changed copy, forces ZIP64.
    is_resaved = members[0].extract_version >= _ZIP64_VERSION
    return Origin(None, is_resaved or members[-1].filename != "manifest.npy")


def _manifest(file: Path | IO[bytes]) -> dict[str, Any]:
    """Empty unless the file is an artifact."""
    try:
        with zipfile.ZipFile(file) as archive, archive.open("manifest.npy") as member:
            manifest = json.loads(np.lib.format.read_array(member).item())
        return manifest if manifest["format"] == "tmseg" else {}
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        return {}


def check_keeps_models(path: Path, kind: str, has_images: bool) -> None:
    """Only a model replaces a saved model, and one learnt from truth only one of its kind."""
    held = _manifest(path) if path.suffix.lower() == ".npz" and path.is_file() else {}
    if not held:
        return
    if held["kind"] in TAUGHT_KINDS:
        is_lost = kind != held["kind"]
    elif not held["keys"]:
        is_lost = has_images
    else:
        # `fit-lda` and `relabel` store their model together with its images' labels.
        is_fit = held["kind"] == Kind.TOPICS or held["facts"].get("relabel")
        is_lost = is_fit and held["kind"] not in (kind, Kind.LABELS) and has_images
    if is_lost:
        raise DataError(
            f"{path} holds a {held['kind']} model, which {kind} never replace; rename one"
        )


def check_artifact_keeps_models(path: Path, content: IO[bytes]) -> None:
    """The same, for an artifact that is ready to be put in place."""
    if path.suffix.lower() == ".npz" and (new := _manifest(content)):
        check_keeps_models(path, new["kind"], bool(new["keys"]))
