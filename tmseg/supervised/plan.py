"""How a model will be learnt. Every choice of route that precedes the training is made here.

The docstring of this package explains its words, such as "token", "read-out" and "head".
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tmseg.core.settings.learning import LearnSettings
from tmseg.supervised.corrections import AreaShifts, Bridges, Specks
from tmseg.supervised.object_task import BODY_SIZE, WORKING_SIZE, ObjectTask
from tmseg.supervised.scale import TOKENS, Scale
from tmseg.supervised.truth_summary import TruthSummary

# The head's steps, unless the user gives a number. The figures in docs/learn.md are for these.
_STEPS = 200
# Objects need fewer, since the head starts out knowing them.
OBJECT_STEPS = 150
# Mirroring doubles the backbone's work, which is worth it only while there are few images.
_MOST_MIRRORED = 12
# Completing strokes holds a table of tokens by tokens for each image: at 6,000 tokens, 144 MB.
_MOST_STROKED_IMAGES, _MOST_STROKED_TOKENS = 12, 6000
# With no head to draw the outlines, the grid of tokens is finer than usual.
_STROKE_TOKENS = 2000
# Removing specks takes some area away, so the shifts are fitted again after it.
_CLASS_CORRECTIONS = AreaShifts.name, Specks.name, AreaShifts.name, Bridges.name


class SetSummary(NamedTuple):
    """All that `plan` knows of the teaching set."""

    truth: TruthSummary  # Summed over the images.
    sizes: tuple[tuple[int, ...], ...]  # The height and width of each image, plane or window.
    by_window: bool = False  # Whether some of those are windows of a large image.
    has_own_bands: bool = False  # Whether the bands are more than a grey or colour picture.
    network_tokens: bool = False  # Whether the backbone is a network, and not fixed filters.
    # Of each image against the typical one, once measured. Only `completes_strokes` needs them.
    magnifications: tuple[float, ...] = ()
    in_3d: bool = False  # Whether objects lie in stacks whose planes are close enough for bodies.


@dataclass(frozen=True)
class Plan:
    """The route of one fit. It is logged, and stored in the model's manifest."""

    task: str  # The `name` of the task.
    scale: Scale
    steps: int  # Of the head's training. With 0 there is no head.
    may_end_early: bool = False  # Whether training stops once the head has nothing left to learn.
    may_patchwork: bool = False  # Whether crops may be pieced together; see `patchwork.py`.
    blanks_bands: bool = False  # Whether some crops lack a band, so that none is relied on alone.
    mirrored: bool = False  # Whether the read-out also learns from each image's mirror image.
    completes_strokes: bool = False  # Whether `strokes.py` fits the read-out.
    corrections: tuple[str, ...] = ()  # Their names, in the order in which they are fitted.
    # The parts that are left out if measurements on the teaching images promise too little of them.
    may_skip: tuple[str, ...] = ()
    # The parts that are dropped if the held-out truth shows that they do harm.
    may_drop: tuple[str, ...] = ()
    # For objects: the size that their median is zoomed to, and whether tokens may join the head.
    working_size: float | None = None
    may_read_out: bool = False

    def __str__(self) -> str:
        if self.working_size:
            tokens = "tokens if they help" if self.may_read_out else "slices along three axes"
            zoomed = f"objects zoomed to {self.working_size:g} pixels"
            return f"{zoomed}, {tokens}, {self.steps} steps from the shipped network"
        parts = [f"tokens of {self.scale.cell} pixels"]
        parts += ["mirror images"] * self.mirrored + ["completed strokes"] * self.completes_strokes
        steps = f"a head of {'up to ' * self.may_end_early}{self.steps} steps"
        return ", ".join([*parts, steps if self.steps else "borders by colour"])


def plan(summary: SetSummary, settings: LearnSettings, max_side: int | None = None) -> Plan:
    """Decide how to learn, from the summary and the user's options alone. It reads no image.

    `max_side` limits the working copy: 0 keeps the full size, and None lets the truth decide.
    """
    truth, size, images = summary.truth, np.median(summary.sizes, axis=0), len(summary.sizes)
    mirrored, steps = summary.network_tokens and images <= _MOST_MIRRORED, settings.steps or _STEPS
    if settings.objects:
        return _for_objects(summary, settings)

    if max_side is None:
        shrink: float = 1 if summary.by_window else truth.shrink(size.max())
    else:
        shrink = max(size.max() / max_side, 1) if max_side else 1
    # A head is worth training if it can learn something that tokens miss: borders, fine detail or
    # further bands.
    if truth.shows_borders or truth.has_fine_detail or summary.has_own_bands:
        # Only outlines show how fine the classes are, and only a picture has borders by colour.
        # Filters are too weak to go without a head, and too quick to be worth leaving out.
        is_plain = truth.shows_borders and summary.network_tokens and not summary.has_own_bands
        return Plan(
            "classes",
            Scale.for_size(size, settings.tokens, shrink),
            steps,
            may_end_early=settings.steps is None,
            may_patchwork=True,
            blanks_bands=summary.has_own_bands and truth.bands > 1,
            mirrored=mirrored,
            corrections=_CLASS_CORRECTIONS,
            may_skip=("read-out", *["head"] * (settings.steps is None)) if is_plain else (),
            # Borders by colour read exactly three bands, so only then can they replace the head.
            may_drop=("corrections", "head") if truth.bands == 3 else ("corrections",),
        )

    # The truth is only strokes, so there is no head, and colours will place the borders.
    few = images <= _MOST_STROKED_IMAGES
    scale = Scale.for_size(size, settings.tokens, shrink, _STROKE_TOKENS if few else TOKENS)
    factors = summary.magnifications or [1] * images
    tokens = max(math.prod(scale.magnified(f).grid(s)) for f, s in zip(factors, summary.sizes))
    completes = few and tokens <= _MOST_STROKED_TOKENS
    return Plan("classes-by-colour", scale, 0, completes_strokes=completes)


def _for_objects(summary: SetSummary, settings: LearnSettings) -> Plan:
    task = ObjectTask(working_size=BODY_SIZE if summary.in_3d else WORKING_SIZE)
    scale = task.scale_for(float(np.median(summary.truth.object_sizes)))
    steps, size = settings.steps or OBJECT_STEPS, task.working_size
    return Plan(task.name, scale, steps, working_size=size, may_read_out=not summary.in_3d)
