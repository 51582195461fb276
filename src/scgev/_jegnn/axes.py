"""From the network's output to the embedding's axes, as one linear map."""

import torch
from torch import Tensor


def cycle_weight(centered: Tensor, n_components: int, cycle: Tensor) -> float:
    """Weigh the last two columns, the predicted cycle scores, so that the label columns do not dilute the cycle.

    With this weight the scores explain the same share of all columns' variance as of the first ``n_components``.
    """
    design = torch.where(cycle.isfinite().all(dim=1, keepdim=True), cycle - cycle.nanmean(dim=0), 0)
    products = design.T @ centered
    explained = (products * (torch.linalg.pinv(design.T @ design, rtol=1e-5) @ products)).sum(dim=0)
    total = torch.linalg.vector_norm(centered, dim=0).square()
    surplus = explained - total * explained[:n_components].sum() / total[:n_components].sum()
    lacking, supplied = -float(surplus[n_components:-2].sum()), float(surplus[-2:].sum())
    if not (lacking > 0 and supplied > 0):
        return 0.0
    # Poorly predicted scores would need a weight that outdoes the labels.
    return min(lacking / supplied, float(total[n_components:-2].sum() / total[-2:].sum())) ** 0.5


def principal_axes(centered: Tensor, weights: Tensor, n_axes: int) -> Tensor:
    """Return the map onto the leading principal components of ``centered * weights``."""
    covariance = weights[:, None] * (centered.T @ centered) * weights
    axes = torch.linalg.eigh(covariance.double())[1][:, -n_axes:].flip(1).float()
    return weights[:, None] * axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()
