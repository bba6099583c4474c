"""The time of `segment --objects`, beside one bare pass of Cellpose's network over the same images.

Usage: python -m bench.counting OWN [SET]...

tmseg's time is for all of the work: reading, measuring the size, and decoding. Cellpose's network
has random weights, sees each image whole at its own size, and nothing is decoded.
"""

import sys
import time
from pathlib import Path

from studies import WORKERS

# isort: split
import numpy as np

import tmseg
from bench.measure import TMSEG, describe_run, header, process, versus
from bench.objects import SETS, Part


def cellpose_seconds(images: list[np.ndarray]) -> float:
    import torch
    from cellpose import models

    torch.set_num_threads(WORKERS.threads)
    network, seconds = models.CellposeModel(pretrained_model=False).net.eval(), []
    network.mkldnn = False
    network = network.to(memory_format=torch.channels_last)
    for image in images[:1] + images:  # The first pass warms up.
        pixels = torch.rand(1, 2, *(side + -side % 16 for side in image.shape[:2]))
        start = time.perf_counter()
        with torch.inference_mode():
            network(pixels.to(memory_format=torch.channels_last))
        seconds.append(time.perf_counter() - start)
    return sum(seconds[1:])


def main(own: Path, sets: list[str]) -> None:
    describe_run()
    header("work", "tmseg", "beside", "its time", "speed-up", "note")
    tmseg.segment(np.eye(64, dtype=np.uint8), objects=True)  # Warms up.
    for name in sets:
        folder, start = own / name / "check/images", time.perf_counter()
        dict(tmseg.segment(folder, objects=True))
        ours = time.perf_counter() - start
        command = process(TMSEG, "segment", folder, "--objects", "-o", "/dev/null").seconds
        theirs = cellpose_seconds(Part.of(folder.parent).images)
        versus(name, ours, "Cellpose", theirs, note=f"the command takes {command:.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or [*SETS])
