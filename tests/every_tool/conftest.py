import pytest
from tools import TOOLS


@pytest.fixture(params=TOOLS, ids=lambda tool: tool.key, scope="session")
def tool(request):
    return request.param


@pytest.fixture(scope="session")
def _fitted(tool):
    adata = tool.data()
    tool.run(adata)
    return adata


@pytest.fixture
def fitted(_fitted):
    """The clean data with the tool's fit."""
    return _fitted.copy()


@pytest.fixture
def expected(tool, fitted):
    return fitted.obsm[tool.obsm]
