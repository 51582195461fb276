"""The patches that an object itself tells: by a column of labels, or by a space in ``obsm``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._methods.local.model import through_gate
from .._validate.predictors import Discriminant
from .columns import Data, has_column, read_column, read_embedding
from .groups import read_groups, refuse_identifier

_MOSTLY = 0.8


@dataclass(frozen=True)
class PatchReader:
    """Each cell's code among the patches' `names`, with -1 for none, or its place in the user's `space`."""

    labels: np.ndarray | None = None
    names: np.ndarray | None = None
    space: np.ndarray | None = None
    #: What a query is asked for, where the features do not tell the patches.
    source: str | None = None

    @staticmethod
    def of_fit(data: Data, cells: np.ndarray, patch_key: str | None, use_rep: str | None) -> PatchReader:
        """Read the patches of the `cells` of a fit, and of any others that have the same."""
        if patch_key is not None:
            groups = read_groups(data, patch_key, np.bincount(cells, minlength=data.n_obs) > 0, allow_missing=True)
            refuse_identifier(groups)
            return PatchReader(_codes(data, patch_key, groups.levels), groups.levels)
        if use_rep in (None, "X"):
            return PatchReader()
        space = read_embedding(data, use_rep)
        if not np.isfinite(space[cells]).all():
            raise ValueError(f"{use_rep!r} has NaN or infinity for cells of the fit. Leave them out with `mask_obs`.")
        return PatchReader(space=space)

    @staticmethod
    def of_query(query: Data, params: Mapping[str, Any], names: np.ndarray) -> PatchReader:
        """Read what a query has of the same."""
        if (key := params.get("patch_key")) is not None:
            return PatchReader(_codes(query, key, names) if has_column(query, key) else None, names, source=key)
        if (key := params.get("use_rep", "X")) == "X":
            return PatchReader()
        try:
            return PatchReader(space=read_embedding(query, key), source=key)
        except KeyError:
            return PatchReader(source=key)

    def memberships(
        self, cells: np.ndarray, ours: np.ndarray, gates: Sequence[Discriminant], agreement: float
    ) -> np.ndarray:
        """Prefer the object's own patches to `ours`, from the features, which had this `agreement` in the fit."""
        if self.labels is not None:
            labels = self.labels[cells]
            return np.where(labels[:, None] >= 0, np.eye(ours.shape[1], dtype=np.float32)[labels], ours)
        if self.space is not None and gates and self.space.shape[1] == len(gates[0].slopes):
            known = np.isfinite(self.space[cells]).all(axis=1, keepdims=True)
            theirs = np.where(known, through_gate(gates[0], np.nan_to_num(self.space[cells])), ours)
            # A query's own principal components have the same name, and other axes.
            if self.source is None or np.mean(theirs.argmax(axis=1) == ours.argmax(axis=1)) >= _MOSTLY * agreement:
                return theirs
        if self.source is not None and agreement < _MOSTLY:
            raise ValueError(
                f"The features find the patch of only {agreement:.0%} of the reference's cells, so the query needs "
                f"{self.source!r}, with the same meaning as in the reference."
            )
        return ours


def _codes(data: Data, key: str, names: np.ndarray) -> np.ndarray:
    return pd.Index(list(map(str, names))).get_indexer(read_column(data, key).astype(object).map(str))
