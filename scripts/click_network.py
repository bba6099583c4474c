"""python -m click_network DATA: train the network with which `paint` outlines a clicked object.

It starts as the shipped network, and learns from the same kinds of real and drawn images. DATA
holds pretrain/ and own/. The result replaces tmseg/models/clicks.npz.
"""

import sys
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from network.examples import Sized, real_images, recoloured
from network.looks import drawn
from tmseg.detector.crops import placement, reexposed, warped
from tmseg.detector.muon import Muon
from tmseg.detector.network import FOREGROUND, MAPS, adapted
from tmseg.detector.targets import OutlinedImage, median_size, sigmoid
from tmseg.paint.outlining import (
    CLICK_WEIGHTS_FILE,
    FIRST_SIZE,
    OWN_SIZE,
    SIDE,
    click_inputs,
    size_of,
)
from tmseg.parallel import Workers

# The share of the clicks that each folder gives. The rest are on drawn images.
SHARES = {"pretrain/fluorescent": 0.14, "pretrain/stained": 0.2, "pretrain/particles": 0.13}
SHARES |= {"own/axons/teach": 0.12, "own/powder/teach": 0.08, "own/worms/teach": 0.03}
DRAWN_IMAGES = 1500
# A step learns from so many sheets of four squares. One square alone multiplies half as fast.
STEPS, SHEETS = 4000, 4
MUON_RATE, ADAM_RATE = 0.014, 0.003
# The channels that `click_inputs` adds to the shipped network's.
GUIDES = 7


def example(sized: Sized, random: np.random.Generator) -> list[np.ndarray]:
    """The inputs, target and weights for a click on one object of an image."""
    image, size = sized
    # The objects that get missed are mostly the small ones, and at times the very largest.
    chances = image.areas[1:] ** (1.0 if random.random() < 0.15 else -0.5)
    number = 1 + random.choice(len(chances), p=chances / chances.sum())
    pixels = np.argwhere(image.objects == number)
    # People click near the middle more often than near the edge.
    chances = image.depth[*pixels.T].astype(float) ** 2
    click = random.choice(pixels, p=chances / chances.sum())
    if random.random() < 0.5:
        zoom = FIRST_SIZE / size * 2 ** random.normal(0, 0.45)
    else:
        zoom = OWN_SIZE / size_of(image.objects == number) * 2 ** random.normal(-0.2, 0.6)
    place = placement(click[::-1], zoom, SIDE, random)
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
    numbers = cv2.warpAffine(image.objects, place, (SIDE, SIDE), None, flags, borderValue=-1)
    # Some of the other objects are known already. The last entry stands for outside the image.
    is_known = np.r_[False, random.random(len(image.areas) - 1) < random.random(), True]
    own, bands = numbers == number, degraded(warped(image.bands, place, SIDE), random)
    inputs = click_inputs(bands, is_known[numbers] & ~own, size * zoom * 2 ** random.normal(0, 0.3))
    # A small object counts nearly as much as a large one.
    weights = (numbers >= 0) / np.float32(own.sum() + 30) ** 0.8
    return [inputs, own[..., None], weights[..., None]]


def degraded(bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Three bands in other colours, and often as faint, blurred or noisy as missed objects are."""
    bands = recoloured(bands, random)
    if random.random() < 0.3:
        bands = cv2.GaussianBlur(bands, (0, 0), random.uniform(0.5, 2))
    if random.random() < 0.3:
        noise = random.normal(0, random.uniform(0, 0.12), (random.integers(12, SIDE),) * 2)
        bands += cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None]
    return reexposed(bands, random) if random.random() < 0.7 else bands


def main(data: Path) -> None:
    random, network = np.random.default_rng(0), adapted(3, GUIDES, np.eye(MAPS)[:, [FOREGROUND]])
    # The shrunk copies of the images show objects that are only a few pixels wide.
    kinds = [list(chain(*real_images(data / folder))) for folder in SHARES]
    pictures = (drawn(random) for _ in range(DRAWN_IMAGES))
    kinds.append([Sized(OutlinedImage.of(*each), median_size(each[1]) or 1) for each in pictures])
    kinds = [[each for each in kind if each.image.objects.any()] for kind in kinds]
    shares, optimiser = [*SHARES.values(), 1 - sum(SHARES.values())], Muon(network)

    def gradient_of_sheet() -> list[np.ndarray]:
        chosen = [kinds[place] for place in random.choice(len(kinds), 4, p=shares)]
        four = [example(kind[random.integers(len(kind))], random) for kind in chosen]
        inputs, own, weights = (
            np.vstack([np.hstack(squares[:2]), np.hstack(squares[2:])]) for squares in zip(*four)
        )
        values = network.forward(inputs)
        return network.backward(values, ((sigmoid(values[-1]) - own) * weights).astype(np.float32))

    for step in range(STEPS):
        pace = min((step + 1) / 20, 1, (1 - step / STEPS) / 0.7)
        gradients = [gradient_of_sheet() for _ in range(SHEETS)]
        optimiser.step(gradients, (pace * MUON_RATE, pace * ADAM_RATE), Workers(1))
    np.savez_compressed(CLICK_WEIGHTS_FILE, *(each.astype(np.float16) for each in network.weights))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
