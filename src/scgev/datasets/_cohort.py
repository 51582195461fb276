"""A simulated case-control cohort."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

_ABUNDANCE_RANGE = 15
_COUNTS_PER_GENE = 2
_DONOR_FACTORS = 4


def simulate_cohort(
    n_donors: int = 40,
    n_types: int = 6,
    n_genes: int = 300,
    *,
    cells_per_donor: int = 300,
    effects: Sequence[float] | None = None,
    composition: float = 0.0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate the cells of cases and controls, with one gene programme that changes in some cell types.

    Types are numbered from the most abundant to the rarest, 15 times rarer, so that rare types are missing in some
    donors. Donors also differ in depth, in their proportions, and along gene programmes unrelated to the condition.

    Parameters
    ----------
    n_donors
        Number of donors, half of them cases.
    n_types
        Number of cell types.
    n_genes
        Number of genes. The programme has 20 of them, or a tenth if that is fewer; half go up and half down.
    cells_per_donor
        Cells of each donor.
    effects
        For each type, the programme's natural log fold change in cases. By default 0.5 in the second and third type.
    composition
        Natural log fold change, in cases, of the abundance of the even-numbered types.
    rng
        Seed or generator.

    Returns
    -------
    CSR counts with ``obs["donor"]``, ``obs["cell_type"]`` and ``obs["condition"]`` (``control`` or ``case``).
    ``var["programme"]`` is 1, -1 or 0, and ``uns["effects"]`` holds the effect in each type.

    Examples
    --------
    >>> import scgev
    >>> scgev.datasets.simulate_cohort(n_donors=10, cells_per_donor=50).shape
    (500, 300)
    """
    if min(n_donors, n_types, n_genes, cells_per_donor) < 1:
        raise ValueError("Ask for at least one donor, cell type, gene and cell.")
    sizes = 0.5 * np.isin(np.arange(n_types), [1, 2]) if effects is None else np.asarray(effects, float)
    if sizes.shape != (n_types,):
        raise ValueError(f"effects needs one number for each of the {n_types} cell types.")
    rng = np.random.default_rng(rng)
    programme = np.zeros(n_genes, int)
    members = rng.choice(n_genes, min(20, n_genes // 10), replace=False)
    programme[members] = np.resize([1, -1], len(members))
    baseline = rng.normal(size=n_genes) + rng.normal(0, 0.5, (n_types, n_genes))
    loadings = rng.normal(0, 0.08, (_DONOR_FACTORS, n_genes))
    is_case = np.arange(n_donors) % 2
    blocks, types = [], []
    for case in is_case:
        shift = rng.normal(0, 0.4, n_types) + case * composition * (np.arange(n_types) % 2)
        abundance = np.geomspace(_ABUNDANCE_RANGE, 1, n_types) * np.exp(shift)
        types.append(rng.choice(n_types, cells_per_donor, p=abundance / abundance.sum()))
        activity = rng.normal(size=_DONOR_FACTORS) + rng.normal(0, 0.5, (n_types, _DONOR_FACTORS))
        personal = activity @ loadings + rng.normal(0, 0.1, n_genes) + rng.normal(0, 0.15, baseline.shape)
        rates = np.exp(baseline + personal + case * np.outer(sizes, programme))
        depth = _COUNTS_PER_GENE * n_genes * rng.lognormal(rng.normal(0, 0.2), 0.3, (cells_per_donor, 1))
        counts = rng.poisson(depth * (rates / rates.sum(axis=1, keepdims=True))[types[-1]])
        blocks.append(sparse.csr_matrix(counts, dtype=np.float32))
    donors = np.repeat(np.arange(n_donors), cells_per_donor)
    obs = {
        "donor": pd.Categorical.from_codes(donors, _names("donor", n_donors)),
        "cell_type": pd.Categorical.from_codes(np.concatenate(types), _names("type", n_types)),
        "condition": pd.Categorical.from_codes(is_case[donors], ["control", "case"]),
    }
    return AnnData(
        sparse.vstack(blocks, format="csr"),
        obs=pd.DataFrame(obs, index=_names("cell", len(donors))),
        var=pd.DataFrame({"programme": programme}, index=_names("gene", n_genes)),
        uns={"effects": sizes},
    )


def _names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number + 1}" for number in range(count)]
