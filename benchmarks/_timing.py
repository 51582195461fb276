"""Wall time and peak memory, for every benchmark."""

import ctypes
import gc
import threading
import time
from dataclasses import dataclass

import psutil


@dataclass
class Measurement:
    result: object
    seconds: float
    extra_gb: float
    peak_gb: float


def measure(call):
    """Run `call` once. Memory is the process's resident size, sampled every 5 ms."""
    gc.collect()
    if psutil.LINUX:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or memory freed earlier would hide this call's
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        result = call()
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    return Measurement(result, seconds, (max(sizes) - sizes[0]) / 1e9, max(sizes) / 1e9)


def median_of(call, repeats=3):
    """Return the run of median time."""
    return sorted((measure(call) for _ in range(repeats)), key=lambda run: run.seconds)[repeats // 2]
