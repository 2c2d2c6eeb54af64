"""The bounds of operators whose results jump or turn inside an operand's range."""

import numpy as np
import pytest

from aclrun.ir.dtypes import DType
from aclrun.ir.tensor import Tensor
from aclrun.ops import OPERATORS
from aclrun.ops.base import Call
from aclrun.verifier.bounds import propagate
from aclrun.verifier.interval import Interval


@pytest.mark.parametrize("name", ["less", "equal", "where", "sin", "cos"])
def test_the_bound_holds_every_result_that_the_operands_ranges_allow(name):
    operator, random = OPERATORS[name], np.random.default_rng(0)
    count, size = len(operator.operands), 5000
    # On a grid, so that ranges begin, end and are sampled at the points where a result jumps.
    centres = random.integers(-16, 17, (count, size)) / 4
    radii = random.choice([0, 0, 0, 0.25, 0.5, 4], (count, size))
    call = Call((Tensor("x", (size,), DType.F32),) * count, {}, {})
    bound = propagate(operator, call, list(map(Interval, centres, centres - radii, centres + radii)), False)
    checked = np.ones(size, bool) if bound.unchecked is None else ~bound.unchecked
    assert checked.mean() > 0.5
    for _ in range(100):
        result = operator.reference(call, list(centres + radii * random.integers(-16, 17, (count, size)) / 16))
        assert ((bound.low <= result) & (result <= bound.high))[checked].all()
