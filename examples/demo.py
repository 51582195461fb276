"""Run gev_sir and scjegnn, print their evidence and top features, and save the plots to demo_output/.

Usage: demo.py [file.h5ad | file.h5mu] [response]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import mudata as md
import numpy as np
import scanpy as sc

import scgev

OUTPUT = Path("demo_output")
LABEL_COLUMNS = ("cell_type", "celltype", "bulk_labels", "label")


def save(figure, name):
    OUTPUT.mkdir(exist_ok=True)
    figure.savefig(OUTPUT / name, dpi=130, bbox_inches="tight")
    print(f"Saved {OUTPUT / name}")


def report(data, key):
    summary = scgev.get.summary(data, key)
    print(summary[~summary.index.str.startswith("depth")].to_string(float_format="{:.3g}".format))
    print(scgev.get.loadings(data, key, component=1).head(10).round(3).to_string())


def logged_genes(data):
    """Return a copy of the first RNA modality, log-normalised if it holds counts."""
    names = sorted(getattr(data, "mod", []), key=lambda name: name.lower() not in ("rna", "gex", "mrna"))
    adata = (data[names[0]] if names else data).copy()
    if names and data.obs_names.is_unique:
        adata.obs = data.obs.loc[adata.obs_names].combine_first(adata.obs)
    if adata.X.min() >= 0 and (adata.X.astype(int) != adata.X).sum() == 0:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    return adata


def run_gev_sir(adata, response):
    print(f"\nGEV-SIR on {adata.n_obs:,} x {adata.n_vars:,}")
    scgev.tl.gev_sir(adata, response)
    report(adata, "gev_sir")
    figure, axes = plt.subplots(2, 2, figsize=(12, 9), layout="constrained")
    for plot, ax in zip(
        (scgev.pl.scores, scgev.pl.loadings, scgev.pl.spectrum, scgev.pl.cv_curve), axes.flat, strict=True
    ):
        plot(adata, "gev_sir", ax=ax, show=False)
    save(figure, "gev_sir.png")


def run_scjegnn(data):
    print(f"\nscJEGNN on {data.n_obs:,} cells")
    batch_key = "batch" if "batch" in data.obs else None
    label_key = next((key for key in LABEL_COLUMNS if key in data.obs), None)
    hidden = np.random.default_rng(0).random(data.n_obs) < 0.4
    if label_key:
        data.obs["visible_label"] = data.obs[label_key].mask(hidden)
    scgev.tl.scjegnn(data, batch_key=batch_key, label_key=label_key and "visible_label")
    report(data, "scjegnn")
    if label_key:
        print(f"Scores on the {hidden.sum():,} cells whose labels were hidden, before and after:")
        options = {"label_key": label_key, "batch_key": batch_key, "mask_obs": hidden, "panel": False}
        print(scgev.metrics.benchmark(data, ["scjegnn_lsi", "X_scjegnn"], **options).round(3).to_string())
    save(scgev.pl.training(data, show=False), "scjegnn_training.png")
    save(
        scgev.pl.integration(data, color=[key for key in (batch_key, label_key) if key] or None, show=False),
        "scjegnn.png",
    )


def main(path=None, response=None):
    if path is None:
        run_gev_sir(sc.datasets.pbmc68k_reduced(), None)
        run_scjegnn(scgev.datasets.simulate_multiome())
        return
    data = md.read(path)
    try:
        run_gev_sir(logged_genes(data), response)
    except ValueError as error:
        print(f"gev_sir did not run. {error}\nName the response with: make demo DATA={path} RESPONSE=column")
    run_scjegnn(data)


if __name__ == "__main__":
    main(*sys.argv[1:])
