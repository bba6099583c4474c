"""Drawn objects' shapes, and how they lie: scattered, in rows, clustered, packed or heaped."""

from typing import NamedTuple

import cv2
import numpy as np
from skimage.measure import label
from skimage.segmentation import expand_labels

from tmseg.maps.splitting import only

SIDE = 208
# By arrangement: how often it is drawn, the range of the share of the image that its objects
# cover, and the most of a new object that may lie on earlier ones.
ARRANGEMENTS = {
    "scattered": (0.22, (0.02, 0.35), 0.04),
    "arrayed": (0.08, (0.05, 0.6), 0),
    "clustered": (0.27, (0.1, 0.65), 0.22),
    "packed": (0.2, (0.6, 1.1), 0.3),
    "heaped": (0.23, (0.3, 1.9), 0.7),
}
_MOST_OBJECTS, _TRIES = 450, 12


class Layout(NamedTuple):
    """Where the objects lie. In a heap, a later one lies on top."""

    objects: np.ndarray
    height: np.ndarray  # From 0 to 1 inside each object's whole outline, hidden parts included.
    level: np.ndarray  # From 0 to 1: how late the object at each pixel was laid down.
    size: float
    arrangement: str

    @property
    def is_crowded(self) -> bool:
        """Whether objects lie edge to edge all over, so that only their edges tell them apart."""
        return self.arrangement in ("packed", "heaped")


class Family(NamedTuple):
    """What the shapes of one image have in common."""

    shape: str
    elongation: float
    roughness: float


def _outline(family: Family, size: float, random: np.random.Generator) -> np.ndarray:
    """The (n, 2) corners of one shape about the origin, at any angle."""
    if family.shape == "rod":
        points = _rod(family, size, random)
    elif family.shape == "box":
        stretch = np.exp(random.uniform(0, 1) * family.elongation / 2)
        points = 0.44 * size * (stretch * np.r_[1, 1, -1, -1] + 1j / stretch * np.r_[1, -1, -1, 1])
    else:
        count = random.integers(4, 9) if family.shape == "polygon" else 48
        angles = np.arange(count) * 2 * np.pi / count
        if family.shape == "polygon":
            angles = angles + random.uniform(-1, 1, count) * family.roughness * 9 / count
        waves = np.arange(2, 9)[:, None]
        heights, phases = random.normal(0, 1, (7, 1)) / waves, random.uniform(0, 7, (7, 1))
        radii = np.exp(family.roughness * (heights * np.cos(waves * angles + phases)).sum(axis=0))
        stretch = np.exp(random.uniform(0.2, 1) * family.elongation / 2)
        points = size / 2 * radii * (stretch * np.cos(angles) + 1j / stretch * np.sin(angles))
    # Most families of boxes stand upright, as on a chip or a test chart.
    if family.shape != "box" or family.roughness > 0.2:
        points = points * np.exp(1j * random.uniform(0, 2 * np.pi))
    return np.column_stack([points.real, points.imag])


def _rod(family: Family, size: float, random: np.random.Generator) -> np.ndarray:
    """A bent capsule or a worm that is half of `size` wide, as complex numbers."""
    width = max(size / 2, 3.5)
    length = min(width * np.exp(2.2 * family.elongation + 0.5) * random.uniform(0.6, 1.3), 170)
    along = (1 - np.cos(np.linspace(0, np.pi, 32))) / 2
    bend = family.roughness * length / width * random.normal(0, 0.7)
    heading = np.exp(1j * bend * np.sin(along * random.uniform(2, 8) + random.uniform(0, 7)))
    middle = np.cumsum(heading * np.diff(along, prepend=0)) * length
    tip = width / 2 * random.uniform(1, 1 + 5 * family.elongation**2)
    to_end = np.minimum(np.minimum(along, 1 - along) * length / tip, 1)
    aside = 1j * heading * width / 2 * np.sqrt(1 - (1 - to_end) ** 2)
    return np.r_[middle + aside, (middle - aside)[::-1]] - middle.mean()


def _stamp(outline: np.ndarray) -> np.ndarray:
    """The outline's inside, as its depth from 0 to 1."""
    corners = outline - outline.min(axis=0) + 1
    inside = np.zeros(np.ceil(corners.max(axis=0)[::-1] + 2).astype(int), np.uint8)
    cv2.fillPoly(inside, [np.rint(corners * 16).astype(np.int32)], 1, shift=4)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5)
    return depth / depth.max()


def random_layout(random: np.random.Generator, boxes: float) -> Layout:
    """Objects with a median size of 9 to 44 pixels, of one family: with this chance, boxes."""
    shape = random.choice(["blob", "polygon", "rod"], p=[0.58, 0.17, 0.25])
    shape = "box" if random.random() < boxes else shape
    elongation = random.random() ** (0.6 if shape == "rod" else 1.4)
    family = Family(shape, elongation, random.random() * 0.3)
    arrangement = random.choice(list(ARRANGEMENTS), p=[each[0] for each in ARRANGEMENTS.values()])
    _, covered, overlap = ARRANGEMENTS[arrangement]
    size, spread = np.exp(random.uniform(np.log(9), np.log(44))), 0.08 + 0.7 * random.random() ** 2
    if shape == "rod":
        size, spread, overlap = min(size, 30), spread / 2, overlap / 2
        covered = covered[0] / 2, covered[1] / 1.5

    spread *= 0.2 if arrangement == "arrayed" else 1

    stamps, room = list[np.ndarray](), random.uniform(*covered) * SIDE**2
    while room > 0 and len(stamps) < _MOST_OBJECTS:
        own = np.clip(size * np.exp(spread * random.normal()), 4.5, 120)
        stamps.append(_stamp(_outline(family, own, random)))
        room -= np.count_nonzero(stamps[-1])
    if arrangement != "heaped" or random.random() < 0.4:
        stamps.sort(key=np.count_nonzero, reverse=True)
    objects, height = _laid(stamps, arrangement, overlap, random)
    level = (objects / max(objects.max(), 1)).astype(np.float32)
    if arrangement == "packed":
        objects = expand_labels(objects, size * random.uniform(0, 0.6))
    # What is cut in two by another object looks like two, and the decoding can only give two.
    objects = label(objects, connectivity=1).astype(np.int32)
    objects = only(objects, np.bincount(objects.ravel()) >= 8)
    return Layout(objects, height, level, size, arrangement)


def _laid(
    stamps: list[np.ndarray], arrangement: str, overlap: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and heights of those stamps that find room."""
    margin = max(max(stamp.shape) for stamp in stamps) + 1
    objects = np.zeros((SIDE + 2 * margin,) * 2, np.int32)
    height, placed = np.zeros(objects.shape, np.float32), list[tuple[np.ndarray, float]]()
    pitch, corner = margin * random.uniform(0.9, 1.8), random.uniform(0, SIDE / 3, 2)
    for number, stamp in enumerate(stamps):
        inside, shape = stamp > 0, np.array(stamp.shape)
        centres = random.uniform(0, SIDE, (_TRIES, 2))
        if arrangement == "arrayed":  # Row by row, as in a plate of wells. Letters lie so too.
            centres = corner + pitch * np.array([divmod(number, (SIDE - corner[1]) // pitch + 1)])
        elif arrangement != "scattered" and placed and random.random() < 0.75:
            beside, reach = placed[random.integers(len(placed))]
            angles = random.uniform(0, 7, _TRIES // 2)
            away = (reach + shape.min() / 2) * random.uniform(0.65, 1, (len(angles), 1))
            centres[: len(angles)] = beside + away * np.c_[np.cos(angles), np.sin(angles)]
        allowed = overlap * inside.sum()
        for centre in centres.clip(0, SIDE):
            top, left = (centre + margin - shape / 2).astype(int).tolist()
            box = np.s_[top : top + len(stamp), left : left + stamp.shape[1]]
            if np.count_nonzero(objects[box][inside]) <= allowed:
                # In a heap the later object hides the earlier. Otherwise they press flat.
                taken = inside if arrangement == "heaped" else stamp > height[box]
                placed.append((centre, shape.min() / 2))
                objects[box][taken], height[box][taken] = len(placed), stamp[taken]
                break
    return objects[margin:-margin, margin:-margin], height[margin:-margin, margin:-margin]
