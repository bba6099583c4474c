"""`render`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from tmseg.api import inputs, outputs
from tmseg.api.given import Given, call
from tmseg.api.given_maps import Maps
from tmseg.core.errors import SettingError
from tmseg.core.header import Kind
from tmseg.core.settings.rendering import RenderSettings
from tmseg.io.artifacts.schema import MADE_BY
from tmseg.io.images.sources import PathName
from tmseg.io.output.destination import folder_named
from tmseg.io.output.files import whole_file
from tmseg.io.output.folders import OutputFolder
from tmseg.stages import rendering

log = logging.getLogger(__name__)


def render(labels: Maps, output: PathName, **options: Any) -> None:
    """Draw overlays, a contact sheet or a report, as `tmseg render` does."""
    call("render", options, source=labels, output=output)


def run_render(given: Given) -> None:
    path, folder = Path(given["output"]), folder_named(given["output"])
    if not folder and path.suffix.lower() not in (".png", ".html"):
        raise SettingError(f"-o {path}: the output must be FOLDER/, FILE.png or FILE.html")
    settings = given.settings(RenderSettings)
    source = inputs.source(given, *MADE_BY)
    images = inputs.images_for(given, source)
    source = rendering.drawable(source, images, given.run)
    truth = inputs.truth_for(given, source) if given.has("truth") else None
    if folder:
        header = source.header.after("render", {}, Kind.PICTURES)
        rules = outputs.folder_rules(given)
        with OutputFolder(folder, header.kind, header.recipe(), given.inputs, *rules).open(
            source
        ) as held:
            pending = replace(source, keys=held.pending)
            for key, data in rendering.overlay_pngs(pending, images, given.run):
                held.add(key, {f"{key}.png": data})
            held.finish(header)
        return
    shown = source, images, truth, given["match"], settings, given.run
    with whole_file(path, given.inputs) as file:
        is_sheet = path.suffix.lower() == ".png"
        file.write(rendering.sheet_png(*shown) if is_sheet else rendering.report(*shown).encode())
    if len(source.keys) > settings.limit:
        log.info("%s shows %d of %d images; see --limit", path, settings.limit, len(source.keys))
