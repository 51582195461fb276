"""A test for every feature, counted in the units of the fit's design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from .._linalg import map_in_threads, reciprocal
from .._linalg.covariates import invert_covariates
from .._records import Record
from .class_moments import ClassMoments
from .design import Design
from .evidence import Evidence
from .moderated import moderated_t
from .sample_moments import SampleMoments

#: Three samples against three leave four, and four pairs three.
MIN_FREEDOM = 3


@dataclass(frozen=True)
class Associations(Record):
    """Blocks x features t tests, NaN where there is no estimate. `labels` has the columns that name the blocks.

    A block whose `freedom` is NaN has no p-values, for the `reason` given.
    """

    effect: Annotated[np.ndarray, "blocks tested"]
    stat: Annotated[np.ndarray, "blocks tested"]
    freedom: Annotated[np.ndarray, "blocks"]
    labels: dict[str, Any] = field(default_factory=dict)
    reason: str | None = None

    @staticmethod
    def joined(parts: Sequence[Associations], **labels: Sequence[Any] | np.ndarray) -> Associations:
        """Stack several sets of blocks, each under one more label."""
        sizes = [len(part.freedom) for part in parts]
        inner = {name: np.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
        effect, stat, freedom = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("effect", "stat", "freedom")
        )
        return Associations(
            effect,
            stat,
            freedom,
            {name: np.repeat(own, sizes) for name, own in labels.items()} | inner,
            next((part.reason for part in parts if part.reason), None),
        )

    def times(self, factors: np.ndarray | float) -> Associations:
        """Change the unit of each feature's effects."""
        return replace(self, effect=(self.effect * factors).astype(np.float32), stat=self.stat.astype(np.float32))

    def untested(self, reason: str) -> Associations:
        """Withhold the p-values."""
        return replace(self, freedom=np.full(len(self.freedom), np.nan), reason=reason)

    def unless_circular(self, evidence: Evidence) -> Associations:
        """Withhold the p-values against a response that may be no more than the features' own noise."""
        if evidence.supported or not (evidence.design.is_derived or evidence.design.kind is None):
            return self
        return self.circular()

    def circular(self) -> Associations:
        """Withhold them for that reason."""
        return self.untested(
            "The fit is not supported, and what the features are tested against was computed from them."
        )

    def table(self, columns: Mapping[str, np.ndarray], blocks: np.ndarray) -> pd.DataFrame:
        """Return a row for each feature of some `blocks`. `columns` describe the features, in all blocks or in each."""
        is_shown = ~np.isnan(self.effect) & blocks[:, None]
        block, stat = np.nonzero(is_shown)[0], self.stat[is_shown].astype(float)
        pvalue = 2 * stdtr(self.freedom[block], -np.abs(stat))
        padj = pvalue.copy()
        padj[~np.isnan(pvalue)] = false_discovery_control(pvalue[~np.isnan(pvalue)])
        described = {name: np.broadcast_to(own, is_shown.shape)[is_shown] for name, own in columns.items()}
        labels = {name: self.labels[name][block] for name in sorted(self.labels)}
        tests = {"effect": self.effect[is_shown].astype(float), "stat": stat, "pvalue": pvalue, "padj": padj}
        table = pd.DataFrame({"feature": described.pop("feature")} | labels | tests | described)
        return table.iloc[np.lexsort((-np.abs(stat), block))].reset_index(drop=True)


def compared_classes(design: Design) -> np.ndarray:
    """Return the classes that get a test: of two the second, and never the reference."""
    classes = np.arange(int(design.response.max()) + 1)
    reference = 0 if design.reference is None and len(classes) == 2 else design.reference
    return classes[classes != reference]


def across_samples(
    design: Design,
    values: np.ndarray,
    outcome: np.ndarray,
    nuisance: np.ndarray,
    sizes: np.ndarray,
    abundance: np.ndarray,
    *,
    find_unwanted: bool = True,
) -> Associations:
    """Test samples x features `values` against each sample's `outcome`: its classes' shares, or its one number."""
    contrasts, labels = np.eye(outcome.shape[1]), {}
    if design.kind == "nominal":
        labels = {"level": compared_classes(design)}
        others = (1 - contrasts) * outcome.sum(axis=0)[:, None]
        baseline = (
            others * reciprocal(others.sum(axis=0)) if design.reference is None else contrasts[:, [design.reference]]
        )
        contrasts = (contrasts - baseline)[:, labels["level"]]
    effect, stat, freedom, n_free = moderated_t(
        values, outcome, nuisance, contrasts, sizes, abundance, find_unwanted=find_unwanted
    )
    return _counted(Associations(effect, stat, np.full(len(effect), freedom), labels), n_free, design)


def _counted(tests: Associations, n_free: int, design: Design) -> Associations:
    if n_free >= MIN_FREEDOM:
        return tests
    return tests.untested(
        f"Counted by {design.unit!r} there are too few samples to test features. That takes three against two, or "
        "four pairs, and one more for each covariate."
    )


def from_moments(
    design: Design,
    moments: SampleMoments,
    coding: np.ndarray,
    mean: np.ndarray,
    scale: np.ndarray,
    classes: ClassMoments | None = None,
) -> Associations:
    """Test the features from their standardised moments; effects are on their own scale.

    `coding` maps the scores and the constant to the outcome: the classes' indicators, or the response.
    """
    if design.scheme == "between":
        means, scores, basis = moments.between()
        return across_samples(design, means * scale, scores @ coding[:-1] + coding[-1], basis, moments.sizes, mean)
    cross, scatter = moments.within
    labels = {"level": compared_classes(design)} if design.kind == "nominal" else {}
    if design.scheme == "rows":
        cross, scatter = cross.sum(axis=0, keepdims=True, dtype=float), scatter.sum(axis=0, keepdims=True)
    maps = _slope_maps(design, scatter, coding, moments.sizes.mean())
    slopes, factors = maps.mT.astype(cross.dtype) @ cross.mT, ((scatter @ maps) * maps).sum(axis=1)
    if design.scheme == "rows":
        return replace(_over_rows(design, moments, slopes[0], factors[0], scale, classes), labels=labels)

    def test(contrast: int) -> Associations:
        own, factor = slopes[:, contrast], factors[:, contrast]
        ones = np.ones((int((used := factor > 0).sum()), 1))
        effect, stat, freedom, n_free = np.full((1, len(mean)), np.nan), np.zeros((1, len(mean))), 0.0, 0
        if used.any():
            effect, stat, freedom, n_free = moderated_t(
                own[used] * scale, ones, ones[:, :0], np.eye(1), 1 / factor[used], mean, find_unwanted=False
            )
        return _counted(Associations(effect, stat, np.array([freedom])), n_free, design)

    return replace(Associations.joined(list(map_in_threads(test, range(factors.shape[1])))), labels=labels)


def _slope_maps(design: Design, scatter: np.ndarray, coding: np.ndarray, size: float) -> np.ndarray:
    """Return samples x scores x contrasts, which turn a sample's Z'F into its own effects; zero where it has none."""
    tested = compared_classes(design) if design.kind == "nominal" else slice(None)
    if design.kind != "nominal" or design.reference is None:
        spreads = ((scatter @ coding[:-1, tested]) * coding[:-1, tested]).sum(axis=1)
        least = 1e-6 * size * (coding[:-1, tested] ** 2).sum(axis=0)
        return coding[:-1, tested] * reciprocal(np.where(spreads > least, spreads, 0))[:, None]
    scores = np.linalg.pinv(coding[:-1] - coding[:-1].mean(axis=1, keepdims=True))  # each class's own, up to a shift
    differences = (scores[tested] - scores[design.reference]).T
    maps = np.stack([invert_covariates(own) if own.trace() > 1e-5 * size else 0 * own for own in scatter]) @ differences
    return maps * np.isclose(scatter @ maps, differences, atol=1e-2 * np.abs(differences).max()).all(axis=1)[:, None]


def _over_rows(
    design: Design,
    moments: SampleMoments,
    slopes: np.ndarray,
    factors: np.ndarray,
    scale: np.ndarray,
    classes: ClassMoments | None,
) -> Associations:
    """Test by least squares. Between classes Welch's variance counts where it is larger, as for a rare gene."""
    n_rows, left = moments.sizes.sum(), moments.variance_within()
    freedom = len(design.order) - len(moments.sizes) - design.basis.shape[1]
    variances = (n_rows * left - slopes**2 * reciprocal(factors)[:, None]).clip(min=1e-6 * n_rows) / max(freedom, 1)
    if classes is not None and design.kind == "nominal":
        unequal = classes.welch_variances(design.reference)[compared_classes(design)]
        variances = np.maximum(variances, unequal * left * reciprocal(scale) ** 2)
    stat = slopes * reciprocal(np.sqrt(variances * factors[:, None])) * (left > 1e-5)
    effect = np.where(factors[:, None] > 0, slopes * scale, np.nan)
    return _counted(Associations(effect, stat, np.full(len(stat), float(freedom))), freedom, design)


def outcome_of(design: Design, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return the classes' indicators, or the response as one column."""
    response = design.response[rows, None]
    return (response == np.arange(design.response.max() + 1) if design.kind == "nominal" else response).astype(float)
