"""Which classes `objects` makes objects of. Where that is in doubt, it stops and asks."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tmseg.core.errors import DataError, SettingError
from tmseg.core.records import VOID, Source
from tmseg.io.class_choice import background_ids, ids_named
from tmseg.io.masks.appearance import piece_counts
from tmseg.io.masks.class_lists import is_named
from tmseg.io.masks.map_planes import planes_of
from tmseg.io.masks.options import MapOptions

# The ground of a set is judged by the edges of this many of its images.
_SAMPLED = 12
# A class may be the ground if it has this share of those edges: where no class is known to be the
# background, and where 0 is taken for it.
_GROUND_SHARE, _GROUND_SHARE_BESIDE_0 = 0.5, 0.9
# A map seems to hold regions if it has this many ids, and this share of them are in one piece.
# Of a large map, only a corner with this side is seen.
_FEWEST_REGIONS, _WHOLE_SHARE, _SEEN = 6, 0.8, 2048
_CLEANING = {"mask", "refine", "upsample", "export"}


def object_classes(labels: Source, keep: Sequence[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The ids that `--keep` names, and those of the background.

    The background is the class of that name, or 0 where no class has a name. tmseg's topics and
    regions have none.
    """
    header, named = labels.header, is_named(labels.header.classes)
    kept = ids_named(keep, header.classes, "--keep")
    # Other tools' masks are still theirs once they have been cleaned.
    is_ours = not _CLEANING.issuperset(each["stage"] for each in header.stages)
    is_classless = is_ours and header.classes is None
    background = background_ids(header.classes) if named else () if is_classless else (0,)
    are_regions = is_classless and not header.shared_ids
    has_own_ids = not header.shared_ids and len(labels.keys) > 1
    looks = (_seem_to_be_regions(labels, key) for key in _sampled_keys(labels))
    if kept and has_own_ids and (are_regions or any(looks)):
        raise SettingError(
            f"--keep: an id of {labels.name} means something else in each image. Use tmseg "
            "segment --objects or tmseg learn; if the ids are classes, give --shared-ids"
        )
    if not (kept or are_regions or header.facts.objects or (named and background)):
        _check_ground(labels, background)
    return kept, background


def _sampled_keys(labels: Source) -> list[str]:
    return labels.keys[:: -(-len(labels.keys) // _SAMPLED) or 1]


def _seem_to_be_regions(labels: Source, key: str) -> bool:
    """Whether a loose file says that it holds regions, or has many ids of one piece each."""
    if not (labels.header.stages or labels.planes) and (path := labels.files.get(key)):
        (plane,) = planes_of(key, path, MapOptions()).values()
        if plane.mark.get("shared_ids") is False:
            return True
    pieces = piece_counts(labels.load(key).arrays["labels"][:_SEEN, :_SEEN])
    return len(pieces) >= _FEWEST_REGIONS and bool(np.mean(pieces == 1) >= _WHOLE_SHARE)


def _check_ground(labels: Source, background: tuple[int, ...]) -> None:
    """Stop if what would be cut into objects seems to be the ground, as ilastik's class 1 is."""
    edges: Counter[int] = Counter()
    for key in _sampled_keys(labels):
        ids = labels.load(key).arrays["labels"]
        for side in np.s_[:1, :], np.s_[-1:, :], np.s_[:, :1], np.s_[:, -1:]:
            edges.update(ids[side][ids[side] != VOID].tolist())
    most = _GROUND_SHARE_BESIDE_0 if background else _GROUND_SHARE
    for id_, pixels in edges.most_common(1):
        lacks_background = background and not edges[0]
        if id_ not in background and (lacks_background or pixels > most * edges.total()):
            name = labels.header.names.get(id_, id_)
            raise DataError(
                f"{labels.name}: class {name} may be the ground; name the classes to count with "
                "--keep, or if the values number objects, give --objects"
            )
