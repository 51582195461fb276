"""Cell-cycle scores."""

from collections.abc import Sequence

import numpy as np

from .. import _slots
from .._slots import Data, Key, Slots, public

_PHASES = np.array(["G1", "G2M", "S"])


@public
def cell_cycle(
    data: Data,
    *,
    s_genes: Sequence[str] | None = None,
    g2m_genes: Sequence[str] | None = None,
    layer: Key | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str = "auto",
    copy: bool = False,
) -> Data | None:
    """Score the S and G2M phases as scanpy's ``score_genes_cell_cycle`` does, on any storage.

    A score is the mean of the phase's genes less the mean of control genes of like expression. Counts are
    log-normalised on the way. Genes are found in ``var_names`` or in a column of symbols, in any letter case, so mouse
    data needs no other list. It is an error if fewer than five genes of either phase are present.

    Parameters
    ----------
    data
        An AnnData, or a MuData with an RNA modality.
    s_genes, g2m_genes
        The genes of each phase. By default those of Tirosh et al. 2016.
    layer
        The matrix to use in place of ``X``.
    rng
        The seed for the control genes. It draws the same ones as scanpy's ``rng``.
    device
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    copy
        Return a changed copy and leave ``data`` as it is.

    Returns
    -------
    The copy if ``copy=True``, otherwise None. Writes:

    ``obs["S_score"]``, ``obs["G2M_score"]``
        The scores.
    ``obs["phase"]``
        "G1" where both are negative, else the phase with the higher score.

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300)
    >>> scgev.pp.cell_cycle(mdata)
    >>> mdata.obs["phase"].cat.categories.tolist()
    ['G1', 'G2M', 'S']
    """
    data = _slots.prepare(data, copy)
    scores = _slots.score_cell_cycle(data, s_genes=s_genes, g2m_genes=g2m_genes, layer=layer, rng=rng, device=device)
    s, g2m = scores.T
    codes = np.select([np.isnan(s), (s < 0) & (g2m < 0), g2m > s], [-1, 0, 1], 2)
    _slots.write(data, Slots(obs={"S_score": s, "G2M_score": g2m, "phase": _slots.label_column(codes, _PHASES)}))
    return data if copy else None
