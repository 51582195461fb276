"""A simulated multiome with known cell types, batches and cell states."""

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import special

from .._slots.cycle_genes import G2M_GENES, S_GENES
from ._counts import CountModel, draw_counts

_SHARED_FACTORS, _PRIVATE_FACTORS = 5, 3
_PROTEIN_DENSITY = 0.8


def simulate_multiome(
    n_obs: int = 2000,
    n_genes: int = 2000,
    n_peaks: int = 6000,
    *,
    n_proteins: int = 0,
    n_types: int = 10,
    n_batches: int = 8,
    n_sites: int = 3,
    batch_effect: float = 1.0,
    rna_density: float = 0.094,
    atac_density: float = 0.027,
    rng: int | np.random.Generator | None = 0,
) -> MuData:
    """Simulate paired RNA and ATAC counts with related cell types, nested batches and a cell cycle.

    Cell types are the leaves of a random tree, so siblings differ little. Their proportions are unequal and vary
    between batches. Each batch is one donor at one site; site, donor and type-specific batch effects multiply the
    rates, and sequencing depth varies by cell, type and batch. Within a type, cells vary along a continuous state, the
    cell cycle, and unnamed factors of which some are shared by the modalities.

    Parameters
    ----------
    n_obs
        Number of cells.
    n_genes, n_peaks, n_proteins
        Features of the modalities ``"rna"``, ``"atac"`` and ``"protein"``. 0 leaves a modality out. Up to a quarter
        of the genes carry the symbols of the 97 cell-cycle markers of Tirosh et al. (2016).
    n_types
        Number of cell types.
    n_batches, n_sites
        Number of batches, and of sites that they are spread over.
    batch_effect
        Strength of the batch effect on rates and depth. With 0, batches differ in their type proportions alone.
    rna_density, atac_density
        Approximate share of non-zero entries. The defaults are those of the NeurIPS 2021 bone marrow multiome.
    rng
        Seed or generator.

    Returns
    -------
    A MuData of float32 CSR counts. It and each modality have in ``obs``: ``cell_type``, ``batch``, ``site``,
    ``donor``, ``cycling`` (boolean), ``true_phase`` (G1, S or G2M) and ``state`` (continuous, 0 to 1).

    Examples
    --------
    >>> import scgev
    >>> mdata = scgev.datasets.simulate_multiome(300, n_genes=500, n_peaks=1000)
    >>> mdata["rna"].shape, mdata["atac"].shape
    ((300, 500), (300, 1000))
    """
    sizes = {"rna": n_genes, "atac": n_peaks, "protein": n_proteins}
    densities = {"rna": rna_density, "atac": atac_density, "protein": _PROTEIN_DENSITY}
    if min(n_obs, n_types, n_batches, n_sites, max(sizes.values())) < 1 or min(*sizes.values(), batch_effect) < 0:
        raise ValueError("Ask for at least one cell, feature, type, batch and site, and for nothing negative.")
    if not all(0 < density <= 0.9 for density in densities.values()):
        raise ValueError("rna_density and atac_density are shares of non-zero entries: give values in (0, 0.9].")
    rng = np.random.default_rng(rng)
    sites = np.arange(n_batches) * min(n_sites, n_batches) // n_batches
    batches, types = _assign_cells(n_obs, n_types, n_batches, rng)
    cycling = rng.random(n_obs) < rng.uniform(0.05, 0.4, n_types)[types]
    progress, state = rng.random(n_obs), rng.beta(1.5, 1.5, n_obs)
    cycle = cycling[:, None] * np.exp(-(((progress[:, None] - [0.25, 0.75]) / 0.35) ** 2))
    shared = np.c_[np.ones(n_obs), cycle, 4 * (state - 0.5), rng.normal(size=(n_obs, _SHARED_FACTORS))]
    lineage = _lineage(n_types, rng)

    names = {
        "rna": _gene_names(n_genes),
        "atac": [f"chr1:{2000 * j + 1}-{2000 * j + 500}" for j in range(n_peaks)],
        "protein": [f"protein{j + 1}" for j in range(n_proteins)],
    }
    cells = pd.DataFrame(index=[f"cell{i + 1}" for i in range(n_obs)])
    modalities = {}
    for (name, size), stream in zip(sizes.items(), rng.spawn(len(sizes)), strict=True):
        if size:
            var = pd.DataFrame(index=names[name])
            model = _model(name, var.index, batches, types, sites, lineage, shared, batch_effect, stream)
            modalities[name] = AnnData(draw_counts(model, densities[name], stream), obs=cells.copy(), var=var)
    mdata = MuData(modalities)

    donors = _numbered("d", n_batches)
    site_names = _numbered("s", sites[-1] + 1)[sites]
    columns = {
        "cell_type": _numbered("type", n_types)[types],
        "batch": (site_names + donors)[batches],
        "site": site_names[batches],
        "donor": donors[batches],
        "true_phase": np.where(cycling, np.where(progress < 0.5, "S", "G2M"), "G1"),
    }
    for data in (mdata, *modalities.values()):
        for key, values in columns.items():
            data.obs[key] = pd.Categorical(values)
        data.obs["cycling"], data.obs["state"] = cycling, state
    return mdata


def _numbered(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{i + 1:0{len(str(count))}}" for i in range(count)])


def _gene_names(n_genes: int) -> list[str]:
    markers = [*S_GENES[: n_genes // 8], *G2M_GENES[: n_genes // 8]]
    return markers + [f"gene{j + 1}" for j in range(len(markers), n_genes)]


def _assign_cells(n_obs: int, n_types: int, n_batches: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    sizes = rng.multinomial(n_obs, rng.dirichlet(np.full(n_batches, 12.0)))
    abundance = rng.permutation(np.linspace(0, 2.3, n_types))
    proportions = special.softmax(abundance + rng.normal(0, 0.6, (n_batches, n_types)), axis=1)
    types = [rng.choice(n_types, size, p=p) for size, p in zip(sizes, proportions, strict=True)]
    return np.repeat(np.arange(n_batches), sizes), np.concatenate(types)


def _lineage(n_types: int, rng: np.random.Generator) -> np.ndarray:
    """Return types x branches: the length of each branch above a type. Branches shorten towards the leaves."""
    branches, clades = [np.zeros(n_types)], [(np.arange(n_types), 1.0)]
    while clades:
        members, length = clades.pop()
        if len(members) > 1:
            for clade in np.split(members, [1 + rng.binomial(len(members) - 2, 0.5)]):
                branches.append(np.isin(np.arange(n_types), clade) * length * rng.uniform(0.75, 1.25))
                clades.append((clade, 0.85 * length))
    return np.column_stack(branches)


def _model(
    modality: str,
    features: pd.Index,
    batches: np.ndarray,
    types: np.ndarray,
    sites: np.ndarray,
    lineage: np.ndarray,
    shared: np.ndarray,
    batch_effect: float,
    rng: np.random.Generator,
) -> CountModel:
    n_features, (n_types, n_branches), n_batches = len(features), lineage.shape, len(sites)
    # A longer feature list holds more features that respond, but a smaller share of them.
    share = min(0.2, 7 / np.sqrt(n_features))

    def effects(count: int, scale: float) -> np.ndarray:
        return rng.normal(0, scale, (count, n_features)) * (rng.random((count, n_features)) < share)

    baseline = rng.normal(0, 1.0 if modality == "atac" else 1.3, n_features)
    by_type = 2.5 * np.tanh(lineage @ effects(n_branches, 1.2) / 2.5)
    by_batch = batch_effect * (effects(sites[-1] + 1, 0.9)[sites] + effects(n_batches, 0.6))
    interaction, exposure = effects(3, 0.3), rng.normal(0, batch_effect, (n_batches, n_types, 3))

    factors = effects(_SHARED_FACTORS + _PRIVATE_FACTORS, 0.7)
    cycle = np.abs(effects(2, 1.5)) * (rng.random(n_features) < (0.5 if modality == "rna" else 0.1))
    markers = np.array([features.isin(S_GENES), features.isin(G2M_GENES)])
    is_marker = markers.any(axis=0)
    cycle[:, is_marker] = (1 + 3 * markers[:, is_marker]) * rng.uniform(0.7, 1.3, is_marker.sum())
    baseline[is_marker] = 1.5 + 0.6 * baseline[is_marker]
    offset = -0.6 * cycle.max(axis=0)

    def profiles(batch: int) -> np.ndarray:
        return special.softmax(baseline + by_type + by_batch[batch] + exposure[batch] @ interaction, axis=1)

    log_depth = rng.normal(0, 0.2, (n_types,))[types] + rng.normal(0, 0.25 * batch_effect, (n_batches,))[batches]
    return CountModel(
        batches=batches,
        types=types,
        depth=rng.lognormal(log_depth, 0.6 if modality == "atac" else 0.45),
        profiles=profiles,
        programs=np.c_[shared, rng.normal(size=(len(types), _PRIVATE_FACTORS))],
        loadings=np.c_[offset, cycle.T, effects(1, 1.3).T, factors.T],
    )
