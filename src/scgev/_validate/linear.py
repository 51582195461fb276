"""The fit that every linear method stores."""

from dataclasses import dataclass

from .._records import IncompleteFitError, Record
from .head import Head
from .panel import Panel


@dataclass(frozen=True)
class LinearFit(Record):
    """Scores from a panel of features, and predictions from the scores."""

    panel: Panel
    head: Head

    def __post_init__(self) -> None:
        if self.head.n_scores != self.panel.weights.shape[1]:
            raise IncompleteFitError("model/head", "does not read the panel's scores")
