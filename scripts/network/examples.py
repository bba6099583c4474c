"""The images that the network is trained on, and batches of crops from them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import tifffile

from network.looks import drawn
from tmseg.core.random_streams import generator
from tmseg.detector.captions import captioned
from tmseg.detector.crops import Crop, cut, placement, reexposed
from tmseg.detector.network import exposure_of, stretched
from tmseg.detector.targets import OutlinedImage, median_size

SIDE = 128
# The share of the crops that each folder gives. The rest are drawn. Only these sets' terms allow
# their use in shipped weights; those in `own/` are left out while the design is tested on them.
PRETRAIN = {"pretrain/fluorescent": 0.1, "pretrain/stained": 0.1, "pretrain/particles": 0.2}
OWN = {f"own/{name}/teach": 0.04 for name in ("worms", "axons", "powder")}
OWN["own/embryos/teach"] = 0.025
# A real image is zoomed so that its median object is between these sizes.
_SMALLEST, _LARGEST = 11, 44
# It is kept at these sizes, and a crop is cut from the nearer, so that shrinking does not alias.
_KEPT_SIZES = 16, 32
# An embryo's planes lie this many pixels apart.
_PLANE_STEP = 1.75 / 0.8


class Sized(NamedTuple):
    """An image, and the median size of its objects."""

    image: OutlinedImage
    size: float


def _planes(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each image with its objects. A stack gives slices along all three axes."""
    for path in sorted((folder / "images").iterdir()):
        mask = next((folder / "masks").glob(f"{path.stem}.*"))
        is_stack = path.suffix == ".tif"
        image = tifffile.imread(path) if is_stack else cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        image = image[..., 2::-1] if image.ndim == 3 and not is_stack else image[..., None]
        image = image.astype(np.float32)
        image = stretched(image, exposure_of(image.reshape(-1, image.shape[-1])[::3]))
        if not is_stack:
            yield image, cv2.imread(str(mask), cv2.IMREAD_UNCHANGED).astype(np.int32)
            continue
        bodies = tifffile.imread(mask).astype(np.int32)
        for axis in range(3):
            for plane, objects in zip(np.moveaxis(image, axis, 0), np.moveaxis(bodies, axis, 0)):
                zoom = {"dsize": None, "fx": 1, "fy": _PLANE_STEP if axis else 1}
                objects = cv2.resize(objects, **zoom, interpolation=cv2.INTER_NEAREST_EXACT)
                if np.count_nonzero(objects) > 150:
                    yield cv2.resize(plane, **zoom)[..., None], objects


def real_images(folder: Path) -> list[list[Sized]]:
    """Each image of the folder, at each of the kept sizes that does not enlarge it."""
    found = []
    for image, objects in _planes(folder):
        size, copies = median_size(objects) or 1, []
        for zoom in sorted({min(kept / size, 1) for kept in _KEPT_SIZES}):
            shape = [round(side * zoom) for side in objects.shape[::-1]]
            bands = np.atleast_3d(cv2.resize(image, shape, interpolation=cv2.INTER_AREA))
            numbers = cv2.resize(objects, shape, interpolation=cv2.INTER_NEAREST_EXACT)
            copies.append(Sized(OutlinedImage.of(bands, numbers), size * zoom))
        found.append(copies)
    return found


def recoloured(bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Three bands: as they are, in grey, with their order changed, or through a colour filter."""
    way = random.random()
    if bands.shape[2] == 1 or way < 0.2:
        bands = np.repeat(bands @ random.dirichlet([3] * bands.shape[2])[:, None], 3, axis=2)
    elif way < 0.35:
        bands = bands[..., random.permutation(3)]
    if random.random() < 0.2:
        bands = 1 - bands
    if random.random() < 0.3:
        gains = random.uniform(0.6, 1, 3) if random.random() < 0.6 else random.random(3) ** 3
        bands = bands * gains / gains.max() + random.uniform(0, 0.15, 3) * (gains.min() > 0.5)
    return bands.astype(np.float32)


class Examples:
    """Crops of the real images, and of drawn ones that are replaced as training goes on."""

    # So many drawn images are at hand, and one is replaced after so many crops of them.
    DRAWN, USES = 150, 7

    def __init__(self, data: Path, shares: dict[str, float], seed: int, text: float = 0.05) -> None:
        """The share `text` of the crops gets a caption. As many lie in a corner, like real ones."""
        self.text = text
        self.real = [real_images(data / folder) for folder in shares]
        self.shares = [*shares.values(), 1 - sum(shares.values())]
        self.random, self.used = generator(seed, "examples"), 0
        self.drawn = [OutlinedImage.of(*drawn(self.random)) for _ in range(self.DRAWN)]

    def crop(self) -> Crop:
        """The next crop, with three bands."""
        random = self.random
        image, zoom = self._chosen()
        shape = np.array(image.objects.shape)
        centre = random.uniform(0.25, 0.75, 2) * shape
        if len(image.areas) > 1 and random.random() < 0.8:  # Most crops show some object.
            inside = np.flatnonzero(image.objects[::2, ::2] == random.integers(1, len(image.areas)))
            if len(inside):
                centre = 2 * np.array(divmod(random.choice(inside), (shape[1] + 1) // 2))
                centre = centre + random.uniform(-0.4, 0.4, 2) * SIDE / zoom
        if random.random() < self.text:
            centre = shape * random.integers(2, size=2)
        reach = np.minimum(0.4 * SIDE / zoom, shape / 2)
        centre = np.clip(centre, reach, shape - reach)
        crop = cut(image, placement(centre[::-1], zoom, SIDE, random), SIDE)
        bands = recoloured(crop.bands, random)
        if random.random() < 0.2:
            bands += random.normal(0, random.uniform(0, 0.08), (SIDE, SIDE, 1))
        crop = crop._replace(bands=reexposed(bands, random) if random.random() < 0.75 else bands)
        return captioned(crop, random) if random.random() < self.text else crop

    def _chosen(self) -> tuple[OutlinedImage, float]:
        """An image, and the zoom for a crop of it."""
        random = self.random
        kind = random.choice(len(self.shares), p=self.shares)
        if kind < len(self.real):
            copies = self.real[kind][random.integers(len(self.real[kind]))]
            largest = min(_LARGEST, 2.5 * copies[-1].size)
            size = np.exp(random.uniform(np.log(_SMALLEST), np.log(largest)))
            nearest = min(copies, key=lambda each: abs(np.log(each.size / size)))
            return nearest.image, size / nearest.size
        self.used += 1
        if self.used % self.USES == 0:
            self.drawn[self.used // self.USES % self.DRAWN] = OutlinedImage.of(*drawn(random))
        return self.drawn[random.integers(self.DRAWN)], 2 ** random.uniform(-0.2, 0.3)
