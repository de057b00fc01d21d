"""The clocks that the benchmarks share."""

import time
from collections.abc import Callable

import jax


def seconds(call: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def first_and_best(fn: Callable, *args: object) -> tuple[float, float]:
    """The seconds of the first call, and of the best later one."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 0.1:
        times.append(seconds(lambda: jax.block_until_ready(fn(*args))))
    return times[0], min(times[1:])
