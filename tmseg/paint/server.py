"""The routes that the page calls."""

import mimetypes
from functools import partial
from typing import Any

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from tmseg.core.errors import DataError, TmsegError
from tmseg.core.header import ClassList, LabelClass
from tmseg.io.masks.class_lists import colour_of, is_void
from tmseg.paint import pictures
from tmseg.paint.edits import drawing, region_of, require
from tmseg.paint.fields import WHOLE_SIDE
from tmseg.paint.guards import HEADERS, MOST_REQUEST_BYTES
from tmseg.paint.library import UnknownImageError
from tmseg.paint.preview import NothingToLearnError, Preview
from tmseg.paint.region import Region
from tmseg.paint.store import ConflictError, Store
from tmseg.paint.training import Training

_STATUSES: dict[type, int] = {ConflictError: 409, UnknownImageError: 404}
_THUMBNAIL_SIDE = 112
_NO_IMAGES = "There are no images yet. Put some in the folder, and reload this page."


def _listed(classes: ClassList) -> list[dict[str, str]]:
    return [{"name": c.name, "colour": "#" + bytes(c.colour or (255,) * 3).hex()} for c in classes]


def _classes(listed: list[dict[str, str]]) -> ClassList:
    codes = (each.get("colour") for each in listed)
    colours = (colour_of(int(code[1:], 16)) if code else None for code in codes)
    return tuple(map(LabelClass, range(len(listed)), (each["name"] for each in listed), colours))


def application(store: Store, preview: Preview, training: Training) -> Flask:
    mimetypes.add_type(
        "text/javascript", ".js"
    )  # Windows may say otherwise, and modules then fail.
    app, library = Flask(__name__, static_url_path="", static_folder="page"), store.library
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    png, text = partial(Response, mimetype="image/png"), partial(Response, mimetype="text/plain")

    def asked(given: Any) -> tuple[str, Region]:
        image = library.image(given["key"])
        return image.key, region_of(given, image.size)

    def drawn() -> list[str | None]:
        return list(dict.fromkeys(map(library.file_key, store.drawn())))

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.endpoint == "thumbnail":
            response.headers["Cache-Control"] = "private, max-age=3600"
        return response

    @app.errorhandler(Exception)
    def explained(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return text(error.name, error.code)
        if isinstance(error, TmsegError):
            return text(error.message, _STATUSES.get(type(error), 422))
        if isinstance(error, OSError):
            return text(f"{error.filename}: {error.strerror}.", 500)
        if isinstance(error, LookupError | TypeError | ValueError | AttributeError | OverflowError):
            return text(f"The request is malformed: {error!r}", 400)
        raise error

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/session")
    def session() -> dict[str, Any]:
        return {
            "images": library.keys(),
            "drawn": drawn(),
            "classes": _listed(store.classes()),
            "objects": store.objects,
            "masks": str(store.folder.resolve()),
            "whole_side": WHOLE_SIDE,
            "advice": "" if library.files else _NO_IMAGES,
        }

    @app.post("/classes")
    def classes() -> dict[str, Any]:
        new, before = (_classes(request.get_json()[name]) for name in ("classes", "before"))
        require(len(new) >= len(before))
        if any(is_void(each.name.strip()) for each in set(new) - set(before)):
            raise DataError("That name stands for unpainted pixels; choose another.")
        store.set_classes(new, before)
        return {"classes": _listed(store.classes())}

    @app.get("/image")
    def image() -> dict[str, Any]:
        found = library.image(request.args["key"])
        source, sheet = library.source(found.key), store.sheet(found.key)
        chosen = found.chosen(source.settings.bands)
        names = [found.names[n - 1] if found.names else f"Band {n}" for n in chosen]
        return {
            "key": found.key,
            "file": library.file_key(found.key),
            "planes": source.keys,
            "height": found.size[0],
            "width": found.size[1],
            "bands": names,
            "revision": sheet.revision,
            "locked": sheet.locked,
        }

    @app.get("/thumbnail")
    def thumbnail() -> Response:
        return png(pictures.picture_png(library.thumbnail(request.args["key"], _THUMBNAIL_SIDE)))

    @app.get("/picture")
    def picture() -> Response:
        shown = [int(band) for band in request.args["bands"].split(",")]
        require(len(shown) == 3)
        black, white = (float(request.args[name]) for name in ("black", "white"))
        return png(pictures.picture_png(library.bands(*asked(request.args), shown), black, white))

    @app.get("/mask")
    def mask() -> Response:
        key, region = asked(request.args)
        return png(pictures.labels_png(store.sheet(key).mask.read(region), store.classes()))

    @app.get("/prediction")
    def prediction() -> Response:
        style, found = request.args["style"], preview.predict(*asked(request.args))
        if style == "doubt":
            return png(pictures.doubt_png(found.doubt()))
        return png(pictures.labels_png(found.values(), store.classes(), style))

    @app.post("/edit")
    def edit() -> dict[str, Any]:
        given = request.get_json()
        key, change = library.image(given["key"]).key, given["tool"]
        if change == "accept":
            change = preview.shown(*asked(given)).added_to
        elif change not in ("undo", "redo"):
            change = drawing(given, len(store.classes()), store.objects)
        return {"revision": store.edit(key, given["revision"], change).revision, "drawn": drawn()}

    @app.post("/prepare")
    def prepare() -> dict[str, Any]:
        for key in request.get_json()["keys"][:2]:
            preview.prepare(library.image(key).key)
        return {}

    @app.get("/confidence")
    def confidence() -> Response:
        try:
            return app.json.response(preview.confidence(request.args["key"]))  # type: ignore[return-value]
        except NothingToLearnError:
            return app.json.response(None)  # type: ignore[return-value]

    @app.route("/training", methods=["GET", "POST"])
    def train() -> dict[str, Any]:
        if request.method == "POST":
            training.start()
        return training.state

    @app.post("/cancel")
    def cancel() -> dict[str, Any]:
        training.cancel()
        return {}

    return app
