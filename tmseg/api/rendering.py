"""`render`."""

import logging
from pathlib import Path
from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given_maps import Maps
from tmseg.api.invocation import Invocation, call
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.records import Source
from tmseg.core.settings.rendering import RenderSettings
from tmseg.core.settings.scoring import ScoreSettings
from tmseg.io.artifacts.schema import MADE_BY
from tmseg.io.images.sources import PathName
from tmseg.io.output.destination import folder_named
from tmseg.io.output.files import whole_file
from tmseg.io.output.folders import OutputFolder
from tmseg.stages.rendering import Rendering, drawable

log = logging.getLogger(__name__)


def render(labels: Maps, output: PathName, **options: Any) -> None:
    """Draw overlays, a contact sheet or a report, as `tmseg render` does.

    Example:
        >>> import numpy as np, tmseg
        >>> labels = np.array([[1, 1, 0, 1], [1, 1, 0, 1]])
        >>> tmseg.render(labels, "overlay.png")
    """
    call("render", options, source=labels, output=output)


def run_render(given: Invocation) -> None:
    """The job behind the command and the call. The output's name decides what is drawn."""
    path, folder = Path(given["output"]), folder_named(given["output"])
    form = "folder" if folder else path.suffix.lower()
    if form not in ("folder", ".png", ".html"):
        raise SettingError(f"-o {path}: the output must be FOLDER/, FILE.png or FILE.html")
    settings, stored = given.settings(RenderSettings), inputs.source(given, *MADE_BY)
    given.refuse_network(not stored.keys and stored.header.facts.network)
    images = inputs.images_for(given, stored)
    source = drawable(stored, images, given.run)
    if form == ".png" and len(source.keys) == 1 and not (given.has("truth") or settings.columns):
        form = "overlay"
    _refuse_unused(given, source, form)
    truth = inputs.truth_for(given, source) if given.has("truth") else None
    drawing = Rendering(source, images, settings, given.run, truth, given.settings(ScoreSettings))
    if folder:
        pictures, rules = drawing.as_pictures(), outputs.folder_rules(given)
        target = OutputFolder(folder, Kind.PICTURES, pictures.header.recipe(), given.inputs, *rules)
        with target.open(pictures) as held:
            for key, data in drawing.overlays(held.pending):
                held.add(key, {f"{key}.png": data})
            held.finish(pictures.header)
        return
    with whole_file(path, given.inputs) as file:
        if form == "overlay":
            file.write(dict(drawing.overlays(source.keys, in_folder=False))[source.keys[0]])
        else:
            file.write(drawing.sheet() if form == ".png" else drawing.report().encode())


def _refuse_unused(given: Invocation, source: Source, form: str) -> None:
    """Refuse each given option that would change nothing in this form of output."""
    kind = source.header.kind
    given.refuse(["patch"], "changes no picture")
    if not given.has("truth"):
        given.refuse(["match"], "needs --truth")
    if form != "folder":
        given.refuse(("clean", "resume"), "needs a folder as the output")
    if form in ("folder", "overlay"):
        given.refuse(("truth", "limit", "order"), "is for a contact sheet or a report")
        if "max_side" in given.flags:
            log.warning("--max-side does not apply: overlays have the images' full size")
    if form != ".png":
        given.refuse(["columns"], "is for a contact sheet, FILE.png")
    if not (kind.has_labels or kind == Kind.WORDS):
        given.refuse(("outline", "opacity"), f"is for labels, and {source.name} holds {kind}")
    if not kind.has_labels:
        regional = "numbers", "keep", "min_area", "min_size", "drop_edge"
        given.refuse(regional, f"is for labels, and {source.name} holds {kind}")
