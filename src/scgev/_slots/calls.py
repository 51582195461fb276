"""What every public function does on entry."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from anndata.acc import AdRef, RefAcc
from mudata.acc import A

from .._linalg import torch_defaults, within_card_memory

#: The name of a column, layer or other slot, or its accessor: ``"y"``, ``"obs.y"`` or ``A.obs["y"]``.
type Key = str | AdRef | RefAcc


def public[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Spell the accessors among the arguments as names, and run under torch's default state."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        with torch_defaults():
            spelled = partial(function, *map(_spelled, arguments), **{k: _spelled(own) for k, own in keywords.items()})
            return within_card_memory(spelled, keywords.get("device", "auto"))

    return call


def _spelled(value: Any) -> Any:
    if isinstance(value, AdRef | RefAcc):
        return _name(A.to_json(value))
    if isinstance(value, str) and value.startswith("mod.") and value.count(".") > 1:
        try:
            return _spelled(A.resolve(value))
        except ValueError:  # a column's own name
            return value
    if type(value) in (list, tuple) and value and isinstance(value[0], str | AdRef | RefAcc):
        return type(value)(map(_spelled, value))
    if type(value) is dict and "format_version" not in value:
        return {name: _spelled(own) for name, own in value.items()}
    return value


def _name(path: list[Any]) -> Any:
    match path:
        case ["mod", modality, ["layers" | "var", _] as own]:
            return {modality: _name(own)}
        case ["mod", modality, own]:
            return f"{modality}:{_name(own)}"
        case ["layers", None]:
            return "X"
        case ["layers", layer, None, feature] if feature is not None:
            return f"{_name(['layers', layer])}[:,{feature}]"
        case ["layers" | "var", str(key)]:
            return f"{path[0]}.{key}"
        case ["obs" | "obsm" | "obsp" | "varp", str(key)]:
            return key
        case ["obsm", key, column] | ["obsm", key, "DF", column]:
            return f"obsm.{key}.{column}"
    raise TypeError(f"{A.from_json(path)!r} is not a column, layer, mask, embedding or graph that scgev can read.")
