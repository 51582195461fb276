import gzip
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import statsmodels.api as sm
from nulls import blocks, cells, ill, pair, shifted
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import scgev
from scgev._validate.moderated import moderated_t

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def by_feature(adata, **keywords):
    table = scgev.get.associations(adata, **keywords)
    return table.iloc[np.argsort(table["feature"].astype(int), kind="stable")]


def test_a_number_over_cells_equals_least_squares(rng):
    size, y = rng.normal(size=(2, 2000))
    adata = cells(
        rng.normal(size=(2000, 6)) + np.outer(y, [0, 0.1, -0.2, 0, 0, 0.5]) + size[:, None], y=3 * y + size, size=size
    )
    scgev.tl.gev_sir(adata, "y", covariates="size")
    peers = [sm.OLS(x, sm.add_constant(adata.obs[["y", "size"]])).fit() for x in adata.X.T]
    table = by_feature(adata)
    assert_allclose(table["effect"], [own.params["y"] for own in peers], atol=2e-3)
    assert_allclose(table["stat"], [own.tvalues["y"] for own in peers], atol=0.15, rtol=0.01)
    assert_allclose(table["padj"], multipletests(table["pvalue"], method="fdr_bh")[1])
    assert table["selected"].iloc[5]


@pytest.mark.parametrize("reference", [None, "b"])
def test_classes_over_cells_have_welchs_statistic(reference, rng):
    types = rng.choice([*"abc"], 3000, p=[0.1, 0.2, 0.7])
    adata = cells(
        rng.normal(size=(3000, 4)) * np.where(types == "a", 3, 1)[:, None] + np.outer(types == "a", [0, 1, 0, -1]),
        y=types,
    )
    scgev.tl.gev_lda(adata, "y", reference=reference)
    table = by_feature(adata)
    assert set(table["level"]) == {*"abc"} - {reference}
    ours, theirs = adata.X[types == "a"], adata.X[types != "a" if reference is None else types == reference]
    assert_allclose(table.query("level == 'a'")["effect"], ours.mean(axis=0) - theirs.mean(axis=0), atol=0.02)
    assert_allclose(
        table.query("level == 'a'")["stat"], stats.ttest_ind(ours, theirs, equal_var=False).statistic, atol=0.15
    )


def test_donors_equal_a_t_test_of_their_means_and_pairs_a_paired_one(rng):
    samples = blocks(12, 240)
    adata = cells(
        shifted(rng, samples, n_genes=5) + np.outer(samples % 2, range(5)),
        condition=ill(samples % 2 == 0),
        sample=samples,
    )
    means = adata.to_df().groupby(samples).mean().to_numpy()
    for test in (stats.ttest_ind, stats.ttest_rel):
        scgev.tl.gev_lda(adata, "condition")
        table, peer = by_feature(adata), test(means[1::2], means[::2])
        assert set(table["level"]) == {"well"}
        assert_allclose(table["effect"], (means[1::2] - means[::2]).mean(axis=0), rtol=1e-3)
        assert_allclose(table[["stat", "pvalue"]].T, [peer.statistic, peer.pvalue], rtol=1e-2)
        adata.obs["donor"] = samples // 2


def test_moderation_finds_the_prior_and_keeps_p_values_uniform(rng):
    sizes, group = rng.choice([5, 50], 10), np.arange(10)[:, None] % 2.0
    values = rng.normal(size=(10, 3000)) * np.sqrt(np.outer(0.1 + 10 / sizes, 6 / rng.chisquare(6, 3000)))
    _, stat, freedom, n_free = moderated_t(
        values, group, np.ones((10, 1)), np.eye(1), sizes, np.zeros(3000), find_unwanted=False
    )
    assert (n_free, freedom) == (8, pytest.approx(8 + 6 / 2, abs=0.5))
    assert stats.kstest(stat[0], stats.t(8 + 6).cdf).pvalue > 0.01


@pytest.mark.parametrize("seed", range(40))
def test_any_small_design_gives_finite_tests_or_none(seed):
    """A rare cell type may be in a few samples only, and those of one class."""
    rng = np.random.default_rng(seed)
    n, group = 1 + seed // 3, (np.arange(1 + seed // 3)[:, None] < seed % 3) * 1.0
    values = rng.normal(size=(n, 300)) + 2 * np.outer(rng.normal(size=n), rng.normal(size=300))
    effect, stat, *_ = moderated_t(values, group, np.ones((n, 1)), np.eye(1), 1 + rng.random(n), np.zeros(300))
    assert (np.isfinite if np.ptp(group) else np.isnan)([effect, stat]).all()


def test_a_hidden_factor_that_is_confounded_by_chance_is_removed(rng):
    group = np.arange(24)[:, None] % 2.0
    values = rng.normal(size=(24, 2000)) + (rng.normal(size=(24, 1)) + group) * rng.normal(size=2000)
    values[:, :100] += 2.5 * group
    stat = moderated_t(values, group, np.ones((24, 1)), np.eye(1), np.ones(24), np.zeros(2000))[1][0]
    assert stat[100:].std() == pytest.approx(1, abs=0.12)
    assert np.median(stat[:100]) > 4


def test_effects_are_log2_whatever_the_base(rng):
    donors = blocks(8, 800)
    adata = cells(
        rng.poisson(np.where(np.outer(donors % 2, np.arange(60) == 0), 400, 100)),
        donor=donors,
        condition=ill(donors % 2 == 0),
    )
    for base in (None, 2, 10):
        sc.pp.log1p(logs := adata.copy(), base=base)
        scgev.tl.gev_lda(logs, "condition")
        assert by_feature(logs)["effect"].iloc[0] == pytest.approx(2, abs=0.05)


@pytest.fixture
def cohort(rng):
    """Gene 0 is four times as high in type 1 of the well, who also have three times the cells of type 2."""
    donors, types = blocks(16, 4800), rng.choice(5, 4800)
    kept = (types != 2) | (donors % 2 == 1) | (rng.random(4800) < 1 / 3)
    rates = np.exp(0.1 * rng.normal(size=(16, 80)))[donors] * np.where(
        np.outer((donors % 2) * (types == 1), np.arange(80) == 0), 8, 2
    )
    return cells(rng.poisson(rates), donor=donors, cell_type=types, condition=ill(donors % 2 == 0))[kept]


def test_folding_tests_each_type_and_its_abundance(cohort):
    donors = scgev.pp.pseudobulk(cohort, "donor", "cell_type")
    scgev.tl.dimension_folding(donors, "condition")
    fit = dict(donors.uns["folding"])
    called = scgev.get.associations(fit).query("padj < 0.01")
    assert called[["group", "feature", "level"]].to_numpy().tolist() == [["1", "0", "well"]]
    assert called["effect"].item() == pytest.approx(2, abs=0.25)
    groups = scgev.get.associations(fit, of="groups").query("padj < 0.01")
    assert groups["group"].tolist() == ["2"]
    cells = pd.crosstab(cohort.obs["donor"], cohort.obs["cell_type"])
    odds = np.log2(cells[2] / cells.drop(columns=2).sum(axis=1))
    assert groups["effect"].item() == pytest.approx(odds[1::2].mean() - odds[::2].mean(), abs=0.2)
    assert scgev.get.summary(fit)["composition_accuracy"] > 0.9


def test_too_few_samples_give_effects_and_the_reason(cohort):
    donors = scgev.pp.pseudobulk(cohort[cohort.obs["donor"] < 4], "donor", "cell_type")
    scgev.tl.dimension_folding(donors, "condition")
    with pytest.warns(UserWarning, match="too few samples"):
        table = scgev.get.associations(donors)
    assert table["padj"].isna().all()
    assert np.isfinite(table[["effect", "stat"]]).all(axis=None)
    assert table.set_index(["group", "feature"])["effect"].idxmax() == ("1", "0")


def test_clusters_of_noise_get_no_p_values(rng):
    adata = cells(rng.normal(size=(300, 50)))
    adata.obs["leiden"] = pd.Categorical(adata.X[:, :5].sum(axis=1) > 0)
    scgev.tl.gev_lda(adata, "leiden")
    with pytest.warns(UserWarning, match="computed from them"):
        assert scgev.get.associations(adata)["pvalue"].isna().all()


def test_cca_tests_against_the_other_side(rng):
    x, y = rng.normal(size=(2, 500, 40)) + rng.normal(size=(500, 1)) * (np.arange(40) < 4)
    mdata = pair(x, y)
    scgev.tl.gev_cca(mdata, n_comps=2)
    table = scgev.get.associations(mdata)
    assert set(table.query("padj < 0.001")["feature"]) == {f"{side}{number}" for side in "xy" for number in range(4)}
    assert (table.query("padj < 0.001")["effect"] > 0).all()
    assert len(scgev.get.associations(mdata, component=2)) == len(table) == 80
    with pytest.raises(ValueError, match="component"):
        scgev.get.associations(mdata, component=3)


def test_a_fit_of_format_1_must_be_made_again():
    saved = ad.read_h5ad(Path(__file__).parents[1] / "format_v1" / "gev_lda.h5ad")
    with pytest.raises(ValueError, match="Fit again"):
        scgev.get.associations(saved)


@pytest.mark.filterwarnings("ignore:The effects have no p-values")
@pytest.mark.parametrize("tool", ["gev_lda", "dimension_folding"])
def test_decoupler_finds_interferon_in_kang(tool, shared_data):
    import decoupler as dc

    adata = ad.read_h5ad(shared_data / "kang_ifnb_small.h5ad")
    if tool == "gev_lda":
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    else:
        adata = scgev.pp.pseudobulk(adata, ["donor", "condition"], "cell_type")
    getattr(scgev.tl, tool)(adata, "condition")
    table = scgev.get.associations(adata)
    data = table.pivot(index="level" if tool == "gev_lda" else "group", columns="feature", values="stat")
    with gzip.open(shared_data / "priors" / "reactome_human.gmt.gz", "rt") as lines:
        edges = [(name, gene) for name, _, *genes in (line.rstrip().split("\t") for line in lines) for gene in genes]
    nets = {
        "Interferon": pd.DataFrame(edges, columns=["source", "target"]).drop_duplicates(),
        "JAK-STAT": pd.read_csv(shared_data / "priors" / "progeny_top500.tsv.gz", sep="\t"),
    }
    for first, net in nets.items():
        assert first in dc.mt.ulm(data, net)[0].mean().idxmax()
