"""The choice of device, and every tool on a stand-in for a card. tests/gpu has the tests for a real one."""

import dask.array as da
import numpy as np
import pretend_cuda
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from tools import BY_KEY, TOOLS

import scgev
from scgev._linalg import Matrix, resolve_device
from scgev._linalg.blocks import card as card_blocks
from scgev._linalg.storage import sources

STORED = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
# Modalities that share an AnnData each open all of it, and depth and the cell cycle are read from other values.
MOST_UPLOADS = {"gev_cca": 4, "scjegnn": 2}


@STORED
@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.key)
def test_tools_keep_cudas_rules_and_upload_the_matrix_once(tool, convert, monkeypatch):
    adata, sent, send = tool.data(), [], card_blocks._sent
    adata.X = convert(adata.X)
    expected = tool.scores(adata.copy(), device="cpu")
    monkeypatch.setattr(card_blocks, "_sent", lambda block, device: sent.append(block.shape) or send(block, device))
    with pretend_cuda.install(monkeypatch):
        scores = tool.scores(adata)
        n_matrices = np.prod(sent, axis=1).sum() / np.prod(adata.shape)
        scgev.tl.project(adata, adata, device="cuda")
    assert 0 < n_matrices <= MOST_UPLOADS.get(tool.key, 1)
    assert np.corrcoef(pdist(scores), pdist(expected))[0, 1] > 0.98


def test_small_huber_problems_launch_nothing(monkeypatch):
    adata, counts = scgev.datasets.simulate_sir(), {}
    for loss in ("squared", "huber"):
        with pretend_cuda.install(monkeypatch) as card:
            scgev.tl.gev_sir(adata, "y", device="cuda", penalty=0.1, n_comps=1, loss=loss)
        counts[loss] = card.n_operations
    assert counts["huber"] < 2 * counts["squared"] < 5000


def test_blocks_shrink_with_the_free_memory_of_the_card(monkeypatch):
    values = sparse.random(2000, 500, 0.2, "csr", rng=0)
    with pretend_cuda.install(monkeypatch):
        roomy = sources.open_source(values, "cuda")
    with pretend_cuda.install(monkeypatch, free=2**20):
        tight = sources.open_source(values, "cuda")
        assert resolve_device("auto").type == "cpu"
    assert (len(roomy.chunks), roomy.fits_a_copy, tight.fits_a_copy) == (1, True, False)
    assert 64 * np.diff(values.indptr[tight.bounds]).max() < 1.1 * 2**20


def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch):
    def no_kernel(*arguments, **keywords):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    with pretend_cuda.install(monkeypatch):
        assert resolve_device("auto").type == "cuda"
        monkeypatch.setattr(torch, "ones", no_kernel)
        assert resolve_device("auto").type == "cpu"
        with pytest.raises(ValueError, match=r"no kernel image.*device='cpu'"):
            resolve_device("cuda")


def test_work_that_overfills_the_card_moves_to_the_cpu_or_is_refused(monkeypatch):
    tool = BY_KEY["lsi"]
    expected, adata = tool.scores(tool.data(), device="cpu"), tool.data()
    with pretend_cuda.install(monkeypatch) as card:
        card.capacity = 1000
        with pytest.raises(MemoryError, match="device='auto' or 'cpu'"):
            tool.run(adata, device="cuda")
        assert not adata.obsm
        with pytest.warns(UserWarning, match="runs on the CPU"):
            assert_allclose(tool.scores(adata), expected)


def test_a_worker_chooses_its_own_device(monkeypatch):
    values = np.random.default_rng(0).normal(size=(50, 4))
    with monkeypatch.context() as caller, pretend_cuda.install(caller):
        matrix = Matrix(da.from_array(values))
    assert matrix.device.type == "cuda"
    assert matrix.reduce(lambda block: [block.device]) == [resolve_device("auto")]
    assert_allclose(matrix.gram(), values.T @ values, atol=1e-4)


def test_the_stand_in_enforces_placement(monkeypatch):
    with pretend_cuda.install(monkeypatch):
        on_card = torch.ones(3).to("cuda") * 2
        with pytest.raises(RuntimeError, match="mixes"):
            on_card[1:] + torch.ones(2)
        with pytest.raises(TypeError, match="cpu"):
            on_card.numpy()
        assert on_card.cpu().numpy().tolist() == [2, 2, 2]
