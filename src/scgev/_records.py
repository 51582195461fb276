"""Typed results that are stored as plain arrays, strings and numbers, and are checked whole when read back."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from numbers import Real
from types import NoneType
from typing import Annotated, Any, Self, Union, get_args, get_origin, get_type_hints

import numpy as np


class IncompleteFitError(ValueError):
    """A stored fit lacks an entry, or has one of the wrong form."""

    def __init__(self, path: str, fault: str) -> None:
        super().__init__(
            f"The stored fit is incomplete: {path.lstrip('/')!r} {fault}. `concat` keeps only the parts of `uns` that "
            "agree. Take the fit from the object that it was made on, or fit again."
        )


@dataclass(frozen=True)
class Record:
    """The base of a dataclass that can be stored.

    An array names its axes, as in ``Annotated[np.ndarray, "features comps"]``, and a name has one length throughout
    a record and those within it. Each item of a list has lengths of its own. A field with a default may be absent.
    """

    def to_record(self) -> dict[str, Any]:
        """Return the fields as nested dicts."""
        return {
            field.name: _stored(value) for field in fields(self) if (value := getattr(self, field.name)) is not None
        }

    @classmethod
    def from_record(cls, stored: Mapping[str, Any]) -> Self:
        """Rebuild the result from its entries of `stored`, or raise `IncompleteFitError`."""
        return _restored(cls, stored, "", {})


def _stored(value: Any) -> Any:
    if isinstance(value, list):
        return {str(number): _stored(item) for number, item in enumerate(value)}
    return value.to_record() if isinstance(value, Record) else value


@cache
def _hints(cls: type) -> dict[str, Any]:
    return get_type_hints(cls, include_extras=True)


def _restored(hint: Any, value: Any, path: str, lengths: dict[str, int]) -> Any:
    origin, arguments = get_origin(hint := getattr(hint, "__value__", hint)), get_args(hint)
    if origin is Union:
        choices = [own for own in arguments if own is not NoneType]
        if len(choices) > 1 and isinstance(value, Mapping):
            choices.sort(key=lambda own: -len(value.keys() & _hints(own)))
        return _restored(choices[0], value, path, lengths)
    if origin is Annotated:
        return _array(value, arguments[1].split(), path, lengths)
    is_record = isinstance(hint, type) and issubclass(hint, Record)
    expected = Mapping if is_record or origin in (list, dict) else {int: Real, float: Real, str: str}.get(hint, object)
    if not issubclass(type(value), expected):
        raise IncompleteFitError(path, f"is a {type(value).__name__}")
    if origin is list:
        return [_entry(arguments[0], value, str(number), path, {}) for number in range(len(value))]
    if is_record:
        wanted = [
            own.name for own in fields(hint) if own.name in value or own.default is own.default_factory is MISSING
        ]
        return hint(**{name: _entry(_hints(hint)[name], value, name, path, lengths) for name in wanted})
    return value


def _entry(hint: Any, stored: Mapping[str, Any], name: str, path: str, lengths: dict[str, int]) -> Any:
    if name not in stored:
        raise IncompleteFitError(f"{path}/{name}", "is missing")
    return _restored(hint, stored[name], f"{path}/{name}", lengths)


def _array(value: Any, axes: list[str], path: str, lengths: dict[str, int]) -> np.ndarray:
    array = np.asarray(value)
    if array.ndim != len(axes):
        raise IncompleteFitError(path, f"has {array.ndim} axes and not {len(axes)}")
    for axis, length in zip(axes, array.shape, strict=True):
        if lengths.setdefault(axis, length) != length:
            raise IncompleteFitError(path, f"has {length:,} {axis} where the rest of the fit has {lengths[axis]:,}")
    return array
