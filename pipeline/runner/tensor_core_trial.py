"""Finds which tensor-core strategies really work on a device, by running a small GEMM with each."""

from dataclasses import replace

import numpy as np
import pyopencl as cl

from ..core.capabilities import HOPPER, MMA
from ..core.device import DeviceInfo
from ..core.errors import DeviceError
from ..generator.staging.stage import Stage
from ..generator.strategies import Strategy
from ..generator.strategies.gemm.nvidia.hopper import Hopper
from ..generator.strategies.gemm.nvidia.mma import Mma
from ..generator.strategies.map.elementwise import map_launch
from ..ir import expr
from ..ir.computation import Contraction, Quantized
from ..ir.dtypes import DType
from ..ir.expr import Accumulator, Constant, Kind, Store
from ..ir.index import Var
from ..ir.tensor import Tensor
from .context import Context

_SIZE = 64
_RESERVED_BYTES = 1024
"""Some of NVIDIA's compilers take a little local memory for themselves."""


def with_tensor_cores(context: Context, info: DeviceInfo) -> DeviceInfo:
    """The route to wgmma is not a documented feature, so a driver may close it at any time.

    Each strategy is tried with as much local memory as it ever takes.
    """
    generation, working = context.handle.compute_capability_major_nv, []
    if HOPPER.suits(generation) and _multiplies(context, info, Hopper.filling_shared_memory(64, 64)):
        working.append(Hopper.name)
    for local_bytes in (info.local_bytes, info.local_bytes - _RESERVED_BYTES) if MMA.suits(generation) else ():
        if _multiplies(context, info, Mma(64, 64, 32, 32, min(local_bytes // Mma.stage_bytes(64, 64), 6))):
            return replace(info, local_bytes=local_bytes, matrix_units=(*working, Mma.name))
    return replace(info, matrix_units=tuple(working))


def _multiplies(context: Context, info: DeviceInfo, strategy: Strategy) -> bool:
    m, n, k = Var("m", _SIZE), Var("n", _SIZE), Var("k", _SIZE)
    a, b = (Tensor(name, (_SIZE, _SIZE), DType.S8) for name in "ab")
    c = Tensor("c", (_SIZE, _SIZE), DType.S32)
    signed = Quantized(DType.S8, Constant(Kind.INT, 0))
    lhs, rhs = expr.load(a, a.offset([m.index, k.index])), expr.load(b, b.offset([n.index, k.index]))
    store = Store(c, c.offset([m.index, n.index]), Accumulator(Kind.INT))
    problem = Contraction(Var("batch", 1), m, n, k, lhs, rhs, (store,), (signed, signed))
    (launch,) = strategy.launches(problem, Stage(replace(info, matrix_units=(strategy.name,)), "trial", map_launch))
    random = np.random.default_rng(0)
    arrays = {t: random.integers(-128, 128, t.shape).astype(t.dtype.numpy) for t in launch.arguments}
    try:
        kernel = context.kernel(launch)
        buffers = {t: cl.Buffer(context.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for t, x in arrays.items()}
        kernel.set_args(*buffers.values())
        cl.enqueue_nd_range_kernel(context.queue, kernel, launch.global_size, launch.local_size)
        cl.enqueue_copy(context.queue, arrays[c], buffers[c])
    except (DeviceError, cl.Error):
        return False
    return np.array_equal(arrays[c], arrays[a].astype(np.int32) @ arrays[b].T)
