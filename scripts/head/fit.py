"""Fitting the head on crops of the views. The settings were chosen on a fifth of `train`."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from head.model import Model
from head.views import STEP, View
from tmseg.boundaries.head import GAIN, GREY, TOKEN_LENGTH
from tmseg.boundaries.readout import PATCH
from tmseg.parallel import Workers

STEPS = 3000
_BATCH, _CROP = 16, 14  # A crop's side is in tokens.
# With 200 photographs, the head soon learns them by heart. Dropping a channel from a whole crop
# hinders that most, since neighbouring tokens fill in for single values.
_DROPPED_CHANNELS, _DROPPED_VALUES = 0.4, 0.25
_ADAM_RATE, _ADAM_DECAY = 1e-3, 3.0
_MUON_RATE, _MUON_DECAY = 1e-2, 0.5
# Raises the boundaries that few annotators drew, as the benchmark's precision accepts any of them.
_TARGET_POWER = 0.6


def fit(views: list[View], dtype: torch.dtype, workers: Workers, steps: int = STEPS) -> Model:
    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), Model()
    biases = [layer.bias for layer in model.values()]
    # Muon would learn the tokens' faintest directions as fast as any, and those overfit.
    outer = [model[name].weight for name in ("tokens", "last")]
    inner = [layer.weight for name, layer in model.items() if name not in ("tokens", "last")]
    groups = [{"params": outer, "weight_decay": _ADAM_DECAY}, {"params": biases, "weight_decay": 0}]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    momenta = [torch.zeros_like(weight) for weight in inner]
    # Drawing a mask for each batch would take as long as the step, so one is slid along instead.
    size = _BATCH * _CROP**2 * TOKEN_LENGTH
    masks = (_kept((2 * size,), _DROPPED_VALUES) * STEP).to(dtype)
    for step in workers.track(range(steps), steps, "head"):
        crops = [_crop(views[i], rng) for i in rng.integers(len(views), size=_BATCH)]
        image, target, tokens, likeness = (torch.from_numpy(np.stack(each)) for each in zip(*crops))
        contrast = (0.2 * torch.randn(_BATCH, 1, 1, 1) + 0.05 * torch.randn(_BATCH, 1, 1, 3)).exp()
        pixels = (image / 255 - GREY) * (GAIN * contrast)
        scores = tokens.to(dtype).mul_(masks[rng.integers(size) :][:size].view(tokens.shape))
        scores *= _kept((_BATCH, 1, 1, TOKEN_LENGTH), _DROPPED_CHANNELS).to(dtype)
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            log_odds = model(pixels, scores, likeness)
        wanted, known = target.float().nan_to_num() ** _TARGET_POWER, target.isfinite().float()
        model.zero_grad()
        binary_cross_entropy_with_logits(log_odds.float(), wanted, known).backward()
        pace = min((step + 1) / 30, 1, (1 - step / steps) / 0.7)
        for group in adam.param_groups:
            group["lr"] = _ADAM_RATE * pace
        adam.step()
        for weight, momentum in zip(inner, momenta):
            _muon_step(weight, momentum, _MUON_RATE * pace)
    return model


def _kept(shape: tuple[int, ...], dropped: float) -> torch.Tensor:
    return (torch.rand(shape) > dropped) / (1 - dropped)


def _crop(view: View, rng: np.random.Generator) -> View:
    """Drawn from a little past the rim and moved back inside, so that borders are seen enough."""
    room = np.array(view.tokens.shape[:2]) - _CROP
    corner = rng.integers(-4, room + 5).clip(0, room)
    cells = tuple(slice(start, start + _CROP) for start in corner)
    pixels = tuple(slice(start * PATCH, (start + _CROP) * PATCH) for start in corner)
    return View(view.image[pixels], view.target[pixels], view.tokens[cells], view.likeness[cells])


@torch.no_grad()
def _muon_step(weight: torch.Tensor, momentum: torch.Tensor, rate: float) -> None:
    """Step along the nearest orthogonal matrix to the momentum. torch's Muon takes no kernels."""
    momentum.lerp_(weight.grad, 0.1)
    matrix = weight.grad.lerp(momentum, 0.9).flatten(1)
    tall = len(matrix) / matrix.shape[1]
    wide = (matrix.T if tall > 1 else matrix) / (matrix.norm() + 1e-9)
    for _ in range(5):  # Newton-Schulz iterations, with Muon's coefficients.
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    direction = wide.T * tall**0.5 if tall > 1 else wide
    weight.mul_(1 - rate * _MUON_DECAY).sub_(direction.reshape(weight.shape), alpha=rate)
