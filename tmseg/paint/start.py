"""From the command's options to a running server."""

import logging
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from werkzeug.serving import make_server

from tmseg.api import inputs
from tmseg.api.invocation import Invocation, request_of
from tmseg.core.commands.paint import DEFAULT_PORT
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Kind, LabelClass
from tmseg.core.settings.images import ImageSettings
from tmseg.core.settings.measuring import RegionSettings
from tmseg.io.keys.listing import IMAGE_SUFFIXES, find_files, walk
from tmseg.io.keys.splits import select
from tmseg.io.masks.class_lists import canonical, real_classes
from tmseg.io.output.destination import Destination
from tmseg.io.output.folder_index import ResultFinder
from tmseg.paint import class_file
from tmseg.paint.fields import Fields
from tmseg.paint.finishing import FOR_LEARN, Finishing
from tmseg.paint.guards import ADDRESS, Guard
from tmseg.paint.library import Library
from tmseg.paint.model_preview import ModelPreview
from tmseg.paint.previews import Previews
from tmseg.paint.quick_preview import QuickPreview
from tmseg.paint.recent import Recent
from tmseg.paint.server import application
from tmseg.paint.store import Store
from tmseg.paint.teaching import Teacher
from tmseg.segmenters.objects import ObjectSegmenter, shipped_model
from tmseg.segmenters.saved import load_model

log = logging.getLogger(__name__)
_BACKGROUND_COLOUR = 40, 44, 52


def run_paint(given: Invocation) -> None:
    """Serve the page until the process is stopped."""
    # Ctrl-C ends the background's thread without its clean-up, so this one removes its files.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        tempfile.tempdir = scratch
        try:
            _serve(given)
        finally:
            tempfile.tempdir = None


def _serve(given: Invocation) -> None:
    guard = guarded_application(given)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would hold the token.
    # Each teaching in the background would print a whole report.
    logging.getLogger("tmseg").setLevel(logging.WARNING)
    with _listening(given["port"]) as listener:
        port = listener.getsockname()[1]
        server = make_server(ADDRESS, port, guard, threaded=True, fd=listener.fileno())
    assert given.shell
    given.shell.show(f"http://{ADDRESS}:{port}/{guard.token}/\n")
    # With no display, Python would start a text browser in this terminal.
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {
        *os.environ
    }
    if has_display and not given["no_browser"]:
        address = f"http://{ADDRESS}:{port}/{guard.ticket}"
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()


def guarded_application(given: Invocation, teach_in_background: bool = True) -> Guard:
    """The server as a WSGI application, with the folder of masks checked and set up."""
    given.refuse_network(given["features"] == "dinov2")
    given.settings(RegionSettings)  # A bad --pixel-size is refused now, and not after the work.
    folder = Path(given["masks"])
    output = given["output"] or str(folder / "model.npz")
    Destination(output, given.inputs, maps=False).check_for(Kind.CLASSES)
    settings = ImageSettings(bands=given["bands"], axes=given["axes"])
    store = Store(folder, Library(_ImageFinder(given), settings), given["objects"])
    _check_folder(folder, store.objects)
    _set_up_folder(store, given)
    threads = given.run.workers.threads
    network = replace(given.run.network(), threads=threads)
    backbone = network if given["features"] == "dinov2" else given.run.backbone("texture")
    options = {name: given.chosen[name] for name in FOR_LEARN if name in given.chosen}
    teacher = Teacher(store, options, threads)
    finishing, shipped = Finishing(store, given, output, teacher), None
    if store.objects:
        request = request_of("segment", {"bands": given["bands"], "axes": given["axes"]})
        model = load_model(shipped_model(), request, given.run.workers)
        assert isinstance(model, ObjectSegmenter)
        shipped = ModelPreview(store, model, is_taught=False)
    previews = Previews(QuickPreview(Fields(store, backbone)), teacher, shipped)
    finishing.restore()
    if teach_in_background:
        threading.Thread(target=previews.work_ahead, daemon=True).start()
    return Guard(application(store, previews, finishing))


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise SettingError(f"--port {port}: {os.strerror(error.errno or 0)}") from error


class _ImageFinder:
    """Lists the images by key. The costly checks are made again only when the files change."""

    def __init__(self, given: Invocation) -> None:
        self._given, self._listed = given, Recent(1)

    def __call__(self) -> dict[str, Path]:
        paths, recursive = self._given["images"], self._given["recursive"]
        files = [walk(path, IMAGE_SUFFIXES, True) if path.is_dir() else [path] for path in paths]
        if not (found := tuple(chain(*files))):
            return {}
        return self._listed.get(found, partial(self._checked, paths, recursive))

    def _checked(self, paths: Sequence[Path], recursive: bool) -> dict[str, Path]:
        given, masks = self._given, Path(self._given["masks"]).resolve()
        files = find_files(paths, IMAGE_SUFFIXES, recursive, ResultFinder(paths).is_result)
        if any(each.resolve().is_relative_to(masks) for each in {f.parent for f in files.values()}):
            raise SettingError(f"--masks {given['masks']} holds the images; choose another folder")
        return {key: files[key] for key in select(files, given["only"], str(paths[0]))}


def _check_folder(folder: Path, objects: bool) -> None:
    if class_file.is_ours(folder, not objects):
        raise SettingError(f"{folder} was painted {'without' if objects else 'with'} --objects")
    has_masks = folder.exists() and any(walk(folder, IMAGE_SUFFIXES, True))
    if has_masks and not class_file.is_ours(folder, objects):
        raise DataError(
            f"{folder} holds files that tmseg paint did not write; to start from such masks, give "
            "them as --truth, and another folder as --masks"
        )


def _set_up_folder(store: Store, given: Invocation) -> None:
    """Give the folder the classes and the masks to start from."""
    classes, truth = given.names or (), None
    if given["truth"]:
        listing = {name: given[name] for name in ("recursive", "only")} | {"skip_bad": True}
        images = inputs.images_read_with(given, store.library.settings, listing)
        truth = inputs.truth_for(given, images, complete=False, expected=Kind.LABELS, strokes=True)
        if not truth.classes:
            raise DataError(f"{given['truth']}: its ids are not classes; give --names or --objects")
        classes = truth.classes
    listed = [each._replace(name=class_file.listable(each.name)) for each in real_classes(classes)]
    if store.objects:  # The background comes first.
        names = [each.name for each in listed if canonical(each.name) != "background"]
        listed = [LabelClass(0, "background", _BACKGROUND_COLOUR)]
        listed += [LabelClass(id_, name) for id_, name in enumerate(names or ["object"], 1)]
    if listed and not store.classes():
        with store.writing():
            store.set_classes(listed)
    elif given.names and {each.name for each in listed} - {each.name for each in store.classes()}:
        log.warning("%s has its own classes by now, which stand in for --names", store.folder)
    if truth:
        with store.writing():
            store.start_from(truth, images.keys)
        for problem in store.unfit_originals.values():
            log.warning("%s; that mask is left out", problem)
