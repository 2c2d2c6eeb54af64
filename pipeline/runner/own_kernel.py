"""Builds a workload's own kernel, and holds its parameters against `args` before a mismatch can crash the driver."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from ..core.errors import BuildError, Code, DeviceError, Problem, WorkloadError, printable, suggestion
from ..generator.own_kernel import FILE_MARK, OwnLaunch
from ..ir.dtypes import to_f32
from ..ir.tensor import Tensor
from ..workload.own_kernel import Literal, OwnKernel
from .device import Device

_POSITION = re.compile(rf"{FILE_MARK}:(\d+):(\d+)")
_NOT_THE_LOG = re.compile(r"clBuildProgram failed|Build on <|\(options: |\(source saved as |Device .* failed to build")
_SPACES = cl.kernel_arg_address_qualifier
_KINDS_OF_TYPES = {"int": "s32", "uint": "s32", "float": "f32"}
_WANTED = {"tensor": "a tensor's name", "local": "{local: BYTES}", "s32": "{s32: N}", "f32": "{f32: X}"}


def argument(literal: Literal) -> Any:
    if literal.kind == "local":
        return cl.LocalMemory(int(literal.value))
    return np.int32(literal.value) if literal.kind == "s32" else np.float32(to_f32(literal.value))


def build(device: Device, launch: OwnLaunch) -> cl.Kernel:
    own = launch.given
    try:
        # A cached binary would lack the parameters' descriptions.
        program = device.from_source(launch.source, "-cl-kernel-arg-info")
    except BuildError as error:
        raise BuildError("\n".join(["the kernel does not build:", *_located(str(error), own)])) from None
    entries = [name for name in str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";") if name]
    if own.entry not in entries:
        message = f"the source has no __kernel called '{own.entry}'{suggestion(own.entry, entries)}"
        raise WorkloadError([own.place.at("entry").problem(Code.NAME, message)])
    kernel = cl.Kernel(program, own.entry)
    if problems := [*_mismatches(kernel, launch), *_excesses(kernel, device, own)]:
        raise WorkloadError(problems)
    if any(whole % part for whole, part in zip(own.global_size, own.local_size, strict=False)):
        sizes = f"global {list(own.global_size)} is no multiple of local {list(own.local_size)}"
        raise DeviceError(f"{own.place.source.locate((*own.place.path, 'local'))}: {sizes}, which OpenCL C 1.2 needs")
    return kernel


def _located(log: str, own: OwnKernel) -> Iterator[str]:
    """The compiler's log, with the user's file names and lines."""
    # NVIDIA's compiler ignores the #line that follows the defines.
    log = re.sub(r"<kernel>:(\d+)", lambda at: f"{FILE_MARK}:{max(int(at[1]) - len(own.defines) - 1, 1)}", log)
    # Some compilers quote the line themselves.
    quotes = bool(re.search(r"^[\s~]*\^[\s~]*$", log, re.MULTILINE))
    for line in log.splitlines():
        if not line.strip() or _NOT_THE_LOG.match(line):
            continue
        yield printable(_POSITION.sub(lambda at: str(own.locate(int(at[1]), int(at[2]))), line.expandtabs(1)))
        if not quotes and (at := _POSITION.search(line)):
            yield own.locate(int(at[1]), int(at[2])).excerpt()


def _mismatches(kernel: cl.Kernel, launch: OwnLaunch) -> Iterator[Problem]:
    place, count = launch.given.place.at("args"), kernel.num_args
    if count != len(launch.signature):
        yield place.problem(
            Code.SCHEMA, f"{launch.entry} takes {count} arguments, and args has {len(launch.signature)}"
        )
        return
    for position, given in enumerate(launch.signature):
        space, type_name, name = (
            kernel.get_arg_info(position, query)
            for query in (cl.kernel_arg_info.ADDRESS_QUALIFIER, cl.kernel_arg_info.TYPE_NAME, cl.kernel_arg_info.NAME)
        )
        if space == _SPACES.PRIVATE:
            # A typedef's name says nothing of its type, and the driver still checks the size.
            kinds = [_KINDS_OF_TYPES[str(type_name)]] if type_name in _KINDS_OF_TYPES else ["s32", "f32"]
        elif str(type_name).startswith("image"):
            kinds = []
        else:
            kinds = ["local" if space == _SPACES.LOCAL else "tensor"]
        if ("tensor" if isinstance(given, Tensor) else given.kind) not in kinds:
            wanted = " or ".join(_WANTED[kind] for kind in kinds) or "to be a pointer, since tensors are buffers"
            yield place.at(position).problem(Code.SCHEMA, f"the parameter `{type_name} {name}` needs {wanted}")


def _excesses(kernel: cl.Kernel, device: Device, own: OwnKernel) -> Iterator[Problem]:
    queries = cl.kernel_work_group_info
    most, declared = (
        kernel.get_work_group_info(query, device.handle) for query in (queries.WORK_GROUP_SIZE, queries.LOCAL_MEM_SIZE)
    )
    if (items := math.prod(own.local_size)) > most:
        message = f"a work-group has {items} items, and {device.info.name} allows this kernel {most}"
        yield own.place.at("local").problem(Code.LIMIT, message)
    passed = sum(int(each.value) for each in own.arguments if isinstance(each, Literal) and each.kind == "local")
    if declared + passed > device.info.local_bytes:
        has = f"{device.info.name} has {device.info.local_bytes}"
        yield own.place.at("args").problem(Code.LIMIT, f"it needs {declared + passed} bytes of local memory, and {has}")
