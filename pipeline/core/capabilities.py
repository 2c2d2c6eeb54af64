"""What a device may offer beyond OpenCL C 1.2. A launch lists those that it requires, by name."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Capability:
    name: str
    text: str
    """What a message calls it."""
    implies: tuple[str, ...] = ()
    compute_capability: tuple[int, int] = (0, 0)
    """NVIDIA's least and most major number; 0 is no limit."""
    driver: int = 0
    """The least major number of NVIDIA's driver."""
    has_plain_definition: bool = False
    """kernels/include/plain/ has one, over which a stand-in runs what its driver lacks."""
    is_past_c12: bool = False
    """Compilers may hide it in OpenCL C 1.2, which they take unless a build option names a later version."""

    def suits(self, compute_capability: int) -> bool:
        least, most = self.compute_capability
        return least <= compute_capability <= (most or compute_capability)


CPU = Capability("cpu", "a CPU")
INT64 = Capability("int64", "64-bit integers")
F16 = Capability("f16", "f16 arithmetic", has_plain_definition=True)
SUB_GROUPS = Capability("sub_groups", "cl_khr_subgroups", has_plain_definition=True, is_past_c12=True)
IMAGES = Capability("images", "images")
IMAGE_OVER_BUFFER = Capability("image_over_buffer", "cl_khr_image2d_from_buffer")
ORDERED_ATOMICS = Capability("ordered_atomics", "atomics that order memory between work-groups")
PTX = Capability("ptx", "inline PTX")
MMA = Capability("mma", "the tensor cores' mma.sync", (PTX.name,), (8, 0))
# The assembler of CUDA 12.9 refuses so much shared memory, and that of CUDA 13 came with driver 580.
HOPPER = Capability("hopper", "Hopper's wgmma and TMA", (PTX.name,), (9, 9), driver=580)
HOPPER_SHARED_BYTES = 226 * 1024
"""The card gives a work-group 227 KiB, but a kernel that asks the OpenCL driver for all of them does not build."""
MATRIX_UNITS = (HOPPER, MMA)
DOT_PRODUCTS = (
    Capability("vnni512", "AVX-512 VNNI", ("pmaddwd512", "pmaddwd256")),
    Capability("pmaddwd512", "AVX-512's pmaddwd", ("pmaddwd256",)),
    Capability("pmaddwd256", "AVX2's pmaddwd"),
    Capability("sdot", "Arm's sdot instruction"),
    Capability("dp4a", "NVIDIA's dp4a instruction", (PTX.name,)),
    Capability("arm_dot", "cl_arm_integer_dot_product_int8", has_plain_definition=True),
    Capability("khr_dot", "cl_khr_integer_dot_product", has_plain_definition=True, is_past_c12=True),
)

_ALL = (CPU, INT64, F16, SUB_GROUPS, IMAGES, IMAGE_OVER_BUFFER, ORDERED_ATOMICS, PTX, *MATRIX_UNITS, *DOT_PRODUCTS)
BY_NAME = {each.name: each for each in _ALL}


def with_implied(names: set[str]) -> frozenset[str]:
    """Names that are no capability's, such as that of the portable dot product, are left out."""
    known = names & BY_NAME.keys()
    return frozenset(known.union(*(BY_NAME[name].implies for name in known)))


def needs_latest_c(names: Iterable[str]) -> bool:
    return any(BY_NAME[name].is_past_c12 for name in names)
