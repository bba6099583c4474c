"""The pluggable parts by name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import Any

DESCRIPTORS = {
    "filterbank": "features.handcrafted.descriptors:FilterBank",
    "texture": "features.handcrafted.descriptors:Texture",
    "dinov2": "features.backbones.token_descriptor:LastLayer",
}
# What `learn` can describe an image by. Each follows `features.backbones.protocol.Backbone`.
BACKBONES = {
    "dinov2": "features.backbones.dinov2.network:Network",
    "texture": "features.backbones.filters:Filters",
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
# Learnt models of format version 2 are of the kind "classes" too, but have their own segmenter.
VERSION_2_CLASSES = "segmenters.classes_version2:Version2Segmenter"
# A learnt model of objects, and the shipped network, have one of their own.
OBJECTS = "segmenters.objects:ObjectSegmenter"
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
    """Import what an entry of one of these tables names, and return it."""
    return resolve_name(f"tmseg.{entry}")
