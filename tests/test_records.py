from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest

from scgev._records import IncompleteFitError, Record


@dataclass(frozen=True)
class Line(Record):
    slopes: Annotated[np.ndarray, "comps"]
    degree: int


@dataclass(frozen=True)
class Table(Record):
    values: Annotated[np.ndarray, "comps classes"]


@dataclass(frozen=True)
class Whole(Record):
    weights: Annotated[np.ndarray, "features comps"]
    predictor: Line | Table
    parts: list[Line]
    spare: Annotated[np.ndarray, "features"] | None = None


def stored():
    return Whole(np.ones((5, 2)), Table(np.ones((2, 3))), [Line(np.ones(7), 1)]).to_record()


def test_round_trip():
    whole = Whole.from_record(stored() | {"other": 1})
    assert whole.predictor.values.shape == (2, 3)
    assert whole.parts[0].degree == 1
    assert whole.spare is None


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"predictor": {"degree": 1}}, "'predictor/slopes' is missing"),
        ({"predictor": {"values": np.ones((4, 3))}}, "has 4 comps where the rest of the fit has 2"),
        ({"spare": np.ones(4)}, "has 4 features"),
        ({"weights": np.ones(5)}, "has 1 axes"),
        ({"parts": {"1": {}}}, "'parts/0' is missing"),
        ({"parts": 3}, "is a int"),
    ],
)
def test_faults_are_named(change, fault):
    with pytest.raises(IncompleteFitError, match=fault):
        Whole.from_record(stored() | change)
