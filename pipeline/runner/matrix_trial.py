"""Finds which tensor-core strategies really work on a device, by running a small product with each."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from ..core import expr
from ..core.computation import Contraction, Quantized
from ..core.dtypes import DType
from ..core.errors import DeviceError
from ..core.expr import Accumulator, Constant, Kind, Store
from ..core.index import Var
from ..core.tensor import Tensor
from ..generator.strategies import Strategy
from ..generator.strategies.hopper import Hopper
from ..generator.strategies.mma import Mma

if TYPE_CHECKING:
    from .device import Device

_SIZE = 64


def working_matrix_units(device: Device) -> tuple[str, ...]:
    """The route to wgmma is not a documented feature, so a driver may close it at any time."""
    generation = device.handle.compute_capability_major_nv
    plausible = [Hopper(64, 64, 2)] * (generation == 9) + [Mma(64, 64, 32, 32, 3)] * (generation >= 8)
    return tuple(strategy.name for strategy in plausible if _multiplies(device, strategy))


def _multiplies(device: Device, strategy: Strategy) -> bool:
    m, n, k = Var("m", _SIZE), Var("n", _SIZE), Var("k", _SIZE)
    a, b = (Tensor(name, (_SIZE, _SIZE), DType.S8) for name in "ab")
    c = Tensor("c", (_SIZE, _SIZE), DType.S32)
    signed = Quantized(DType.S8, Constant(Kind.INT, 0))
    lhs, rhs = expr.load(a, a.offset([m.index, k.index])), expr.load(b, b.offset([n.index, k.index]))
    store = Store(c, c.offset([m.index, n.index]), Accumulator(Kind.INT))
    problem = Contraction(Var("batch", 1), m, n, k, lhs, rhs, (store,), (signed, signed))
    (launch,) = strategy.launches(problem, replace(device.info, matrix_units=(strategy.name,)), "trial")
    random = np.random.default_rng(0)
    arrays = {t: random.integers(-128, 128, t.shape).astype(t.dtype.numpy) for t in launch.arguments}
    try:
        kernel = device.kernel(launch)
        buffers = {t: cl.Buffer(device.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for t, x in arrays.items()}
        kernel.set_args(*buffers.values())
        cl.enqueue_nd_range_kernel(device.queue, kernel, launch.global_size, launch.local_size)
        cl.enqueue_copy(device.queue, arrays[c], buffers[c])
    except (DeviceError, cl.Error):
        return False
    return np.array_equal(arrays[c], arrays[a].astype(np.int32) @ arrays[b].T)
