"""Lets a CPU run the kernels that are generated for other kinds of device."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..core.device import DeviceKind

if TYPE_CHECKING:
    from ..runner.device import Device

_GPU = {"kind": DeviceKind.GPU, "vector_lanes": 4, "vector_registers": 16}

POSES: dict[str, dict[str, Any]] = {
    "gpu": _GPU | {"compute_units": 132, "max_work_group": 1024, "local_bytes": 48 * 1024},
    "small_gpu": _GPU | {"compute_units": 2, "max_work_group": 32, "local_bytes": 4096},
    "mobile": _GPU | {"compute_units": 8, "max_work_group": 256, "local_bytes": 32 * 1024, "is_mobile": True},
    "avx512": {"kind": DeviceKind.CPU, "compute_units": 16, "vector_lanes": 16, "vector_registers": 32},
    "neon": {"kind": DeviceKind.CPU, "compute_units": 8, "vector_lanes": 4, "vector_registers": 32},
}
"""What each changes in a description. All of them get plain OpenCL C."""


def posing(device: Device, pose: str) -> Device:
    """The same device, described as another within its own limits."""
    real = device.info
    plain = replace(real, inline_ptx=False, is_mobile=False, integer_dot="portable", matrix_units=())
    described = replace(plain, **POSES[pose])
    other = copy.copy(device)
    other.info = replace(
        described,
        max_work_group=min(described.max_work_group, real.max_work_group),
        local_bytes=min(described.local_bytes, real.local_bytes),
    )
    return other
