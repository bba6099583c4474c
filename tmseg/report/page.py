"""The self-contained HTML report."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import cv2
import numpy as np
from PIL import Image

from tmseg.io.png_writer import palette
from tmseg.records import VOID
from tmseg.report.overlays import to_picture
from tmseg.report.tables import score_table

_PATCH = 48
_PATCHES_PER_TOPIC = 16
_MOST_TOPICS = 255
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; margin: 1.5rem auto; max-width: 88rem }
body { padding: 0 1rem }
nav a { margin-right: 1.5rem }
pre { background: #f4f4f4; padding: .8rem; overflow-x: auto }
article { border-top: 1px solid #ddd; padding: .5rem 0 }
h3 { margin: .2rem 0; font-size: 1rem; overflow-wrap: anywhere }
small { font-weight: normal; color: #555; margin-left: 1rem }
figure { display: inline-block; margin: 0 .4rem .4rem 0; vertical-align: top }
figcaption { color: #555; font-size: .85rem }
img { max-width: 100% }
.swatch { display: inline-block; width: 1em; height: 1em; margin-right: .5em }
.patch { width: 72px; height: 72px; object-fit: cover; margin: 0 4px 0 0 }
#topics, body:has(#topics:target) #images { display: none }
#topics:target { display: block; scroll-margin-top: 100vh }
"""


@dataclass(frozen=True)
class Entry:
    """One image's pictures by caption, and its most typical patch of each topic."""

    key: str
    pictures: dict[str, Image.Image]
    patches: dict[int, tuple[float, Image.Image]] = field(default_factory=dict)


def typical_patches(labels: np.ndarray, image: np.ndarray) -> dict[int, tuple[float, Image.Image]]:
    """For each label, the crop that lies deepest inside it, with that depth in pixels."""
    patches = {}
    for label in np.setdiff1d(labels, [VOID])[:_MOST_TOPICS].tolist():
        inside = np.pad(labels == label, 1).view(np.uint8)
        depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1]
        centre = np.unravel_index(depth.argmax(), depth.shape)
        top, left = (max(min(c - _PATCH // 2, n - _PATCH), 0) for c, n in zip(centre, depth.shape))
        crop = to_picture(image[top : top + _PATCH, left : left + _PATCH])
        patches[label] = float(depth.max()), crop
    return patches


def report_page(
    entries: Sequence[Entry], total: int, summary: str, document: Mapping[str, Any] | None
) -> str:
    """`summary` says how the result was made; `document` holds its scores, if there is truth."""
    scores = document["images"] if document else {}
    order = "worst first" if document else "by name"
    topics = _topics(entries, document["classes"] if document else {})
    links = '<nav><a href="#">Images</a><a href="#topics">Typical patches</a></nav>'
    table = (
        f"<h2>Scores</h2><pre>{escape(score_table(document, True, False))}</pre>"
        if document
        else ""
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>tmseg report</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>{_STYLE}</style></head><body><h1>tmseg report</h1>{links if topics else ""}
<section id="images">
<details><summary>How it was made</summary><pre>{escape(summary)}</pre></details>
{table}<h2>{len(entries)} of {total} images, {order}</h2>
{"".join(_article(entry, scores.get(entry.key, {})) for entry in entries)}</section>
<section id="topics"><h2>Typical patches of each topic</h2>{topics}</section></body></html>
"""


def _source(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _article(entry: Entry, scores: Mapping[str, float]) -> str:
    shown = ", ".join(
        f"{n} {v:.3f}" for n, v in scores.items() if not n.endswith(("_ois", "_best"))
    )
    figures = "".join(
        f'<figure><img alt="{name}" src="{_source(picture)}">'
        f"<figcaption>{name}</figcaption></figure>"
        for name, picture in entry.pictures.items()
    )
    return f"<article><h3>{escape(entry.key)}<small>{shown}</small></h3>{figures}</article>\n"


def _topics(entries: Sequence[Entry], classes: Mapping[str, Mapping[str, Any]]) -> str:
    found = defaultdict(list)
    for entry in entries:
        for label, (depth, crop) in entry.patches.items():
            found[label].append((depth, entry.key, crop))
    matched = {row["label"]: f"; matched to {escape(name)}" for name, row in classes.items()}
    articles = []
    for label in sorted(found)[:_MOST_TOPICS]:
        best = sorted(found[label], key=lambda each: -each[0])[:_PATCHES_PER_TOPIC]
        crops = "".join(
            f'<img class="patch" alt="{escape(key)}" title="{escape(key)}" src="{_source(crop)}">'
            for _, key, crop in best
        )
        swatch = (
            f'<span class="swatch" style="background:#{palette()[label % 255].tobytes().hex()}">'
        )
        note = f"in {len(found[label])} images{matched.get(label, '')}"
        articles.append(
            f"<article><h3>{swatch}</span>Topic {label}<small>{note}</small></h3>{crops}</article>"
        )
    return "".join(articles)
