"""Prior edges between features: building them, and what scJEGNN makes of them."""

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import scgev

N_GENES, N_TYPES = 200, 4
SITES = pd.DataFrame(
    {
        "gene": [f"GENE{j}" for j in range(N_GENES)],
        "chrom": np.arange(N_GENES) % 2 + 1,
        "tss": np.arange(N_GENES) * 10**6,
    }
).assign(chrom=lambda table: "chr" + table["chrom"].astype(str), tss=lambda table: table["tss"] + 5000)


def multiome(n_cells=400, effect=0.8, depth=200):
    """Each gene has a peak at its start and one 30 kb on, which follow it."""
    rng, types = np.random.default_rng(0), np.arange(n_cells) % N_TYPES
    activity = effect * rng.normal(size=(N_TYPES, N_GENES))[types]
    rna, atac = (
        ad.AnnData(sparse.csr_matrix(rng.multinomial(depth, special.softmax(own, axis=1)), dtype=np.float32))
        for own in (activity, activity.repeat(2, axis=1))
    )
    rna.var_names = SITES["gene"].to_list()
    atac.var_names = [
        f"{site.chrom}:{site.tss + k - 99}-{site.tss + k + 99}" for site in SITES.itertuples() for k in (0, 30_000)
    ]
    mdata = md.MuData({"rna": rna, "atac": atac})
    mdata.obs["type"] = pd.Categorical(types)
    return mdata


def edges(data, **options):
    return scgev.pp.feature_graph(data, copy=True, **options).varp["feature_graph"].toarray()


@pytest.fixture(scope="module")
def small():
    return multiome(40)


@pytest.mark.parametrize("window", [1000, 100_000, 2_000_000])
def test_peaks_are_joined_to_the_genes_within_the_window(small, window):
    peaks = SITES.loc[SITES.index.repeat(2)]
    middles = peaks["tss"].to_numpy() + np.tile([0, 30_000], N_GENES)
    near = abs(SITES["tss"].to_numpy()[:, None] - middles) <= window
    near &= SITES["chrom"].to_numpy()[:, None] == peaks["chrom"].to_numpy()
    assert_array_equal(
        edges(small, tss=SITES, window=window), sparse.block_array([[None, near], [near.T, None]]).toarray()
    )


RESPELLED = {
    "bare chromosomes": SITES.assign(chrom=SITES["chrom"].str[3:].astype(int)),
    "title case": SITES.assign(gene=SITES["gene"].str.title()),
    "thousands": SITES.assign(tss=SITES["tss"].map("{:,}".format)),
    "headers": SITES.rename(columns=lambda name: f" {name.upper()}"),
    "genes as the index": SITES.set_index("gene"),
    "repeated rows": pd.concat([SITES, SITES]),
}


@pytest.mark.parametrize("table", RESPELLED)
def test_respelled_start_sites(small, table):
    assert_array_equal(edges(small, tss=RESPELLED[table]), edges(small, tss=SITES))


def test_start_sites_come_from_the_intervals_of_a_10x_file(small):
    joint = ad.concat([small["rna"], small["atac"]], axis=1, label="feature_types", keys=["Gene Expression", "Peaks"])
    joint.var["interval"] = [
        *(f"{site.chrom}:{site.tss}-{site.tss + 1}" for site in SITES.itertuples()),
        *small["atac"].var_names,
    ]
    assert_array_equal(edges(joint), edges(small, tss=SITES))


def test_genes_of_a_set_are_joined(small):
    sets = pd.DataFrame({"source": [*"aaabb"], "target": ["GENE0", "GENE1", "GENE2", "GENE0", "GENE1"]})
    graph = edges(small, gene_sets=sets)
    assert_allclose(graph[:3, :3], [[0, 1.5, 0.5], [1.5, 0, 0.5], [0.5, 0.5, 0]])
    assert np.count_nonzero(graph) == 6


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({}, "Pass `tss` or `gene_sets`"),
        ({"tss": "sites.tsv"}, "must be a DataFrame"),
        ({"tss": SITES.drop(columns="chrom")}, "needs the columns"),
        ({"tss": SITES.assign(gene="x" + SITES["gene"])}, "same species"),
        ({"tss": SITES.assign(chrom="NC_000001")}, "chromosomes"),
        ({"tss": SITES.assign(tss=-SITES["tss"])}, "whole numbers"),
        ({"tss": SITES.assign(tss=SITES["tss"] + 500_000)}, "No peak lies within"),
        ({"gene_sets": pd.DataFrame({"source": ["a", "b"], "target": ["GENE0", "GENE1"]})}, "No set"),
    ],
)
def test_bad_priors_leave_the_object_unchanged(small, options, match):
    with pytest.raises((TypeError, ValueError), match=match):
        scgev.pp.feature_graph(small, **options)
    assert not small.varp


def test_true_edges_help_shallow_data_and_random_ones_change_nothing():
    mdata = multiome(200, effect=0.35, depth=80)
    scgev.pp.feature_graph(mdata, tss=SITES)
    order = np.random.default_rng(0).permutation(mdata.n_vars)
    mdata.varp["random"] = mdata.varp["feature_graph"][order][:, order]
    found = {}
    for key in (None, "random", "feature_graph"):
        scgev.tl.scjegnn(mdata, feature_graph_key=key, n_steps=20)
        found[key] = cross_val_score(KNeighborsClassifier(15), mdata.obsm["X_scjegnn"], mdata.obs["type"]).mean()
    assert found["random"] == pytest.approx(found[None], abs=0.01)
    assert found["feature_graph"] > found[None]


@pytest.mark.parametrize("backend", ["torch", pytest.param("dgl", marks=pytest.mark.dgl)])
def test_labels_cross_between_modalities_that_share_no_cell(backend):
    paired = multiome()
    mdata = md.MuData({"rna": paired["rna"][:200].copy(), "atac": paired["atac"][200:].copy()})
    mdata.obs["known"] = paired.obs["type"][:200]
    with pytest.raises(ValueError, match="share no cell"):
        scgev.tl.scjegnn(mdata)
    scgev.pp.feature_graph(mdata, tss=SITES)
    scgev.tl.scjegnn(mdata, label_key="known", feature_graph_key="feature_graph", n_steps=40, backend=backend)
    assert (mdata.obs["scjegnn_pred"] == paired.obs["type"])[200:].mean() > 0.9
    query = scgev.tl.project(paired["atac"][:200], mdata, copy=True)
    assert (query.obs["scjegnn_pred"] == paired.obs["type"][:200]).mean() > 0.9
    if backend == "dgl":
        graph = scgev.get.dgl_graph(mdata)
        assert graph.num_nodes("feature") == mdata.n_vars
        assert graph.num_edges("feature_to_feature") == mdata.varp["feature_graph"].nnz
    else:
        assert scgev.get.imputed(mdata).var["gain_unmeasured"].isna().all()


def test_a_users_own_matrix_is_checked(small):
    small = small.copy()
    small["rna"].varp["own"] = np.full((N_GENES, N_GENES), np.nan)
    with pytest.raises(ValueError, match="not finite"):
        scgev.tl.scjegnn(small, feature_graph_key="own")
    small["rna"].varp["own"] = np.eye(N_GENES)
    with pytest.raises(ValueError, match="no edge between two"):
        scgev.tl.scjegnn(small, feature_graph_key="rna:own")
    assert not small.uns
