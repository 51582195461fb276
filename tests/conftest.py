from pathlib import Path

import matplotlib
import pytest
from storage import STORAGES

matplotlib.use("Agg")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the folder of real data is absent")
    return SHARED_DATA


@pytest.fixture(params=STORAGES)
def store(request, tmp_path):
    """Convert a dense array to each kind of storage in turn."""
    return lambda values: STORAGES[request.param](values, tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make test-sized matrices span many blocks."""
    monkeypatch.setattr("scgev._linalg.storage.sources._MAX_BLOCK_ROWS", 37)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
