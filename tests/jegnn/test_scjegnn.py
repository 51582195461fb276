"""What scJEGNN promises, through its public functions."""

import subprocess
import sys

import mudata as md
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import scgev

KEYS = {"batch_key": "batch", "label_key": "visible"}


def simulate(n_obs=1200, **options):
    sizes = {"n_genes": 600, "n_peaks": 900, "n_types": 5, "n_batches": 4, "rna_density": 0.3, "atac_density": 0.15}
    mdata = scgev.datasets.simulate_multiome(n_obs, **sizes | options)
    mdata.obs["hidden"] = mdata.obs["batch"] == mdata.obs["batch"].iloc[-1]
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(mdata.obs["hidden"])
    return mdata


def subset(mdata, **cells):
    """Keep the named modalities, each with its own cells."""
    part = md.MuData({name: mdata[name][np.asarray(own)].copy() for name, own in cells.items()})
    part.obs = mdata.obs.loc[part.obs_names].copy()
    return part


def near(points, k=15):
    return NearestNeighbors(n_neighbors=k).fit(points).kneighbors(return_distance=False)


def mixing(points, groups, types):
    """The share of neighbours from other groups, over what each type's make-up predicts."""
    groups, types = pd.factorize(groups)[0], pd.factorize(types)[0]
    expected = 1 - pd.crosstab(types, groups, normalize="index").to_numpy()[types, groups].mean()
    return (groups[near(points)] != groups[:, None]).mean() / expected


def neighbor_f1(points, members):
    return f1_score(members, np.asarray(members)[near(points)].mean(axis=1) > 0.5)


def accuracy(data, cells="hidden"):
    obs = data.obs[data.obs[cells]]
    return (obs["scjegnn_pred"].astype(str) == obs["cell_type"].astype(str)).mean()


@pytest.fixture(scope="module")
def fitted():
    return scgev.tl.scjegnn(simulate(), copy=True, **KEYS)


@pytest.fixture(scope="module")
def reference(fitted):
    return scgev.tl.scjegnn(subset(fitted, rna=~fitted.obs["hidden"], atac=~fitted.obs["hidden"]), copy=True, **KEYS)


@pytest.fixture
def small():
    return simulate(257, n_genes=120, n_peaks=100)


def test_batches_mix_hidden_labels_are_found_and_the_cycle_stays(fitted):
    obs, embedding = fitted.obs, fitted.obsm["X_scjegnn"]
    assert mixing(fitted.obsm["scjegnn_lsi"], obs["batch"], obs["cell_type"]) < 0.5
    assert mixing(embedding, obs["batch"], obs["cell_type"]) > 0.9
    assert accuracy(fitted) > 0.93
    assert neighbor_f1(embedding, obs["cycling"]) > 0.85
    probabilities = fitted.obsm["scjegnn_probabilities"]
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert_array_equal(probabilities.argmax(axis=1), obs["scjegnn_pred"].cat.codes)
    assert scgev.get.summary(fitted)[["supported", "cell_cycle_used"]].all()


def test_labelled_cells_do_not_drift_from_the_others_and_few_labels_suffice():
    mdata = simulate()
    for share in (0.5, 0.04):
        mdata.obs["hidden"] = np.random.default_rng(0).random(mdata.n_obs) > share
        mdata.obs["visible"] = mdata.obs["cell_type"].astype(str).mask(mdata.obs["hidden"], "Unknown")
        scgev.tl.scjegnn(mdata, unlabeled_category="Unknown", **KEYS)
        groups = mdata.obs["hidden"], mdata.obs["cell_type"]
        assert mixing(mdata.obsm["X_scjegnn"], *groups) > mixing(mdata.obsm["scjegnn_edges"], *groups) - 0.05
        assert accuracy(mdata) > 0.85


def test_a_withheld_type_stays_apart_with_low_confidence():
    mdata = simulate()
    members = mdata.obs["cell_type"] == mdata.obs["cell_type"].value_counts().index[2]
    mdata.obs["visible"] = mdata.obs["visible"].mask(members)
    scgev.tl.scjegnn(mdata, **KEYS)
    unlabelled = mdata.obs["visible"].isna()
    assert neighbor_f1(mdata.obsm["X_scjegnn"], members) > 0.85
    assert roc_auc_score(members[unlabelled], -mdata.obs["scjegnn_confidence"][unlabelled]) > 0.85


def test_shuffled_labels_are_not_supported(small):
    small.obs["visible"] = np.random.default_rng(0).permutation(small.obs["cell_type"])
    scgev.tl.scjegnn(small, **KEYS)
    assert not scgev.get.summary(small)["supported"]


@pytest.mark.parametrize(("modalities", "n_senders"), [(("rna", "atac"), 4096), (("rna",), 4096), (("rna",), 140)])
def test_a_new_batch_is_mapped_among_the_reference(fitted, reference, modalities, n_senders, monkeypatch):
    monkeypatch.setattr("scgev._embed.model._SENDERS", n_senders)
    query = subset(fitted, **dict.fromkeys(modalities, fitted.obs["hidden"]))
    scgev.tl.project(query, reference)
    assert accuracy(query) > accuracy(fitted) - 0.05
    both = np.r_[reference.obsm["X_scjegnn"], query.obsm["X_scjegnn"]]
    assert mixing(both, fitted.obs["hidden"], fitted.obs["cell_type"]) > 0.7


def test_a_query_of_one_type_or_one_cell_is_not_spread_over_the_reference(fitted, reference):
    cells = np.flatnonzero(fitted.obs["hidden"] & (fitted.obs["cell_type"] == fitted.obs["cell_type"].mode()[0]))
    for own in (cells, cells[:1]):
        query = scgev.tl.project(subset(fitted, rna=own, atac=own), reference, copy=True)
        assert accuracy(query) > 0.9
        assert query.obs["scjegnn_confidence"].median() > 0.5


def test_a_saved_reference_maps_the_same_in_another_process(fitted, reference, tmp_path):
    query = subset(fitted, rna=fitted.obs["hidden"])["rna"]
    reference.write(tmp_path / "reference.h5mu")
    query.write_h5ad(tmp_path / "query.h5ad")
    script = (
        "import anndata, mudata, numpy, scgev; query = anndata.read_h5ad('query.h5ad');"
        "scgev.tl.project(query, mudata.read_h5mu('reference.h5mu')); numpy.save('scores', query.obsm['X_scjegnn'])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    scgev.tl.project(query, reference)
    assert_allclose(np.load(tmp_path / "scores.npy"), query.obsm["X_scjegnn"], atol=1e-4)


def test_masked_cells_are_mapped_as_a_query(fitted, reference):
    hidden = fitted.obs["hidden"].to_numpy()
    masked = scgev.tl.scjegnn(simulate(), mask_obs=~hidden, cell_cycle=False, copy=True, **KEYS)
    query = scgev.tl.project(subset(fitted, rna=hidden, atac=hidden), masked, copy=True)
    assert scgev.get.summary(masked)["n_cells"] == reference.n_obs
    assert_allclose(masked.obsm["X_scjegnn"][hidden], query.obsm["X_scjegnn"], atol=1e-3)


def test_cells_that_lack_a_modality_join_the_rest():
    full, part = simulate(n_proteins=30), np.arange(1200) % 4
    mosaic = subset(full, rna=part != 0, atac=part != 1, protein=part != 2)
    scgev.tl.scjegnn(mosaic, batch_key="batch")
    part = part[full.obs_names.get_indexer(mosaic.obs_names)]
    embedding, types = mosaic.obsm["X_scjegnn"], mosaic.obs["cell_type"]
    vote = KNeighborsClassifier(15).fit(embedding[part == 3], types[part == 3])
    assert min(vote.score(embedding[part == k], types[part == k]) for k in range(3)) > 0.85
    assert mixing(embedding, part, types) > 0.8


@pytest.mark.parametrize("scored", [False, True])
def test_rna_that_was_left_out_gives_no_cycle_scores(small, scored):
    expected = scgev.tl.scjegnn(small["atac"], n_steps=5, copy=True).obsm["X_scjegnn"]
    if scored:
        scgev.pp.cell_cycle(small)
    scgev.tl.scjegnn(small, modalities="atac", n_steps=5)
    assert not scgev.get.summary(small)["cell_cycle_used"]
    assert_array_equal(small.obsm["X_scjegnn"], expected)


def test_a_users_graph_draws_its_neighbours_together(small):
    partners = (np.arange(small.n_obs) + 128) % 256
    small.obsp["spatial"] = sparse.csr_matrix(np.eye(small.n_obs)[partners])

    def distance(**options):
        points = scgev.tl.scjegnn(small, n_steps=20, copy=True, **options).obsm["X_scjegnn"]
        return np.square(points - points[partners]).mean() / points.var()

    assert distance(graph_key="spatial") < 0.5 * distance()
    scgev.tl.scjegnn(small, graph_key="spatial", n_steps=20)
    assert np.isfinite(scgev.tl.project(small, small, copy=True).obsm["X_scjegnn"]).all()
    with pytest.warns(UserWarning, match="no graph 'spatial'"):
        scgev.tl.project(small["rna"], small)


def test_loadings_name_the_features_that_follow_an_axis(fitted):
    table = scgev.get.loadings(fitted, component=1)
    axis = fitted.obsm["X_scjegnn"][:, 0]
    for modality in ("rna", "atac"):
        top = table[table["modality"] == modality].head(5)
        observed = [
            np.corrcoef(np.log1p(counts), axis)[0, 1] for counts in fitted[modality][:, top.index].X.toarray().T
        ]
        assert_allclose(top["correlation_1"], observed, atol=0.15)
        assert (np.sign(top["weight_1"]) * observed > 0.3).all()


def test_the_original_flavor_has_the_published_shape_and_four_losses(small):
    scgev.tl.scjegnn(small, flavor="original", n_steps=150, **KEYS)
    model = small.uns["scjegnn"]["model"]
    width = small.obs["visible"].nunique() + 4 + 2 + 5
    assert model["widths"].tolist() == [100, 65]
    assert [len(model["network"][f"encoder.{k}.weight"]) for k in range(4)] == [150, 120, 100, width]
    assert small.obsm["X_scjegnn"].shape == (257, width)
    for loss in ("reconstruction", "cell_type", "cell_cycle"):
        assert model["curves"][loss][-1] < 0.7 * model["curves"][loss][0]
    assert model["curves"]["random_batch"][-1] == pytest.approx(np.log(4), rel=0.15)
    assert_allclose(scgev.tl.project(small, small, copy=True).obsm["X_scjegnn"], small.obsm["X_scjegnn"], atol=1e-2)


@pytest.mark.dgl
def test_dgl_gives_the_same_embedding_and_graph(small):
    expected = scgev.tl.scjegnn(small, n_steps=30, n_neighbors=15, copy=True, **KEYS).obsm["X_scjegnn"]
    scgev.tl.scjegnn(small, n_steps=30, n_neighbors=15, backend="dgl", **KEYS)
    assert_allclose(small.obsm["X_scjegnn"], expected, atol=1e-3)
    graph, counts = scgev.get.dgl_graph(small), sparse.hstack([small[name].X for name in small.mod]).toarray()
    features, cells = graph.edges(etype="feature_to_cell")
    assert (counts[cells, features] > 0).all()
    assert graph.num_edges("cell_to_feature") == len(cells) == np.count_nonzero(counts)
    assert (graph.in_degrees(etype="cell_to_cell") == 15).all()


@pytest.mark.dgl
def test_dgl_gives_the_same_embedding_in_the_original_flavor(small):
    options = {"flavor": "original", "n_steps": 100, "copy": True, **KEYS}
    in_torch, in_dgl = (scgev.tl.scjegnn(small, backend=name, **options) for name in ("torch", "dgl"))
    assert_allclose(in_dgl.obsm["X_scjegnn"], in_torch.obsm["X_scjegnn"], atol=1e-5)


@pytest.mark.gpu
def test_cuda_is_as_accurate_and_projects_as_the_cpu(reference, fitted):
    assert accuracy(scgev.tl.scjegnn(simulate(), device="cuda", copy=True, **KEYS)) > 0.93
    cuda, cpu = (scgev.tl.project(fitted, reference, device=name, copy=True) for name in ("cuda", "cpu"))
    assert np.corrcoef(cuda.obsm["X_scjegnn"].ravel(), cpu.obsm["X_scjegnn"].ravel())[0, 1] > 0.999


def test_renaming_labels_and_batches_or_reordering_features_changes_nothing(small):
    options = {"n_steps": 30, "cell_cycle": False, "copy": True, **KEYS}
    expected = scgev.tl.scjegnn(small, **options)
    other = md.MuData({name: small[name][:, ::-1].copy() for name in small.mod})
    other.obs = small.obs.copy()
    for key in KEYS.values():
        other.obs[key] = small.obs[key].astype(object).map(lambda name: f"{9 - int(name[-1])}", na_action="ignore")
    other = scgev.tl.scjegnn(other, **options)
    assert_allclose(other.obsm["X_scjegnn"], expected.obsm["X_scjegnn"], atol=0.01)
    assert_allclose(other.obsm["scjegnn_probabilities"][:, ::-1], expected.obsm["scjegnn_probabilities"], atol=0.01)


def test_reordering_cells_acts_as_another_seed(fitted):
    order = np.random.default_rng(0).permutation(fitted.n_obs)
    shuffled = scgev.tl.scjegnn(subset(fitted, rna=order, atac=order), copy=True, **KEYS)
    assert (shuffled.obs["scjegnn_pred"][fitted.obs_names] == fitted.obs["scjegnn_pred"]).mean() > 0.97


@pytest.mark.parametrize("flavor", ["default", "original"])
@pytest.mark.parametrize("shape", [(4, 30), (40, 2)])
def test_tiny_data_adapt(shape, flavor):
    adata = simulate(shape[0], n_genes=shape[1], n_peaks=0, rna_density=0.9)["rna"]
    adata.obs["type"] = np.arange(adata.n_obs) % 2
    scgev.tl.scjegnn(adata, batch_key="batch", label_key="type", flavor=flavor, n_steps=3)
    assert np.isfinite(adata.obsm["X_scjegnn"]).all()
    assert adata.obs["scjegnn_confidence"].between(0, 1).all()


def test_a_fit_without_labels_removes_stale_predictions(small):
    scgev.tl.scjegnn(small, n_steps=2, **KEYS)
    scgev.tl.scjegnn(small, n_steps=2)
    assert not {"scjegnn_pred", "scjegnn_confidence", "scjegnn_probabilities"} & {*small.obs, *small.obsm}


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"n_comps": 500}, "n_comps can be at most"),
        ({"n_lsi": {"atac": 101}}, "at most 100 for modality 'atac'"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"n_neighbors": 1.5}, "n_neighbors must be"),
        ({"backend": "jax"}, "backend must be"),
        ({"batch_key": "state"}, "identifier"),
    ],
)
def test_bad_keywords_leave_the_object_unchanged(small, options, match):
    with pytest.raises(ValueError, match=match):
        scgev.tl.scjegnn(small, **options)
    assert not small.uns


@pytest.mark.parametrize("backend", ["torch", pytest.param("dgl", marks=pytest.mark.dgl)])
def test_real_bone_marrow(shared_data, backend):
    mdata = md.read_h5mu(shared_data / "bmmc_multiome_small.h5mu")
    mdata.obs["hidden"] = mdata.obs["batch"] == "s1d2"
    mdata.obs["visible"] = mdata.obs["cell_type"].mask(mdata.obs["hidden"])
    scgev.tl.scjegnn(mdata, backend=backend, **KEYS)
    assert accuracy(mdata) > 0.5  # the commonest type is 22%
    assert mixing(mdata.obsm["X_scjegnn"], mdata.obs["batch"], mdata.obs["cell_type"]) > 0.9


def test_the_plots_show_the_fit(fitted):
    curves = {ax.get_title(): ax.lines[0].get_ydata() for ax in scgev.pl.training(fitted, show=False).axes}
    assert curves["held-out accuracy"][-1] == pytest.approx(scgev.get.summary(fitted)["held_out_accuracy"], abs=0.05)
    assert len(curves) == 4
    axes = scgev.pl.integration(fitted, basis="pca", show=False).axes
    assert [len(ax.collections[0].get_offsets()) for ax in axes] == [fitted.n_obs] * 4
    assert [text.get_text() for text in axes[1].get_legend().get_texts()] == list(fitted.obs["batch"].cat.categories)
