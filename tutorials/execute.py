"""Run the notebooks on their real data, and save them with their outputs."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent
OFFLINE = """
import runpy, pandas
tables = (pandas.read_csv(path, sep="\\t") for path in {tables!r})
patches = runpy.run_path({script!r})["serve_tables"](*tables)
"""


def execute(path, data):
    notebook, setup = nbformat.read(path, 4), "%matplotlib inline"
    if data:
        tables = [str(data / "priors" / name) for name in ("tss_mm10.tsv.gz", "progeny_top500.tsv.gz")]
        setup += OFFLINE.format(tables=tables, script=str(HERE / "offline.py"))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=folder)
    del notebook.cells[0]
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        for own in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            own.execution_count = count
    nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as `cohort`; by default all")
    parser.add_argument("--data", type=lambda name: Path(name).resolve(), help="read its downloads/ and priors/")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ["TQDM_DISABLE"] = "1"
    if arguments.data:
        os.environ["SCGEV_DATA"] = str(arguments.data / "downloads")
    for path in [HERE / f"{name}.ipynb" for name in arguments.names] or sorted(HERE.glob("*.ipynb")):
        print(path.name, flush=True)
        execute(path, arguments.data)
