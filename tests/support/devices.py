"""Descriptions of devices that need not be attached."""

import copy
from dataclasses import replace

import pytest

from aclrun.generator.strategies import strategy_names
from aclrun.runner.discovery import listed, select
from aclrun.runner.ranking import is_simulator
from aclrun.runner.stand_in import standing_in, within_reach
from aclrun.targets import built_in

DESCRIBED = {name: info for name, info in built_in().items() if info.platform == "generic"}
"""Any CPU can run what is generated for these."""

NVIDIA = built_in()["h100"]
STRATEGY_NAMES = set(strategy_names())


def changed(device, **facts):
    """The real device, with other facts in its description."""
    other = copy.copy(device)
    other.info = replace(device.info, **facts)
    return other


def for_cpu_kernels(device):
    """They keep hundreds of KiB in private arrays, which a GPU cannot."""
    return device if device.info.is_cpu or is_simulator(device.handle) else select("cpu")


def _is_pocl_5(handle):
    return "PoCL 5." in handle.platform.version


def other_than_pocl_5(device):
    """PoCL 5 miscompiles some loops with barriers, and crashes on others, and when asked for a cached binary."""
    if not _is_pocl_5(device.handle):
        return device
    others = (entry.opened for entry in listed() if not (_is_pocl_5(entry.handle) or entry.fault))
    return next(others, None) or pytest.skip("PoCL 5 is the only driver")


def posing_as(device, name):
    """The real device, for which kernels are generated as for a described one, within its own limits."""
    described = built_in()[name]
    device = for_cpu_kernels(device) if described.is_cpu else other_than_pocl_5(device)
    return standing_in(device, within_reach(described, device.attached))
