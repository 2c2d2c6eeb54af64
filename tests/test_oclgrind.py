"""Every strategy in plain OpenCL runs in a simulator that reports stray accesses and races."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.devices import NVIDIA, STRATEGY_NAMES
from tests.support.front_end import ROOT


def simulate(job):
    if not shutil.which("oclgrind"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("oclgrind is not installed")
    done = subprocess.run(
        ["oclgrind", "--data-races", "--uniform-writes", sys.executable, "-m", "tests.support.simulated", job],
        cwd=ROOT,
        env=os.environ | {"PYOPENCL_NO_CACHE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def test_the_simulator_sees_what_a_run_cannot():
    log = simulate("faulty").stderr
    assert "Invalid read" in log
    assert "data race" in log


def test_every_plain_strategy_is_clean():
    ran = set()
    for described in ("avx2", "gpu", "mobile"):
        done = simulate(described)
        assert not done.stderr, done.stderr[:3000]
        ran.update(done.stdout.split())
    assert ran == STRATEGY_NAMES - {*NVIDIA.matrix_units, "mma_attention"}
