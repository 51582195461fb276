import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import NearestNeighbors

from scgev._neighbors import search as neighbors
from scgev._neighbors.search import nearest_neighbors


@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize("with_queries", [False, True])
def test_exact_search_equals_scikit_learn(offset, with_queries):
    points, queries = np.split(np.random.default_rng(0).normal(size=(700, 6)), [600])
    distances, indices = NearestNeighbors(n_neighbors=7).fit(points).kneighbors(queries if with_queries else None)
    found = nearest_neighbors(points + offset, 7, queries + offset if with_queries else None)
    np.testing.assert_array_equal(found[0], indices)
    np.testing.assert_allclose(found[1], distances, atol=1e-4)


def test_approximate_search_finds_nearly_every_neighbour():
    points = make_blobs(25_000, 20, centers=8, random_state=0)[0]
    indices, distances = nearest_neighbors(points, 15)
    truth = NearestNeighbors(n_neighbors=16).fit(points).kneighbors(points[:300], return_distance=False)[:, 1:]
    assert np.mean([np.isin(a, b).mean() for a, b in zip(truth, indices, strict=False)]) > 0.98
    true_distances = np.linalg.norm(points[indices[:300]] - points[:300, None], axis=2)
    np.testing.assert_allclose(distances[:300], true_distances, rtol=1e-3)


@pytest.mark.parametrize("with_queries", [False, True])
def test_the_search_through_several_levels_of_lists(with_queries, monkeypatch):
    monkeypatch.setattr(neighbors, "_FOR_POINTS", neighbors._Effort(100, 10, (12, 12)))
    monkeypatch.setattr(neighbors, "_FOR_CENTRES", neighbors._Effort(60, 5, (10, 10)))
    points, queries = np.split(np.random.default_rng(0).normal(size=(4200, 3)), [4000])
    queries = queries if with_queries else None
    truth = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(queries, return_distance=False)
    assert (nearest_neighbors(points, 5, queries)[0] == truth).mean() > 0.97


def test_harder_data_gets_more_lists(monkeypatch):
    monkeypatch.setattr(neighbors, "_FOR_POINTS", neighbors._Effort(100, 20, (4, 150)))
    points = np.random.default_rng(0).normal(size=(4000, 15))
    truth = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(return_distance=False)
    assert 0.94 < (nearest_neighbors(points, 10)[0][:, :, None] == truth[:, None]).any(axis=2).mean() < 0.99


def test_more_neighbours_than_the_visited_lists_hold(monkeypatch):
    monkeypatch.setattr(neighbors, "_FOR_POINTS", neighbors._Effort(100, 10, (4, 4)))
    indices, _ = nearest_neighbors(np.random.default_rng(0).normal(size=(300, 2)), 290)
    assert len(np.unique(indices[0])) == 290


def test_a_duplicated_point_is_not_its_own_neighbour():
    indices, distances = nearest_neighbors(np.ones((30, 3)), 4)
    assert (indices != np.arange(30)[:, None]).all()
    assert not distances.any()


def test_too_many_neighbours_are_refused():
    with pytest.raises(ValueError, match="5 neighbours among 5 points"):
        nearest_neighbors(np.eye(5), 5)
