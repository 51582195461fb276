import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import scgev

N_CELLS, N_GENES, PER_GENE = 1200, 120, 10
STARTS = pd.DataFrame(
    {"gene": [f"g{j}" for j in range(N_GENES)], "chrom": "chr1", "tss": 10**6 * np.arange(N_GENES) + 25_000}
)


def simulated(kind, seed=0):
    """Genes and peaks vary with type, batch and depth. A third of the genes have links of this kind."""
    rng = np.random.default_rng(seed)
    types, batch, depth = (
        rng.integers(12, size=N_CELLS),
        rng.integers(3, size=N_CELLS),
        rng.normal(0, 0.4, (N_CELLS, 1)),
    )
    genes = rng.normal(0, 0.7, (12, N_GENES))[types]
    peaks = rng.normal(0, 0.7, (12, N_GENES * PER_GENE))[types] * (rng.random(N_GENES * PER_GENE) < 0.3)
    gene, place = np.divmod(np.arange(N_GENES * PER_GENE), PER_GENE)
    is_link = (gene % 3 == 0) & (place < {"none": 0, "direct": 1, "falling": 1, "locus": 6}[kind])
    if kind == "locus":
        peaks[:, is_link] = genes[:, gene[is_link]]
    else:
        own = rng.normal(0, 0.7, (N_CELLS, N_GENES))
        genes += own
        peaks[:, is_link] += own[:, gene[is_link]] * (-1 if kind == "falling" else 1)
    parts = {}
    for name, logs, level in (("rna", genes, 0.0), ("atac", peaks, -2.0)):
        logs = logs + depth + rng.normal(level, 0.5, (3, logs.shape[1]))[batch]
        parts[name] = ad.AnnData(sparse.csr_matrix(rng.poisson(np.exp(logs)).astype(np.float32)))
    parts["rna"].var_names = STARTS["gene"].to_numpy()
    parts["atac"].var_names = [f"chr1:{start}-{start + 500}" for start in 10**6 * gene + 5000 * place]
    mdata = md.MuData(parts)
    mdata.obs["batch"] = batch
    scgev.pp.feature_graph(mdata, tss=STARTS)
    return mdata, set(parts["atac"].var_names[is_link])


def run(data, **options):
    scgev.tl.links(data, **options)
    return pd.DataFrame(data.uns["links"]["associations"]["features"])


@pytest.fixture(scope="module")
def direct():
    mdata, truth = simulated("direct")
    return mdata, truth, run(mdata)


@pytest.mark.parametrize("kind", ["direct", "falling", "locus"])
def test_planted_links_are_found_at_the_stated_rate(kind):
    mdata, truth = simulated(kind)
    called = run(mdata).query("selected")
    is_true = called["partner"].isin(truth)
    assert is_true.sum() > 0.6 * len(truth)
    assert is_true.mean() > 0.9
    assert (np.sign(called["stat"][is_true]) == (-1 if kind == "falling" else 1)).all()


def test_shared_types_batches_and_depth_are_no_links():
    tables = [run(simulated("none", seed)[0]) for seed in range(3)]
    assert sum(table["selected"].sum() for table in tables) <= 1
    assert (pd.concat(tables)["pvalue"] < 0.01).mean() < 0.015


def test_the_effect_is_the_partial_correlation(direct):
    mdata, _, table = direct
    counts = [mdata[name].X.toarray().astype(float) for name in ("rna", "atac")]
    depths = np.log([measure for own in counts for measure in (own.sum(axis=1), (own > 0).sum(axis=1))]).T
    depths -= depths.mean(axis=0)
    model = np.c_[np.eye(3)[mdata.obs["batch"]], depths, depths**2, depths**3]
    totals = counts[0].sum(axis=1, keepdims=True)
    genes = pd.DataFrame(np.log1p(counts[0] / totals * np.median(totals)), columns=mdata["rna"].var_names)
    peaks = pd.DataFrame(np.log1p(counts[1]), columns=mdata["atac"].var_names)
    for row in table.iloc[::100].itertuples():
        residuals = [sm.OLS(values, model).fit().resid for values in (genes[row.feature], peaks[row.partner])]
        assert_allclose(row.effect, np.corrcoef(*residuals)[0, 1], atol=2e-3)


def test_one_anndata_in_blocks_gives_the_same(direct, small_blocks):
    mdata, _, expected = direct
    adata = ad.concat([mdata["atac"], mdata["rna"]], axis=1, label="feature_types", keys=["Peaks", "Gene Expression"])
    adata.obs["run"], adata.X = mdata.obs["batch"], adata.X.toarray()
    scgev.pp.feature_graph(adata, tss=STARTS, key_added="mine")
    found = run(adata, feature_graph_key="mine", batch_key="run").merge(expected, on=["feature", "partner"])
    assert_allclose(found["effect_x"], found["effect_y"], atol=1e-4)
    assert (found["selected_x"] != found["selected_y"]).sum() <= 2


def test_empty_features_and_cells_of_one_modality():
    mdata = simulated("direct")[0]
    mdata["atac"].X = sparse.csr_matrix(mdata["atac"].X.multiply(np.arange(N_GENES * PER_GENE) > 0))
    partial = md.MuData({"rna": mdata["rna"][100:].copy(), "atac": mdata["atac"][::-1].copy()})
    partial.varp["feature_graph"] = mdata.varp["feature_graph"]
    table = run(partial)
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    assert table.set_index("partner").loc["chr1:0-500", "pvalue"] == 1
    assert scgev.get.summary(partial)["n_samples"] == N_CELLS - 100


def test_what_cannot_be_tested_is_refused(direct):
    mdata = direct[0]
    for data, options, error, match in [
        (mdata, {"feature_graph_key": "other"}, KeyError, "pp.feature_graph"),
        (mdata["rna"], {}, ValueError, "one of peaks"),
        (mdata, {"mask_obs": np.arange(N_CELLS) < 20}, ValueError, "at least 30 cells"),
    ]:
        with pytest.raises(error, match=match):
            scgev.tl.links(data, **options)
    with pytest.raises(ValueError, match="no scores to project"):
        scgev.tl.project(mdata, mdata)


def test_the_plot_of_a_saved_result(direct, tmp_path):
    mdata = direct[0]
    mdata.write(tmp_path / "links.h5mu")
    reread = md.read(tmp_path / "links.h5mu")
    own = scgev.get.associations(reread).query("feature == 'g3'")
    ax = scgev.pl.links(reread, "g3", tss=STARTS, show=False).axes[0]
    points = {group.get_label(): group.get_offsets() for group in ax.collections}
    assert_allclose(points["link, rising with the gene"], [[3.00025, -np.log10(own["padj"].min())]])
    assert (len(points["no link"]), points["start site"][0, 0]) == (PER_GENE - 1, 3.025)
    assert scgev.pl.links(reread.uns["links"], "g3", show=False).axes
    with pytest.raises(KeyError, match="Did you mean"):
        scgev.pl.links(reread, "g3x")
