"""The losses, and the loop that minimises their sum."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._messages import progress
from .network import INPUT_LENGTH, Autoencoder

_MINIBATCH = 256
_LEARNING_RATE = 5e-3
_N_RECORDS = 40
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 2000
# After this share of the steps the held-out labels join the others.
_RELEASE = 0.7


@dataclass(frozen=True)
class Examples:
    """What the network learns from. ``labels`` is -1, and ``cycle`` NaN, where unknown."""

    layers: Tensor
    uncorrected: Tensor
    labels: Tensor
    cycle: Tensor

    def of(self, cells: Tensor) -> Examples:
        """Take some cells. Plain indexing is several times slower."""
        others = (own.index_select(0, cells) for own in (self.uncorrected, self.labels, self.cycle))
        return Examples(self.layers.index_select(1, cells), *others)


@torch.enable_grad()
def train(network: Autoencoder, examples: Examples, n_steps: int) -> dict[str, np.ndarray]:
    """Train in place. Return the curves, by name."""
    labelled = (examples.labels >= 0).nonzero()[:, 0]
    labelled = labelled[torch.randperm(len(labelled), generator=network.generator, device=labelled.device)]
    held_out = labelled[: min(int(_HELD_OUT_SHARE * len(labelled)), _MAX_HELD_OUT)]
    tested, visible = examples.of(held_out), replace(examples, labels=examples.labels.index_fill(0, held_out, -1))
    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, fused=True)
    curves: dict[str, list[Tensor]] = defaultdict(list)
    periods = np.array_split(np.arange(n_steps), min(_N_RECORDS, n_steps))
    for period in progress(periods, "Training scJEGNN"):
        is_released = period[0] >= _RELEASE * n_steps
        taught, pool = (examples, labelled) if is_released else (visible, labelled[len(held_out) :])
        network.train()
        history = []
        for step in period:
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / n_steps)
            losses = _losses(network, taught, pool)
            weights = {name: getattr(network.settings, name) for name in losses}
            optimizer.zero_grad()
            torch.stack([weights[name] * loss for name, loss in losses.items()]).sum().backward()
            optimizer.step()
            history.append(torch.stack([*losses.values()]).detach())
        for name, mean in zip(losses, torch.stack(history).mean(dim=0), strict=True):
            curves[name].append(mean)
        if len(held_out) and not is_released:
            curves["held_out_accuracy"].append(_accuracy(network, tested))
    steps = np.array([period[-1] + 1 for period in periods])
    return {"step": steps} | {name: torch.stack(curve).cpu().numpy() for name, curve in curves.items()}


@torch.no_grad()
def _accuracy(network: Autoencoder, examples: Examples) -> Tensor:
    latent = network.eval().encode(network.inputs(examples.layers, examples.uncorrected))
    return (latent[:, network.types].argmax(dim=1) == examples.labels).float().mean()


def _draw(network: Autoencoder, high: int, size: int = _MINIBATCH) -> Tensor:
    return torch.randint(high, (size,), generator=network.generator, device=network.generator.device)


def _losses(network: Autoencoder, examples: Examples, labelled: Tensor) -> dict[str, Tensor]:
    """Evaluate, on one random minibatch, each loss that applies."""
    settings, cells = network.settings, _draw(network, len(examples.labels))
    if len(labelled):  # however few the labels, a share of each minibatch has one
        cells[: _MINIBATCH // 4] = labelled[_draw(network, len(labelled), _MINIBATCH // 4)]
    drawn = examples.of(cells)
    inputs = network.inputs(drawn.layers, drawn.uncorrected)
    n_teaching = len(labelled) or len(examples.labels)
    latent = network.encode(_corrupted(network, inputs, n_teaching) if settings.residual else inputs)
    errors = INPUT_LENGTH * (network.decode(latent) - (drawn.layers[-1] if settings.residual else drawn.uncorrected))
    losses = {"reconstruction": errors.square().sum() / _MINIBATCH}
    if len(labelled):
        losses["cell_type"] = cross_entropy(latent[:, network.types], drawn.labels, ignore_index=-1)
    if (n_batches := network.batches.stop - network.batches.start) > 1:
        losses["random_batch"] = cross_entropy(latent[:, network.batches], _draw(network, n_batches))
    if settings.cell_cycle:
        scores = drawn.cycle
        losses["cell_cycle"] = ((latent[:, network.cycle] - scores.nan_to_num()) * scores.isfinite()).square().mean()
    return losses


def _corrupted(network: Autoencoder, inputs: Tensor, n_teaching: int) -> Tensor:
    """Add noise, and hide one modality of every second cell."""
    settings = network.settings
    # As with a kernel's bandwidth, fewer examples need more smoothing.
    noise = torch.empty_like(inputs).normal_(0, settings.noise * n_teaching**-0.25, generator=network.generator)
    if len(network.masks) == 1:
        return inputs + noise
    masks = torch.cat([1 - network.masks, torch.ones_like(network.masks)])
    return (inputs + noise) * masks.index_select(0, _draw(network, len(masks)))[:, None]
