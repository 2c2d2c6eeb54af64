"""Expressions that say what each element of a tensor is.

A graph of them is frozen and shares its nodes. Fusing a producer means using its expression where a
load of its result would stand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from .dtypes import DType
from .index import Index, Var
from .tensor import Tensor


class Kind(StrEnum):
    """The 32-bit type in which a kernel computes, whatever the storage."""

    FLOAT = "float"
    INT = "int"

    @staticmethod
    def of(dtype: DType) -> Kind:
        return Kind.FLOAT if dtype.is_float else Kind.INT


@dataclass(frozen=True)
class Bound:
    """The condition 0 <= index < limit."""

    index: Index
    limit: int

    @property
    def always_holds(self) -> bool:
        return self.index.low >= 0 and self.index.high < self.limit

    @property
    def never_holds(self) -> bool:
        return self.index.high < 0 or self.index.low >= self.limit


def substitute_bounds(bounds: Iterable[Bound], values: Mapping[Var, Index]) -> tuple[Bound, ...]:
    """The bounds in terms of new coordinates, without those that can no longer fail."""
    moved = (Bound(bound.index.substitute(values), bound.limit) for bound in bounds)
    return tuple(bound for bound in moved if not bound.always_holds)


@dataclass(frozen=True, eq=False)
class Expr:
    kind: Kind

    def __add__(self, other: Expr | float) -> Expr:
        return apply("add", self, other)

    def __sub__(self, other: Expr | float) -> Expr:
        return apply("sub", self, other)

    def __mul__(self, other: Expr | float) -> Expr:
        return apply("mul", self, other)

    def __truediv__(self, other: Expr | float) -> Expr:
        return apply("div", self, other)

    def __neg__(self) -> Expr:
        return apply("neg", self)


@dataclass(frozen=True, eq=False)
class Constant(Expr):
    value: float


@dataclass(frozen=True, eq=False)
class Load(Expr):
    """An element of a stored tensor. Outside `bounds` it is zero, and memory is not touched."""

    tensor: Tensor
    offset: Index
    bounds: tuple[Bound, ...] = ()
    as_words: bool = False
    """Reads narrow integers 32 bits at a time, and counts `offset` in those words."""

    @property
    def dtype(self) -> DType:
        return DType.S32 if self.as_words else self.tensor.dtype


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """A primitive of the generator's table, applied to arguments."""

    primitive: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Guard(Expr):
    """`value` inside `bounds`, and zero outside."""

    bounds: tuple[Bound, ...]
    value: Expr


@dataclass(frozen=True, eq=False)
class Accumulator(Expr):
    """The finished sum that a strategy's main loop hands over."""


@dataclass(frozen=True)
class Store:
    """Write `value` to an element of a tensor, if `bounds` hold."""

    tensor: Tensor
    offset: Index
    value: Expr
    bounds: tuple[Bound, ...] = ()


def load(tensor: Tensor, offset: Index) -> Load:
    return Load(Kind.of(tensor.dtype), tensor, offset)


def apply(primitive: str, *arguments: Expr | float, kind: Kind | None = None) -> Expr:
    """Numbers take the kind of the first expression, and so does the result unless `kind` says otherwise."""
    given = next(argument.kind for argument in arguments if isinstance(argument, Expr))
    nodes = tuple(value if isinstance(value, Expr) else Constant(given, value) for value in arguments)
    return Apply(kind or given, primitive, nodes)


def restrict(roots: list[Expr], bounds: tuple[Bound, ...]) -> list[Expr]:
    """The same expressions, touching no memory outside the bounds."""

    def change(node: Expr) -> Expr:
        return replace(node, bounds=node.bounds + bounds) if isinstance(node, Load) else node

    return rewrite(roots, change)


def guard(bounds: Iterable[Bound], value: Expr) -> Expr:
    """`value` where the bounds hold, and zero elsewhere."""
    needed = tuple(bound for bound in bounds if not bound.always_holds)
    if not needed:
        return value
    (safe,) = restrict([value], needed)
    # A function of zero need not be zero, so anything but a load is masked as a whole.
    return safe if isinstance(safe, Load) else Guard(safe.kind, needed, safe)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node once, arguments first."""
    ordered: dict[Expr, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            ordered[node] = None
        elif node not in ordered:
            pending.append((node, True))
            pending.extend((child, False) for child in reversed(_children(node)))
    return list(ordered)


def _children(node: Expr) -> tuple[Expr, ...]:
    if isinstance(node, Apply):
        return node.arguments
    return (node.value,) if isinstance(node, Guard) else ()


def loads(roots: Iterable[Expr]) -> list[Load]:
    return [node for node in walk(roots) if isinstance(node, Load)]


def rewrite(roots: list[Expr], change: Callable[[Expr], Expr]) -> list[Expr]:
    """Applies `change` to every node, arguments first. What was shared stays shared."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        rebuilt = node
        if isinstance(node, Apply):
            rebuilt = replace(node, arguments=tuple(new[argument] for argument in node.arguments))
        elif isinstance(node, Guard):
            rebuilt = replace(node, value=new[node.value])
        new[node] = change(rebuilt)
    return [new[root] for root in roots]


def _moved(node: Expr, values: Mapping[Var, Index]) -> Expr:
    if isinstance(node, Load):
        bounds = substitute_bounds(node.bounds, values)
        return replace(node, offset=node.offset.substitute(values), bounds=bounds)
    if isinstance(node, Guard):
        bounds = substitute_bounds(node.bounds, values)
        return replace(node, bounds=bounds) if bounds else node.value
    return node


def substitute(value: Expr, values: Mapping[Var, Index]) -> Expr:
    """The same expression in terms of other coordinates."""
    return rewrite([value], lambda node: _moved(node, values))[0]


def substitute_stores(
    stores: Iterable[Store], values: Mapping[Var, Index], accumulator: Expr | None = None
) -> tuple[Store, ...]:
    """The same stores in terms of other coordinates, and perhaps with the sum taken from elsewhere."""

    def change(node: Expr) -> Expr:
        return accumulator if accumulator and isinstance(node, Accumulator) else _moved(node, values)

    stores = list(stores)
    return tuple(
        Store(store.tensor, store.offset.substitute(values), value, substitute_bounds(store.bounds, values))
        for store, value in zip(stores, rewrite([store.value for store in stores], change), strict=True)
    )
