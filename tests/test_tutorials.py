"""The notebooks and the demo run as they stand."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]


@pytest.mark.tutorial
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path, request, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    code = [line for cell in notebook.cells if cell.cell_type == "code" for line in cell.source.splitlines()]
    if any(name in line.partition("#")[0] for line in code for name in ("snare_cortex(", "bmmc_multiome_small(")):
        monkeypatch.setenv("SCGEV_DATA", str(request.getfixturevalue("shared_data") / "downloads"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.tutorial
def test_demo(tmp_path):
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], cwd=tmp_path, text=True)
    assert "X_scjegnn" in printed
    assert len(list(tmp_path.glob("demo_output/*.png"))) == 3
