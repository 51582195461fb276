"""Time the GEV path and the default calls beside cv.glmnet and MultiTaskLassoCV. Needs Rscript with glmnet on PATH."""

import anndata as ad
import numpy as np
import pandas as pd
from _glmnet import in_r
from _timing import measure, median_of
from scipy import sparse
from sklearn.linear_model import MultiTaskLassoCV
from sklearn.preprocessing import StandardScaler

import scgev
from scgev._linalg import Matrix, reciprocal
from scgev._solve.moments import FoldMoments, cross_validation
from scgev._solve.path import penalty_path
from scgev._solve.problem import Problem
from scgev._validate.responses import class_scores, slice_response, spline_scores

GRID = np.geomspace(1, 0.03, 30)

MGAUSSIAN = """
fit <- cv.glmnet(X, Y, family = "mgaussian", lambda = get("lambda"), foldid = get("folds"))
sapply(fit$glmnet.fit$beta, function(beta) beta[, ncol(beta)])
"""


def time_course(n_cells, n_genes):
    """Logged counts at 8% density. 200 genes rise, fall or peak with time, and all share ten other factors."""
    rng = np.random.default_rng(0)
    day = rng.random(n_cells)
    states = np.column_stack([np.cos(np.pi * np.outer(day, [1, 2])), rng.normal(size=(n_cells, 10))])
    effects = rng.normal(0, 0.1, (12, n_genes))
    effects[:2] = rng.normal(0, 0.3, (2, n_genes)) * (rng.permutation(n_genes) < 200)
    base = (rng.normal(size=n_genes) + np.log(0.047)).astype(np.float32)
    blocks = []
    for own in np.array_split(states.astype(np.float32), 62):
        rate = np.exp(own @ effects.astype(np.float32) + base)
        block = sparse.csr_matrix(np.where(rng.random(rate.shape, np.float32) < rate, rate, 0))
        block.data = np.log1p(1 + rng.poisson(block.data), dtype=np.float32)
        blocks.append(block)
    adata = ad.AnnData(sparse.vstack(blocks, format="csr"))
    adata.obs["day"] = day
    return adata


def cross_validated_path(X, F, folds):
    """Return the penalties, the held-out errors, and the last solution on the input's scale."""
    matrix = Matrix(X)
    moments = matrix.moments()
    side = np.column_stack([F, np.ones(len(F))]).astype(np.float32)
    sums = FoldMoments(matrix.standardized(moments.mean, moments.std), side, F.shape[1], folds)
    splits, problem = cross_validation(sums), Problem(np.ones(F.shape[1]))
    penalties, errors = problem.largest_penalty(splits[0]) * GRID, []
    for stretch in penalty_path(splits, problem, penalties, X.shape[1]):
        errors.extend(problem.errors(splits, stretch))
    weights = np.zeros((X.shape[1], F.shape[1]))
    weights[sums.working] = stretch[-1, 0]
    return penalties, errors, weights * reciprocal(moments.std)[:, None]


def objective(X, F, weights, penalty):
    residuals, scale = F - X @ weights, Matrix(X).moments().std
    return residuals.var(axis=0).sum() / 2 + penalty * scale @ np.linalg.norm(weights, axis=1)


def path_beside_glmnet(n_cells=31_000, n_genes=2_000):
    adata, folds = time_course(n_cells, n_genes), np.arange(n_cells) % 5
    X, F = adata.X, spline_scores(adata.obs["day"].to_numpy(), 2)
    ours = median_of(lambda: cross_validated_path(X, F, folds), 5)
    penalties, _, weights = ours.result
    seconds, theirs = in_r(MGAUSSIAN, X, F, folds=folds + 1, **{"lambda": penalties})
    values = [objective(X, F, own, penalties[-1]) for own in (weights, theirs.reshape(2, -1).T)]
    note = f"objective {values[0]:.6f} and {values[1]:.6f}; +{ours.extra_gb:.2f} GB"
    yield f"path with CV, {n_cells:,} x {n_genes:,}", "cv.glmnet", ours.seconds, seconds, 25, note


def default_call(n_cells=20_000, n_genes=2_500):
    adata, shape = time_course(n_cells, n_genes), f"{n_cells:,} x {n_genes:,}"
    ours = median_of(lambda: scgev.tl.gev_sir(adata, "day"), 5)
    scaled = ad.AnnData(StandardScaler().fit_transform(adata.X.toarray()), obs=adata.obs[["day"]])
    F = spline_scores(adata.obs["day"].to_numpy(), 2)
    peer = MultiTaskLassoCV(alphas=np.linalg.norm(scaled.X.T @ F, axis=1).max() / n_cells * GRID, cv=5, n_jobs=-1)
    seconds = measure(lambda: peer.fit(scaled.X, F)).seconds
    yield f"tl.gev_sir, {shape}", "MultiTaskLassoCV", ours.seconds, seconds, 60, f"+{ours.extra_gb:.2f} GB"
    seconds = median_of(lambda: scgev.tl.gev_sir(scaled, "day"), 5).seconds
    yield f"tl.gev_sir, {shape}, scaled", "the same, sparse", seconds, ours.seconds, 0.5, ""


def small_problems():
    """LassoSIR and msda are on CRAN alone. cv.glmnet stands in."""
    adata = scgev.datasets.simulate_sir(500, 1000)
    ours = median_of(lambda: scgev.tl.gev_sir(adata, "y", n_comps=2)).seconds
    # LassoSIR runs one ten-fold lasso for each direction, on pseudo-responses from the slice means.
    F = class_scores(slice_response(adata.obs["y"].to_numpy(), 20))
    pseudo = F @ np.linalg.svd(adata.X.T @ F, full_matrices=False)[2][:2].T
    seconds, _ = in_r("sapply(1:2, function(k) cv.glmnet(X, Y[, k])$lambda.min)", adata.X, pseudo)
    yield "tl.gev_sir, 500 x 1,000", "LassoSIR's two lassos", ours, seconds, 4, ""

    adata = scgev.datasets.simulate_lda(n_classes=3)
    ours = median_of(lambda: scgev.tl.gev_lda(adata, "y")).seconds
    call = 'cv.glmnet(X, Y[, 1], family = "multinomial", type.multinomial = "grouped", nfolds = 5)$lambda.min'
    seconds, _ = in_r(call, adata.X, adata.obs["y"].cat.codes.to_numpy()[:, None])
    yield "tl.gev_lda, 300 x 500", "grouped multinomial cv.glmnet", ours, seconds, np.nan, ""


if __name__ == "__main__":
    rows = [*small_problems(), *path_beside_glmnet(), *default_call()]
    table = pd.DataFrame(rows, columns=["work", "peer", "scgev (s)", "peer (s)", "target", "note"])
    table.insert(4, "ratio", table["peer (s)"] / table["scgev (s)"])
    print(table.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
