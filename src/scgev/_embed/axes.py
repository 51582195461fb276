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
    """Shorten the directions along which known types vary most, so that what sets any type apart stands out.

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
    metric = discounting(strength * within, within.square().sum() / (within.trace().abs() + _TINY))
    return metric * ((total.trace() + _TINY) / ((metric @ total @ metric).trace() + _TINY)).sqrt()


def principal_axes(covariance: Tensor, basis: Tensor, n_axes: int) -> Tensor:
    """Return the map onto the leading principal components of the columns times ``basis``."""
    axes = basis @ torch.linalg.eigh((basis.T @ covariance @ basis).double())[1][:, -n_axes:].flip(1).float()
    return axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()


def residual_axes(centered: Tensor, metric: Tensor, cycle: Tensor, n_axes: int) -> Tensor:
    """Return the axes for columns of refined components, class probabilities and two predicted cycle scores.

    The scores get the weight at which the cycle has the share of variance that it has in the plain components.
    """
    covariance, width = centered.T @ centered, len(metric)
    basis = torch.block_diag(metric, torch.eye(len(covariance) - width, device=metric.device))
    axes = principal_axes(covariance, basis[:, :-2], n_axes)
    design = torch.where(cycle.isfinite().all(dim=1, keepdim=True), cycle - cycle.nanmean(dim=0), 0)
    products = design.T @ centered
    explained = products.T @ torch.linalg.pinv(design.T @ design, rtol=1e-5) @ products
    surplus = explained - covariance * explained[:width, :width].trace() / covariance[:width, :width].trace()
    lacking, supplied = -(axes.T @ surplus @ axes).trace(), surplus[-2:, -2:].trace()
    if not (lacking > 0 and supplied > 0):
        return axes
    # Poorly predicted scores would need a weight that outdoes everything else.
    weight = torch.minimum(lacking / supplied, covariance[:width, :width].trace() / covariance[-2:, -2:].trace() / 4)
    return principal_axes(covariance, torch.cat([axes, weight.sqrt() * basis[:, -2:]], dim=1), n_axes)
