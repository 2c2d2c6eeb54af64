"""Fixtures for the tests that need a device. The plain helpers are in tests/support/."""

import pytest
from hypothesis import HealthCheck, settings

from aclrun.core.errors import NoDeviceError
from aclrun.runner.discovery import select

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.tiers"]

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def device():
    """The device that the command would use, so ACLRUN_DEVICE chooses it. Having none is a failure."""
    return select()


@pytest.fixture(scope="session")
def gpu(device):
    if not device.info.is_cpu:
        return device
    try:
        return select("gpu")
    except NoDeviceError:
        pytest.skip("there is no usable GPU")
