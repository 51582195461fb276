"""The choice of CPU or CUDA."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn the user's ``device=`` into a device that exists."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if str(device).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:<index>', not {device!r}.")
    resolved = torch.device(device)
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"device={str(device)!r} was asked for, but torch sees {torch.cuda.device_count()} CUDA devices. "
            "Install a CUDA build of torch or pass device='cpu'."
        )
    # torch's current card is set for each thread, and passes run in new ones.
    return resolved if str(resolved) != "cuda" else torch.device("cuda", torch.cuda.current_device())


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Put torch's global state at its defaults for a while, so that no result depends on it."""
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def free_bytes(device: torch.device) -> int:
    """Return the memory that torch can still use on a CUDA device, counting its own idle cache."""
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + idle


def to_tensor(array: np.ndarray, device: torch.device, dtype: type | np.dtype = np.float32) -> torch.Tensor:
    """Move an array to a device; torch can share neither read-only nor reversed memory."""
    shareable = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array.astype(dtype, copy=not shareable)).to(device)
