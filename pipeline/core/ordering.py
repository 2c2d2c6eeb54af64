"""Puts an acyclic graph in order, without recursion: a model's can be thousands deep."""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def sources_first(
    results: Iterable[Item], sources: Callable[[Item], Sequence[Item]], known: Container[Item] = ()
) -> list[Item]:
    """The results and all that they depend on, each once, down to but without those that are `known`."""
    done: dict[Item, None] = {}
    pending = [(result, False) for result in reversed(list(results))]
    while pending:
        item, expanded = pending.pop()
        if expanded:
            done[item] = None
        elif item not in done and item not in known:
            pending.append((item, True))
            pending.extend((source, False) for source in reversed(sources(item)))
    return list(done)
