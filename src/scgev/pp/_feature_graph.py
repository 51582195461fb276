"""Prior edges between genes and peaks."""

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _slots
from .._embed import edges
from .._keywords import check_count
from .._messages import warn
from .._slots import Data, priors

# Chromosomes are laid along one line, this far apart. Positions stay exact in float64.
_CHROMOSOME_LENGTH = 2**40


def feature_graph(
    data: Data,
    *,
    tss: pd.DataFrame | None = None,
    gene_sets: pd.DataFrame | None = None,
    window: int = 100_000,
    key_added: str | None = None,
    copy: bool = False,
) -> Data | None:
    """Join peaks to the genes that start near them, and genes to those of the same sets.

    Genes are matched by ``var_names`` or by a column of symbols or IDs, in another letter case where that is
    unambiguous. ``1`` and ``chr1`` are the same chromosome.

    Parameters
    ----------
    data
        A MuData or an AnnData. Peaks are named as ``chr1:100-200``, or have that in ``var["interval"]``.
    tss
        Start sites, in the columns ``gene``, ``chrom`` and ``tss``; a gene may have several. By default the genes'
        ``var["interval"]``, as 10x files come.
    gene_sets
        decoupler's table, with sets in ``source`` and genes in ``target``. Other columns are ignored.
    window
        The most bases between a start site and the middle of a peak.
    key_added
        The key in ``varp``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``varp["feature_graph"]``
        A symmetric sparse matrix over all modalities, for ``tl.scjegnn(feature_graph_key=)``. A peak-gene edge weighs
        1. Two genes get 1 / (n - 1) from each set that they share, where n of its genes are present.

    Examples
    --------
    >>> import pandas as pd, scgev
    >>> mdata = scgev.datasets.simulate_multiome(100, n_genes=100, n_peaks=200)
    >>> starts = pd.DataFrame({"gene": ["gene50", "gene51"], "chrom": "chr1", "tss": [10_000, 300_000]})
    >>> scgev.pp.feature_graph(mdata, tss=starts, window=5000)
    >>> mdata.varp["feature_graph"].nnz
    20
    """
    check_count("window", window, 0)
    data = _slots.prepare(data, copy)
    key = _slots.slot_keys(data, "feature_graph", key_added).uns
    graph = sparse.csr_array((data.n_vars,) * 2, dtype=np.float32)
    if tss is not None or (priors.has_peaks(data) and len(priors.locate_genes(data))):
        graph += _peak_edges(data, tss, window)
    elif gene_sets is None:
        raise ValueError("Pass `tss` or `gene_sets`: the object has no peaks and genes with a `var['interval']`.")
    if gene_sets is not None:
        graph += _set_edges(data, gene_sets)
    data.varp[key] = sparse.csr_matrix(graph)
    return data if copy else None


def _peak_edges(data: Data, tss: pd.DataFrame | None, window: int) -> sparse.csr_array:
    peaks, is_folded = priors.locate_peaks(data), False
    if tss is None:
        genes = sites = priors.locate_genes(data)
    else:
        sites = priors.read_start_sites(tss).rename(columns={"tss": "position"})
        pairs, is_folded = priors.match_genes(data, sites["gene"], "tss")
        genes = sites.iloc[pairs["row"]].assign(feature=pairs["feature"].to_numpy())
    names = pd.Index(peaks["chrom"].unique())
    if not genes["chrom"].isin(names).any():
        raise ValueError(
            f"The genes' chromosomes, such as {list(genes['chrom'].unique()[:3])}, are not the peaks', such as "
            f"{list(names[:3])}. Name them the same way; 'chr' makes no difference."
        )
    at_sites, at_genes, at_peaks = (
        names.get_indexer(own["chrom"]) * _CHROMOSOME_LENGTH + own["position"].to_numpy(float)
        for own in (sites, genes, peaks)
    )
    if edges.is_other_genome(at_sites, at_peaks):
        report = "Peaks are no more common at the start sites than beside them"
        if is_folded:
            raise ValueError(f"{report}, and the symbols differ in case. Pass the table of the peaks' species.")
        warn(f"{report}. Check that both are of the same build of the genome.")
    near_gene, near_peak = edges.within_window(at_genes, at_peaks, min(window, _CHROMOSOME_LENGTH // 2))
    if len(near_gene) == 0:
        raise ValueError(f"No peak lies within {window:,} bases of a start site. Check `window` and the positions.")
    ends = genes["feature"].to_numpy()[near_gene], peaks["feature"].to_numpy()[near_peak]
    graph = sparse.csr_array((np.ones(len(near_gene), np.float32), ends), (data.n_vars,) * 2)
    return (graph + graph.T).sign()


def _set_edges(data: Data, gene_sets: pd.DataFrame) -> sparse.csr_array:
    table = priors.read_gene_sets(gene_sets)
    pairs = priors.match_genes(data, table["target"], "gene_sets")[0]
    graph = edges.shared_sets(pairs["feature"].to_numpy(), table["source"].factorize()[0][pairs["row"]], data.n_vars)
    if graph.nnz == 0:
        raise ValueError("No set in `gene_sets` has two of the object's genes. Sets go in `source`, genes in `target`.")
    return graph
