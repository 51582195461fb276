"""How much of the cell cycle's variance an embedding keeps."""

import numpy as np

from .. import _slots
from .._linalg import Matrix
from .._slots import Data, Key, public
from ._inputs import Expression, Scored, principal_components, read_expression, read_scored

# With fewer, an intercept and two scores explain everything.
_MIN_BATCH_CELLS = 4


@public
def cell_cycle_conservation(
    data: Data,
    embedding: Key,
    *,
    batch_key: Key | None = None,
    layer: Key | None = None,
    mask_obs: Key | np.ndarray | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
) -> float:
    """Compare the share of variance that the cell cycle explains in the expression and in an embedding.

    Within each batch, the first 50 principal components of each are regressed on the S and G2M scores. The batch's
    score is ``1 - |after - before| / before``, or 0 if that is negative, as in scib's ``cell_cycle``. The scores are
    ``obs["S_score"]`` and ``obs["G2M_score"]``, or are computed as by :func:`~scgev.pp.cell_cycle` and not stored.
    The result moves with the embedding's dimension.

    Parameters
    ----------
    data
        An AnnData, or a MuData with an RNA modality. Counts are log-normalised on the way.
    embedding
        A key in ``obsm``, or ``"modality:key"``.
    batch_key
        The column of ``obs`` with the batches. By default all cells are one batch.
    layer
        The expression to use in place of ``X``.
    mask_obs
        The cells to score, as a boolean array or column of ``obs``.
    rng
        The seed.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.

    Returns
    -------
    The mean over batches, from 0 to 1 for an unchanged share. Batches of under four cells are left out.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(500, 500, 0, n_batches=2)
    >>> scgev.pp.lsi(mdata, 50)
    >>> scgev.metrics.cell_cycle_conservation(mdata, "X_lsi", batch_key="batch") > 0.3
    True
    """
    scored = read_scored(data, [embedding], None, batch_key, mask_obs)
    expression = read_expression(data, scored.cells, layer, device)
    cycle = None if expression is None else _slots.read_cell_cycle(data, layer=layer, device=device)
    if expression is None or cycle is None:
        raise _slots.TooFewCycleGenesError(
            "The object has too few cell-cycle genes for a score. Pass it with its expression matrix, and run "
            "`scgev.pp.cell_cycle` before filtering genes."
        )
    return conservation(scored, expression, cycle, np.random.default_rng(rng))[embedding]


def conservation(
    scored: Scored, expression: Expression, cycle: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Score every embedding against one decomposition of each batch. `cycle` has a row for each cell of the object."""
    cycle = cycle[scored.cells]
    usable = (expression.rows >= 0) & np.isfinite(cycle).all(axis=1)
    scores: dict[str, list[float]] = {key: [] for key in scored.embeddings}
    for batch in np.flatnonzero(np.bincount(scored.batches[usable]) >= _MIN_BATCH_CELLS):
        rows = np.flatnonzero(usable & (scored.batches == batch))
        before = _explained_share(expression.matrix.select(expression.rows[rows]), cycle[rows], rng)
        for key, points in scored.embeddings.items() if before > 0 else ():
            after = _explained_share(Matrix(points[rows], "cpu"), cycle[rows], rng)
            scores[key].append(max(1 - abs(after - before) / before, 0))
    return {key: float(np.mean(own)) if own else np.nan for key, own in scores.items()}


def _explained_share(matrix: Matrix, cycle: np.ndarray, rng: np.random.Generator) -> float:
    components, design = principal_components(matrix, rng), cycle - cycle.mean(axis=0)
    fitted = design @ np.linalg.lstsq(design, components)[0]
    return float((fitted**2).sum() / (components**2).sum()) if components.any() else 0.0
