"""The exported C library under a caller who errs, a driver that fails, and devices that do not fit."""

import re
from dataclasses import replace

import pytest
from pyopencl import device_info, kernel_work_group_info, platform_info

from aclrun.runner.context import retargeted
from aclrun.targets import built_in
from tests.support.devices import DESCRIBED, NVIDIA, posing_as
from tests.support.exports import build, export, index_of, run
from tests.support.front_end import ROOT
from tests.support.running import op, tensor, workload
from tests.support.tensor_cores import with_strategy

OK, BAD_ARGUMENT, NO_DEVICE, UNFIT_DEVICE, BAD_WEIGHTS, OUT_OF_MEMORY, DRIVER_FAILED = range(7)
TENSORS = {"x": tensor(64, 64, dtype="f16"), "w": tensor(64, 64, dtype="f16", const=True)}
PRODUCT = workload(TENSORS, op("matmul", "x", "w", out="y"))
THROUGH_IMAGE = workload(
    TENSORS, op("reshape_rhs", "w", n0=4, k0=4, export_to_cl_image=True), op("matmul", "x", "_", out="y")
)
MALI = replace(built_in()["mali-g610"], image_limits=None, image_pitch=None)
HALF_PRODUCT = workload(TENSORS, op("matmul", "x", "w", precision="f16", out="y"))
SOFTMAX = workload({"x": tensor(3, 512)}, op("softmax", "x", out="y"))
STATEFUL = workload(
    {"x": tensor("T", 4), "filled": tensor(9, 4, state=True, fill=1), "drawn": tensor(4, state=True)},
    op("update", "filled", "x", 1, out="y"),
    sizes={"T": 5},
)


def caller_of(folder, device):
    program = build(folder, ROOT / "tests/support/caller.c")

    def call(*words, **variables):
        done = run(program, index_of(device), *words, cwd=program.parent, variables=variables)
        assert done.returncode == 0, f"it crashed or leaked: {done.stderr}"
        return done.stdout

    return call


@pytest.fixture(scope="module")
def call(tmp_path_factory, device):
    target = replace(posing_as(device, "small_gpu").info, image_pitch=None)
    folder = export(THROUGH_IMAGE, tmp_path_factory.mktemp("caller") / "out", target=target)
    # The first kernel takes the route of Hopper's, through a second build.
    text, count = re.subn(r"(\{SOURCE_0, \d+), NULL", r'\1, "sm_90a"', (folder / "program.h").read_text())
    assert count == 1
    (folder / "program.h").write_text(text)
    return caller_of(folder, device)


@pytest.mark.parametrize("has_state", [False, True], ids=["image", "sizes and state"])
def test_any_call_may_fail_with_a_message_and_no_leak(has_state, request, tmp_path, device):
    if has_state:
        call = caller_of(export(STATEFUL, tmp_path / "out", target=device.info), device)
    else:
        call = request.getfixturevalue("call")
    *failed, last = [tuple(map(int, line.split())) for line in call("faults").splitlines()]
    assert last == (OK, 0, False)
    assert all(held == 0 and has_message == (status != OK) for status, held, has_message in failed)
    assert {NO_DEVICE, BAD_WEIGHTS, OUT_OF_MEMORY, DRIVER_FAILED} <= {status for status, *_ in failed}


def test_any_call_may_fail_around_the_cache(tmp_path, device):
    """The first runs that get far enough write the entry, and the later ones read it."""
    call = caller_of(
        export(workload({"x": tensor(4)}, op("relu", "x", out="y")), tmp_path / "out", target=device.info), device
    )
    outcomes = [tuple(map(int, line.split())) for line in call("faults", CACHE="kept").splitlines()]
    assert all(held == 0 and has_message == (status != OK) for status, held, has_message in outcomes)
    kept = list((tmp_path / "out/kept").iterdir())
    assert {path.suffix for path in kept} == {".aclrun"}
    # A device that fails to answer is left out, so another may get its index, and entries of its own.
    own = {path.name for path in kept if path.read_bytes().splitlines()[2].decode() == device.info.name}
    # On a CPU that is newer than its driver, the trial of its instructions has an entry too.
    call("use", CACHE="clean")
    assert own == {path.name for path in (tmp_path / "out/clean").iterdir()} != set()


def test_a_callers_mistakes_are_explained(call):
    said = call("misuse")
    for expected in (
        f"no options: {BAD_ARGUMENT} the options",
        f"no weights: {BAD_ARGUMENT} set either",
        f"no such file: {BAD_WEIGHTS} cannot read none.bin: No such file",
        f"no such device: {NO_DEVICE} no OpenCL device matches 'abacus'",
        f"no instance: {BAD_ARGUMENT} the instance is NULL",
        f"no instance to size: {BAD_ARGUMENT} the instance or the name is NULL",
        f"no instance to reset: {BAD_ARGUMENT} the instance is NULL",
        f"no size: {BAD_ARGUMENT} the instance or the name is NULL",
        f"no tensor: {BAD_ARGUMENT} the instance, the name or the tensor is NULL",
        f"created: {OK} \n",
        f"no error: {BAD_ARGUMENT} \n",
        f"no input: {BAD_ARGUMENT} the input 'x' has not been set",
        f"no run: {BAD_ARGUMENT} there is no output before",
        f"no such name: {BAD_ARGUMENT} no input is called 'y'",
        f"no data: {BAD_ARGUMENT} the instance, the name or the data is NULL",
        f"no address: {BAD_ARGUMENT} the instance, the name or the data is NULL",
        f"no run to map: {BAD_ARGUMENT} there is no output before",
        f"no times: {BAD_ARGUMENT} the instance or the place for the times is NULL",
        f"too short: {BAD_ARGUMENT} the input 'x' has 8192 bytes, not 8191",
        f"own context: {OK} \n",
        f"too few weights: {BAD_WEIGHTS} the weights are cut short",
        f"two choices: {BAD_ARGUMENT} `device` cannot go with",
    ):
        assert expected in said


@pytest.mark.parametrize(
    ("fact", "value", "message"),
    [
        (device_info.MAX_WORK_GROUP_SIZE, 2, "items, and the device allows 2"),
        (device_info.MAX_WORK_ITEM_SIZES, 2, "along axis 0, and the device allows 2"),
        (device_info.GLOBAL_MEM_SIZE, 9999, "bytes, and the device has 9999"),
        (device_info.MAX_MEM_ALLOC_SIZE, 99, "a buffer takes 8192 bytes, and the device allows 99"),
        (device_info.IMAGE_SUPPORT, 0, "the kernels read images"),
        (device_info.IMAGE2D_MAX_WIDTH, 3, "pixels, and the device allows 3 x"),
        (kernel_work_group_info.WORK_GROUP_SIZE, 2, "the driver allows that kernel 2"),
        (device_info.LOCAL_MEM_SIZE, 99, "needs 100 bytes of local memory, and the device has 99"),
    ],
)
def test_a_device_with_a_lower_limit_does_not_fit(call, fact, value, message):
    said = call("use", f"{fact}={value}", f"{kernel_work_group_info.LOCAL_MEM_SIZE}=100")
    assert said.startswith(f"used: {UNFIT_DEVICE} the kernels were made for small_gpu")
    assert message in said


@pytest.mark.parametrize(
    ("given", "target", "facts", "message"),
    [
        (with_strategy(PRODUCT, "hopper"), NVIDIA, {0x4000: 10}, "compute capability 9, and the card has 10"),
        (with_strategy(PRODUCT, "mma"), NVIDIA, {0x4000: 7}, "compute capability 8 or later, and the card has 7"),
        (PRODUCT, DESCRIBED["avx2"], {device_info.TYPE: 4}, "the kernels need a CPU"),
        (
            THROUGH_IMAGE,
            replace(DESCRIBED["mobile"], image_limits=(4096, 4096), image_pitch=64),
            {device_info.EXTENSIONS: "none"},
            "cl_khr_image2d_from_buffer",
        ),
        (HALF_PRODUCT, MALI, {device_info.EXTENSIONS: "none"}, "need cl_khr_fp16"),
        (SOFTMAX, MALI, {device_info.EXTENSIONS: "cl_khr_subgroups_more"}, "need cl_khr_subgroups"),
    ],
    ids=["hopper", "mma", "cpu", "image over a buffer", "f16", "sub-groups"],
)
def test_a_device_of_another_kind_does_not_fit(given, target, facts, message, tmp_path, device):
    facts = {platform_info.NAME: "NVIDIA CUDA", **facts}
    call = caller_of(export(given, tmp_path / "out", target=target), device)
    said = call("use", *(f"{fact}={value}" for fact, value in facts.items()))
    assert said.startswith(f"used: {UNFIT_DEVICE}")
    assert message in said


def test_sub_groups_must_hold_a_work_group(tmp_path, device):
    """Macros stand in for the extension. They give the trial sub-groups of any size."""
    folder = export(SOFTMAX, tmp_path / "out", target=MALI)
    text = (folder / "program.h").read_text()
    for size, said in ((16, f"used: {OK} "), (8, "need sub-groups of 16 work items")):
        first = f"(get_local_id(0) / {size} * {size})"
        macros = (
            f"get_sub_group_size() {size}",
            f"get_sub_group_local_id() (get_local_id(0) % {size})",
            f"sub_group_broadcast(x, id) (uint)({first} + (id))",
            f"sub_group_reduce_add(x) (float)({size} * {first} + {size * (size - 1) // 2})",
            f"sub_group_reduce_max(x) (float)({first} + {size - 1})",
        )
        lines = "".join(f"#undef {macro.partition('(')[0]}\\n#define {macro}\\n" for macro in macros)
        (folder / "program.h").write_text(text.replace("#pragma OPENCL EXTENSION cl_khr_subgroups : enable", lines))
        assert said in caller_of(folder, device)("use", f"{device_info.EXTENSIONS}=cl_khr_subgroups")


def test_directives_reach_the_kernels_head(call):
    body = "{\n\t//^.maxnreg 64\n\t{ ret; }\n\t//^.minnctapersm 2\n}"
    ptx, directives = f".func f() {{}}\n.entry run()\n{body}", ".maxnreg 64\n.minnctapersm 2\n"
    assert call("retarget", ptx) == retargeted(ptx, "sm_90a") == f".func f() {{}}\n.entry run()\n{directives}{body}"


def test_ptx_is_retargeted_and_uncovered(call):
    ptx = "// a\n.version 8.4\n.target sm_90, texmode_independent\n\t//@wgmma.fence;\n//@"
    assert call("retarget", ptx) == "// a\n.version 8.4\n.target sm_90a, texmode_independent\n\twgmma.fence;\n"
