"""How drawn objects look: glowing, in transmitted light, lit from a side, stained, or flat."""

import cv2
import numpy as np
from scipy import fft

from network.layouts import SIDE, Layout, random_layout
from tmseg.detector.targets import depth_and_sizes
from tmseg.maps.splitting import depth_inside, highest

_DOWN, _ACROSS = fft.fftfreq(SIDE)[:, None].astype("f4"), fft.rfftfreq(SIDE).astype("f4")
_ROWS, _COLUMNS = np.indices((SIDE, SIDE), np.float32)


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values.astype(np.float32), (0, 0), sigma)


class Painter:
    """The ingredients of one image's look. Each look returns (SIDE, SIDE) or (SIDE, SIDE, 3)."""

    def __init__(self, layout: Layout, random: np.random.Generator) -> None:
        self.layout, self.random, self.uniform = layout, random, random.uniform
        self.objects, self.size = layout.objects, layout.size
        self.inside = (self.objects > 0).astype(np.float32)
        self.distance = depth_inside(self.objects) - 0.5
        is_heap = layout.arrangement == "heaped"
        self.depth = layout.height * self.inside if is_heap else depth_and_sizes(self.objects)[0]
        self.dome = np.sqrt(1 - (1 - self.depth) ** 2)
        self.radius = highest(self.distance, self.objects)[self.objects] * self.inside
        self.is_crowded = layout.is_crowded

    def maybe(self, chance: float, low: float, high: float) -> float:
        """A strength in this range with this chance, and otherwise 0."""
        return self.uniform(low, high) * (self.random.random() < chance)

    def sign(self) -> int:
        return int(self.random.choice([-1, 1]))

    def each(self, spread: float, *channels: int) -> np.ndarray:
        """A normal value for each object."""
        return self.random.normal(0, spread, (self.objects.max() + 1, *channels))[self.objects]

    def texture(self, grain: float, streaks: float = 1) -> np.ndarray:
        """Noise with a spread of 1, whose grain is so wide, and `streaks` times as long."""
        angle = self.uniform(0, np.pi)
        along = np.cos(angle) * _DOWN + np.sin(angle) * _ACROSS
        frequency = (_DOWN**2 + _ACROSS**2 + (streaks**2 - 1) * along**2) * (2 * grain) ** 2
        white = self.random.standard_normal((SIDE, SIDE), np.float32)
        noise = fft.irfft2(fft.rfft2(white) * (1 + frequency) ** -self.uniform(0.8, 2.5))
        return ((noise - noise.mean()) / noise.std()).astype(np.float32)

    def pattern(self, coarsest: float) -> np.ndarray:
        """A texture of any kind: cloudy, veined, mottled or fibrous."""
        grain = np.exp(self.uniform(np.log(0.6), np.log(max(coarsest, 1))))
        noise = self.texture(grain, 1 + self.maybe(0.35, 1, 9))
        sway = (side + self.uniform(0, 9) * self.texture(60) for side in (_COLUMNS, _ROWS))
        noise = cv2.remap(noise, *sway, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        kinds = [noise, noise, 1.6 * np.abs(noise) - 1.3, np.tanh(3 * noise)]
        return self.sign() * kinds[self.random.integers(len(kinds))]

    def filling(self, coarsest: float) -> np.ndarray:
        """A pattern that does not run on from one object into the next."""
        places = ((side + self.each(60)).astype("f4") % SIDE for side in (_COLUMNS, _ROWS))
        return cv2.remap(self.pattern(coarsest), *places, cv2.INTER_NEAREST) * self.inside

    def spots(self, radius: float, share: float) -> np.ndarray:
        """Soft dots from 0 to 1 that cover about this share of the image."""
        dots = self.random.random((SIDE, SIDE)) < share / (np.pi * radius**2)
        return np.minimum(blurred(dots, 0.7 * radius) * 4 * radius**2, 1)

    def rim(self) -> np.ndarray:
        """From 1 at each object's edge to 0 further in, and uneven along the edge."""
        width = self.uniform(0.7, 1 + 0.07 * self.size)
        uneven = np.exp(self.uniform(0, 0.5) * self.texture(self.size / 2))
        return np.exp(-((self.distance / width) ** self.uniform(1, 2))) * self.inside * uneven

    def core(self) -> np.ndarray:
        """A patch near each object's middle, as a nucleus lies in its cell."""
        ragged = self.depth + self.each(0.07) + 0.08 * self.texture(self.size / 2)
        return blurred((ragged > self.uniform(0.4, 0.7)) * self.inside, self.uniform(0.6, 1.5))

    def details(self) -> np.ndarray:
        """What varies inside objects, about 0."""
        spots = self.spots(self.uniform(0.9, 1 + self.size / 12), self.uniform(0.02, 0.15))
        mottle = self.maybe(0.8, 0.02, 0.3) * self.filling(self.size / 5)
        cores = self.sign() * self.maybe(0.15, 0.3, 0.9) * self.core()
        return mottle + cores + self.sign() * self.maybe(0.35, 0.3, 1) * spots * (self.depth > 0.2)

    def relief(self) -> np.ndarray:
        """The objects' slope towards a light at one side, from -1 to 1."""
        hills = blurred(
            (self.dome if self.random.random() < 0.7 else self.depth) * self.radius, 0.8
        )
        (down, across), angle = np.gradient(hills), self.uniform(0, 7)
        return (np.cos(angle) * down + np.sin(angle) * across) / np.sqrt(1 + down**2 + across**2)

    def ground(self, most: float) -> np.ndarray:
        """Fine texture of up to this spread, with weaker clouds and perhaps dust."""
        fine = most * self.random.random() ** 2 * self.pattern(self.size / 5)
        clouds = most * self.maybe(0.6, 0, 0.7) * self.texture(self.size * self.uniform(1.5, 6))
        dust = self.spots(self.uniform(0.6, 1), self.uniform(0.001, 0.01)) * (self.size > 16)
        return fine + clouds + self.sign() * self.maybe(0.25, 0.2, 0.7) * dust

    def glowing(self) -> np.ndarray:
        """Fluorescence, or with its sign turned, anything that absorbs."""
        shade = self.dome ** self.maybe(0.9 if self.is_crowded else 0.5, 0.4, 1.5) * self.inside
        light = shade * np.exp(self.each(self.uniform(0.05, 0.5)) + self.details())
        if self.random.random() < (0.6 if self.is_crowded else 0.15):
            light += self.rim() * (self.uniform(0.5, 2) if self.sign() > 0 else -0.7 * light)
        haze = self.maybe(0.5, 0.1, 0.7) * blurred(light, self.size * self.uniform(0.2, 0.8))
        image = (light + haze + self.ground(0.2))[..., None]
        if self.size > 18 and self.random.random() < 0.25:  # Cells, each with a plain nucleus.
            hues = (
                self.random.random((2, 3)) ** 2 if self.random.random() < 0.6 else np.ones((2, 3))
            )
            body, nucleus = hues / hues.max(axis=1, keepdims=True)
            image = image * body + self.uniform(0.5, 1.6) * self.core()[..., None] * nucleus
        return image * (1 if self.random.random() < 0.6 else -1)

    def transparent(self) -> np.ndarray:
        """Bright field, phase contrast or DIC, where little but the edges shows. Also membranes."""
        body = self.inside * np.exp(self.each(0.25)) * self.dome ** self.uniform(0, 1)
        reach = self.uniform(1.5, 2 + self.size / 7)
        edges = [self.rim(), 1.5 * self.relief(), 2.5 * (blurred(body, reach) - body)]
        strengths = self.random.dirichlet([0.5, 0.4, 0.4]) * self.random.choice([-1, 1], 3)
        image = sum(each * edge for each, edge in zip(strengths / np.abs(strengths).max(), edges))
        image += self.uniform(-0.4, 0.4) * body + 0.7 * self.details()
        granules = np.diff(self.filling(self.size / 8), axis=0, prepend=0) * np.sqrt(self.depth)
        image += self.maybe(0.35, 0.15, 0.5) * granules / (granules.std() + 0.3)
        return image + self.ground(0.15) * (1 - 0.7 * self.inside)

    def solid(self) -> np.ndarray:
        """Grains, seeds or stones in a photograph or a scanning electron micrograph."""
        colour = np.exp(
            self.random.normal(0, self.uniform(0, 0.25), 3) + self.each(self.maybe(0.7, 0, 0.15), 3)
        )
        shade = 1 + self.maybe(0.7, 0.2, 0.8) * self.relief() + self.maybe(0.3, 0.3, 1) * self.rim()
        shade *= 1 - self.maybe(0.9 if self.is_crowded else 0.5, 0.2, 0.8) * (1 - self.dome)
        shade *= np.exp(self.each(self.uniform(0.03, 0.35)) + 0.8 * self.details())
        shade *= np.exp(self.each(self.maybe(0.4, 0.05, 0.25)) * self.filling(3))  # Some are rough.
        tone = self.uniform(0.05, 0.65) if self.random.random() < 0.7 else self.uniform(1.4, 3)
        ground = (tone * np.exp(self.ground(0.6)))[..., None] * self.uniform(0.8, 1.2, 3)
        image = np.where(self.objects[..., None] > 0, shade[..., None] * colour, ground)
        # Whatever lies lower than its surround is in the shadow of what lies on top.
        level = self.inside * (1 + 3 * self.layout.level * (self.layout.arrangement == "heaped"))
        cast = np.roll(level, self.random.normal(0, self.size / 14, 2).astype(int), (0, 1))
        shadow = np.tanh(4 * np.maximum(blurred(cast, self.uniform(1, 3)) - level, 0))
        return (
            image * (1 - self.maybe(0.9 if self.is_crowded else 0.6, 0.3, 0.8) * shadow)[..., None]
        )

    def stained(self) -> np.ndarray:
        """Nuclei in a section of tissue: one dye in the objects, another in all that surrounds."""
        pale = np.exp(self.each(self.uniform(0.1, 0.4)) + self.uniform(0.1, 0.35) * self.filling(3))
        nucleoli = self.maybe(0.5, 0.4, 1) * self.spots(self.uniform(0.9, 2), 0.06)
        nuclei = self.inside * (pale + nucleoli) + self.maybe(0.7, 0.2, 0.9) * self.rim()
        gaps = self.texture(self.size * self.uniform(0.2, 1.5), 1 + self.maybe(0.6, 0, 4))
        tissue = np.clip(2.5 * (gaps + self.uniform(0, 2)), 0, 1) * (1 - 0.6 * self.inside)
        tissue *= np.exp(0.3 * self.pattern(self.size / 3) + 0.3 * self.texture(2 * self.size))
        # The nuclear dye also tints the cytoplasm, most of all near the nuclei.
        near = blurred(self.inside, self.size / 3) * self.maybe(0.7, 0, 0.8)
        tint = self.uniform(0, 0.3) * np.exp(0.4 * self.pattern(self.size / 3)) + near
        dyes = np.array([[0.65, 0.75, 0.3], [0.12, 0.95, 0.3]]) * self.uniform(0.7, 1.3, (2, 3))
        amounts = np.dstack([nuclei + tint * tissue * (1 - self.inside), tissue])
        return np.exp(-(amounts * self.uniform([0.8, 0.2], [2.2, 1.1])) @ dyes)

    def flat(self) -> np.ndarray:
        """Silhouettes, as in back light, an overexposed image or a mask. They look like ink."""
        shade = self.inside * np.exp(self.each(self.maybe(0.3, 0, 0.3)))
        return self.sign() * (shade + self.maybe(0.3, 0, 1) * self.ground(0.15))

    def empty(self) -> np.ndarray:
        """A ground with nothing on it."""
        return self.ground(1) + self.maybe(0.5, 0, 2) * self.texture(150)

    def photographed(self, image: np.ndarray, is_sharp: bool) -> np.ndarray:
        """Three bands from about 0 to 1, with scratches, blur and noise."""
        image = np.atleast_3d(image).astype(np.float32)
        low, high = np.quantile(image[::3, ::3], [0.003, 0.997])
        image = (image - low) / max(high - low, 1e-6)
        scratches = np.zeros((SIDE, SIDE), np.float32)
        for _ in range(int(self.maybe(0.15, 1, 5))):
            ends = self.random.integers(-SIDE, 2 * SIDE, 2), self.random.integers(0, SIDE, 2)
            cv2.line(scratches, ends[0].tolist(), (2 * ends[1] - ends[0]).tolist(), 1)
        image += (self.sign() * self.uniform(0.1, 0.5) * scratches * (1 - self.inside))[..., None]
        if not is_sharp:
            image = np.atleast_3d(blurred(image, 0.45 + self.random.random() ** 2 * self.size / 14))
        noise = 0.12 * self.random.random() ** (8 if is_sharp else 3)
        image += self.random.normal(0, noise, image.shape)
        return np.broadcast_to(image, (SIDE, SIDE, 3)).copy()


_LOOKS = {"glowing": 0.23, "transparent": 0.21, "solid": 0.26, "stained": 0.13}
_LOOKS |= {"flat": 0.13, "empty": 0.04}


def _suits(layout: Layout, look: str) -> bool:
    if look == "flat":  # No edge shows between silhouettes that touch.
        return layout.arrangement in ("scattered", "arrayed")
    return look != "stained" or (not layout.is_crowded and layout.size <= 36)


def drawn(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A (SIDE, SIDE, 3) image from about 0 to 1, and its numbered objects."""
    look = random.choice(list(_LOOKS), p=list(_LOOKS.values()))
    # Flat boxes are the hardest to tell from a scale bar, so they need the most examples.
    boxes = 0.45 if look == "flat" else 0.07
    while not _suits(layout := random_layout(random, boxes), look):
        pass
    objects = layout.objects * (look != "empty")
    if layout.arrangement == "packed" and random.random() < 0.5:  # Walls or gaps lie between them.
        inner = depth_inside(objects) > random.uniform(1, 1.5 + layout.size / 14)
        objects = objects * (blurred(inner, 1 + layout.size / 25) > 0.5) * inner
    painter = Painter(layout._replace(objects=objects), random)
    image = painter.photographed(getattr(painter, look)(), look == "flat" and random.random() < 0.7)
    if random.random() < 0.12:
        # The edge of a well or a dish, beyond which nothing shows.
        radius = random.uniform(80, 400)
        away = (radius - random.uniform(30, 100)) * np.exp(1j * random.uniform(0, 7))
        centre = SIDE / 2 * (1 + 1j) + away
        inward = radius - np.abs(_COLUMNS + 1j * _ROWS - centre)
        fading = 1 - random.uniform(0, 0.8) * np.exp(-np.maximum(inward, 0) / 70)
        lit = (np.clip(inward / random.uniform(1, 12), 0, 1) * fading).astype(np.float32)[..., None]
        image = (image + random.uniform(0, 0.5)) * lit + random.choice([0, 0, 1.2]) * (1 - lit)
        image, objects = image.astype(np.float32), objects * (lit[..., 0] > 0.1)
    return image, objects
