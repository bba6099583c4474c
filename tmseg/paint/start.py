"""From the command's options to a running server."""

import logging
import os
import shlex
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from werkzeug.serving import make_server

from tmseg.api import inputs
from tmseg.api.given import Given
from tmseg.api.learning import learn
from tmseg.core.commands.paint import DEFAULT_PORT
from tmseg.core.errors import DataError, SettingError
from tmseg.core.header import Kind, LabelClass
from tmseg.core.settings.images import ImageSettings
from tmseg.io.keys.listing import IMAGE_SUFFIXES, find_files, walk
from tmseg.io.keys.splits import select
from tmseg.io.masks.class_lists import canonical, real_classes
from tmseg.io.output.destination import Destination
from tmseg.io.output.folder_index import ResultFinder
from tmseg.paint import class_file
from tmseg.paint.class_preview import ClassPreview
from tmseg.paint.fields import Fields
from tmseg.paint.guards import ADDRESS, Guard
from tmseg.paint.library import Library
from tmseg.paint.object_preview import ObjectPreview
from tmseg.paint.recent import Recent
from tmseg.paint.server import application
from tmseg.paint.store import Store
from tmseg.paint.training import Progress, Training

log = logging.getLogger(__name__)
_FOR_SEGMENT = "recursive", "only", "axes", "weights"
_FOR_LEARN = "axes", "weights", "bands", "objects", "features", "device", "seed", "jobs"
_BACKGROUND_COLOUR = 40, 44, 52
_DIVERGED = "The original of {} has changed since you edited it; your version was used."


def run_paint(given: Given) -> None:
    """Serve the page until the process is stopped."""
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
    """The server as a WSGI application, with the folder of masks checked and set up."""
    given.refuse_network(given["features"] == "dinov2")
    folder = Path(given["masks"])
    output = given["output"] or str(folder / "model.npz")
    Destination(output, given.inputs, maps=False).check_for(Kind.CLASSES)
    settings = ImageSettings(bands=given["bands"], axes=given["axes"])
    store = Store(folder, Library(_ImageFinder(given), settings), given["objects"])
    _check_folder(folder, store.objects)
    _set_up_folder(store, given)
    network = replace(given.run.network(), threads=given.run.workers.threads)
    backbone = network if given["features"] == "dinov2" else given.run.backbone("texture")
    training = Training(partial(_train, store, given, output), store.stamp)
    preview = (ObjectPreview if store.objects else ClassPreview)(Fields(store, backbone))
    return Guard(application(store, preview, training))


def _listening(port: int | None) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise SettingError(f"--port {port}: {os.strerror(error.errno or 0)}") from error


class _ImageFinder:
    """Lists the images by key. The costly checks are made again only when the files change."""

    def __init__(self, given: Given) -> None:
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


def _set_up_folder(store: Store, given: Given) -> None:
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


def _train(store: Store, given: Given, output: str, progress: Progress) -> dict[str, Any]:
    library, images = store.library, {}
    for key in (drawn := store.save_all(partial(progress, 0))):
        with library.noting_problems(key):
            library.thumbnail(key, 8)
            file = library.file_key(key) or key
            images[file] = library.files[file]
    if not images:
        raise DataError("Draw on an image first.")
    stamp, options = store.stamp(), {n: given.chosen[n] for n in _FOR_LEARN if n in given.chosen}
    model = learn(images, store.folder, output=output, progress=progress, **options)
    flags = [part for name in _FOR_SEGMENT if given[name] for part in (f"--{name}", given[name])]
    names = (f"labels{f'-{number}' * (number > 1)}/" for number in count(1))
    labels = next(name for name in names if not Path(name).exists())
    words = ["tmseg", "segment", *given["images"], *flags, "--skip-bad", "--model", output]
    scores = {f"{name} IoU": iou for name, iou in model.ious.items()}
    scores |= {name.replace("_", " "): score for name, score in model.scores.items()}
    notes = [f"Left out: {each}." for each in (store.unfit_originals | library.problems).values()]
    notes += [_DIVERGED.format(key) for key in drawn if store.open(key).has_diverged]
    return {
        "stamp": stamp,
        "message": f"Saved {output}. The held-out scores are for drawn pixels only, so strokes "
        "flatter them. Apply it with the command below. " + " ".join(notes),
        "command": shlex.join(str(word) for word in [*words, "-o", labels] if word is not True),
        "scores": [[name, "too little" if x is None else f"{x:.3f}"] for name, x in scores.items()],
    }
