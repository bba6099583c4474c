"""Training the head. Each crop is one job, so the number of cores does not change the result."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tmseg.core.random_streams import generator
from tmseg.core.records import VOID
from tmseg.detector.muon import Muon
from tmseg.parallel import Workers
from tmseg.supervised.crops import BLANKED, Crop, CropSampler, TrainingImage
from tmseg.supervised.network_head import NetworkHead
from tmseg.supervised.plan import Plan
from tmseg.supervised.task import CLASS_GAIN, class_gradient

# The rates and shares below were tuned on the sets in docs/learn.md.
# Crops in a step. They are shared among the cores, so more cores than this do not help.
_BATCH = 8
# The head has settled when no class has a larger share of errors, after at least so many steps.
_SETTLED, _FEWEST_STEPS = 0.04, 12
# A head that settles has had it easy, and may just copy the read-out. From then on this share of
# crops gets wrong maps. Once it settles again, as many steps again end the training.
_MISLED = 0.1
# The learning rates of Muon and of Adam. On cracks, 0.005 and 0.03 for Muon both scored lower.
_MUON_RATE, _ADAM_RATE = 0.012, 0.015
# Where this share of the crops are patchworks, the head must unlearn the shapes that it shipped
# with, and Muon's rate rises to this. At the usual one it drew a thin river a quarter too wide.
_MANY_PATCHWORKS, _PATCHWORK_RATE = 0.25, 0.03
# The rates rise over this many steps, while the momentum fills, and then fall to 0 at the end.
_WARM_STEPS = 10


class Trainer:
    """Trains a head in place, on batches of random crops."""

    def __init__(
        self,
        head: NetworkHead,
        classes: int,
        plan: Plan,
        seed: int,
        workers: Workers,
        progress: Callable[[float], object] | None,
        with_patchwork: bool = False,
    ) -> None:
        self.with_patchwork = with_patchwork
        self.head, self.classes, self.seed, self.workers = head, classes, seed, workers
        self.steps, self.may_end = plan.steps, plan.may_end_early
        self.done, self.progress, self.blanked = 0, progress, BLANKED * plan.blanks_bands
        # The share of crops with wrong maps, and the step from which settling is judged.
        self.misled, self.since = 0.0, 0
        self.optimiser = Muon(head.network)
        self.is_alone = False  # Whether the head has been found to need no read-out.
        # For each class in the last few steps, its wrong pixels and its true ones.
        self.recent = np.zeros((2, classes))

    def train(self, images: list[TrainingImage], until: float) -> None:
        """Train on these images until the share `until` of the plan's steps is done."""
        crops = CropSampler.of(images, self.with_patchwork)
        crops = replace(crops, blanked=self.blanked)
        planned = range(self.done, round(until * self.steps))
        for number in self.workers.track(planned, len(planned), "train"):
            self._step(number, replace(crops, misplaced=max(crops.misplaced, self.misled)))
            self.done += 1
            wrong, true = self.recent
            is_settled = (
                self.done >= self.since + _FEWEST_STEPS and (wrong <= _SETTLED * true).all()
            )
            if self.may_end and is_settled and self.misled:
                self.steps = min(self.steps, 2 * self.done)
            elif self.may_end and is_settled:
                self.misled, self.since = _MISLED, self.done + 2 * _FEWEST_STEPS
            if self.progress:
                self.progress(self.done / self.steps)
            if self.done >= round(until * self.steps):
                break

    def _note_errors(self, outputs: np.ndarray, labels: np.ndarray) -> None:
        """Add a batch to `recent`. A wrong pixel counts against its true and its given class."""
        true, given = labels[labels != VOID], outputs[labels != VOID].argmax(axis=1)
        counted = np.concatenate([true[true != given], given[true != given]]), true
        self.recent *= 0.8
        self.recent += [np.bincount(each, minlength=self.classes) for each in counted]

    def _step(self, number: int, crops: CropSampler) -> None:
        """Draw a batch of crops, and update every layer by their gradient."""
        network, batch = self.head.network, list(range(_BATCH))

        def forward(place: int) -> tuple[Crop, list[np.ndarray]]:
            crop = crops.draw(generator(self.seed, "crop", number, place))
            return crop, network.forward(self.head.inputs(crop.bands, crop.maps))

        drawn, values = zip(*self.workers.gather(forward, batch))
        _, maps, labels = (np.stack(each) for each in zip(*drawn))
        outputs = CLASS_GAIN * maps + np.stack([each[-1] for each in values])
        by_output = class_gradient(outputs, labels).astype(np.float32, order="C")
        if self.may_end:
            self._note_errors(outputs[:, ::2, ::2], labels[:, ::2, ::2])
        gradients = self.workers.gather(lambda n: network.backward(values[n], by_output[n]), batch)
        pace = min((number + 1) / _WARM_STEPS, 1) * (1 - number / self.steps)
        rate = float(np.interp(crops.patched, (0, _MANY_PATCHWORKS), (_MUON_RATE, _PATCHWORK_RATE)))
        self.optimiser.step(gradients, (pace * rate, pace * _ADAM_RATE), self.workers)
