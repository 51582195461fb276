"""One table of scores for several embeddings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import _slots
from .._messages import progress, warn
from .._slots import Data, Key, public
from ._batch_asw import batch_mixing, why_no_batch_metrics
from ._cell_cycle import conservation
from ._extras import import_extra
from ._inputs import read_expression, read_scored
from ._label_leak import labels_seen
from ._nmi import best_nmi
from ._panel import BATCH_COLUMNS, check_panel, scib_panel

_CAUSES = {
    "cell_cycle_conservation": "there are no cell-cycle scores, and too few of their genes",
    "pcr_comparison": "some scored cells have no expression to compare with",
}


@public
def benchmark(
    data: Data,
    embeddings: Key | Sequence[Key],
    *,
    label_key: Key,
    batch_key: Key | None = None,
    mask_obs: Key | np.ndarray | None = None,
    layer: Key | None = None,
    panel: bool = True,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
) -> pd.DataFrame:
    """Score embeddings on the same cells, by the NeurIPS 2021 joint-embedding metrics and the scib-metrics panel.

    It warns where an embedding is scored on labels that it was trained on. Hide some labels from the fit, and pass
    those cells as ``mask_obs``. Needs the ``scib`` extra. See :doc:`/methods/metrics`.

    Parameters
    ----------
    data
        An AnnData or a MuData. It is not changed.
    embeddings
        Keys in ``obsm``, or ``"modality:key"``.
    label_key
        The column of ``obs`` with the true cell types.
    batch_key
        The column of ``obs`` with the batches. By default all cells are one batch.
    mask_obs
        The cells to score, as a boolean array or column of ``obs``.
    layer
        The unintegrated expression to use in place of ``X``. Counts are log-normalised on the way.
    panel
        Add the panel of scib-metrics, on a seeded sample of at most 10,000 cells. It takes most of the time.
    rng
        The seed. Every embedding is scored on the same samples.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``, for the principal components of the expression.

    Returns
    -------
    A row for each embedding. Higher scores are better, and NaN means not applicable: the batch metrics with one batch,
    and the cell cycle without its genes. ``attrs["not_applicable"]`` gives the reason for each such column.

    ``nmi``, ``cell_cycle_conservation``, ``batch_asw``
        See the functions of these names.
    ``average``
        The mean of those of the three that apply.
    ``n_dims``
        The embedding's dimension.
    ``labels_seen``
        The share of the scored labels that the embedding was trained on, where its scgev fit is in ``uns``.
    ``isolated_labels``, ... ``bio_conservation``, ``batch_correction``, ``total``
        The panel, unscaled.

    Examples
    --------
    >>> import scanpy as sc, scgev
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> table = scgev.metrics.benchmark(adata, ["X_pca", "X_umap"], label_key="bulk_labels", panel=False)
    >>> table["n_dims"].to_dict()
    {'X_pca': 50, 'X_umap': 2}
    """
    keys = [embeddings] if isinstance(embeddings, str) else list(embeddings)
    scored = read_scored(data, keys, label_key, batch_key, mask_obs)
    import_extra("igraph")
    if panel:
        check_panel(scored)
    expression = read_expression(data, scored.cells, layer, device)
    cycle = None if expression is None else _slots.read_cell_cycle(data, layer=layer, device=device)
    seen = {key: labels_seen(data, key, scored) for key in scored.embeddings}
    seed = int(rng) if isinstance(rng, int | np.integer) else int(np.random.default_rng(rng).integers(2**32))

    columns = ["nmi", "cell_cycle_conservation", "batch_asw"]
    table = pd.DataFrame(np.nan, pd.Index(list(scored.embeddings), name="embedding"), columns)
    for key, points in progress(scored.embeddings.items(), "Scoring embeddings"):
        table.loc[key, "nmi"] = best_nmi(points, scored.labels, np.random.default_rng(seed))
        table.loc[key, "batch_asw"] = batch_mixing(points, scored.labels, scored.batches, np.random.default_rng(seed))
    if expression is not None and cycle is not None:
        conserved = conservation(scored, expression, cycle, np.random.default_rng(seed))
        table["cell_cycle_conservation"] = pd.Series(conserved)
    table["average"] = table.mean(axis=1)
    table["n_dims"] = [points.shape[1] for points in scored.embeddings.values()]
    table["labels_seen"] = pd.Series(seen)
    if panel:
        table = table.join(scib_panel(scored, expression, np.random.default_rng(seed)))
    no_batches = why_no_batch_metrics(scored)
    causes = _CAUSES | (dict.fromkeys(["batch_asw", *BATCH_COLUMNS], no_batches) if no_batches else {})
    missing = table.columns[table.isna().all()]
    table.attrs["not_applicable"] = {name: causes.get(name, "it is undefined for these cells") for name in missing}
    if no_batches and batch_key is not None:
        warn(f"The batch metrics are not applicable: {no_batches}.")
    return table
