"""Each stage of scJEGNN against an independent computation."""

import re
import sys
import sysconfig
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import normalize

from scgev import _embed
from scgev._embed import backends
from scgev._embed.cycle import CycleShare, with_cycle_share
from scgev._embed.fusion import fuse, fusion_covariance
from scgev._embed.graph import cell_edges, convolve
from scgev._embed.lsi import reduce_modality, reduce_query
from scgev._embed.offsets import remove_offsets
from scgev._linalg import Matrix

ORIGINAL = _embed.FLAVORS["original"]
CPU = torch.device("cpu")
BACKENDS = ["torch", pytest.param("dgl", marks=pytest.mark.dgl)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def features(rng):
    values = rng.normal(size=(60, 7)).astype(np.float32)
    values[3] = values[:, 2] = 0  # nodes of degree zero
    return torch.tensor(values)


def reduced(counts, flavor, n_comps=None):
    view = _embed.View(Matrix(sparse.csr_array(counts)), np.arange(len(counts)), "genes", "rna", True, n_comps)
    return reduce_modality(view, _embed.FLAVORS[flavor], np.random.default_rng(0))


def test_the_published_lsi_is_the_svd_of_scaled_log_counts(rng):
    counts = rng.poisson(rng.gamma(1, 1, (200, 3)) @ rng.gamma(1, 1, (3, 40)) + 0.2)
    logged = np.log1p(1e4 * normalize(counts, "l1"))
    left, values, _ = np.linalg.svd(logged / logged.std(axis=0), full_matrices=False)
    assert_allclose(abs(reduced(counts, "original", 3).scores), abs(left * values)[:, :3], atol=2e-3)


def test_the_default_lsi_has_the_variance_of_the_signal_in_noise_units(rng):
    counts = rng.poisson(rng.gamma(1, 0.3, (200, 3)) @ rng.gamma(1, 1, (3, 40)) + 0.2)
    weighted = normalize(np.log1p(counts) * np.log1p(200 / (1 + (counts > 0).sum(axis=0))))
    variances = np.linalg.eigvalsh(np.cov(weighted.T))[::-1]
    ratios = variances[variances > 1.05 * variances[9]] / variances[9]
    damped, total = (ratios - 1) / ratios**0.5, ((ratios - 1) ** 2 / ratios).sum()
    assert_allclose(reduced(counts, "default", 10).scores.var(axis=0), damped * total / damped.sum(), rtol=1e-3)


def test_new_cells_score_as_strongly_as_the_fitted_ones_in_a_wide_matrix(rng):
    types = np.arange(600) % 2
    counts = rng.poisson(np.exp(rng.normal(0, 0.2, (2, 1000)))[types] * 0.3)
    reduction = reduced(counts[:200], "default")
    new = reduce_query(Matrix(counts[200:]), reduction.recipe, np.arange(1000))
    gaps = [scores[::2, 0].mean() - scores[1::2, 0].mean() for scores in (new, reduction.scores)]
    assert reduction.recipe.shrinkage[0] < 0.85
    assert gaps[0] / gaps[1] == pytest.approx(1, abs=0.1)


def test_an_absent_modality_is_its_regression_on_the_others(rng):
    first = 30 * rng.normal(size=(2000, 2))
    scores = np.c_[first, first @ [1, -2] + rng.normal(size=2000)].astype(np.float32)
    covariance = fusion_covariance(scores, [2, 1], np.ones((2000, 2), bool))
    expected = LinearRegression(fit_intercept=False).fit(first, scores[:, 2]).predict(first[:5])
    patterns = fuse(scores, [2, 1], np.c_[np.ones(2000, bool), np.arange(2000) >= 5], covariance)
    assert_allclose(scores[:5, 2], expected, rtol=0.01)
    assert np.bincount(patterns).tolist() == [5, 1995]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n_neighbors", [0, 5])
def test_layers_are_powers_of_the_whole_adjacency_matrix(features, backend, n_neighbors, monkeypatch):
    monkeypatch.setattr(backends, "_EDGES_PER_DGL_GRAPH", 100)
    neighbors = cell_edges(features, replace(ORIGINAL, n_neighbors=n_neighbors), None)
    layers, _ = convolve(features, neighbors, ORIGINAL, _embed.choose_backend(backend, "cpu", CPU))
    weights = features.numpy()
    adjacency = np.block([[np.zeros((60, 60)), weights], [weights.T, np.zeros((7, 7))]])
    roots = np.sqrt(abs(adjacency).sum(axis=1)).clip(min=1e-9)
    step = np.eye(67) + adjacency / np.outer(roots, roots)
    step[:60, :60] += 0 if neighbors is None else neighbors.toarray()
    for number, layer in enumerate(layers, 1):
        assert_allclose(layer, np.linalg.matrix_power(step, number)[:60, 60:], atol=1e-5)


def test_frozen_feature_nodes_give_a_few_cells_the_same_layers(features):
    send = _embed.choose_backend("torch", "cpu", CPU)
    layers, nodes = convolve(features, None, ORIGINAL, send)
    assert_allclose(convolve(features[:5], None, ORIGINAL, send, nodes)[0], layers[:, :5], atol=1e-6)


def test_cell_edges_average_cosine_neighbours_and_the_users_graph(rng):
    points = rng.normal(size=(60, 7)).astype(np.float32)
    ring = sparse.csr_array(3 * np.roll(np.eye(60), 1, axis=1))
    nearest = kneighbors_graph(points, 5, metric="cosine").toarray() / 5
    assert_allclose(
        cell_edges(torch.tensor(points), replace(ORIGINAL, n_neighbors=5), ring).toarray(),
        (nearest + ring / 3) / 2,
        atol=1e-6,
    )


def test_cell_edges_can_come_from_a_few_senders(rng):
    points, senders = rng.normal(size=(60, 7)).astype(np.float32), rng.permutation(60)[:20]
    expected = np.zeros((60, 60))
    expected[:, senders] = NearestNeighbors(metric="cosine").fit(points[senders]).kneighbors_graph(points).toarray() / 5
    edges = cell_edges(torch.tensor(points), replace(ORIGINAL, n_neighbors=5), None, senders)
    assert_allclose(edges.toarray(), expected, atol=1e-6)


def test_layers_without_edges_are_those_with_edges_of_no_weight(features):
    settings, send = _embed.Settings(neighbor_weight=0), _embed.choose_backend("torch", "cpu", CPU)
    layers = convolve(features, cell_edges(features, settings, None), settings, send)[0]
    assert_allclose(convolve(features, None, settings, send)[0], layers, atol=1e-6)


def test_a_broken_dgl_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dgl", None)
    with pytest.raises(ImportError, match=re.escape(f"--target {sysconfig.get_path('platlib')} dgl==1.1.3")):
        _embed.choose_backend("dgl", "auto", CPU)


@pytest.mark.dgl
@pytest.mark.skipif(torch.cuda.is_available(), reason="DGL may support CUDA here")
def test_a_cpu_only_dgl_serves_auto_and_refuses_cuda(features):
    cuda = torch.device("cuda", 0)
    assert_allclose(_embed.choose_backend("dgl", "auto", cuda)(features, torch.eye(7)), features)
    with pytest.raises(ValueError, match="CUDA build"):
        _embed.choose_backend("dgl", "cuda", cuda)


def mixture(rng, shares, effect):
    """Return clean cells of four types, the same with each batch shifted, and the batches."""
    types = np.concatenate([rng.choice(4, 500, p=own) for own in shares])
    batches = np.arange(len(types)) // 500
    clean = rng.normal(size=(4, 30))[types] + 0.4 * rng.normal(size=(len(types), 30))
    return clean, torch.tensor(clean + effect * rng.normal(size=(3, 30))[batches], dtype=torch.float32), batches


@pytest.mark.parametrize("effect", [0, 0.35])
@pytest.mark.parametrize(
    "shares",
    [
        [[0.7, 0.1, 0.1, 0.1], [0.1, 0.7, 0.1, 0.1], [0.25] * 4],
        [[0.5, 0.3, 0.2, 0], [0.2, 0.3, 0.5, 0], [0.2, 0.2, 0.2, 0.4]],
        [[0.25] * 4, [0.25] * 4, [1, 0, 0, 0]],
    ],
    ids=["unequal", "a type in one batch", "a batch of one type"],
)
def test_offsets_are_removed_and_composition_is_not(rng, shares, effect):
    clean, shifted, batches = mixture(rng, shares, effect)
    errors = remove_offsets(shifted, batches, rng, onto_first=False).numpy() - clean
    assert errors.std(axis=0).mean() < 0.1  # a quarter of the spread within a type


def test_a_query_moves_onto_the_reference_which_stays(rng):
    _, shifted, batches = mixture(rng, [[0.25] * 4] * 3, 0.7)
    moved = remove_offsets(shifted, batches, rng, onto_first=True)
    assert torch.equal(moved[:500], shifted[:500])
    assert (moved[500:].mean(0) - moved[:500].mean(0)).abs().mean() < 0.1


@pytest.mark.parametrize("n_batches", [1, 10])
def test_the_cycle_gets_the_share_of_variance_asked_for(rng, n_batches):
    cycle = rng.normal(size=(500, 2))
    columns = np.c_[rng.normal(size=(500, 5)) + 0.4 * cycle[:, [0, 0, 0, 1, 1]], rng.normal(size=(500, 3)), cycle]
    columns -= columns.mean(axis=0)
    batches = np.arange(500) % n_batches
    wanted = CycleShare(np.arange(500), batches, cycle, 0.2)
    axes = with_cycle_share(torch.tensor(columns).float(), torch.eye(10), wanted).numpy()

    explained = total = 0
    for batch in range(n_batches):
        scores, values = cycle[batches == batch], columns[batches == batch] @ axes
        explained += LinearRegression().fit(scores, values).predict(scores).var(axis=0).sum()
        total += values.var(axis=0).sum()
    assert explained / total == pytest.approx(0.2, rel=0.02)
