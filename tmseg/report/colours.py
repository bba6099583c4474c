"""The colour of each label in pictures and legends."""

import numpy as np

from tmseg.core.header import ClassList
from tmseg.core.records import VOID
from tmseg.io.class_choice import background_ids
from tmseg.io.masks.class_lists import Colour
from tmseg.io.output.png_writer import palette


class Colours:
    """The classes' own colours, and for other labels those of label PNGs."""

    def __init__(self, classes: ClassList | None = None) -> None:
        self._palette = palette()
        self.background = background_ids(classes)
        # A black ground lets the other classes stand out.
        self._own = dict.fromkeys(self.background, (0, 0, 0))
        self._own |= {each.id: each.colour for each in classes or () if each.colour}

    def __getitem__(self, label: int) -> Colour:
        red, green, blue = self._palette[255 if label == VOID else label % 255].tolist()
        return self._own.get(label, (red, green, blue))

    def of(self, labels: np.ndarray) -> np.ndarray:
        """A label map as uint8 RGB."""
        highest = int(labels.max())
        table = self._palette[np.r_[np.arange(highest + 1) % 255, 255]]
        for label, colour in self._own.items():
            if label <= highest:
                table[label] = colour
        return table[labels]
