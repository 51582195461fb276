"""Testing which edges between peaks and genes the data support."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy import stats

from .. import _slots
from .._linalg import Matrix
from .._messages import logger
from .._methods.links import assess_links, normalized
from .._slots import Assay, Data, Key, PerModality, Slots, public
from .._slots import links as slots


@public
def links(
    data: Data,
    *,
    feature_graph_key: Key = "feature_graph",
    batch_key: Key | Sequence[Key] | Literal[False] | None = None,
    modalities: Sequence[str] | None = None,
    layer: PerModality[Key | None] = None,
    mask_obs: Key | np.ndarray | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Test each edge between a peak and a gene, with depth and batch removed.

    A link is a peak that follows the gene, and does so, alone or with the peaks around it, more than random peaks of
    like accessibility do. Keep all peaks in the object, since those without an edge are the comparison.
    See :doc:`/methods/links`.

    Parameters
    ----------
    data
        A MuData, or an AnnData with ``var["feature_types"]``. Cells that have both modalities are used.
    feature_graph_key
        The graph in ``varp``, as :func:`~scgev.pp.feature_graph` writes it. Its weights are ignored.
    batch_key
        One or more columns of batches. By default those of the object's :func:`~scgev.tl.scjegnn` fit, or else
        ``"batch"`` where it exists. False removes no batch.
    modalities
        The genes' modality and the peaks', where their names do not tell.
    layer
        The matrix to use, or one for each modality. By default the counts.
    mask_obs
        The cells to test in, as a boolean array or column of ``obs``.
    key_added
        The key in ``uns``.
    rng
        The seed of the random peaks.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``uns["links"]``
        The tests, which :func:`~scgev.get.associations` returns with the gene in ``feature`` and the peak in
        ``partner``. ``effect`` is their partial correlation, and ``selected`` marks a ``padj`` below 0.05.

    Examples
    --------
    >>> import pandas as pd, scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=100, n_peaks=200)
    >>> starts = pd.DataFrame({"gene": ["gene50", "gene51"], "chrom": "chr1", "tss": [10_000, 300_000]})
    >>> scgev.pp.feature_graph(mdata, tss=starts, window=5000)
    >>> scgev.tl.links(mdata)
    >>> scgev.get.associations(mdata, "links").shape
    (10, 7)
    """
    data = _slots.prepare(data, copy)
    keys, mask = _slots.slot_keys(data, "links", key_added), _slots.read_mask_obs(data, mask_obs)
    sources = slots.genes_and_peaks(data, modalities)
    gene, peak = edges = slots.read_edges(data, feature_graph_key, *sources)
    cells = _slots.shared_cells(sources)
    cells, batch_keys = cells[mask[cells]], slots.batch_keys(data, batch_key)
    covariates = slots.batch_indicators(data, batch_keys, cells)
    names = [source.name for source in sources]
    assays = _slots.read_assays(data, modalities=names, layer=layer, mask_var=None, device=device, prefer_counts=True)
    genes, peaks = assays = [assay if np.array_equal(assay.cells, cells) else assay.on(cells) for assay in assays]
    loci = slots.read_loci(data, peaks.source)
    found = assess_links(
        _values(genes, is_peaks=False),
        _values(peaks, is_peaks=True),
        edges,
        state_genes=slots.variable_genes(genes),
        positions=loci["line"].to_numpy(),
        covariates=np.c_[covariates, _slots.depth_covariates(data, assays, cells)],
        rng=np.random.default_rng(rng),
    )
    padj = stats.false_discovery_control(found.pvalue)
    order, selected = np.lexsort((-np.abs(found.stat), found.pvalue)), padj < 0.05
    table = {
        "feature": genes.var_names[gene],
        "partner": peaks.var_names[peak],
        "effect": found.effect.astype(np.float32),
        "stat": found.stat.astype(np.float32),
        "pvalue": found.pvalue,
        "padj": padj,
        "selected": selected,
    }
    chromosomes = loci["chrom"].astype("category")
    fit = _slots.make_fit(
        "links",
        keys,
        params={"feature_graph_key": feature_graph_key, "batch_key": batch_keys or None, "modalities": names},
        associations={"features": {name: column[order] for name, column in table.items()}},
        loci={
            "chromosomes": chromosomes.cat.categories.to_numpy(object),
            "chromosome": chromosomes.cat.codes.to_numpy()[peak][order],
            "position": loci["position"].to_numpy()[peak][order],
        },
        summary={
            "supported": selected.any(),
            "p_value": padj.min(),
            "unit": "cell",
            "n_samples": len(cells),
            "n_edges": len(gene),
            "n_links": selected.sum(),
            "n_linked_genes": len(np.unique(gene[selected])),
            "n_random_pairs": found.n_random,
        },
    )
    logger.info("%s of %s edges are links at a false discovery rate of 5%%.", selected.sum(), len(gene))
    _slots.write(data, Slots(uns={keys.uns: fit}))
    return data if copy else None


def _values(assay: Assay, *, is_peaks: bool) -> Matrix:
    return normalized(assay.matrix, is_counts=assay.values == "counts", is_peaks=is_peaks)
