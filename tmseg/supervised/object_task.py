"""The task of finding objects with a head that started as the shipped network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.decoding import Candidates, at_image_size, candidates_in
from tmseg.detector.network import DEPTH, FOREGROUND, MAPS, RIM
from tmseg.detector.targets import loss_gradient
from tmseg.maps.overlaps import largest, overlaps
from tmseg.maps.splitting import only
from tmseg.supervised.embedding import Embedded
from tmseg.supervised.scale import Scale, resized
from tmseg.supervised.stored_arrays import StoredArrays
from tmseg.supervised.task import CLASS_GAIN, Prediction, softmax

# Images are zoomed so that their `size_to_zoom_to` becomes this many pixels. Stacks get fewer,
# since the cost of a volume grows with the cube of the zoom.
WORKING_SIZE, BODY_SIZE = 24, 15
# A token is half a working object wide, and no image is enlarged more than three times.
_PATCH, _NARROWEST_CELL = 12, 4
# The valley and plateau in a volume, where the mean of three views makes valleys shallower.
_VOLUME_CUT = 0.1, 1
# From a read-out's shares to log-odds. It is half that of classes, since this head knows more.
_CLASS_GAIN = CLASS_GAIN / 2


@dataclass(frozen=True)
class ObjectTask:
    """Its maps are each class's log-odds, and then the depth and the rim. See `Decoder`."""

    classes: int = 2
    background: int = 0  # Its index among the classes.
    working_size: float = WORKING_SIZE
    # The arguments of `candidates_in`, and the confidence that an object needs.
    valley: float = 0.2
    plateau: float = 0.4
    least_confidence: float = 0.5

    name: ClassVar[str] = "objects"
    finds_own_scale: ClassVar[bool] = False  # `object_finding.py` does that, from several looks.

    @classmethod
    def from_arrays(cls, stored: StoredArrays, classes: int) -> "ObjectTask":
        """The inverse of `arrays`."""
        background = stored.checked("background", low=0, high=classes - 1, kind="i8").item()
        size = stored.checked("working_size", low=4, high=256, kind="f8").item()
        decoding = stored.checked("decoding", 3, low=0, high=1, kind="f8").tolist()
        return cls(classes, background, size, *decoding)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a stored model keeps of the task, by name."""
        return {
            "background": np.array(self.background),
            "working_size": np.array(self.working_size, float),
            "decoding": np.array([self.valley, self.plateau, self.least_confidence], float),
        }

    @property
    def gains(self) -> np.ndarray:
        """The factors by which a read-out's maps, if there is one, add to the head's output."""
        return np.array([*[_CLASS_GAIN] * self.classes, 0, 0], np.float32)

    @property
    def kinds(self) -> np.ndarray:
        """The indices of the classes that objects can have."""
        return np.delete(np.arange(self.classes, dtype=np.int32), self.background)

    @property
    def shipped_outputs(self) -> np.ndarray:
        """(3, channels): which of the shipped network's maps each of the task's starts as."""
        outputs = np.zeros((MAPS, self.classes + 2))
        outputs[FOREGROUND, self.kinds] = outputs[DEPTH, -2] = outputs[RIM, -1] = 1
        return outputs

    def scale_for(self, size: float) -> Scale:
        """The scale at which objects of this size, in the image's pixels, get the working size."""
        return Scale(max(round(_PATCH * size / self.working_size), _NARROWEST_CELL), _PATCH)

    def size_at(self, scale: Scale) -> float:
        """The inverse of `scale_for`."""
        return self.working_size * scale.cell / scale.patch

    def look(
        self, predict: Callable[[Scale], Prediction], taught: Scale, magnification: float
    ) -> Prediction:
        """Predict once, at the scale that this magnification gives."""
        return predict(self.scale_for(self.size_at(taught) * magnification))

    def object_maps(self, maps: np.ndarray) -> np.ndarray:
        """The three maps of the shipped network's kind, in which all objects are alike."""
        any_kind = np.logaddexp.reduce(maps[..., self.kinds], axis=-1)
        return np.stack([any_kind - maps[..., self.background], maps[..., -2], maps[..., -1]], -1)

    def candidates(self, maps: np.ndarray) -> Candidates:
        """All that may be objects in the maps of a plane or a volume, on the maps' own grid."""
        cut = (self.valley, self.plateau) if maps.ndim == 3 else _VOLUME_CUT
        return candidates_in(self.object_maps(maps), *cut)

    def classes_of(self, maps: np.ndarray, candidates: Candidates) -> np.ndarray:
        """By number, the class of most of each candidate's pixels. Unsure ones are background."""
        classes = np.full(len(candidates.areas), self.kinds[0])
        if len(self.kinds) > 1:
            votes = overlaps(candidates.objects, maps[..., self.kinds].argmax(axis=-1))
            numbers, best, _ = largest(votes).T
            classes[numbers] = self.kinds[best]
        is_sure = candidates.confidences > self.least_confidence
        return np.where(is_sure, classes, np.int32(self.background))

    def outlined(self, prediction: Prediction, candidates: Candidates) -> np.ndarray:
        """The candidates' numbers at the image's size."""
        maps, embedded = prediction
        (height, width), scale = embedded.size, embedded.scale
        whole = [tokens * scale.cell for tokens in scale.grid((height, width))]
        inside = resized(self.object_maps(maps)[..., :1], (*whole,))[..., 0] > 0
        return at_image_size(candidates.objects, inside)[:height, :width]

    def decode(self, maps: np.ndarray, embedded: Embedded) -> dict[str, np.ndarray]:
        """The `labels` and `objects` at the image's size."""
        candidates = self.candidates(maps)
        numbers = self.outlined(Prediction(maps, embedded), candidates)
        classes = self.classes_of(maps, candidates)
        return {"labels": classes[numbers], "objects": only(numbers, classes != self.background)}

    def gradient(
        self, outputs: np.ndarray, labels: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The gradient of a crop's loss: the shipped network's, and that of the objects' kinds."""
        by_map = loss_gradient(self.object_maps(outputs), targets, weights)
        shares = softmax(outputs[..., self.kinds])
        in_objects = (weights * (labels != VOID))[..., None] * targets[..., :1]
        wrong_kind = (shares - (labels[..., None] == self.kinds)) * in_objects
        gradient = np.zeros_like(outputs)
        gradient[..., self.kinds] = by_map[..., :1] * shares + wrong_kind
        gradient[..., self.background], gradient[..., -2:] = -by_map[..., 0], by_map[..., 1:]
        return gradient
