"""A stand-in for a CUDA device: it computes on the CPU, but enforces CUDA's rules on where tensors live."""

import inspect

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from scgev._linalg.runtime import device

CARD = torch.device("cuda")
# CUDA takes these across devices.
_MIXED_OK = {"__getitem__", "__setitem__", "copy_", "_has_compatible_shallow_copy_type", "__set__"}


def _holder(tensor):
    """Views share a storage, and with it their place."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _on_card(tensor):
    return getattr(_holder(tensor), "on_card", False)


def _names_card(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class PretendCuda(TorchFunctionMode):
    """Counts the operations on the card, and lists the bytes of each upload. Above `capacity` an upload fails."""

    def __init__(self):
        super().__init__()
        self.n_operations, self.uploads, self.capacity = 0, [], float("inf")

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        inputs = _tensors((args, kwargs))
        was_on_card = any(map(_on_card, inputs))
        if name == "__get__" and func.__self__.__name__ == "device" and was_on_card:
            return CARD
        if name in ("numpy", "__array__") and was_on_card:
            raise TypeError("A CUDA tensor cannot become a numpy array without .cpu().")
        if name in ("device", "_parse_to"):
            return func(*args, **kwargs)
        places = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.device) or _names_card(leaf)]
        if name == "to" and len(inputs) == 2:
            places = [CARD if _on_card(inputs[1]) else "cpu"]
        elif name == "__getitem__" and was_on_card and not _on_card(args[0]):
            raise RuntimeError("A CPU tensor cannot be indexed by a CUDA tensor.")
        elif was_on_card and name not in _MIXED_OK and any(own.ndim and not _on_card(own) for own in inputs):
            raise RuntimeError(f"{name} mixes CPU and CUDA tensors.")
        goes_on_card = name != "cpu" and (_names_card(places[0]) if places else was_on_card)
        if (generator := kwargs.get("generator")) is not None and getattr(generator, "on_card", False) != goes_on_card:
            raise RuntimeError(f"{name} has a generator of another device.")
        args, kwargs = tree_map(lambda leaf: torch.device("cpu") if _names_card(leaf) else leaf, (args, kwargs))
        result = func(*args, **kwargs)
        if name in ("to", "cpu", "as_tensor") and goes_on_card != was_on_card:
            result = result.clone()
        if name in ("to", "as_tensor", "tensor") and goes_on_card and not was_on_card:
            if result.nbytes > self.capacity:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            self.uploads.append(result.nbytes)
        if goes_on_card and name != "copy_":
            self.n_operations += 1
            for tensor in _tensors(result):
                _holder(tensor).on_card = True
        return result


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_card = _names_card(device)

    @property
    def device(self):
        return CARD if self.on_card else torch.device("cpu")


def install(monkeypatch, free=2**36):
    """Make torch report one card, and return the mode to enter. It holds for one thread, so passes use one."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "Generator", _Generator)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 2**36))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda device: 0)
    monkeypatch.setattr(device, "_fault_of", inspect.unwrap(device._fault_of))  # its answers must not be kept
    # Optimisers would ask the driver whether a graph is being captured.
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: None)
    monkeypatch.setattr("scgev._linalg.runtime.threads._MAX_THREADS", 1)
    return PretendCuda()
