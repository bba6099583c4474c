"""A `Model` as it is stored: names for the manifest, and arrays.

The manifest names the task, the kind of each part that the model has, and its corrections. Loading
follows those names, and never guesses from which arrays are present.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tmseg.core.header import HeaderFacts
from tmseg.features.backbones.protocol import Backbone
from tmseg.supervised.corrections import CORRECTIONS
from tmseg.supervised.embedding import Embedder
from tmseg.supervised.familiarity import Familiarity
from tmseg.supervised.head import Head
from tmseg.supervised.magnification import MagnificationRegressor, TaughtSize
from tmseg.supervised.model import Model
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.readout import FINER
from tmseg.supervised.scale import Scale
from tmseg.supervised.stored_arrays import StoredArrays
from tmseg.supervised.task import ClassTask, Decoder

# Each kind of head, by its name in a manifest.
HEADS: dict[str, type[Head | NetworkHead]] = {each.kind: each for each in (Head, NetworkHead)}
# The kinds that this release can load, for each part that a model may have.
_KINDS = {
    "embedder": ["tokens"],
    "readout": ["ridge"],
    "regressor": ["ridge"],
    "head": HEADS,
    "familiarity": ["patches"],
}
# No real model comes near this, and a damaged one must not ask for vast arrays.
_WIDEST_TOKEN = 4096


def to_stored(model: Model) -> tuple[HeaderFacts, dict[str, np.ndarray]]:
    """The facts that name a model's task and parts, and all its arrays."""
    parts, arrays = dict[str, str](), model.task.arrays()
    arrays["token_sides"] = np.array([model.scale.cell, model.scale.patch])
    arrays["taught_size"] = np.array([model.taught_size.area, model.taught_size.metres or 0], float)
    arrays["sharpness"] = np.array(model.sharpness)
    if model.embedder:
        parts["embedder"], arrays["colours"] = "tokens", model.embedder.colours
    if model.readout is not None:
        parts["readout"], arrays["readout"] = "ridge", model.readout
    if model.regressor:
        parts["regressor"], arrays["gauge"] = "ridge", model.regressor.weights
    if model.head:
        parts["head"] = model.head.kind
        arrays |= model.head.arrays()
    if model.familiarity:
        parts["familiarity"] = "patches"
        arrays |= model.familiarity.arrays()
    for correction in model.corrections:
        arrays |= correction.arrays()
    corrections = tuple(each.name for each in model.corrections)
    return HeaderFacts(task=model.task.name, parts=parts, corrections=corrections), arrays


def from_stored(
    facts: HeaderFacts, arrays: Mapping[str, np.ndarray], backbone: Backbone | None, bands: int
) -> Model:
    """The model that `facts` name. It raises KeyError or ValueError if the file is damaged.

    `backbone` is the one that the embedder was fitted with, or None if there is no embedder.
    """
    stored, parts, classes = StoredArrays(arrays), facts.parts or {}, len(arrays["ids"])
    unknown = [f"{kind} {part}" for part, kind in parts.items() if kind not in _KINDS.get(part, ())]
    if unknown := unknown + [name for name in facts.corrections or () if name not in CORRECTIONS]:
        raise ValueError(f"this tmseg does not know its part '{unknown[0]}'")
    scale = Scale(*stored.checked("token_sides", 2, low=1, high=_WIDEST_TOKEN, kind="i8").tolist())
    task = _task(facts.task, stored, classes, scale)
    channels, embedder, readout, regressor, head = len(task.gains), None, None, None, None
    if backbone:
        embedder = Embedder(backbone, stored.checked("colours", bands + 1, 3))
        width = backbone.layers * backbone.width()
        if "readout" in parts:
            readout = stored.checked("readout", width + 1, FINER**2 * channels)
        if "regressor" in parts:
            regressor = MagnificationRegressor.from_arrays(stored, backbone)
    if "head" in parts:
        head = HEADS[parts["head"]].from_arrays(stored, bands, channels)
    corrections = [CORRECTIONS[n].from_arrays(stored, classes) for n in facts.corrections or ()]
    area, metres = stored.checked("taught_size", 2, low=0, kind="f8").tolist()
    sharpness = stored.checked("sharpness", low=0, kind="f8").item()
    size = TaughtSize(max(area, 1), metres or None)
    familiarity = Familiarity.from_arrays(stored, bands) if "familiarity" in parts else None
    model = Model(task, readout, head, (*corrections,), sharpness, embedder, scale, size, regressor)
    return replace(model, familiarity=familiarity)


def _task(name: str | None, stored: StoredArrays, classes: int, scale: Scale) -> Decoder:
    if name in ("classes", "classes-by-colour"):
        return ClassTask(classes, by_colour=name == "classes-by-colour")
    if name == "objects":
        from tmseg.supervised.object_task import ObjectTask

        return ObjectTask.from_arrays(stored, classes)
    if name == "objects-by-depth":
        # Its libraries take longer to load than a small image of classes takes to label.
        from tmseg.supervised.depth_decoding import DepthDecoder

        return DepthDecoder.from_arrays(stored, classes, scale)
    raise ValueError(f"this tmseg does not know its task '{name}'")
