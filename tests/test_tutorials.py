"""The notebooks and the demo run as they stand, without a network or a warning."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
import stand_ins

import scgev

ROOT = Path(__file__).parents[1]
NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted(ROOT.glob("tutorials/*.ipynb"))}
serve_tables = runpy.run_path(ROOT / "tutorials" / "offline.py")["serve_tables"]

pytestmark = pytest.mark.tutorial


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a notebook's cells in this process, which spares each the imports and the compilation."""
    drawn = []

    def show():
        plt.gcf().canvas.draw()
        drawn.append(plt.close("all"))

    def run(name, pathways=stand_ins.PATHWAYS):
        variables, cells = {}, [cell for cell in NOTEBOOKS[name].cells if cell.cell_type == "code"]
        with serve_tables(stand_ins.START_SITES, pathways), plt.rc_context():
            for cell in cells:
                exec(compile(cell.source, f"<{cell.id}>", "exec"), variables)
        assert len(drawn) == sum("image/png" in output.get("data", {}) for cell in cells for output in cell.outputs) > 0
        return variables

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", show)
    return run


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_on_stand_ins(name, run, monkeypatch):
    for loader in ("snare_cortex", "worm_embryo", "heart_pseudobulk"):
        monkeypatch.setattr(scgev.datasets, loader, getattr(stand_ins, loader))
    simulate = scgev.datasets.simulate_multiome
    monkeypatch.setattr(
        scgev.datasets, "simulate_multiome", lambda _, **options: simulate(1500, **options | {"n_genes": 400})
    )
    run(name)


@pytest.fixture
def real_data(shared_data, monkeypatch):
    monkeypatch.setenv("SCGEV_DATA", str(shared_data / "downloads"))
    return shared_data


def test_annotation_flags_the_real_astrocytes(run, real_data):
    found = run("annotation")
    flagged = found["cells"].groupby("group")["gev_lda_novel"].mean()
    assert flagged["astrocytes"] > 0.8 > 0.05 > flagged["types of the reference"]
    assert {"Gpc5", "Slc1a3"} <= set(scgev.get.loadings(found["query"], "novel").index[:6])


def test_cohort_finds_tgf_beta_in_the_real_hearts(run, real_data):
    found = run("cohort", pd.read_csv(real_data / "priors" / "progeny_top500.tsv.gz", sep="\t"))
    assert found["activity"].mean().idxmax() == "TGFb"


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_saved_outputs_hold_no_warning_or_local_path(name):
    outputs = [output for cell in NOTEBOOKS[name].cells for output in cell.get("outputs", [])]
    assert not any(output.output_type == "error" or output.get("name") == "stderr" for output in outputs)
    texts = [output.get("text") or output.data["text/plain"] for output in outputs]
    assert not re.search(r"(^|[\s'\"])/\w+/", "\n".join(texts))


def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["demo.py"])
    runpy.run_path(ROOT / "examples" / "demo.py", run_name="__main__")
    assert "X_scjegnn" in capsys.readouterr().out
    assert len(list(tmp_path.glob("demo_output/*.png"))) == 3
