"""One gene's links along the genome."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mudata import MuData

from .._slots import Data, priors, read_fit
from .._slots.columns import not_found
from ._style import as_typed, finish

_KINDS = {"link, rising with the gene": "#c2452d", "link, falling with the gene": "#2b6ca3", "no link": "#b0b0b0"}


def links(
    data: Data | Mapping[str, Any],
    gene: str,
    key: str | None = None,
    *,
    tss: pd.DataFrame | None = None,
    ax: Axes | None = None,
    show: bool = True,
) -> Figure | None:
    """Plot the peaks that were tested for one gene along the genome, with an arc from its start to each link.

    Parameters
    ----------
    data
        The object on which :func:`~scgev.tl.links` ran, or just its ``uns[key]``.
    gene
        The gene's name.
    key
        The key in ``uns``. It can be left out where there is only one test of links.
    tss
        Start sites, as :func:`~scgev.pp.feature_graph` takes them. By default the gene's ``var["interval"]``. Without
        either, the arcs are left out.
    ax
        The axes to draw on.
    show
        Show the figure, or else return it.

    Returns
    -------
    The figure if ``show=False``.

    Examples
    --------
    >>> import pandas as pd, scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=100, n_peaks=200)
    >>> starts = pd.DataFrame({"gene": ["gene50", "gene51"], "chrom": "chr1", "tss": [10_000, 300_000]})
    >>> scgev.pp.feature_graph(mdata, tss=starts, window=5000)
    >>> scgev.tl.links(mdata)
    >>> figure = scgev.pl.links(mdata, "gene50", tss=starts, show=False)
    """
    fit = read_fit(data, key, methods=("links",))
    tests, loci = fit["associations"]["features"], fit["loci"]
    if not (is_own := tests["feature"] == gene).any():
        raise not_found(gene, "the genes that have an edge to a peak", pd.unique(tests["feature"]))
    if not (placed := loci["chromosome"][is_own & (loci["chromosome"] >= 0)]).size:
        raise ValueError(f"The peaks of {gene!r} have no place on the genome. Name them as 'chr1:100-200'.")
    chromosome = np.bincount(placed).argmax()
    is_shown, name = is_own & (loci["chromosome"] == chromosome), loci["chromosomes"][chromosome]
    x, y = loci["position"][is_shown] / 1e6, -np.log10(tests["padj"][is_shown])
    kinds = np.where(tests["selected"][is_shown], tests["stat"][is_shown] < 0, 2)
    starts = _start_sites(data, gene, tss, name) / 1e6

    ax = ax or plt.subplots(figsize=(7, 3.2), layout="constrained")[1]
    top, angles = max(y.max(), 2), np.linspace(0, np.pi, 60)
    for kind, (label, color) in enumerate(_KINDS.items()):
        if (own := kinds == kind).any():
            ax.vlines(x[own], 0, y[own], color=color, linewidth=1)
            ax.scatter(x[own], y[own], s=22, color=color, label=label, zorder=3)
        for end in x[own] if len(starts) and label != "no link" else ():
            start = starts[np.abs(starts - end).argmin()]
            depth = 0.35 * top * np.sqrt(abs(end - start) / max(np.ptp(np.r_[x, start]), 1e-6))
            ax.plot(start + (end - start) * (1 - np.cos(angles)) / 2, -depth * np.sin(angles), color=color, lw=0.8)
    if len(starts):
        ax.scatter(starts, 0 * starts, marker="^", color="black", label="start site", zorder=4)
    ax.axhline(0, color="black", linewidth=0.8)
    ax.axhline(-np.log10(0.05), color="black", linewidth=0.6, linestyle=":")
    ax.set_ylim(top=1.1 * top)
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.1 * top])
    ax.locator_params(axis="x", nbins=5)
    ax.ticklabel_format(axis="x", useOffset=False, style="plain")
    ax.set(xlabel=f"chromosome {as_typed(name)} (Mb)", ylabel="-log10 adjusted p-value")
    elsewhere = f" ({n_other:,} peaks elsewhere)" if (n_other := is_own.sum() - is_shown.sum()) else ""
    ax.set_title(as_typed(gene) + elsewhere, loc="left")
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return finish(ax, show)


def _start_sites(data: Data | Mapping[str, Any], gene: str, tss: pd.DataFrame | None, chromosome: str) -> np.ndarray:
    if not isinstance(data, AnnData | MuData):
        sites = None if tss is None else priors.read_start_sites(tss).rename(columns={"tss": "position"})
        own = sites if sites is None else sites[sites["gene"] == gene]
    else:
        if tss is None:
            sites = priors.locate_genes(data)
        else:
            listed = priors.read_start_sites(tss).rename(columns={"tss": "position"})
            pairs = priors.match_genes(data, listed["gene"], "tss")[0]
            sites = listed.iloc[pairs["row"]].assign(feature=pairs["feature"].to_numpy())
        own = sites[data.var_names[sites["feature"]] == gene]
    return np.empty(0) if own is None else own.loc[own["chrom"] == chromosome, "position"].to_numpy(float)
