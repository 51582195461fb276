"""A seeded truncated SVD in few passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from .._messages import warn
from .matrix import Matrix
from .runtime.device import to_tensor
from .runtime.memory import require_memory

_MAX_STEPS = 16
# A Gram matrix in float32 cannot resolve singular values below this share of the largest.
_RESOLUTION = float(np.finfo(np.float32).eps) ** 0.5


@dataclass(frozen=True)
class SVD:
    """``scores = X @ loadings``, with orthonormal loadings. Components past the matrix's rank are all zero."""

    scores: np.ndarray
    singular_values: np.ndarray
    loadings: np.ndarray

    @property
    def rank(self) -> int:
        """How many components are not zero."""
        return int(np.count_nonzero(self.singular_values))


def truncated_svd(matrix: Matrix, n_comps: int, *, rng: int | np.random.Generator | None = 0, tol: float = 0.1) -> SVD:
    """Find the leading singular vectors of ``matrix``, which should be `Matrix.cached`.

    Block Lanczos runs on the smaller of ``X'X`` and ``XX'``, until a step raises the eigenvalues by less than ``tol``
    on average.
    """
    (n_rows, n_columns), device = matrix.shape, matrix.device
    if not 1 <= n_comps <= min(n_rows, n_columns):
        raise ValueError(f"n_comps must be between 1 and {min(n_rows, n_columns)} for this matrix, not {n_comps}.")
    width = 16 * -(-(n_comps + 8) // 16)  # some spare columns, in whole vector registers
    need = 4 * width * (n_columns * _MAX_STEPS + 3 * n_rows)
    require_memory(need, f"An SVD with {n_comps:,} components", "Ask for fewer components or features.")
    start = to_tensor(np.random.default_rng(rng).standard_normal((min(n_rows, n_columns), width), np.float32), device)
    scores, halves = None, []

    def through_columns(vectors: np.ndarray) -> np.ndarray:
        halves.append(to_tensor(half := matrix.rough_tdot(vectors), device))
        return matrix.dot(half)

    # Up to this width the whole Gram matrix costs about as much as the iteration, and is exact.
    if n_columns <= max(1024, 8 * width):
        basis = _leading(torch.from_numpy(matrix.gram()), n_comps)[1].float().to(device)
    elif n_columns <= n_rows:
        basis = _lanczos(matrix.gram_dot, start, n_comps, tol)[1]
        basis = basis @ _orthonormalizer(basis)
    else:
        weights, scores, values = _lanczos(through_columns, start, n_comps, tol)
        basis = _combine(halves, weights)
        basis, scores = basis @ (mix := _orthonormalizer(basis)), scores * values.sqrt().float() @ mix
        if values[-1] < _RESOLUTION * values[0]:  # the products so far are too rough for the last components
            scores = None
    scores = to_tensor(matrix.dot(basis.cpu().numpy()), device) if scores is None else scores
    squares, rotation = _leading(_gram(scores), n_comps)
    values = squares.clamp(min=0).sqrt()
    rotation = (rotation * (values > _RESOLUTION * values[0])).float()
    loadings = basis @ rotation
    signs = torch.where(loadings.amax(0) < -loadings.amin(0), -1, 1) * rotation.any(0)  # of the largest weight
    fields = scores @ (rotation * signs), values * signs.abs(), loadings.mul_(signs)
    return SVD(*(field.cpu().numpy() for field in fields))


def _lanczos(
    times: Callable[[np.ndarray], np.ndarray], start: Tensor, n_comps: int, tol: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Approach the leading eigenpairs (λ, v) of a semidefinite A, given by its product ``times``.

    Returns each v as weights of the blocks that were multiplied, then ``Av`` at unit length, then λ. The v maximise
    ``v'AAv / v'Av``, which unlike the usual ``v'Av / v'v`` makes full use of the last product.
    """
    blocks, width = [start @ _orthonormalizer(start)], start.shape[1]
    projected, previous = start.new_zeros((0, 0), dtype=torch.float64), None
    for step in range(1, _MAX_STEPS + 1):
        residual = to_tensor(times(blocks[-1].cpu().numpy()), start.device)
        overlaps = _remove_span(residual, blocks)
        projected = torch.nn.functional.pad(projected, (0, width, 0, width))
        projected[-width:] = overlaps.T
        ritz, axes = _leading(projected, len(projected))
        floor = _RESOLUTION**2 * ritz[0] + torch.finfo(torch.float32).tiny
        whitened = axes * torch.where(ritz > floor, ritz.rsqrt(), 0)
        last, gram = whitened[-width:], _gram(residual)
        values, vectors = _leading(torch.diag(ritz) + last.T @ gram @ last, n_comps)
        values = values.clamp(min=floor)
        if previous is not None and (1 - previous / values).mean() < tol:
            break
        if step == _MAX_STEPS:
            warn(f"The SVD did not converge in {step} steps: its last components are rough.", ConvergenceWarning)
            break
        previous = values
        # Twice, since normalising a nearly dependent block magnifies what rounding left of the span.
        following = residual @ _orthonormalizer(residual, gram)
        _remove_span(following, blocks)
        blocks.append(following @ _orthonormalizer(following, least=0.01))  # what collapses lay within the span
    weights = whitened @ vectors
    images = _combine(
        [*blocks, residual], torch.cat([axes * ritz @ (axes.T @ weights), weights[-width:]]) / values.sqrt()
    )
    return weights, images, values


def _combine(blocks: Sequence[Tensor], weights: Tensor) -> Tensor:
    """Multiply blocks of columns, as if side by side, by ``weights``."""
    total = blocks[0].new_zeros((len(blocks[0]), weights.shape[1]))
    for block, own in zip(blocks, weights.float().split(blocks[0].shape[1]), strict=True):
        total.addmm_(block, own)
    return total


def _remove_span(vectors: Tensor, blocks: list[Tensor]) -> Tensor:
    """Project the blocks out of ``vectors``, in place, and return the coefficients."""
    overlaps = []
    for block in blocks:
        overlaps.append(block.T @ vectors)
        vectors.addmm_(block, overlaps[-1], alpha=-1)
    return torch.cat(overlaps).double()


def _orthonormalizer(vectors: Tensor, gram: Tensor | None = None, least: float = 0) -> Tensor:
    """Return the square factor that makes the columns orthonormal, with zeros in place of dependent ones."""
    squares, rotation = _leading(_gram(vectors) if gram is None else gram, vectors.shape[1])
    return (rotation * torch.where(squares > 1e-12 * squares[0] + least, squares.rsqrt(), 0)).float()


def _gram(vectors: Tensor) -> Tensor:
    gram = vectors.new_zeros((vectors.shape[1],) * 2, dtype=torch.float64)
    for rows in vectors.split(2**12 if vectors.device.type == "cpu" else 2**18):
        precise = rows.double()
        gram.addmm_(precise.T, precise)
    return gram


def _leading(lower: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the largest eigenpairs of the symmetric matrix with this lower triangle."""
    values, vectors = torch.linalg.eigh(lower)
    return values[-k:].flip(0), vectors[:, -k:].flip(1)
