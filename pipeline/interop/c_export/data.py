"""Writes weights.bin, and expected.bin with the range that the verifier allows for everything that a kernel stores."""

import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...core.device import DeviceInfo
from ...ir.dtypes import Array
from ...ir.tensor import Tensor
from ...planner.groups import Group
from ...verifier.comparison import Tolerance, tolerated
from ...verifier.interval import Interval
from ...verifier.reference import Block, evaluate_blocks
from .bundle import Bundle
from .tables import Tables

WEIGHTS_HEADER = "aclrun weights 1"
_EXPECTED_HEADER = "aclrun checks 1"
_ALIGNMENT = 16


@dataclass(frozen=True)
class Weight:
    memory: int
    bytes: int
    checksum: int


@dataclass(frozen=True)
class Check:
    """Offsets in the file."""

    label: str
    value: int
    low: int
    high: int


@dataclass(frozen=True)
class Expected:
    size: int
    checks: list[Check]
    inputs: list[int]
    outputs: list[int]
    verified_on: DeviceInfo | None
    header: str = _EXPECTED_HEADER


def _as_on_device(tensor: Tensor, array: Array) -> bytes:
    return tensor.to_memory(array).astype(tensor.dtype.numpy.newbyteorder("<"), copy=False).tobytes()


def write_weights(file: BinaryIO, bundle: Bundle, tables: Tables) -> list[Weight]:
    file.write(WEIGHTS_HEADER.encode())
    weights = []
    for port in tables.uploads:
        content = _as_on_device(port.tensor, bundle.arrays[port.tensor])
        file.write(content)
        weights.append(Weight(port.memory, len(content), zlib.adler32(content)))
    return weights


def write_expected(file: BinaryIO, bundle: Bundle, tables: Tables) -> Expected:
    """Each kernel reads the reference values of the ones before it, so no range grows with the model's depth."""

    def add(tensor: Tensor, array: Array) -> int:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offset = file.tell()
        file.write(_as_on_device(tensor, array))
        return offset

    file.write(_EXPECTED_HEADER.encode())
    arrays, kernels = dict(bundle.arrays), bundle.program.kernels
    inputs = [add(port.tensor, arrays[port.tensor]) if port.memory >= 0 else 0 for port in tables.inputs]
    readers = Counter([*(t for kernel in kernels for t in kernel.group.inputs), *(p.tensor for p in tables.outputs)])
    offsets = {}
    for kernel in kernels:
        group = kernel.group
        for tensor, (value, *ends) in _ranges(group, arrays, bundle.tolerance, group in bundle.ordered).items():
            arrays[tensor], first = value, add(tensor, value)
            offsets[tensor] = (
                kernel.name,
                first,
                [first if np.array_equal(end, value) else add(tensor, end) for end in ends],
            )
        readers.subtract(group.inputs)
        for tensor in group.inputs:
            if not readers[tensor]:
                del arrays[tensor]
    checks = []
    for port in tables.stored:
        name, first, (low, high) = offsets[port.tensor]
        checks.append(Check(f"'{port.name}' of {name[:200]}", first, low, high))
    outputs = [add(port.tensor, (bundle.verified or arrays)[port.tensor]) for port in tables.outputs]
    return Expected(file.tell(), checks, inputs, outputs, bundle.target if bundle.verified else None)


def _ranges(
    group: Group, arrays: Mapping[Tensor, Array], tolerance: Tolerance | None, wide: bool
) -> dict[Tensor, list[Array]]:
    """The value and its two ends, each rounded as a store would. An empty range marks what cannot be checked."""
    found = {tensor: [np.empty(tensor.stored_shape, tensor.dtype.numpy) for _ in range(3)] for tensor in group.stored}

    def keep(block: Block, results: Mapping[Tensor, Interval]) -> None:
        for tensor, derived in results.items():
            interval = tolerated(derived, tolerance)
            value, low, high = interval.value, interval.low, interval.high
            if not tensor.dtype.is_float:
                low, high = (np.clip(end, *tensor.dtype.limits) for end in (np.ceil(low), np.floor(high)))
            if interval.unchecked is not None:
                low, high = np.where(interval.unchecked, 1, low), np.where(interval.unchecked, 0, high)
            for whole, part in zip(found[tensor], (value, low, high), strict=True):
                whole[block] = part

    evaluate_blocks(group, arrays, keep, wide)
    return found
