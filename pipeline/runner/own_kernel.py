"""Builds a workload's own kernel, and holds its parameters against `args` before a mismatch can crash the driver."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pyopencl as cl

from ..core.errors import BuildError, Code, DeviceError, Problem, Unsupported, WorkloadError, printable, suggestion
from ..generator.own_kernel.images import check_fits
from ..generator.own_kernel.program import FILE_MARK, OwnLaunch, preamble
from ..ir.channels import ORDERS
from ..ir.tensor import Image, Tensor
from ..workload.own_kernel.arguments import Literal
from ..workload.own_kernel.kernels import OwnKernel
from ..workload.schema import SCALARS
from .context import image_format, image_type
from .device import Device

_POSITION = re.compile(rf"{FILE_MARK}:(\d+):(\d+)")
_NOT_THE_LOG = re.compile(r"clBuildProgram failed|Build on <|\(options: |\(source saved as |Device .* failed to build")
_SPACES = cl.kernel_arg_address_qualifier
_KINDS_OF_TYPES = {
    "char": ["s8", "u8"],
    "uchar": ["u8", "s8"],
    "short": ["s16", "u16"],
    # Without cl_khr_fp16, a kernel can take only a half's bits.
    "ushort": ["u16", "s16", "f16"],
    "int": ["s32", "u32"],
    "uint": ["u32", "s32"],
    "long": ["s64", "u64"],
    "ulong": ["u64", "s64"],
    "half": ["f16"],
    "float": ["f32"],
    "image2d_t": ["image"],
    "image1d_buffer_t": ["image_1d"],
}
_VECTOR = re.compile(rf"({'|'.join(_KINDS_OF_TYPES)})(\d+)")
_UNPASSABLE = re.compile(r"image\w+_t|sampler_t|double")
_WANTED = {
    "tensor": "a tensor's name",
    "local": "{local: BYTES}",
    "image": "{image: NAME}",
    "image_1d": "{image: NAME, kind: buffer}",
    **{kind: f"{{{kind}: {'X' if kind.startswith('f') else 'N'}}}" for kind in SCALARS},
}
_ARM_UNEVEN_GROUPS = "-cl-arm-non-uniform-work-group-size"


def argument(literal: Literal) -> Any:
    return cl.LocalMemory(literal.local_bytes) if literal.kind == "local" else literal.array.tobytes()


def check_runs(device: Device, launch: OwnLaunch) -> None:
    """Raises Unsupported if the device lacks what the kernel asks for."""
    own, name = launch.given, device.attached.name
    lacking = [each for each in own.extensions if each not in device.handle.extensions.split()]
    if own.options.standard > _version(device):
        lacking.append("OpenCL C {}.{}".format(*own.options.standard))
    if lacking:
        raise Unsupported(f"{name} cannot run {own.entry}, which needs {' and '.join(lacking)}")
    for image in (each for each in launch.arguments if isinstance(each, Image)):
        check_fits(image, device.info)
        check_fits(image, device.attached)
        if image.is_1d and image.shape[1] > (most := device.handle.image_max_buffer_size):
            raise Unsupported(f"'{image.name}' needs a 1D image of {image.shape[1]} pixels, and {name} allows {most}")
        offered = cl.get_supported_image_formats(device.context, cl.mem_flags.READ_WRITE, image_type(image))
        if image_format(image) not in offered:
            raise Unsupported(f"{name} has no images of CL_{ORDERS[image.shape[2]]} and CL_{image.channel.opencl}")


def build(device: Device, launch: OwnLaunch) -> cl.Kernel:
    own = launch.given
    try:
        # A cached binary would lack the parameters' descriptions.
        program = device.from_source(launch.source, "-cl-kernel-arg-info", *own.options.flags)
    except BuildError as error:
        log = list(_located(str(error), own))
        if "INVALID_BUILD_OPTIONS" in str(error):
            log.insert(0, f"the driver refuses the options {' '.join(own.options.flags)}")
        raise BuildError("\n".join(["the kernel does not build:", *log])) from None
    entries = [name for name in str(program.get_info(cl.program_info.KERNEL_NAMES)).split(";") if name]
    if own.entry not in entries:
        message = f"the source has no __kernel called '{own.entry}'{suggestion(own.entry, entries)}"
        if re.search(rf"\bvoid\s+{re.escape(own.entry)}\s*\(", launch.source):
            message = f"'{own.entry}' was not built as a __kernel; an #if around it may need one of `defines`"
        raise WorkloadError([own.place.at("entry").problem(Code.NAME, message)])
    kernel = cl.Kernel(program, own.entry)
    if problems := [*_mismatches(kernel, launch), *_excesses(kernel, device, own)]:
        raise WorkloadError(problems)
    is_uneven = any(whole % part for whole, part in zip(own.global_size, own.local_size, strict=False))
    if is_uneven and (needer := _needs_even_groups(device, own)):
        sizes = f"global {list(own.global_size)} is no multiple of local {list(own.local_size)}"
        raise DeviceError(f"{own.place.source.locate((*own.place.path, 'local'))}: {sizes}, which {needer} needs")
    return kernel


def _version(device: Device) -> tuple[int, int]:
    found = re.match(r"OpenCL (\d+)\.(\d+)", device.handle.version)
    return (int(found[1]), int(found[2])) if found else (1, 2)


def _needs_even_groups(device: Device, own: OwnKernel) -> str | None:
    if _ARM_UNEVEN_GROUPS in own.options.flags:
        return None
    if own.options.standard < (2, 0):
        return "OpenCL C 1.2"
    return (
        device.attached.name
        if _version(device) >= (3, 0) and not device.handle.non_uniform_work_group_support
        else None
    )


def _located(log: str, own: OwnKernel) -> Iterator[str]:
    """The compiler's log, with the user's file names and lines."""
    # NVIDIA's compiler and Oclgrind ignore the #line that ends the preamble.
    before, locate = preamble(own).count("\n"), own.text.locate
    log = re.sub(r"(?:<kernel>|\binput\.cl):(\d+)", lambda at: f"{FILE_MARK}:{max(int(at[1]) - before, 1)}", log)
    # Some compilers quote the line themselves.
    quotes = bool(re.search(r"^[\s~]*\^[\s~]*$", log, re.MULTILINE))
    # An error in a macro comes once for each use, on PoCL with the name of a temporary file.
    lines = re.sub(r" <Spelling=.*?:\d+>", "", log).splitlines()
    for line in lines if quotes else dict.fromkeys(lines):
        if not line.strip() or _NOT_THE_LOG.match(line):
            continue
        yield printable(_POSITION.sub(lambda at: str(locate(int(at[1]), int(at[2]))), line.expandtabs(1)))
        if not quotes and (at := _POSITION.search(line)):
            yield locate(int(at[1]), int(at[2])).excerpt()


def _mismatches(kernel: cl.Kernel, launch: OwnLaunch) -> Iterator[Problem]:
    place, count = launch.given.place.at("args"), kernel.num_args
    if count != len(launch.signature):
        yield place.problem(
            Code.SCHEMA, f"{launch.entry} takes {count} arguments, and args has {len(launch.signature)}"
        )
        return
    queries = cl.kernel_arg_info
    for position, given in enumerate(launch.signature):
        space, access, type_name, name = (
            kernel.get_arg_info(position, query)
            for query in (queries.ADDRESS_QUALIFIER, queries.ACCESS_QUALIFIER, queries.TYPE_NAME, queries.NAME)
        )
        kinds, parameter = _kinds_for(space, str(type_name)), f"the parameter `{type_name} {name}`"
        vector = _VECTOR.fullmatch(_plain(str(type_name)))
        if not kinds:
            yield place.at(position).problem(Code.SCHEMA, f"{parameter} has a type that args cannot pass")
        elif vector and not _suits(kernel, position, given, _KINDS_OF_TYPES[vector[1]]):
            wanted = f"{{{_KINDS_OF_TYPES[vector[1]][0]}: [...]}} with {vector[2]} numbers"
            yield place.at(position).problem(Code.SCHEMA, f"{parameter} needs {wanted}")
        elif _kind_of(given) not in kinds:
            wanted = _WANTED[kinds[0]] if len(kinds) < len(SCALARS) else "a scalar, such as {s32: N}"
            yield place.at(position).problem(Code.SCHEMA, f"{parameter} needs {wanted}")
        elif isinstance(given, Image) and access != cl.kernel_arg_access_qualifier.READ_ONLY:
            yield place.at(position).problem(Code.SCHEMA, f"{parameter} must be __read_only")
        elif isinstance(given, Literal) and given.kind != "local" and not _has_size(kernel, position, given):
            yield place.at(position).problem(Code.SCHEMA, f"{parameter} does not have {given.array.nbytes} bytes")


def _suits(kernel: cl.Kernel, position: int, given: Tensor | Literal, kinds: list[str]) -> bool:
    """Of a vector's parameter. One number may hold the bits of all its lanes."""
    if not isinstance(given, Literal) or given.kind == "local":
        return False
    return (given.kind in kinds or not isinstance(given.value, tuple)) and _has_size(kernel, position, given)


def _has_size(kernel: cl.Kernel, position: int, given: Literal) -> bool:
    """Only the driver knows that of a typedef."""
    try:
        kernel.set_arg(position, argument(given))
    except cl.Error:
        return False
    return True


def _plain(type_name: str) -> str:
    return re.sub(r"\b(__)?(read_only|write_only|read_write|const)\b", "", type_name).replace("unsigned ", "u").strip()


def _kinds_for(space: object, type_name: str) -> list[str]:
    """The first is the usual one."""
    plain = _plain(type_name)
    if plain in _KINDS_OF_TYPES:
        return _KINDS_OF_TYPES[plain]
    if _UNPASSABLE.fullmatch(plain):
        return []
    if space == _SPACES.PRIVATE:
        # A typedef's name says nothing of its type, and a vector is checked apart.
        return list(SCALARS)
    return ["local" if space == _SPACES.LOCAL else "tensor"]


def _kind_of(given: Tensor | Literal) -> str:
    if isinstance(given, Image):
        return "image_1d" if given.is_1d else "image"
    return "tensor" if isinstance(given, Tensor) else given.kind


def _excesses(kernel: cl.Kernel, device: Device, own: OwnKernel) -> Iterator[Problem]:
    queries = cl.kernel_work_group_info
    most, declared = (
        kernel.get_work_group_info(query, device.handle) for query in (queries.WORK_GROUP_SIZE, queries.LOCAL_MEM_SIZE)
    )
    if (items := math.prod(own.local_size)) > most:
        message = f"a work-group has {items} items, and {device.info.name} allows this kernel {most}"
        yield own.place.at("local").problem(Code.LIMIT, message)
    passed = sum(each.local_bytes for each in own.arguments if isinstance(each, Literal))
    if declared + passed > device.info.local_bytes:
        has = f"{device.info.name} has {device.info.local_bytes}"
        yield own.place.at("args").problem(Code.LIMIT, f"it needs {declared + passed} bytes of local memory, and {has}")
