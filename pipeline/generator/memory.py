"""Vector loads and stores: as wide as the indices allow, and never outside their bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core.device import DeviceInfo
from ..core.dtypes import DType
from ..core.expr import Bound, Kind, Load, Store, substitute_bounds
from ..core.index import Index, Var
from . import syntax


@dataclass(frozen=True)
class Memory:
    """Spells accesses for the values of `lane`. `helper` requests a function of kernels/math/."""

    lane: Var
    device: DeviceInfo
    helper: Callable[[str], str]

    @property
    def _lanes(self) -> int:
        return self.lane.size

    def load(self, load: Load, pointer: str) -> str:
        dtype = load.tensor.dtype
        vector = syntax.vector(load.kind, self._lanes)
        uniform, _ = self._split(load.bounds)
        if load.offset.stride(self.lane) == 0 and len(uniform) == len(load.bounds):
            value = _or_zero(syntax.condition(uniform), _read_one(dtype, pointer, load.offset))
            return f"({vector})({value})" if self._lanes > 1 else value
        each = [
            self._if_inside(load.bounds, at, _read_one(dtype, pointer, self._at(load.offset, at)))
            for at in range(self._lanes)
        ]
        gathered = f"({vector})({', '.join(each)})"
        whole = self._whole(load.offset, load.bounds)
        if whole is None:
            return gathered
        wide = self._read_all(dtype, pointer, self._at(load.offset, 0))
        if not whole:
            return wide
        return f"{whole} ? {wide} : " + (f"({vector})(0)" if len(uniform) == len(load.bounds) else gathered)

    def masked(self, value: str, kind: Kind, bounds: Sequence[Bound]) -> str:
        """`value`, with zero in each lane that is outside the bounds."""
        vector = syntax.vector(kind, self._lanes)
        uniform, varying = self._split(bounds)
        if not varying:
            return f"{syntax.condition(uniform)} ? {value} : ({vector})(0)"
        each = [self._if_inside(bounds, at, syntax.lane(value, at, self._lanes)) for at in range(self._lanes)]
        return f"({vector})({', '.join(each)})"

    def store(self, store: Store, pointer: str, value: str) -> list[str]:
        dtype = store.tensor.dtype
        each = []
        for at in range(self._lanes):
            bounds = self._bounds_at(store.bounds, at)
            if not any(bound.never_holds for bound in bounds):
                write = _write_one(dtype, pointer, self._at(store.offset, at), syntax.lane(value, at, self._lanes))
                each.append(f"if ({syntax.condition(bounds)}) {write}" if bounds else write)
        whole = self._whole(store.offset, store.bounds)
        if whole is None:
            return each
        wide = self._write_all(dtype, pointer, self._at(store.offset, 0), value)
        if not whole:
            return [wide]
        return [f"if ({whole}) {{", f"  {wide}", "} else {", *(f"  {line}" for line in each), "}"]

    def _at(self, index: Index, lane: int) -> Index:
        return index.substitute({self.lane: Index(constant=lane)})

    def _bounds_at(self, bounds: Sequence[Bound], lane: int) -> tuple[Bound, ...]:
        return substitute_bounds(bounds, {self.lane: Index(constant=lane)})

    def _split(self, bounds: Sequence[Bound]) -> tuple[list[Bound], list[Bound]]:
        """The bounds that are the same in all lanes, and the others."""
        varying = [bound for bound in bounds if self.lane in bound.index.variables]
        return [bound for bound in bounds if bound not in varying], varying

    def _if_inside(self, bounds: Sequence[Bound], lane: int, value: str) -> str:
        here = self._bounds_at(bounds, lane)
        return "0" if any(bound.never_holds for bound in here) else _or_zero(syntax.condition(here), value)

    def _whole(self, offset: Index, bounds: Sequence[Bound]) -> str | None:
        """The condition under which one access serves all lanes: empty if always, None if never."""
        if offset.stride(self.lane) != 1 or any(bound.index.stride(self.lane) is None for bound in bounds):
            return None
        ends = self._bounds_at(bounds, 0) + self._bounds_at(bounds, self._lanes - 1)
        return None if any(bound.never_holds for bound in ends) else syntax.condition(ends)

    def _is_aligned(self, offset: Index) -> bool:
        # NVIDIA's compiler splits vloadn into scalar loads, but not a load through a vector pointer.
        return self._lanes != 3 and offset.is_multiple_of(self._lanes)

    def _read_all(self, dtype: DType, pointer: str, offset: Index) -> str:
        address, lanes = f"{pointer} + ({syntax.index(offset)})", self._lanes
        aligned = self._is_aligned(offset)
        if dtype is DType.F16:
            if aligned and self.device.inline_ptx:
                return f"{self.helper('load_halves')}({address})"
            return f"vload{'a' * aligned}_half{lanes}(0, {address})"
        stored = syntax.vector(syntax.STORAGE[dtype], lanes)
        value = f"*(__global const {stored} *)({address})" if aligned else f"vload{lanes}(0, {address})"
        return value if dtype.itemsize == 4 else f"convert_int{lanes}({value})"

    def _write_all(self, dtype: DType, pointer: str, offset: Index, value: str) -> str:
        address, lanes = f"{pointer} + ({syntax.index(offset)})", self._lanes
        aligned = self._is_aligned(offset)
        if dtype is DType.F16:
            if aligned and self.device.inline_ptx:
                return f"{self.helper('store_halves')}({value}, {address});"
            return f"vstore{'a' * aligned}_half{lanes}({value}, 0, {address});"
        stored = syntax.vector(syntax.STORAGE[dtype], lanes)
        value = value if dtype.itemsize == 4 else f"convert_{stored}({value})"
        return f"*(__global {stored} *)({address}) = {value};" if aligned else f"vstore{lanes}({value}, 0, {address});"


def _or_zero(condition: str, value: str) -> str:
    return f"{condition} ? {value} : 0" if condition else value


def _read_one(dtype: DType, pointer: str, offset: Index) -> str:
    if dtype is DType.F16:
        return f"vload_half({syntax.index(offset)}, {pointer})"
    return f"{'(int)' * (dtype.itemsize < 4)}{pointer}[{syntax.index(offset)}]"


def _write_one(dtype: DType, pointer: str, offset: Index, value: str) -> str:
    if dtype is DType.F16:
        return f"vstore_half({value}, {syntax.index(offset)}, {pointer});"
    return f"{pointer}[{syntax.index(offset)}] = {value};"
