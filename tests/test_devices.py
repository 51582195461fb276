"""CUDA against the CPU. These need no network and no real data: `make gpu` runs them."""

import numpy as np
import pretend_cuda
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from tools import TOOLS

import scgev
from scgev._linalg import Matrix, truncated_svd
from scgev._linalg.storage import sources

STORED = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])


@pytest.mark.gpu
@STORED
def test_products_and_svd(convert, small_blocks):
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.gamma(0.4, 0.3, (500, 5)) @ rng.gamma(0.4, 1, (5, 3000))).astype(np.float32)
    right, groups, results = rng.normal(size=(3000, 7)), rng.integers(0, 3, 500), []
    for device in ("cpu", "cuda"):
        matrix = Matrix(convert(values), device).standardized(values.mean(0), values.std(0)).cached()
        products = matrix.dot(right), matrix.gram_dot(right), matrix.gram(None, np.arange(9), groups)
        results.append([*products, truncated_svd(matrix, 5).singular_values])
    for on_cpu, on_cuda in zip(*results, strict=True):
        assert_allclose(on_cuda, on_cpu, atol=1e-3 * np.abs(on_cpu).max())


@pytest.mark.gpu
@STORED
@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.key)
def test_tools(tool, convert):
    on_cpu, on_cuda = tool.data(), tool.data()
    on_cuda.X = convert(on_cuda.X)
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    distances = pdist(tool.scores(on_cpu, device="cpu")), pdist(tool.scores(on_cuda, device="cuda"))
    assert torch.cuda.max_memory_allocated() > idle
    assert np.corrcoef(*distances)[0, 1] > 0.98
    # A fit made on one device serves on the other.
    tool.assert_same(
        *(scgev.tl.project(on_cpu, on_cuda, device=own, copy=True).obsm[tool.obsm] for own in ("cuda", "cpu"))
    )


def test_blocks_shrink_with_the_free_memory_of_the_card(monkeypatch):
    values, cuda = sparse.random(2000, 500, 0.2, "csr", rng=0), torch.device("cuda")
    monkeypatch.setattr(sources, "free_bytes", lambda device: 2**36)
    roomy = sources.open_source(values, cuda)
    monkeypatch.setattr(sources, "free_bytes", lambda device: 2**20)
    tight = sources.open_source(values, cuda)
    assert (len(roomy.chunks), roomy.fits_a_copy, tight.fits_a_copy) == (1, True, False)
    assert 64 * np.diff(values.indptr[tight.bounds]).max() < 1.1 * 2**20


@STORED
@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.key)
def test_device_placement_without_a_card(tool, convert, monkeypatch):
    adata = tool.data()
    adata.X = convert(adata.X)
    expected = tool.scores(adata.copy(), device="cpu")
    with pretend_cuda.install(monkeypatch) as card:
        scores = tool.scores(adata, device="cuda")
        scgev.tl.project(adata, adata, device="cuda")
    assert card.n_operations > 10
    assert np.corrcoef(pdist(scores), pdist(expected))[0, 1] > 0.98


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_device_placement_in_fista(loss, monkeypatch):
    monkeypatch.setattr("scgev._solve.solver.MIN_WORK_FOR_CARD", 0)
    adata, options = scgev.datasets.simulate_sir(), {"penalty": 0.1, "n_comps": 1, "loss": loss, "copy": True}
    with pretend_cuda.install(monkeypatch):
        on_card = scgev.tl.gev_sir(adata, "y", device="cuda", **options)
    assert_allclose(
        on_card.varm["gev_sir"], scgev.tl.gev_sir(adata, "y", device="cpu", **options).varm["gev_sir"], atol=1e-3
    )


def test_device_placement_in_the_iterative_svd(monkeypatch):
    values = sparse.random(300, 2000, 0.1, "csr", rng=0)
    with pretend_cuda.install(monkeypatch):
        svd = truncated_svd(Matrix(values, "cuda").cached(), 5)
    assert_allclose(svd.singular_values, truncated_svd(Matrix(values, "cpu"), 5).singular_values, rtol=1e-4)


def test_the_stand_in_enforces_placement(monkeypatch):
    with pretend_cuda.install(monkeypatch):
        on_card = torch.ones(3).to("cuda") * 2
        with pytest.raises(RuntimeError, match="mixes"):
            on_card[1:] + torch.ones(2)
        with pytest.raises(TypeError, match="cpu"):
            on_card.numpy()
        assert on_card.cpu().numpy().tolist() == [2, 2, 2]
