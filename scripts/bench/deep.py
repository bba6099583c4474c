"""`segment --features dinov2` beside one bare forward pass, each in a process of its own."""

import sys
from pathlib import Path

from bench.measure import TMSEG, process, versus


def forward(folder: Path, threads: int) -> None:
    import numpy as np
    import torch
    import transformers
    from PIL import Image

    from tmseg.features.dinov2 import DEFAULT_REVISION, DEFAULT_WEIGHTS

    torch.set_num_threads(threads)
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(DEFAULT_WEIGHTS, revision=DEFAULT_REVISION)
    for path in sorted(folder.glob("*.bmp")):
        picture = Image.open(path).convert("RGB")
        width, height = (-(-side // 10) * 14 for side in picture.size)
        pixels = torch.from_numpy(np.asarray(picture.resize((width, height)), np.float32) / 255)
        with torch.inference_mode():
            model(pixel_values=pixels.permute(2, 0, 1)[None])


def main(msrc: Path, _: Path) -> None:
    from studies import WORKERS

    images = msrc / "Images"
    ours = process(TMSEG, "segment", images, "--features", "dinov2", "--topics", 21)
    free = "env", "-u", "OMP_NUM_THREADS", "-u", "MKL_NUM_THREADS"
    bare = process(*free, sys.executable, "-m", __name__, images, WORKERS.threads)
    work = f"segment --features dinov2, {len(list(images.glob('*.bmp')))} images"
    versus(work, ours.seconds, "a bare forward pass", bare.seconds, note=f"{ours.megabytes:.0f} MB")


if __name__ == "__main__":
    forward(Path(sys.argv[1]), int(sys.argv[2]))
