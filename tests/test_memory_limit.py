"""Requests that cannot fit are refused with their size, in a process whose address space is capped."""

import re
import subprocess
import sys

import psutil
import pytest

from scgev._linalg.runtime import memory

SCRIPT = """
import resource
import anndata as ad, numpy as np, pandas as pd, psutil, scgev
from scipy import sparse

n, d = 200_000, 60_000
rng = np.random.default_rng(0)
X = sparse.csr_matrix((np.ones(4 * n, "f4"), rng.integers(0, d, 4 * n), np.arange(0, 4 * n + 1, 4)), (n, d))
obs = pd.DataFrame({"y": rng.random(n), "donor": rng.integers(0, 200, n), "type": rng.integers(0, 20, n)})
var = pd.DataFrame({"feature_types": np.repeat(["GEX", "ATAC"], d // 2)})
adata = ad.AnnData(X, obs=obs.rename(index=str), var=var.rename(index=str))
requests = {
    "lsi": lambda: scgev.pp.lsi(adata, 5000),
    "pseudobulk": lambda: scgev.pp.pseudobulk(adata, "donor", "type"),
    "gev_sir": lambda: scgev.tl.gev_sir(adata, "y", penalty=0),
    "gev_lda": lambda: scgev.tl.gev_lda(adata, "type", max_features=20_000),
    "gev_cca": lambda: scgev.tl.gev_cca(adata, max_features=10_000),
    "scjegnn": lambda: scgev.tl.scjegnn(adata, n_lsi=2000),
}
scgev.pp.lsi(adata[:200].copy(), 2)
cap = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name, request in requests.items():
    try:
        request()
    except MemoryError as error:
        print(name, error)
assert not adata.uns
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_requests_past_the_cap_are_refused():
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", SCRIPT], text=True)
    refusals = re.findall(r"^(\w+) .* needs ([\d,.]+) GB, but ([\d.]+) GB is available", output, re.MULTILINE)
    assert [name for name, _, _ in refusals] == ["lsi", "pseudobulk", "gev_sir", "gev_lda", "gev_cca", "scjegnn"], (
        output
    )
    assert all(float(needed.replace(",", "")) > float(available) for _, needed, available in refusals)
    assert all(float(available) < 2.1 for _, _, available in refusals)


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("4:memory:/slurm/job/step", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_an_enclosing_control_group_binds(membership, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"{psutil.Process().memory_info().rss + 10**8}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(f"7:cpu:/other\n{membership}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available_memory() == pytest.approx(10**8, rel=0.2)
