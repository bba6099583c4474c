"""From the command's options to a running server."""

import logging
import os
import shlex
import socket
import sys
import threading
import webbrowser
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from werkzeug.serving import make_server

from tmseg.api import inputs
from tmseg.api.given import Given
from tmseg.api.learning import learn
from tmseg.core.commands.paint import DEFAULT_PORT
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Kind
from tmseg.core.settings.images import ImageSettings
from tmseg.io.keys.listing import IMAGE_SUFFIXES, find_files, walk
from tmseg.io.keys.splits import select
from tmseg.io.masks.class_lists import canonical, class_list, real_classes
from tmseg.io.output.destination import Destination
from tmseg.io.output.folder_index import ResultFinder
from tmseg.paint import class_file
from tmseg.paint.class_preview import ClassPreview
from tmseg.paint.fields import Fields
from tmseg.paint.guards import ADDRESS, Guard
from tmseg.paint.library import Library
from tmseg.paint.object_preview import ObjectPreview
from tmseg.paint.server import application
from tmseg.paint.store import Store
from tmseg.paint.training import Progress, Training

log = logging.getLogger(__name__)
_FOR_SEGMENT = "recursive", "only", "axes", "weights"
_FOR_LEARN = "axes", "weights", "bands", "objects", "features", "device", "seed", "jobs"


def run_paint(given: Given) -> None:
    guard = guarded_application(given)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log would hold the token.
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


def guarded_application(given: Given) -> Guard:
    given.refuse_network(given["features"] == "dinov2")
    folder = Path(given["masks"])
    output = given["output"] or str(folder / "model.npz")
    Destination(output, given.inputs, maps=False).check_for(Kind.CLASSES)
    settings = ImageSettings(bands=given["bands"], axes=given["axes"])
    store = Store(folder, Library(partial(_image_files, given), settings), given["objects"])
    _check_folder(folder, store.objects)
    _begin(store, given)
    network = replace(given.run.network(), threads=given.run.workers.threads)
    backbone = network if given["features"] == "dinov2" else given.run.backbone("texture")
    training = Training(partial(_train, store, given, output))
    preview = (ObjectPreview if store.objects else ClassPreview)(Fields(store, backbone))
    return Guard(application(store, preview, training))


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise SettingError(f"--port {port}: {os.strerror(error.errno or 0)}") from error


def _image_files(given: Given) -> dict[str, Path]:
    paths, recursive, masks = given["images"], given["recursive"], Path(given["masks"]).resolve()
    if all(path.is_dir() and not any(walk(path, IMAGE_SUFFIXES, True)) for path in paths):
        return {}
    is_result = ResultFinder(paths).is_result
    files = find_files(paths, IMAGE_SUFFIXES, recursive, is_result)
    if any(folder.resolve().is_relative_to(masks) for folder in {f.parent for f in files.values()}):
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


def _begin(store: Store, given: Given) -> None:
    """Give the folder the classes and the masks to start from."""
    classes, truth = given.names or (), None
    if given["truth"]:
        listing = {name: given[name] for name in ("recursive", "only")}
        images = inputs.images_read_with(given, store.library.settings, listing)
        truth = inputs.truth_for(given, images, complete=False, expected=Kind.LABELS, strokes=True)
        if not truth.classes:
            raise DataError(f"{given['truth']}: its ids are not classes; give --names or --objects")
        classes = truth.classes
    listed = [each._replace(name=class_file.listable(each.name)) for each in real_classes(classes)]
    if store.objects:  # The background comes first.
        names = [each.name for each in listed if canonical(each.name) != "background"]
        listed = list(class_list(["background", *(names or ["object"])]) or ())
    if listed and not store.classes():
        store.set_classes(listed, ())
    elif given.names and {each.name for each in listed} - {each.name for each in store.classes()}:
        log.warning("%s has its own classes by now, which stand in for --names", store.folder)
    if truth:
        store.start_from(truth)


def _train(store: Store, given: Given, output: str, progress: Progress) -> dict[str, Any]:
    store.copy_starting_masks(partial(progress, 0))
    if not (drawn := store.drawn()):
        raise DataError("Draw on an image first.")
    images = {key: store.library.files[key] for key in map(store.library.file_key, drawn) if key}
    options = {name: given.chosen[name] for name in _FOR_LEARN if name in given.chosen}
    model = learn(images, store.folder, output=output, progress=progress, **options)
    flags = [part for name in _FOR_SEGMENT if given[name] for part in (f"--{name}", given[name])]
    words = ["tmseg", "segment", *given["images"], *flags, "--model", output, "-o", "labels/"]
    scores = {f"{name} IoU": iou for name, iou in model.ious.items()}
    scores |= {name.replace("_", " "): score for name, score in model.scores.items()}
    return {
        "message": f"Saved {output}. The held-out scores are for drawn pixels only, so strokes "
        "flatter them. Apply it with the command below.",
        "command": shlex.join(str(word) for word in words if word is not True),
        "scores": [[name, "too little" if x is None else f"{x:.3f}"] for name, x in scores.items()],
    }
