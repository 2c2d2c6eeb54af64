"""A planned case on a device, ready to be called."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
from numpy.typing import ArrayLike

from .core.errors import Code, Refusal, UsageError, WorkloadError, suggestion
from .core.limits import describe_bytes
from .generator.generate import Chooser, generate
from .generator.own_kernel import own_program, passed_intermediates
from .generator.program import Program
from .ir.dtypes import Array
from .ir.tensor import Tensor
from .planner.groups import Plan
from .runner.device import Device
from .runner.environment import refuse_after_fork
from .runner.executable import Executable
from .runner.fallback import Fallback, KernelBuildError
from .runner.ranking import shares_host_memory
from .runner.records import tuned_choice
from .verifier.reference import end_to_end
from .workload.arrays import convert, natural_dtype
from .workload.cases import Case
from .workload.inputs import Input


class Loaded:
    """Built and allocated, with the declared data on the device and the work on constants done."""

    def __init__(
        self,
        case: Case,
        plan: Plan,
        device: Device,
        spare_bytes: int = 0,
        choose: Chooser | None = None,
        guarded: bool = True,
    ) -> None:
        """`spare_bytes` is the host memory that the caller will need besides. Verification needs `guarded`.

        What `choose` picks has to build. Without it, a kernel that does not gives way to its next candidate.
        """
        self.plan = plan
        own = own_program(case.kernel, plan.graph) if case.kernel else None
        self._intermediates = passed_intermediates(own, plan.graph) if own else []
        fallback = Fallback(tuned_choice)
        with limits_located(case):
            while True:
                try:
                    self.executable = Executable(
                        device, lambda info: own or generate(plan, info, choose or fallback), guarded
                    )
                    break
                except KernelBuildError as failure:
                    if choose:
                        raise
                    fallback.pass_over(failure)
            program = self.executable.program
            used = used_inputs(case, plan, program)
            shared = program.peak_bytes if shares_host_memory(device.handle) else 0
            check_host_memory(sum(given.tensor.nbytes for given in used) + shared + spare_bytes)
        self.inputs = {given.tensor: given.data() for given in used}
        self.warnings = (*(warning for given in used for warning in given.warnings), *fallback.warnings)
        self.inputs |= self.intermediates(self.inputs)
        self.executable.prepare(self.inputs)

    def intermediates(self, inputs: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
        """The reference values of those that a workload's own kernel takes as arguments."""
        if not self._intermediates:
            return {}
        values = end_to_end(self.plan.graph, inputs, self._intermediates)
        with np.errstate(over="ignore"):
            return {tensor: np.asarray(values[tensor], tensor.dtype.numpy, order="C") for tensor in self._intermediates}

    def outputs(self) -> dict[Tensor, Array]:
        return {tensor: self.executable.read(tensor) for tensor in self.plan.graph.outputs.values()}


@contextmanager
def limits_located(case: Case) -> Iterator[None]:
    """Turns a refusal of the case's size into an error at its tensors."""
    try:
        yield
    except Refusal as refusal:
        raise WorkloadError([case.place.at("tensors").problem(refusal.code, refusal.message, key=True)]) from None


def used_inputs(case: Case, plan: Plan, program: Program) -> list[Input]:
    read = {*program.buffer_of, *(tensor for group in plan.groups for tensor in group.inputs)}
    return [given for given in case.inputs.values() if given and given.tensor in read]


def check_host_memory(needed: int) -> None:
    if needed > (available := psutil.virtual_memory().available):
        need = f"this case needs about {describe_bytes(needed)} of host memory"
        raise Refusal(Code.LIMIT, f"{need}, and {describe_bytes(available)} are free")


class Model:
    """A compiled workload, made by `aclrun.compile`. Calls from several threads take turns."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded
        self._declared = {tensor.name: tensor for tensor in loaded.plan.graph.inputs}
        self._read_by_setup = {tensor for step in loaded.executable.program.setup for tensor in step.uploads}
        self._replaced: set[Tensor] = set()
        self._turn = threading.Lock()
        # A driver may finish a build only at the first launch.
        loaded.executable.run(loaded.executable.per_run)

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, np.ndarray[Any, Any]]:
        """Runs once, unverified, and returns the outputs by name. Inputs left out keep their declared data."""
        refuse_after_fork()
        given = dict(self._checked(name, value) for name, value in inputs.items())
        with self._turn:
            return self._run(given)

    def _run(self, given: Mapping[Tensor, Array]) -> dict[str, Array]:
        loaded = self._loaded
        given = {tensor: array for tensor, array in given.items() if tensor in loaded.inputs}
        changes = {tensor: loaded.inputs[tensor] for tensor in self._replaced} | given
        self._replaced = set(changes)
        if changes:
            changes |= loaded.intermediates(loaded.inputs | changes)
        if self._read_by_setup.isdisjoint(changes):
            loaded.executable.write_resident(changes)
        else:
            loaded.executable.prepare(loaded.inputs | changes)
        self._replaced = set(given)
        loaded.executable.run(loaded.executable.per_run)
        return {tensor.name: array for tensor, array in loaded.outputs().items()}

    def _checked(self, name: str, value: ArrayLike) -> tuple[Tensor, Array]:
        if name not in self._declared:
            raise UsageError(f"no input is called '{name}'{suggestion(name, self._declared)}")
        tensor = self._declared[name]
        try:
            array = np.asarray(value)
            natural_dtype(array.dtype)
            if array.shape != tensor.shape:
                raise ValueError(f"it is declared as {list(tensor.shape)}, and was given as {list(array.shape)}")
            return tensor, convert(array, tensor.dtype)
        except (Refusal, ValueError) as error:
            raise UsageError(f"the input '{name}': {error}") from None
