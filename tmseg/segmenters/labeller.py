"""What `applying.py` asks of a segmenter: to label an image, a window or a volume."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from tmseg.core.errors import SettingError
from tmseg.core.header import Header
from tmseg.core.raster import WindowSpan
from tmseg.core.records import Record
from tmseg.core.settings.images import ImageSettings
from tmseg.io.images.image import Image


@dataclass(frozen=True)
class Labeller(ABC):
    """Turns images into labels. It can be pickled, so that any worker can do so.

    Only `header` and `label` are required. The other methods let it give probabilities, label a
    large image in windows, or label the planes of a volume together.
    """

    reading: ImageSettings  # How images are read for it: their size, bands and range of values.

    @abstractmethod
    def header(self, images: Header) -> Header:
        """The header of its labels, given the header of the images."""

    @abstractmethod
    def label(self, image: Record) -> Record:
        """The labels of one image, plane or window that was read with `reading`."""

    def with_probabilities(self, image: Record) -> Record:
        """As `label`, plus `probabilities` of (H, W, classes), in the header's order of classes."""
        raise SettingError("only a model from tmseg learn gives probabilities")

    @property
    def by_window(self) -> bool:
        """Whether a large image may be labelled in windows, with the same result as whole."""
        return False

    def for_image(self, image: Image) -> Self:
        """A copy in which all that it measures on an image, such as the scale, is fixed.

        If `by_window`, this copy labels every window and plane of the image, so that they agree.
        """
        return self

    def has_learnt_from(self, image: Image) -> bool:
        """Whether this image or plane, known by its pixel values, was among those that taught it.

        Its labels then get the note "taught". Only a model that is `by_window` is asked.
        """
        return False

    def window_spans(self, length: int) -> list[WindowSpan]:
        """How a side of `length` pixels is divided among windows. Call `for_image` first."""
        return [WindowSpan(slice(0, length), slice(0, length))]

    @property
    def by_volume(self) -> bool:
        """Whether a stack in Z goes to `label_volume`. The copy from `for_image` is asked."""
        return False

    def label_volume(self, planes: Iterable[Record], probabilities: bool) -> Iterable[Record]:
        """The labels of each plane of one volume, which is a stack in Z at one time point.

        An object has the same number in all its planes. This runs on the copy from `for_image`,
        and may use every core through `parallel.side_by_side`.
        """
        raise NotImplementedError
