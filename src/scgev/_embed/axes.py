"""Linear maps that decide which directions count in a distance."""

import torch
from torch import Tensor

_TINY = 1e-12
# With this many labelled cells for each component, their covariance is believed by half.
_CELLS_PER_COMPONENT = 5


def discounting(nuisance: Tensor, level: Tensor) -> Tensor:
    """Return the map that shortens the directions in which the ``nuisance`` covariance exceeds ``level``."""
    values, vectors = torch.linalg.eigh(nuisance)
    return vectors * (1 + values.clamp(min=0) / (level + _TINY)).rsqrt() @ vectors.T


def type_metric(values: Tensor, labels: Tensor, strength: float) -> Tensor:
    """Shorten the directions in which known types vary by more than 1 / ``strength`` of the variance between them.

    The map keeps the total variance. Without labels it is the identity.
    """
    known, width = labels >= 0, values.shape[1]
    if not (strength and known.any()):
        return torch.eye(width, device=values.device)
    own, members = values[known], torch.nn.functional.one_hot(labels[known]).float()
    own -= own.mean(dim=0)
    total, sums = own.T @ own, members.T @ own
    within = total - sums.T @ (sums / members.sum(dim=0)[:, None])
    strength *= len(own) / (len(own) + _CELLS_PER_COMPONENT * width)
    metric = discounting(strength * within, (total - within).trace().clamp(min=total.trace() / 20))
    return metric * ((total.trace() + _TINY) / ((metric @ total @ metric).trace() + _TINY)).sqrt()


def principal_axes(covariance: Tensor, basis: Tensor, n_axes: int) -> Tensor:
    """Return the map onto the leading principal components of the columns times ``basis``."""
    axes = basis @ torch.linalg.eigh((basis.T @ covariance @ basis).double())[1][:, -n_axes:].flip(1).float()
    return axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()


def leading_components(values: Tensor, n_axes: int) -> Tensor:
    """Return the first principal components, or with ``n_axes=0`` the values themselves."""
    if not 0 < n_axes < values.shape[1]:
        return values
    centered = values - values.mean(dim=0)
    return centered @ principal_axes(centered.T @ centered, torch.eye(values.shape[1], device=values.device), n_axes)
