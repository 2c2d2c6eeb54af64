"""Which operators share a kernel, and why others do not. No device is needed."""

import pytest

from aclrun.ir import expr
from aclrun.planner.fusion import MOST_OPERATORS, MOST_TENSORS
from aclrun.planner.lowering import lower
from tests.support.graphs import assert_sound, random_graph
from tests.support.running import op, plan_of, tensor, workload

SQUARES = {"x": tensor(8, 8), "w": tensor(8, 8), "b": tensor(8)}


def ops_of(plan):
    return [group.ops for group in plan.groups]


def stored_by(group):
    return [stored.name for stored in group.stored]


def test_a_diamond_is_one_kernel_that_computes_its_top_once():
    given = workload(SQUARES, op("exp", "x", out="e"), op("neg", out="n"), op("abs", "e"), op("mul", "_", "n"))
    (group,) = plan_of(given).groups
    nodes = expr.walk(store.value for store in lower(group).stores)
    assert stored_by(group) == ["out"]
    assert [node.primitive for node in nodes if isinstance(node, expr.Apply)].count("exp") == 1


def test_prologues_and_an_epilogue_join_the_product():
    prologues = op("relu", "x", out="left"), op("mul", "w", "b", out="right")
    given = workload(SQUARES, *prologues, op("matmul", "left", "right"), op("add", "_", "b"), op("gelu"))
    (group,) = plan_of(given).groups
    assert group.ops == ("relu", "mul", "matmul", "add", "gelu")
    assert stored_by(group) == ["out"]


def test_a_smaller_branch_of_the_epilogue_is_fused_too():
    given = workload(SQUARES, op("exp", "b", out="scale"), op("matmul", "x", "w"), op("mul", "_", "scale"))
    assert ops_of(plan_of(given)) == [("exp", "matmul", "mul")]


def test_one_kernel_stores_several_outputs():
    ops = op("matmul", "x", "w", out="sum"), op("relu", out="y"), op("cast", "sum", to="s8", out="q")
    (group,) = plan_of(workload(SQUARES, *ops, outputs=["sum", "y", "q"])).groups
    assert stored_by(group) == ["sum", "y", "q"]


def test_independent_outputs_of_one_shape_share_a_kernel():
    given = workload(SQUARES, op("exp", "x", out="p"), op("neg", "w", out="q"), outputs=["p", "q"])
    assert ops_of(plan_of(given)) == [("exp", "neg")]


def test_work_on_constants_runs_first_and_is_not_counted():
    tensors = SQUARES | {"w": tensor(8, 8, const=True)}
    plan = plan_of(workload(tensors, op("relu", "x", out="r"), op("exp", "w"), op("neg"), op("matmul", "r", "_")))
    assert [(group.ops, group.const) for group in plan.groups] == [(("exp", "neg"), True), (("relu", "matmul"), False)]
    assert plan.kernel_count == 1
    assert "constants alone" in plan.groups[1].cuts[0]


def test_a_feed_forward_block_is_two_kernels():
    first = op("matmul", "x", "w"), op("add", "_", "b"), op("gelu", out="hidden")
    plan = plan_of(workload(SQUARES, *first, op("matmul", "_", "w"), op("add", "_", "b"), op("add", "_", "x")))
    assert ops_of(plan) == [("matmul", "add", "gelu"), ("matmul", "add", "add")]
    (cut,) = plan.groups[1].cuts
    assert "'hidden'" in cut
    assert "one main loop" in cut


def test_a_gated_unit_is_two_kernels():
    ops = op("matmul", "x", "w"), op("silu", out="gate"), op("matmul", "w", "x"), op("mul", "_", "gate")
    assert ops_of(plan_of(workload(SQUARES, *ops))) == [("matmul", "silu"), ("matmul", "mul")]


def test_outputs_of_different_shapes_are_cut():
    plan = plan_of(workload(SQUARES, op("exp", "b", out="e"), op("add", "x", "e", out="y"), outputs=["e", "y"]))
    assert ops_of(plan) == [("exp",), ("add",)]
    assert "one shape" in plan.groups[1].cuts[0]


def test_what_several_kernels_read_is_made_once():
    tensors = {"x": tensor(4, 8), "w": tensor(8, 16), "v": tensor(8, 32)}
    ops = op("exp", "x", out="e"), op("matmul", "e", "w", out="p"), op("matmul", "e", "v", out="q")
    plan = plan_of(workload(tensors, *ops, outputs=["p", "q"]))
    assert ops_of(plan) == [("exp",), ("matmul",), ("matmul",)]
    assert all("several kernels" in group.cuts[0] for group in plan.groups[1:])


@pytest.mark.parametrize("first", [op("neg", "x"), op("matmul", "x", "w")], ids=["alone", "after a product"])
def test_a_long_chain_is_cut_at_the_cap_on_operators(first):
    plan = plan_of(workload(SQUARES, first, *[op("neg")] * (2 * MOST_OPERATORS)))
    assert_sound(plan)
    assert len(plan.groups) == 3
    assert all(f"{MOST_OPERATORS} operators" in group.cuts[0] for group in plan.groups[1:])


@pytest.mark.parametrize("many", ["inputs", "outputs"])
def test_many_tensors_are_cut_at_the_cap_on_arguments(many):
    names = [f"t{number}" for number in range(MOST_TENSORS + 10)]
    if many == "inputs":
        given = workload(SQUARES | dict.fromkeys(names, tensor(8)), op("neg", "x"), *(op("add", "_", t) for t in names))
    else:
        given = workload(SQUARES, *(op("neg", "x", out=name) for name in names), outputs=names)
    plan = plan_of(given)
    assert_sound(plan)
    assert len(plan.groups) == 2
    assert f"{MOST_TENSORS} tensors" in plan.groups[1].cuts[0]


def test_an_operator_that_no_output_needs_is_dropped_with_a_warning():
    plan = plan_of(workload(SQUARES, op("exp", "x"), op("neg", "x")))
    assert ops_of(plan) == [("neg",)]
    assert "exp" in plan.graph.warnings[0]


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.slow
def test_random_graphs_get_an_acyclic_plan_that_covers_them(seed):
    given = random_graph(seed, 400 if seed % 10 == 0 else seed, (2, 5, 5), matmuls=(0, 0.02, 0.25)[seed % 3])
    fused, apart = plan_of(given), plan_of(given, fuse=False)
    assert_sound(fused)
    assert_sound(apart)
    assert len(fused.groups) <= len(apart.groups) == len(given["ops"])
