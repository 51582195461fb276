import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from numpy.testing import assert_allclose

import scgev
from scgev._slots.cycle_genes import G2M_GENES, S_GENES

SCORES = ["S_score", "G2M_score"]


@pytest.fixture
def rna():
    return scgev.datasets.simulate_multiome(300, 2000, 100, rna_density=0.3)["rna"].copy()


def logged(counts):
    adata = counts.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


@pytest.mark.parametrize("seed", [lambda: 0, lambda: 7, lambda: np.random.default_rng(3)])
def test_matches_scanpy_from_counts_and_from_logs(rna, seed):
    theirs = logged(rna)
    sc.tl.score_genes_cell_cycle(theirs, s_genes=list(S_GENES), g2m_genes=list(G2M_GENES), rng=seed())
    for ours in (rna, logged(rna)):
        scgev.pp.cell_cycle(ours, rng=seed())
        assert_allclose(ours.obs[SCORES], theirs.obs[SCORES], atol=1e-4)
        assert ours.obs["phase"].tolist() == theirs.obs["phase"].tolist()


def test_mouse_symbols_and_ensembl_ids_give_the_same_scores(rna):
    mouse, ensembl = rna.copy(), rna.copy()
    mouse.var_names = rna.var_names.str.capitalize()
    ensembl.var["gene_symbols"] = rna.var_names
    ensembl.var_names = [f"ENSG{number:011}" for number in range(rna.n_vars)]
    expected = scgev.pp.cell_cycle(rna, copy=True).obs[SCORES]
    for adata in (mouse, ensembl):
        assert_allclose(scgev.pp.cell_cycle(adata, copy=True).obs[SCORES], expected)


def test_too_few_genes_is_an_error(rna):
    few = rna[:, ~rna.var_names.isin(S_GENES[2:])].copy()
    with pytest.raises(ValueError, match="2 of the S phase"):
        scgev.pp.cell_cycle(few)
    assert "S_score" not in few.obs


def test_real_mouse_cells_with_fractional_counts(shared_data):
    adata = ad.read_h5ad(shared_data / "neurosphere_cellcycle.h5ad")
    scgev.pp.cell_cycle(adata)
    top2a = np.ravel(logged(adata)[:, "Top2a"].to_df())
    assert np.corrcoef(top2a, adata.obs["G2M_score"])[0, 1] > 0.7
