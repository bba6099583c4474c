"""The network in torch, with the batch norm that is folded into its weights afterwards."""

import numpy as np
import torch
from torch import nn

from tmseg.detector.network import LAYERS, MAPS
from tmseg.detector.unet import Layer

# Each of three bands gives a value and a local contrast, for 2x2 pixels.
INPUTS = 3 * 2 * 4


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = [*LAYERS, Layer("up", MAPS)]
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        for before, (kind, width, _) in zip([INPUTS, *(n.width for n in LAYERS)], self.layers):
            side, stride = {"same": (3, 1), "down": (2, 2), "up": (1, 1)}[kind]
            width *= 4 if kind == "up" else 1
            is_last = len(self.norms) == len(LAYERS)
            self.convolutions.append(
                nn.Conv2d(before, width, side, stride, side // 3, bias=is_last)
            )
            self.norms.append(nn.Identity() if is_last else nn.BatchNorm2d(width, momentum=0.03))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """From (n, h, w, INPUTS) to (n, 2h, 2w, MAPS), as `UNet.predict`."""
        values = [inputs.permute(0, 3, 1, 2)]
        for convolution, norm, (kind, _, skip) in zip(self.convolutions, self.norms, self.layers):
            output = norm(convolution(values[-1]))
            if kind == "up":
                count, _, height, width = output.shape
                squares = output.permute(0, 2, 3, 1).reshape(count, height, width, 2, -1)
                output = squares.transpose(2, 3).reshape(count, 2 * height, 2 * width, -1)
                output = output.permute(0, 3, 1, 2)
            if skip is not None:
                output = output + values[skip + 1]
            values.append(output.relu_() if len(values) <= len(LAYERS) else output)
        return values[-1].permute(0, 2, 3, 1)

    @torch.no_grad()
    def folded(self) -> list[np.ndarray]:
        """The matrices of the `UNet` that gives the same output."""
        matrices = []
        for convolution, norm in zip(self.convolutions, self.norms):
            matrix, bias = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2), convolution.bias
            if bias is None:
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                matrix, bias = matrix * gain, norm.bias - gain * norm.running_mean
            matrices.append(torch.vstack([matrix, bias]).numpy())
        return matrices
