"""Shares numpy's work among the cores, in blocks."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ELEMENTS = 2**16
"""Small enough for the many temporaries to stay in a cache."""
_THREAD_NAME = "verifier"


def cuts(length: int, most: int) -> list[slice]:
    """Each has at least one element."""
    step = max(most, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return work(item)

    _keep_freed_memory()
    items = list(items)
    # Within a thread, the others have work already.
    if len(items) < 2 or threading.current_thread().name.startswith(_THREAD_NAME):
        return list(map(quietly, items))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16), _THREAD_NAME) as pool:
        return list(pool.map(quietly, items))


def one_blas_thread() -> AbstractContextManager[object]:
    """For `in_threads`, where each block has a thread already. BLAS's own would only wait for each other."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1)
    return limit


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice as much freed memory as the largest array below 32 MiB that it has seen freed.

    Without one, every block's temporaries are new pages, and the threads queue in the kernel for them.
    """
    np.empty(31 * 2**20, np.uint8)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
