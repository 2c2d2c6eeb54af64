"""Runs a program one kernel at a time, and checks each against what it really read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ..core.dtypes import Array
from ..core.results import ErrorMap
from ..core.tensor import Tensor
from ..generator.program import Kernel, assemble
from ..planner.graph import Graph
from ..runner.executable import Executable
from .comparison import Comparison, Tolerance, compare_group, compare_known
from .diagnosis import UNWRITTEN, Diagnosis
from .reference import end_to_end

# Any one pattern could be the right answer. An element that is never written cannot match both.
_CHECKED_POISON = UNWRITTEN
_PRODUCTION_POISON = 0x7B


@dataclass
class Verdict:
    comparisons: dict[Kernel, Comparison] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error_map: ErrorMap | None = None

    def fail(self, headline: str, comparison: Comparison) -> None:
        diagnosis = Diagnosis(comparison)
        self.failures.append(f"{headline}: {diagnosis.explanation()}")
        self.error_map = self.error_map or diagnosis.error_map()


def poison(executable: Executable) -> None:
    """Overwrites all that a run writes, ahead of the production runs."""
    for tensor in dict.fromkeys(tensor for launch in executable.per_run for tensor in launch.writes):
        executable.fill(tensor, _PRODUCTION_POISON)


def verify(
    executable: Executable,
    graph: Graph,
    inputs: Mapping[Tensor, Array],
    produced: Mapping[Tensor, Array],
    answers: Mapping[Tensor, Array],
    tolerance: Tolerance | None,
) -> Verdict:
    """`produced` has the outputs of a production run, which must equal the checked run's bit for bit."""
    verdict = Verdict()
    unrounded = end_to_end(graph, inputs) if answers else {}
    kernels = executable.program.kernels
    arrays = dict(inputs)
    readers = Counter(tensor for kernel in kernels for tensor in kernel.group.inputs)
    for kernel in kernels:
        group = kernel.group
        arrays |= _run_poisoned(executable, kernel)
        comparison = verdict.comparisons[kernel] = _judged(executable, kernel, arrays, tolerance, verdict)
        if comparison.wrong:
            verdict.fail(f"{kernel.name} disagrees with numpy", comparison)
        if comparison.unchecked:
            count = f"{comparison.unchecked} of {comparison.elements} elements"
            verdict.warnings.append(f"{kernel.name}: {count} lie too near a pole or an overflow to be checked")
        for tensor in group.stored:
            if tensor in answers:
                known = compare_known(group, arrays, tensor, answers[tensor], unrounded[tensor], tolerance)
                if known.wrong:
                    verdict.fail("expect.values is not met", known)
        readers.subtract(group.inputs)
        for tensor in (*group.inputs, *group.stored):
            if not readers[tensor] and tensor not in produced:
                del arrays[tensor]
    for tensor, array in produced.items():
        if (
            tensor in answers
            and tensor in inputs
            and not np.allclose(array, answers[tensor].astype(array.dtype), 0, 0, True)
        ):
            verdict.failures.append(f"expect.values is not met: the input '{tensor.name}' has other values")
        if not verdict.failures and not np.array_equal(_bits(array), _bits(arrays[tensor])):
            causes = "an element is never written, or the kernel has a race"
            verdict.failures.append(f"'{tensor.name}' differs between two runs on the same inputs: {causes}")
    return verdict


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _run_poisoned(executable: Executable, kernel: Kernel) -> dict[Tensor, Array]:
    for launch in kernel.launches:
        for tensor in launch.writes:
            executable.fill(tensor, _CHECKED_POISON)
    executable.run(kernel.launches)
    return {tensor: executable.read(tensor) for tensor in kernel.group.stored}


def _judged(
    executable: Executable,
    kernel: Kernel,
    arrays: Mapping[Tensor, Array],
    tolerance: Tolerance | None,
    verdict: Verdict,
) -> Comparison:
    """The bound on a sum assumes that signs do not follow position. A near miss is retried on shuffled data."""
    group = kernel.group
    first = compare_group(group, arrays, tolerance)
    if not first.wrong or tolerance or not group.root or compare_group(group, arrays, None, wide=True).wrong:
        return first
    alone = Executable(executable.device, lambda _: assemble([kernel], (*group.inputs, *group.stored)))
    alone.allocate()
    random = np.random.default_rng(0)
    shuffled = {
        tensor: random.permuted(arrays[tensor]) if tensor.dtype.is_float else arrays[tensor] for tensor in group.inputs
    }
    for tensor, array in shuffled.items():
        alone.write(tensor, array)
    second = compare_group(group, shuffled | _run_poisoned(alone, kernel), None)
    if second.wrong:
        return first
    verdict.warnings.append(f"{kernel.name}: the data is ordered along the sum, so it passed only once shuffled")
    return second
