"""A seeded truncated SVD in few passes."""

from dataclasses import dataclass

import numpy as np
import torch

from .matrix import Matrix
from .runtime.device import to_tensor
from .runtime.memory import require_memory

# Up to this width the whole Gram matrix costs about as much as the iteration, and is exact.
_MAX_EXACT_COLUMNS = 1024
_OVERSAMPLING = 8
_MAX_PASSES = 8
# A Gram matrix in float32 cannot resolve singular values below this share of the largest.
_RESOLUTION = 3e-4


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


def truncated_svd(matrix: Matrix, n_comps: int, *, rng: int | np.random.Generator | None = 0, tol: float = 0.05) -> SVD:
    """Find the leading singular vectors of ``matrix``, which should be `Matrix.cached`.

    Block Lanczos runs on ``X'X``, one pass a step, until a step raises the eigenvalues by less than ``tol`` on average.
    """
    n_rows, n_columns = matrix.shape
    if not 1 <= n_comps <= min(n_rows, n_columns):
        raise ValueError(f"n_comps must be between 1 and {min(n_rows, n_columns)} for this matrix, not {n_comps}.")
    width = 16 * -(-(n_comps + _OVERSAMPLING) // 16)
    need = 4 * width * (n_columns * (_MAX_PASSES + 8) + 3 * n_rows)
    require_memory(need, f"An SVD with {n_comps:,} components", "Ask for fewer components or features.")
    if n_columns <= max(_MAX_EXACT_COLUMNS, _MAX_PASSES * width):
        basis = _leading(torch.from_numpy(matrix.gram()), n_comps)[1].float().to(matrix.device)
    else:
        basis = _lanczos(matrix, n_comps, width, np.random.default_rng(rng), tol)
    scores = to_tensor(matrix.dot(basis.cpu().numpy()), matrix.device)
    squares, rotation = _leading(_gram(scores), n_comps)
    values = squares.clamp(min=0).sqrt()
    rotation = (rotation * (values > _RESOLUTION * values[0])).float()
    loadings = basis @ rotation
    signs = loadings.gather(0, loadings.abs().argmax(0, keepdim=True)).sign()
    fields = scores @ (rotation * signs), values * signs[0].abs(), loadings * signs
    return SVD(*(field.cpu().numpy() for field in fields))


def _lanczos(matrix: Matrix, n_comps: int, width: int, rng: np.random.Generator, tol: float) -> torch.Tensor:
    """Return an orthonormal basis of ``n_comps`` columns."""
    start = rng.standard_normal((matrix.shape[1], width), np.float32)
    blocks = [_orthonormal(to_tensor(start, matrix.device))]
    projected = torch.zeros((0, 0), dtype=torch.float64, device=matrix.device)
    previous = None
    for _ in range(_MAX_PASSES):
        image = to_tensor(matrix.gram_dot(blocks[-1].cpu().numpy()), matrix.device)
        overlaps = _remove_span(image, blocks)
        projected = torch.nn.functional.pad(projected, (0, width, 0, width))
        projected[-width:] = overlaps.T
        values, vectors = _leading(projected, n_comps)
        values = values.clamp(min=0) + _RESOLUTION**2 * values[0] + torch.finfo(torch.float32).tiny
        if previous is not None and (1 - previous / values).mean() < tol:
            break
        previous = values
        # Twice, since normalising a nearly dependent block magnifies what rounding left of the span.
        following = _orthonormal(image)
        _remove_span(following, blocks)
        blocks.append(_orthonormal(following))
    # The last residual gives X'X times the Ritz vectors, so one more power step costs no pass.
    coefficients = vectors.float().split(width)
    basis = image @ (coefficients[-1] / values.float())
    for block, weights in zip(blocks, coefficients, strict=False):
        basis.addmm_(block, weights)
    return _orthonormal(basis)


def _remove_span(vectors: torch.Tensor, blocks: list[torch.Tensor]) -> torch.Tensor:
    """Project the blocks out of ``vectors``, in place, and return the coefficients."""
    overlaps = []
    for block in blocks:
        overlaps.append(block.T @ vectors)
        vectors.addmm_(block, overlaps[-1], alpha=-1)
    return torch.cat(overlaps).double()


def _orthonormal(vectors: torch.Tensor) -> torch.Tensor:
    """Return an orthonormal basis of the same width, with zeros in place of dependent columns."""
    squares, rotation = _leading(_gram(vectors), vectors.shape[1])
    return vectors @ (rotation * torch.where(squares > 1e-12 * squares[0], squares.rsqrt(), 0)).float()


def _gram(vectors: torch.Tensor) -> torch.Tensor:
    gram = vectors.new_zeros((vectors.shape[1],) * 2, dtype=torch.float64)
    for rows in vectors.split(2**12):
        precise = rows.double()
        gram.addmm_(precise.T, precise)
    return gram


def _leading(lower: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the largest eigenpairs of the symmetric matrix with this lower triangle."""
    values, vectors = torch.linalg.eigh(lower)
    return values[-k:].flip(0), vectors[:, -k:].flip(1)
