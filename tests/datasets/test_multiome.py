import mudata
import numpy as np
import pytest
from scipy import sparse, special, stats

import scgev
from scgev._slots.cycle_genes import G2M_GENES, S_GENES
from scgev.datasets._counts import CountModel, draw_counts


@pytest.fixture(scope="module")
def mdata():
    return scgev.datasets.simulate_multiome(1500, 1000, 2000, n_proteins=20)


def test_counts_are_canonical_sparse_integers_at_the_requested_density(mdata):
    for name, density in {"rna": 0.094, "atac": 0.027, "protein": 0.8}.items():
        X = mdata[name].X
        assert sparse.isspmatrix_csr(X)
        assert X.dtype == np.float32
        assert X.has_canonical_format
        assert X.data.min() >= 1
        assert np.array_equal(X.data, X.data.round())
        assert X.nnz / np.prod(X.shape) == pytest.approx(density, rel=0.05)


def test_counts_have_the_stated_mean():
    rng = np.random.default_rng(0)
    profiles, loadings = rng.dirichlet(np.full(40, 5.0), 2), rng.normal(size=(40, 1))
    types = np.arange(20_000) % 2
    model = CountModel(0 * types, types, np.ones(len(types)), lambda _: profiles, np.ones((len(types), 1)), loadings)
    X = draw_counts(model, 0.6, rng).toarray()
    expected = profiles * special.expit(loadings + np.linspace(-1.25, 1.25, 101)).mean(axis=1)
    observed = np.array([X[types == t].mean(axis=0) for t in (0, 1)])
    np.testing.assert_allclose(observed / observed.sum(), expected / expected.sum(), rtol=0.1)


def test_batches_are_nested_in_sites(mdata):
    assert mdata.obs.groupby("batch", observed=True)[["site", "donor"]].nunique().eq(1).all(axis=None)
    assert mdata.obs[["site", "batch", "cell_type"]].nunique().tolist() == [3, 8, 10]


@pytest.mark.parametrize(("phase", "genes"), [("S", S_GENES), ("G2M", G2M_GENES)])
def test_markers_peak_in_their_phase(mdata, phase, genes):
    counts = mdata["rna"][:, list(genes)].to_df().sum(axis=1)
    assert counts.groupby(mdata.obs["true_phase"], observed=True).mean().idxmax() == phase


@pytest.mark.parametrize(("strength", "low", "high"), [(0, 0, 0.12), (1, 0.2, 1)])
def test_batch_effect_can_be_turned_off(strength, low, high):
    rna = scgev.datasets.simulate_multiome(2000, 400, 0, n_types=1, n_batches=2, batch_effect=strength)["rna"]
    first = (rna.obs["batch"] == "s1d1").to_numpy()
    p_values = stats.ttest_ind(rna.X[first].toarray(), rna.X[~first].toarray()).pvalue
    assert low <= np.mean(p_values < 0.05) <= high


def test_seed_decides_the_draw():
    first, again, other = (scgev.datasets.simulate_multiome(50, 40, 0, rng=seed)["rna"].X for seed in (1, 1, 2))
    assert (first != again).nnz == 0
    assert (first != other).nnz > 0


def test_survives_h5mu(mdata, tmp_path):
    mdata.copy().write(tmp_path / "simulated.h5mu")
    assert mudata.read_h5mu(tmp_path / "simulated.h5mu").obs["cell_type"].equals(mdata.obs["cell_type"])


@pytest.mark.parametrize("arguments", [{"n_obs": 0}, {"n_genes": 0, "n_peaks": 0}, {"rna_density": 9.4}])
def test_impossible_requests_are_refused(arguments):
    with pytest.raises(ValueError, match=r"at least one|shares"):
        scgev.datasets.simulate_multiome(**arguments)
