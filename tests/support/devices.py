"""Descriptions of devices that need not be attached."""

import copy
from dataclasses import replace
from typing import get_args

import pytest

from aclrun.core.device import DeviceInfo, DeviceKind
from aclrun.generator.strategies import strategies_of
from aclrun.ir.computation import Computation
from aclrun.runner.discovery import listed, select
from aclrun.runner.ranking import is_simulator

_AVX2 = DeviceInfo("avx2", "described", "1", DeviceKind.CPU, 4, 4096, 2**18, 2**40, 2**38, 8, 16)
_GPU = DeviceInfo("gpu", "described", "1", DeviceKind.GPU, 132, 1024, 48 * 1024, 2**40, 2**38)

DESCRIBED = {
    "avx2": _AVX2,
    "avx512": replace(_AVX2, name="avx512", compute_units=16, vector_lanes=16, vector_registers=32),
    "neon": replace(_AVX2, name="neon", compute_units=8, vector_lanes=4, vector_registers=32),
    "gpu": _GPU,
    "small_gpu": replace(_GPU, name="small_gpu", compute_units=2, max_work_group=32, local_bytes=4096),
    "mobile": replace(_GPU, name="mobile", compute_units=8, max_work_group=256, is_mobile=True),
}
"""Any CPU can run what is generated for these."""

NVIDIA = replace(_GPU, name="nvidia", inline_ptx=True, integer_dot="dp4a", matrix_units=("hopper", "mma"))


STRATEGY_NAMES = {strategy.name for form in get_args(Computation) for strategy in strategies_of(form)}


def changed(device, **facts):
    """The real device, with other facts in its description."""
    other = copy.copy(device)
    other.info = replace(device.info, **facts)
    return other


def for_cpu_kernels(device):
    """They keep hundreds of KiB in private arrays, which a GPU cannot."""
    return device if device.info.is_cpu or is_simulator(device.handle) else select("cpu")


def _is_pocl_5(handle):
    return "PoCL 5." in handle.platform.version


def other_than_pocl_5(device):
    """PoCL 5 miscompiles some loops with barriers, and crashes on others, and when asked for a cached binary."""
    if not _is_pocl_5(device.handle):
        return device
    others = (entry.opened for entry in listed() if not (_is_pocl_5(entry.handle) or entry.fault))
    return next(others, None) or pytest.skip("PoCL 5 is the only driver")


def posing_as(device, name):
    """The real device, for which kernels are generated as for a described one, within its own limits."""
    described = DESCRIBED[name]
    device = for_cpu_kernels(device) if described.is_cpu else other_than_pocl_5(device)
    real = device.info
    posing = copy.copy(device)
    posing.info = replace(
        described,
        max_work_group=min(described.max_work_group, real.max_work_group),
        local_bytes=min(described.local_bytes, real.local_bytes),
        memory_bytes=real.memory_bytes,
        max_buffer_bytes=real.max_buffer_bytes,
        image_limits=real.image_limits,
        image_pitch=real.image_pitch,
    )
    return posing
