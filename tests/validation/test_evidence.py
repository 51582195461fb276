"""`supported` means one thing. benchmarks/evidence.py measures the size of the test on 200 draws of each null."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from nulls import NULLS, blocks, cells, fitted, ill, shifted
from scipy import stats

import scgev
from scgev._linalg import Matrix
from scgev._validate import permutation
from scgev._validate.design import Design
from scgev._validate.sample_moments import SampleMoments

pytestmark = pytest.mark.filterwarnings("ignore:Nothing was found|The selected features span")
UNITS = ["supported", "unit", "n_samples", "held_out"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def logged(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


@pytest.mark.parametrize(("tool", "null"), NULLS, ids=lambda own: getattr(own, "__name__", own))
def test_nulls_are_not_supported(tool, null):
    summaries = [null(tool, np.random.default_rng(seed)) for seed in range(3)]
    assert sum(own["supported"] for own in summaries) <= 1  # a test of size 0.05 passes this 99 times in 100
    assert {"p_value", "reason", "unit", "n_samples", "held_out"} <= set(summaries[0].index)


@pytest.mark.parametrize("scheme", ["between", "within"])
def test_p_values_over_samples_are_uniform_under_the_null(scheme, rng):
    samples, p_values = blocks(12, 240), []
    response = samples % 2 if scheme == "between" else np.arange(240) % 2
    design, side = Design(np.arange(240), response, "nominal", samples), np.c_[2.0 * response - 1, np.ones(240)]
    test = permutation.between_samples if scheme == "between" else permutation.within_samples
    for _ in range(150):
        moments = SampleMoments.of(
            Matrix(shifted(rng, 2 * samples + response, n_genes=20)), side, 1, design, 0 * samples
        )
        p_values.append(test(moments, np.ones(1), rng).p_value)
    assert design.scheme == scheme
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize("name", ["orig.ident", "V7", "DonorID"])
@pytest.mark.parametrize("spell", [np.asarray, "s{}".format, float])
def test_samples_are_found_by_structure_and_a_real_effect_is_supported(name, spell, rng):
    samples = blocks(10, 300)
    X = shifted(rng, samples, n_genes=40) + 3 * np.outer(samples % 2, np.arange(40) < 5)
    adata = cells(X, state=ill(samples % 2), **{name: [spell(own) for own in samples.tolist()]})
    adata.obs[name] = np.array(adata.obs[name].tolist())
    assert fitted("gev_lda", adata, "state")[UNITS].tolist() == [True, name, 10, name]


def test_clusters_within_a_type_are_not_samples(rng):
    clusters = blocks(6, 300)
    adata = cells(shifted(rng, clusters // 2, 2), leiden=pd.Categorical(clusters.astype(str)), cell_type=clusters // 2)
    assert fitted("gev_lda", adata, "cell_type")[UNITS].tolist() == [True, "cell", 300, "cell"]


def test_three_donors_support_a_type_and_not_a_treatment(rng):
    donors, halves = blocks(3, 300), np.arange(300) % 2
    adata = cells(shifted(rng, halves, 1), donor=donors, cell_type=ill(halves), treatment=ill(halves))
    assert fitted("gev_lda", adata, "cell_type")[UNITS].tolist() == [True, "cell", 300, "donor"]
    summary = fitted("gev_lda", adata, "treatment")
    assert summary[UNITS].tolist() == [False, "donor", 3, "donor"]
    assert "too few samples" in summary["reason"]


def test_pairs_count_as_donors_however_much_donors_differ(rng):
    samples = blocks(16, 320)
    X = shifted(rng, samples // 2, 3, 40) + np.outer(samples % 2, np.arange(40) < 10)
    adata = cells(X, condition=ill(samples % 2), donor=samples // 2, sample=samples)
    summary = fitted("gev_lda", adata, "condition")
    assert summary[UNITS].tolist() == [True, "donor", 8, "donor"]
    assert summary["p_value"] == 2 / 2**8


def test_the_reported_accuracy_is_that_of_a_new_batch(rng):
    batch, types = blocks(12, 1200), np.arange(1200) % 2
    adata = cells(
        shifted(rng, 2 * batch + types, 1, 30) + np.outer(types, np.arange(30) < 8), batch=batch, cell_type=types
    )
    reported = fitted("gev_lda", adata, "cell_type", mask_obs=batch < 4)["held_out_accuracy"]
    assert reported == pytest.approx((adata.obs["gev_lda_pred"] == types)[batch >= 4].mean(), abs=0.12)
    assert (
        fitted("gev_lda", adata, "cell_type", mask_obs=batch < 4, sample_key=False)["held_out_accuracy"]
        > reported + 0.15
    )


def test_a_type_of_one_batch_is_still_learned(rng):
    types, batch = np.arange(300) % 3, blocks(3, 300)
    types[:25] = 3
    adata = cells(shifted(rng, types, 1), batch=batch, cell_type=types)
    assert fitted("gev_lda", adata, "cell_type")["held_out"] == "batch"
    assert (adata.obs["gev_lda_pred"][:25] == 3).all()


@pytest.mark.parametrize(("name", "spelled"), [("x", ["3h", "6h", "12h", "18h"]), ("age", ["D0", "D2", "D14", "D100"])])
def test_times_as_text_are_ordinal(name, spelled, rng):
    steps = np.arange(200) % 4
    adata = cells(rng.normal(size=(200, 20)) - steps[:, None], **{name: np.array(spelled)[steps]})
    scgev.tl.gev_sir(adata, name)
    assert adata.obs["gev_sir_pred"].cat.categories.tolist() == spelled
    assert np.corrcoef(adata.obsm["X_gev_sir"][:, 0], steps)[0, 1] > 0.9


def test_unclear_times_are_an_error_and_clusters_and_integer_types_are_nominal(rng):
    steps = np.arange(120) % 3
    adata = cells(
        shifted(rng, steps, 2, 10), time=np.array(["E14", "P2", "adult"])[steps], x=[f"C{own}" for own in steps]
    )
    with pytest.raises(ValueError, match=r"order of .* is unclear"):
        scgev.tl.gev_sir(adata, "time")
    assert scgev.tl.gev_sir(adata, "x", copy=True).uns["gev_sir"]["params"]["response_kind"] == "nominal"
    adata.obs = adata.obs[[]].assign(cell_type=steps)
    assert "held_out_accuracy" in fitted("gev_sir", adata)


def test_the_missing_integer_of_r_is_missing(rng):
    adata = cells(rng.normal(size=(100, 10)))
    adata.obs["y"] = np.where(np.arange(100) < 10, -(2**31), np.rint(10 * adata.X[:, 0])).astype(np.int32)
    summary = fitted("gev_sir", adata, "y")
    assert summary["n_cells"] == 90
    assert summary["held_out_r2"] > 0.95


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tool", ["gev_sir", "gev_lda", "gev_local"])
def test_the_score_rises_towards_the_second_class(tool, sign, rng):
    second = np.arange(100) % 2
    adata = cells(rng.normal(size=(100, 10)) + sign * second[:, None], y=pd.Categorical.from_codes(second, ["z", "a"]))
    fitted(tool, adata, "y")
    assert np.corrcoef(adata.obsm[f"X_{tool}"][:, 0], second)[0, 1] > 0.7


def test_covariates_leave_the_refinement_on(rng):
    adata = cells(rng.normal(size=(400, 50)), size=rng.normal(size=400))
    adata.obs["y"] = (adata.X[:, 3] + adata.X[:, 8]) ** 2 + adata.obs["size"] + rng.normal(size=400) / 2
    summary = fitted("gev_sir", adata, "y", covariates="size")
    assert summary["solution"] == "forward"
    assert summary["held_out_r2"] > 0.85


def test_a_summary_fits_on_a_screen(rng):
    adata = cells(shifted(rng, np.arange(600) % 30, 1, 60), y=np.arange(600) % 30)
    assert len(fitted("gev_lda", adata, "y")) <= 22
    full = scgev.get.summary(adata, full=True)
    assert full.index[-1] == "depth_correlation_29"
    assert abs(full["max_depth_correlation"]) == full.filter(regex="^depth").abs().max()


def test_kang_is_counted_in_pairs_and_liu_and_kuppe_in_donors(shared_data):
    kang = logged(ad.read_h5ad(shared_data / "kang_ifnb_small.h5ad"))
    assert fitted("gev_lda", kang, "condition")[UNITS].tolist() == [False, "donor", 2, "donor"]
    assert fitted("gev_lda", kang, "cell_type")["supported"]
    heart = ad.read_h5ad(shared_data / "kuppe_heart_pseudobulk.h5ad")[:, :4000]
    donors = scgev.pp.pseudobulk(heart, "sample", "cell_type")
    assert donors.obsm["n_cells"].to_numpy().sum() == heart.obs["n_cells"].sum()
    assert fitted("dimension_folding", donors, "condition")[UNITS].tolist() == [True, "donor", 15, "donor"]


@pytest.mark.filterwarnings("ignore:Some cells have zero counts")
def test_depth_is_no_finding_in_snare_seq(shared_data):
    whole = md.read_h5mu(shared_data / "snare_cortex_rna_atac.h5mu")[:3000]
    rna, atac = (logged(whole[name].copy()) for name in ("rna", "atac"))
    rna, atac = rna[:, :500].copy(), atac[:, np.argsort(-atac.X.getnnz(axis=0))[:1000]].copy()
    summary = fitted("gev_cca", md.MuData({"rna": rna, "atac": atac}), n_comps=1)
    assert summary["supported"]
    assert abs(summary["depth_correlation_1"]) < 0.3
    order = np.argsort(atac.X.getnnz(axis=1), kind="stable")
    atac.X = atac.X[order.reshape(-1, 2)[:, ::-1].ravel()[np.argsort(order)]]
    assert not fitted("gev_cca", md.MuData({"rna": rna, "atac": atac}), n_comps=1)["supported"]
