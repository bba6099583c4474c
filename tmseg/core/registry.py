"""The pluggable parts by name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import Any

DESCRIPTORS = {
    "filterbank": "features.handcrafted.descriptors:FilterBank",
    "texture": "features.handcrafted.descriptors:Texture",
    "dinov2": "features.backbones.token_descriptor:LastLayer",
}
# The first is the default.
METHODS = {
    "topics": "segmenters.topics_method:TopicMethod",
    "gmm": "segmenters.mixtures:MixtureSegmenter",
    "contours": "segmenters.contours:ContourSegmenter",
}
# The segmenter that applies each kind of saved model.
MODELS = {
    "topics": "segmenters.topics:TopicSegmenter",
    "token-topics": "segmenters.topics_tokens:TokenTopicSegmenter",
    "mixtures": METHODS["gmm"],
    "maxent": METHODS["contours"],
    "classes": "segmenters.classes:ClassSegmenter",
}
ANNOTATION_FORMATS = {
    "coco": "io.annotations.coco",
    "labelme": "io.annotations.labelme",
    "yolo": "io.annotations.yolo",
    "geojson": "io.annotations.geojson",
    "imagej": "io.annotations.imagej",
    "voc": "io.annotations.voc",
    "cutouts": "io.annotations.cutouts",
}


def resolve(entry: str) -> Any:
    return resolve_name(f"tmseg.{entry}")
