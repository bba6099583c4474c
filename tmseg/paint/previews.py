"""Choosing what the page predicts with: the shipped network, a taught model or the quick one."""

from tmseg.paint.fields import WHOLE_SIDE
from tmseg.paint.model_preview import ModelPreview
from tmseg.paint.prediction import Prediction
from tmseg.paint.quick_preview import QuickPreview
from tmseg.paint.region import Region
from tmseg.paint.scene import FoundObjects
from tmseg.paint.teaching import Teacher


class Previews:
    """Objects always come from a real model. `shipped` is None when classes are painted.

    Classes come from the taught model while it is up to date, or if only its head can show them.
    """

    def __init__(self, quick: QuickPreview, teacher: Teacher, shipped: ModelPreview | None) -> None:
        self.quick, self.teacher, self._shipped = quick, teacher, shipped
        self._store, self._needs_head = quick.fields.store, False

    def work_ahead(self) -> None:
        """Find the first image's objects while the page loads, and then teach for ever."""
        library = self._store.library
        for key in list(library.files)[:1] if self._shipped else ():
            with library.noting_problems(key):
                self.prepare(library.image(key).key)
        self.teacher.follow_edits(self._needs_teaching)

    def _needs_teaching(self) -> bool:
        """Whether the background should teach a model of the masks as they are now."""
        drawn = self._store.drawn()
        self._needs_head = bool(drawn and (self._shipped or self.quick.misses_detail(drawn[0])))
        return self._needs_head

    def predict(
        self, key: str, view: Region, with_doubt: bool, band: int, quick: bool
    ) -> tuple[Prediction | FoundObjects, str]:
        """The prediction for a view, and the name of what made it."""
        if self._shipped:
            model = self._of_objects(self._shipped)
            return model.objects(
                key, view, band
            ), "your model" if model.is_taught else "shipped network"
        taught = self.teacher.preview
        if taught and not quick and (self._needs_head or self.teacher.stamp == self._store.stamp()):
            return taught.classes(key, view, with_doubt), "your model"
        return self.quick.predict(key, view), "quick preview"

    def prepare(self, key: str) -> None:
        """Do the slow part of an image's prediction before it is needed, unless it is huge."""
        if max(self._store.library.size(key)) <= (1 if self._shipped else 4) * WHOLE_SIDE:
            (self.confidence if self._shipped else self.quick.prepare)(key)

    def confidence(self, key: str) -> float:
        """How sure the prediction of an image is, from 0 to 1."""
        return (self._of_objects(self._shipped) if self._shipped else self.quick).confidence(key)

    def _of_objects(self, shipped: ModelPreview) -> ModelPreview:
        """The taught model, unless every mask that it learnt from has been taken back."""
        return self.teacher.preview if self.teacher.preview and self._store.drawn() else shipped
