"""A learnt model: its parts, and applying them to an image.

    image -> embedder -> read-out -> head -> corrections -> the task decodes

Every part but the task is optional. The head sees the image's bands beside the read-out's maps.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tmseg.core.records import VOID
from tmseg.detector.unet import to_space
from tmseg.supervised.corrections import Correction
from tmseg.supervised.embedding import LONGEST_WINDOW, Embedded, Embedder
from tmseg.supervised.familiarity import Familiarity
from tmseg.supervised.head import Head
from tmseg.supervised.magnification import MagnificationRegressor, TaughtSize, WindowReader
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.readout import FINER, read_out
from tmseg.supervised.scale import PIXEL_FOR_PIXEL, Scale, resized
from tmseg.supervised.task import Decoder, Prediction, softmax

# An image's confidence is the mean over about this many pixels squared, which is quick and steady.
_CONFIDENCE_SIDE = 200
# A task that finds its own scale does so on this many tokens squared: one pass of the backbone.
_SCALE_SAMPLE_TOKENS = 48


@dataclass(frozen=True)
class Model:
    """All that `learn` makes. It works on arrays, and knows classes only by their index."""

    task: Decoder
    # (token width + 1, FINER * FINER * channels) float32: ridge weights from a token to its maps.
    readout: np.ndarray | None = None
    head: Head | NetworkHead | None = None
    corrections: tuple[Correction, ...] = ()  # In the order in which they are applied.
    # Multiplies the log-odds, so that the probabilities hold on pixels that were held out.
    sharpness: float = 1.0
    # Makes the tokens for the read-out. A model without one runs no backbone.
    embedder: Embedder | None = None
    scale: Scale = PIXEL_FOR_PIXEL  # At the magnification of the teaching images.
    taught_size: TaughtSize = field(default_factory=TaughtSize)
    regressor: MagnificationRegressor | None = None
    # Tells an image that is unlike the taught ones, and one that only needs another exposure.
    familiarity: Familiarity | None = None

    def magnification_of(self, image: WindowReader, metres: float | None) -> tuple[float, str]:
        """How many times as magnified an image is as the taught ones, and how that is known.

        `metres` is the side of the image's pixels, if its file states that.
        """
        if metres and self.taught_size.metres:
            # The bounds only keep a nonsensical pixel size from making a token vast.
            ratio = np.clip(self.taught_size.metres / metres, 1 / 64, 64)
            return float(ratio), "by its pixel size"
        if not (self.regressor and self.embedder):
            return 1.0, "assumed"
        area = self.taught_size.area
        return self.regressor.measure(self.embedder, self.scale, image, area), "measured"

    def scale_for(self, image: WindowReader, magnification: float) -> Scale:
        """One scale for all the windows or planes of an image."""
        scale = self.scale.magnified(magnification)
        if not self.task.finds_own_scale:
            return scale
        side = min(_SCALE_SAMPLE_TOKENS * scale.cell, LONGEST_WINDOW)
        return self.look(image.around((0.5, 0.5), [side, side]), magnification).embedded.scale

    def look(self, image: np.ndarray, magnification: float) -> Prediction:
        """As `predict`, at the scale that the task chooses for this image and magnification."""
        return self.task.look(partial(self.predict, image), self.scale, magnification)

    def predict(self, image: np.ndarray, scale: Scale) -> Prediction:
        """The maps of an (H, W, bands) float32 image, at the given scale."""
        if self.embedder and self.readout is not None:
            embedded = self.embedder.embed(image, scale, partial(read_out, self.readout))
        else:
            embedded = Embedded.without_tokens(image, scale)
        return Prediction(self.predict_maps(embedded, reduced=True), embedded)

    def predict_maps(self, embedded: Embedded, reduced: bool = False) -> np.ndarray:
        """The (h, w, channels) maps on the working copy, after the head and the corrections.

        `reduced` says that the read-out was applied to the tokens as they were embedded.
        """
        if self.readout is None:
            coarse = np.zeros((*embedded.bands.shape[:2], len(self.task.gains)), np.float32)
        else:
            tokens = embedded.tokens
            coarse = to_space(tokens if reduced else read_out(self.readout, tokens), FINER)
        return self.correct(self.refine(embedded.bands, coarse))

    def refine(self, bands: np.ndarray, coarse: np.ndarray) -> np.ndarray:
        """Enlarge the read-out's `coarse` maps to the size of `bands`, and apply the head."""
        maps = resized(coarse, bands.shape)
        if not self.head:
            return maps * self.task.gains
        return self.head.apply(bands, maps, self.task.gains)

    def correct(self, maps: np.ndarray) -> np.ndarray:
        """Apply the corrections to the classes' log-odds, in place, and return the maps."""
        for correction in self.corrections:
            correction.apply(maps[..., : self.task.classes])
        return maps

    def uncorrected(self) -> "Model":
        """The same model without its corrections."""
        return replace(self, corrections=())

    def predict_proba(self, prediction: Prediction, labels: np.ndarray) -> np.ndarray:
        """(H, W, classes) float32 probabilities, under which the decoded `labels` are likeliest."""
        maps, embedded = prediction
        log_odds = np.float32(self.sharpness) * maps[..., : self.task.classes]
        chances = softmax(embedded.scale.restored(log_odds, embedded.size))
        # Where decoding chose another class than the maps favour, the two swap probabilities.
        likeliest = chances.argmax(axis=2)
        rows, columns = np.nonzero((likeliest != labels) & (labels != VOID))
        pair = np.stack([likeliest[rows, columns], labels[rows, columns]])
        chances[rows, columns, pair] = chances[rows, columns, pair[::-1]]
        return chances

    def confidence(self, prediction: Prediction, hidden: np.ndarray | None) -> float:
        """The mean probability of the likeliest class, over a sample of the visible pixels."""
        maps, embedded = prediction
        hidden = np.zeros(embedded.size, bool) if hidden is None else hidden
        step = max(round(hidden.size**0.5 / _CONFIDENCE_SIDE), 1)
        places = np.argwhere(~hidden[::step, ::step]) * step
        rows, columns = places.T * embedded.scale.patch // embedded.scale.cell
        chances = softmax(self.sharpness * maps[rows, columns, : self.task.classes].T, axis=0)
        return float(chances.max(axis=0).mean()) if len(places) else 1.0
