"""Which tensors share device memory, and for how long constants hold theirs."""

import itertools
import weakref

import numpy as np
import pytest

import aclrun
from aclrun.generator.generate import generate
from aclrun.generator.program import used_by, written_by
from aclrun.runner.device import Device
from benchmarks.device_memory import GOAL, footprint
from tests.support.devices import DESCRIBED, NVIDIA
from tests.support.graphs import random_graph
from tests.support.running import op, plan_of, tensor, verified, workload

DEVICES = [*DESCRIBED.values(), NVIDIA]


def layers(rows, widths, dtype="f32", scaled=False):
    """Dense layers. `scaled` weights pass through a kernel on constants before they are packed."""
    tensors, ops = {"h0": tensor(rows, widths[0], dtype=dtype)}, []
    for at, shape in enumerate(itertools.pairwise(widths)):
        tensors[f"w{at}"] = tensor(*shape, dtype=dtype, const=True)
        tensors[f"b{at}"] = tensor(shape[1], dtype=dtype, const=True)
        ops += [op("mul", f"w{at}", 0.25)] * scaled
        ops += [op("matmul", f"h{at}", "_" if scaled else f"w{at}"), op("add", "_", f"b{at}", out=f"h{at + 1}")]
    return workload(tensors, *ops)


def test_a_chain_alternates_between_two_buffers():
    plan = plan_of(workload({"x": tensor(100)}, op("neg", "x"), *[op("exp")] * 20), fuse=False)
    the_input = 1
    assert generate(plan, DESCRIBED["avx2"]).buffer_bytes == (400,) * (the_input + 2)


@pytest.mark.parametrize("seed", range(14))
def test_tensors_share_a_buffer_only_if_never_alive_together(seed):
    plan = plan_of(random_graph(seed, 25, (3, 70, 70), matmuls=0.2), fuse=seed % 2 == 0)
    program = generate(plan, DEVICES[seed // 2])
    uses = {}
    for time, used in enumerate([*(each.arguments for each in program.launches), plan.graph.outputs.values()]):
        for argument in set(used) - program.transient:
            uses.setdefault(argument, []).append(time)
    assert all(used.nbytes <= program.bytes_for(used) for used in uses)
    for first, second in itertools.combinations(uses, 2):
        if program.buffer_of[first] == program.buffer_of[second]:
            assert not any(each.const or each in plan.graph.inputs for each in (first, second))
            assert max(uses[first]) < min(uses[second])


@pytest.mark.parametrize("info", DEVICES, ids=lambda info: info.name)
def test_the_setup_has_each_constant_when_it_needs_it_and_leaves_none_staged(info):
    program = generate(plan_of(layers(64, [128, 512, 128, 256], "f16", scaled=True), fuse=False), info)
    held = set()
    for step in program.setup:
        held.update(step.uploads, written_by(step.launches))
        assert held.issuperset(used_by(step.launches))
        assert len(held & program.transient) <= 2
        held.difference_update(step.releases)
    assert program.transient
    assert not held & program.transient
    launched = [launch for step in program.setup for launch in step.launches]
    assert sorted(launched, key=id) == sorted((launch for launch in program.launches if launch.once), key=id)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("info", "dtype", "rows"), [(DESCRIBED["avx2"], "f32", 128), (NVIDIA, "f16", 4096)])
def test_a_model_takes_its_weights_once_and_little_besides(info, dtype, rows, scaled):
    found = footprint(plan_of(layers(rows, [384, 384, *[1536, 384] * 4, 384], dtype, scaled)), info)
    itemsize = 4 if dtype == "f32" else 2
    assert found.live == rows * (384 + 1536 + 384) * itemsize
    assert found.weights == (2 * 385 * 384 + 4 * (385 * 1536 + 1537 * 384)) * itemsize
    assert 1 <= found.ratio <= GOAL


def test_a_compiled_model_holds_what_its_program_says(device, monkeypatch):
    class Allocation:
        pass

    held, totals, allocate = weakref.WeakKeyDictionary(), [], Device.allocate

    def counted(self, size):
        buffer = allocate(self, size)
        buffer.token = Allocation()
        held[buffer.token] = size
        totals.append(sum(held.values()))
        return buffer

    monkeypatch.setattr(Device, "allocate", counted)
    program = aclrun.compile(SMALL)._loaded.executable.program
    assert program.transient
    assert (max(totals), totals[-1]) == (program.peak_bytes, program.resident_bytes)


SMALL = layers(64, [96, 96, 96], scaled=True)


def test_staged_constants_are_verified(device):
    verified(SMALL, device)


def test_a_staged_constant_can_be_replaced_and_comes_back(device):
    model = aclrun.compile(SMALL)
    x, eye, zeros = np.ones((64, 96)), np.eye(96), np.zeros(96)
    declared = model(h0=x)["h2"]
    assert (model(h0=x, w0=4 * eye, w1=8 * eye, b0=zeros, b1=zeros)["h2"] == 2).all()
    assert (model(h0=x, w1=0 * eye, b1=zeros + 3)["h2"] == 3).all()
    assert (model(h0=x)["h2"] == declared).all()
