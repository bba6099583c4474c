"""`paint`'s server, called as its page calls it."""

import time
import zlib

import numpy as np
from werkzeug.test import Client

from tmseg.api.invocation import Invocation, request_of
from tmseg.paint.region import Region
from tmseg.paint.start import guarded_application

WHOLE = Region(0, 0, 72, 96)


def discs(seed, count=12, shape=WHOLE.shape):
    """The first `count` discs of a grid of 24 pixels, bright on a noisy ground."""
    y, x = np.indices(shape)
    place = y // 24 * (shape[1] // 24) + x // 24
    inside = (np.hypot(y % 24 - 12, x % 24 - 12) < 8) & (place < count)
    return (40 + 140 * inside + np.random.default_rng(seed).normal(0, 5, shape)).astype(np.uint8)


class Page:
    """Each one starts a server of its own, as a restart does."""

    def __init__(self, folder, background=False, **options):
        self.masks = folder / "masks"
        options = {"masks": self.masks, "features": "texture", "steps": 2} | options
        self.guard = guarded_application(
            Invocation(request_of("paint", options, images=folder / "photos")), background
        )
        self.client = Client(self.guard)

    def get(self, route, **query):
        return self.client.get(f"/{self.guard.token}/{route}", query_string=query)

    def post(self, route, **content):
        return self.client.post(f"/{self.guard.token}/{route}", json=content)

    def send(self, tool, **more):
        return self.post("edit", **{"tab": "one", "tool": tool} | more)

    def names(self):
        return [each["name"] for each in self.get("session").json["classes"]]

    def edit(self, key="a", tool="brush", **more):
        revision = self.get("image", key=key).json["revision"]
        stroke = {"label": 0, "width": 4, "points": [[5, 5], [20, 5]], "revision": revision}
        return self.send(tool, key=key, **stroke | more)

    def predict(self, key="a", region=WHOLE):
        answer = self.get("predict", key=key, **region._asdict())
        assert answer.status_code == 200, answer.text
        return answer.json["name"]

    def layer(self, route, region=WHOLE, key="a", **more):
        if route == "prediction":
            more = {"prediction": self.predict(key, region), "style": "fill"}
        answer = self.get(route, key=key, **region._asdict(), **more)
        assert answer.status_code == 200, answer.text
        return np.frombuffer(zlib.decompress(answer.data), "<i4").reshape(region.shape)

    def wait_for(self, condition):
        for _ in range(6000):
            if condition(state := self.get("progress").json):
                return state
            time.sleep(0.05)
        raise TimeoutError(state)

    def finish(self, step):
        self.post(f"start/{step}")
        state = self.wait_for(lambda state: not state["running"])
        assert not state["failure"], state["failure"]
        return state
