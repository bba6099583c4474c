"""python -m network.polish DATA START.npz OUTPUT.npz: the last stage of the network's training.

It goes on from folded weights, at a low rate, on crops of which many hold letters and scale bars.
"""

import argparse
from pathlib import Path

import numpy as np

from network.examples import OWN, PRETRAIN, Examples
from tmseg.detector.muon import Muon
from tmseg.detector.network import LAYERS, inputs_of
from tmseg.detector.targets import loss_gradient
from tmseg.detector.unet import UNet
from tmseg.parallel import Workers

STEPS, BATCH, SEED, TEXT = 5000, 6, 2, 0.2
MUON_RATE, ADAM_RATE = 0.002, 0.0004


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "data", "start", "output":
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    with np.load(given.start) as stored:
        network = UNet(LAYERS, [matrix.astype(np.float32) for matrix in stored.values()])
    examples, optimiser = Examples(given.data, PRETRAIN | OWN, SEED, TEXT), Muon(network)
    workers = Workers(1)

    def gradient() -> list[np.ndarray]:
        bands, targets, weights = examples.crop()
        values = network.forward(inputs_of(bands.astype(np.float32)))
        by_output = loss_gradient(values[-1], targets, weights) / weights.size
        return network.backward(values, by_output.astype(np.float32))

    for step in range(STEPS):
        pace = min((step + 1) / 30, 1 - step / STEPS)
        gradients = [gradient() for _ in range(BATCH)]
        optimiser.step(gradients, (pace * MUON_RATE, pace * ADAM_RATE), workers)
        if (step + 1) % 250 == 0:
            print(f"step {step + 1}", flush=True)
            layers = {f"layer_{n}": w.astype(np.float16) for n, w in enumerate(network.weights)}
            np.savez_compressed(given.output, allow_pickle=False, **layers)


if __name__ == "__main__":
    main()
