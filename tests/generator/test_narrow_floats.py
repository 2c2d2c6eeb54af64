"""bf16 in each form of kernel. Each strategy's own tests take f16, and only the loads and stores differ."""

import pytest

from tests.support.devices import posing_as
from tests.support.narrow_floats import workloads
from tests.support.running import verified

POSES = {
    "avx2": ("product", "three lanes", "one lane", "packed", "pooling", "softmax", "slice"),
    "avx512": ("few rows", "convolution", "depthwise", "attention", "transpose"),
    "gpu": ("product", "few rows", "depthwise", "norm", "attention", "transpose"),
}


@pytest.mark.parametrize(("pose", "name"), [(pose, name) for pose, names in POSES.items() for name in names])
def test_bf16_passes_with_no_warning(device, pose, name):
    assert verified(workloads("bf16")[name], posing_as(device, pose)).result.warnings == ()
