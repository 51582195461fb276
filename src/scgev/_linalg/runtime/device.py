"""The choice of CPU or CUDA."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
import torch

from ..._messages import logger, warn

_card_is_full = ContextVar("card_is_full", default=False)


def resolve_device(device: str | torch.device, n_bytes: int = 2**28) -> torch.device:
    """Turn the user's ``device=`` into a device that works and, if it is a card, has ``n_bytes`` free."""
    if (device := pinned(device)) == "auto":
        is_usable = torch.cuda.is_available() and _fault_of("cuda") is None
        return _numbered("cuda") if is_usable and free_bytes(_numbered("cuda")) >= n_bytes else torch.device("cpu")
    if str(device).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:<index>', not {device!r}.")
    if torch.device(device).type == "cpu":
        return torch.device("cpu")
    asked = f"device={str(device)!r} was asked for, but"
    if (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise ValueError(
            f"{asked} torch sees {torch.cuda.device_count()} CUDA devices. "
            "Install a CUDA build of torch or pass device='cpu'."
        )
    if fault := _fault_of(str(device)):
        raise ValueError(
            f"{asked} torch cannot run on it: {fault}. Install a build for this card or pass device='cpu'."
        )
    return _numbered(device)


def pinned(device: str | torch.device) -> str | torch.device:
    """Return the request to send to workers, which do not know that this call has given up the card."""
    return "cpu" if device == "auto" and _card_is_full.get() else device


def _numbered(card: str | torch.device) -> torch.device:
    # torch's current card is set for each thread, and passes run in new ones.
    return torch.device("cuda", torch.cuda.current_device()) if str(card) == "cuda" else torch.device(card)


@cache
def _fault_of(card: str) -> str | None:
    """Run one kernel. `torch.cuda.is_available` is true also for a card that this build has no kernels for."""
    try:
        torch.ones(1, device=card).add_(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        fault = str(error).partition("\n")[0]
        logger.warning("torch cannot run on %s: %s", card, fault)
        return fault
    return None


def within_card_memory[Result](call: Callable[[], Result], device: str | torch.device) -> Result:
    """Run a call that changes nothing before its end. If the card fills up, ``"auto"`` starts again on the CPU."""
    try:
        return call()
    except torch.OutOfMemoryError as error:
        if device != "auto":
            raise MemoryError(f"The work does not fit the card. Pass device='auto' or 'cpu'. {error}") from None
    warn("The work does not fit the card's memory, so it runs on the CPU. Pass device='cpu' to save the attempt.")
    torch.cuda.empty_cache()
    with _card_is_full.set(True):
        return call()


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
