"""The head of tmseg.boundaries.head, in torch."""

import numpy as np
import torch
from torch.nn.functional import pixel_shuffle, relu

from tmseg.boundaries.head import FINE, LAYERS, BoundaryHead, padding
from tmseg.boundaries.readout import CELLS


class Model(torch.nn.ModuleDict):
    def __init__(self) -> None:
        super().__init__()
        for name, (inputs, outputs, side, stride, dilation) in LAYERS.items():
            rim = padding(side, stride, dilation)
            self[name] = torch.nn.Conv2d(inputs, outputs, side, stride, rim, dilation)
        # Starts near the share of pixels that are boundaries.
        self["last"].weight.data *= 0.1
        self["last"].bias.data[:] = -3
        self.to(memory_format=torch.channels_last)

    def forward(
        self, pixels: torch.Tensor, scores: torch.Tensor, likeness: torch.Tensor
    ) -> torch.Tensor:
        """Inputs of shape (batch, rows, columns, channels) to (batch, H, W) log-odds."""
        pixels, scores, likeness = (x.permute(0, 3, 1, 2) for x in (pixels, scores, likeness))
        pixels = relu(self["pixels2"](relu(self["pixels1"](pixels))))
        state = self["tokens"](scores) + self["likeness"](likeness)
        for block in ("coarse1", "coarse2"):
            state = state + self[f"{block}b"](relu(self[f"{block}a"](relu(state))))
        batch, _, rows, columns = state.shape
        cells = self["cells"](relu(state)).permute(0, 2, 3, 1)
        cells = cells.reshape(batch, rows, columns, CELLS, -1).transpose(2, 3)
        cells = cells.reshape(batch, rows * CELLS, columns * CELLS, FINE).permute(0, 3, 1, 2)
        state = relu(self["both"](torch.cat([cells, pixels], dim=1)))
        for name in ("fine1", "fine2"):
            state = state + relu(self[name](state))
        return pixel_shuffle(self["last"](state), 2)[:, 0]

    def exported(self, mean: np.ndarray, deviation: np.ndarray) -> BoundaryHead:
        arrays = {name: w.contiguous().half().numpy() for name, w in self.state_dict().items()}
        return BoundaryHead(arrays | {"mean": mean, "deviation": deviation})
