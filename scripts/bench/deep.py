"""Default `segment` beside transformers' bare forward pass."""

import subprocess
import sys
import time
from pathlib import Path

from bench.measure import PAPER_IMAGES, TMSEG, process, versus


def forward(folder: Path, threads: int) -> float:
    """Seconds in the network alone, in floats, with a token for every 10 pixels."""
    import numpy as np
    import torch
    import transformers
    from PIL import Image

    from tmseg.features.backbones.dinov2 import DEFAULT_WEIGHTS

    torch.set_num_threads(threads)
    transformers.logging.disable_progress_bar()
    model, seconds = transformers.AutoModel.from_pretrained(DEFAULT_WEIGHTS), 0.0
    for name in PAPER_IMAGES.read_text().split():
        picture = Image.open(folder / Path(name).with_suffix(".bmp")).convert("RGB")
        width, height = (-(-side // 10) * 14 for side in picture.size)
        pixels = torch.from_numpy(np.asarray(picture.resize((width, height)), np.float32) / 255)
        start = time.perf_counter()
        with torch.inference_mode():
            model(pixel_values=pixels.permute(2, 0, 1)[None])
        seconds += time.perf_counter() - start
    return seconds


def main(msrc: Path, _: Path) -> None:
    from studies import WORKERS

    images = msrc / "Images"
    free = "env", "-u", "OMP_NUM_THREADS", "-u", "MKL_NUM_THREADS"
    ours = process(TMSEG, "segment", images, "--only", PAPER_IMAGES, "--topics", 21)
    peer = [*free, sys.executable, "-m", __name__, str(images), str(WORKERS.threads)]
    bare, note = float(subprocess.check_output(peer)), f"{ours.megabytes:.0f} MB"
    versus("segment, 140 images", ours.seconds, "a bare forward pass", bare, note=note)


if __name__ == "__main__":
    print(forward(Path(sys.argv[1]), int(sys.argv[2])))
