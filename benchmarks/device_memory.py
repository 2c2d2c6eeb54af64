"""A workload's device memory against its weights and live tensors: python -m benchmarks.device_memory FILE..."""

import argparse
import sys
from dataclasses import dataclass
from itertools import accumulate

from aclrun.cli.options import overrides
from aclrun.core.device import DeviceInfo
from aclrun.core.limits import describe_bytes
from aclrun.generator.generate import generate
from aclrun.ir.tensor import Tensor
from aclrun.planner.fusion import make_plan
from aclrun.planner.graph import build_graph
from aclrun.planner.groups import Plan
from aclrun.runner.discovery import select
from aclrun.suite.collection import single_case

GOAL = 1.5


@dataclass(frozen=True)
class Footprint:
    """Bytes. The first two follow from the plan alone, so padding and helper launches count against the ratio."""

    weights: int
    live: int
    lasting: int
    peak: int

    @property
    def ratio(self) -> float:
        """What the peak holds besides the weights, over the largest set of live tensors."""
        return (self.peak - self.weights) / self.live


def footprint(plan: Plan, device: DeviceInfo) -> Footprint:
    """The weights are the constants that the kernels of a run are given, before any packing."""
    program = generate(plan, device)
    groups = [group for group in plan.groups if not group.const]
    weights = {tensor for group in groups for tensor in group.inputs if tensor.const}
    return Footprint(
        sum(tensor.nbytes for tensor in weights), _most_alive(plan), program.resident_bytes, program.peak_bytes
    )


def _most_alive(plan: Plan) -> int:
    """A tensor lives from the kernel that stores it to the last that reads it. Inputs stay for the next run."""
    end = len(plan.groups)
    spans: dict[Tensor, list[int]] = {tensor: [0, end] for tensor in plan.graph.inputs}
    for time, used in enumerate([*((*g.inputs, *g.stored) for g in plan.groups), plan.graph.outputs.values()]):
        for tensor in used:
            span = spans.setdefault(tensor, [time, time])
            span[1] = max(span[1], time)
    changes = [0] * (end + 2)
    for tensor, (first, last) in spans.items():
        if not tensor.const:
            changes[first] += tensor.nbytes
            changes[last + 1] -= tensor.nbytes
    return max(*accumulate(changes), 1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.device_memory", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE", help="workloads")
    parser.add_argument("--set", action="append", metavar="NAME=VALUE", help="pin a parameter")
    parser.add_argument("--device", help="as for aclrun run")
    options = parser.parse_args()
    print("| workload | weights | largest live set | lasting | peak | ratio |\n|---|---|---|---|---|---|")
    ratios = []
    for file in options.files:
        plan = make_plan(build_graph(single_case(file, overrides(options.set))))
        found = footprint(plan, select(options.device).info)
        sizes = map(describe_bytes, (found.weights, found.live, found.lasting, found.peak))
        print(f"| {file} | {' | '.join(sizes)} | {found.ratio:.2f} |")
        ratios.append(found.ratio)
    sys.exit(max(ratios) > GOAL)


if __name__ == "__main__":
    main()
