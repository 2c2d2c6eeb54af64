"""The set-up's fallback to the system's PoCL, with stand-ins for aclrun and the package managers."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "ensure-device.sh"


def ensure_device(folder, status, manager):
    """`aclrun devices` exits with `status` until something is installed. No real package manager is in reach."""
    stand_ins = {"aclrun": f"[ -e installed ] || exit {status}", "sudo": '"$@"'}
    if manager:
        stand_ins[manager] = '[ "$1" != install ] || echo "$@" > installed'
    for name, body in stand_ins.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    for name in ("bash", "dirname", "env"):
        (folder / name).symlink_to(shutil.which(name))
    command = [folder / "bash", SCRIPT, "aclrun"]
    return subprocess.run(command, cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True)


@pytest.mark.parametrize("status", [0, 1])
def test_only_the_lack_of_a_device_installs_anything(tmp_path, status):
    assert ensure_device(tmp_path, status, "apt-get").returncode == status
    assert not (tmp_path / "installed").exists()


@pytest.mark.parametrize(("manager", "package"), [("apt-get", "pocl-opencl-icd"), ("dnf", "pocl")])
def test_without_a_device_it_says_so_and_installs_pocl(tmp_path, manager, package):
    done = ensure_device(tmp_path, 3, manager)
    assert done.returncode == 0, done.stderr
    assert "embedded PoCL cannot serve" in done.stdout
    assert package in (tmp_path / "installed").read_text().split()


def test_without_a_package_manager_it_names_what_to_install(tmp_path):
    done = ensure_device(tmp_path, 3, None)
    assert done.returncode == 1
    assert "pocl-opencl-icd" in done.stderr
