"""Which classes `objects` makes objects of. Where that is in doubt, it stops and asks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.records import VOID, Source
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.masks.class_lists import is_named

# The ground of a set is judged by the edges of this many of its images.
_SAMPLED = 12
# A class may be the ground if it has this share of those edges: where no class is known to be the
# background, and where 0 is taken for it.
_GROUND_SHARE, _GROUND_SHARE_BESIDE_0 = 0.5, 0.9


def object_classes(labels: Source, keep: Sequence[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that `--keep` names, and those of the background.

    The background is the class of that name, or 0 where no class has a name. tmseg's topics and
    regions have none.
    """
    header, named = labels.header, is_named(labels.header.classes)
    kept = ids_named(keep, header.classes, "--keep")
    is_classless = bool(header.stages) and header.classes is None
    background = background_ids(header.classes) if named else () if is_classless else (0,)
    are_regions = is_classless and not header.shared_ids
    if kept and are_regions and len(labels.keys) > 1:
        raise SettingError(
            f"--keep: an id of {labels.name} means something else in each image. Find the objects "
            "with tmseg segment --objects, or teach their class with tmseg learn"
        )
    if not (kept or are_regions or header.facts.objects or (named and background)):
        _check_ground(labels, background)
    return kept, background


def _check_ground(labels: Source, background: tuple[int, ...]) -> None:
    """Stop if what would be cut into objects seems to be the ground, as ilastik's class 1 is."""
    edges: Counter[int] = Counter()
    for key in labels.keys[:: -(-len(labels.keys) // _SAMPLED) or 1]:
        ids = labels.load(key).arrays["labels"]
        for side in np.s_[:1, :], np.s_[-1:, :], np.s_[:, :1], np.s_[:, -1:]:
            edges.update(ids[side][ids[side] != VOID].tolist())
    most = _GROUND_SHARE_BESIDE_0 if background else _GROUND_SHARE
    for id_, pixels in edges.most_common(1):
        lacks_background = background and not edges[0]
        if id_ not in background and (lacks_background or pixels > most * edges.total()):
            name = {each.id: each.name for each in labels.header.classes or ()}.get(id_, id_)
            raise DataError(
                f"{labels.name}: class {name} may be the ground; name the classes to count with "
                "--keep, or if the values number objects, give --objects"
            )
