"""The routes that the page calls."""

import json
import mimetypes
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, request, send_file
from werkzeug.exceptions import HTTPException

from tmseg.core.errors import TmsegError
from tmseg.core.records import VOID
from tmseg.paint import pictures
from tmseg.paint.edits import ConflictError, Editor, region_of
from tmseg.paint.fields import WHOLE_SIDE
from tmseg.paint.finishing import Finishing
from tmseg.paint.guards import HEADERS, MOST_REQUEST_BYTES
from tmseg.paint.jobs import Jobs
from tmseg.paint.library import UnknownImageError
from tmseg.paint.previews import Previews
from tmseg.paint.region import Region
from tmseg.paint.scene import DeclinedError, FoundObjects
from tmseg.paint.store import Store

_STATUSES: dict[type, int] = {ConflictError: 409, UnknownImageError: 404}
# The status of an edit that the page is to drop, where it would try any other again.
_DECLINED = 410
_THUMBNAIL_SIDE = 112
# An image is finished once this share of it is painted. True masks often have unpainted borders.
_FINISHED_SHARE = 0.9
Json = dict[str, Any]


def _explained(error: Exception) -> Response:
    """An error as one line of text for the page."""
    text = partial(Response, mimetype="text/plain")
    if isinstance(error, HTTPException):
        return text(error.name, error.code)
    if isinstance(error, DeclinedError):
        return text(str(error), _DECLINED)
    if isinstance(error, TmsegError):
        return text(error.message, _STATUSES.get(type(error), 422))
    if isinstance(error, OSError):
        return text(f"{error.filename}: {error.strerror}.", 500)
    if isinstance(error, LookupError | TypeError | ValueError | AttributeError | OverflowError):
        return text(f"The request is malformed: {error!r}", 400)
    raise error


def _layer(values: np.ndarray) -> Response:
    """A map as little-endian int32, row by row. The page chooses how to show it."""
    content = zlib.compress(np.ascontiguousarray(values, "<i4").data, 1)
    return Response(content, 200, {"Content-Encoding": "deflate"}, "application/octet-stream")


def application(store: Store, previews: Previews, finishing: Finishing) -> Flask:
    """The page's files and routes. A `Guard` must stand in front of them."""
    # Windows may register another type for scripts, and a browser then refuses the modules.
    mimetypes.add_type("text/javascript", ".js")
    app = Flask(__name__, static_url_path="", static_folder="page")
    app.config["MAX_CONTENT_LENGTH"] = MOST_REQUEST_BYTES
    app.register_error_handler(Exception, _explained)
    library, editor, png = store.library, Editor(store), partial(Response, mimetype="image/png")
    teacher, jobs = previews.teacher, Jobs()

    def asked() -> tuple[str, Region]:
        image = library.image(request.args["key"])
        return image.key, region_of(request.args, image.size)

    def after_edit() -> Json:
        """What an edit may change, apart from its mask."""
        listed = [{"name": c.name, "colour": bytes(c.colour or ()).hex()} for c in store.classes()]
        problems = store.unfit_originals | library.problems
        return {"classes": listed, "drawn": store.drawn(), "problems": problems}

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.endpoint == "thumbnail":
            response.headers["Cache-Control"] = "private, max-age=3600"
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/session")
    def session() -> Json:
        fixed = {"objects": store.objects, "masks": str(store.folder.resolve())}
        return {"images": library.keys(), "whole_side": WHOLE_SIDE} | fixed | after_edit()

    @app.get("/image")
    def image() -> Json:
        found = library.image(request.args["key"])
        library.problems.pop(found.key, None)  # If it is still bad, its next use will find out.
        source, stored = library.source(found.key), store.open(found.key)
        chosen = found.chosen(source.settings.bands)
        return {
            "key": found.key,
            "file": library.file_key(found.key),
            "planes": source.keys,
            "height": found.size[0],
            "width": found.size[1],
            "bands": [found.names[n - 1] if found.names else f"Band {n}" for n in chosen],
            "revision": stored.revision,
            "locked": stored.locked,
            "diverged": stored.has_diverged,
        }

    @app.get("/thumbnail")
    def thumbnail() -> Response:
        return png(pictures.as_png(library.thumbnail(request.args["key"], _THUMBNAIL_SIDE)))

    @app.get("/picture")
    def picture() -> Response:
        channels = json.loads(request.args["channels"])
        bands = library.bands(*asked(), [channel["band"] for channel in channels])
        return png(pictures.as_png(pictures.composite(bands, channels)))

    @app.get("/mask")
    def mask() -> Response:
        """With the name of a prediction of objects, its open proposals are there too."""
        key, region = asked()
        values = store.open(key).mask.read(region)
        if name := request.args.get("prediction"):
            found = editor.prediction(key, name).region
            if min(region.overlap(found).shape) > 0:
                shown = editor.shown_objects(key, name)[region.within(found)]
                values[found.within(region)] = shown[:: region.step, :: region.step]
        return _layer(values)

    @app.get("/predict")
    def predict() -> Json:
        """Make a prediction. Later requests and edits refer to it by its name."""
        key, region = asked()
        style, band = request.args.get("style"), request.args.get("band", 0, int)
        found, source = previews.predict(
            key, region, style == "doubt", band, "quick" in request.args
        )
        told = {"name": editor.keep_prediction(key, found), "region": found.region._asdict()}
        told["source"] = source
        return told | {"confidences": found.confidences if isinstance(found, FoundObjects) else {}}

    @app.get("/prediction")
    def prediction() -> Response:
        """A prediction's classes, or its doubt from 0 to 255."""
        found = editor.prediction(request.args["key"], request.args["prediction"])
        return _layer(found.doubt() * 255 if request.args["style"] == "doubt" else found.values())

    @app.post("/edit")
    def edit() -> Json:
        revisions = editor.apply(request.get_json())
        teacher.note_edit()
        jobs.forget_failure()
        return {"revisions": revisions} | after_edit()

    @app.post("/prepare")
    def prepare() -> Json:
        for key in request.get_json()["keys"][:2]:
            with library.noting_problems(key):
                previews.prepare(library.image(key).key)
        return {}

    @app.get("/confidence")
    def confidence() -> Json:
        """From 0 to 1, for a file's middle plane. A finished image has 2, and a damaged one 3."""
        with library.noting_problems(request.args["key"]):
            planes = library.source(request.args["key"]).keys
            key, region = previews.quick.fields.whole(planes[len(planes) // 2])
            is_done = (store.open(key).mask.read(region) != VOID) | library.no_data(key, region)
            return {
                "confidence": 2 if is_done.mean() > _FINISHED_SHARE else previews.confidence(key)
            }
        return {"confidence": 3}

    @app.get("/progress")
    def finish_state() -> Json:
        """What the background is doing, and the results so far. The page asks every second."""
        background = {"teaching": teacher.status, "taught": teacher.stamp}
        # The job's state is read first, so that a job that has ended always comes with its results.
        return jobs.state | finishing.state() | background

    @app.post("/start/<any(train, label, draw_sample, correct):step>")
    def start(step: str) -> Json:
        jobs.start(step, getattr(finishing, step))
        return finish_state()

    @app.post("/cancel")
    def cancel() -> Json:
        jobs.cancel()
        return {}

    @app.get("/<any(table, figures):name>")
    def table(name: str) -> Response:
        return send_file(Path(finishing.results[name]).resolve(), as_attachment=True)

    return app
