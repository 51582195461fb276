"""The whole fit: cross-validation, the choice of rank, and the final weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Literal

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..._keywords import check_choice, check_count
from ..._linalg import Matrix, map_in_threads, reciprocal, serial_blas
from ..._linalg.covariates import residualize
from ..._linalg.whitening import leading_signs
from ..._messages import progress
from ..._solve.gram_rows import submatrix
from ..._validate.design import Design
from ..._validate.evidence import LEVEL, Evidence, Features, component_p_values, weigh
from ..._validate.panel import MAX_STAND_INS, Panel
from ..._validate.search import search
from ..._validate.stability import halves
from .covariance import Covariances, training_covariances
from .pairs import Recipe
from .validation import Validation, validation_folds
from .views import View, prepare_views

MIN_CELLS = 5
_MAX_DEFAULT_COMPS = 5
_FEATURES_PER_COMP, _MAX_DEFAULT_FEATURES = 100, 1_000
_SPARE_CANDIDATES = 1_000
_MAX_EXACT_FEATURES = 5_000
_MIN_PAIRS_FOR_THREADS = 500**2


@dataclass(frozen=True)
class CCAOptions:
    """The caller's choices, checked. `max_features` has an entry for each view."""

    n_comps: int | None = None
    max_features: Sequence[int | None] = (None, None)
    penalty: float | None = None
    flavor: Literal["default", "original"] = "default"
    loss: Literal["squared", "huber"] = "squared"
    robust: bool = False
    n_subsamples: int = 0

    def __post_init__(self) -> None:
        for name, choices in {"flavor": ("default", "original"), "loss": ("squared", "huber")}.items():
            check_choice(name, getattr(self, name), choices)
        least = [("n_comps", self.n_comps, 1), ("n_subsamples", self.n_subsamples, 0)]
        for name, value, lowest in [*least, *(("max_features", own, self.n_comps or 1) for own in self.max_features)]:
            if value is not None:
                check_count(name, value, lowest)
        if self.penalty is not None and not (isinstance(self.penalty, Real) and 0 <= self.penalty < np.inf):
            raise ValueError(f"penalty must be None or a number of at least 0, not {self.penalty!r}.")


@dataclass(frozen=True)
class CCAFit:
    """Lists have an entry for each view. Scores are ``(X - means) @ weights``; `scales` standardises the weights."""

    panels: list[Panel]
    means: list[np.ndarray]
    scales: list[np.ndarray]
    weights: list[np.ndarray]
    budgets: tuple[int, ...]
    frequencies: list[np.ndarray] | None
    correlations: np.ndarray
    held_out_correlations: np.ndarray
    p_values: np.ndarray
    evidence: Evidence
    penalties: np.ndarray
    validation: Validation
    choice: int


@serial_blas()
def fit_cca(
    matrices: Sequence[Matrix], design: Design, depth: np.ndarray, options: CCAOptions, rng: np.random.Generator
) -> CCAFit:
    """Choose the regularisation, and by default the rank, on held-out folds; then fit all rows.

    The `depth` covariates never count as evidence. The published and the classical fits do not remove them.
    """
    is_tuned, judging = options.flavor == "default" and options.penalty != 0, design.with_covariates(depth)
    basis, judging_basis = (judging if is_tuned else design).basis, judging.basis
    recipe = _recipe(matrices, options, basis.shape[1])
    views = prepare_views(matrices, robust=options.robust, damp_rare=is_tuned)
    if views[0].weights is not None:
        basis, judging_basis = (own * views[0].weights[:, None].astype(np.float32) for own in (basis, judging_basis))
    folds = validation_folds(design)
    trains = [np.ones(len(folds), bool), *((folds >= 0) & (folds != fold) for fold in range(folds.max() + 1))]
    whole, *training = _covariances(views, basis, trains, recipe, rng)

    def cross_validate(recipe: Recipe) -> Validation:
        fit = partial(recipe.fit, choices=range(len(recipe.penalties)))
        fits = map_in_threads(fit, training, worthwhile=whole.cross.size >= _MIN_PAIRS_FOR_THREADS)
        return Validation.of(views, list(progress(fits, "Cross-validating", len(training))), judging_basis, folds)

    validation = cross_validate(recipe)
    held = validation.held_out(*search(validation))
    evidence = weigh(judging, held, lambda: _features(views, judging_basis), rng)
    holds = component_p_values(judging, held) < 2 * LEVEL / recipe.n_comps
    if options.n_comps is None and not holds[-1]:
        n_holding = 1 + int(np.flatnonzero(holds).max(initial=0))
        recipe = _recipe(matrices, replace(options, n_comps=n_holding), basis.shape[1])
        validation = cross_validate(recipe)
    for choice in np.argsort(validation.errors(), kind="stable").tolist():
        (pairs,) = recipe.fit(whole, range(choice, choice + 1))
        if pairs.rank == recipe.n_comps:  # a heavy penalty can leave fewer pairs than were asked for
            break
    if options.n_comps and not options.penalty and pairs.rank < options.n_comps:
        raise ValueError(f"The modalities have {pairs.rank} correlated directions, so n_comps can be at most that.")
    if pairs.rank == 0:
        evidence = replace(
            evidence, supported=False, reason="No feature passes the penalty, so all scores are 0. Lower `penalty`."
        )
    n_comps = options.n_comps or max(pairs.rank, 1)
    scales = [view.scale * np.sqrt(1 - view.ridge) for view in views]
    weights = [_raw_weights(*parts)[:, :n_comps] for parts in zip(views, pairs.features, pairs.weights, strict=True)]
    signs = leading_signs(weights[0] * scales[0][:, None])
    weights, n_subsamples = [own * signs for own in weights], options.n_subsamples
    return CCAFit(
        panels=[
            _panel(*parts, whole.n_cells) for parts in zip(views, weights, whole.features, whole.within, strict=True)
        ],
        means=[view.center for view in views],
        scales=scales,
        weights=weights,
        budgets=recipe.budgets,
        frequencies=_frequencies(views, basis, design, recipe, choice, n_subsamples, rng) if n_subsamples else None,
        correlations=pairs.correlations[:n_comps],
        held_out_correlations=validation.correlations()[choice, :n_comps],
        p_values=component_p_values(judging, validation.held_out(choice, 1))[:n_comps],
        evidence=evidence,
        penalties=recipe.penalties,
        validation=validation,
        choice=choice,
    )


def _features(views: Sequence[View], basis: np.ndarray) -> Features:
    """Stand the narrower view's principal components in for a response, since no pairing has touched them."""
    narrow, wide = sorted(views, key=lambda view: len(view.scale))
    values = residualize(narrow.select(np.flatnonzero(narrow.scale)[:_MAX_EXACT_FEATURES]).dense(), basis)
    left, singular, _ = randomized_svd(values, min(_MAX_DEFAULT_COMPS, *values.shape), random_state=0)
    return Features(wide.select(np.arange(len(wide.scale))), left * singular)


def _panel(view: View, weights: np.ndarray, candidates: np.ndarray, within: np.ndarray, n_cells: int) -> Panel:
    weights, usefulness = weights * view.scale[:, None], np.zeros(len(weights))
    usefulness[candidates] = np.abs(within @ weights[candidates].astype(np.float32)).max(axis=1)
    features = Panel.leading(weights, candidates, usefulness)
    covariance = submatrix(within, np.searchsorted(candidates, features[:MAX_STAND_INS]))
    return Panel(features, view.center[features], view.scale[features], weights[features], covariance, n_cells)


def _recipe(matrices: Sequence[Matrix], options: CCAOptions, n_covariates: int) -> Recipe:
    n_cells = matrices[0].shape[0]
    if n_cells < MIN_CELLS + n_covariates - 1:
        raise ValueError(
            f"There are {n_cells} cells (n_samples = {n_cells}), but a fit needs {MIN_CELLS}, and one more a covariate."
        )
    n_varying = [int(np.count_nonzero(matrix.moments().std)) for matrix in matrices]
    if min(n_varying) == 0:
        raise ValueError("Every feature of one modality is constant among the cells used. Check the layer and masks.")
    limit = min(*n_varying, n_cells - n_covariates, *filter(None, options.max_features))
    if (options.n_comps or 1) > limit:
        raise ValueError(f"n_comps can be at most {limit} for these cells and features, not {options.n_comps}.")
    n_comps = options.n_comps or min(_MAX_DEFAULT_COMPS, limit)
    widths = [matrix.shape[1] for matrix in matrices]
    defaults = (
        widths if options.penalty == 0 else [max(min(_FEATURES_PER_COMP * n_comps, _MAX_DEFAULT_FEATURES), n_comps)] * 2
    )
    budgets = tuple(given or default for given, default in zip(options.max_features, defaults, strict=True))
    if options.penalty == 0 and (np.less(budgets, widths).any() or sum(n_varying) >= n_cells):
        raise ValueError("penalty=0 uses every feature, so it needs more cells than features and no max_features.")
    return Recipe(n_comps, budgets, options.penalty, options.flavor, options.loss == "huber")


def _covariances(
    views: Sequence[View], basis: np.ndarray, trains: Sequence[np.ndarray], recipe: Recipe, rng: np.random.Generator
) -> list[Covariances]:
    n_candidates = [budget + _SPARE_CANDIDATES for budget in recipe.budgets]
    return training_covariances(views, basis, trains, recipe.n_comps, n_candidates, rng)


def _raw_weights(view: View, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    full = np.zeros((len(view.scale), weights.shape[1]))
    full[features] = weights * reciprocal(view.scale[features])[:, None]
    return full


def _frequencies(
    views: Sequence[View],
    basis: np.ndarray,
    design: Design,
    recipe: Recipe,
    choice: int,
    n_subsamples: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Screen and fit complementary halves of the samples, and return how often each feature is selected."""
    trains = [half[design.units] for half in halves(design.units.max() + 1, n_subsamples, rng)]
    counts = [np.zeros(len(view.scale)) for view in views]
    for start in progress(range(0, n_subsamples, 4), "Subsampling"):
        for cov in _covariances(views, basis, trains[start : start + 4], recipe, rng):
            for count, features in zip(counts, recipe.fit(cov, range(choice, choice + 1))[0].features, strict=True):
                count[features] += 1
    return [count / n_subsamples for count in counts]
