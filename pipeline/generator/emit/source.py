"""Puts one launch's source together: a strategy's template, its hooks and the helpers that they call."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...core.capabilities import CPU, F16, IMAGE_OVER_BUFFER, IMAGES, INT64, MMA, PTX, Capability, with_implied
from ...core.device import DeviceInfo
from ...core.errors import Unsupported
from ...ir import expr
from ...ir.computation import Contraction
from ...ir.dtypes import DType
from ...ir.expr import Accumulator, Expr, Load, Store
from ...ir.index import Index, Var
from ...ir.tensor import Image, Tensor, Workspace
from ..program import SIZE_TABLE, Launch
from . import primitives, raising, syntax, templates
from .dots import Arithmetic
from .hooks import Access, Hook

# Leaves room for offsets that run past a tensor's end before a bound stops them.
_MOST_FOR_INT_INDEX = 2**30
_SWITCHES = (INT64, PTX, MMA, F16)
"""A header may test HAS_NAME for these."""


@dataclass(frozen=True)
class Address:
    """A load that a main loop makes itself, spelt in the names of its coordinates."""

    pointer: str
    offset: str
    inside: str
    """The condition without which the value is zero, and memory must not be touched. Empty if it always holds."""


class LaunchBuilder:
    """Collects hooks, then fills a template. Tensors are named by position, so no user's text gets in."""

    def __init__(
        self, device: DeviceInfo, relocate: Callable[[Sequence[Expr]], list[Expr]] = list, has_sizes: bool = False
    ) -> None:
        """`relocate` may point the loads of hooks at other tensors. With `has_sizes`, it takes the table of them."""
        self._device, self._relocate, self._has_sizes = device, relocate, has_sizes
        self._arguments: dict[Tensor, str] = {}
        self._writes: dict[Tensor, None] = {}
        self._helpers: dict[tuple[str, int], None] = {}
        self._hooks: list[str] = []
        self._main_loop: dict[str, object] = {}
        self._requires: set[str] = {CPU.name} if device.is_cpu else set()
        self._largest_index = 0
        """Views and padding let coordinates and offsets outgrow every stored tensor."""

    def require(self, capability: Capability) -> None:
        """For what a template uses itself. The builder knows what hooks, arithmetic and arguments need."""
        self._requires.add(capability.name)

    def pointer(self, tensor: Tensor) -> str:
        return self._arguments.setdefault(tensor, f"t{len(self._arguments)}")

    def written(self, tensor: Tensor) -> str:
        self._writes[tensor] = None
        return self.pointer(tensor)

    def address(self, load: Load) -> Address:
        self._make_room_for(expr.indices([load]))
        return Address(self.pointer(load.tensor), syntax.index(load.offset), syntax.condition(load.bounds))

    def compute(self, problem: Contraction | None, arithmetic: Arithmetic, lanes: int) -> None:
        """Gives the template any GEMM's sizes, the types `scalar` and `vec`, and `multiply_add`."""
        self._requires.add(arithmetic.dot.over or arithmetic.dot.name)
        scalar = syntax.OUTSIDE_HOOKS[arithmetic.kind]
        self._main_loop = {"problem": problem, "arithmetic": arithmetic, "scalar": scalar, "lanes": lanes}

    def load(self, name: str, value: Expr, access: Access, beyond: float = 0) -> None:
        (value,) = self._relocate([value])
        self._make_room_for(expr.indices([value]))
        self._hooks.append(self._hook(access).load(name, value, beyond))

    def function(self, name: str, value: Expr, lanes: int, takes: Sequence[Accumulator]) -> None:
        """A hook without coordinates."""
        self.load(name, value, Access((), Var("lanes", lanes), lanes, takes=takes))

    def finish(self, name: str, stores: Sequence[Store], access: Access) -> None:
        self._writes.update(dict.fromkeys(store.tensor for store in stores))
        stores = expr.with_values(stores, self._relocate([store.value for store in stores]))
        self._make_room_for(expr.store_indices(stores))
        self._hooks.append(self._hook(access).finish(name, stores))

    def _make_room_for(self, indices: Iterable[Index]) -> None:
        self._largest_index = max([self._largest_index, *(index.magnitude for index in indices)])

    def _hook(self, access: Access) -> Hook:
        self._make_room_for(var.index for var in access.coordinates)
        return Hook(access, self._device, self.pointer, self.helper)

    def loader(self, dtype: DType, lanes: int) -> str | None:
        """The function that loads a narrow float's lanes as f32. Other dtypes need none."""
        return self.helper(f"load_{dtype}", lanes) if dtype.is_narrow_float else None

    def helper(self, name: str, lanes: int) -> str:
        """Requests a function of kernels/include/."""
        self._helpers.update({(header, lanes): None for header in primitives.headers_of(name)})
        return f"{name}_x{syntax.suffix(lanes)}"

    def launch(self, template: str, entry: str, groups: Sequence[int], group_size: int, **values: Any) -> Launch:
        """Runs `groups` work-groups per dimension, each with `group_size` items along the first."""
        if reads_sizes := self._has_sizes and not all(tensor.const for tensor in self._writes):
            self._arguments[SIZE_TABLE] = "sizes"
        is_large = max(self._largest_index, *(tensor.size for tensor in self._arguments)) > _MOST_FOR_INT_INDEX
        device = self._device
        if is_large and not device.has(INT64):
            raise Unsupported(f"{device.name} has no 64-bit integers, which tensors of this size need")
        is_long = is_large or (device.is_cpu and device.has(INT64))
        helpers = [(templates.text(f"include/{header}.h"), lanes) for header, lanes in self._helpers]
        switches = {f"HAS_{each.name.upper()}": each for each in _SWITCHES}
        tested = {macro: each for macro, each in switches.items() if any(macro in text for text, _ in helpers)}
        # Only a mobile GPU's extension has been tried.
        usable = device.capabilities - (set() if device.is_mobile or F16.name in self._requires else {F16.name})
        images = [tensor for tensor in self._arguments if isinstance(tensor, Image)]
        requires = self._requires | usable.intersection(each.name for each in tested.values())
        for capability, is_used in (
            (INT64, is_long),
            (PTX, any(header.endswith("_ptx") for header, _ in self._helpers)),
            (IMAGES, images),
            (IMAGE_OVER_BUFFER, any(image.over for image in images)),
        ):
            requires |= {capability.name} if is_used else set()
        source = templates.render(
            template,
            **values,
            **self._main_loop,
            entry=entry,
            group_size=group_size,
            index_type="long" if is_long else "int",
            switches={"IS_CPU": device.is_cpu} | {macro: each.name in usable for macro, each in tested.items()},
            parameters=[self._parameter(tensor, name) for tensor, name in self._arguments.items()],
            arguments=list(self._arguments.values()),
            helpers=[(lanes, text) for text, lanes in helpers],
            hooks=self._hooks,
            reads_sizes=reads_sizes,
            reads_images=bool(images),
        )
        global_size = (groups[0] * group_size, *groups[1:])
        local_size = (group_size, *[1] * (len(groups) - 1))
        launch = Launch(
            entry,
            source,
            tuple(self._arguments),
            tuple(self._writes),
            global_size,
            local_size,
            requires=with_implied(requires),
        )
        return raising.for_device(launch, device)

    def _parameter(self, tensor: Tensor, name: str) -> str:
        if isinstance(tensor, Image):
            return f"{'__write_only' if tensor in self._writes else '__read_only'} image2d_t {name}"
        const = "" if tensor in self._writes or isinstance(tensor, Workspace) else "const "
        return f"__global {const}{tensor.dtype.traits.storage} *{name}"
