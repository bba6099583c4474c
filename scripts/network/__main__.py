"""python -m network DATA OUTPUT.npz: train the network for objects, from a seed."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from network.examples import OWN, PRETRAIN, Examples
from network.model import Network
from tmseg.detector.muon import orthogonal
from tmseg.detector.network import inputs_of
from tmseg.detector.targets import loss_gradient

BATCH = 6
MUON_RATE, ADAM_RATE, MOMENTUM, DECAY = 0.012, 0.003, 0.9, 0.03


def train(network: Network, examples: Examples, steps: int, checkpoint: Path) -> None:
    """Muon on the hidden convolutions and AdamW on the rest, with rates that fall to 0."""
    kernels = [convolution.weight for convolution in network.convolutions[:-1]]
    speeds = [torch.zeros_like(kernel) for kernel in kernels]
    rest = [each for each in network.parameters() if not any(each is k for k in kernels)]
    adam, started = torch.optim.AdamW(rest, ADAM_RATE, weight_decay=0), time.process_time()
    for step in range(steps):
        pace = min((step + 1) / 30, 1, (1 - step / steps) / 0.7)
        bands, targets, weights = map(np.stack, zip(*(examples.crop() for _ in range(BATCH))))
        outputs = network(torch.from_numpy(np.stack([inputs_of(each) for each in bands])))
        gradient = loss_gradient(outputs.detach().numpy(), targets, weights) / weights.size
        network.zero_grad()
        outputs.backward(torch.from_numpy(gradient.astype(np.float32)))
        adam.param_groups[0]["lr"] = pace * ADAM_RATE
        adam.step()
        with torch.no_grad():
            for kernel, speed in zip(kernels, speeds):
                ahead = kernel.grad.lerp(speed.lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM)
                change = torch.from_numpy(orthogonal(ahead.flatten(1).numpy())).reshape(
                    kernel.shape
                )
                kernel -= pace * MUON_RATE * (change + DECAY * kernel)
        if (step + 1) % 250 == 0:
            print(f"step {step + 1}, {time.process_time() - started:.0f} s", flush=True)
            torch.save(network.state_dict(), checkpoint)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds pretrain/ and own/")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=Path, help="go on from the OUTPUT.pt of an earlier run")
    parser.add_argument("--without-own", action="store_true", help="leave own/ out, to test on it")
    given = parser.parse_args()
    torch.manual_seed(given.seed)
    torch.set_flush_denormal(True)
    network = Network().to(memory_format=torch.channels_last)
    if given.start:
        network.load_state_dict(torch.load(given.start))
    examples = Examples(given.data, PRETRAIN | ({} if given.without_own else OWN), given.seed)
    train(network, examples, given.steps, given.output.with_suffix(".pt"))
    layers = {f"layer_{n}": matrix.astype(np.float16) for n, matrix in enumerate(network.folded())}
    np.savez_compressed(given.output, allow_pickle=False, **layers)


if __name__ == "__main__":
    main()
