"""`pytest --quick`: the tests marked neither `device` nor `slow`, with every OpenCL driver out of reach."""

import pyopencl
import pytest

_SLOWER_TIER = ("device", "slow")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the fast tests that need no OpenCL driver")


def _refuse():
    pytest.fail("this opens an OpenCL driver: use the `device` fixture, or mark it with pytest.mark.device")


def pytest_configure(config):
    if config.getoption("quick"):
        patch = pytest.MonkeyPatch()
        patch.setattr(pyopencl, "get_platforms", _refuse)
        # For the processes that tests start. An empty folder would still let the embedded PoCL load.
        patch.setenv("OCL_ICD_VENDORS", "no-driver.icd")
        patch.delenv("OCL_ICD_FILENAMES", raising=False)
        config.add_cleanup(patch.undo)


# Before `-m` reads the markers.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "device" in item.fixturenames:
            item.add_marker("device")
    if config.getoption("quick"):
        left_out = {item for item in items if any(map(item.get_closest_marker, _SLOWER_TIER))}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
