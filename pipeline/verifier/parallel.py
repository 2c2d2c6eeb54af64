"""Shares numpy's work among the cores, in blocks."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ELEMENTS = 2**16
"""Small enough for the many temporaries to stay in a cache."""


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return work(item)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        return list(pool.map(quietly, items))
